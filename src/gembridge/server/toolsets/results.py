"""`analyze_result`, which is listed beside any tool that can return a handle or a page."""

from gembridge.intake.arguments import Result
from gembridge.jobs.bodies import JobKind
from gembridge.server import paging
from gembridge.server.tool import Tool, ToolCall, ToolResult, flat_schema, typed


async def _analyze_result(call: ToolCall, given: Result) -> ToolResult:
    from gembridge.jobs.board import UnknownJob
    from gembridge.server.toolsets.agent import in_agent_shape

    job_id, _, field = given.request_id.strip().partition("/")
    pending = call.backend.pending.find(job_id)
    try:
        if given.cancel or not pending:
            await call.backend.require_consent_to_see(job_id, call.caller)
        if pending and not given.cancel:
            return await call.result_of_pending(pending, given.wait_seconds)
        if given.cancel:
            if pending:
                await call.backend.pending.cancel(pending)
            outcome = await call.backend.jobs.cancel(job_id)
            reply = ToolResult.of_outcome(job_id, outcome)
            if outcome.state == "cancelled":
                # It is no failure, since the caller asked for it.
                reply = ToolResult(outcome.body, job_kind=outcome.kind)
            return await in_agent_shape(call, job_id, reply)
        reply = await in_agent_shape(call, job_id, await call.result_of(job_id, given.wait_seconds))
    except UnknownJob as unknown:
        return ToolResult.of_json({"status": "unknown", "request_id": job_id[:128], "hint": str(unknown)})
    if reply.job_kind == JobKind.IMAGES:
        from gembridge.server.toolsets.vision import in_users_language

        reply = in_users_language(call, reply)
    if reply.job_id is None or (given.offset is None and not field):
        return reply
    return ToolResult.of_json(paging.later_page(reply.body, job_id, field, given.offset or 0))


ANALYZE_RESULT = Tool(
    name="analyze_result",
    description="Wait for a `running` job, even after a restart; read on from a `next_offset` or a `more` entry; "
    "or cancel.",
    schema=flat_schema(Result),
    handler=typed(Result, _analyze_result),
    read_only=True,
)
