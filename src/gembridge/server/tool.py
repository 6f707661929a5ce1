"""A tool: its flat schema, its annotations and its handler, declared together."""

import hashlib
import math
import time
from collections.abc import Awaitable, Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from gembridge.bridge.backend import Backend
from gembridge.errors import GembridgeError, JsonObject, JsonValue
from gembridge.intake.arguments import Arguments, parse
from gembridge.intake.caller import Caller
from gembridge.jobs.bodies import Body, Failed, JobKind, Output
from gembridge.services.shared import Services

if TYPE_CHECKING:
    from gembridge.bridge.pending import PendingCall, Start
    from gembridge.jobs.job import Outcome, Running

A = TypeVar("A", bound=Arguments)
_HIGHEST_LISTED_BOUND = 10_000
_KEPT_KEYWORDS = ("type", "enum", "items", "minimum", "maximum", "minItems", "maxItems", "default", "description")


@dataclass(frozen=True)
class ToolResult:
    """If it is too long it is kept and paged, under `job_id` or a new id."""

    body: Body
    is_error: bool = False
    # Set if a job already holds this result.
    job_id: str | None = None
    # Set if this is the result or the handle of a job.
    job_kind: str = ""

    @classmethod
    def of_json(cls, json: JsonValue) -> "ToolResult":
        return cls(Output(json))

    @classmethod
    def of_error(cls, error: GembridgeError) -> "ToolResult":
        return cls(Failed.of(error), is_error=True)

    @classmethod
    def of_outcome(cls, job_id: str, outcome: "Outcome") -> "ToolResult":
        return cls(outcome.body, outcome.is_error, job_id, outcome.kind)


@dataclass(frozen=True)
class ToolCall:
    backend: Backend
    caller: Caller
    # The longest that the client can wait before it drops the call.
    most_seconds: float | None = None
    started: float = field(default_factory=time.monotonic)

    @property
    def services(self) -> Services:
        return self.backend.services

    async def result_of(self, job_id: str, wait_seconds: float | None) -> ToolResult:
        """The job's outcome, or a handle once the call has been open for `wait_seconds`."""
        from gembridge.jobs.job import Running

        state = await self.backend.follow(job_id, self._seconds_left(wait_seconds), self.caller.report)
        return _handle(state) if isinstance(state, Running) else ToolResult.of_outcome(job_id, state)

    async def read_and_answer(
        self, job_id: str, arguments: object, start: "Start", wait_seconds: float | None
    ) -> ToolResult:
        """For a call that reads its input before its job can start. `arguments` tell a repeat from another call."""
        from gembridge.jobs.job import NewJob

        fingerprint = hashlib.sha256(ascii(arguments).encode()).hexdigest()
        job = NewJob(
            id=job_id,
            kind=JobKind.READING,
            title="Reading the input",
            source=self.caller.source,
            fingerprint=fingerprint,
        )
        return await self.result_of_pending(self.backend.pending.begin(job, start, self.caller), wait_seconds)

    async def result_of_pending(self, pending: "PendingCall", wait_seconds: float | None) -> ToolResult:
        state = await self.backend.pending.follow(pending, self.caller, self._seconds_left(wait_seconds))
        if pending.result == "" and isinstance(state, str):
            # It was cancelled before it had a job, so a job with its id is another call's.
            await self.backend.require_consent_to_see(state, self.caller)
        return await self.result_of(state, wait_seconds) if isinstance(state, str) else _handle(state)

    def _seconds_left(self, wait_seconds: float | None) -> float | None:
        if self.most_seconds is not None and (wait_seconds is None or wait_seconds > self.most_seconds):
            wait_seconds = self.most_seconds
        return None if wait_seconds is None else max(wait_seconds - (time.monotonic() - self.started), 0)


def _handle(state: "Running") -> ToolResult:
    progress = state.progress
    share = round(100 * progress.done / progress.total) if progress.total else 0
    handle = {
        "status": "running",
        "request_id": state.id,
        "elapsed_s": round(state.elapsed_seconds, 1),
        "live": {"phase": progress.stage, "pct": share, "stage_line": progress.message},
        "poll": "Call analyze_result with this request_id. Do not repeat the first call.",
    }
    return ToolResult(Output(handle), job_kind=state.kind)


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    description: str
    schema: JsonObject
    handler: Callable[[ToolCall, Mapping[str, Any]], Awaitable[ToolResult]]
    read_only: bool
    destructive: bool = False
    open_world: bool = True
    # It may return a handle or a page, so `analyze_result` must be listed beside it.
    defers: bool = True
    # It needs the caller's roots, for which the client may have to be asked.
    takes_paths: bool = False


@dataclass(frozen=True, kw_only=True)
class Toolset:
    # Called for each listing and each call, since a set may change.
    tools: Callable[[], Sequence[Tool]]
    # A sentence or two for the server's instructions.
    instructions: str = ""
    # Runs for the life of the server. It is given a function that tells clients that the tools have changed.
    background: Callable[[Callable[[], Awaitable[None]]], Coroutine[Any, Any, None]] | None = None


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """What the server was started to do. Each toolset module has `build(services, serving) -> Toolset`."""

    toolsets: tuple[str, ...] | None = None
    remote: bool = False
    # Over stdio, the name of the person whose work it does. Empty for the owner.
    person: str = ""
    tools_file: Path | None = None
    # Whether to load ahead what a first call needs, once the tools have been listed.
    warms_up: bool = False
    inject: tuple[str, ...] = ()


def typed(
    model: type[A], handle: Callable[[ToolCall, A], Awaitable[ToolResult]]
) -> Callable[[ToolCall, Mapping[str, Any]], Any]:
    """A handler whose arguments are repaired and checked first."""
    return lambda call, given: handle(call, parse(model, given))


@cache
def _json_schema(model: type[Arguments]) -> JsonObject:
    return model.model_json_schema()


def flat_schema(
    model: type[Arguments], *, described_in: Collection[str] = (), unlisted: Collection[str] = ()
) -> JsonObject:
    """One type for each property and no references, which is all that some clients can read.

    The parameters in `described_in` are explained by another tool, and listed here by type alone.
    """
    schema = _json_schema(model)
    required = schema.get("required", [])
    properties = {}
    for name, written in sorted(schema["properties"].items(), key=lambda item: item[0] not in required):
        if name in unlisted:
            continue
        merged = {**written.get("anyOf", [{}])[0], **written}
        kept = ("type", "items") if name in described_in else _KEPT_KEYWORDS
        # Every byte is paid for in each agent's context. A caller who passes such a bound is told of it.
        if merged.get("maximum", math.inf) > _HIGHEST_LISTED_BOUND:
            merged |= dict.fromkeys(("minimum", "maximum"))
        shown = ((key, merged.get(key)) for key in kept)
        properties[name] = {key: value for key, value in shown if value is not False and value not in (None, "", [])}
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}
