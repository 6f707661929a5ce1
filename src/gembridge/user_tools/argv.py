"""From values to the words of a command line."""

from collections.abc import Mapping
from pathlib import Path

from gembridge.processes import find_program
from gembridge.user_tools.tool import DeclaredTool, Parameter, Value
from gembridge.user_tools.values import BadArgument, texts

NEVER_SPLIT = "`command` is one program, and is never split. Move the words after it to `static_flags`."


def is_several_words(command: str, env: Mapping[str, str], cwd: Path) -> bool:
    """Not a missing program whose path has a space in it."""
    first, *rest = command.split() or [""]
    is_bare = not any(mark in first for mark in "/\\")
    return bool(rest and not find_program(command, env, cwd) and (is_bare or find_program(first, env, cwd)))


def build_argv(tool: DeclaredTool, values: Mapping[str, Value]) -> tuple[str, ...]:
    passed = (parameter for parameter in tool.parameters if parameter.on_command_line and parameter.name in values)
    return (*tool.command, *(word for parameter in passed for word in _words(parameter, values[parameter.name])))


def _words(parameter: Parameter, value: Value) -> list[str]:
    flag = parameter.flag
    if value is False:
        return []
    if flag and flag.endswith("="):
        return [flag + text for text in texts(value)]
    if flag:
        return [flag] if value is True else [word for text in texts(value) for word in (flag, text)]
    # Putting `--` before the value would not help: programs such as find and echo do not honour it.
    if any(text.startswith("-") for text in texts(value)) and not parameter.allow_options:
        fix = "Write a file's name as ./-name. To permit options, the tools file must set `allow_options: true`."
        raise BadArgument(parameter.name, "starts with '-', so the command would read it as an option", fix)
    return list(texts(value))
