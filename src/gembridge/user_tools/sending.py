"""Which of the paths that an `ask:` tool touches may be sent to Gemini. All of it blocks on the disk."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from gembridge.errors import UsageError
from gembridge.screening.credentials import is_credential_file
from gembridge.sources.locate.globs import Glob
from gembridge.sources.locate.resolve import Source, resolve
from gembridge.sources.locate.roots import Roots, real_path
from gembridge.sources.locate.walk import is_ignored, walk
from gembridge.sources.printable import printable
from gembridge.user_tools.call import CommandCall, dotenv_variables

# Masking `true` or `8000` would garble the output, and hide nothing.
_SHORTEST_MASKED = 6


def sendable(call: CommandCall, names: Sequence[str], roots: Roots | None) -> tuple[list[Path], tuple[str, ...]]:
    """The real paths that a caller gave a command, and the values to mask in what it prints.

    Raises if one would let it read what must not be sent.
    """
    settings = call.host.settings
    private = [real_path(path) for path in (settings.home, settings.keys_file) if path]
    paths, dotenvs, cwd = [], list[Path](), real_path(call.tool.cwd)
    for name in names:
        given = call.tool.cwd / name
        real = real_path(given)
        if roots and not roots.holding(real):
            raise roots.refusal(name)
        if any(real.is_relative_to(path) or path.is_relative_to(real) for path in private):
            raise _withheld(name, "gembridge's own keys or state")
        top = cwd if real.is_relative_to(cwd) else None
        for found in _credential_files(given, real) if settings.config.screen_secrets else ():
            # Nearly every project ignores some. The command could read those of its own folder with no argument too.
            is_tolerated = _is_dotenv(found) or real == cwd
            if not (is_tolerated and os.path.isdir(real) and is_ignored(found, real, top)):
                raise _withheld(name, f"the credential file {printable(found.name)}")
            dotenvs += [found] if _is_dotenv(found) else []
        paths.append(real)
    values = (value for _, value in dotenv_variables(dotenvs) if len(value) >= _SHORTEST_MASKED)
    return list(dict.fromkeys(paths)), tuple(values)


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


def _credential_files(given: Path, real: Path) -> Iterator[Path]:
    return filter(is_credential_file, walk(real, ignored_too=True) if os.path.isdir(real) else (given, real))


def _is_dotenv(path: Path) -> bool:
    return path.name.lower().startswith(".env") or path.name.lower().endswith(".env")


def _withheld(name: str, what: str) -> UsageError:
    return UsageError(
        "credential_file",
        f"{printable(name)} would let the command read {what}, and its output goes to the model.",
        "Name other files, or a folder that holds no credentials.",
    )
