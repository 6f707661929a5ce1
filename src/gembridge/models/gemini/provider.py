"""The Gemini API over plain HTTP. Google's SDK would add half a second and 20 MB to every process, for six routes."""

import json
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from dataclasses import replace
from datetime import datetime
from urllib.parse import quote

import anyio
import httpx2

from gembridge.errors import JsonObject
from gembridge.foreign_json import json_or_none, objects_in, section
from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.gemini.body import body_of, content_of
from gembridge.models.gemini.errors import classify, foreign_reply
from gembridge.models.gemini.stream import EventParser, StreamedReply
from gembridge.models.http import CONNECT_SECONDS, TIMEOUT, trace_of, transport_for
from gembridge.models.messages import Media, Message, Reply, Request, Timeout, UploadedFile
from gembridge.models.provider import Attachments
from gembridge.models.table import Model
from gembridge.models.tokens import token_count
from gembridge.screening import scrub
from gembridge.settings import Settings
from gembridge.settings.keys import ApiKey

FREE_CALL_SECONDS = 120
UPLOAD_SECONDS = 1800
FILE_LIFE_SECONDS = 48 * 3600
_UPLOAD_PIECE_BYTES = 8 << 20
_PIECE_RETRY_SECONDS = (1, 2)


class GeminiProvider:
    """A `Provider` for the Gemini API."""

    name = "the Gemini API"

    def __init__(self, settings: Settings, *, base_url: str = "") -> None:
        self._settings = settings
        # Pauses shrink with the quota's minute.
        self._second = min(settings.config.window_seconds / 60, 1)
        self._base_url = base_url or settings.base_url
        self._http = httpx2.AsyncClient(
            transport=transport_for(settings.proxies.for_url(self._base_url), kept_open=32),
            timeout=TIMEOUT,
            event_hooks={"response": [_raise_for_status]},
        )

    async def close(self) -> None:
        await self._http.aclose()

    async def generate(
        self,
        key: ApiKey,
        model: Model,
        request: Request,
        attachments: Attachments,
        *,
        timeout: Timeout,
        on_sent: Callable[[], None],
    ) -> Reply:
        body, streamed = body_of(model, request, attachments), StreamedReply(model.id)
        try:
            with self._failures(key, timeout) as scope:
                async with aclosing(self._events(key, model.id, body, on_sent)) as events:
                    async for event in events:
                        streamed.add(event)
                        if not timeout.total:
                            scope.deadline = anyio.current_time() + timeout.seconds
        except Failure:
            # The model had finished, so only the end of the transfer was lost.
            if not streamed.finished:
                raise
        return streamed.ended()

    async def count_tokens(self, key: ApiKey, model: Model, media: Media, attachments: Attachments) -> int:
        with self._failures(key, Timeout(FREE_CALL_SECONDS, total=True)):
            counted = await self._count(key, model.id, content_of(Message("user", (media,)), attachments))
            if (count := token_count(counted)) is None:
                raise foreign_reply()
            return count

    async def upload(self, key: ApiKey, data: bytes, mime_type: str) -> UploadedFile:
        with self._failures(key, Timeout(UPLOAD_SECONDS, total=True)):
            file = await self._send_file(key, data, mime_type)
            while file.get("state") == "PROCESSING":
                await anyio.sleep(self._second)
                name = quote(file["name"].removeprefix("files/"), safe="")
                file = (await self._http.send(self._request(key, f"v1beta/files/{name}"))).json()
            if file.get("state") == "FAILED":
                raise Failure(FailureKind.BAD_REQUEST, "Google could not process the uploaded file.")
            if not (file["uri"] and file["uri"].isprintable()):
                raise foreign_reply()
            now, expiry = time.time(), file.get("expirationTime")
            life = datetime.fromisoformat(expiry).timestamp() - now if expiry else FILE_LIFE_SECONDS
        # Stop using it a little early. If the clocks disagree, Google's 403 says when it has really gone.
        return UploadedFile(file["uri"], now + max(0.98 * life, 600))

    async def list_models(self, key: ApiKey) -> list[str]:
        names, more = list[str](), ""
        try:
            with self._failures(key, Timeout(CONNECT_SECONDS, total=True)):
                while True:
                    page = (await self._http.send(self._request(key, f"v1beta/models?pageSize=1000{more}"))).json()
                    names += (short_line(one["name"]).removeprefix("models/") for one in objects_in(page.get("models")))
                    if not (token := page.get("nextPageToken")):
                        return names
                    more = f"&pageToken={quote(token, safe='')}"
        except Failure as failure:
            # No model was named, so this refusal is about the key.
            if failure.kind is FailureKind.NO_MODEL and failure.http_status == 403:
                failure.kind = FailureKind.BAD_KEY
            raise

    async def _events(
        self, key: ApiKey, model_id: str, body: JsonObject, on_sent: Callable[[], None]
    ) -> AsyncGenerator[JsonObject, None]:
        request = self._request(key, f"{_path_of(model_id)}:streamGenerateContent?alt=sse", body)
        request.extensions["trace"] = trace_of(on_sent)
        parser = EventParser()
        async with aclosing(await self._http.send(request, stream=True)) as response:
            async for piece in response.aiter_bytes():
                for event in parser.feed(piece):
                    yield event
        for event in parser.end():
            yield event

    async def _count(self, key: ApiKey, model_id: str, content: JsonObject) -> object:
        request = self._request(key, f"{_path_of(model_id)}:countTokens", {"contents": [content]})
        return (await self._http.send(request)).json().get("totalTokens")

    async def _send_file(self, key: ApiKey, data: bytes, mime_type: str) -> JsonObject:
        start = self._request(key, "upload/v1beta/files", {"file": {"mimeType": mime_type, "sizeBytes": len(data)}})
        about = {
            "X-Goog-Upload-Protocol": "resumable",
            "X-Goog-Upload-Header-Content-Length": str(len(data)),
            "X-Goog-Upload-Header-Content-Type": mime_type,
        }
        start.headers.update(about | {"X-Goog-Upload-Command": "start"})
        # This address stands in for the key, which is not sent to it.
        session = (await self._http.send(start)).headers["x-goog-upload-url"]
        for offset in range(0, len(data) or 1, _UPLOAD_PIECE_BYTES):
            end = offset + _UPLOAD_PIECE_BYTES
            command = "upload" if end < len(data) else "upload, finalize"
            headers = about | {"X-Goog-Upload-Command": command, "X-Goog-Upload-Offset": str(offset)}
            response = await self._send_piece(session, data[offset:end], headers)
            if response.headers["x-goog-upload-status"] != ("active" if end < len(data) else "final"):
                raise foreign_reply()
        return section(response.json(), "file")

    async def _send_piece(self, session: str, piece: bytes, headers: dict[str, str]) -> httpx2.Response:
        """It uses no quota, and the router could only begin the whole file again."""
        for seconds in _PIECE_RETRY_SECONDS:
            try:
                return await self._http.post(session, content=piece, headers=headers)
            except Failure as failure:
                if (failure.http_status or 0) < 500:
                    raise
            await anyio.sleep(seconds * self._second)
        return await self._http.post(session, content=piece, headers=headers)

    def _request(self, key: ApiKey, path: str, body: JsonObject | None = None) -> httpx2.Request:
        """A GET, or with `body` a POST."""
        if not (key.secret.isascii() and key.secret.isprintable()):
            raise Failure(FailureKind.BAD_KEY, "The key holds characters that no API key has.")
        url, headers = f"{self._base_url}/{path}", {"x-goog-api-key": key.secret, "Content-Type": "application/json"}
        # Half of a surrogate pair, which a caller's schema may hold, stays the JSON escape that it was.
        content = json.dumps(body, ensure_ascii=False).encode(errors="backslashreplace") if body else None
        return self._http.build_request("POST" if body else "GET", url, headers=headers, content=content)

    def _secrets(self, key: ApiKey) -> tuple[str, ...]:
        # The key may be one that is only being checked, and so is not among the settings' own.
        return replace(self._settings, keys=(key, *self._settings.keys)).secrets

    def _judged(self, failure: Failure) -> Failure:
        """For a service whose errors mean something else."""
        return failure

    @contextmanager
    def _failures(self, key: ApiKey, timeout: Timeout) -> Iterator[anyio.CancelScope]:
        try:
            with anyio.fail_after(timeout.seconds) as scope:
                yield scope
            return
        except Failure as own:
            failure = own
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol) as error:
            failure = Failure(
                FailureKind.UNREACHABLE, f"Cannot connect to {self.name}: {error or type(error).__name__}"
            )
        except (TimeoutError, httpx2.TimeoutException):
            what = "No whole reply came within" if timeout.total else "Google was silent for"
            failure = Failure(FailureKind.TIMEOUT, f"{what} {timeout.seconds:g} s.")
        except httpx2.HTTPError as error:
            failure = Failure(FailureKind.DROPPED, f"The connection broke: {error or type(error).__name__}")
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError, httpx2.InvalidURL):
            # How reading fails on a 200 that is not Google's.
            failure = foreign_reply()
        failure.message = short_line(scrub(failure.message, self._secrets(key)))
        raise self._judged(failure) from None


def _path_of(model_id: str) -> str:
    return f"v1beta/models/{quote(model_id.removeprefix('models/'), safe='')}"


async def _raise_for_status(response: httpx2.Response) -> None:
    if response.status_code != 200:
        raise classify(response.status_code, json_or_none(await response.aread()))
