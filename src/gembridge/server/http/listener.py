"""A listening socket that can be drained: it stops accepting, lets requests end, and then cuts the rest."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import uvicorn
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gembridge.errors import GembridgeError
from gembridge.server.http.connections import Connection
from gembridge.server.http.guard import in_url, is_unfinished
from gembridge.server.http.replies import refusal

RETRY_AFTER_RESTART_SECONDS = 5
# Longer than clients keep an idle connection, so that none sends a request into one that is being closed.
KEEP_ALIVE_SECONDS = 75
BACKLOG = 2048
# Before any of them can be counted, and turned away.
_ACCEPTED_AT_ONCE = 8


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the daemon, which drains before it stops."""
        yield

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """asyncio takes one number for how many connections may wait, and for how many it accepts at once."""
        await super().startup(sockets)
        for listening in sockets or ():
            listening.listen(BACKLOG)


class Listener:
    """It listens from the moment it is made; connections wait until `serve` runs."""

    def __init__(self, app: ASGIApp, host: str, port: int) -> None:
        self._app = app
        self._socket = _bound(host, port)
        self.url = f"http://{in_url(host)}:{self._socket.getsockname()[1]}"
        # Each open request, and whether it has an end of its own, unlike a stream of notifications.
        self._open: dict[anyio.CancelScope, bool] = {}
        self._server = _Uvicorn(
            uvicorn.Config(
                self._handle,
                interface="asgi3",
                lifespan="off",
                ws="none",
                # The access log would hold signed URLs.
                log_config=None,
                access_log=False,
                server_header=False,
                http=Connection,
                backlog=_ACCEPTED_AT_ONCE,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=None,
            )
        )

    @property
    def busy(self) -> bool:
        return any(self._open.values())

    def stop_accepting(self) -> None:
        self._server.should_exit = True

    async def serve(self) -> None:
        """Until it is cancelled, which cuts the requests that are still open."""
        ended = anyio.Event()
        grace = anyio.CancelScope(shield=True)

        async def run() -> None:
            with self._socket, grace:
                await self._server.serve([self._socket])
            ended.set()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            try:
                await ended.wait()
            finally:
                self.stop_accepting()
                for request in self._open:
                    request.cancel()
                # A peer that does not read its reply must not keep the process.
                grace.deadline = anyio.current_time() + 2

    async def _handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        last: Message | None = None

        async def watched(message: Message) -> None:
            nonlocal last
            last = message
            await send(message)

        headers = dict(scope["headers"])
        streams = scope["path"] == "/mcp" and (
            scope["method"] == "GET" or headers.get(b"mcp-method") == b"subscriptions/listen"
        )
        with anyio.CancelScope() as request:
            self._open[request] = not streams
            try:
                await self._app(scope, receive, watched)
            finally:
                del self._open[request]
        if request.cancelled_caught and last is None:
            await refusal(shutting_down())(scope, receive, send)
        elif request.cancelled_caught and last and is_unfinished(last):
            await send({"type": "http.response.body"})


def shutting_down(**details: str) -> GembridgeError:
    fix = "Send the same request again shortly; finished work is kept."
    return GembridgeError(
        "shutting_down", "The server is stopping.", fix, retry_after_s=RETRY_AFTER_RESTART_SECONDS, **details
    )


def _bound(host: str, port: int) -> socket.socket:
    try:
        listening = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=BACKLOG
        )
    except (OSError, TypeError) as error:
        number = getattr(error, "errno", None) or 0
        reason = os.strerror(number) if number > 0 else "no such address"
        fix = "Stop what is using it, or choose another with --bind and --port."
        raise GembridgeError("cannot_listen", f"Cannot listen on {in_url(host)}:{port}: {reason}.", fix) from error
    # Accepted sockets inherit it. Without it a reply's second packet waits 40 ms for an acknowledgement.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening
