"""Hand a task to the Gemini CLI, as a job that is never replayed."""

import logging
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

import anyio

from gembridge.agent.meter import Meter
from gembridge.agent.relay.server import Listen
from gembridge.agent.runner import Agent
from gembridge.agent.task import Task
from gembridge.agent.transcript import Transcript
from gembridge.analysis.answer import Cost
from gembridge.errors import CRASHED, GembridgeError, JsonObject
from gembridge.intake.caller import Caller
from gembridge.intake.consent import TRAINING_NOTICE, Notice, require_consent
from gembridge.intake.declined import DeclinedFiles
from gembridge.intake.sending import Sending, Subject
from gembridge.jobs.bodies import AgentTurn, Failed, JobKind
from gembridge.jobs.job import JobRun, NewJob, Outcome, new_id
from gembridge.jobs.runner import interruption
from gembridge.routing.context import RequestContext
from gembridge.routing.slots import Routing
from gembridge.screening import scrub
from gembridge.services.agent_sessions import StoredSessions
from gembridge.services.shared import Services
from gembridge.settings.config import Approval
from gembridge.sources.printable import printable
from gembridge.store import jobs, spending
from gembridge.store.calls import Purpose
from gembridge.store.database import Transaction
from gembridge.user_tools.registry import Registry, with_tools_file

log = logging.getLogger(__name__)

_PERMISSIONS: dict[Approval, str] = {
    "read_only": "read",
    "edit": "read and change",
    "all": "run any command, use the web, and read and change",
}


class Delegator:
    """One for each server. The CLI process that it keeps running is a task of `services`, and ends with them."""

    def __init__(self, services: Services, listen: Listen, tools_file: Path | None = None) -> None:
        self._services = services
        registry = Registry(with_tools_file(services.settings, tools_file))
        sessions = StoredSessions(services.store)
        self._agent = Agent(services.settings, sessions, services.tasks, listen, lambda: registry.refresh().files)

    async def start(self, task: Task, caller: Caller) -> str:
        """The job's id."""
        settings = self._services.settings
        caller.permit(settings, "agent")
        session, approval = await self._agent.check(task)
        await self._require_consent(caller, session.cwd, approval)
        transcript = Transcript(keep_events=task.keep_events, secrets=set(settings.secrets))
        title = scrub(task.prompt[:1000], settings.secrets)
        # The fingerprint is the session's id, so that it is known however the job ends.
        job = NewJob(
            id=new_id("gemini"),
            kind=JobKind.AGENT,
            title=title,
            source=caller.source,
            fingerprint=task.session_id or "",
        )
        await self._services.jobs.run_once(job, partial(self._work, task, caller, transcript))
        return job.id

    async def _require_consent(self, caller: Caller, cwd: Path, approval: Approval) -> None:
        config = self._services.settings.config
        screening = "Credential files are withheld and secrets are masked."
        sentences = (
            f"The Gemini CLI may {_PERMISSIONS[approval]} the files in {printable(cwd)}, "
            "and sends Google what it reads there, images included, with the project's GEMINI.md or the like.",
            *(["The CLI uses its own login or key, and not gembridge's `vertex` setting."] if config.vertex else []),
            TRAINING_NOTICE,
            screening if config.screen_secrets else "Secrets are NOT screened.",
            "Agreeing covers this folder for an hour.",
        )
        notice = Notice(text=" ".join(sentences), plan={"cwd": printable(cwd), "approval": approval})
        subjects = [Subject.folder(cwd)]
        # Under `consent: human`, consent to read a folder does not cover editing it or running commands.
        if config.consent == "human" and approval != "read_only":
            subjects.append(Subject(f"agent {approval} {cwd}", cwd, withholds=True))
        await require_consent(self._services, caller, Sending(subjects=subjects), notice)

    async def _work(self, task: Task, caller: Caller, transcript: Transcript, job: JobRun) -> Outcome:
        services = self._services

        async def note_session(session_id: str) -> None:
            if session_id != task.session_id:
                with anyio.CancelScope(shield=True):
                    await services.store.write(lambda tx: jobs.amend(tx, job.id, fingerprint=session_id))

        transcript.report = job.report
        transcript.on_session.append(note_session)
        meter = Meter(
            settings=services.settings,
            store=services.store,
            ledger=services.ledger,
            router=services.router,
            context=RequestContext(routing=Routing(), fence=job.fence, report=job.report),
            purpose=Purpose(request_id=job.id, run=job.run, source=job.source, kind="agent"),
            max_requests=task.max_requests,
        )
        error, is_interrupted = None, False
        try:
            await self._agent.run(task, transcript, meter, DeclinedFiles(services, caller))
        except GembridgeError as expected:
            error = expected
        except Exception:
            log.exception("Job %s crashed", job.id)
            error = CRASHED
        except anyio.get_cancelled_exc_class():
            # The cancellation is not re-raised, so that the session id and the text so far are stored with the job.
            error, is_interrupted = interruption(JobKind.AGENT), True
        with anyio.CancelScope(shield=True):
            transcript.warnings += [one for one in meter.context.warnings if one not in transcript.warnings]
            result = _result(task, job.id, transcript, meter.requests, error)
            with suppress(GembridgeError):
                if (bill := await services.store.read(spending.of_job, job.id, job.run)).requests:
                    result = AgentTurn(result.json | {"cost": Cost(**vars(bill)).model_dump()})
            if is_interrupted:
                with suppress(GembridgeError):
                    await services.store.write(_add_to_cancellation, job.id, result)
        if is_interrupted:
            return Outcome("interrupted", result)
        await self._services.prune_if_due()
        return Outcome("failed" if error else "done", result)


def _add_to_cancellation(tx: Transaction, job_id: str, turn: AgentTurn) -> None:
    """The board records a cancellation at once, before the turn can report what it had said and changed."""
    if (job := jobs.get(tx, job_id)) and job.state == "cancelled":
        recorded = Outcome.load(job).body
        if isinstance(recorded, Failed):
            whole = AgentTurn(turn.json | AgentTurn.of_ending(recorded).json)
            jobs.amend(tx, job_id, outcome=Outcome("cancelled", whole).dump())


def _result(task: Task, job_id: str, transcript: Transcript, requests: int, error: GembridgeError | None) -> AgentTurn:
    dropped = error and error.code == "unknown_session"
    found = {
        "SESSION_ID": transcript.session_id or (None if dropped else task.session_id),
        "agent_messages": transcript.text,
        "files_changed": transcript.files_changed,
        "diff": transcript.diff,
        # For `gembridge undo`.
        "request_id": job_id if transcript.files_changed else None,
        "refused": [asdict(refusal) for refusal in transcript.refused],
        "warnings": transcript.warnings,
        "all_messages": transcript.events,
    }
    head = AgentTurn.of_error(error).json if error else {"success": True}
    result: JsonObject = transcript.without_keys(head | {name: value for name, value in found.items() if value})
    return AgentTurn(result | {"requests": requests})
