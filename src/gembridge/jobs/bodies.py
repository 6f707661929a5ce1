"""The kinds of job, and the four types of result that a job or a tool call can end with.

Each type holds its JSON as it is, so that fields which only a newer gateway knows still reach the caller.
`text_field` names the field that is paged when the result is too long.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self, TypeAlias

from gembridge.errors import GembridgeError, JsonObject, JsonValue, error_from_agent_json, error_from_json


class JobKind(StrEnum):
    ANALYSIS = "analysis"
    # A row for each file.
    EACH = "each"
    INVESTIGATION = "investigation"
    GENERATION = "generation"
    IMAGES = "images"
    AGENT = "agent"
    # A user's tool that runs a command and asks about its output.
    COMMAND = "command"
    # A tool's result that needed no job, and is kept only so that it can be paged.
    RESULT = "result"
    # A call that has a handle while its input is still being read.
    READING = "reading"


@dataclass(frozen=True)
class Answered:
    """An `Answer`."""

    json: JsonObject
    # The size of the first page of its text, and whether that text is JSON, which must not be shown cut.
    page_chars: int | None = None
    is_json: bool = False

    @property
    def text_field(self) -> str:
        return "result"


@dataclass(frozen=True)
class Failed:
    """A `GembridgeError`."""

    json: JsonObject

    @classmethod
    def of(cls, error: GembridgeError) -> Self:
        return cls(error.to_json())

    @property
    def error(self) -> GembridgeError:
        return error_from_json(self.json)

    @property
    def text_field(self) -> str | None:
        # The details of a failed command hold what it printed.
        return Output(self.json).text_field


@dataclass(frozen=True)
class AgentTurn:
    """A result of the `gemini` tool, in the shape that gemini-mcp-rs documents. Its failures have that shape too."""

    json: JsonObject

    @classmethod
    def of_error(cls, error: GembridgeError) -> Self:
        return cls({"success": False, "error": error.message, "code": error.code, "fix": error.fix, **error.details})

    @classmethod
    def of_ending(cls, ending: Failed) -> Self:
        """For an end that the job board recorded, such as a cancellation."""
        error = ending.error
        details = {name: error.details[name] for name in ("status", "request_id") if name in error.details}
        return cls.of_error(GembridgeError(error.code, error.message, error.fix, **details))

    @property
    def error(self) -> GembridgeError:
        return error_from_agent_json(self.json)

    @property
    def text_field(self) -> str | None:
        return "agent_messages" if "agent_messages" in self.json else None


@dataclass(frozen=True)
class Output:
    """Any other result, such as the JSON that a user's command printed."""

    json: JsonValue

    @property
    def text_field(self) -> str | None:
        # The JSON has no type of ours, so these are the names that `client.py` joins pages under.
        fields = self.json if isinstance(self.json, dict) else {}
        names = ("result", "agent_messages", "output")
        return next((name for name in names if isinstance(fields.get(name), str)), None)


Body: TypeAlias = Answered | Failed | AgentTurn | Output


def body_from_json(kind: str, json: Any, *, failed: bool, page_chars: int | None, is_json: bool) -> Body:
    """The type is not stored. The job's kind and state decide it, except in the two cases that are explained here."""
    # The job board ends an agent's job with a plain error when the turn itself could not report.
    if kind == JobKind.AGENT and "success" in json:
        return AgentTurn(json)
    if failed:
        return Failed(json)
    # A command that printed nothing is not asked about.
    if kind in (JobKind.RESULT, JobKind.READING) or (kind == JobKind.COMMAND and "output" in json):
        return Output(json)
    return Answered(json, page_chars, is_json)
