"""Which of the paths that an `ask:` tool touches may be sent to Gemini. All of it blocks on the disk."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gembridge.errors import UsageError
from gembridge.screening.credentials import is_credential_file
from gembridge.sources.locate.globs import Glob
from gembridge.sources.locate.resolve import Source, resolve
from gembridge.sources.locate.roots import Roots, printable, real_path
from gembridge.sources.locate.walk import walk
from gembridge.user_tools.call import CommandCall


def sendable(call: CommandCall, names: Sequence[str], roots: Roots | None) -> list[Path]:
    """The real paths that a caller gave a command. Raises if one would let it read what must not be sent."""
    settings = call.host.settings
    private = [real_path(path) for path in (settings.home, settings.keys_file) if path]
    paths = []
    for name in names:
        given = call.tool.cwd / name
        real = real_path(given)
        if roots and not roots.holding(real):
            raise roots.refusal(name)
        if any(real.is_relative_to(path) or path.is_relative_to(real) for path in private):
            raise _withheld(name, "gembridge's own keys or state")
        if settings.config.screen_secrets and (found := _credential_file(given, real)):
            raise _withheld(name, f"the credential file {printable(found.name)}")
        paths.append(real)
    return list(dict.fromkeys(paths))


def fixed_sources(call: CommandCall, names: Sequence[str], roots: Roots, mixed: bool) -> tuple[list[Source], Roots]:
    """What the tools file names, and the roots widened by it. `mixed`: the caller's paths will be read with it."""
    cwd = real_path(call.tool.cwd)
    nearby = replace(roots, folders=(*roots.folders, cwd), images_anywhere=False)
    sources: list[Source] = []
    for name in names:
        # A name in the working directory could be a link that a repository planted, so it must meet the roots.
        near = Path(os.path.abspath(call.tool.cwd / name)).is_relative_to(os.path.abspath(call.tool.cwd))
        [source] = resolve([name], base=cwd, roots=nearby if near else None)
        if mixed and source.kind == "glob" and not roots.holding(source.place):
            # Allow only the matches. If the glob's folder became a root, a caller's link could lead into it.
            sources += resolve(list(map(str, Glob.parse(Path(source.name)).matches())), base=cwd, roots=None)
        else:
            sources.append(source)
    places = [source.place for source in sources if source.kind != "url"]
    return sources, replace(roots, folders=(*roots.folders, *places))


def _credential_file(given: Path, real: Path) -> Path | None:
    if not os.path.isdir(real):
        return next(filter(is_credential_file, (given, real)), None)
    return next(filter(is_credential_file, walk(real, ignored_too=True)), None)


def _withheld(name: str, what: str) -> UsageError:
    return UsageError(
        "credential_file",
        f"{printable(name)} would let the command read {what}, and its output goes to Gemini.",
        "Name other files, or a folder that holds no credentials.",
    )
