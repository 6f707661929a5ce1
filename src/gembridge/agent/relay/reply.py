"""See how a reply ends, while its bytes go on to the CLI unchanged."""

import json
from contextlib import suppress
from typing import Any

from gembridge.foreign_json import objects_in, section
from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.gemini.errors import classify
from gembridge.models.gemini.finish import stop_reason_of
from gembridge.models.messages import Reply, StopReason
from gembridge.models.tokens import token_count
from gembridge.models.usage import gemini_usage


class ReplyWatcher:
    def __init__(self, model: str, *, streaming: bool) -> None:
        self._model = model
        self._streaming = streaming
        self._pending = bytearray()
        self._usage: dict[str, Any] = {}
        self._finish: str | None = None
        self._failure: Failure | None = None
        self._has_content = False

    def add(self, data: bytes) -> None:
        self._pending += data
        if self._streaming and b"\n" in data:
            *lines, self._pending[:] = self._pending.split(b"\n")
            for line in lines:
                self._read_event(bytes(line).removeprefix(b"data:"))

    def ended(self) -> Reply | Failure:
        self._read_event(bytes(self._pending).removeprefix(b"data:"))
        usage, finish = self._usage, self._finish
        tokens_in = token_count(usage.get("promptTokenCount"))
        if self._failure:
            self._failure.usage = gemini_usage(usage) if self._failure.kind is FailureKind.BLOCKED else None
            return self._failure
        if finish is None:
            return Failure(FailureKind.DROPPED, "The reply stopped before its end.", tokens_in=tokens_in)
        stop_reason = stop_reason_of(finish)
        if not self._has_content:
            kind = FailureKind.BLOCKED if stop_reason in (StopReason.BLOCKED, StopReason.PAUSED) else FailureKind.EMPTY
            return Failure(
                kind,
                f"The reply was empty, and ended with {finish}.",
                200,
                tokens_in=tokens_in,
                usage=gemini_usage(usage),
            )
        tokens_out = sum(token_count(usage.get(name)) or 0 for name in ("candidatesTokenCount", "thoughtsTokenCount"))
        return Reply(
            text="",
            stop_reason=stop_reason,
            finish=finish,
            model=self._model,
            tokens_in=tokens_in,
            tokens_out=tokens_out,
            usage=gemini_usage(usage),
        )

    def _read_event(self, line: bytes) -> None:
        event = {}
        with suppress(ValueError, RecursionError):
            event = section(json.loads(line))
        self._usage = section(event, "usageMetadata") or self._usage
        if error := section(event, "error"):
            self._failure = classify(error["code"] if isinstance(error.get("code"), int) else 500, event)
        if reason := section(event, "promptFeedback").get("blockReason"):
            self._failure = Failure(FailureKind.BLOCKED, f"Google blocked the prompt: {short_line(str(reason))}.", 200)
        for candidate in objects_in(event.get("candidates"))[:1]:
            parts = objects_in(section(candidate, "content").get("parts"))
            self._has_content |= any("functionCall" in p or (p.get("text") and not p.get("thought")) for p in parts)
            self._finish = short_line(str(candidate.get("finishReason") or "")) or self._finish
