"""Read a caller's inputs into the corpus, whether this machine or a gateway then asks Gemini."""

import io
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial

from anyio import from_thread, to_thread

from gembridge.corpus.choosing import without_withheld
from gembridge.corpus.documents import Corpus
from gembridge.corpus.private import without_private
from gembridge.errors import UsageError
from gembridge.intake.arguments import AnalysisArguments, ReadingArguments
from gembridge.intake.caller import Caller
from gembridge.intake.inputs import Inputs
from gembridge.progress import READING_INPUT, Progress, Reporter
from gembridge.screening import Screener
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.sources.documents import Document, Skipped
from gembridge.sources.locate.exclude import Exclude
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.resolve import Source
from gembridge.sources.locate.roots import Roots
from gembridge.sources.read import Listing, ReadPolicy, Stream, from_text, list_inputs
from gembridge.sources.workers import Workers


@asynccontextmanager
async def using_corpus(services: Services) -> AsyncIterator[None]:
    """Read inside this block, and submit before it ends: until then nothing that was read is pruned."""
    try:
        with services.corpus.in_use():
            yield
    except Exception:
        # A job prunes when it ends. Calls that are refused, or not confirmed, must not pile up either.
        if services.corpus.new_bytes:
            await services.prune_if_due()
        raise


async def read_inputs(
    services: Services,
    inputs: Inputs,
    caller: Caller,
    *,
    max_pdf_pages: int,
    given: ReadingArguments,
    leaves_out_private: bool = False,
) -> Corpus:
    """In the order named. This downloads the URLs among the inputs, so get consent for those first."""
    settings = services.settings
    sources: list[Source | Stream] = list(inputs.sources)
    async with AsyncExitStack() as downloads:
        for position, source in enumerate(inputs.sources):
            if source.kind != "url":
                continue
            if not (stream := inputs.fetched.get(source.name)):
                await caller.report(Progress(READING_INPUT, f"Fetching {source.shown}"))
                stream = await downloads.enter_async_context(fetch(settings, source))
            sources[position] = replace(stream, pages=(source.part,)) if source.part else stream
        await caller.report(Progress("planning", "Reading the input"))
        at = len(sources) if inputs.streams_at is None else inputs.streams_at
        sources[at:at] = inputs.streams
        if inputs.body:
            sources.insert(
                0, Stream("input", "input", io.BytesIO, len(inputs.body), documents=partial(_body, inputs.body))
            )

        def listed() -> Listing:
            policy = read_policy(settings, caller.roots, max_pdf_pages, given)
            found = list_inputs(sources, replace(policy, leaves_out_private=leaves_out_private))
            kept = [one for one in found.inputs if isinstance(one, Skipped) or one.origin not in inputs.superseded]
            return replace(found, inputs=kept)

        # A walk cannot be interrupted, and changes nothing.
        listing = await to_thread.run_sync(listed, abandon_on_cancel=True)
        corpus = await read_listing(services, listing, caller.report)
    corpus = without_withheld(corpus) if inputs.change else corpus
    corpus = without_private(corpus) if leaves_out_private else corpus
    try:
        corpus = await narrowed(services, corpus, given, caller.report)
    except UsageError as error:
        if caller.is_agent and corpus.has_private:
            # Its own message has the names of the files, and their times.
            raise UsageError(error.code, "No line of the input has such a time.", error.fix) from None
        raise
    if inputs.session:
        return await to_thread.run_sync(
            inputs.session.with_piped, services.corpus.texts, corpus, Exclude(tuple(given.exclude))
        )
    return corpus


def fetch(settings: Settings, url: Source) -> AbstractAsyncContextManager[Stream]:
    from gembridge.sources.web.fetch import download

    return download(url.name, settings=settings, max_bytes=settings.config.input.document_bytes)


async def read_listing(services: Services, listing: Listing, report: Reporter) -> Corpus:
    def report_from_thread(progress: Progress) -> None:
        from_thread.run(report, progress)

    return await to_thread.run_sync(services.corpus.read, listing, from_thread.check_cancelled, report_from_thread)


async def narrowed(services: Services, corpus: Corpus, given: ReadingArguments, report: Reporter) -> Corpus:
    """To `since` and `until`, if either is given."""
    if not (corpus.documents and (given.since or given.until)):
        return corpus
    from gembridge.corpus.logs.window import Bound

    def report_from_thread(progress: Progress) -> None:
        from_thread.run(report, progress)

    since = Bound.parse(given.since, is_end=False) if given.since else None
    until = Bound.parse(given.until, is_end=True) if given.until else None
    narrow = services.corpus.narrowed
    part = await to_thread.run_sync(narrow, corpus, since, until, from_thread.check_cancelled, report_from_thread)
    if corpus.has_private and not part.has_private:
        # The window was placed by the private logs too, and they are named among the skips.
        return replace(part, documents=tuple(replace(one, private=True) for one in part.documents))
    return part


def _body(text: str, stream: Stream, policy: ReadPolicy, _workers: Workers) -> Iterator[Document]:
    yield from_text(stream.label, text, policy.screener)


def read_policy(
    settings: Settings, roots: Roots | None, max_pdf_pages: int, given: ReadingArguments | None = None
) -> ReadPolicy:
    return ReadPolicy(
        limits=settings.config.input,
        screener=Screener.from_settings(settings),
        roots=roots,
        max_pdf_pages=max_pdf_pages,
        private=(settings.home, *filter(None, [settings.keys_file])),
        cwd=settings.cwd,
        all_images=isinstance(given, AnalysisArguments) and given.each,
        encoding=given.encoding if given else None,
        exclude=Exclude(tuple(given.exclude), settings.config.exclude) if given else Exclude(),
        private_patterns=PrivatePatterns.of(settings),
    )
