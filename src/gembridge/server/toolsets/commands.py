"""The user's own tools, kept in step with their file."""

import logging
import sys
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import anyio

from gembridge.errors import GembridgeError
from gembridge.intake.arguments import refuse_unknown
from gembridge.server.tool import ServerOptions, Tool, ToolCall, ToolResult, Toolset
from gembridge.services.shared import Services
from gembridge.sources.printable import printable
from gembridge.user_tools.inject import injected_variables
from gembridge.user_tools.registry import UNTRUSTED, ActiveTools, Registry, with_tools_file

if TYPE_CHECKING:
    from gembridge.user_tools.tool import DeclaredTool

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
# Some clients never read our stderr, and a full pipe would stop the server.
MOST_PROBLEMS_PRINTED = 10


def build(services: Services, serving: ServerOptions) -> Toolset:
    if serving.remote and not services.settings.config.remote.commands:
        return Toolset(tools=tuple)
    commands = _Commands(services, serving)
    return Toolset(tools=lambda: commands.listed, instructions=commands.hint(), background=commands.watch)


class _Commands:
    def __init__(self, services: Services, serving: ServerOptions) -> None:
        self._settings = with_tools_file(services.settings, serving.tools_file)
        self._injected = injected_variables(serving.inject)
        self._registry = Registry(self._settings)
        self._served = ActiveTools()
        self.listed: list[Tool] = []
        self._update(self._registry.refresh())

    def hint(self) -> str:
        """For the server's instructions. It quotes nothing from the tools file, which may be untrusted."""
        if not self._served.errors:
            return ""
        if self._served.errors[0].code == UNTRUSTED:
            return (
                "Tell the user that the tools.yaml in this folder is not loaded until they have read it and run "
                "`gembridge tools trust` here. Never run that for them."
            )
        return "Tell the user that their tools file has an error and is not loaded; `gembridge tools check` shows it."

    async def watch(self, announce: Callable[[], Awaitable[None]]) -> None:
        while True:
            await anyio.sleep(POLL_SECONDS)
            if self._update(await anyio.to_thread.run_sync(self._registry.refresh)):
                await announce()

    def _update(self, served: ActiveTools) -> bool:
        """Whether the tools have changed."""
        if served is self._served:
            return False
        before, self._served = self._served, served
        known = set(_problems(before))
        for problem in [problem for problem in _problems(served) if problem not in known][:MOST_PROBLEMS_PRINTED]:
            log.warning("%s", problem)
            print(f"gembridge: {printable(problem)}", file=sys.stderr, flush=True)
        self.listed = [self._tool(declared) for declared in served.tools.values()]
        return served.tools != before.tools

    def _tool(self, declared: "DeclaredTool") -> Tool:
        return Tool(
            name=declared.name,
            description=declared.description,
            schema=declared.input_schema(),
            handler=lambda call, given: self._call(declared.name, call, given),
            read_only=declared.read_only,
            destructive=not declared.read_only,
            open_world=not declared.handler,
            defers=declared.handler in (None, "list_files"),
            takes_paths=bool(declared.ask),
        )

    async def _call(self, name: str, call: ToolCall, given: Mapping[str, Any]) -> ToolResult:
        from gembridge.user_tools.call import Host, prepare
        from gembridge.user_tools.private import refuse_private_arguments
        from gembridge.user_tools.questions import wait_seconds
        from gembridge.user_tools.run import run

        call.caller.permit(self._settings, "commands")
        # A restriction that was saved, or trust that was withdrawn, holds from that moment and not from the next poll.
        served = await anyio.to_thread.run_sync(self._registry.refresh)
        if name not in served.tools:
            raise GembridgeError("unknown_tool", f"{name} is no longer served.", "List the tools again.")
        refuse_unknown(given, served.tools[name].input_schema()["properties"])
        host = Host(settings=self._settings, injected=self._injected, tools_files=served.files)
        checked = await anyio.to_thread.run_sync(prepare, served.tools[name], given, host)
        if not checked.tool.ask:
            await anyio.to_thread.run_sync(refuse_private_arguments, checked)
            return ToolResult.of_json(await run(checked))
        from gembridge.app.run_tool import run_tool
        from gembridge.jobs.job import new_id

        seconds, job_id = wait_seconds(checked.tool, given), new_id("tool" if checked.tool.command else "ask")
        return await call.read_and_answer(job_id, (), partial(run_tool, call.services, checked, job_id), seconds)


def _problems(served: ActiveTools) -> list[str]:
    return [*map(str, served.errors), *map(str, served.warnings)]
