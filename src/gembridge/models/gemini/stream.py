"""Put a streamed reply together."""

import json
import re
from collections.abc import Iterator

from gembridge.errors import JsonObject
from gembridge.foreign_json import objects_in, section
from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.gemini.errors import classify, foreign_reply
from gembridge.models.gemini.finish import stop_reason_of
from gembridge.models.messages import Reply, StopReason
from gembridge.models.tokens import token_count
from gembridge.models.usage import gemini_usage

_BLANK_LINE = re.compile(rb"\n\r?\n")
_FRAMING = re.compile(rb"^(?:data:|(?:event|id|retry)?:.*)", re.MULTILINE)


class EventParser:
    """Server-sent events. A library's parser would drop the bare JSON in which Google reports an error among them."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> Iterator[JsonObject]:
        """Raises `Failure` for what is not an event: skipping it might leave a gap in an answer."""
        self._pending += data
        if b"\n" in data:
            *blocks, self._pending[:] = _BLANK_LINE.split(self._pending)
            texts = (_FRAMING.sub(b"", block).strip() for block in blocks)
            yield from map(_event, filter(None, texts))

    def end(self) -> Iterator[JsonObject]:
        return self.feed(b"\n\n")


def _event(text: bytes) -> JsonObject:
    try:
        event = json.loads(text.decode(errors="replace"))
    except (ValueError, RecursionError):
        raise foreign_reply() from None
    if not isinstance(event, dict):
        raise foreign_reply()
    return event


class StreamedReply:
    def __init__(self, model_id: str) -> None:
        self.calls_a_function = False
        self._model = model_id
        self._texts: list[str] = []
        self._last: JsonObject | None = None
        self._usage: JsonObject = {}
        self._block_reason: object = None

    def add(self, event: JsonObject) -> None:
        """Raises `Failure` for an error, which has its status only in its body."""
        if error := section(event, "error"):
            raise classify(error["code"] if isinstance(error.get("code"), int) else 500, event)
        # Each event's usage is the total so far.
        self._usage = section(event, "usageMetadata") or self._usage
        self._model = str(event.get("modelVersion") or self._model)
        self._block_reason = section(event, "promptFeedback").get("blockReason") or self._block_reason
        for candidate in objects_in(event.get("candidates"))[:1]:
            parts = objects_in(section(candidate, "content").get("parts"))
            texts = [part["text"] for part in parts if part.get("text") and not part.get("thought")]
            if not all(isinstance(text, str) for text in texts):
                raise foreign_reply()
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
        stop_reason, token = stop_reason_of(finish), (self._last or {}).get("continuationToken")
        reply = Reply(
            text="".join(self._texts).encode(errors="replace").decode(),
            stop_reason=stop_reason,
            finish=finish,
            model=short_line(self._model).removeprefix("models/"),
            tokens_in=tokens_in,
            tokens_out=sum(token_count(usage.get(n)) or 0 for n in ("candidatesTokenCount", "thoughtsTokenCount")),
            continuation=token if isinstance(token, str) and stop_reason is StopReason.PAUSED else None,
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
