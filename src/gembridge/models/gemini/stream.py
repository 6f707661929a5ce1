"""Put a streamed reply together."""

import json
import re
from collections.abc import Iterator
from typing import Any, TypeVar

from gembridge.errors import JsonObject
from gembridge.foreign_json import section
from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.gemini.errors import classify, foreign_reply
from gembridge.models.gemini.finish import stop_reason_of
from gembridge.models.messages import Reply, StopReason
from gembridge.models.tokens import token_count
from gembridge.models.usage import gemini_usage

T = TypeVar("T", str, list[Any], JsonObject)

# A CR that comes last may be half of a line end.
_LINE_END = re.compile(rb"\r?\n|\r(?!\Z)")
_UNUSED_FIELDS = (b":", b"event:", b"id:", b"retry:")


class EventParser:
    """Server-sent events. A library's parser would drop the bare JSON in which Google reports an error among them."""

    def __init__(self) -> None:
        self._pending = bytearray()
        self._data: list[bytes] = []
        self._bare: list[bytes] = []

    def feed(self, piece: bytes) -> Iterator[JsonObject]:
        """Raises `Failure` for what is not an event: skipping it might leave a gap in an answer."""
        self._pending += piece
        if b"\n" not in piece and b"\r" not in piece:
            return
        *lines, self._pending[:] = _LINE_END.split(self._pending)
        for line in lines:
            if line.startswith(b"data:"):
                yield from _events_in(self._bare)
                self._data.append(line.removeprefix(b"data:"))
            elif not line.startswith(_UNUSED_FIELDS):
                yield from _events_in(self._data)
                self._bare.append(line)
                # Not left for the next line, since the connection may break after an error.
                if line == b"}" or (line.startswith(b'{"') and line.endswith(b"}")):
                    yield from _events_in(self._bare)

    def end(self) -> Iterator[JsonObject]:
        yield from self.feed(b"\n\n")
        yield from _events_in(self._bare)


def _events_in(lines: list[bytes]) -> Iterator[JsonObject]:
    """One at most. The list is emptied."""
    text = b"\n".join(lines).decode(errors="replace").strip()
    lines.clear()
    if text:
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            raise foreign_reply() from None
        yield _typed(event, dict)


def _typed(value: object, kind: type[T]) -> T:
    """Empty for a field that is missing. One of another type might have held part of the answer."""
    if isinstance(value, kind):
        return value
    if value is not None:
        raise foreign_reply()
    return kind()


class StreamedReply:
    def __init__(self, model_id: str) -> None:
        self.calls_a_function = False
        self._model = model_id
        self._texts: list[str] = []
        self._last: JsonObject | None = None
        self._usage: JsonObject = {}
        self._block_reason: object = None
        self._continuation: str | None = None

    def add(self, event: JsonObject) -> None:
        """Raises `Failure` for an error, which has its status only in its body."""
        if event.get("error") is not None:
            code = _typed(event["error"], dict).get("code")
            raise classify(code if isinstance(code, int) else 500, event)
        # Each event's usage is the total so far.
        self._usage = section(event, "usageMetadata") or self._usage
        self._model = str(event.get("modelVersion") or self._model)
        self._block_reason = section(event, "promptFeedback").get("blockReason") or self._block_reason
        for candidate in (_typed(one, dict) for one in _typed(event.get("candidates"), list)[:1]):
            content = _typed(candidate.get("content"), dict)
            parts = [_typed(part, dict) for part in _typed(content.get("parts"), list)]
            texts = [_typed(part["text"], str) for part in parts if part.get("text") and not part.get("thought")]
            self._continuation = _typed(candidate.get("continuationToken"), str) or self._continuation
            self._texts += texts
            self.calls_a_function |= any("functionCall" in part for part in parts)
            if texts or candidate.get("finishReason") or (parts and self._last is None):
                self._last = candidate

    @property
    def finished(self) -> bool:
        return self._last is not None and self._finish() is not None

    def ended(self) -> Reply:
        """Raises `Failure` for a block, and for a stream that stopped before the model did."""
        usage, tokens_in = self._usage, token_count(self._usage.get("promptTokenCount"))
        billed = gemini_usage(usage)
        if self._block_reason:
            message = f"Google blocked the prompt: {short_line(str(self._block_reason))}."
            raise Failure(FailureKind.BLOCKED, message, 200, tokens_in=tokens_in, usage=billed)
        finish = self._finish()
        if finish is None:
            raise Failure(FailureKind.DROPPED, "The reply stopped before its end.", tokens_in=tokens_in)
        stop_reason = stop_reason_of(finish)
        reply = Reply(
            text="".join(self._texts).encode(errors="replace").decode(),
            stop_reason=stop_reason,
            finish=finish,
            model=short_line(self._model).removeprefix("models/"),
            tokens_in=tokens_in,
            tokens_out=sum(token_count(usage.get(n)) or 0 for n in ("candidatesTokenCount", "thoughtsTokenCount")),
            continuation=self._continuation if stop_reason is StopReason.PAUSED else None,
            usage=billed,
        )
        if reply.empty and not self.calls_a_function and stop_reason is StopReason.BLOCKED:
            raise Failure(
                FailureKind.BLOCKED, f"Google blocked the answer: {finish}.", 200, tokens_in=tokens_in, usage=billed
            )
        return reply

    def _finish(self) -> str | None:
        if self._last is None:
            # Google at times sends its counts and nothing else.
            return "STOP" if self._usage.get("promptTokenCount") else None
        reason = self._last.get("finishReason")
        return short_line(str(reason)).upper() if reason and reason != "FINISH_REASON_UNSPECIFIED" else None
