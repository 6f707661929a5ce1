"""The interface through which the command, the tools, the HTTP routes and scripts all ask."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Protocol, TypeAlias

import anyio

from gembridge.errors import GembridgeError, JsonObject, UsageError
from gembridge.intake.arguments import CallQuery, Generate, QuestionArguments, TicketRequest
from gembridge.intake.caller import Caller
from gembridge.intake.mistaken_path import is_path
from gembridge.intake.tickets import UploadAddress
from gembridge.jobs.bodies import AgentTurn, Failed
from gembridge.progress import Reporter, unreported
from gembridge.services.shared import Services

# These would load the database and the file readers at start-up.
if TYPE_CHECKING:
    from gembridge.app.ask import Preview
    from gembridge.bridge.pending import PendingCalls
    from gembridge.intake.inputs import Inputs
    from gembridge.jobs.job import Outcome, Running
    from gembridge.store.calls import CallRecord
    from gembridge.store.jobs import JobRow

# Starts the analysis that was prepared, and returns its job's id.
Submit: TypeAlias = Callable[[], Awaitable[str]]
# Told, when a caller's wait is cancelled, whether its job could be stopped.
OnCancel: TypeAlias = Callable[[bool], None]


class Jobs(Protocol):
    """What a caller can do with jobs. `JobBoard` documents each method."""

    async def wait(
        self, job_id: str, seconds: float | None = None, report: Reporter = unreported
    ) -> "Outcome | Running": ...

    async def cancel(self, job_id: str) -> "Outcome": ...

    async def resume(self, job_id: str) -> None: ...

    async def find(self, job_id: str) -> "tuple[JobRow, bool]": ...

    async def newest(self, count: int) -> "list[tuple[JobRow, bool]]": ...


class Backend(ABC):
    """Where questions are answered: on this machine, or at a gateway. `backend_for` picks one."""

    def __init__(self, services: Services) -> None:
        self.services = services

    @cached_property
    def pending(self) -> "PendingCalls":
        from gembridge.bridge.pending import PendingCalls

        return PendingCalls(self.services, self.jobs.cancel)

    @property
    @abstractmethod
    def jobs(self) -> Jobs: ...

    @property
    @abstractmethod
    def lacks_key(self) -> bool:
        """Whether this machine needs an API key, and has none."""

    @abstractmethod
    def how_to_resume(self, job_id: str) -> str:
        """What a person does to carry on a job that they stopped."""

    @abstractmethod
    async def plan(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, *, wait_for_reset: bool = False
    ) -> "Preview":
        """What an analysis would cost. It fetches any URL without asking, and sends nothing."""

    @abstractmethod
    def prepare(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, *, wait_for_reset: bool = False
    ) -> AbstractAsyncContextManager[Submit]:
        """Read the inputs and get consent. Nothing is sent unless the block calls what it is given."""

    @abstractmethod
    async def generate(self, given: Generate, caller: Caller, *, redactions: int = 0) -> str:
        """Send one prompt, and return its job's id. `redactions` counts the secrets that were masked earlier."""

    @abstractmethod
    async def quota(self) -> JsonObject: ...

    @abstractmethod
    async def calls(self, query: CallQuery, *, only_with_files: bool = False) -> "list[CallRecord]": ...

    @abstractmethod
    async def upload_ticket(self, given: TicketRequest, own_address: Callable[[], UploadAddress]) -> JsonObject:
        """`own_address` may open a port, so it is called only if the upload comes to this machine."""

    async def analyse(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, *, wait_for_reset: bool = False
    ) -> str:
        """Read, get consent and submit. Returns the job's id."""
        if inputs.body and await is_path(self.services.settings, caller, inputs.body):
            fix = "Give it to analyze_files in `paths`. To ask about the name itself, use gemini_generate."
            raise UsageError("invalid_argument", "`body` is a path, and Gemini would see only its name.", fix)
        async with self.prepare(given, inputs, caller, wait_for_reset=wait_for_reset) as submit:
            return await submit()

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
