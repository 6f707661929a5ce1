"""Download a URL that someone else chose, without letting it reach inside this machine's network."""

import base64
import os
import re
import ssl
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import cache
from typing import IO, BinaryIO
from urllib.parse import urlsplit

import anyio
import httpx2

from gembridge import __version__
from gembridge.errors import GembridgeError, UsageError
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.locate.resolve import show_url
from gembridge.sources.read import Stream
from gembridge.sources.web.addresses import AddressGuard, is_public, known_addresses

MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)
_FILE_NAME = re.compile(r"[\w .-]{0,80}\.[A-Za-z0-9]{1,8}")
# Before trying a host's next address.
_CONNECT_SECONDS = 4
_SAVE_IT = "Download the file yourself, and name it by its path."


@cache
def _system_trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def check_url(url: str, settings: Settings) -> None:
    """Refuse, without touching the network, a URL that nobody need be asked about."""
    _require_urls_allowed(url, settings)
    if settings.vision.block_local_urls and not all(map(is_public, known_addresses(urlsplit(url).hostname or ""))):
        raise _blocked(show_url(url))


@asynccontextmanager
async def download(
    url: str,
    *,
    settings: Settings,
    max_bytes: int,
    accept: str = "*/*",
    guard: AddressGuard | None = None,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[Stream]:
    """The body, in a private temporary file that is gone on exit, even after a crash."""
    _require_urls_allowed(url, settings)
    job = _Download(show_url(url), settings, max_bytes, accept, guard or AddressGuard(), tls)
    with tempfile.TemporaryFile(prefix="gembridge-") as file:
        final = await job.save(url, file)

        def reopen() -> BinaryIO:
            file.seek(0)
            return open(os.dup(file.fileno()), "rb")

        name = final.path.rpartition("/")[2]
        yield Stream(name if _FILE_NAME.fullmatch(name) else "download", job.shown, reopen, file.tell())


@dataclass(frozen=True)
class _Download:
    shown: str
    settings: Settings
    max_bytes: int
    accept: str
    guard: AddressGuard
    tls: ssl.SSLContext | None

    async def save(self, url: str, file: IO[bytes]) -> httpx2.URL:
        seconds = self.settings.vision.fetch_timeout_seconds
        try:
            with anyio.fail_after(seconds):
                return await self._follow(httpx2.URL(url), file)
        except (TimeoutError, httpx2.TimeoutException):
            fix = "Try again, check HTTPS_PROXY, or raise GEMINI_VISION_REQUEST_TIMEOUT_MS."
            raise self._failed("url_timeout", f"it took more than {seconds:g} s", fix) from None
        except (httpx2.InvalidURL, UnicodeError):
            raise self._failed("bad_url", "it is, or leads to, an address that is not valid", _SAVE_IT) from None
        except (httpx2.HTTPError, OSError) as error:
            # The libraries' own messages may quote the URL or the proxy's address.
            reason = "its certificate is not trusted" if "CERTIFICATE" in str(error).upper() else type(error).__name__
            raise self._failed("url_unreachable", reason, "Check the URL, the network and HTTPS_PROXY.") from None

    async def _follow(self, url: httpx2.URL, file: IO[bytes]) -> httpx2.URL:
        for _ in range(MAX_REDIRECTS + 1):
            if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 1 << 16:
                raise self._failed("bad_url", "it leads to something that is not an http or https URL", _SAVE_IT)
            async with AsyncExitStack() as connection:
                response = await self._get(url, connection)
                if response.status_code not in _REDIRECTS or "location" not in response.headers:
                    await self._copy(response, file)
                    return url
            target = url.join(response.headers["location"])
            if (url.scheme, target.scheme) == ("https", "http"):
                raise self._failed("url_downgraded", "it redirects from https to http", _SAVE_IT)
            url = target
        raise self._failed("too_many_redirects", f"it redirects more than {MAX_REDIRECTS} times", "Give the final URL.")

    async def _get(self, url: httpx2.URL, connection: AsyncExitStack) -> httpx2.Response:
        host = url.raw_host.decode("ascii")
        proxy = self.settings.proxies.for_url(f"{url.scheme}://{url.netloc.decode('ascii')}")
        addresses = await self.guard.addresses(host)
        if self.settings.vision.block_local_urls and not all(map(self.guard.allows, addresses)):
            raise _blocked(self.shown)
        if not (addresses or proxy):
            raise self._failed("url_unreachable", "its host's name does not resolve", "Check the URL and the network.")
        transport = await connection.enter_async_context(await anyio.to_thread.run_sync(self._transport, proxy))
        # Connecting by name would resolve it again, and the second answer could be private. A proxy needs the name.
        response = await self._send(transport, url, [host] if proxy else list(map(str, addresses)))
        connection.push_async_callback(response.aclose)
        return response

    def _transport(self, proxy: str | None) -> httpx2.AsyncHTTPTransport:
        # A bare transport follows no redirect, keeps no cookie, reads no .netrc and logs no URL.
        try:
            return httpx2.AsyncHTTPTransport(verify=self.tls or _system_trust(), proxy=proxy)
        except (ValueError, httpx2.InvalidURL):
            fix = "Start HTTPS_PROXY and HTTP_PROXY with http:// or socks5://."
            raise UsageError("bad_config", "The proxy's address is not usable.", fix) from None

    async def _send(
        self, transport: httpx2.AsyncHTTPTransport, url: httpx2.URL, hosts: Sequence[str]
    ) -> httpx2.Response:
        headers = {
            "Host": url.netloc.decode("ascii"),
            "User-Agent": f"gembridge/{__version__}",
            "Accept": self.accept,
            "Accept-Encoding": "gzip",
        }
        if url.userinfo:
            headers["Authorization"] = "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()

        async def send(host: str, connect_seconds: float | None) -> httpx2.Response:
            extensions = {"sni_hostname": url.raw_host.decode("ascii"), "timeout": {"connect": connect_seconds}}
            target = url.copy_with(host=host, userinfo=b"", fragment=None)
            request = httpx2.Request("GET", target, headers=headers, extensions=extensions)
            return await transport.handle_async_request(request)

        for host in hosts[:-1]:
            try:
                return await send(host, _CONNECT_SECONDS)
            except (httpx2.ConnectError, httpx2.ConnectTimeout):
                continue
        return await send(hosts[-1], None)

    async def _copy(self, response: httpx2.Response, file: IO[bytes]) -> None:
        if not response.is_success:
            fix = "Check the URL. If it needs a sign-in, download the file yourself and name it by its path."
            raise self._failed(
                "url_status", f"the server answered {response.status_code}", fix, status=response.status_code
            )
        stated = response.headers.get("content-length", "")
        self._check_size(int(stated) if stated.isdecimal() else 0)
        async for piece in response.aiter_bytes():
            self._check_size(file.tell() + len(piece))
            await anyio.to_thread.run_sync(file.write, piece)
        if not file.tell():
            raise self._failed("url_empty", "the server sent nothing", "Check the URL.")
        file.flush()

    def _check_size(self, size: int) -> None:
        if size > self.max_bytes:
            reason = f"it is larger than the limit of {self.max_bytes / MIB:.4g} MiB"
            fix = (
                "Save it and name the file, or raise `input.max_document_mb` (for vision, GEMINI_VISION_MAX_IMAGE_MB)."
            )
            raise self._failed("file_too_large", reason, fix, max_bytes=self.max_bytes)

    def _failed(self, code: str, reason: str, fix: str, **details: int) -> GembridgeError:
        return _cannot_fetch(self.shown, code, reason, fix, **details)


def _require_urls_allowed(url: str, settings: Settings) -> None:
    if not settings.vision.allow_url:
        raise _cannot_fetch(show_url(url), "urls_disabled", "GEMINI_VISION_ALLOW_URL is false", _SAVE_IT)


def _blocked(shown: str) -> GembridgeError:
    fix = f"{_SAVE_IT} To allow such URLs, the user can set GEMINI_VISION_BLOCK_LOCAL_URLS=false."
    return _cannot_fetch(shown, "url_blocked", "it leads to a local or private address", fix)


def _cannot_fetch(shown: str, code: str, reason: str, fix: str, **details: int) -> GembridgeError:
    return GembridgeError(code, f"Cannot fetch {shown}: {reason}.", fix, path=shown, **details)
