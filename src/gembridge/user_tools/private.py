"""Which calls of a tool would let its program read private files. All of it blocks on the disk."""

import os
import re
from collections.abc import Iterable

from gembridge.errors import UsageError
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.user_tools.call import CommandCall
from gembridge.user_tools.paths import candidate_paths
from gembridge.user_tools.values import texts

# What programs put around a file's name: `git show HEAD:a.csv`, `curl -d @a.csv`, `sh -c "cat a.csv"`.
_AROUND = re.compile(r"""[:=@,;|<>'"\s]""")


def reads_private(call: CommandCall) -> bool:
    """By any word of its command line, whoever wrote that, or by the folder that it runs in."""
    patterns = PrivatePatterns.of(call.host.settings)
    return patterns.covers(call.tool.cwd) or _names_private(call, patterns, call.argv[1:])


def refuse_private_arguments(call: CommandCall) -> None:
    """For an agent's call of a plain command, whose output goes to that agent."""
    tool, patterns = call.tool, PrivatePatterns.of(call.host.settings)
    for parameter in tool.parameters if patterns else ():
        value = call.values.get(parameter.name, parameter.default)
        is_chosen = value != parameter.default and tool.may_name_a_file(parameter)
        if is_chosen and value is not None and _names_private(call, patterns, texts(value)):
            raise UsageError(
                "private_file",
                f"`{parameter.name}` is or holds a private file, and this tool's output goes to the agent.",
                "Name other files, or ask with `investigate`, which sends them only to a private provider.",
            )


def _names_private(call: CommandCall, patterns: PrivatePatterns, words: Iterable[str]) -> bool:
    """A file that is gone from the folder may be in its history, so a name alone counts too."""
    names = {name for word in words if patterns for name in candidate_paths(word)}
    parts = {part for name in names for part in _AROUND.split(name) if part}
    checks = ((patterns.covers, parts), (patterns.is_or_holds, names))
    return any(check(call.tool.cwd / os.path.expanduser(name)) for check, some in checks for name in some)
