"""What every request passes, whatever the route and the bind address: Host, Origin, token and size."""

import hmac
import logging
from collections.abc import Mapping
from urllib.parse import urlsplit

from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gembridge.errors import CRASHED, GembridgeError, UsageError
from gembridge.server.http.replies import refusal
from gembridge.settings import Settings
from gembridge.settings.config import MIB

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
    "The bearer token is missing or wrong.",
    "Send `Authorization: Bearer TOKEN` with the server's GEMINI_MCP_TOKEN.",
)


class Guard:
    """It also turns a route's failure into a JSON reply. `larger` has the routes with a limit of their own, in MiB."""

    def __init__(self, app: ASGIApp, settings: Settings, larger: Mapping[str, float] | None = None) -> None:
        self._app = app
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
        started = False

        async def watched(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        request = Request(scope)
        try:
            await self._check_names(request)
            self._check_token(request)
            await self._app(scope, self._limited(request, receive), watched)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, GembridgeError):
                log.exception("%s %r crashed", request.method, scope["path"])
            if not started:
                await refusal(error if isinstance(error, GembridgeError) else CRASHED)(scope, receive, send)

    async def _check_names(self, request: Request) -> None:
        # The address that was connected to is always allowed, since DNS rebinding needs a host name.
        hosts = [*self._hosts, in_url(request.scope["server"][0])]
        allowed = TransportSecuritySettings(
            allowed_hosts=[*hosts, *(f"{host}:*" for host in hosts)], allowed_origins=self._origins
        )
        if refused := await TransportSecurityMiddleware(allowed).validate_request(request):
            raise UsageError(*(_BAD_HOST if refused.status_code == 421 else _BAD_ORIGIN))

    def _check_token(self, request: Request) -> None:
        path = request.scope["path"]
        if path == HEALTH_PATH or path.startswith(UPLOAD_PATH):
            return
        scheme, _, given = request.headers.get("authorization", "").encode("latin-1").partition(b" ")
        if not (self._token and scheme.lower() == b"bearer" and hmac.compare_digest(given, self._token.encode())):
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


def in_url(host: str) -> str:
    return f"[{host}]" if ":" in host else host
