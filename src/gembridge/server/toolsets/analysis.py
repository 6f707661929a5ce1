"""Ask Gemini about files, folders or text."""

from collections.abc import Sequence

from gembridge.intake.arguments import (
    AnalysisArguments,
    AnalyzeFile,
    AnalyzeFiles,
    AnalyzeLarge,
    ConfirmableArguments,
    Generate,
    Investigate,
    LookUp,
    QuestionArguments,
)
from gembridge.intake.caller import Caller
from gembridge.server import paging
from gembridge.server.tool import ServerOptions, Tool, ToolCall, ToolResult, Toolset, flat_schema, typed
from gembridge.services.shared import Services

INSTRUCTIONS = (
    "Keeps big inputs out of your context. Give paths; do not read or paste. To find or count, use lookup: it is free. "
    "For a question, use investigate. Use analyze_files only when every line matters, as it spends much of a small "
    "quota. Read `report` first: `searched` means that only read=N% was seen, so absence is not proven; if it ends "
    "neither so nor `clean run`, tell the user. A citation's `verified` means that the quote is in the source."
)
# `investigate` takes these as the other tools do, but does not list them: each costs an agent some of its context.
_RARELY_NEEDED = (
    *("thinking_level", "output_format", "max_output_tokens", "overflow", "route", "wait_for_minute_limits"),
    *("result_max_chars", "request_id"),
)
_OF_ANALYZE_FILES = ("each", "exclude", "diff", "since", "until", "session_id", "dry_run", "max_requests", "private")


def build(services: Services, serving: ServerOptions) -> Toolset:
    shared = {*AnalysisArguments.model_fields, *ConfirmableArguments.model_fields}
    tools = [
        Tool(
            name="analyze_files",
            description="Have Gemini read EVERY line (code, logs, office files, PDFs, media) to audit, translate or "
            "summarise; may take many requests. Returns {report, result, meta} with checked citations.",
            schema=flat_schema(AnalyzeFiles),
            handler=typed(AnalyzeFiles, lambda call, given: _analyze(call, given, given.paths, given.upload_ids)),
            takes_paths=True,
            read_only=True,
        ),
        Tool(
            name="investigate",
            description="First choice for a question on a repository or big file: 1-3 requests, however large. "
            "Options as in analyze_files.",
            schema=flat_schema(Investigate, described_in=AnalyzeFiles.model_fields, unlisted=_RARELY_NEEDED),
            handler=typed(Investigate, lambda call, given: _analyze(call, given, given.paths, given.upload_ids)),
            takes_paths=True,
            read_only=True,
        ),
        Tool(
            name="lookup",
            description="Find or count in any files, free: best passages, regex matches, a definition, a layout "
            "(digest), or SQL on tables and logs.",
            schema=flat_schema(LookUp, described_in=AnalyzeFiles.model_fields),
            handler=typed(LookUp, _look_up),
            takes_paths=True,
            read_only=True,
        ),
        Tool(
            name="analyze_file",
            description="analyze_files for one file.",
            schema=flat_schema(AnalyzeFile, described_in=shared, unlisted=_OF_ANALYZE_FILES),
            handler=typed(AnalyzeFile, _analyze_file),
            takes_paths=True,
            read_only=True,
        ),
        Tool(
            name="analyze_large",
            description="analyze_files for long text that is in no file.",
            schema=flat_schema(AnalyzeLarge, described_in=shared, unlisted=(*_OF_ANALYZE_FILES, "encoding")),
            handler=typed(AnalyzeLarge, lambda call, given: _analyze(call, given, body=given.body)),
            read_only=True,
        ),
        Tool(
            name="gemini_generate",
            description="One prompt, or with session_id a conversation. It sees no files. Options as in analyze_files.",
            schema=flat_schema(Generate, described_in=shared),
            handler=typed(Generate, _generate),
            read_only=True,
        ),
    ]
    return Toolset(tools=lambda: tools, instructions=INSTRUCTIONS)


async def _look_up(call: ToolCall, given: LookUp) -> ToolResult:
    from gembridge.app.look_up import look_up
    from gembridge.intake.inputs import Inputs

    settings = call.services.settings
    inputs = Inputs(sources=await call.caller.locate(settings, given.paths, of_diff=given.diff))
    # A result that is too long is kept in the store to be paged, and a fleet's must not get text without consent.
    most_chars = paging.MOST_CHARS - paging.SIDE_CHARS if settings.database_url else None
    return ToolResult.of_json(await look_up(call.services, given, inputs, call.caller, most_chars=most_chars))


async def _analyze_file(call: ToolCall, given: AnalyzeFile) -> ToolResult:
    return await _analyze(call, given, [given.path] * bool(given.path), [given.upload_id] * bool(given.upload_id))


async def _analyze(
    call: ToolCall,
    given: QuestionArguments,
    paths: Sequence[str] = (),
    upload_ids: Sequence[str] = (),
    body: str | None = None,
) -> ToolResult:
    from gembridge.jobs.job import new_id

    job_id = given.request_id or new_id("ask")

    async def start(caller: Caller) -> str:
        from gembridge.intake.inputs import Inputs

        sources = await caller.locate(call.services.settings, paths, of_diff=given.diff)
        inputs = Inputs(sources=sources, upload_ids=upload_ids, body=body)
        return await call.backend.analyse(given.model_copy(update={"request_id": job_id}), inputs, caller)

    arguments = given.model_dump(exclude={"wait_seconds", "confirm_send_to_gemini", "body"})
    return await call.read_and_answer(job_id, (arguments, hash(body)), start, given.wait_seconds)


async def _generate(call: ToolCall, given: Generate) -> ToolResult:
    return await call.result_of(await call.backend.generate(given, call.caller), given.wait_seconds)
