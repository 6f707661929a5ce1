"""`gembridge tools`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, plain, print_json, start
from gembridge.errors import UsageError
from gembridge.progress import counted

if TYPE_CHECKING:
    from gembridge.settings import Settings
    from gembridge.user_tools.tool import DeclaredTool

Url = Annotated[str | None, Option(help="Use the running server at this address, with GEMINI_MCP_TOKEN.")]
tools = Typer(help="List, check, call or trust your own tools, from a tools.yaml.", no_args_is_help=True)


def register(app: Typer) -> None:
    app.add_typer(tools, name="tools")


@tools.command("list")
def list_tools(tools_file: options.ToolsFile = None, url: Url = None, as_json: options.AsJson = False) -> None:
    """List the tools as a client sees them."""
    from gembridge.cli.tools_calling import CallTarget, served_tools

    with exit_on_error(as_json=as_json):
        found = served_tools(CallTarget(settings=_settings(tools_file), url=url))
    if as_json:
        print_json([vars(tool) for tool in found])
        return
    for tool in found:
        required = tool.input_schema.get("required", ())
        names = [name if name in required else f"[{name}]" for name in tool.input_schema.get("properties", ())]
        print(plain(f"{' '.join([tool.name, *names])}\n    {' '.join(tool.description.split())}"))


@tools.command()
def check(
    tools_file: options.ToolsFile = None,
    strict: Annotated[bool, Option("--strict", help="Exit 1 on a warning.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Report the tools file's errors and warnings. It runs nothing, and needs no trust."""
    from gembridge.user_tools.loader import load
    from gembridge.user_tools.registry import Registry, first_found, no_tools_file

    with exit_on_error(as_json=as_json):
        settings = _settings(tools_file)
        if not (file := first_found(settings)):
            raise no_tools_file(settings)
        catalog = load(file, settings)
        untrusted = Registry(settings).refresh().errors
    if as_json:
        warnings = [warning.to_json() for warning in catalog.warnings]
        print_json({"file": str(file), "trusted": not untrusted, "tools": list(catalog.tools), "warnings": warnings})
    else:
        summary = f"{file}: {counted(len(catalog.tools), 'tool')}, {counted(len(catalog.warnings), 'warning')}."
        print(plain("\n".join(map(str, [*catalog.warnings, summary, *untrusted]))))
    raise Exit(1 if strict and catalog.warnings else 0)


@tools.command()
def call(
    name: Annotated[str, Argument(help="The tool.")],
    arguments: Annotated[
        list[str] | None, Argument(help="KEY=VALUE, with a key repeated for an array; or one JSON object.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Check the arguments, print the argv, and run nothing.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Agree to send the paths that you name to the model.")] = False,
    tools_file: options.ToolsFile = None,
    inject: options.Inject = None,
    url: Url = None,
    as_json: Annotated[bool, Option("--json", help="Accepted for uniformity: the result is always JSON.")] = False,
) -> None:
    """Call a tool, and print its whole result as JSON. Exits 1 if it fails, or as `ask` does for an answer."""
    from gembridge.analysis.ending import exit_code
    from gembridge.cli.tools_calling import CallTarget, call_dry_run, call_tool

    with exit_on_error(as_json=True):
        if url and (dry_run or inject or tools_file):
            raise UsageError("bad_flags", "A running server has its own tools file.", "Leave out --url or the others.")
        target = CallTarget(settings=_settings(tools_file), url=url, inject=tuple(inject or ()))
        words = arguments or []
        result = call_dry_run(target, name, words) if dry_run else call_tool(target, name, words, agreed=yes)
    print_json(result)
    raise Exit(exit_code(result))


@tools.command()
def trust(
    folder: Annotated[Path, Argument(help="The folder that holds the tools.yaml, or the file.")] = Path(),
    revoke: Annotated[bool, Option("--revoke", help="Stop trusting it.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Let servers started in this folder load its tools.yaml, until it or an include changes."""
    from dataclasses import replace

    from gembridge.user_tools import trust as records
    from gembridge.user_tools.loader import load
    from gembridge.user_tools.registry import FILE_NAME

    with exit_on_error(as_json=as_json):
        settings = start()
        file = settings.cwd / (folder if folder.name == FILE_NAME else folder / FILE_NAME)
        if revoke:
            said = "is no longer trusted" if records.revoke(file, settings) else "was not trusted"
            print_json({"file": str(file), "trusted": False}) if as_json else print(plain(f"{file} {said}."))
            return
        catalog = load(file, replace(settings, cwd=file.parent))
        records.trust(file, catalog.digest, settings)
    for warning in catalog.warnings:
        print(plain(warning), file=sys.stderr)
    actions = {name: _action(tool) for name, tool in catalog.tools.items()}
    if as_json:
        print_json({"file": str(file), "trusted": True, "tools": actions})
    else:
        lines = [f"{name}: {action}" for name, action in actions.items()]
        print(plain("\n  ".join([f"Trusted {file}, with {counted(len(lines), 'tool')}:", *lines])))


@tools.command()
def schema() -> None:
    """Print the JSON Schema of a tools file, for editors."""
    from gembridge.user_tools.schema import SCHEMA_FILE

    print(SCHEMA_FILE.read_text(encoding="utf-8"), end="")


def _settings(tools_file: Path | None) -> "Settings":
    from gembridge.user_tools.registry import with_tools_file

    return with_tools_file(start(), tools_file)


def _action(tool: "DeclaredTool") -> str:
    """What the tool does, on one line that the file cannot disguise."""
    import shlex

    from gembridge.sources.printable import printable

    if tool.handler:
        return f"the built-in {tool.handler}"
    if not tool.command:
        return printable(f"sends {shlex.join(tool.paths)} to the model")
    variables = [f"{name}=..." for name in tool.env]
    slots = [f"<{parameter.name}>" for parameter in tool.parameters if parameter.on_command_line]
    sent = ", and sends its output to the model" if tool.ask else ""
    return printable(f"runs {' '.join([*variables, shlex.join(tool.command), *slots])}{sent}")
