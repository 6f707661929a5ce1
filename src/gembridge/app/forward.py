"""This machine's half of `--server`: resolve, extract, screen and get consent here, and let the gateway do the rest."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from typing import BinaryIO, TypeVar

from anyio import from_thread, to_thread

from gembridge.analysis.question import digest_of
from gembridge.app import bundle
from gembridge.app.arguments import Chunked, Common, Generate
from gembridge.app.ask import FILES_BETWEEN_REPORTS, SHOWN_IN_NOTICE, Inputs, read_policy
from gembridge.app.caller import Caller
from gembridge.app.consent import TRAINING_NOTICE, Notice, require_consent
from gembridge.app.gateway_jobs import gateway_jobs
from gembridge.app.options import Screen
from gembridge.app.services import Services
from gembridge.errors import GembridgeError, UsageError
from gembridge.progress import Progress, counted
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.documents import Document, Skipped
from gembridge.sources.pdf import MAX_PAGES
from gembridge.sources.read import Stream, from_text, read, refuse_raw_document
from gembridge.sources.resolve import Source

C = TypeVar("C", bound=Common)


async def forward_analysis(
    services: Services,
    given: Chunked,
    inputs: Inputs,
    caller: Caller,
    *,
    upload_ids: Sequence[str] = (),
    wait_for_reset: bool = False,
) -> str:
    """Returns the id of the gateway's job, which `services.jobs` can then follow."""
    settings, jobs = services.settings, gateway_jobs(services)
    if not (inputs.sources or inputs.streams or inputs.body or upload_ids):
        raise UsageError("missing_input", "No input was named.", "Give `paths` (files, folders, globs) or upload ids.")
    if inputs.body:
        refuse_raw_document("body", inputs.body)
    question = Chunked.model_construct(**{name: getattr(given, name) for name in Chunked.model_fields})
    question, redactions = await to_thread.run_sync(_screened, settings, question, "task")
    order = bundle.Order(
        given=question,
        source=caller.source,
        sources_digest=digest_of(sorted(source.name for source in inputs.sources)),
        upload_ids=tuple(upload_ids),
        redactions=redactions,
        wait_for_reset=wait_for_reset,
    )
    local: list[Source | Stream] = [*(source for source in inputs.sources if source.kind != "url"), *inputs.streams]
    urls = [source for source in inputs.sources if source.kind == "url"]
    async with AsyncExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile(dir=settings.make_home()))  # noqa: SIM115
        contents: bundle.Contents | None = None

        async def describe() -> Notice:
            nonlocal contents
            contents = await _pack(settings, file, order, inputs.body, local, caller)
            return _notice(settings, jobs.gateway.url, inputs.sources, contents)

        await require_consent(services, caller, [source.name for source in inputs.sources], describe)
        for source in urls:
            from gembridge.sources.fetch import download

            await caller.report(Progress("planning", f"Fetching {source.shown}"))
            fetch = download(source.name, settings=settings, max_bytes=int(settings.config.input.max_file_mb * MIB))
            local.append(await stack.enter_async_context(fetch))
        if contents is None or urls:
            contents = await _pack(settings, file, order, inputs.body, local, caller)
        await caller.report(Progress("uploading", f"Uploading {counted(len(contents.labels), 'file')} to the gateway"))
        job_id = await jobs.gateway.analyse(file)
    jobs.forwarded.add(job_id)
    return job_id


async def forward_generation(services: Services, given: Generate, caller: Caller) -> str:
    jobs = gateway_jobs(services)
    masked, redactions = await to_thread.run_sync(_screened, services.settings, given, "prompt", "system")
    job_id = await jobs.gateway.generate(masked, source=caller.source, redactions=redactions)
    jobs.forwarded.add(job_id)
    return job_id


def _screened(settings: Settings, given: C, *fields: str) -> tuple[C, int]:
    screen = Screen(settings)
    texts = {name: screen.text(name, text) for name in fields if (text := getattr(given, name))}
    return given.model_copy(update={**texts, "json_schema": screen.options(given).json_schema}), screen.redactions


async def _pack(
    settings: Settings,
    file: BinaryIO,
    order: bundle.Order,
    body: str | None,
    readable: Sequence[Source | Stream],
    caller: Caller,
) -> bundle.Contents:
    policy = read_policy(settings, caller.roots, MAX_PAGES)

    def documents() -> Iterator[Document | Skipped]:
        if body:
            yield from_text("input", body, screen_secrets=policy.screen_secrets)
        for count, item in enumerate(read(readable, policy), 1):
            from_thread.check_cancelled()
            if count % FILES_BETWEEN_REPORTS == 0:
                from_thread.run(caller.report, Progress("planning", f"Read {counted(count, 'file')}"))
            yield item

    await caller.report(Progress("planning", "Reading the input"))
    file.seek(0)
    file.truncate()
    try:
        return await to_thread.run_sync(bundle.write, file, order, documents())
    except OSError as error:
        message = f"Cannot write a snapshot in {settings.home}: {error.strerror}. Nothing was sent."
        raise GembridgeError("store_full", message, "Free some space, for example with `gembridge prune`.") from error


def _notice(settings: Settings, gateway: str, sources: Sequence[Source], contents: bundle.Contents) -> Notice:
    named = [source.shown for source in sources]
    urls = [source.shown for source in sources if source.kind == "url"]
    more = f" and {len(named) - SHOWN_IN_NOTICE} more" if len(named) > SHOWN_IN_NOTICE else ""
    size = f" ({counted(len(contents.labels), 'file')}, {contents.size:,} bytes)" if contents.labels else ""
    masking = settings.config.screen_secrets
    sentences = [
        f"This sends {', '.join(named[:SHOWN_IN_NOTICE])}{more}{size} to the gateway at {gateway}, "
        "and from there to Google Gemini.",
        "URLs are first fetched from this machine." if urls else "",
        TRAINING_NOTICE,
        "Credential files are withheld and key-shaped text is masked." if masking else "Secrets are NOT screened.",
        "PDFs, images, audio and video cannot be screened.",
        "Agreeing covers these sources for an hour.",
    ]
    plan = {
        "gateway": gateway,
        "files": len(contents.labels),
        "bytes": contents.size,
        "skipped": len(contents.skipped),
        "withheld": sum(skip.withheld for skip in contents.skipped),
        "redactions": contents.redactions,
        "first_files": list(contents.labels)[:SHOWN_IN_NOTICE],
        "first_skipped": [{"path": s.path, "reason": s.reason} for s in contents.skipped[:SHOWN_IN_NOTICE]],
    }
    return Notice(text=" ".join(filter(None, sentences)), plan={**plan, **({"urls": urls} if urls else {})})
