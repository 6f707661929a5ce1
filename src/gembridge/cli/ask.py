"""`gembridge investigate` and `gembridge ask`."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from typer import Argument, BadParameter, Context, Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, server_flags, start
from gembridge.cli.serve import Server

if TYPE_CHECKING:
    from gembridge.intake.arguments import QuestionArguments

Task: TypeAlias = Annotated[str, Argument(help="The question or instruction.")]
Paths: TypeAlias = Annotated[list[str] | None, Argument(help="Files, folders, globs or URLs. `-` reads stdin.")]
OnlyPlan: TypeAlias = Annotated[bool, Option("--plan", help="Print what it would cost, and send nothing.")]
ShowRequest: TypeAlias = Annotated[bool, Option("--show-request", help="Print what would be sent, and send nothing.")]
Continue: TypeAlias = Annotated[bool, Option("--continue", "-c", help="Follow up the last question in this folder.")]
SessionId: TypeAlias = Annotated[str | None, Option(help="Follow up a job, or the questions that share this name.")]
Yes: TypeAlias = Annotated[bool, Option("--yes", "-y", help="Do not ask before taking a quarter of today's quota.")]
Private: TypeAlias = Annotated[bool, Option("--private", help="Send it only to a provider that is marked private.")]
NoCache: TypeAlias = Annotated[bool, Option("--no-cache", help="Ask again, even what has been answered.")]
Quiet: TypeAlias = Annotated[bool, Option("--quiet", "-q", help="Print only the answer, and anything that went wrong.")]
Wait: TypeAlias = Annotated[bool, Option("--wait", help="Accept a plan beyond today's quota; sit out the resets.")]
Exclude: TypeAlias = Annotated[
    list[str] | None, Option(help="Leave out what this gitignore pattern matches. Repeatable.")
]
Diff: TypeAlias = Annotated[str | None, Option(help="Read a git change: HEAD (uncommitted work), main, or A..B.")]
Encoding: TypeAlias = Annotated[str | None, Option(help="Of text files, such as cp1252. Default: detected.")]
Since: TypeAlias = Annotated[str | None, Option(help="Read logs from 2026-03-01T10:02, 10:02, or 2h before their end.")]
Until: TypeAlias = Annotated[str | None, Option(help="Read logs up to such a time.")]
Model: TypeAlias = Annotated[str | None, Option(help="Use only this model.")]
ThinkingLevel: TypeAlias = Annotated[
    Literal["minimal", "low", "medium", "high", "xhigh"], Option(help="How hard the model thinks.")
]
Overflow: TypeAlias = Annotated[
    Literal["off", "lite", "lite+gemma"], Option(help="Weaker models to use when the quota ends.")
]
Route: TypeAlias = Annotated[
    Literal["best_available", "optimal"], Option(help="Newest model first, or fewest recent failures first.")
]
OutputFormat: TypeAlias = Annotated[Literal["text", "json"], Option(help="json: the answer is validated JSON.")]
JsonSchema: TypeAlias = Annotated[str | None, Option(help="The JSON Schema that the answer must follow, or its file.")]
MaxOutputTokens: TypeAlias = Annotated[int | None, Option(help="For each reply, thinking included.")]
AsCsv: TypeAlias = Annotated[bool, Option("--csv", help="Print the rows of --each as CSV.")]
RequestId: TypeAlias = Annotated[str | None, Option(help="Your own name for the job.")]


def register(app: Typer) -> None:
    app.command()(investigate)
    app.command()(ask)


def investigate(
    context: Context,
    task: Task,
    paths: Paths = None,
    max_requests: Annotated[int, Option(min=1, help="The most requests to spend.")] = 3,
    max_tokens: Annotated[int, Option(help="The most input in one request.")] = 80_000,
    follows_last: Continue = False,
    session_id: SessionId = None,
    plan: OnlyPlan = False,
    show_request: ShowRequest = False,
    private: Private = False,
    yes: Yes = False,
    wait: Wait = False,
    exclude: Exclude = None,
    diff: Diff = None,
    since: Since = None,
    until: Until = None,
    encoding: Encoding = None,
    model: Model = None,
    thinking_level: ThinkingLevel = "medium",
    overflow: Overflow = "off",
    route: Route = "best_available",
    output_format: OutputFormat = "text",
    json_schema: JsonSchema = None,
    max_output_tokens: MaxOutputTokens = None,
    no_cache: NoCache = False,
    request_id: RequestId = None,
    server: Server = None,
    keys_file: options.KeysFile = None,
    no_screen_secrets: options.NoScreening = False,
    quiet: Quiet = False,
    as_json: options.AsJson = False,
) -> None:
    """Answer a question from the parts of the files that matter, in one to three requests. Exits as `ask` does."""
    from gembridge.intake.arguments import InvestigationArguments

    _run(InvestigationArguments, context.params)


def ask(
    context: Context,
    task: Task,
    paths: Paths = None,
    each: Annotated[bool, Option("--each", help="Answer for each file, and print one line of JSON for each.")] = False,
    as_csv: AsCsv = False,
    max_requests: Annotated[int | None, Option(min=1, help="Refuse a question that needs more.")] = None,
    follows_last: Continue = False,
    session_id: SessionId = None,
    plan: OnlyPlan = False,
    show_request: ShowRequest = False,
    private: Private = False,
    yes: Yes = False,
    wait: Wait = False,
    exclude: Exclude = None,
    diff: Diff = None,
    since: Since = None,
    until: Until = None,
    encoding: Encoding = None,
    model: Model = None,
    thinking_level: ThinkingLevel = "medium",
    overflow: Overflow = "off",
    route: Route = "best_available",
    output_format: OutputFormat = "text",
    json_schema: JsonSchema = None,
    chunk_tokens: Annotated[int | None, Option(help="The most input in one request.")] = None,
    overlap_ratio: Annotated[float | None, Option(help="The share repeated where a file is cut.")] = None,
    max_output_tokens: MaxOutputTokens = None,
    no_cache: NoCache = False,
    request_id: RequestId = None,
    server: Server = None,
    keys_file: options.KeysFile = None,
    no_screen_secrets: options.NoScreening = False,
    quiet: Quiet = False,
    as_json: options.AsJson = False,
) -> None:
    """Have Gemini read every line of files or folders. Exits 1 if the answer is incomplete, and 3 if not clean."""
    from gembridge.intake.arguments import AnalysisArguments

    if as_csv and (as_json or not each):
        raise BadParameter("Give --csv or --json, not both." if as_json else "--csv prints rows: add --each.")
    _run(AnalysisArguments, context.params)


def _run(kind: "type[QuestionArguments]", flags: dict[str, Any]) -> None:
    """A flag with the name of one of the tool's arguments is that argument."""
    from gembridge.cli.asking import AskCommand, run_ask
    from gembridge.intake.arguments import parse
    from gembridge.settings import read_text

    if flags["follows_last"] and flags["session_id"]:
        raise BadParameter("Give --continue or --session-id, not both.")
    schema, keys_file = flags["json_schema"], flags["keys_file"] and Path(flags["keys_file"])
    schema_file = Path(schema) if schema and not schema.lstrip().startswith("{") else None
    with exit_on_error(as_json=flags["as_json"]):
        screen_secrets = False if flags["no_screen_secrets"] else None
        settings = start(keys_file=keys_file, screen_secrets=screen_secrets, **server_flags(flags["server"]))
        given = {name: value for name, value in flags.items() if name in kind.model_fields}
        given["json_schema"] = read_text(schema_file) if schema_file else schema
        own = {field.name: flags[field.name] for field in fields(AskCommand) if field.name in flags}
        own |= {
            "paths": list(flags["paths"] or ()),
            "option_files": [file for file in (schema_file, keys_file) if file],
        }
        run_ask(settings, AskCommand(given=parse(kind, given), **own))
