"""One turn as it happens, gathered from events in the CLI's `stream-json` form. It outlives a failure."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import anyio

from gembridge.agent import failures
from gembridge.agent.permissions import TOOLS
from gembridge.agent.task import is_session_id
from gembridge.errors import GembridgeError, JsonObject
from gembridge.foreign_json import is_shallow, section
from gembridge.progress import Progress, Reporter, unreported
from gembridge.screening import MASK
from gembridge.settings.config import MAX_PATH_CHARS
from gembridge.sources.printable import printable

MAX_EVENTS = 10_000
# Much deeper, and a result that held the event could not be serialised.
MAX_DEPTH = 64
_REFUSED = re.compile(r"denied by policy|not in workspace|outside the allowed workspace|is ignored by", re.IGNORECASE)
_SUBJECTS = ("file_path", "command", "pattern", "query", "prompt", "dir_path", "title")
_NOTE_KEEPING = ("update_topic", "write_todos")
_SLOW_TOOLS = (*TOOLS["execute"], *TOOLS["fetch"], *TOOLS["search"], "glob", "read_background_output")


@dataclass(frozen=True)
class Refusal:
    action: str
    reason: str


@dataclass(kw_only=True)
class Transcript:
    report: Reporter = unreported
    keep_events: bool = False
    session_id: str | None = None
    secrets: set[str] = field(default_factory=set, repr=False)
    events: list[JsonObject] = field(default_factory=list)
    # As the model named them, in the steps that succeeded.
    files_written: set[str] = field(default_factory=set)
    ran_commands: bool = False
    files_changed: list[str] = field(default_factory=list)
    diff: str = ""
    refused: list[Refusal] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None
    finished: bool = False
    on_session: list[Callable[[str], Awaitable[None]]] = field(default_factory=list)
    _passages: list[list[str]] = field(default_factory=lambda: [[]])
    _answer_from: int = 0
    _steps: dict[str, JsonObject] = field(default_factory=dict)

    @property
    def text(self) -> str:
        """Fragments split inside words. Only a tool step stands between two passages."""
        return "\n\n".join(filter(None, map("".join, self._passages)))

    @property
    def has_slow_step(self) -> bool:
        return any(step.get("tool_name") in _SLOW_TOOLS for step in self._steps.values())

    @property
    def unfinished_writes(self) -> set[str]:
        paths = (section(step, "parameters").get("file_path") for step in self._steps.values())
        return set(filter(is_path, paths))

    async def add(self, event: JsonObject) -> None:
        self._keep(event)
        match event:
            case {"type": "init", "session_id": str(session_id)} if is_session_id(session_id):
                self.session_id = session_id
                for listener in self.on_session:
                    await listener(session_id)
            case {"type": "message", "role": "assistant", "content": str(text)}:
                self._passages[-1].append(text)
            case {"type": "tool_use"}:
                self._passages.append([])
                if event.get("tool_name") not in _NOTE_KEEPING:
                    self._answer_from = len(self._passages) - 1
                self._steps[str(event.get("tool_id"))] = event
                self.ran_commands |= event.get("tool_name") in TOOLS["execute"]
                await self._tell("tool", self._action(event))
            case {"type": "tool_result"}:
                self._step_ended(self._steps.pop(str(event.get("tool_id")), {}), event)
            case {"type": "error", "severity": "warning"}:
                self.warnings.append(_reason(event))
            case {"type": "error"}:
                self.error = _reason(event) or "it reported an error"
            case {"type": "result"}:
                self.finished = True
                if event.get("status") == "error" or event.get("error"):
                    self.error = _reason(event) or self.error or "it reported an error"

    async def retrying(self, notice: str) -> None:
        """The CLI is sending a request again."""
        await self._tell("retry", self._line(failures.plainly(notice)))

    def without_keys(self, value: Any) -> Any:
        """A JSON value in which no key is left. An API error or a command's output may quote one."""
        if isinstance(value, str):
            # A very short value would mask ordinary words.
            for secret in (secret for secret in self.secrets if len(secret) >= 6):
                value = value.replace(secret, MASK.decode())
        elif isinstance(value, dict):
            return {self.without_keys(name): self.without_keys(item) for name, item in value.items()}
        elif isinstance(value, list):
            return [self.without_keys(item) for item in value]
        return value

    def restart_reply(self) -> None:
        """The reply broke off, and the next will begin at its start."""
        self._passages[-1].clear()

    def conclusion(self, status: int | None = None) -> GembridgeError | None:
        """Why the turn failed, once the CLI is done with it."""
        if self.error:
            return failures.explained(self.error, status)
        # What it said before a step only announced that step. A blocked reply after one shows in no other way.
        return None if "".join(map("".join, self._passages[self._answer_from :])).strip() else failures.no_answer()

    def _keep(self, event: JsonObject) -> None:
        if not self.keep_events:
            return
        if len(self.events) < MAX_EVENTS:
            self.events.append(event)
        elif (warning := f"all_messages holds only the first {MAX_EVENTS:,} events.") not in self.warnings:
            self.warnings.append(warning)

    def _step_ended(self, step: JsonObject, result: JsonObject) -> None:
        path = section(step, "parameters").get("file_path")
        kind, reason = section(result, "error").get("type"), _reason(result)
        if result.get("status") == "success":
            if step.get("tool_name") in TOOLS["edit"] and is_path(path):
                self.files_written.add(path)
        elif kind == "tool_not_registered":
            self.refused.append(Refusal(self._action(step), "That tool is not available at this approval."))
        elif kind == "policy_violation" or _REFUSED.search(reason):
            self.refused.append(Refusal(self._action(step), self._line(reason)))

    def _action(self, step: JsonObject) -> str:
        parameters = section(step, "parameters")
        subject = next((parameters[name] for name in _SUBJECTS if name in parameters), "")
        return self._line(f"{step.get('tool_name', 'a tool')} {subject}")

    def _line(self, text: str) -> str:
        return printable(" ".join(self.without_keys(text)[:300].split()))

    async def _tell(self, stage: str, message: str) -> None:
        await self.report(Progress(stage, message, done=len(self._passages) - 1))
        # Steps can come in a burst, and whoever follows the job sees only the latest.
        await anyio.lowlevel.checkpoint()


def parse_line(line: bytes) -> JsonObject | None:
    """The object on a line, if that is what it holds. The CLI prints other things too."""
    try:
        value = json.loads(line.decode(errors="replace"))
        # Python reads lone surrogates and infinities, but nothing could store them or send them on.
        cleaned = json.loads(
            json.dumps(value, ensure_ascii=False).encode(errors="replace"), parse_constant=lambda _: None
        )
    except (ValueError, RecursionError):
        return None
    return cleaned if isinstance(cleaned, dict) and is_shallow(cleaned, MAX_DEPTH) else None


def is_path(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and len(value) <= MAX_PATH_CHARS and "\0" not in value


def _reason(event: JsonObject) -> str:
    found = (section(event, "error").get("message"), event.get("error"), event.get("message"))
    return next((text for text in found if isinstance(text, str)), "")
