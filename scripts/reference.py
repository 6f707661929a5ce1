"""Write docs/reference.md from the code. With --check, write nothing and exit 1 if the page is out of date."""

import difflib
import inspect
import json
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import anyio
from typer.main import get_command

import gembridge
from gembridge.analysis.answer import Meta
from gembridge.analysis.ending import EXIT_INCOMPLETE, EXIT_NOT_CLEAN, FlawKind, flaw, is_complete
from gembridge.cli.help import VARIABLES
from gembridge.cli.main import app
from gembridge.install.clients.known import known_clients
from gembridge.models.failures import FailureKind
from gembridge.progress import duration
from gembridge.routing.policy import POLICIES
from gembridge.server.build import TOOLSETS, GembridgeServer
from gembridge.server.tool import ServerOptions, Tool
from gembridge.services.shared import Services
from gembridge.settings import load_settings
from gembridge.settings.config import Config
from gembridge.user_tools.format import Argument, ArgumentRule, Security, ToolEntry, ToolsFile, Validation

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference.md"
HEADING = """# Reference

[Tools](#tools) · [Commands](#commands) · [Variables](#variables) · [Settings](#settings) · [Tools file](#tools-file) ·
[Meta](#meta) · [Flaws](#flaws) · [Failures](#failures) · [Errors](#errors) · [Clients](#clients)

`scripts/reference.py` writes this page from the code; do not edit it."""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(' '.join(cell.split()).replace('|', chr(92) + '|') for cell in row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(headings)} |", "|---" * len(headings) + "|", *lines]) if lines else ""


def code(value: Any) -> str:
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


async def served_tools() -> dict[str, tuple[str, Tool]]:
    """Each built-in tool by name, with its toolset."""
    found: dict[str, tuple[str, Tool]] = {}
    with tempfile.TemporaryDirectory() as home:
        async with Services(load_settings({"GEMBRIDGE_HOME": home}, cwd=Path(home))) as services:
            for toolset in TOOLSETS:
                for name, tool in GembridgeServer(services, ServerOptions(toolsets=(toolset,))).tools().items():
                    found.setdefault(name, (toolset, tool))
    return found


def tools() -> Iterator[str]:
    served = anyio.run(served_tools)
    # The latest tool to have described each parameter.
    described: dict[str, str] = {}
    yield "## Tools"
    yield "The tools that you declare are described in [tools.md](tools.md)."
    for name, (toolset, tool) in served.items():
        effect = (
            "read-only" if tool.read_only else "may change or delete files" if tool.destructive else "not read-only"
        )
        yield f"### `{name}`"
        yield f"{tool.description} (Toolset `{toolset}`; {effect}.)"
        rows, shared = [], dict[str, list[str]]()
        for parameter, schema in tool.schema["properties"].items():
            required = parameter in tool.schema.get("required", ())
            if not required and "description" not in schema and parameter in described:
                shared.setdefault(described[parameter], []).append(code(parameter))
                continue
            default = "required" if required else code(schema["default"]) if "default" in schema else ""
            meaning = schema.get("description") or (
                f"As in `{described[parameter]}`." if parameter in described else ""
            )
            rows.append((code(parameter), json_type(schema), default, meaning))
        described |= {key: name for key, schema in tool.schema["properties"].items() if "description" in schema}
        yield table(("Parameter", "Type", "Default", "Meaning"), rows)
        yield from (f"Also, as in `{other}`: {', '.join(names)}." for other, names in shared.items())


def json_type(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(map(code, schema["enum"]))
    kind = f"list of {schema['items']['type']}s" if schema["type"] == "array" else schema["type"]
    least, most = schema.get("minimum", schema.get("minItems")), schema.get("maximum", schema.get("maxItems"))
    return kind + ("" if least is None else f", from {least:,}") + ("" if most is None else f", up to {most:,}")


def commands(command: Any, name: str) -> Iterator[str]:
    arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
    words = [p.name.upper() + "..." * (p.nargs < 0) for p in arguments]
    usage = [word if p.required else f"[{word}]" for p, word in zip(arguments, words, strict=True)]
    yield f"### `{' '.join([name, *usage])}`"
    yield (command.help or "").strip()
    shown = [parameter for parameter in command.params if not getattr(parameter, "hidden", False)]
    yield table(("Option", "Default", "Meaning"), map(option_row, shown))
    for inner, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, f"{name} {inner}")


def option_row(parameter: Any) -> tuple[str, str, str]:
    if parameter.param_type_name == "argument":
        names = code(parameter.name.upper())
    else:
        value = parameter.metavar or placeholder(parameter.type_descriptor.annotation)
        names = code(", ".join(parameter.opts) + ("" if parameter.is_flag else f" {value}"))
    meaning = getattr(parameter, "help", None) or ""
    written = re.search(r"\[default: (.*)\]", meaning)
    default = written[1] if written else parameter.default
    absent = default is None or default is False or default == ""
    return names, "" if absent else code(str(default)), meaning.replace(written[0], "") if written else meaning


def placeholder(annotation: Any) -> str:
    if get_origin(annotation) is Literal:
        return "|".join(get_args(annotation))
    if inner := get_args(annotation):
        return placeholder(inner[0])
    return {int: "N", float: "N", Path: "PATH"}.get(annotation, "TEXT")


