"""Ask about files. All input takes one path: resolve, extract, screen, consent, send."""

from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict, dataclass
from functools import partial

from anyio import from_thread, to_thread

from gembridge.analysis.plan import Forecast, Plan, Planner, cost_of, forecast
from gembridge.analysis.question import Question
from gembridge.app.arguments import Chunked
from gembridge.app.caller import Caller
from gembridge.app.consent import TRAINING_NOTICE, Notice, require_consent
from gembridge.app.options import Screen
from gembridge.app.services import Services
from gembridge.app.work import ANALYSIS, Analysis, carry_out
from gembridge.errors import UsageError
from gembridge.jobs.job import JobRun, NewJob, Outcome, new_id
from gembridge.progress import Progress, counted
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.documents import Document, Skipped
from gembridge.sources.read import ReadPolicy, Stream, from_text, read, refuse_raw_document
from gembridge.sources.resolve import Source
from gembridge.sources.roots import Roots
from gembridge.store import blobs
from gembridge.store.database import Transaction

SHOWN_IN_NOTICE = 10
FILES_BETWEEN_REPORTS = 200


@dataclass(frozen=True, kw_only=True)
class Inputs:
    sources: Sequence[Source] = ()
    streams: Sequence[Stream] = ()
    # Text that the caller wrote out, and so has already chosen to send.
    body: str | None = None
    # What else needs consent, by a name that is safe to show.
    subjects: Sequence[str] = ()


async def ask(services: Services, given: Chunked, inputs: Inputs, caller: Caller) -> str:
    """Start an analysis, once it is consented to, and return its job's id."""
    local = Inputs(sources=[s for s in inputs.sources if s.kind != "url"], streams=inputs.streams, body=inputs.body)
    has_urls = len(local.sources) < len(inputs.sources)
    if not (inputs.sources or inputs.streams or inputs.body):
        raise UsageError("missing_input", "No input was named.", "Give `paths` (files, folders, globs) or upload ids.")
    if inputs.body:
        refuse_raw_document("body", inputs.body)
    question_of(services.settings, given)
    services.settings.require_keys()
    plan: Plan | None = None

    async def describe() -> Notice:
        nonlocal plan
        if local.sources or local.streams:
            plan = await prepare(services, given, local, caller)
        return _notice(services.settings, inputs, plan, await forecast_of(services, plan) if plan else None)

    await require_consent(services, caller, [*(source.name for source in inputs.sources), *inputs.subjects], describe)
    if plan is None or has_urls:
        plan = await prepare(services, given, inputs, caller)
    return await submit(services, plan, given, caller)


async def prepare(
    services: Services, given: Chunked, inputs: Inputs, caller: Caller, *, wait_for_reset: bool = False
) -> Plan:
    """Fetches any URL among the sources, and sends nothing."""
    settings, store, router = services.settings, services.store, services.router
    question, redactions = question_of(settings, given, wait_for_reset=wait_for_reset)
    await caller.report(Progress("planning", "Reading the input"))
    budget = await store.read(router.budget, question.options.routing)
    planner = Planner(settings, store, router.estimator, budget, question)
    policy = read_policy(settings, caller.roots, planner.max_pdf_pages)
    readable: list[Source | Stream] = [*(source for source in inputs.sources if source.kind != "url"), *inputs.streams]

    def documents() -> Iterator[Document | Skipped]:
        if inputs.body:
            yield from_text("input", inputs.body, screen_secrets=policy.screen_secrets)
        count = 0
        for item in read(readable, policy) if readable else ():
            from_thread.check_cancelled()
            if (count := count + 1) % FILES_BETWEEN_REPORTS == 0:
                from_thread.run(caller.report, Progress("planning", f"Read {counted(count, 'file')}"))
            yield item
            del item

    names = [*(source.name for source in inputs.sources), *(stream.label for stream in inputs.streams)]
    async with AsyncExitStack() as downloads:
        for source in inputs.sources:
            if source.kind == "url":
                from gembridge.sources.fetch import download

                await caller.report(Progress("planning", f"Fetching {source.shown}"))
                fetch = download(source.name, settings=settings, max_bytes=int(policy.limits.max_file_mb * MIB))
                readable.append(await downloads.enter_async_context(fetch))
        return await to_thread.run_sync(planner.plan, names, documents, redactions)


