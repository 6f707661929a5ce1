"""What a job is given, and what it leaves behind."""

import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

from gembridge.errors import GembridgeError
from gembridge.jobs.bodies import Answered, Body, Failed, JobKind, body_from_json
from gembridge.progress import Progress
from gembridge.store import jobs
from gembridge.store.database import Transaction
from gembridge.store.jobs import JobRow, State

_ANSWERED: tuple[State, ...] = ("done", "partial")


@dataclass(frozen=True, kw_only=True)
class NewJob:
    id: str
    kind: JobKind
    title: str
    source: str
    # A digest of the input, so that an id cannot be reused for another.
    fingerprint: str = ""
    # All that a resumable job needs to run, here or elsewhere, with the blobs that it names.
    spec: str = ""
    blobs: tuple[str, ...] = ()
    planned_requests: int = 0
    planned_usd: float = 0


@dataclass(frozen=True)
class StoredOutcome:
    """An `Outcome` as plain JSON, for the store and for a gateway's reply."""

    state: State
    body: Any
    page_chars: int | None = None
    is_json: bool = False


@dataclass(frozen=True)
class Outcome:
    """How a job ended. `body` is what its caller is shown."""

    state: State
    body: Body
    # The job's `JobKind`. Work leaves it out, and the runner fills it in.
    kind: str = ""

    @classmethod
    def load(cls, job: JobRow) -> "Outcome":
        try:
            return cls.from_stored(job.kind, StoredOutcome(job.state, **json.loads(job.outcome or "{}")))
        except (ValueError, TypeError, KeyError):
            fix = "Ask again without this request_id; replies that are cached cost nothing."
            return replace(
                cls.of_error(GembridgeError("store_corrupt", "The job's stored result is damaged.", fix)), kind=job.kind
            )

    @classmethod
    def from_stored(cls, kind: str, stored: StoredOutcome) -> "Outcome":
        failed = stored.state not in _ANSWERED
        body = body_from_json(kind, stored.body, failed=failed, page_chars=stored.page_chars, is_json=stored.is_json)
        return cls(stored.state, body, kind)

    @classmethod
    def of_error(cls, error: GembridgeError, state: State = "failed") -> "Outcome":
        return cls(state, Failed.of(error))

    @property
    def is_error(self) -> bool:
        return self.state not in _ANSWERED

    @property
    def stored(self) -> StoredOutcome:
        if isinstance(self.body, Answered):
            return StoredOutcome(self.state, self.body.json, self.body.page_chars, self.body.is_json)
        return StoredOutcome(self.state, self.body.json)

    def dump(self) -> str:
        """The state has a column of its own."""
        return json.dumps({name: value for name, value in vars(self.stored).items() if name != "state"})


@dataclass(frozen=True)
class Running:
    id: str
    elapsed_seconds: float
    progress: Progress
    kind: str = ""


@dataclass(kw_only=True)
class JobRun:
    """A job, as the process that runs it sees it."""

    id: str
    run: str
    owner: str
    source: str
    kind: str
    progress: Progress = field(default=Progress("starting", "Starting"))
    on_progress: Callable[[], None]
    # The job is about to be left to another owner.
    leaving: bool = False

    async def report(self, progress: Progress) -> None:
        self.progress = progress
        self.on_progress()

    def fence(self, tx: Transaction) -> None:
        """Raise if the job was cancelled or has another owner. Called in each transaction that reserves quota."""
        if self.leaving or not jobs.may_go_on(tx, self.id, self.run, self.owner):
            # Even if the job is resumed now, this owner has skipped a part of it.
            self.leaving = True
            raise jobs.JobStopped


Work: TypeAlias = Callable[[JobRun], Awaitable[Outcome]]
# Why a job may not start, if so. It is asked in the transaction that creates the job.
Refusal: TypeAlias = Callable[[Transaction], GembridgeError | None]
# Given a kind and a spec, the work of a resumable job.
WorkFinder: TypeAlias = Callable[[str, str], Work]


class Dispatcher(Protocol):
    """Where resumable jobs run: in this process, or on a queue's workers."""

    async def dispatch(self, job: JobRow) -> Progress | None:
        """See that a running job with no live owner gets one, and say what it waits for. It may be called again."""


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(6)}"
