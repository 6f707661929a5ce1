"""One generation, and the shapes that its reply can take."""

import base64
import threading
import uuid
from dataclasses import dataclass

from .answers import compose
from .prompt import Prompt, field
from .tokens import count_tokens
from .transport import HangUp, Response


@dataclass(frozen=True)
class Turn:
    key: str
    model: str
    prompt: Prompt
    tokens: int
    streaming: bool
    closing: threading.Event

    def answer(self):
        """The answer's text, or what a continuation has left of it."""
        return compose(self.prompt)[self._already_said() :]

    def wait(self, seconds):
        if self.closing.wait(seconds):
            raise HangUp

    def fragment(self, parts, finish=None, **candidate):
        """A reply, or with no `finish` one piece of a stream."""
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **candidate}
        if finish is None:
            return {"candidates": [candidate], "modelVersion": self.model}
        written = sum(count_tokens(part.get("text", "")) for part in parts)
        return {"candidates": [candidate | {"finishReason": finish}], **self.receipt(written)}

    def receipt(self, written=0):
        usage = {
            "promptTokenCount": self.tokens,
            "candidatesTokenCount": written,
            "totalTokenCount": self.tokens + written,
        }
        return {"usageMetadata": usage, "modelVersion": self.model, "responseId": uuid.uuid4().hex}

    def send(self, reply):
        return Response(200, events=[reply]) if self.streaming else Response(200, reply)

    def say(self, text, finish="STOP", **candidate):
        return self.send(self.fragment([{"text": text}] if text else [], finish, **candidate))

    def say_part(self, share):
        text = self.answer()
        length = int(len(text) * share)
        token = base64.b64encode(b"%012d" % (self._already_said() + length)).decode()
        return self.say(text[:length], "CONTINUATION", continuationToken=token)

    def _already_said(self):
        token = field(self.prompt.body, "continuationToken")
        return int(base64.urlsafe_b64decode(token)) if token else 0
