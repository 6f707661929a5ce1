"""What is to be read, and the steps that are the same whether this machine or a gateway then asks Gemini."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace

from anyio import from_thread

from gembridge.app.caller import Caller
from gembridge.app.consent import SHOWN_IN_NOTICE, TRAINING_NOTICE, Notice, listed
from gembridge.errors import JsonObject, UsageError
from gembridge.progress import Progress, counted
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.documents import Document, Skipped
from gembridge.sources.read import ReadPolicy, Stream, from_text, read, refuse_raw_document
from gembridge.sources.resolve import Source
from gembridge.sources.roots import Roots

FILES_BETWEEN_REPORTS = 200


@dataclass(frozen=True, kw_only=True)
class Inputs:
    sources: Sequence[Source] = ()
    streams: Sequence[Stream] = ()
    # Text that the caller wrote out, and so has already chosen to send.
    body: str | None = None
    upload_ids: Sequence[str] = ()
    # What else needs consent, by a name that is safe to show.
    subjects: Sequence[str] = ()

    @property
    def urls(self) -> list[Source]:
        return [source for source in self.sources if source.kind == "url"]

    @property
    def without_urls(self) -> "Inputs":
        return replace(self, sources=[source for source in self.sources if source.kind != "url"])

    def check(self) -> None:
        if not (self.sources or self.streams or self.body or self.upload_ids):
            fix = "Give analyze_files `paths` or `upload_ids`; analyze_file takes `path` or `upload_id` instead."
            raise UsageError("missing_input", "No input was named.", fix)
        if self.body:
            refuse_raw_document("body", self.body)


@asynccontextmanager
async def fetched(settings: Settings, inputs: Inputs, caller: Caller) -> AsyncIterator[Inputs]:
    """The inputs, with each URL replaced by its body."""
    streams = list(inputs.streams)
    async with AsyncExitStack() as downloads:
        for source in inputs.urls:
            from gembridge.sources.fetch import download

            await caller.report(Progress("planning", f"Fetching {source.shown}"))
            fetch = download(source.name, settings=settings, max_bytes=int(settings.config.input.max_file_mb * MIB))
            streams.append(await downloads.enter_async_context(fetch))
        await caller.report(Progress("planning", "Reading the input"))
        yield replace(inputs.without_urls, streams=streams)


def documents(inputs: Inputs, policy: ReadPolicy, caller: Caller) -> Iterator[Document | Skipped]:
    """Of inputs that have been `fetched`. It blocks; iterate in a worker thread."""
    if inputs.body:
        yield from_text("input", inputs.body, screen_secrets=policy.screen_secrets)
    count = 0
    for item in read([*inputs.sources, *inputs.streams], policy):
        from_thread.check_cancelled()
        if (count := count + 1) % FILES_BETWEEN_REPORTS == 0:
            from_thread.run(caller.report, Progress("planning", f"Read {counted(count, 'file')}"))
        yield item
        # Or it would stay in memory while the next one is read.
        del item


def read_policy(settings: Settings, roots: Roots | None, max_pdf_pages: int) -> ReadPolicy:
    return ReadPolicy(
        limits=settings.config.input,
        screen_secrets=settings.config.screen_secrets,
        roots=roots,
        max_pdf_pages=max_pdf_pages,
        private=(settings.home, *filter(None, [settings.keys_file])),
        cwd=settings.cwd,
    )


def notice(settings: Settings, inputs: Inputs, journey: str, plan: JsonObject) -> Notice:
    """`journey` says how much goes where."""
    urls = [source.shown for source in inputs.urls]
    masking = settings.config.screen_secrets
    sentences = [
        f"This sends {listed([*(source.shown for source in inputs.sources), *inputs.subjects])} {journey}.",
        "URLs are first fetched from this machine." if urls else "",
        TRAINING_NOTICE,
        "Credential files are withheld and key-shaped text is masked." if masking else "Secrets are NOT screened.",
        "PDFs, images, audio and video cannot be screened.",
        "Agreeing covers these sources for an hour.",
    ]
    return Notice(text=" ".join(filter(None, sentences)), plan={**plan, **({"urls": urls} if urls else {})})


def first_files(labels: Sequence[str], skipped: Sequence[Skipped]) -> JsonObject:
    return {
        "first_files": labels[:SHOWN_IN_NOTICE],
        "first_skipped": [{"path": skip.path, "reason": skip.reason} for skip in skipped[:SHOWN_IN_NOTICE]],
    }
