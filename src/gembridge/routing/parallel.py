"""Send a server no more requests at once than it can run, counting those of every job and process on this store."""

import socket
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import anyio

from gembridge.errors import GembridgeError
from gembridge.models.destination import Destination
from gembridge.progress import Progress
from gembridge.routing.context import RequestContext
from gembridge.settings.variables import is_loopback
from gembridge.store import cache, people
from gembridge.store.database import Store, Transaction

POLL_SECONDS = 0.2


class ParallelLimit:
    """Each request in flight holds a claim, which ends with its job's lease or its process."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # By server. Only the first in each line asks the store, so requests keep their order.
        self._lines: dict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._released = anyio.Event()

    @asynccontextmanager
    async def admitted(self, context: RequestContext, job_id: str) -> AsyncIterator[None]:
        if not (destination := context.routing.destination):
            yield
            return
        server, held = _server_of(destination), list[str]()

        def claim(tx: Transaction) -> list[str]:
            context.fence(tx)
            keys = (f"parallel:{server}:{n}" for n in range(1 if context.one_at_a_time else destination.parallel))
            # A server's slots are everyone's.
            with people.acting_for(people.OWNER):
                return next(([key] for key in keys if cache.claim(tx, key, job_id, context.owner)), [])

        waiting = Progress("waiting", f"Waiting for {destination.id}, which is busy")
        if self._lines[server].locked():
            await context.report(waiting)
        try:
            async with self._lines[server]:
                while True:
                    released = self._released
                    with anyio.CancelScope(shield=True):
                        held = await self._store.write(claim)
                    if held:
                        break
                    await context.report(waiting)
                    # Another process sets no event here.
                    with anyio.move_on_after(POLL_SECONDS):
                        await released.wait()
            yield
        finally:
            for key in held:
                with anyio.CancelScope(shield=True), suppress(GembridgeError), people.acting_for(people.OWNER):
                    await self._store.write(cache.unclaim, key, context.owner)
                self._released.set()
                self._released = anyio.Event()


def _server_of(destination: Destination) -> str:
    """Each machine of a fleet has a loopback of its own."""
    url = urlsplit(destination.base_url)
    return f"{socket.gethostname()}:{url.port}" if is_loopback(url.hostname or "") else url.netloc
