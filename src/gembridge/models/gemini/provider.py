"""Google's SDK, set up so that one call is one request. Importing this module loads the SDK."""

import io
import json
import logging
import ssl
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import cache
from typing import Any

import anyio
import httpx2
from google import genai
from google.genai import errors, types

from gembridge.errors import UsageError
from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.gemini.errors import classify
from gembridge.models.gemini.schema import supported
from gembridge.models.gemini.stream import StreamedReply
from gembridge.models.messages import Media, Reply, Request, Timeout, UploadedFile
from gembridge.models.provider import Attachments
from gembridge.models.table import Model
from gembridge.models.tokens import Estimator, token_count
from gembridge.screening import scrub
from gembridge.settings import Settings
from gembridge.settings.keys import ApiKey

CONNECT_SECONDS = 20
FREE_CALL_SECONDS = 120
UPLOAD_SECONDS = 1800
FILE_LIFE_SECONDS = 48 * 3600

# We report these ourselves: an unknown finish reason, and which key variable wins.
warnings.filterwarnings("ignore", message=r".* is not a valid \w+", module=r"google\.genai")
logging.getLogger("google_genai").setLevel(logging.ERROR)

_on_sent: ContextVar[Callable[[], None] | None] = ContextVar("on_sent", default=None)


class GeminiProvider:
    """A `Provider` for the Gemini API."""

    name = "the Gemini API"

    def __init__(
        self, settings: Settings, transport: httpx2.AsyncBaseTransport | None = None, *, base_url: str = ""
    ) -> None:
        self._settings = settings
        self._base_url = base_url or settings.base_url
        self._tls = _tls_context()
        try:
            transport = transport or httpx2.AsyncHTTPTransport(
                verify=self._tls,
                proxy=settings.proxies.for_url(self._base_url),
                # Drop idle connections early. A request lost on one that Google has closed would count as spent.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=4),
            )
        except (ValueError, httpx2.InvalidURL):
            raise UsageError(
                "bad_config", "The proxy's address is not usable.", "Start HTTPS_PROXY with http:// or socks5://."
            ) from None
        self._http = httpx2.AsyncClient(
            transport=transport, event_hooks={"request": [_watch], "response": [_check_readable]}
        )
        self._clients: dict[ApiKey, Any] = {}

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
        config = _config(model, request)
        if request.flex:
            self._ask_for_flex(config)
        contents = [
            types.Content(role=turn.role, parts=[_part(part, attachments) for part in turn.parts])
            for turn in request.turns
        ]
        streamed = StreamedReply(model.id)
        watching = _on_sent.set(on_sent)
        try:
            with self._failures(key, timeout) as scope:
                models = (await self._client(key)).models
                events = await models.generate_content_stream(model=model.id, contents=contents, config=config)
                async with aclosing(events):
                    async for event in events:
                        streamed.add(event)
                        if not timeout.total:
                            scope.deadline = anyio.current_time() + timeout.seconds
        except Failure:
            # The model had finished, so only the end of the transfer was lost.
            if not streamed.finished:
                raise
        finally:
            _on_sent.reset(watching)
        return streamed.ended()

    async def count_tokens(self, key: ApiKey, model: Model, media: Media, attachments: Attachments) -> int:
        with self._failures(key, Timeout(FREE_CALL_SECONDS, total=True)):
            counted = await (await self._client(key)).models.count_tokens(
                model=model.id, contents=_part(media, attachments)
            )
            if (count := token_count(counted.total_tokens)) is None:
                raise _foreign_reply()
            return count

    async def upload(self, key: ApiKey, data: bytes, mime_type: str) -> UploadedFile:
        with self._failures(key, Timeout(UPLOAD_SECONDS, total=True)):
            files = (await self._client(key)).files
            file = await files.upload(file=io.BytesIO(data), config=types.UploadFileConfig(mime_type=mime_type))
            while file.state == types.FileState.PROCESSING:
                await anyio.sleep(min(self._settings.config.window_seconds / 60, 1))
                file = await files.get(name=file.name)
            if file.state == types.FileState.FAILED:
                raise Failure(FailureKind.BAD_REQUEST, "Google could not process the uploaded file.")
            if not (file.uri and file.uri.isprintable()):
                raise _foreign_reply()
            now = time.time()
            life = file.expiration_time.timestamp() - now if file.expiration_time else FILE_LIFE_SECONDS
        # Stop using it a little early. If the clocks disagree, Google's 403 says when it has really gone.
        return UploadedFile(file.uri, now + max(0.98 * life, 600))

    async def list_models(self, key: ApiKey) -> list[str]:
        try:
            with self._failures(key, Timeout(CONNECT_SECONDS, total=True)):
                pages = await (await self._client(key)).models.list(config={"page_size": 1000})
                return [short_line(model.name).removeprefix("models/") async for model in pages]
        except Failure as failure:
            # No model was named, so this refusal is about the key.
            if failure.kind is FailureKind.NO_MODEL and failure.http_status == 403:
                failure.kind = FailureKind.BAD_KEY
            raise

    async def _client(self, key: ApiKey) -> Any:
        if not (key.secret.isascii() and key.secret.isprintable()):
            raise Failure(FailureKind.BAD_KEY, "The key holds characters that no API key has.")
        if key not in self._clients:
            options = self._options("v1beta")
            self._clients[key] = genai.Client(api_key=key.secret, vertexai=False, http_options=options)
        return self._clients[key].aio

    def _options(self, api_version: str) -> types.HttpOptions:
        return types.HttpOptions(
            base_url=self._base_url,
            api_version=api_version,
            retry_options=types.HttpRetryOptions(attempts=1),
            httpx_async_client=self._http,
            # Unused, but the SDK would otherwise load the certificates again and parse the proxy variables.
            httpx_client=httpx2.Client(transport=httpx2.BaseTransport()),
            async_client_args={"ssl": self._tls},
        )

    def _ask_for_flex(self, config: types.GenerateContentConfig) -> None:
        config.service_tier = types.ServiceTier.FLEX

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
        except errors.APIError as error:
            # An error inside a stream has its status only in its body.
            failure = classify(error.code if isinstance(error.code, int) else 500, error.details)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, httpx2.UnsupportedProtocol) as error:
            failure = Failure(
                FailureKind.UNREACHABLE, f"Cannot connect to {self.name}: {error or type(error).__name__}"
            )
        except (TimeoutError, httpx2.TimeoutException):
            what = "No whole reply came within" if timeout.total else "Google was silent for"
            failure = Failure(FailureKind.TIMEOUT, f"{what} {timeout.seconds:g} s.")
        except httpx2.HTTPError as error:
            failure = Failure(FailureKind.DROPPED, f"The connection broke: {error or type(error).__name__}")
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            # How the SDK's parsing fails on a 200 that is not Google's.
            failure = _foreign_reply()
        failure.message = short_line(scrub(failure.message, self._secrets(key)))
        raise self._judged(failure) from None


