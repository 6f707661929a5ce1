"""Put the toolsets together as one MCP server."""

import hashlib
import secrets
import warnings
from contextlib import suppress
from importlib import import_module
from typing import Any

import anyio
import mcp_types as types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.models import InitializationOptions
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from gembridge import __version__
from gembridge.bridge.choose import backend_for
from gembridge.errors import GembridgeError, UsageError
from gembridge.server import paging
from gembridge.server.calling import call_tool
from gembridge.server.tool import ServerOptions, Tool, Toolset
from gembridge.server.toolsets.results import ANALYZE_RESULT
from gembridge.server.warm_up import warm_up
from gembridge.services.shared import Services
from gembridge.sources.locate.roots import Roots
from gembridge.store import people

TOOLSETS = ("analysis", "uploads", "quota", "vision", "agent", "commands")
QUOTA_URI = "quota://status"
MOST_LISTENERS = 256


class GembridgeServer(Server[Any]):
    """Make it inside `services`, whose task group runs the toolsets' background work."""

    def __init__(self, services: Services, serving: ServerOptions) -> None:
        self.backend = backend_for(services)
        self._serving = serving
        self._roots = Roots.from_settings(services.settings)
        self._names = _chosen(serving)
        self._toolsets: list[Toolset] = [
            import_module(f"gembridge.server.toolsets.{name}").build(services, serving) for name in self._names
        ]
        self._bus = InMemorySubscriptionBus()
        # Older clients that have listed the tools, by session id, and so want to hear of changes.
        self._listeners: dict[str, ServerSession] = {}
        self._logs = True
        self._is_cold = serving.warms_up
        with warnings.catch_warnings(action="ignore"):
            super().__init__(
                "gembridge",
                version=__version__,
                instructions=" ".join(filter(None, (toolset.instructions for toolset in self._toolsets))) or None,
                on_list_tools=self._list_tools,
                on_call_tool=self._call_tool,
                on_list_resources=self._list_resources,
                on_list_resource_templates=self._list_resource_templates,
                on_read_resource=self._read_resource,
                on_set_logging_level=self._set_logging_level,
                on_subscriptions_listen=ListenHandler(self._bus),
            )
        # Replicas share the token, so any of them can take the second round of a question to the person.
        key = hashlib.sha256(f"state:{services.settings.token or secrets.token_hex()}".encode()).digest()
        sealed = RequestStateSecurity(keys=[key], bind_principal=lambda _context: people.current() or None)
        self.middleware += [self._act_for_caller, RequestStateBoundary(sealed, default_audience="gembridge")]
        for toolset in self._toolsets:
            if toolset.background:
                services.tasks.start_soon(toolset.background, self._announce_change)

    def create_initialization_options(self, *_args: Any, **_kwargs: Any) -> InitializationOptions:
        return super().create_initialization_options(NotificationOptions(tools_changed=True))

    def tools(self) -> dict[str, Tool]:
        tools = [tool for toolset in self._toolsets for tool in toolset.tools()]
        if any(tool.defers for tool in tools):
            tools.append(ANALYZE_RESULT)
        return {tool.name: tool for tool in tools}

    async def _act_for_caller(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        """Over HTTP the guard has said who is calling."""
        if self._serving.person:
            from gembridge.server.signing_in import require_name

            try:
                await require_name(self.backend.services, self._serving.person)
            except GembridgeError as error:
                raise MCPError(types.INVALID_REQUEST, str(error)) from None
        with people.acting_for(ctx.request.user.username if ctx.request else self._serving.person):
            return await call_next(ctx)

    async def _list_tools(self, context: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
        if self._is_cold:
            self._is_cold = False
            self.backend.services.tasks.start_soon(warm_up, self.backend.services)
        if context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            session_id = context.request.headers.get("mcp-session-id", "") if context.request else ""
            self._listeners[session_id] = context.session
            if len(self._listeners) > MOST_LISTENERS:
                del self._listeners[next(iter(self._listeners))]
        return types.ListToolsResult(tools=[_listed(tool) for tool in self.tools().values()])

    async def _call_tool(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        tool, remote = self.tools().get(params.name), self._serving.remote
        return await call_tool(self.backend, tool, context, params, roots=self._roots, remote=remote, logs=self._logs)

    async def _list_resources(self, _context: object, _params: object) -> types.ListResourcesResult:
        quota = types.Resource(uri=QUOTA_URI, name="quota", description="As quota_status.", mime_type="text/plain")
        return types.ListResourcesResult(resources=[quota] if "quota" in self._names else [])

    async def _list_resource_templates(self, _context: object, _params: object) -> types.ListResourceTemplatesResult:
        """There are none, but a client that is offered resources asks, and some take an error for a broken server."""
        return types.ListResourceTemplatesResult(resource_templates=[])

    async def _read_resource(
        self, _context: object, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        if params.uri != QUOTA_URI or "quota" not in self._names:
            raise MCPError(types.INVALID_PARAMS, "There is no such resource.")
        try:
            text = paging.dump(await self.backend.quota())
        except GembridgeError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=QUOTA_URI, mime_type="text/plain", text=text)]
        )

    async def _set_logging_level(self, _context: object, params: types.SetLevelRequestParams) -> types.EmptyResult:
        self._logs = params.level in ("debug", "info")
        return types.EmptyResult()

    async def _announce_change(self) -> None:
        await self._bus.publish(ToolsListChanged())
        for session in list(self._listeners.values()):
            with anyio.move_on_after(1), suppress(anyio.ClosedResourceError, anyio.BrokenResourceError, MCPError):
                await session.send_tool_list_changed()


def _chosen(serving: ServerOptions) -> list[str]:
    wanted = serving.toolsets or TOOLSETS
    if unknown := set(wanted) - set(TOOLSETS):
        raise UsageError("bad_toolset", f"There is no toolset {min(unknown)!r}.", f"Choose from {', '.join(TOOLSETS)}.")
    return [name for name in TOOLSETS if name in wanted]


def _listed(tool: Tool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only, destructive_hint=tool.destructive, open_world_hint=tool.open_world
    )
    return types.Tool(name=tool.name, description=tool.description, input_schema=tool.schema, annotations=hints)
