"""What lies in the sub-agent's folder. With a virtual environment in it, that is tens of thousands of files."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gembridge.agent.permissions import Permissions
from gembridge.sources.locate.exclusions import Exclusions
from gembridge.sources.locate.roots import real_path
from gembridge.sources.locate.walk import walk

# The CLI's search keeps out of these.
_UNSEARCHED = (".git", "node_modules")


@dataclass(frozen=True, kw_only=True)
class Scan:
    """Each name is relative to `folder`."""

    folder: Path
    names: list[str]
    # What may not be read. Where the relay drops search hits in the rest, only credential and private files.
    barred: list[Path]
    links: list[Path]
    exits: list[Path]  # Links to a folder that may not be read.


def scan(permissions: Permissions, folder: Path, endings: tuple[str, ...] = ("",)) -> Scan:
    """Ignored files count too. A file is judged only where some part of its path has one of the `endings`."""
    found = Scan(folder=folder, names=[], barred=[], links=[], exits=[])
    start, marks = len(os.path.join(folder, "")), [ending + os.sep for ending in endings]
    kept, exclusions = set() if permissions.relayed else set(walk(permissions.cwd, top=permissions.root)), Exclusions()
    for entry in entries_below(folder):
        name, path, is_link = entry.path[start:], Path(entry), entry.is_symlink()
        found.names.append(name)
        if is_link:
            found.links.append(Path(name))
            if os.path.isdir(entry) and permissions.against_reading(path):
                found.exits.append(Path(name))
        if entry.name in _UNSEARCHED and not entry.is_dir():
            continue
        if not any(mark in name.casefold() + os.sep for mark in marks):
            continue
        # Resolving a path is slow, and the walk has passed through no link.
        real = real_path(path) if is_link else path
        if (
            permissions.is_credential(path, real) or permissions.private.match(path, real)
            if permissions.relayed
            else path not in kept or permissions.withheld(path, real, exclusions)
        ):
            found.barred.append(Path(name))
    return found


def entries_below(folder: Path) -> Iterator[os.DirEntry[str]]:
    """Nearest first."""
    waiting = deque([str(folder)])
    while waiting:
        with suppress(OSError), os.scandir(waiting.popleft()) as entries:
            for entry in entries:
                yield entry
                if entry.name not in _UNSEARCHED and entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
