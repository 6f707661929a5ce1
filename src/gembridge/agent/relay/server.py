"""Serve one CLI process: screen each request, reserve it, send it, and stream the reply back."""

import hmac
import json
import logging
import re
import secrets
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Protocol

import anyio
import httpx2
from starlette.requests import ClientDisconnect
from starlette.requests import Request as Incoming
from starlette.types import ASGIApp, Receive, Scope, Send

from gembridge.agent import failures
from gembridge.agent.meter import Permit
from gembridge.agent.relay.reply import ReplyWatcher
from gembridge.agent.relay.request import RequestScreen
from gembridge.agent.turn import Turn
from gembridge.errors import CRASHED, GembridgeError
from gembridge.foreign_json import is_shallow, json_or_none, section
from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.gemini.errors import classify
from gembridge.models.http import TIMEOUT, transport_for
from gembridge.models.messages import Reply
from gembridge.models.tokens import Estimator
from gembridge.routing.exchange import timeout_for
from gembridge.routing.policy import POLICIES
from gembridge.routing.slots import Routing
from gembridge.settings import Settings
from gembridge.settings.keys import ApiKey

log = logging.getLogger(__name__)

# The CLI gives up on a reply whose headers take a minute, which is as long as the ledger may make it wait.
KEEP_ALIVE_SECONDS = 30
_ROUTE = re.compile(
    r"/(?P<token>[^/]+)/(?P<version>v\w+)/models/(?P<model>[\w.-]+)"
    r":(?P<method>streamGenerateContent|generateContent|countTokens)",
    re.ASCII,
)
_OWN_HEADERS = ("host", "connection", "content-length", "transfer-encoding", "accept-encoding")


class Listening(Protocol):
    url: str

    async def serve(self) -> None: ...


# Opens a loopback port for an application.
Listen = Callable[[ASGIApp], Listening]


class Relay:
    """Only the CLI that was given `path` is served, and only while it runs a turn."""

    def __init__(self, settings: Settings, upstream: str, http: httpx2.AsyncClient) -> None:
        self.path = secrets.token_urlsafe(24)
        self._serving: tuple[Turn, RequestScreen] | None = None
        self._timeout = timeout_for(Routing(), settings.config)
        self._upstream = upstream
        self._http = http

    def serve(self, turn: Turn | None) -> None:
        self._serving = None
        if turn:
            self._serving = turn, RequestScreen(turn.screener, turn.permissions, turn.session, turn.refusals)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        incoming, route = Incoming(scope, receive), _ROUTE.fullmatch(scope["path"])
        turn, screen = self._serving or (None, None)
        outgoing = _Outgoing(send, streaming=bool(route) and scope["path"].endswith(":streamGenerateContent"))
        key = ApiKey(incoming.headers.get("x-goog-api-key", ""))
        is_ours = route and hmac.compare_digest(route["token"].encode(errors="replace"), self.path.encode())
        if not (route and is_ours and turn and screen and turn.launch.key in (None, key)):
            await outgoing.refuse(404, "This relay serves only the Gemini CLI that gembridge started.")
            return
        with suppress(ClientDisconnect), turn.request_in_flight():
            content = await incoming.body()
            async with anyio.create_task_group() as beside:
                beside.start_soon(_cancel_when_left, receive, beside.cancel_scope)
                beside.start_soon(outgoing.keep_alive)
                try:
                    await self._relay(turn, screen, route, key, incoming, content, outgoing)
                except Exception as error:
                    if not isinstance(error, GembridgeError):
                        log.exception("The relay crashed")
                    stop = error if isinstance(error, GembridgeError) else CRASHED
                    # The CLI does without the answer to a question of its own, such as whether it is in a loop.
                    turn.stopped = stop if outgoing.streaming else turn.stopped
                    # Status 400 is one that the CLI does not retry.
                    await outgoing.refuse(400, f"gembridge stopped the turn ({stop.code}).")
                beside.cancel_scope.cancel()

    async def _relay(
        self,
        turn: Turn,
        screen: RequestScreen,
        route: re.Match[str],
        key: ApiKey,
        incoming: Incoming,
        content: bytes,
        outgoing: "_Outgoing",
    ) -> None:
        if turn.stopped:
            raise turn.stopped
        screened = await anyio.to_thread.run_sync(lambda: screen.screen(_parsed(content)))
        request = screened.request
        if route["method"] == "countTokens":
            await outgoing.whole(200, json.dumps({"totalTokens": Estimator().expected(request.tally)}).encode())
            return
        turn.redactions = max(turn.redactions, screened.redactions)
        files = turn.take_unreported(screened.files)
        body = json.dumps(screened.body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        any_model = outgoing.streaming and turn.model is None
        while True:
            ticket = await turn.meter.reserve(key, route["model"], request, files, any_model=any_model)
            url = f"{self._upstream}/{route['version']}/models/{ticket.model}:{route['method']}"
            headers = {
                name: value.replace(key.secret, ticket.key.secret)
                for name, value in incoming.headers.items()
                if name not in _OWN_HEADERS
            }
            charge = ticket.reservation.charge if ticket.reservation else None
            sent = _with_output_limit(screened.body, charge.max_output) if charge and charge.max_output else body
            upstream = self._http.build_request("POST", url, params=incoming.url.query, headers=headers, content=sent)
            outcome, refusal = await self._exchange(turn, ticket, upstream, outgoing)
            if isinstance(outcome, Failure):
                outcome.message = short_line(turn.screener.mask_text(outcome.message)[0])
            if outgoing.streaming:
                turn.note_ending(outcome)
            if refusal is None:
                await outgoing.end()
                return
            assert isinstance(outcome, Failure)
            # The ledger has set that key or model aside, and may have another.
            if not (ticket.reservation and POLICIES[outcome.kind].seconds):
                status, is_googles = outcome.http_status or 502, isinstance(json_or_none(refusal), dict)
                await outgoing.whole(status, refusal if is_googles else _error(status, outcome.message))
                return

    async def _exchange(
        self, turn: Turn, ticket: Permit, upstream: httpx2.Request, outgoing: "_Outgoing"
    ) -> tuple[Reply | Failure, bytes | None]:
        """How it ended, and the body of a refusal, of which the CLI has been told nothing yet."""
        watcher, sent_at, timeout = ReplyWatcher(ticket.model), time.monotonic(), self._timeout
        outcome: Reply | Failure = Failure(FailureKind.DROPPED, "The turn ended before the reply did.")
        refusal: bytes | None = b""
        try:
            with anyio.fail_after(timeout.seconds) as clock:
                async with _closing(await self._http.send(upstream, stream=True)) as response:
                    if response.status_code != 200:
                        refusal = await response.aread()
                        outcome = classify(response.status_code, json_or_none(refusal))
                        return outcome, refusal
                    async for data in response.aiter_bytes():
                        refusal = None
                        watcher.add(data)
                        await outgoing.piece(data)
                        if not timeout.total:
                            clock.deadline = anyio.current_time() + timeout.seconds
            outcome = watcher.ended()
        except TimeoutError:
            outcome = Failure(FailureKind.TIMEOUT, f"Google gave no reply for {timeout.seconds:g} s.")
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol) as error:
            outcome = Failure(
                FailureKind.UNREACHABLE, f"Cannot connect to the Gemini API: {error or type(error).__name__}"
            )
        except httpx2.HTTPError as error:
            outcome = Failure(FailureKind.DROPPED, f"The connection broke: {error or type(error).__name__}")
        finally:
            await turn.meter.settle(ticket, outcome, sent_at)
        return outcome, refusal


