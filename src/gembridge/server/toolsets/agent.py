"""The `gemini` tool. Its results, failures included, keep the shape that gemini-mcp-rs documents."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from gembridge.agent.task import MAX_TIMEOUT_SECONDS, Task
from gembridge.errors import CRASHED, GembridgeError
from gembridge.intake.arguments import Arguments, Text, name_or_nothing, parse
from gembridge.intake.consent import NeedsConfirmation
from gembridge.jobs.bodies import AgentTurn, Failed, JobKind
from gembridge.server.elicit import InputRequired
from gembridge.server.tool import ServerOptions, Tool, ToolCall, ToolResult, Toolset, flat_schema
from gembridge.services.shared import Services
from gembridge.settings.config import Approval
from gembridge.sources.locate.roots import Roots
from gembridge.store import people

if TYPE_CHECKING:
    from gembridge.app.delegate import Delegator

log = logging.getLogger(__name__)


class Delegation(Arguments):
    PROMPT: Text = Field(description="The task.")
    SESSION_ID: str = Field("", description="To continue an earlier one.")
    cwd: str = Field("", description="Default: the project.")
    approval: Approval | None = Field(None, description="all adds shell and web. Default: the most allowed.")
    sandbox: bool = Field(False, description="Use the CLI's sandbox.")
    return_all_messages: bool = Field(False, description="Add every event.")
    model: str | None = Field(None, description="Id or alias, such as flash.")
    timeout_secs: int | None = Field(None, ge=1, le=MAX_TIMEOUT_SECONDS, description="Default 600.")
    max_requests: int | None = Field(None, ge=1, description="Stop after this many.")
    confirm_send_to_gemini: bool = Field(False, description="Only once the user has agreed.")
    wait_seconds: float | None = Field(None, ge=0, description="Then returns `running`.")

    def task(self, roots: Roots) -> Task:
        return Task(
            roots=roots,
            prompt=self.PROMPT,
            cwd=Path(self.cwd) if self.cwd.strip() else None,
            session_id=name_or_nothing(self.SESSION_ID),
            approval=self.approval,
            sandbox=self.sandbox,
            model=self.model and self.model.strip(),
            timeout_seconds=self.timeout_secs,
            max_requests=self.max_requests,
            keep_events=self.return_all_messages,
        )


def build(services: Services, serving: ServerOptions) -> Toolset:
    if serving.remote and not services.settings.config.remote.agent:
        return Toolset(tools=list)

    # One for each person, since its warm CLI and relay outlive a call, and go on acting for whoever started them.
    @cache
    def delegator(_person: str) -> "Delegator":
        from gembridge.app.delegate import Delegator
        from gembridge.server.http.listener import Listener

        return Delegator(services, lambda app: Listener(app, "127.0.0.1", 0), serving.tools_file)

    async def handle(call: ToolCall, arguments: Mapping[str, Any]) -> ToolResult:
        try:
            return await _delegate(delegator(people.current()), call, parse(Delegation, arguments))
        except InputRequired:
            raise
        except NeedsConfirmation as needed:
            notice = needed.notice
            unsent = GembridgeError("needs_confirmation", notice.text, notice.next_step, plan=notice.plan)
            return ToolResult(AgentTurn.of_error(unsent), is_error=True)
        except GembridgeError as error:
            return ToolResult(AgentTurn.of_error(error), is_error=True)
        except Exception:
            log.exception("gemini crashed")
            return ToolResult(AgentTurn.of_error(CRASHED), is_error=True)

    config = services.settings.config.agent
    can_change = config.approval != "read_only" or bool(config.commands)
    tool = Tool(
        name="gemini",
        description="Give a task to the Gemini CLI, an agent that reads and edits files under cwd itself. "
        "Returns SESSION_ID, agent_messages, diff and refused.",
        schema=flat_schema(Delegation),
        handler=handle,
        takes_paths=True,
        read_only=not can_change,
        destructive=can_change,
    )
    return Toolset(tools=lambda: [tool])


async def _delegate(delegator: "Delegator", call: ToolCall, given: Delegation) -> ToolResult:
    assert call.caller.roots
    job_id = await delegator.start(given.task(call.caller.roots), call.caller)
    return await in_agent_shape(call, job_id, await call.result_of(job_id, given.wait_seconds))


async def in_agent_shape(call: ToolCall, job_id: str, reply: ToolResult) -> ToolResult:
    """A handle or a cancellation of one of this tool's jobs gets this tool's shape, whichever tool returns it."""
    if reply.job_kind != JobKind.AGENT or isinstance(reply.body, AgentTurn):
        return reply
    json = AgentTurn.of_ending(reply.body).json if isinstance(reply.body, Failed) else reply.body.json
    assert isinstance(json, dict)
    # An agent's job keeps its session's id as its fingerprint.
    job = (await call.backend.jobs.find(job_id)).job
    return replace(reply, body=AgentTurn(json | ({"SESSION_ID": job.fingerprint} if job.fingerprint else {})))
