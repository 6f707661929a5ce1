"""A request to a model and its reply, in terms that belong to no provider."""

from dataclasses import dataclass, field
from enum import StrEnum, auto
from functools import cached_property, reduce
from typing import Literal, TypeAlias

from gembridge.errors import JsonObject
from gembridge.models.tokens import Tally
from gembridge.models.usage import Usage

ThinkingLevel: TypeAlias = Literal["minimal", "low", "medium", "high", "xhigh"]


@dataclass(frozen=True, kw_only=True)
class Media:
    """Names its blob. The bytes are fetched, or uploaded, once the router has chosen a project."""

    blob: str
    mime_type: str
    size: int
    tokens: int


@dataclass(frozen=True)
class Message:
    role: Literal["user", "model"]
    parts: tuple[str | Media, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Request:
    turns: tuple[Message, ...]
    system: str | None = None
    thinking_level: ThinkingLevel = "medium"
    max_output_tokens: int | None = None
    wants_json: bool = False
    json_schema: JsonObject | None = None
    continuation: str | None = None
    # The output so far, which a continuation reads again.
    continued_tokens: int = 0
    # For the flex tier, which is cheaper and slower.
    flex: bool = False

    @property
    def media(self) -> list[Media]:
        return [part for turn in self.turns for part in turn.parts if isinstance(part, Media)]

    @property
    def texts(self) -> list[str]:
        return [self.system or "", *(part for turn in self.turns for part in turn.parts if isinstance(part, str))]

    @cached_property
    def tally(self) -> Tally:
        return reduce(Tally.plus, map(Tally.of, self.texts), Tally(media=sum(part.tokens for part in self.media)))

    @cached_property
    def size(self) -> int:
        return sum(len(text.encode()) for text in self.texts) + sum(part.size for part in self.media)


@dataclass(frozen=True)
class Timeout:
    seconds: float
    # For the whole request. Otherwise the time starts again whenever a piece of the reply arrives.
    total: bool = False


class StopReason(StrEnum):
    COMPLETE = auto()
    OUTPUT_LIMIT = auto()
    # One request's output is used up, and a further request may continue the answer.
    PAUSED = auto()
    # The model was repeating published text.
    RECITED = auto()
    # The output went wrong in a way that may not happen again.
    MALFORMED = auto()
    # By a safety filter, or for a reason that we do not know.
    BLOCKED = auto()


OUT_OF_OUTPUT = (StopReason.OUTPUT_LIMIT, StopReason.PAUSED)


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str = field(repr=False)
    stop_reason: StopReason = StopReason.COMPLETE
    # The provider's own word for `stop_reason`. It is shown to people, and decides nothing.
    finish: str
    model: str
    tokens_in: int | None = None
    tokens_out: int | None = None
    continuation: str | None = None
    usage: Usage | None = None

    @property
    def empty(self) -> bool:
        return not (self.text.strip() or self.continuation)


@dataclass(frozen=True)
class UploadedFile:
    uri: str
    expires_at: float
