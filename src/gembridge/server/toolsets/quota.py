"""What is left of the quota, and what was spent."""

from gembridge.intake.arguments import Arguments, CallQuery
from gembridge.server.tool import ServerOptions, Tool, ToolCall, ToolResult, Toolset, flat_schema, typed
from gembridge.services.shared import Services


def build(services: Services, serving: ServerOptions) -> Toolset:
    tools = [
        Tool(
            name="quota_status",
            description="Requests left today, and when they reset. Free.",
            schema={"type": "object", "properties": {}},
            handler=typed(Arguments, _quota_status),
            read_only=True,
            open_world=False,
        ),
        Tool(
            name="router_logs",
            description="The latest requests, and how each ended. Free.",
            schema=flat_schema(CallQuery),
            handler=typed(CallQuery, _router_logs),
            read_only=True,
            open_world=False,
        ),
    ]
    return Toolset(tools=lambda: tools)


async def _quota_status(call: ToolCall, _given: Arguments) -> ToolResult:
    return ToolResult.of_json(await call.backend.quota())


async def _router_logs(call: ToolCall, given: CallQuery) -> ToolResult:
    return ToolResult.of_json({"calls": [row.to_json(with_files=False) for row in await call.backend.calls(given)]})
