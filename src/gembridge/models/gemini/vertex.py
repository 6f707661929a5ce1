"""Gemini's models on Vertex AI. Importing this module loads the SDK."""

from collections import deque
from typing import Any

from google import genai
from google.genai import types
from google.oauth2.credentials import Credentials

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.gemini.credentials import AccessTokens
from gembridge.models.gemini.provider import CONNECT_SECONDS, GeminiProvider
from gembridge.models.messages import Timeout, UploadedFile
from gembridge.settings import Settings
from gembridge.settings.config import provider_of
from gembridge.settings.keys import ApiKey


class VertexProvider(GeminiProvider):
    """A `Provider`. It holds its own key or credentials, so a Gemini key that it is handed goes nowhere."""

    name = "Vertex AI"

    def __init__(self, settings: Settings) -> None:
        assert settings.config.vertex
        self._vertex = settings.config.vertex
        super().__init__(settings, base_url=self._vertex.url)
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
                    await (await self._client(key)).models.count_tokens(model=model, contents=".")
                found.append(model)
            except Failure as failure:
                if failure.kind is not FailureKind.NO_MODEL:
                    raise
        return found

    async def _client(self, key: ApiKey) -> Any:
        options = self._options("v1beta1")
        if self._key.secret:
            self._signed_in = self._signed_in or genai.Client(
                vertexai=True, api_key=self._key.secret, http_options=options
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
                http_options=options,
            )
        return self._signed_in.aio

    def _ask_for_flex(self, config: types.GenerateContentConfig) -> None:
        config.http_options = types.HttpOptions(headers={"X-Vertex-AI-LLM-Shared-Request-Type": "flex"})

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
