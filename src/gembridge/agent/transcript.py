"""One turn as it happens, gathered from events in the CLI's `stream-json` form. It outlives a failure."""

import json
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from gembridge.agent import failures
from gembridge.agent.task import is_session_id
from gembridge.errors import GembridgeError, JsonObject
from gembridge.progress import Progress, Reporter, unreported
from gembridge.settings.keys import ApiKey
from gembridge.sources.roots import printable

MAX_EVENTS = 10_000
_REFUSED = re.compile(r"denied by policy|not in workspace|outside the allowed workspace", re.IGNORECASE)
_SUBJECTS = ("file_path", "command", "pattern", "query", "prompt", "dir_path", "title")
_OLD_NOTICE = "The --prompt (-p) flag has been deprecated"


@dataclass(frozen=True)
class Refusal:
    action: str
    reason: str


@dataclass(frozen=True)
class Usage:
    model: str
    requests: int
    input_tokens: int
    output_tokens: int


@dataclass(kw_only=True)
class Transcript:
    report: Reporter = unreported
    keep_events: bool = False
    session_id: str | None = None
    key: ApiKey | None = None  # The saved key that the CLI ran on.
    events: list[JsonObject] = field(default_factory=list)
    files_changed: set[str] = field(default_factory=set)
    refused: list[Refusal] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    usage: list[Usage] = field(default_factory=list)
    requests: int = 0  # As far as the events show.
    error: str | None = None
    finished: bool = False
    on_session: Callable[[str], Awaitable[None]] | None = None
    _passages: list[list[str]] = field(default_factory=lambda: [[]])
    _steps: dict[str, JsonObject] = field(default_factory=dict)
    _awaiting_model: bool = True

    @property
    def text(self) -> str:
        """Fragments split inside words. Only a tool step stands between two passages."""
        return "\n\n".join(filter(None, map("".join, self._passages)))

    async def add(self, event: JsonObject) -> None:
        self._keep(event)
        match event:
            case {"type": "init", "session_id": str(session_id)} if is_session_id(session_id):
                self.session_id = session_id
                if self.on_session:
                    await self.on_session(session_id)
            case {"type": "message", "role": "assistant", "content": str(text)} if not text.startswith(_OLD_NOTICE):
                self._model_spoke()
                self._passages[-1].append(text)
            case {"type": "tool_use"}:
                self._model_spoke()
                self._passages.append([])
                self._steps[str(event.get("tool_id"))] = event
                await self.report(Progress("tool", _action(event), done=len(self._passages) - 1))
            case {"type": "tool_result"}:
                self._awaiting_model = True
                self._step_ended(self._steps.pop(str(event.get("tool_id")), {}), event)
            case {"type": "error", "severity": "warning"}:
                self.warnings.append(_reason(event))
            case {"type": "error"}:
                self.error = _reason(event) or "it reported an error"
            case {"type": "result"}:
                self.finished = True
                self._count(section(event, "stats", "models"))
                if event.get("status") == "error" or event.get("error"):
                    self.error = _reason(event) or self.error or "it reported an error"

    async def retrying(self, notice: str) -> None:
        """The CLI is sending a request again."""
        self.requests += 1
        await self.report(Progress("retry", printable(notice)[:200], done=len(self._passages) - 1))

    def restart_reply(self) -> None:
        """The reply broke off, and the next will begin at its start."""
        self._passages[-1].clear()

    def conclusion(self, status: int | None = None) -> GembridgeError | None:
        """Why the turn failed, once the CLI is done with it."""
        if self.error:
            return failures.explained(self.error, status)
        return None if self.text.strip() else failures.no_answer()

    def _keep(self, event: JsonObject) -> None:
        if not self.keep_events:
            return
        if len(self.events) < MAX_EVENTS:
            self.events.append(event)
        elif (warning := f"all_messages holds only the first {MAX_EVENTS:,} events.") not in self.warnings:
            self.warnings.append(warning)

    def _model_spoke(self) -> None:
        self.requests += self._awaiting_model
        self._awaiting_model = False

    def _step_ended(self, step: JsonObject, result: JsonObject) -> None:
        path = section(step, "parameters").get("file_path")
        kind, reason = section(result, "error").get("type"), _reason(result)
        if result.get("status") == "success":
            if step.get("tool_name") in ("write_file", "replace", "edit") and isinstance(path, str):
                self.files_changed.add(path)
        elif kind == "tool_not_registered":
            self.refused.append(Refusal(_action(step), "That tool is not available at this approval."))
        elif kind == "policy_violation" or _REFUSED.search(reason):
            self.refused.append(Refusal(_action(step), reason[:300]))

    def _count(self, models: JsonObject) -> None:
        tokens = {
            name: (_number(section(models, name), "input_tokens"), _number(section(models, name), "output_tokens"))
            for name in models
        }
        # The CLI counts tokens by model, but not requests. Any model beside the busiest did its routing.
        busiest = max(tokens, key=tokens.__getitem__, default=None)
        self.usage = [
            Usage(name, max(self.requests, 1) if name == busiest else 1, *counts)
            for name, counts in tokens.items()
            if any(counts)
        ]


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
    return cleaned if isinstance(cleaned, dict) else None


def section(value: Any, *names: str) -> JsonObject:
    """The object under `names`, or an empty one: nothing that a child prints is sure to have its shape."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _number(counts: JsonObject, name: str) -> int:
    value = counts.get(name)
    return value if isinstance(value, int) and 0 <= value < 1 << 31 else 0


def _reason(event: JsonObject) -> str:
    found = (section(event, "error").get("message"), event.get("error"), event.get("message"))
    return next((text for text in found if isinstance(text, str)), "")


def _action(step: JsonObject) -> str:
    parameters = section(step, "parameters")
    subject = next((parameters[name] for name in _SUBJECTS if name in parameters), "")
    return printable(f"{step.get('tool_name', 'a tool')} {subject}".strip())[:300]
