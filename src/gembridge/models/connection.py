"""HTTP to one provider of config.yaml: its key and no other, no redirects, and every error classified."""

import re
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import anyio
import httpx2

from gembridge.errors import JsonObject
from gembridge.foreign_json import json_or_none
from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.http import TIMEOUT, trace_of, transport_for
from gembridge.models.messages import Timeout
from gembridge.models.server_errors import classify
from gembridge.screening import scrub
from gembridge.settings import Settings
from gembridge.settings.config import MIB, ProviderConfig
from gembridge.settings.variables import is_loopback

PROBE_SECONDS = 20
_MOST_REPLY_BYTES = 64 * MIB


class Connection:
    def __init__(self, settings: Settings, name: str, config: ProviderConfig) -> None:
        self.name = name
        self.config = config
        self.base_url = config.base_url
        # Where a server's own routes begin.
        self.root = config.base_url.removesuffix("/v1")
        self._secrets = settings.secrets
        key = settings.provider_key(name).secret
        url = urlsplit(config.base_url)
        # A proxy could read whatever goes over plain HTTP.
        is_direct = is_loopback(url.hostname or "") or (config.private and url.scheme == "http")
        proxy = None if is_direct else settings.proxies.for_url(config.base_url)
        self._http = httpx2.AsyncClient(
            # Local servers close idle connections within seconds, and a request sent just then would be lost.
            transport=transport_for(proxy, kept_open=0, needs_tls=url.scheme == "https" or bool(proxy)),
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=TIMEOUT,
            follow_redirects=False,
            trust_env=False,
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def json(self, url: str, body: JsonObject | None = None, *, seconds: float = PROBE_SECONDS) -> JsonObject:
        """A GET, or with `body` a POST."""
        with self.failures(Timeout(seconds, total=True)):
            async with self._http.stream("GET" if body is None else "POST", url, json=body) as response:
                return _checked(response, await _body(response))

    async def json_if_offered(self, url: str) -> JsonObject:
        """Empty if the server lacks the route. It raises only if the server cannot be asked now."""
        try:
            return await self.json(url)
        except Failure as failure:
            if failure.http_status is None or failure.kind is FailureKind.LOADING:
                raise
            return {}

    async def events(
        self, url: str, body: JsonObject, on_line: Callable[[], None], on_sent: Callable[[], None]
    ) -> AsyncGenerator[JsonObject, None]:
        """The objects of a reply in server-sent events, in JSON lines, or in one piece. Use it inside `failures`."""
        async with self._http.stream("POST", url, json=body, extensions={"trace": trace_of(on_sent)}) as response:
            if response.status_code != 200 or not re.search("stream|ndjson", response.headers.get("content-type", "")):
                yield _checked(response, await _body(response))
                return
            pending = b""
            # Not `aiter_lines`, which also ends a line at U+2028 inside a JSON string.
            async for piece in _pieces(response):
                on_line()
                *lines, pending = (pending + piece).split(b"\n")
                for event in filter(None, (_event(response, line) for line in lines)):
                    yield event
            if last := _event(response, pending):
                yield last

    @contextmanager
    def failures(self, timeout: Timeout) -> Iterator[Callable[[], None]]:
        """Gives a function to call at each sign of life."""

        def restart() -> None:
            if not timeout.total:
                scope.deadline = anyio.current_time() + timeout.seconds

        try:
            with anyio.fail_after(timeout.seconds) as scope:
                yield restart
            return
        except Failure as classified:
            failure = classified
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            message = f"Cannot connect to {self.base_url}: {error or type(error).__name__}."
            failure = Failure(FailureKind.UNREACHABLE, message)
        except (TimeoutError, httpx2.TimeoutException):
            what = "gave no whole reply within" if timeout.total else "was silent for"
            failure = Failure(FailureKind.TIMEOUT, f"{self.base_url} {what} {timeout.seconds:g} s.")
        except httpx2.HTTPError as error:
            message = f"The connection to {self.base_url} broke: {error or type(error).__name__}."
            failure = Failure(FailureKind.DROPPED, message)
        failure.message = short_line(scrub(failure.message, self._secrets))
        raise failure from None


def at(value: Any, *path: str | int) -> Any:
    """What lies at a path in a server's JSON, or None. No server's shapes can be relied on."""
    for step in path:
        if isinstance(step, int):
            value = value[step] if isinstance(value, list) and step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


def objects_at(value: Any, *path: str | int) -> list[JsonObject]:
    found = at(value, *path)
    return [one for one in found if isinstance(one, dict)] if isinstance(found, list) else []


async def _pieces(response: httpx2.Response) -> AsyncGenerator[bytes, None]:
    size = 0
    async for piece in response.aiter_bytes():
        if (size := size + len(piece)) > _MOST_REPLY_BYTES:
            raise Failure(FailureKind.DROPPED, f"The reply is over {_MOST_REPLY_BYTES // MIB} MiB.", 200)
        yield piece


async def _body(response: httpx2.Response) -> bytes:
    return b"".join([piece async for piece in _pieces(response)])


def _event(response: httpx2.Response, line: bytes) -> JsonObject | None:
    data = line.removeprefix(b"data:").strip()
    if line.startswith(b"error:"):
        # As llama.cpp once sent its errors.
        data = b'{"error":' + line.removeprefix(b"error:") + b"}"
    return _checked(response, data) if data.startswith(b"{") else None


def _checked(response: httpx2.Response, data: bytes) -> JsonObject:
    """An error may come with any status, and in the middle of a stream."""
    value, status = json_or_none(data), response.status_code
    if 300 <= status < 400:
        target = response.headers.get("location", "another address").partition("?")[0]
        raise Failure(
            FailureKind.UNREACHABLE, f"The server redirects to {target}, and redirects are not followed.", status
        )
    if status != 200 or at(value, "error") or at(value, "choices", 0, "error"):
        raise classify(status, at(value, "choices", 0, "error") or value, response.headers.get("retry-after"))
    if not isinstance(value, dict):
        raise Failure(FailureKind.DROPPED, "The reply is not the JSON of this protocol.", status)
    return value
