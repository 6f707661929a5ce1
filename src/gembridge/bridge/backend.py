"""The interface through which the command, the tools, the HTTP routes and scripts all ask."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import anyio

from gembridge.bridge.jobs import Jobs
from gembridge.errors import GembridgeError, JsonObject, UsageError
from gembridge.intake.arguments import CallQuery, Generate, QuestionArguments, TicketRequest
from gembridge.intake.caller import Caller
from gembridge.intake.consent import NothingSent, is_asked, require_consent_to_answer, require_terminal
from gembridge.intake.mistaken_path import is_path
from gembridge.intake.tickets import UploadAddress
from gembridge.jobs.bodies import AgentTurn, Failed
from gembridge.progress import Reporter, unreported
from gembridge.services.shared import Services

# These would load the database and the file readers at start-up.
if TYPE_CHECKING:
    from gembridge.app.preview import Preview, ShowRequests
    from gembridge.bridge.pending import PendingCalls
    from gembridge.corpus.documents import Corpus
    from gembridge.intake.inputs import Inputs
    from gembridge.jobs.job import Outcome, Running
    from gembridge.store.calls import CallRecord

# Told, when a caller's wait is cancelled, whether its job could be stopped.
OnCancel: TypeAlias = Callable[[bool], None]


@dataclass(frozen=True)
class Prepared:
    """A question whose input has been read, and may be sent."""

    corpus: "Corpus"
    preview: Callable[[], Awaitable["Preview"]]
    # Starts its job, and returns the job's id.
    submit: Callable[[], Awaitable[str]]
    is_private: bool
    # True also for a question that is not private, if its provider is.
    goes_to_private_provider: bool


class Backend(ABC):
    """Where questions are answered: on this machine, or at a gateway. `backend_for` picks one."""

    def __init__(self, services: Services) -> None:
        self.services = services
        # The questions that were submitted here, and so have had whatever consent they need.
        self._submitted: set[str] = set()

    @cached_property
    def pending(self) -> "PendingCalls":
        from gembridge.bridge.pending import PendingCalls

        return PendingCalls(self.services, self.jobs.cancel)

    @property
    @abstractmethod
    def jobs(self) -> Jobs: ...

    @abstractmethod
    def lacks_key(self, model: str | None) -> bool:
        """Whether this machine needs an API key, and has none."""

    @abstractmethod
    def how_to_resume(self, job_id: str) -> str:
        """What a person does to carry on a job that they stopped."""

    @abstractmethod
    async def _plan(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, wait: bool, show: "ShowRequests | None"
    ) -> "Preview": ...

    @abstractmethod
    def _prepare(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, wait: bool
    ) -> AbstractAsyncContextManager[Prepared]: ...

    @abstractmethod
    async def generate(self, given: Generate, caller: Caller, *, redactions: int = 0) -> str:
        """Send one prompt, and return its job's id. `redactions` counts the secrets that were masked earlier."""

    @abstractmethod
    async def delete_job(self, job_id: str) -> None:
        """With its content, wherever that is."""

    @abstractmethod
    async def quota(self) -> JsonObject: ...

    @abstractmethod
    async def calls(self, query: CallQuery, *, only_with_files: bool = False) -> "list[CallRecord]": ...

    @abstractmethod
    async def upload_ticket(self, given: TicketRequest, own_address: Callable[[], UploadAddress]) -> JsonObject:
        """`own_address` may open a port, so it is called only if the upload comes to this machine."""

    async def plan(
        self,
        given: QuestionArguments,
        inputs: "Inputs",
        caller: Caller,
        *,
        wait_for_reset: bool = False,
        show: "ShowRequests | None" = None,
    ) -> "Preview":
        """What an analysis would cost. It sends nothing, and needs consent only to fetch a URL."""
        from gembridge.bridge.sessions import as_follow_up
        from gembridge.intake.change import with_change

        inputs = await with_change(self.services.settings, given, inputs, caller)
        given, inputs = await as_follow_up(self.services, self.jobs, given, inputs, caller)
        return await self._plan(given, inputs, caller, wait_for_reset, show)

    @asynccontextmanager
    async def prepare(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, *, wait_for_reset: bool = False
    ) -> AsyncIterator[Prepared]:
        """Read the inputs and get consent. Nothing is sent unless the block calls `submit`."""
        from gembridge.bridge.sessions import as_follow_up, remember
        from gembridge.intake.change import with_change
        from gembridge.store import people

        inputs = await with_change(self.services.settings, given, inputs, caller)
        given, inputs = await as_follow_up(self.services, self.jobs, given, inputs, caller)
        async with self._prepare(given, inputs, caller, wait_for_reset) as prepared:
            if caller.typed_paths and not prepared.goes_to_private_provider:
                require_terminal(self.services.settings)

            async def submit() -> str:
                job_id = await prepared.submit()
                self._submitted.add(people.own(job_id))
                with anyio.CancelScope(shield=True):
                    await remember(self.services, job_id, given, inputs, caller, prepared.corpus, prepared.is_private)
                return job_id

            yield replace(prepared, submit=submit)

    async def analyse(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, *, wait_for_reset: bool = False
    ) -> str:
        """Read, get consent and submit. Returns the job's id. A `dry_run` raises `NothingSent` with its plan."""
        if given.dry_run:
            plan = await self.plan(given, inputs, caller)
            raise NothingSent({"status": "dry_run", "plan": plan.brief_json})
        if inputs.body and await is_path(self.services.settings, caller, inputs.body):
            fix = "Give it to analyze_files in `paths`. To ask about the name itself, use gemini_generate."
            raise UsageError("invalid_argument", "`body` is a path, and the model would see only its name.", fix)
        async with self.prepare(given, inputs, caller, wait_for_reset=wait_for_reset) as prepared:
            return await prepared.submit()

    async def require_consent_to_see(self, job_id: str, caller: Caller) -> None:
        """An agent needs it for a private job that it did not begin."""
        from gembridge.jobs.board import UnknownJob
        from gembridge.store import people

        is_anothers = people.person_of(people.own(job_id)) != people.current()
        if is_asked(self.services.settings, caller) and (is_anothers or people.own(job_id) not in self._submitted):
            with suppress(UnknownJob):
                job = (await self.jobs.find(job_id)).job
                if job.is_private and (job.source != caller.source or is_anothers):
                    await require_consent_to_answer(self.services, caller, job_id)

    async def follow(
        self, job_id: str, seconds: float | None, report: Reporter, on_cancel: OnCancel = lambda stopped: None
    ) -> "Outcome | Running":
        """Wait for a job. Cancelling the wait cancels the job, unless this whole process is closing."""
        try:
            return await self.jobs.wait(job_id, seconds, report)
        except anyio.get_cancelled_exc_class():
            if not self.services.closing:
                try:
                    with anyio.CancelScope(shield=True):
                        await self.jobs.cancel(job_id)
                except GembridgeError:
                    on_cancel(False)
                else:
                    on_cancel(True)
            raise

    async def follow_to_end(
        self, job_id: str, report: Reporter = unreported, on_cancel: OnCancel = lambda stopped: None
    ) -> "Outcome":
        """Raises the job's error, if it ended in one."""
        from gembridge.jobs.job import Outcome

        outcome = await self.follow(job_id, None, report, on_cancel)
        assert isinstance(outcome, Outcome)
        if outcome.is_error and isinstance(outcome.body, Failed | AgentTurn):
            raise outcome.body.error
        return outcome
