"""Gemini's models on Vertex AI, through Google's SDK. Importing this module loads the SDK."""

import logging
import warnings
from collections import deque
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from contextvars import ContextVar
from typing import Any

import httpx2
from google import genai
from google.genai import errors, types
from google.oauth2.credentials import Credentials

from gembridge.errors import JsonObject
from gembridge.models.failures import Failure, FailureKind
from gembridge.models.gemini.credentials import AccessTokens
from gembridge.models.gemini.provider import GeminiProvider
from gembridge.models.http import CONNECT_SECONDS, TIMEOUT, tls_context, trace_of
from gembridge.models.messages import Timeout, UploadedFile
from gembridge.settings import Settings
from gembridge.settings.config import provider_of
from gembridge.settings.keys import ApiKey

# We report these ourselves: an unknown finish reason, and which key variable wins.
warnings.filterwarnings("ignore", message=r".* is not a valid \w+", module=r"google\.genai")
logging.getLogger("google_genai").setLevel(logging.ERROR)

_FLEX = {"httpOptions": {"headers": {"X-Vertex-AI-LLM-Shared-Request-Type": "flex"}}}
# Without these, one call could be several requests.
_ONE_REQUEST = {"automaticContinuation": False, "automaticFunctionCalling": {"disable": True}}

_on_sent: ContextVar[Callable[[], None] | None] = ContextVar("on_sent", default=None)


class VertexProvider(GeminiProvider):
    """A `Provider`. It holds its own key or credentials, so a Gemini key that it is handed goes nowhere."""

    name = "Vertex AI"

    def __init__(self, settings: Settings) -> None:
        assert settings.config.vertex
        self._vertex = settings.config.vertex
        super().__init__(settings, base_url=self._vertex.url)
        self._http.event_hooks["request"].append(_watch)
        self._key = settings.vertex_key()
        self._tokens = AccessTokens(settings, self._vertex)
        # A request in flight may still hold the one before.
        self._recent_tokens = deque[str](maxlen=4)
        self._signed_in: Any = None

    async def upload(self, key: ApiKey, data: bytes, mime_type: str) -> UploadedFile:
        raise Failure(FailureKind.BAD_REQUEST, "It has no Files API, so it cannot take a file this large.")

    async def list_models(self, key: ApiKey) -> list[str]:
        """Those of the chain that count tokens, since express mode lists none."""
        found = []
        for model in (one for one in self._settings.config.chain if not provider_of(one)):
            try:
                with self._failures(key, Timeout(CONNECT_SECONDS, total=True)):
                    await self._count(key, model, {"role": "user", "parts": [{"text": "."}]})
                found.append(model)
            except Failure as failure:
                if failure.kind is not FailureKind.NO_MODEL:
                    raise
        return found

    async def _events(
        self, key: ApiKey, model_id: str, body: JsonObject, on_sent: Callable[[], None]
    ) -> AsyncGenerator[JsonObject, None]:
        config = {name: body.get(name) for name in ("systemInstruction", "continuationToken")}
        config |= body["generationConfig"] | _ONE_REQUEST | (_FLEX if "serviceTier" in body else {})
        watching = _on_sent.set(on_sent)
        try:
            models = (await self._client()).models
            events = await models.generate_content_stream(model=model_id, contents=body["contents"], config=config)
            async with aclosing(events):
                async for event in events:
                    yield event.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)
        except errors.APIError as error:
            # One that came inside the stream.
            yield error.details
        finally:
            _on_sent.reset(watching)

    async def _count(self, key: ApiKey, model_id: str, content: JsonObject) -> object:
        return (await (await self._client()).models.count_tokens(model=model_id, contents=[content])).total_tokens

    async def _client(self) -> Any:
        if self._key.secret:
            self._signed_in = self._signed_in or genai.Client(
                vertexai=True, api_key=self._key.secret, http_options=self._options()
            )
            return self._signed_in.aio
        token, quota_project = await self._tokens.current()
        if not self._recent_tokens or token != self._recent_tokens[-1]:
            self._recent_tokens.append(token)
            self._signed_in = genai.Client(
                vertexai=True,
                project=self._vertex.project,
                location=self._vertex.location,
                credentials=Credentials(token, quota_project_id=quota_project),  # type: ignore[no-untyped-call]
                http_options=self._options(),
            )
        return self._signed_in.aio

    def _options(self) -> types.HttpOptions:
        return types.HttpOptions(
            base_url=self._base_url,
            api_version="v1beta1",
            retry_options=types.HttpRetryOptions(attempts=1),
            httpx_async_client=self._http,
            # Unused, but the SDK would otherwise load the certificates again and parse the proxy variables.
            httpx_client=httpx2.Client(transport=httpx2.BaseTransport()),
            async_client_args={"ssl": tls_context()},
        )

    def _secrets(self, key: ApiKey) -> tuple[str, ...]:
        return (*super()._secrets(key), *self._recent_tokens)

    def _judged(self, failure: Failure) -> Failure:
        failure.message = failure.message.replace(GeminiProvider.name, self.name)
        if failure.http_status == 429 and failure.kind is not FailureKind.BILLING:
            # Its capacity is shared, and has no daily quota to run out.
            failure.kind, failure.limits = FailureKind.THROTTLED, {}
        elif failure.http_status == 403:
            failure.kind = FailureKind.PROJECT_DENIED
        elif failure.http_status == 401:
            self._tokens.forget()
        return failure


async def _watch(request: httpx2.Request) -> None:
    request.extensions["timeout"] = TIMEOUT.as_dict()
    if on_sent := _on_sent.get():
        request.extensions["trace"] = trace_of(on_sent)
