"""`private`: the patterns of the files that only a private provider may see. In doubt, a path matches."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Self

from gembridge.settings import Settings
from gembridge.sources.locate.globs import choices
from gembridge.sources.locate.patterns import Patterns

_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class PrivatePatterns:
    """Each is a gitignore pattern that may begin at any depth of a path, whatever the case of its letters."""

    patterns: tuple[str, ...] = ()
    # Real paths, each with another path that leads to it through a link.
    links: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, settings: Settings) -> Self:
        patterns = tuple(one for line in settings.config.private for one in _spellings(line, settings.user_home))
        if not patterns:
            return cls()
        # A shell remembers the link by which its folder was entered, and a pattern may itself name a link.
        fixed = ("/".join(takewhile(lambda name: not _WILDCARD.search(name), one.split("/"))) for one in patterns)
        named = [base / start for start in fixed for base in (settings.cwd, settings.project_dir)]
        return cls(patterns).through([settings.environ.get("PWD", ""), *map(str, named)])

    def through(self, paths: Iterable[str]) -> Self:
        """What lies at or below these absolute paths is then also known by them, wherever their links lead."""
        pairs = ((os.path.realpath(one), os.path.normpath(one)) for one in paths if os.path.isabs(one))
        return replace(self, links=tuple(dict.fromkeys([*self.links, *(two for two in pairs if two[0] != two[1])])))

    def __bool__(self) -> bool:
        return bool(self.patterns)

    def names_of(self, path: str) -> list[str]:
        """The path, and what it is called through the known links."""
        inside = ((real, link) for real, link in self.links if f"{path}{os.sep}".startswith(os.path.join(real, "")))
        return [path, *(link + path[len(real) :] for real, link in inside)]

    def match(self, *paths: str | Path, is_folder: bool = False) -> bool:
        """Whether any of them is private, or lies in a private folder. The disk is not looked at."""
        names = (_folded(name) for path in paths if self and path for name in self.names_of(str(path)))
        return any(_matches(self.patterns, name, is_folder) for name in names)

    def covers(self, path: Path) -> bool:
        """By its own name or its target's. For a folder, whether all in it is private. It blocks."""
        if not self:
            return False
        names = (os.path.abspath(path), os.path.realpath(path))
        # The pattern `customers/**` does not match that folder itself.
        return self.match(*(os.path.join(name, "\1") for name in names) if os.path.isdir(path) else names)

    def is_or_holds(self, path: Path) -> bool:
        """Ignored files count, and so does what links lead to. It blocks."""
        if not self or self.covers(path):
            return bool(self)
        waiting, entered = [os.path.abspath(path)], set[str]()
        while waiting:
            if (real := os.path.realpath(folder := waiting.pop())) in entered:
                continue
            entered.add(real)
            for entry in _entries(folder):
                target = os.path.realpath(entry) if entry.is_symlink() else os.path.join(real, entry.name)
                if os.path.isdir(entry):
                    waiting += [entry.path] * (entry.name != ".git")
                elif self.match(*{entry.path, target}):
                    return True
        return False


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (OSError, ValueError):
        return []


def _spellings(written: str, user_home: Path) -> Iterator[str]:
    """People also write `./data`, `~/clients`, `*.{csv,xlsx}` and Windows's separators."""
    line = written.strip()
    sign, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
    for one in dict.fromkeys([pattern, pattern.replace("\\", "/"), *(choices(pattern) if "{" in pattern else ())]):
        whole = user_home.as_posix() + one[1:] if one.startswith("~/") else one
        yield sign + re.sub(r"^(?:\.\.?/)+", "", whole)


def _folded(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path.replace("\\", "/")).casefold()).lstrip("/")


def _matches(patterns: tuple[str, ...], path: str, is_folder: bool) -> bool:
    folder = path.rpartition("/")[0]
    return bool(folder and _is_private_folder(patterns, folder)) or bool(_compiled(patterns).verdict(path, is_folder))


@lru_cache(maxsize=4096)
def _is_private_folder(patterns: tuple[str, ...], folder: str) -> bool:
    names = folder.split("/")
    return any(_compiled(patterns).verdict("/".join(names[:depth]), True) for depth in range(1, len(names) + 1))


@lru_cache(maxsize=8)
def _compiled(patterns: tuple[str, ...]) -> Patterns:
    lines = (("!" * one.startswith("!"), one.removeprefix("!").lstrip("/")) for one in patterns)
    return Patterns(os.fsencode(f"{sign}**/{unicodedata.normalize('NFC', one).casefold()}") for sign, one in lines)