@cache
def _tls_context() -> ssl.SSLContext:
    """Loading the certificates is slow, so it is done once in a process."""
    return httpx2.create_ssl_context()


async def _watch(request: httpx2.Request) -> None:
    """Google counts a request when it arrives, so the ledger needs the moment that its body had left."""
    request.extensions["timeout"] = httpx2.Timeout(None, connect=CONNECT_SECONDS).as_dict()
    if on_sent := _on_sent.get():

        async def trace(event: str, _info: object) -> None:
            if event.endswith("send_request_body.complete"):
                on_sent()

        request.extensions["trace"] = trace


async def _check_readable(response: httpx2.Response) -> None:
    """The SDK loses the status of an error that it cannot decode, such as a proxy's page in Latin-1."""
    if response.status_code >= 400:
        await response.aread()
        try:
            with suppress(json.JSONDecodeError):
                response.json()
        except (ValueError, RecursionError):
            raise classify(response.status_code, None) from None


def _foreign_reply() -> Failure:
    return Failure(FailureKind.DROPPED, "The reply was not in the Gemini API's format; a proxy may have sent it.")


def _part(part: str | Media, attachments: Attachments) -> types.Part:
    if isinstance(part, str):
        return types.Part(text=part)
    attached = attachments[part.blob]
    if isinstance(attached, str):
        return types.Part(file_data=types.FileData(file_uri=attached, mime_type=part.mime_type))
    return types.Part(inline_data=types.Blob(data=attached, mime_type=part.mime_type))


def _config(model: Model, request: Request) -> types.GenerateContentConfig:
    level = model.thinking(request.thinking_level)
    # Summaries of its thoughts are the only sign of life from a model that thinks for minutes.
    thinking = level and types.ThinkingConfig(thinking_level=types.ThinkingLevel(level.upper()), include_thoughts=True)
    return types.GenerateContentConfig(
        system_instruction=request.system,
        # Learned densities are not used: they change, and a continuation must repeat the request exactly.
        max_output_tokens=model.output_cap(request.max_output_tokens, Estimator().at_most(request.tally)),
        thinking_config=thinking or None,
        response_mime_type="application/json" if request.wants_json else None,
        response_json_schema=request.json_schema and supported(request.json_schema),
        continuation_token=request.continuation,
        automatic_continuation=False,
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
    )
