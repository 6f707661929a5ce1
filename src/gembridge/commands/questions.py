"""What an `ask:` tool reads, and which part of that the caller chose rather than the file."""

import itertools
import os
from dataclasses import dataclass

from gembridge.commands.call import Call
from gembridge.commands.paths import readings
from gembridge.commands.tool import placeholders
from gembridge.commands.values import fill, texts


@dataclass(frozen=True)
class Reading:
    question: str
    # Written in the trusted file, which is the consent for them.
    fixed: tuple[str, ...] = ()
    # Chosen by the caller: for `paths`, what to read; for a command, the paths among its arguments.
    supplied: tuple[str, ...] = ()


def reading(call: Call) -> Reading:
    """Blocks on the disk."""
    tool, values = call.tool, call.values
    question = fill(tool.ask or "", values)
    chosen = [
        parameter
        for parameter in tool.parameters
        if tool.may_name_a_file(parameter) and values.get(parameter.name, parameter.default) != parameter.default
    ]
    if tool.command:
        found = [
            path
            for parameter in chosen
            for text in texts(values[parameter.name])
            for path in readings(text)
            if (parameter.is_path and path == text) or os.path.lexists(tool.cwd / path)
        ]
        return Reading(question, supplied=tuple(dict.fromkeys(found)))
    fixed: list[str] = []
    supplied: list[str] = []
    for template in tool.paths:
        names = list(dict.fromkeys(placeholders(template)))
        # A path is left out when an optional argument of it is absent, and repeated for each item of an array.
        for combination in itertools.product(*(texts(values.get(name, ())) for name in names)):
            path = fill(template, dict(zip(names, combination, strict=True)))
            (supplied if any(parameter.name in names for parameter in chosen) else fixed).append(path)
    return Reading(question, tuple(fixed), tuple(supplied))
