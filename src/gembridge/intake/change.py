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
from gembridge.sources.locate.allowed import is_too_wide
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.resolve import Source
from gembridge.sources.printable import printable
from gembridge.sources.read import ReadPolicy, Stream
from gembridge.sources.workers import Workers

if TYPE_CHECKING:
    from gembridge.sources.git.change import Committed, FileDiff


async def with_change(settings: Settings, given: ReadingArguments, inputs: Inputs, caller: Caller) -> Inputs:
    """The paths narrow the change. Only an investigation reads them as well, to look things up in them."""
    if not given.diff or inputs.change:
        return inputs
    local = inputs.without_urls.sources or await _whole_repository(settings, caller)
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
    investigates = isinstance(given, InvestigationArguments)
    name, items, committed = await to_thread.run_sync(_read, given.diff, local, policy, settings, investigates)
    stream = Stream("diff", "diff", io.BytesIO, 0, documents=partial(_documents, items, committed, patterns))
    still_there = [source for source in local if investigates and os.path.lexists(source.place)]
    sources = [*still_there, *inputs.urls]
    streams, superseded = [stream, *inputs.streams], frozenset(one.path for one in committed)
    return replace(inputs, sources=sources, streams=streams, streams_at=0, change=name, superseded=superseded)


async def _whole_repository(settings: Settings, caller: Caller) -> Sequence[Source]:
    """As for git, a change is the whole repository's from any of its folders, if the caller may reach that."""
    from gembridge.sources.git.revisions import top_of

    here = await caller.locate(settings, ["."])
    top = await to_thread.run_sync(top_of, here[0].place)
    if is_too_wide(top, settings) or (caller.roots and not caller.roots.holding(top)):
        return here
    return await caller.locate(settings, [str(top)])


def _read(
    revision: str, sources: Sequence[Source], policy: ReadPolicy, settings: Settings, investigates: bool
) -> tuple[str, "list[FileDiff | Skipped]", "list[Committed]"]:
    """The name by which consent is given for the change, the change, and what lookups must not take from disk."""
    from gembridge.sources.git.change import ChangeReader
    from gembridge.sources.git.revisions import comparison_of, top_of
    from gembridge.sources.git.running import Git

    by_top: dict[str, list[Source]] = {}
    for source in sources:
        by_top.setdefault(str(top_of(source.place)), []).append(source)
    items, ends, committed = [], [], list["Committed"]()
    for own in by_top.values():
        git = Git.in_repository(top_of(own[0].place), settings.environ)
        comparison = comparison_of(git, revision)
        reader = ChangeReader(git, own, policy, settings.environ)
        items += reader.read(comparison)
        if investigates and comparison.new:
            committed += reader.unlike_disk(comparison.new)
        ends.append(f"{comparison.old[:12]} to {(comparison.new or '')[:12] or 'the files on disk'}")
    where = ", ".join(source.shown for source in sources)
    if len(skips := [item for item in items if isinstance(item, Skipped)]) == len(items):
        skipped = [{"path": item.path, "reason": item.reason} for item in unnamed(skips)]
        reasons = "; ".join(f"{skip['path']}: {skip['reason']}" for skip in skipped[:5])
        problem = f"has nothing that can be shown ({reasons})" if items else "is empty"
        fix = "HEAD is the uncommitted work, main what this branch changes, and HEAD~1..HEAD the last commit."
        message = f"The diff {printable(revision)} in {where} {problem}."
        raise UsageError("nothing_readable" if items else "empty_diff", message, fix, skipped=skipped[:20])
    return f"the diff {printable(revision)} ({'; '.join(ends)}) of {where}, deleted text included", items, committed


def _documents(
    items: "Sequence[FileDiff | Skipped]",
    committed: "Sequence[Committed]",
    patterns: PrivatePatterns,
    _stream: Stream,
    policy: ReadPolicy,
    workers: Workers,
) -> Iterator[Document | Skipped]:
    from gembridge.corpus.diffs import as_committed, document_of

    for item in items:
        workers.check_cancelled()
        if isinstance(item, Skipped):
            yield item
        else:
            links = (name for path in item.change.paths for name in patterns.names_of(path)[1:])
            yield replace(document_of(item, policy.screener), names=tuple(links))
    for one in committed:
        workers.check_cancelled()
        if isinstance(one.content, Skipped):
            yield one.content
        elif one.content:
            for whole in as_committed(one.path, one.content, policy.screener):
                yield (
                    whole
                    if isinstance(whole, Skipped)
                    else replace(whole, names=tuple(patterns.names_of(one.path)[1:]))
                )