@asynccontextmanager
async def relaying(settings: Settings, upstream: str, listen: Listen) -> AsyncIterator[tuple[Relay, Listening]]:
    transport = transport_for(settings.proxies.for_url(upstream), kept_open=20)
    http = httpx2.AsyncClient(transport=transport, timeout=TIMEOUT)
    try:
        relay = Relay(settings, upstream, http)
        yield relay, listen(relay)
    finally:
        with anyio.CancelScope(shield=True):
            await http.aclose()


class _Outgoing:
    """The reply to the CLI."""

    def __init__(self, send: Send, *, streaming: bool) -> None:
        self.streaming = streaming
        self._send = send
        self._started = False
        self._has_content = False

    async def keep_alive(self) -> None:
        while self.streaming:
            await anyio.sleep(KEEP_ALIVE_SECONDS)
            if not self._has_content:
                await self._write(b"\n")

    async def piece(self, data: bytes) -> None:
        self._has_content = True
        await self._write(data)

    async def whole(self, status: int, body: bytes) -> None:
        """After a keep-alive it is too late for a status, but the CLI also takes an error in place of an event."""
        self._has_content = True
        await self._write(body, status)
        await self.end()

    async def refuse(self, status: int, message: str) -> None:
        await self.whole(status, _error(status, message))

    async def end(self) -> None:
        await self._write(b"")
        await self._send({"type": "http.response.body"})

    async def _write(self, data: bytes, status: int = 200) -> None:
        if not self._started:
            self._started = True
            kind = b"text/event-stream" if self.streaming and status == 200 else b"application/json"
            await self._send({"type": "http.response.start", "status": status, "headers": [(b"content-type", kind)]})
        await self._send({"type": "http.response.body", "body": data, "more_body": True})


@asynccontextmanager
async def _closing(response: httpx2.Response) -> AsyncIterator[httpx2.Response]:
    try:
        yield response
    finally:
        with anyio.CancelScope(shield=True):
            await response.aclose()


async def _cancel_when_left(receive: Receive, scope: anyio.CancelScope) -> None:
    """The body has been read, so the only message left is the disconnection."""
    await receive()
    scope.cancel()


def _with_output_limit(body: dict[str, object], tokens: int) -> bytes:
    config = section(body, "generationConfig")
    own = config.get("maxOutputTokens")
    limited = {**config, "maxOutputTokens": min(own, tokens) if isinstance(own, int) else tokens}
    return json.dumps({**body, "generationConfig": limited}).encode()


def _parsed(content: bytes) -> dict[str, object]:
    body = json_or_none(content)
    if not (isinstance(body, dict) and is_shallow(body, 64)):
        raise failures.explained("it sent a request that could not be screened")
    return body


def _error(status: int, message: str) -> bytes:
    return json.dumps({"error": {"code": status, "message": message}}).encode()
