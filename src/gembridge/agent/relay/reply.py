"""See how a reply ends, while its bytes go on to the CLI unchanged."""

from collections.abc import Iterator
from dataclasses import replace

from gembridge.errors import JsonObject
from gembridge.models.failures import Failure, FailureKind
from gembridge.models.gemini.stream import EventParser, StreamedReply
from gembridge.models.messages import Reply, StopReason


class ReplyWatcher:
    """A reply that is not streamed counts as one event."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._parser = EventParser()
        self._streamed = StreamedReply(model)
        self._failure: Failure | None = None

    def add(self, data: bytes) -> None:
        self._read(self._parser.feed(data))

    def ended(self) -> Reply | Failure:
        self._read(self._parser.end())
        if self._failure:
            return self._failure
        try:
            reply = self._streamed.ended()
        except Failure as failure:
            return failure
        if reply.text or self._streamed.calls_a_function:
            return replace(reply, text="", model=self._model, continuation=None)
        kind = FailureKind.BLOCKED if reply.stop_reason is StopReason.PAUSED else FailureKind.EMPTY
        message = f"The reply was empty, and ended with {reply.finish}."
        return Failure(kind, message, 200, tokens_in=reply.tokens_in, usage=reply.usage)

    def _read(self, events: Iterator[JsonObject]) -> None:
        try:
            for event in events:
                self._streamed.add(event)
        except Failure as failure:
            # What follows a finished reply does not spoil it.
            if not (self._failure or self._streamed.finished):
                self._failure = failure
