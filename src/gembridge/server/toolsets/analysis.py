"""Ask Gemini about files, folders or text."""

from collections.abc import Sequence

from gembridge.intake.arguments import (
    AnalysisArguments,
    AnalyzeFile,
    AnalyzeFiles,
    AnalyzeLarge,
    ConfirmableArguments,
    Generate,
)
from gembridge.intake.caller import Caller
from gembridge.server.tool import ServerOptions, Tool, ToolCall, ToolResult, Toolset, flat_schema, typed
from gembridge.services.shared import Services

INSTRUCTIONS = (
    "Hands work to Google Gemini so that it stays out of your context. For a big file, a log or a whole folder, "
    "give its path to analyze_files rather than reading or pasting it. Quota is small: ask one thorough question; "
    "repeats are cached. Read `report` first: unless it ends `clean run`, tell the user what it says. "
    "A citation's `verified` means that the quote is in the source."
)


def build(services: Services, serving: ServerOptions) -> Toolset:
    shared = ConfirmableArguments.model_fields
    tools = [
        Tool(
            name="analyze_files",
            description="Ask Gemini about files, folders, globs or URLs of any size: code, logs, office files, PDFs, "
            "images, audio, video. Returns {report, result, meta} with checked path:line citations. "
            "New sources first return needs_confirmation with a plan; nothing is sent until the user agrees.",
            schema=flat_schema(AnalyzeFiles),
            handler=typed(AnalyzeFiles, lambda call, given: _analyze(call, given, given.paths, given.upload_ids)),
            takes_paths=True,
            read_only=True,
        ),
        Tool(
            name="analyze_file",
            description="analyze_files for one file, with the same options.",
            schema=flat_schema(AnalyzeFile, described_in=shared),
            handler=typed(AnalyzeFile, _analyze_file),
            takes_paths=True,
            read_only=True,
        ),
        Tool(
            name="analyze_large",
            description="Ask Gemini about long text that you already hold and that is in no file. "
            "Options as in analyze_files.",
            schema=flat_schema(AnalyzeLarge, described_in=shared),
            handler=typed(AnalyzeLarge, lambda call, given: _analyze(call, given, body=given.body)),
            read_only=True,
        ),
        Tool(
            name="gemini_generate",
            description="Send Gemini one prompt, or hold a conversation with session_id. It sees no files. "
            "Options as in analyze_files.",
            schema=flat_schema(Generate, described_in=shared),
            handler=typed(Generate, _generate),
            read_only=True,
        ),
    ]
    return Toolset(tools=lambda: tools, instructions=INSTRUCTIONS)


async def _analyze_file(call: ToolCall, given: AnalyzeFile) -> ToolResult:
    return await _analyze(call, given, [given.path] * bool(given.path), [given.upload_id] * bool(given.upload_id))


async def _analyze(
    call: ToolCall,
    given: AnalysisArguments,
    paths: Sequence[str] = (),
    upload_ids: Sequence[str] = (),
    body: str | None = None,
) -> ToolResult:
    from gembridge.jobs.job import new_id

    job_id = given.request_id or new_id("ask")

    async def start(caller: Caller) -> str:
        from gembridge.intake.inputs import Inputs

        inputs = Inputs(sources=await caller.locate(call.services.settings, paths), upload_ids=upload_ids, body=body)
        return await call.backend.analyse(given.model_copy(update={"request_id": job_id}), inputs, caller)

    arguments = given.model_dump(exclude={"wait_seconds", "confirm_send_to_gemini", "body"})
    return await call.read_and_answer(job_id, (arguments, hash(body)), start, given.wait_seconds)


async def _generate(call: ToolCall, given: Generate) -> ToolResult:
    return await call.result_of(await call.backend.generate(given, call.caller), given.wait_seconds)
