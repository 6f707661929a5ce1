"""Ask about files on this machine. The caller has located them; here they are read, consented to, and submitted."""

from dataclasses import asdict, dataclass, replace
from functools import partial

from anyio import from_thread, to_thread

from gembridge.analysis.whole.plan import Forecast, Plan, Planner, cost_of, forecast
from gembridge.analysis.whole.question import Question
from gembridge.corpus.documents import Corpus
from gembridge.corpus.sharing import share
from gembridge.errors import GembridgeError
from gembridge.intake.arguments import AnalysisArguments
from gembridge.intake.caller import Caller
from gembridge.intake.consent import Notice, ask_for_consent, is_asked, missing_consent, urls_need_consent
from gembridge.intake.inputs import Inputs
from gembridge.intake.notices import first_files, notice
from gembridge.intake.options import question_of
from gembridge.intake.reading import read_inputs, using_corpus
from gembridge.intake.sending import FilesRead
from gembridge.intake.uploads import with_uploads
from gembridge.jobs.bodies import JobKind
from gembridge.jobs.job import NewJob, new_id
from gembridge.progress import counted
from gembridge.services.shared import Services
from gembridge.services.work import ANALYSIS, Analysis
from gembridge.store.database import Transaction


@dataclass(frozen=True)
class Planned:
    plan: Plan
    corpus: Corpus


async def prepare(
    services: Services, given: AnalysisArguments, inputs: Inputs, caller: Caller, *, wait_for_reset: bool = False
) -> Planned:
    """Read the inputs, and return only with consent to send what was read. Call `submit` in the same `using_corpus`."""
    inputs.check()
    # A bad question is refused before anything is read.
    question_of(services.settings, given)
    inputs = await with_uploads(services, inputs)
    services.settings.require_keys()

    if await urls_need_consent(services, caller, inputs):
        # The local files are read first, so that one question covers them and the URLs.
        local = await read(services, given, inputs.without_urls, caller) if inputs.has_local_files else None
        await _require_consent(services, inputs, caller, local)
    planned = await read(services, given, inputs, caller, wait_for_reset=wait_for_reset)
    await _require_consent(services, inputs, caller, planned)
    return planned


async def read(
    services: Services, given: AnalysisArguments, inputs: Inputs, caller: Caller, *, wait_for_reset: bool = False
) -> Planned:
    """Read, screen and cut the inputs. This fetches any URL among them, and sends nothing."""
    question, redactions = question_of(services.settings, given, wait_for_reset=wait_for_reset)
    planner = await planner_for(services, question)
    names = [*(source.name for source in inputs.sources), *(stream.label for stream in inputs.streams)]
    corpus = await read_inputs(services, inputs, caller, max_pdf_pages=planner.max_pdf_pages, encoding=given.encoding)
    return Planned(await to_thread.run_sync(planner.plan, names, corpus, redactions), corpus)


async def preview(
    services: Services, given: AnalysisArguments, inputs: Inputs, caller: Caller, *, wait_for_reset: bool
) -> tuple[Plan, Forecast]:
    """What an analysis would cost. What was read is kept for the question that is likely to follow."""
    async with using_corpus(services):
        planned = await read(services, given, inputs, caller, wait_for_reset=wait_for_reset)
        await to_thread.run_sync(services.corpus.keep, planned.corpus)
    if services.corpus.new_bytes:
        await services.prune_if_due()
    return planned.plan, await forecast_of(services, planned.plan)


async def submit(services: Services, planned: Planned, given: AnalysisArguments, caller: Caller) -> str:
    """Start the job, and return its id."""
    plan = planned.plan
    analysis, refusal = Analysis(plan, given.result_max_chars), await quota_refusal(services, plan)
    if not refusal:
        await to_thread.run_sync(hand_to_job, services, planned, not services.store.is_local)
    job = NewJob(
        id=given.request_id or new_id("ask"),
        kind=JobKind.ANALYSIS,
        title=plan.question.task,
        source=caller.source,
        fingerprint=plan.fingerprint,
        spec=(await to_thread.run_sync(ANALYSIS.dump_json, analysis)).decode(),
        blobs=(*plan.texts, *plan.blobs),
    )
    await services.jobs.submit(job, partial(services.executor.run, analysis), refusal)
    return job.id


def hand_to_job(services: Services, planned: Planned, may_run_elsewhere: bool) -> None:
    """Put in the store what the job takes from there: media, and for another machine the texts. It blocks."""
    sizes = planned.corpus.sizes
    wanted = sizes if may_run_elsewhere else {digest: sizes[digest] for digest in planned.plan.blobs}
    share(services.corpus.texts, services.store, wanted, from_thread.check_cancelled)
    services.corpus.keep(planned.corpus)


async def planner_for(services: Services, question: Question) -> Planner:
    budget = await services.store.read(services.router.budget, question.options.routing)
    return Planner(services.store, services.corpus.texts, services.router.estimator, budget, question)


async def forecast_of(services: Services, plan: Plan) -> Forecast:
    def estimate(tx: Transaction) -> Forecast:
        budget = services.router.budget(tx, plan.question.options.routing)
        return forecast(tx, plan, services.settings, services.router.estimator, budget)

    return await services.store.read(estimate)


async def quota_refusal(services: Services, plan: Plan) -> GembridgeError | None:
    """The error to give if today's quota cannot cover the plan."""
    routing = plan.question.options.routing

    def check(tx: Transaction) -> GembridgeError | None:
        cost = cost_of(tx, plan, services.settings, services.router.estimator)
        # With every chunk cached there is something to return, even if the merge cannot be sent.
        if cost.chunks and not routing.wait_for_reset:
            budget = services.router.budget(tx, routing)
            try:
                budget.check(cost.requests, cost.tokens_each)
            except GembridgeError as refusal:
                return refusal
        return None

    return await services.store.read(check)


async def _require_consent(services: Services, inputs: Inputs, caller: Caller, planned: Planned | None) -> None:
    if not is_asked(services.settings, caller):
        return
    sending = inputs.as_sending(FilesRead.of(planned.corpus) if planned else FilesRead())
    if missing := await missing_consent(services, caller, sending):
        await ask_for_consent(services, caller, missing, await _notice(services, inputs, caller, planned))


async def _notice(services: Services, inputs: Inputs, caller: Caller, planned: Planned | None) -> Notice:
    if planned is None:
        return notice(services.settings, inputs, caller, "to Google Gemini", {})
    expected = await forecast_of(services, planned.plan)
    destination = f"({counted(expected.files, 'file')}, about {expected.tokens:,} tokens) to Google Gemini"
    details = asdict(expected) | first_files(planned.plan.labels, planned.plan.skipped)
    shown = notice(services.settings, inputs, caller, destination, details)
    if expected.fits_today:
        return shown
    too_many = f"Today's quota cannot cover the {counted(expected.requests, 'request')} that this needs."
    return replace(shown, text=f"{too_many} {shown.text}")
