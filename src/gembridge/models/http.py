"""What every connection to a model needs."""

import ssl
from collections.abc import Awaitable, Callable
from functools import cache

import httpx2

from gembridge.errors import UsageError

CONNECT_SECONDS = 20
# A model may be silent for minutes, so each request brings its own deadline.
TIMEOUT = httpx2.Timeout(None, connect=CONNECT_SECONDS)


def transport_for(proxy: str | None, *, kept_open: int, needs_tls: bool = True) -> httpx2.AsyncHTTPTransport:
    # Drop idle connections early. A request lost on one that the server has closed would count as spent.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=kept_open, keepalive_expiry=4)
    tls = tls_context() if needs_tls else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpx2.AsyncHTTPTransport(verify=tls, proxy=proxy, limits=limits)
    except (ValueError, httpx2.InvalidURL):
        fix = "Start HTTPS_PROXY with http:// or socks5://."
        raise UsageError("bad_config", "The proxy's address is not usable.", fix) from None


@cache
def tls_context() -> ssl.SSLContext:
    """Loading the certificates is slow, so it is done once in a process."""
    return httpx2.create_ssl_context()


def trace_of(on_sent: Callable[[], None]) -> Callable[[str, object], Awaitable[None]]:
    """For the `trace` extension. Google counts a request when it arrives, so the ledger needs that moment."""

    async def trace(event: str, _info: object) -> None:
        if event.endswith("send_request_body.complete"):
            on_sent()

    return trace
