"""`gembridge search` and `gembridge digest`."""

import os
import re
import sys
from dataclasses import replace
from typing import Annotated, Any, TypeAlias

from typer import Argument, BadParameter, Context, Option, Typer

from gembridge.cli import options
from gembridge.cli.ask import Diff, Encoding, Exclude, Since, Until
from gembridge.cli.launch import exit_on_error, one_line, plain, print_json, start, with_services
from gembridge.errors import JsonObject

Paths: TypeAlias = Annotated[
    list[str] | None, Argument(help="Files, folders, globs or URLs; this folder by default. `-` reads stdin.")
]
MaxTokens: TypeAlias = Annotated[int, Option(help="The most to print.")]
_LEVEL = re.compile(r"\b(?:(ERROR|FATAL|CRITICAL|SEVERE|PANIC|FAILED|[Ee]rror)|WARN(?:ING)?|[Ww]arn(?:ing)?)\b")


def register(app: Typer) -> None:
    app.command()(search)
    app.command()(digest)


def search(
    context: Context,
    query: Annotated[str, Argument(help="Words, a name, a question or a traceback.")],
    paths: Paths = None,
    grep: Annotated[bool, Option("--grep", help="The query is a regular expression; count its matches.")] = False,
    read: Annotated[bool, Option("--read", help="The query is PATH:10-90, Class.method or PATH::name.")] = False,
    path: Annotated[str, Option(help="Look only in this file, folder or glob of the input.", show_default=False)] = "",
    max_tokens: MaxTokens = 4000,
    exclude: Exclude = None,
    diff: Diff = None,
    since: Since = None,
    until: Until = None,
    encoding: Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Find the passages that match best. It needs no key, and sends nothing."""
    if grep and read:
        raise BadParameter("Give --grep or --read, not both.")
    kind = "grep" if grep else "read" if read else "search"
    _run(context.params, kind)


def digest(
    context: Context,
    paths: Paths = None,
    max_tokens: MaxTokens = 4000,
    exclude: Exclude = None,
    diff: Diff = None,
    since: Since = None,
    until: Until = None,
    encoding: Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Show a layout, an outline, a log's templates or a table's columns. It needs no key, and sends nothing."""
    _run(context.params, "digest")


def looked_up(
    paths: list[str] | None, as_json: bool, arguments: JsonObject, most_rows: int | None = None
) -> JsonObject:
    from gembridge.app.look_up import look_up
    from gembridge.cli.progress import progress_bar
    from gembridge.cli.stdin import refuse_unread_input, stdin_streams
    from gembridge.intake.arguments import LookupArguments, parse
    from gembridge.intake.caller import Caller
    from gembridge.intake.inputs import Inputs
    from gembridge.services.shared import Services

    names = paths or ([] if arguments.get("diff") else ["."])

    async def find(services: Services) -> JsonObject:
        caller = Caller(source="cli")
        sources = await caller.locate(settings, [name for name in names if name != "-"], of_diff=given.diff)
        inputs = Inputs(sources=sources, streams=streams, streams_at=names.index("-") if streams else None)
        with progress_bar(only_on_terminal=True) as report:
            caller = replace(caller, report=report)
            return await look_up(services, given, inputs, caller, for_terminal=not as_json, most_rows=most_rows)

    with exit_on_error(as_json=as_json):
        settings, given = start(), parse(LookupArguments, arguments)
        refuse_unread_input(names)
        with stdin_streams(names, settings.config.input) as streams:
            return with_services(find, settings)


def _run(flags: dict[str, Any], kind: str) -> None:
    """A flag with the name of one of the tool's arguments is that argument."""
    from gembridge.intake.arguments import LookupArguments

    arguments = {"kind": kind, **{name: value for name, value in flags.items() if name in LookupArguments.model_fields}}
    as_json, is_digest = flags["as_json"], kind == "digest"
    reply = looked_up(list(flags["paths"] or ()), as_json, arguments)
    if as_json:
        print_json(reply)
        return
    print(_coloured(plain(reply["result"])) if is_digest else plain(reply["result"]), flush=True)
    # They are about the whole input, so a search only counts them.
    if is_digest:
        for skip in reply["meta"]["skipped"]:
            print(one_line(f"skipped: {skip['path']}: {skip['reason']}"), file=sys.stderr)
    for warning in reply["meta"]["warnings"] if is_digest or arguments["since"] or arguments["until"] else ():
        print(one_line(f"warning: {warning}"), file=sys.stderr)
    print(reply["report"], file=sys.stderr)


def _coloured(digest: str) -> str:
    """The levels, on a terminal."""
    if not sys.stdout.isatty() or os.environ.get("NO_COLOR"):
        return digest
    return _LEVEL.sub(lambda level: f"\x1b[{31 if level[1] else 33}m{level[0]}\x1b[0m", digest)
