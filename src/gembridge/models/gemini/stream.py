"""Put a streamed reply together. Importing this module loads the SDK."""

from google.genai import types

from gembridge.models.failures import Failure, FailureKind, short_line
from gembridge.models.gemini.finish import stop_reason_of
from gembridge.models.messages import Reply, StopReason
from gembridge.models.tokens import token_count
from gembridge.models.usage import gemini_usage


class StreamedReply:
    def __init__(self, model_id: str) -> None:
        self._model = model_id
        self._texts: list[str] = []
        self._last: types.Candidate | None = None
        self._usage = types.GenerateContentResponseUsageMetadata()
        self._block_reason: types.BlockedReason | None = None

    def add(self, event: types.GenerateContentResponse) -> None:
        # Each event's usage is the total so far.
        self._usage = event.usage_metadata or self._usage
        self._model = event.model_version or self._model
        self._block_reason = (event.prompt_feedback and event.prompt_feedback.block_reason) or self._block_reason
        if event.candidates:
            candidate = event.candidates[0]
            parts = (candidate.content and candidate.content.parts) or []
            texts = [part.text for part in parts if part.text and not part.thought]
            self._texts += texts
            if texts or candidate.finish_reason or (parts and self._last is None):
                self._last = candidate

    @property
    def finished(self) -> bool:
        return self._last is not None and self._finish() is not None

    def ended(self) -> Reply:
        """Raises `Failure` for a block, and for a stream that stopped before the model did."""
        usage, tokens_in = self._usage, token_count(self._usage.prompt_token_count)
        billed = gemini_usage(usage.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False))
        if self._block_reason:
            message = f"Google blocked the prompt: {short_line(self._block_reason.value)}."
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
            tokens_out=sum(token_count(n) or 0 for n in (usage.candidates_token_count, usage.thoughts_token_count)),
            continuation=self._last.continuation_token if self._last and stop_reason is StopReason.PAUSED else None,
            usage=billed,
        )
        if reply.empty and stop_reason is StopReason.BLOCKED:
            raise Failure(
                FailureKind.BLOCKED, f"Google blocked the answer: {finish}.", 200, tokens_in=tokens_in, usage=billed
            )
        return reply

    def _finish(self) -> str | None:
        if self._last is None:
            # Google at times sends its counts and nothing else.
            return "STOP" if self._usage.prompt_token_count else None
        reason = self._last.finish_reason
        return None if reason in (None, types.FinishReason.FINISH_REASON_UNSPECIFIED) else short_line(reason.value)
