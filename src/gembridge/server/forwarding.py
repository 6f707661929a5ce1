"""`stdio --server`: the same tools, with a shared gateway doing their work."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gembridge.app.arguments import AnalyzeFile, AnalyzeFiles, AnalyzeLarge, Confirmable, Generate
from gembridge.server.tool import Call, Reply, Tool, typed
from gembridge.server.toolsets.uploads import TicketRequest

Handler = Callable[[Call, Mapping[str, Any]], Awaitable[Reply]]


def forwarded(tool: Tool) -> Tool:
    """The tools that need this machine (vision, the agent, commands) stay as they are."""
    if tool.name == "analyze_result":
        return replace(tool, handler=partial(_with_gateway_jobs, tool.handler))
    return replace(tool, handler=_HANDLERS[tool.name]) if tool.name in _HANDLERS else tool


async def _with_gateway_jobs(handler: Handler, call: Call, given: Mapping[str, Any]) -> Reply:
    from gembridge.app.gateway_jobs import gateway_jobs

    gateway_jobs(call.services)
    return await handler(call, given)


async def _analyze_file(call: Call, given: AnalyzeFile) -> Reply:
    return await _analyze(call, given, [given.path] * bool(given.path), [given.upload_id] * bool(given.upload_id))


async def _analyze(call: Call, given: Confirmable, paths: Sequence[str], upload_ids: Sequence[str]) -> Reply:
    from gembridge.app.ask import Inputs
    from gembridge.app.forward import forward_analysis

    inputs = Inputs(sources=await call.caller.resolve(call.services.settings, paths))
    job_id = await forward_analysis(call.services, given, inputs, call.caller, upload_ids=upload_ids)
    return await call.result_of(job_id, given.wait_seconds)


async def _analyze_large(call: Call, given: AnalyzeLarge) -> Reply:
    from gembridge.app.ask import Inputs
    from gembridge.app.forward import forward_analysis

    job_id = await forward_analysis(call.services, given, Inputs(body=given.body), call.caller)
    return await call.result_of(job_id, given.wait_seconds)


async def _generate(call: Call, given: Generate) -> Reply:
    from gembridge.app.forward import forward_generation

    return await call.result_of(await forward_generation(call.services, given, call.caller), given.wait_seconds)


async def _file_upload_ticket(call: Call, given: TicketRequest) -> Reply:
    from gembridge.app.gateway import Gateway

    return Reply(await Gateway(call.services.settings).ticket(given.model_dump()))


_HANDLERS: dict[str, Handler] = {
    "analyze_files": typed(AnalyzeFiles, lambda call, given: _analyze(call, given, given.paths, given.upload_ids)),
    "analyze_file": typed(AnalyzeFile, _analyze_file),
    "analyze_large": typed(AnalyzeLarge, _analyze_large),
    "gemini_generate": typed(Generate, _generate),
    "file_upload_ticket": typed(TicketRequest, _file_upload_ticket),
}
