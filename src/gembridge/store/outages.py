"""During a database outage, a call fails at once and a running job waits, keeping the replies that it paid for."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from gembridge.errors import GembridgeError

RETRY_SECONDS = 0.25


class StoreUnavailable(GembridgeError):
    """The database cannot be reached now, and may come back."""

    def __init__(self, name: str, reason: str, check: str = "the database and database_url") -> None:
        fix = f"Check {check}, then try again. Running jobs carry on when it is back."
        super().__init__("store_unavailable", f"{name} does not answer: {reason}.", fix)
        self.reason = reason


class StoreLocked(StoreUnavailable):
    """Another process keeps the write lock. Reading still works."""

    def __init__(self, name: str, reason: str = "another process keeps it locked") -> None:
        super().__init__(name, reason, "for a stopped gembridge, or another program that has the file open")


@dataclass
class OutageDeadline:
    """Until when a job's queries are retried during an outage."""

    until: float = math.inf

    @property
    def is_ahead(self) -> bool:
        return time.monotonic() < self.until

    def end_in(self, seconds: float) -> None:
        self.until = min(self.until, time.monotonic() + seconds)


_deadline: ContextVar[OutageDeadline | None] = ContextVar("deadline", default=None)


@contextmanager
def retrying_until(deadline: OutageDeadline) -> Iterator[None]:
    """Queries made within, by child tasks and threads too, are retried until `deadline`."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def should_retry() -> bool:
    return (deadline := _deadline.get()) is not None and deadline.is_ahead
