"""Run a user's tool that has `ask:`. Paths in the trusted tools file need no consent; those from a caller do."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from anyio import to_thread

from gembridge.analysis.answer import Answer, Flaw
from gembridge.analysis.ending import FlawKind, amended, flaw
from gembridge.app import ask
from gembridge.app.asking import Asking
from gembridge.app.generate import choose_for_one_request
from gembridge.app.planning import Planned
from gembridge.errors import GembridgeError, UsageError
from gembridge.intake.arguments import AnalysisArguments, InvestigationArguments, parse
from gembridge.intake.caller import Caller
from gembridge.intake.consent import (
    SHOWN_IN_NOTICE,
    Notice,
    is_asked,
    listed,
    recipient,
    require_consent,
    risk_of,
)
from gembridge.intake.inputs import Inputs
from gembridge.intake.options import question_of
from gembridge.intake.private import require_own_store
from gembridge.intake.reading import read_inputs, using_corpus
from gembridge.intake.sending import Sending, Subject, place_of
from gembridge.jobs.bodies import Answered, JobKind, Output
from gembridge.jobs.job import JobRun, NewJob, Outcome
from gembridge.processes import Finished
from gembridge.processes.output import CapturedOutput
from gembridge.progress import Progress
from gembridge.routing.choosing import require_provider
from gembridge.routing.slots import Routing
from gembridge.screening import scrub, scrub_command
from gembridge.services.shared import Services
from gembridge.sources.locate.roots import Roots
from gembridge.sources.printable import printable
from gembridge.sources.read import Stream
from gembridge.store import blobs
from gembridge.store.jobs import marked_private
from gembridge.user_tools.call import CommandCall
from gembridge.user_tools.output import is_blank, room_for_output, write_as_input
from gembridge.user_tools.private import reads_private
from gembridge.user_tools.questions import QuestionInputs, question_inputs
from gembridge.user_tools.run import run_command
from gembridge.user_tools.sending import fixed_sources, sendable

# How much of the output's end is returned when there is no answer about it.
TAIL_BYTES = 2000


async def run_tool(services: Services, call: CommandCall, job_id: str, caller: Caller) -> str:
    """Start the tool's analysis, and return its job's id. Every check is made before the command runs."""
    wanted = await to_thread.run_sync(question_inputs, call)
    private = call.tool.private or bool(call.tool.command and await to_thread.run_sync(reads_private, call))
    given = parse(AnalysisArguments, {"task": wanted.question, "request_id": job_id, "private": private})
    if private:
        require_own_store(services.settings)
    routing = question_of(services.settings, given)[0].options.routing
    require_provider(services.settings, routing)
    if not call.tool.command:
        return await _ask_about_paths(services, call, wanted, given, caller)
    agreed: Routing | None = None
    if wanted.supplied:
        caller.permit(services.settings, "paths")
    if wanted.supplied or private:
        paths, values = await to_thread.run_sync(sendable, call, wanted.supplied, caller.roots)
        call = replace(call, readable_values=values)
        # Agreeing to one tool's output about a file is not agreeing to send the file.
        subjects = [Subject(f"{call.tool.name}: {path}", path) for path in paths]
        subjects = subjects or [Subject(f"the output of {call.tool.name}")]
        if is_asked(services.settings, caller):
            # Consent names the provider and comes before the command runs, so the output's size cannot change that.
            agreed = await choose_for_one_request(services, routing)
            sending = Sending(subjects=subjects, to=place_of(call.host.settings, agreed.destination))
            await require_consent(services, caller, sending, _notice(call, paths, agreed))
    job = NewJob(
        id=job_id,
        kind=JobKind.COMMAND,
        title=call.tool.name,
        source=caller.source,
        fingerprint=marked_private("", private),
    )
    await services.jobs.run_once(job, partial(_run_and_analyse, services, call, given, agreed))
    return job.id


async def _ask_about_paths(
    services: Services, call: CommandCall, wanted: QuestionInputs, given: AnalysisArguments, caller: Caller
) -> str:
    if not (wanted.fixed or wanted.supplied):
        raise UsageError(
            "missing_input", f"{call.tool.name} has nothing to read.", "Give an argument that names a path."
        )
    supplied = await caller.locate(services.settings, wanted.supplied)
    roots = caller.roots or Roots.from_settings(services.settings)
    fixed, roots = await to_thread.run_sync(fixed_sources, call, wanted.fixed, roots, bool(supplied))
    reader = replace(caller, roots=caller.roots and roots, consent=caller.consent if supplied else None)
    async with using_corpus(services):
        planned = await ask.prepare(services, given, inputs := Inputs(sources=[*fixed, *supplied]), reader)
        if planned.options.routing.private and caller.consent and not reader.consent:
            # Trusting the file is consent to send its paths, but not to give an agent a private answer.
            planned = await ask.prepare(services, given, inputs, replace(reader, consent=caller.consent))
        return await ask.submit(services, planned, given, reader)


def _notice(call: CommandCall, paths: list[Path], routing: Routing) -> Notice:
    shown = [printable(path) for path in paths]
    screened = call.host.settings.config.screen_secrets
    to = recipient(call.host.settings, routing.destination)
    sentences = (
        f"This runs {call.tool.name}{f' on {listed(shown)}' * bool(shown)}, and sends all that it prints to {to}.",
        risk_of(call.host.settings, routing.destination),
        "Secrets are masked." if screened else "Secrets are NOT screened.",
        "Agreeing covers this tool and these paths for an hour.",
    )
    return Notice(
        text=" ".join(sentences),
        plan={"argv": scrub_command(call.argv, call.secrets), "paths": shown[:SHOWN_IN_NOTICE]},
    )


async def _run_and_analyse(
    services: Services, call: CommandCall, given: AnalysisArguments, agreed: Routing | None, job: JobRun
) -> Outcome:
    await job.report(Progress("running", f"Running {call.tool.name}"))
    with room_for_output(services.settings) as (output, file):
        return await _analyse(services, call, given, agreed, job, await run_command(call, output), file)


async def _analyse(
    services: Services,
    call: CommandCall,
    given: AnalysisArguments,
    agreed: Routing | None,
    job: JobRun,
    finished: Finished,
    file: BinaryIO,
) -> Outcome:
    output = finished.stdout
    if await to_thread.run_sync(is_blank, output):
        call.require_success(call.tool.name, replace(finished, stdout=CapturedOutput(0)))
        note = "The command printed nothing, so the model was not asked."
        return Outcome("done", Output({"output": "", "status": "success", "note": note}))
    # Masked before it is cut, or half of a secret would no longer be recognised.
    tail = scrub(output.ending(32 * TAIL_BYTES).decode(errors="replace"), call.secrets)[-TAIL_BYTES:]
    if call.succeeded(finished) and not call.tool.asks_on_success:
        note = "The command succeeded, so the model was not asked. This is the end of its output."
        passed = {"output": tail.strip(), "status": "success", "exit_code": finished.exit_code, "note": note}
        return Outcome("done", Output(passed))
    try:
        name = call.tool.name
        size = await to_thread.run_sync(write_as_input, output, f"{name} {call.ending(finished)}", file)
        stream = Stream(f"{name}.log", f"the output of {name}", lambda: file, size, secrets=call.secrets)
        reader = Caller(source=job.source, report=job.report)
        async with using_corpus(services):
            asking, inputs = await Asking.of(services, given, chosen=agreed), Inputs(streams=[stream])
            pages = asking.planner.max_pdf_pages
            corpus = await read_inputs(services, inputs, reader, max_pdf_pages=pages, given=given)
            if corpus.has_private and not given.private:
                # Its job was begun, and agreed to, as one that is not private.
                tail, fix = "", "Mark the entry `private: true` in the tools file."
                raise UsageError("private_file", "The command printed a diff of a private file. Nothing was sent.", fix)
            planned = await ask.plan(asking, inputs, corpus, reader)
            expected = await services.store.read(planned.forecast)
            if expected.chunks > 1 and not expected.fits_today:
                asking = await Asking.of(
                    services,
                    parse(InvestigationArguments, {"task": given.task, "private": given.private}),
                    chosen=agreed,
                )
                planned = await asking.plan(planned.corpus, (), ())
            await _hold_for_job(services, planned, job)
        outcome = await services.executor.run(planned.spec, job)
    except GembridgeError as error:
        # A retry would run the command again, so give the caller its exit code and last output now.
        details = {**error.details, "exit_code": finished.exit_code, "output_tail": tail}
        raise GembridgeError(error.code, error.message, error.fix, **details) from error
    answered = outcome.body
    assert isinstance(answered, Answered)
    coverage = Answer.model_validate(answered.json).meta.coverage
    if output.dropped:
        coverage = round(coverage * output.kept / (output.kept + output.dropped), 4)
    json = amended(answered.json, *_flaws(call, finished), exit_code=finished.exit_code, coverage=coverage)
    return replace(outcome, body=replace(answered, json=json))


async def _hold_for_job(services: Services, planned: Planned, job: JobRun) -> None:
    """The plan runs as the last step of the command's job, and so in this process."""
    if refusal := await services.store.read(planned.refusal):
        raise refusal
    await services.store.write(blobs.hold, job.id, planned.sizes)
    await to_thread.run_sync(ask.hand_to_job, services, planned, False)


def _flaws(call: CommandCall, finished: Finished) -> Iterator[Flaw]:
    """An answer about part of the output is not a clean run."""
    if finished.timed_out or (finished.exit_code or 0) < 0:
        yield flaw(FlawKind.COMMAND_STOPPED, f"the command {call.ending(finished)}")
    if lost := finished.stdout.dropped:
        where = "in the middle of the output were not read (input.max_document_mb)"
        yield flaw(FlawKind.PARTIAL, f"PARTIAL: {lost:,} bytes {where}")