def settings(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from settings(value, f"{prefix}{name}.")
        else:
            yield code(prefix + name), code(value)


def comments_in(kind: type) -> dict[str, str]:
    """The comment above each of a class's fields."""
    fields = re.findall(r"^((?:    # .*\n)*)    (\w+)(?::| =) ", inspect.getsource(kind), re.MULTILINE)
    return {name: comment.replace("#", "") for comment, name in fields}


def tools_file() -> Iterator[str]:
    yield "## Tools file"
    yield "The keys of [`tools.yaml`](tools.md)."
    places = {"The file": ToolsFile, "`tools[]`": ToolEntry, "`args[]`": Argument, "`validation`": Validation}
    for place, section in (places | {"`validation.ARGUMENT`": ArgumentRule, "`security`": Security}).items():
        yield f"**{place}.** {section.__doc__}"
        rows = []
        for name, field in section.model_fields.items():
            plain = not field.default_factory and field.default not in (None, "", ())
            default = "required" if field.is_required() else code(field.default) if plain else ""
            rows.append((code(name), default, field.description or ""))
        yield table(("Key", "Default", "Meaning"), rows)


def answers() -> Iterator[str]:
    yield "## Meta"
    yield "The fields of an [answer's](asking.md#the-answer) `meta`."
    yield table(("Field", "Meaning"), ((code(name), meaning) for name, meaning in comments_in(Meta).items()))
    yield "## Flaws"
    yield "Why a run is not clean. `meta.flaws` lists each as `{kind, text}`, and the report ends with the texts."
    meanings = comments_in(FlawKind)
    rows = ((code(kind.value), str(exit_of(kind)), meanings[kind.name]) for kind in FlawKind)
    yield table(("Kind", "Exit", "Meaning"), rows)


def exit_of(kind: FlawKind) -> int:
    return EXIT_NOT_CLEAN if is_complete([flaw(kind, "")]) else EXIT_INCOMPLETE


def failures() -> Iterator[str]:
    yield "## Failures"
    yield "A pool is one model in one project. The code is given if no other key or model serves."
    rows = []
    for kind, policy in POLICIES.items():
        seconds = policy.seconds or 60 * policy.windows
        length = "until the reset" if kind is FailureKind.DAILY_QUOTA else f"for {duration(seconds)}"
        length = length.removesuffix(" 0 min")
        set_aside = f"The {policy.scope}, {'for good' if seconds > 365 * 86_400 else length}" if seconds else ""
        rows.append(
            (code(kind.value), set_aside, "yes" * policy.uses_quota, str(policy.tries or ""), code(policy.code))
        )
    yield table(("Failure", "Set aside", "Uses quota", "Tries", "Code"), rows)


def errors() -> Iterator[str]:
    source = "".join(path.read_text(encoding="utf-8") for path in Path(inspect.getfile(gembridge)).parent.rglob("*.py"))
    raising = r"(?:(?:Gembridge|Usage)Error|Unreadable|super\(\).__init__)\(\s*(?!.gembridge)|\bcode="
    codes = ", ".join(map(code, sorted({*re.findall(rf'(?:{raising})"([a-z_]+)",', source)})))
    yield "## Errors"
    yield f"An error's message says what happened, and its `fix` what to do. Codes are stable; they include {codes}."


def clients() -> Iterator[str]:
    yield "## Clients"
    known = known_clients({"HOME": "~", "XDG_CONFIG_HOME": "/APPS"}, "linux")
    rows = ((code(one.name), one.title, code(re.sub(r".*?(~|APPS)/", r"\1/", one.path.as_posix()))) for one in known)
    yield table(("`--write-client`", "Client", "File"), rows)
    yield (
        "`APPS` is `~/Library/Application Support` on macOS, `%APPDATA%` on Windows, and `~/.config` on Linux. "
        "`CLAUDE_CONFIG_DIR`, `CODEX_HOME` and `GEMINI_CLI_HOME` move their clients' files."
    )


def page() -> str:
    parts = [
        HEADING,
        *tools(),
        "## Commands",
        "Results go to stdout and progress to stderr. The exit status is 0 done, 1 failed, 2 usage or configuration, "
        "and 3 an answer that is not clean.",
        *commands(get_command(app), "gembridge"),
        "## Variables",
        table(("Variable", "Meaning"), ((code(name), meaning) for name, meaning in VARIABLES.items())),
        "## Settings",
        "The keys of `config.yaml`. [configuration.md](configuration.md) explains them.",
        table(("Key", "Default"), settings(Config().model_dump(mode="json"))),
        *tools_file(),
        *answers(),
        *failures(),
        *errors(),
        *clients(),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def main() -> None:
    wanted = page()
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(wanted, encoding="utf-8", newline="\n")
    elif changes := list(difflib.unified_diff(PAGE.read_text(encoding="utf-8").splitlines(), wanted.splitlines(), n=0)):
        sys.exit("\n".join([*changes[2:], "docs/reference.md is out of date. Run scripts/reference.py."]))


if __name__ == "__main__":
    main()
