"""Ask about files on this machine. The caller has located them; here they are read, consented to, and submitted."""

from dataclasses import replace
from functools import partial
from itertools import chain

from anyio import from_thread, to_thread

from gembridge.app.asking import Asking
from gembridge.app.planning import Planned
from gembridge.corpus.documents import Corpus
from gembridge.corpus.private import names_in, packed
from gembridge.corpus.sharing import share
from gembridge.corpus.weights import weights_of
from gembridge.intake.arguments import QuestionArguments
from gembridge.intake.caller import Caller
from gembridge.intake.consent import (
    Notice,
    ask_for_consent,
    is_asked,
    missing_consent,
    recipient,
    risk_of,
    urls_need_consent,
)
from gembridge.intake.inputs import Inputs
from gembridge.intake.notices import first_files, notice
from gembridge.intake.options import question_of
from gembridge.intake.private import as_shown_to
from gembridge.intake.reading import read_inputs
from gembridge.intake.recording import paths_of, record_question
from gembridge.intake.sending import FilesRead, place_of
from gembridge.intake.uploads import with_uploads
from gembridge.jobs.job import NewJob, new_id
from gembridge.models.destination import Destination
from gembridge.progress import Progress, counted
from gembridge.routing.choosing import require_provider
from gembridge.services.shared import Services
from gembridge.services.work import dump_spec
from gembridge.store.jobs import marked_private


async def prepare(
    services: Services, given: QuestionArguments, inputs: Inputs, caller: Caller, *, wait_for_reset: bool = False
) -> Planned:
    """Read the inputs, and return only with consent to send what was read. Call `submit` in the same `using_corpus`."""
    inputs.check()
    # A bad question is refused before anything is read.
    question, _ = question_of(services.settings, given)
    inputs = await with_uploads(services, inputs)
    require_provider(services.settings, question.options.routing)
    asking = await Asking.of(services, given, wait_for_reset=wait_for_reset)

    likely = await asking.likely_destination() if inputs.urls else None
    if await urls_need_consent(services, caller, inputs, place_of(services.settings, likely)):
        # The local files are read first, so that one question covers them and the URLs.
        local = await read(asking, inputs.without_urls, caller) if inputs.has_local_files else None
        await _require_consent(services, inputs, caller, local, local.options.routing.destination if local else likely)
    planned = await read(asking, inputs, caller)
    if planned.options.max_requests and (
        refusal := planned.over_max_requests(await services.store.read(planned.forecast))
    ):
        raise refusal
    await _require_consent(services, inputs, caller, planned, planned.options.routing.destination)
    return planned


async def read(asking: Asking, inputs: Inputs, caller: Caller) -> Planned:
    """Read the inputs, and plan. This fetches any URL among them, and sends nothing."""
    pages = asking.planner.max_pdf_pages
    corpus = await read_inputs(asking.services, inputs, caller, max_pdf_pages=pages, given=asking.given)
    return await plan(asking, inputs, corpus, caller)


async def plan(asking: Asking, inputs: Inputs, corpus: Corpus, caller: Caller) -> Planned:
    names = [*(source.name for source in inputs.sources), *(stream.label for stream in inputs.streams)]
    earlier = inputs.session.as_of(corpus) if inputs.session else None
    pdfs = inputs.named_pdfs(corpus)
    return await asking.following(earlier).plan(corpus, names, pdfs, names_private=not caller.is_agent)


async def submit(
    services: Services, planned: Planned, given: QuestionArguments, caller: Caller, inputs: Inputs | None = None
) -> str:
    """Start the job, and return its id. `inputs` say what the list of jobs calls its paths."""
    refusal, forecast = await services.store.read(lambda tx: (planned.refusal(tx), planned.forecast(tx)))
    refusal = planned.over_max_requests(forecast) or refusal
    if not refusal:
        if forecast.suggestion:
            await caller.report(
                Progress("starting", f"This takes {forecast.requests:,} requests. {forecast.suggestion}")
            )
        await to_thread.run_sync(hand_to_job, services, planned, not services.store.is_local)
    earlier = inputs.session.names if inputs and inputs.session else ()
    spec = replace(planned.spec, names=await to_thread.run_sync(packed, chain(earlier, names_in(planned.corpus))))
    job = NewJob(
        id=given.request_id or new_id("ask"),
        kind=planned.kind,
        title=planned.task,
        source=caller.source,
        fingerprint=marked_private(planned.fingerprint, planned.options.routing.private),
        spec=await to_thread.run_sync(dump_spec, spec),
        blobs=tuple(planned.sizes),
        planned_requests=forecast.requests if planned.needs_todays_quota else 0,
        planned_usd=usd if isinstance(usd := forecast.estimate.usd, float) else 0,
    )
    # Asked again, since other jobs may have started meanwhile.
    await services.jobs.submit(
        job, partial(services.executor.run, planned.spec), lambda tx: refusal or planned.refusal(tx)
    )
    await record_question(services, job.id, planned.task, paths_of(inputs or Inputs(), planned.corpus), planned.digests)
    return job.id


def hand_to_job(services: Services, planned: Planned, may_run_elsewhere: bool) -> None:
    """Put in the store what the job takes from there: media, and for another machine the texts. It blocks."""
    wanted = planned.sizes if may_run_elsewhere else planned.media_sizes
    share(services.corpus.texts, services.store, wanted, from_thread.check_cancelled)
    services.corpus.keep(planned.corpus)


async def _require_consent(
    services: Services, inputs: Inputs, caller: Caller, planned: Planned | None, to: Destination | None
) -> None:
    if not is_asked(services.settings, caller):
        return
    if planned and planned.options.routing.private:
        # Uploading a file is consent to send it, but not to give an agent the answer about a private one.
        inputs = replace(inputs, subjects=inputs.subjects or [one.origin for one in inputs.streams if one.digest])
    sending = inputs.as_sending(
        FilesRead.of(planned.corpus) if planned else FilesRead(), place_of(services.settings, to)
    )
    if missing := await missing_consent(services, caller, sending):
        await ask_for_consent(services, caller, missing, await _notice(services, inputs, caller, planned, to))


async def _notice(
    services: Services, inputs: Inputs, caller: Caller, planned: Planned | None, to: Destination | None
) -> Notice:
    risk, whom = risk_of(services.settings, to), recipient(services.settings, to)
    if planned is None:
        return notice(services.settings, inputs, caller, f"to {whom}", {}, risk)
    expected = await services.store.read(planned.forecast)
    part = f", of which any part up to {expected.most_tokens_sent:,}" if expected.most_tokens_sent else ""
    destination = f"({counted(expected.files, 'file')}, about {expected.tokens:,} tokens{part}) to {whom}"
    seen = as_shown_to(caller, planned.corpus)
    expected = replace(expected, weights=partial(weights_of, seen, services.corpus.texts))
    details = expected.json | first_files(seen.labels, seen.skips_to_show)
    shown = notice(services.settings, inputs, caller, destination, details, risk)
    if refusal := expected.estimate.refusal:
        return replace(shown, text=f"{refusal.message} {shown.text}")
    shown = replace(shown, text=f"{shown.text} {expected.estimate.sentence}".rstrip())
    if expected.fits_today:
        return shown
    too_many = f"Today's quota cannot cover the {counted(expected.requests, 'request')} that this needs."
    return replace(shown, text=f"{too_many} {shown.text}")
