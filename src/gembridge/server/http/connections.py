"""Keep connections from using up the process's open files, which would leave it unable to answer anyone."""

import asyncio
import sys
import time
from contextlib import suppress
from functools import cache

from uvicorn.protocols.http.h11_impl import H11Protocol

_OPEN_FILES = 8192


@cache
def most_connections() -> int:
    """Half of the files that may be open, once that limit has been raised as far as is allowed and useful."""
    if sys.platform == "win32":
        return _OPEN_FILES // 2
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    with suppress(ValueError, OSError):
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft := wanted, hard))
    return (soft if soft > 0 else _OPEN_FILES) // 2


class Connection(H11Protocol):
    """One too many displaces the one that has kept us waiting longest, which may be itself."""

    _heard_at = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._heard_at = time.monotonic()
        if len(self.connections) > most_connections():
            alive = [one for one in self.connections if isinstance(one, Connection) and not one.transport.is_closing()]
            if len(alive) > most_connections():
                min((one for one in alive if one._awaits_peer), key=lambda one: one._heard_at).transport.abort()

    def data_received(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        super().data_received(data)

    @property
    def _awaits_peer(self) -> bool:
        return self.cycle is None or self.cycle.more_body or self.cycle.response_complete