async def forecast_of(services: Services, plan: Plan) -> Forecast:
    def look(tx: Transaction) -> Forecast:
        budget = services.router.budget(tx, plan.question.options.routing)
        return forecast(tx, plan, services.settings, services.router.estimator, budget)

    return await services.store.read(look)


async def submit(services: Services, plan: Plan, given: Chunked, caller: Caller) -> str:
    analysis = Analysis(plan, given.result_max_chars)
    job = NewJob(
        id=given.request_id or new_id("ask"),
        kind="analysis",
        title=plan.question.task,
        source=caller.source,
        fingerprint=plan.fingerprint,
        spec=(await to_thread.run_sync(ANALYSIS.dump_json, analysis)).decode(),
        blobs=tuple(blob for chunk in plan.chunks for blob in chunk.blobs),
    )
    await services.jobs.submit(job, partial(carry_out, services, analysis), partial(_admit, services, plan))
    return job.id


async def analyse_within(services: Services, plan: Plan, job: JobRun) -> Outcome:
    """Carry out a plan as the last step of a job that is already running."""
    services.settings.require_keys()

    def admit(tx: Transaction) -> None:
        _admit(services, plan, tx)
        blobs.hold(tx, job.id, (blob for chunk in plan.chunks for blob in chunk.blobs))

    await services.store.write(admit)
    return await carry_out(services, Analysis(plan), job)


def question_of(settings: Settings, given: Chunked, *, wait_for_reset: bool = False) -> tuple[Question, int]:
    """The question, and how many secrets were masked in it."""
    screen = Screen(settings)
    question = Question(
        task=screen.text("task", given.task).strip(),
        options=screen.options(given, wait_for_reset=wait_for_reset),
        chunk_tokens=given.chunk_tokens,
        overlap_ratio=given.overlap_ratio,
    )
    return question, screen.redactions


def read_policy(settings: Settings, roots: Roots | None, max_pdf_pages: int) -> ReadPolicy:
    return ReadPolicy(
        limits=settings.config.input,
        screen_secrets=settings.config.screen_secrets,
        roots=roots,
        max_pdf_pages=max_pdf_pages,
        private=(settings.home, *filter(None, [settings.keys_file])),
        cwd=settings.cwd,
    )


def _admit(services: Services, plan: Plan, tx: Transaction) -> None:
    routing = plan.question.options.routing
    cost = cost_of(tx, plan, services.settings, services.router.estimator)
    # With every chunk cached there is something to return, even if the merge cannot be sent.
    if cost.chunks and not routing.wait_for_reset:
        services.router.budget(tx, routing).check(cost.requests, cost.tokens_each)


def _notice(settings: Settings, inputs: Inputs, plan: Plan | None, expected: Forecast | None) -> Notice:
    named = [*(source.shown for source in inputs.sources), *inputs.subjects]
    urls = [source.shown for source in inputs.sources if source.kind == "url"]
    more = f" and {len(named) - SHOWN_IN_NOTICE} more" if len(named) > SHOWN_IN_NOTICE else ""
    size = f" ({counted(expected.files, 'file')}, about {expected.tokens:,} tokens)" if expected else ""
    masking = settings.config.screen_secrets
    sentences = [
        f"This sends {', '.join(named[:SHOWN_IN_NOTICE])}{more}{size} to Google Gemini.",
        "URLs are first fetched from this machine." if urls else "",
        TRAINING_NOTICE,
        "Credential files are withheld and key-shaped text is masked." if masking else "Secrets are NOT screened.",
        "PDFs, images, audio and video cannot be screened.",
        "Agreeing covers these sources for an hour.",
    ]
    details = asdict(expected) if expected else {}
    if plan:
        details["first_files"] = plan.labels[:SHOWN_IN_NOTICE]
        details["first_skipped"] = [{"path": s.path, "reason": s.reason} for s in plan.skipped[:SHOWN_IN_NOTICE]]
    return Notice(text=" ".join(filter(None, sentences)), plan={**details, **({"urls": urls} if urls else {})})
