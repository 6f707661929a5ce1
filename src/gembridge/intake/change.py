"""`diff`: add a change in a git repository to a caller's inputs."""

import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from anyio import to_thread

from gembridge.corpus.private import unnamed
from gembridge.errors import UsageError
from gembridge.intake.arguments import InvestigationArguments, ReadingArguments
from gembridge.intake.caller import Caller
from gembridge.intake.inputs import Inputs
from gembridge.intake.reading import read_policy
from gembridge.progress import READING_INPUT, Progress
from gembridge.settings import Settings
from gembridge.sources.documents import Document, Skipped
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.resolve import Source
from gembridge.sources.locate.roots import printable
from gembridge.sources.read import ReadPolicy, Stream
from gembridge.sources.workers import Workers

if TYPE_CHECKING:
    from gembridge.sources.git.change import FileDiff


async def with_change(settings: Settings, given: ReadingArguments, inputs: Inputs, caller: Caller) -> Inputs:
    """The paths narrow the change. Only an investigation reads them as well, to look things up in them."""
    if not given.diff or inputs.change:
        return inputs
    local = inputs.without_urls.sources or await caller.locate(settings, ["."])
    for source in local:
        if source.part:
            raise UsageError("bad_range", "`diff` is narrowed by whole files.", "Leave the range out of the path.")
        if caller.roots:
            # An image may be named though it lies outside.
            caller.roots.check(source.place)
    await caller.report(Progress(READING_INPUT, "Comparing the revisions"))
    policy = read_policy(settings, caller.roots, 1, given)
    patterns = policy.private_patterns.through(source.place_as_named for source in local)
    policy = replace(policy, private_patterns=patterns)
    name, items = await to_thread.run_sync(_read, given.diff, local, policy, settings)
    stream = Stream("diff", "diff", io.BytesIO, 0, documents=partial(_documents, items, patterns))
    investigates = isinstance(given, InvestigationArguments)
    still_there = [source for source in local if investigates and os.path.lexists(source.place)]
    sources = [*still_there, *inputs.urls]
    return replace(inputs, sources=sources, streams=[stream, *inputs.streams], streams_at=0, change=name)


def _read(
    revision: str, sources: Sequence[Source], policy: ReadPolicy, settings: Settings
) -> tuple[str, "list[FileDiff | Skipped]"]:
    """The change, and the name by which consent is given for it."""
    from gembridge.sources.git.change import ChangeReader
    from gembridge.sources.git.revisions import comparison_of, top_of
    from gembridge.sources.git.running import Git

    by_top: dict[str, list[Source]] = {}
    for source in sources:
        by_top.setdefault(str(top_of(source.place)), []).append(source)
    items, ends = [], []
    for own in by_top.values():
        git = Git.in_repository(top_of(own[0].place), settings.environ)
        comparison = comparison_of(git, revision)
        items += ChangeReader(git, own, policy, settings.environ).read(comparison)
        ends.append(f"{comparison.old[:12]} to {(comparison.new or '')[:12] or 'the files on disk'}")
    where = ", ".join(source.shown for source in sources)
    if len(skips := [item for item in items if isinstance(item, Skipped)]) == len(items):
        skipped = [{"path": item.path, "reason": item.reason} for item in unnamed(skips)]
        reasons = "; ".join(f"{skip['path']}: {skip['reason']}" for skip in skipped[:5])
        problem = f"has nothing that can be shown ({reasons})" if items else "is empty"
        fix = "HEAD is the uncommitted work, main what this branch changes, and HEAD~1..HEAD the last commit."
        message = f"The diff {printable(revision)} in {where} {problem}."
        raise UsageError("nothing_readable" if items else "empty_diff", message, fix, skipped=skipped[:20])
    return f"the diff {printable(revision)} ({'; '.join(ends)}) of {where}, deleted text included", items


def _documents(
    items: "Sequence[FileDiff | Skipped]",
    patterns: PrivatePatterns,
    _stream: Stream,
    policy: ReadPolicy,
    workers: Workers,
) -> Iterator[Document | Skipped]:
    from gembridge.corpus.diffs import document_of

    for item in items:
        workers.check_cancelled()
        if isinstance(item, Skipped):
            yield item
        else:
            links = (name for path in item.change.paths for name in patterns.names_of(path)[1:])
            yield replace(document_of(item, policy.screener), names=tuple(links))
