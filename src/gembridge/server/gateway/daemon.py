"""`gembridge serve`: MCP over streamable HTTP, beside the plain routes."""

import logging
import os
import signal
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import anyio
from mcp.server import ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from gembridge.errors import UsageError
from gembridge.server.build import GembridgeServer
from gembridge.server.gateway import forwarded, rest
from gembridge.server.http.guard import Guard
from gembridge.server.http.listener import Listener
from gembridge.server.http.transfer import upload_route
from gembridge.server.tool import ServerOptions
from gembridge.server.toolsets.uploads import reached_at
from gembridge.services.shared import Services
from gembridge.settings import Settings
from gembridge.settings.config import MIB

log = logging.getLogger(__name__)

SHORTEST_SAFE_TOKEN = 16
# How long open calls are given to answer with a handle, once the drain's time is up.
HANDLES_SECONDS = 3


class Daemon:
    def __init__(self, services: Services, listener: Listener, routes: Sequence[Route]) -> None:
        self.routes = routes
        self.url = listener.url
        self._services = services
        self._listener = listener

    async def drain(self) -> None:
        """Accept no more, and let open calls and running jobs end. Those that do not can be carried on."""
        services = self._services
        services.closing = True
        self._listener.stop_accepting()
        with anyio.move_on_after(services.settings.config.serve.drain_seconds):
            while self._listener.busy or services.runner.local_jobs:
                await anyio.sleep(0.05)
        services.jobs.draining = True
        with anyio.move_on_after(HANDLES_SECONDS):
            while self._listener.busy:
                await anyio.sleep(0.05)


async def serve_http(settings: Settings, serving: ServerOptions) -> None:
    async with running(settings, serving) as daemon:
        if os.name == "nt":
            _announce(settings, daemon)
            await anyio.sleep_forever()
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            _announce(settings, daemon)
            await anext(signals)
            log.info("Draining")
            async with anyio.create_task_group() as draining:

                async def give_up_at_next_signal() -> None:
                    await anext(signals)
                    draining.cancel_scope.cancel()

                draining.start_soon(give_up_at_next_signal)
                await daemon.drain()
                draining.cancel_scope.cancel()


@asynccontextmanager
async def running(settings: Settings, serving: ServerOptions) -> AsyncIterator[Daemon]:
    _check_token(settings)
    config = settings.config
    async with Services(settings.as_gateway()) as services:
        server = GembridgeServer(services, replace(serving, remote=True))
        server.middleware.append(_note_address)
        sessions = StreamableHTTPSessionManager(server, max_request_body_size=int(config.serve.max_body_mb * MIB))
        mcp = Route("/mcp", StreamableHTTPASGIApp(sessions))
        routes = [mcp, upload_route(services), *rest.routes(server.backend), *forwarded.routes(server.backend)]
        app = Guard(Router(routes, default=_no_route), services, {forwarded.ANALYSES_PATH: config.input.max_total_mb})
        # Opened now, so that a home that cannot be used stops the start rather than the first call.
        _ = services.jobs
        listener = Listener(app, config.serve.bind, config.serve.port)
        async with sessions.run(), anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve)
            try:
                yield Daemon(services, listener, routes)
            finally:
                services.closing = True
                tasks.cancel_scope.cancel()


def _check_token(settings: Settings) -> None:
    fix = (
        f"Set GEMINI_MCP_TOKEN, in the environment or in {settings.home / '.env'}, to a long random value "
        "such as the output of `openssl rand -hex 32`."
    )
    if not settings.token:
        raise UsageError("no_token", "The server does not start without a bearer token.", fix)
    if not (settings.token.isascii() and settings.token.isprintable()):
        raise UsageError("bad_token", "The token has characters that a header cannot carry.", fix)


def _announce(settings: Settings, daemon: Daemon) -> None:
    lines = [f"gembridge is serving MCP at {daemon.url}/mcp (backend={settings.backend})"]
    if len(settings.token or "") < SHORTEST_SAFE_TOKEN:
        lines.append("warning: GEMINI_MCP_TOKEN is short enough to guess; `openssl rand -hex 32` makes a good one.")
    if settings.lacks_key():
        lines.append("warning: there is no API key yet; run `gembridge keys add`.")
    log.info(lines[0])
    print(*lines, sep="\n", file=sys.stderr, flush=True)


async def _note_address(ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
    noted = reached_at.set(str(ctx.request.base_url) if ctx.request else None)
    try:
        return await call_next(ctx)
    finally:
        reached_at.reset(noted)


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    fix = "Use /mcp, /healthz, /v1/quota or /v1/complete. The bearer token is the only sign-in; there is no OAuth."
    raise UsageError("not_found", "There is no such route.", fix)
