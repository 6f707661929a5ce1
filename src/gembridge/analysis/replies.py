"""A reply as it is cached, and what can be wrong with one. A reply with a defect is never cached for another run."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from typing import TypeAlias

from gembridge.analysis.notes import Note, is_broken_note, parse_note
from gembridge.errors import GembridgeError
from gembridge.models.messages import StopReason


class Defect(StrEnum):
    # By the output limit, a safety block, or a reason that we do not know.
    CUT_SHORT = "cut_short"
    RECITED = "recited"
    MALFORMED = "malformed"
    EMPTY = "empty"
    OFF_SCHEMA = "off_schema"
    ABRIDGED = "abridged"


@dataclass(frozen=True, kw_only=True)
class StoredReply:
    text: str = ""
    stop_reason: StopReason = StopReason.COMPLETE
    # The provider's own word for `stop_reason`.
    finish: str = ""
    model: str = ""
    strength: int = 0
    # The run of a job that paid for it.
    run: str = ""
    # In place of a reply: the request was too large, and is asked as this many smaller ones.
    pieces: int = 0
    # What is wrong with the text of a reply that ended as it should.
    content_defect: Defect | None = None

    @classmethod
    def from_json(cls, body: str) -> "StoredReply":
        reply = cls(**json.loads(body))
        return replace(reply, stop_reason=StopReason(reply.stop_reason))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @property
    def whole(self) -> bool:
        return self.stop_reason is StopReason.COMPLETE

    @property
    def defect(self) -> Defect | None:
        if self.whole:
            return self.content_defect and Defect(self.content_defect)
        if self.stop_reason is StopReason.RECITED:
            return Defect.RECITED
        if self.stop_reason is StopReason.MALFORMED:
            return Defect.MALFORMED
        return Defect.CUT_SHORT if self.text.strip() else Defect.EMPTY

    @property
    def note(self) -> Note:
        return parse_note(self.text, whole=self.whole)


# Judges the text of a reply that ended as it should.
Check: TypeAlias = Callable[[StoredReply], Defect | None]


def check_text(reply: StoredReply) -> Defect | None:
    return None if reply.text.strip() else Defect.EMPTY


def check_note(reply: StoredReply) -> Defect | None:
    if is_broken_note(reply.text):
        return Defect.MALFORMED
    note = reply.note
    return None if note.answer or note.citations else Defect.EMPTY


def fix_for(reply: StoredReply) -> str:
    if reply.defect is Defect.RECITED:
        return "It was repeating published text: ask for a summary or shorter quotes."
    if reply.stop_reason is StopReason.OUTPUT_LIMIT:
        return "Ask for less, or lower thinking_level: thinking counts against max_output_tokens and the model's limit."
    return "Ask again, for less or in other words."


def no_answer(reply: StoredReply) -> GembridgeError:
    if reply.defect is Defect.RECITED:
        return GembridgeError("blocked", f"The answer of {reply.model} was blocked: {reply.finish}.", fix_for(reply))
    return GembridgeError(
        "empty_answer", f"The reply of {reply.model} held no answer (finish reason {reply.finish}).", fix_for(reply)
    )
