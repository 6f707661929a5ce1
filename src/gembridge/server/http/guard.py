"""What every request passes, whatever the route and the bind address: Host, Origin, token and size."""

import hmac
import logging
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from urllib.parse import urlsplit

import anyio
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gembridge.errors import CRASHED, GembridgeError, UsageError
from gembridge.server import signing_in
from gembridge.server.http.replies import refusal
from gembridge.services.shared import Services
from gembridge.settings.config import MIB
from gembridge.store import people
from gembridge.store.tokens import Token

log = logging.getLogger(__name__)

HEALTH_PATH = "/healthz"
UPLOAD_PATH = "/v1/upload/"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_BAD_HOST = (
    "host_not_allowed",
    "This server does not answer to that host name.",
    "Use its address, or ask the operator to add the name to `serve.allowed_hosts` in config.yaml.",
)
_BAD_ORIGIN = (
    "origin_not_allowed",
    "This server does not answer pages from that origin.",
    "Ask the operator to add it to `serve.allowed_origins` in config.yaml.",
)
_BAD_TOKEN = (
    "unauthorized",
    "The bearer token is missing, wrong or revoked.",
    "Send `Authorization: Bearer TOKEN` with a token that its owner made with `gembridge tokens add`.",
)


class Guard:
    """It also turns a route's failure into a JSON reply. `larger` has the routes with a limit of their own, in MiB."""

    def __init__(self, app: ASGIApp, services: Services, larger: Mapping[str, float] | None = None) -> None:
        settings = services.settings
        self._app = app
        self._services = services
        self._token = settings.token
        self._limit_mb = settings.config.serve.max_body_mb
        self._larger = {UPLOAD_PATH: settings.config.input.document_bytes / MIB, **(larger or {})}
        serve = settings.config.serve
        public = [urlsplit(serve.public_url)] if serve.public_url else []
        self._hosts = [*_LOOPBACK, *serve.allowed_hosts, *(url.netloc for url in public)]
        if serve.bind not in ("0.0.0.0", "::"):
            self._hosts.append(in_url(serve.bind))
        self._origins = [
            *(f"http://{host}{port}" for host in _LOOPBACK for port in ("", ":*")),
            *(origin.rstrip("/") for origin in serve.allowed_origins),
            *(f"{url.scheme}://{url.netloc}" for url in public),
        ]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        last: Message | None = None

        async def watched(message: Message) -> None:
            nonlocal last
            last = message
            await send(message)

        request = Request(scope)
        try:
            await self._check_names(request)
            token = await self._check_token(request)
            person = token.name if token else people.OWNER
            # The SDK lets only the user who opened an MCP session use it.
            user = AccessToken(token="", client_id=person, scopes=[], subject=token.digest if token else None)
            serve = partial(
                self._app, {**scope, "user": AuthenticatedUser(user)}, self._limited(request, receive), watched
            )
            with people.acting_for(person):
                await (self._unless_revoked(token, serve) if token else serve())
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, GembridgeError):
                log.exception("%s %r crashed", request.method, scope["path"])
            if not last:
                await refusal(error if isinstance(error, GembridgeError) else CRASHED)(scope, receive, send)
            elif is_unfinished(last):
                await send({"type": "http.response.body"})

    async def _unless_revoked(self, token: Token, serve: Callable[[], Awaitable[None]]) -> None:
        """A stream or a long wait is cut when its token is revoked."""
        failure: Exception | None = UsageError(*_BAD_TOKEN)

        async def cut() -> None:
            await signing_in.until_revoked(self._services, token)
            both.cancel_scope.cancel()

        async with anyio.create_task_group() as both:
            both.start_soon(cut)
            try:
                await serve()
                failure = None
            except Exception as error:
                # Raised here, it would come out wrapped in a group.
                failure = error
            both.cancel_scope.cancel()
        if failure:
            raise failure

    async def _check_names(self, request: Request) -> None:
        # The address that was connected to is always allowed, since DNS rebinding needs a host name.
        hosts = [*self._hosts, in_url(request.scope["server"][0])]
        allowed = TransportSecuritySettings(
            allowed_hosts=[*hosts, *(f"{host}:*" for host in hosts)], allowed_origins=self._origins
        )
        if refused := await TransportSecurityMiddleware(allowed).validate_request(request):
            raise UsageError(*(_BAD_HOST if refused.status_code == 421 else _BAD_ORIGIN))

    async def _check_token(self, request: Request) -> Token | None:
        """None for the owner, and for a route that needs no token."""
        path = request.scope["path"]
        if path == HEALTH_PATH or path.startswith(UPLOAD_PATH):
            return None
        scheme, _, given = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        if self._token and scheme.lower() == b"bearer":
            if hmac.compare_digest(given, self._token.encode()):
                return None
            if token := await signing_in.by_token(self._services, given):
                return token
        raise UsageError(*_BAD_TOKEN)

    def _limited(self, request: Request, receive: Receive) -> Receive:
        path = request.scope["path"]
        limit = int(next((mb for start, mb in self._larger.items() if path.startswith(start)), self._limit_mb) * MIB)
        received = 0

        def check(size: int) -> None:
            if size > limit:
                fix = "Send less, upload it as a file, or ask the operator to raise the limit."
                raise UsageError("request_too_large", f"The body is over {limit:,} bytes.", fix, max_bytes=limit)

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        check(int(request.headers.get("content-length", 0)))
        return counted


def is_unfinished(last: Message) -> bool:
    """Whether a reply lacks its end, after this message."""
    return bool(last.get("more_body", last["type"] == "http.response.start"))


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host
