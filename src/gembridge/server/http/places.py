"""A limit on the transfers under way, of which one person can take only a part."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from gembridge.errors import GembridgeError

MOST_TRANSFERS, MOST_FOR_A_PERSON = 48, 16
# How long nothing may arrive: at any time, and while another transfer waits for the place.
STALL_SECONDS, CROWDED_STALL_SECONDS = 120, 3
WAIT_SECONDS = 20
_POLL_SECONDS = 0.1


@dataclass(eq=False)
class Transfer:
    person: str
    # Is cancelled when it has stalled.
    receiving: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    heard_at: float | None = None

    def note_progress(self) -> None:
        self.heard_at = anyio.current_time()
        self.receiving.deadline = self.heard_at + STALL_SECONDS


class Places:
    def __init__(self) -> None:
        self._taken: set[Transfer] = set()

    @asynccontextmanager
    async def take(self, person: str) -> AsyncIterator[Transfer]:
        deadline = anyio.current_time() + WAIT_SECONDS
        while rivals := self._in_the_way(person):
            if (now := anyio.current_time()) >= deadline:
                message, fix = "Too many uploads are under way.", "Send it again when some of them have ended."
                raise GembridgeError("too_many_transfers", message, fix, retry_after_s=WAIT_SECONDS)
            for one in rivals:
                if one.heard_at is not None and now - one.heard_at > CROWDED_STALL_SECONDS:
                    one.receiving.cancel()
            await anyio.sleep(_POLL_SECONDS)
        self._taken.add(transfer := Transfer(person))
        try:
            yield transfer
        finally:
            self._taken.remove(transfer)

    def _in_the_way(self, person: str) -> list[Transfer]:
        own = [one for one in self._taken if one.person == person]
        if len(own) >= MOST_FOR_A_PERSON:
            return own
        return list(self._taken) if len(self._taken) >= MOST_TRANSFERS else []
