"""One tool call, from the protocol's request to its result. Every failure becomes a result that the model can read."""

import json
import logging
import time
import warnings
from typing import Any

import mcp_types as types
from mcp.server import ServerRequestContext

from gembridge.bridge.backend import Backend
from gembridge.errors import CRASHED, GembridgeError, JsonValue
from gembridge.intake.caller import Caller, ConsentChannel
from gembridge.intake.consent import NothingSent
from gembridge.jobs.bodies import JobKind
from gembridge.progress import READING_INPUT, Progress
from gembridge.server import paging
from gembridge.server.elicit import ClientQuestions, InputRequired
from gembridge.server.tool import Tool, ToolCall, ToolResult
from gembridge.services.shared import Services
from gembridge.sources.locate.roots import Roots

log = logging.getLogger(__name__)

# Clients that give up on a call within minutes, and have no setting for it: Claude Desktop is the first two.
_SHORT_TIMEOUT_CLIENTS = (
    "claude-ai",
    "claude-desktop",
    "cursor",
    "windsurf",
    "devin",
    "antigravity",
    "codebuff",
    "freebuff",
)
HANDLE_SECONDS = 45

# Log notifications are deprecated, but they are the only progress that a client with no progress token can show.
warnings.filterwarnings("ignore", message=r".*logging.*deprecated.*")


class Notifier:
    def __init__(self, context: ServerRequestContext[Any], *, logs: bool) -> None:
        self._context = context
        self._logs = logs
        self._sent = -0.001

    async def __call__(self, progress: Progress) -> None:
        # The protocol wants every value above the one before, even while nothing advances.
        # Bytes of input are not counted, since the count of chunks that follows must begin above them.
        done, total = (0, None) if progress.stage == READING_INPUT else (progress.done, progress.total)
        self._sent = max(round(self._sent + 0.001, 3), done)
        shown_total = max(total, self._sent) if total else None
        session = self._context.session
        await session.report_progress(self._sent, shown_total, progress.message)
        if self._logs:
            await session.send_log_message("info", progress.message, "gembridge", self._context.request_id)


async def call_tool(
    backend: Backend,
    tool: Tool | None,
    context: ServerRequestContext[Any],
    params: types.CallToolRequestParams,
    *,
    roots: Roots,
    remote: bool,
    logs: bool,
) -> types.CallToolResult | types.InputRequiredResult:
    services = backend.services
    questions, arguments = ClientQuestions(context, params), params.arguments or {}
    arrived = time.monotonic()
    confirmed = str(arguments.get("confirm_send_to_gemini")).lower() in ("true", "1")
    try:
        if tool is None:
            raise GembridgeError("unknown_tool", f"There is no tool {params.name[:100]!r}.", "List the tools again.")
        if tool.takes_paths and not remote:
            roots = roots.for_local_caller(services.settings, () if roots.folders else await questions.roots())
        caller = Caller(
            source="mcp",
            roots=roots,
            consent=ConsentChannel(confirmed, questions.consent),
            remote=remote,
            report=Notifier(context, logs=logs),
        )
        reply = await tool.handler(ToolCall(backend, caller, _most_seconds(context), arrived), arguments)
    except InputRequired as question:
        return question.result
    except NothingSent as needed:
        reply = ToolResult.of_json(needed.body)
    except GembridgeError as error:
        log.info("%s refused: %s", tool and tool.name, error.code)
        reply = ToolResult.of_error(error)
    except Exception:
        log.exception("%s crashed", tool and tool.name)
        reply = ToolResult.of_error(CRASHED)
    try:
        return _result(await _first_page(services, reply, params.name), is_error=reply.is_error)
    except GembridgeError as error:
        return _result(error.to_json(), is_error=True)


def _most_seconds(context: ServerRequestContext[Any]) -> float | None:
    about = context.session.client_params
    return HANDLE_SECONDS if about and about.client_info.name.lower().startswith(_SHORT_TIMEOUT_CLIENTS) else None


async def _first_page(services: Services, reply: ToolResult, tool_name: str) -> JsonValue:
    job_id = reply.job_id
    if job_id is None:
        if len(paging.dump(reply.body.json)) <= paging.MOST_CHARS:
            return reply.body.json
        from gembridge.jobs.job import NewJob, Outcome, new_id

        job_id = new_id("result")
        kept = NewJob(id=job_id, kind=JobKind.RESULT, title=tool_name, source="mcp")
        await services.jobs.keep(kept, Outcome("failed" if reply.is_error else "done", reply.body))
    return paging.first_page(reply.body, job_id)


def _result(body: JsonValue, *, is_error: bool) -> types.CallToolResult:
    text = paging.dump(body)
    # Parsed again, so that it holds only what the text does: no tuples, and no characters that UTF-8 lacks.
    structured = {"structured_content": json.loads(text)} if isinstance(body, dict) else {}
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=is_error, **structured)
