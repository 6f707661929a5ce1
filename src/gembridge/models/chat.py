"""What the OpenAI and Ollama providers share: a streamed chat request, judged in the same way."""

import base64
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from anyio import to_thread

from gembridge.errors import JsonObject
from gembridge.models.connection import Connection
from gembridge.models.destination import Destination
from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.messages import Media, Reply, Request, StopReason, Timeout, UploadedFile
from gembridge.models.provider import Attachments
from gembridge.models.table import Model
from gembridge.models.usage import Usage
from gembridge.settings.keys import ApiKey

_STOP_REASONS = {
    **dict.fromkeys(("stop", "eos", "end_turn"), StopReason.COMPLETE),
    "length": StopReason.OUTPUT_LIMIT,
    **dict.fromkeys(("tool_calls", "error", "abort"), StopReason.MALFORMED),
}
# A server that does not parse a model's thoughts leaves them at the start of its reply.
_THOUGHTS = re.compile(r"\A\s*<think>.*?(?:</think>\s*|\Z)", re.DOTALL)


@dataclass
class Streamed:
    pieces: list[str] = field(default_factory=list)
    finish: str = ""
    tokens_in: int | None = None
    tokens_out: int | None = None
    cached: int = 0
    thinking: int = 0
    usd: float | None = None

    @property
    def usage(self) -> Usage | None:
        if not self.tokens_in or self.tokens_out is None:
            return None if self.usd is None else Usage(tokens_in=None, tokens_out=None, usd=self.usd)
        cached = min(self.cached, self.tokens_in)
        return Usage(
            tokens_in=self.tokens_in, tokens_out=self.tokens_out, cached=cached, thinking=self.thinking, usd=self.usd
        )


@dataclass(frozen=True)
class Image:
    mime_type: str
    base64: str = field(repr=False)


class ChatProvider(ABC):
    """A `Provider`. Its connection holds its own key, so it ignores the one that it is handed."""

    def __init__(self, connection: Connection, destination: Destination) -> None:
        self.connection = connection
        self.destination = destination

    @abstractmethod
    async def prepare(self, model: Model, request: Request, images: dict[str, Image]) -> tuple[str, JsonObject]:
        """The request's URL and body. `images` are by blob."""

    @abstractmethod
    def add(self, streamed: Streamed, event: JsonObject) -> None: ...

    @abstractmethod
    async def list_models(self, key: ApiKey) -> list[str]: ...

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
        images = {part.blob: await to_thread.run_sync(self._image, part, attachments) for part in request.media}
        url, body = await self.prepare(model, request, images)
        streamed = Streamed()
        with self.connection.failures(timeout) as on_line:
            async with aclosing(self.connection.events(url, body, on_line, on_sent)) as events:
                async for event in events:
                    self.add(streamed, event)
        if not streamed.finish:
            raise Failure(FailureKind.DROPPED, f"The reply from {self.destination.base_url} stopped before its end.")
        # JSON can spell half of a surrogate pair, which nothing can store or print.
        text = "".join(streamed.pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return Reply(
            text=_THOUGHTS.sub("", text),
            stop_reason=_STOP_REASONS.get(streamed.finish, StopReason.BLOCKED),
            finish=short_line(streamed.finish)[:40],
            model=model.id,
            tokens_in=streamed.tokens_in,
            tokens_out=streamed.tokens_out,
            usage=streamed.usage,
        )

    async def count_tokens(self, key: ApiKey, model: Model, media: Media, attachments: Attachments) -> int:
        raise self._cannot_take(media.mime_type)

    async def upload(self, key: ApiKey, data: bytes, mime_type: str) -> UploadedFile:
        raise self._cannot_take(mime_type)

    async def close(self) -> None:
        await self.connection.aclose()

    def _image(self, part: Media, attachments: Attachments) -> Image:
        data, mime_type = attachments[part.blob], part.mime_type
        if isinstance(data, str) or not (mime_type.startswith("image/") and self.destination.takes_images):
            raise self._cannot_take(mime_type)
        if mime_type not in ("image/png", "image/jpeg"):
            # The only two that every server decodes.
            import PIL.Image

            PIL.Image.open(io.BytesIO(data)).save(converted := io.BytesIO(), "PNG")
            data, mime_type = converted.getvalue(), "image/png"
        return Image(mime_type, base64.b64encode(data).decode())

    def _cannot_take(self, mime_type: str) -> Failure:
        return Failure(FailureKind.BAD_REQUEST, f"It cannot take this {mime_type} file.")


def schema_of(request: Request) -> JsonObject | None:
    """Even for any JSON at all, since llama.cpp answers `json_object` with prose."""
    return _without_patterns(request.json_schema or {"type": "object"}) if request.wants_json else None


def _without_patterns(schema: Any) -> Any:
    """llama.cpp's grammars fail on most patterns. The reply is checked against the whole schema afterwards."""
    if isinstance(schema, list):
        return list(map(_without_patterns, schema))
    if not isinstance(schema, dict):
        return schema
    return {
        name: value if name in ("const", "enum") else _without_patterns(value)
        for name, value in schema.items()
        if not (name == "pattern" and isinstance(value, str))
    }
