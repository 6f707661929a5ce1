"""A task made ready to run, in either mode, and what is learned while it does."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gembridge.agent import failures
from gembridge.agent.edits import Edits
from gembridge.agent.launch import Launch
from gembridge.agent.meter import Meter
from gembridge.agent.permissions import Permissions
from gembridge.agent.task import Session
from gembridge.agent.transcript import Transcript
from gembridge.agent.undo.journal import Journal
from gembridge.agent.undo.snapshot import FolderSnapshot
from gembridge.errors import GembridgeError
from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Reply
from gembridge.routing.policy import POLICIES
from gembridge.screening import Screener
from gembridge.sources.printable import printable

# The CLI knows this model's ways. For a turn that names none, the relay sends its requests to one that has quota.
DEFAULT_ALIAS = "flash"
# With no request in flight and no slow step open, a healthy CLI has nothing to wait for.
SILENT_SECONDS = 30


@dataclass(kw_only=True)
class Turn:
    prompt: str = field(repr=False)
    session: Session
    permissions: Permissions
    launch: Launch
    transcript: Transcript
    meter: Meter
    screener: Screener
    journal: Journal
    # None leaves the choice to the ledger.
    model: str | None = None
    # How many requests it may send, where it is not relayed.
    allowance: int | None = None
    # The most secrets that were masked in one request, which holds the whole session.
    redactions: int = 0
    # Why we ended it.
    stopped: GembridgeError | None = None
    # How the latest reply ended, where it is relayed.
    ending: Reply | Failure | None = None
    refusals: dict[str, str] = field(default_factory=dict)
    _files: dict[Path, bool] = field(default_factory=dict)
    _failures: Counter[FailureKind] = field(default_factory=Counter)
    _in_flight: int = 0
    _quiet_since: float = field(default_factory=time.monotonic)

    @cached_property
    def edits(self) -> Edits:
        return Edits(self.journal, self.screener, self.session.seen, self.session.written)

    @cached_property
    def snapshot(self) -> FolderSnapshot:
        return FolderSnapshot(self.journal, self.permissions.settings.home)

    def note_sent(self, path: Path) -> None:
        """The next request will hold some of this file."""
        self._files[path] = False

    def take_unreported(self, more: Iterable[Path] = ()) -> list[str]:
        """The files for the ledger's record of the next request."""
        new = [path for path, reported in (dict.fromkeys(more, False) | self._files).items() if not reported]
        self._files |= dict.fromkeys(new, True)
        return list(map(printable, new))

    async def count_step(self) -> None:
        """Where it is not relayed. Raises if the step would lead to a request too many."""
        if self.permissions.relayed:
            return
        if self.allowance is not None and self.meter.requests >= self.allowance:
            self.stopped = self.meter.limit_reached()
            raise self.stopped
        await self.meter.count_step(self.launch.key, self.model or DEFAULT_ALIAS, self.take_unreported())

    def note_ending(self, outcome: Reply | Failure) -> None:
        """The CLI would send a failed request up to ten times, and a blocked one four. Each costs quota."""
        self.ending = outcome
        if isinstance(outcome, Reply):
            self._failures.clear()
            return
        self._failures[outcome.kind] += 1
        tries = 2 if outcome.kind is FailureKind.EMPTY else POLICIES[outcome.kind].tries
        if tries and self._failures[outcome.kind] >= tries:
            self.stopped = failures.of_reply(outcome)

    @contextmanager
    def request_in_flight(self) -> Iterator[None]:
        self._in_flight += 1
        try:
            yield
        finally:
            self._in_flight -= 1
            self.note_activity()

    def note_activity(self, more_seconds: float = 0) -> None:
        self._quiet_since = max(self._quiet_since, time.monotonic() + more_seconds)

    def check_alive(self) -> None:
        """Without the relay we cannot see a request that the model is still thinking about."""
        thinking = 0 if self.permissions.relayed else self.permissions.settings.config.silence_timeout_seconds
        if self._in_flight or self.transcript.has_slow_step:
            self.note_activity()
        elif time.monotonic() - self._quiet_since > (limit := SILENT_SECONDS + thinking):
            raise failures.silent(limit)
