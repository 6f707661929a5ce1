"""What a glob matches."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import lru_cache
from pathlib import Path
from typing import Self

from gembridge.errors import UsageError
from gembridge.sources.locate.spelling import as_typed
from gembridge.sources.locate.walk import Entry, entries

_CHOICES = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_CHOICES = 256
# `fnmatch` takes quadratic time over some patterns.
_LONGEST_PART = 500


def has_wildcard(name: str) -> bool:
    return any(char in name for char in "*?[") or bool(_CHOICES.search(name))


@dataclass(frozen=True)
class Glob:
    folder: Path
    parts: tuple[str, ...]

    @classmethod
    def parse(cls, pattern: Path) -> Self:
        """Folders that exist are taken literally, so `app/[id]/*.tsx` means what it says."""
        folder = next((above for above in pattern.parents if os.path.isdir(above)), pattern.parent)
        return cls(folder, pattern.relative_to(folder).parts)

    @property
    def is_bare(self) -> bool:
        """Its last part, such as `*` or `*.*`, picks no kind of file, so it takes what the folder would."""
        return any(not choice.strip("*?.") for choice in choices(self.parts[-1]))

    def matches(self) -> Iterator[Path]:
        return (Path(entry.path) for entry, is_ignored in self.entries() if not is_ignored)

    def entries(self, top: Path | None = None) -> Iterator[Entry]:
        """A shell's matches, except that `**` gives only files, and ignored ones only if no other matches.

        What is marked as ignored is a match that was left out, or a folder that was not searched.
        """
        is_deep = "**" in self.parts
        if not is_deep:
            walked = entries(self.folder, ignored_too=not self.is_bare, depth=len(self.parts), top=top)
            yield from (one for one in walked if self._fits(one[0]))
            return
        found, ignored = False, []
        for entry, is_ignored in entries(self.folder, top=top):
            if is_ignored:
                ignored += [(entry, True)] if entry.is_dir(follow_symlinks=False) or self._fits(entry) else []
            elif self._is_match(entry):
                found = True
                yield entry, False
        if found or self.is_bare:
            yield from ignored
        else:
            yield from (one for one in entries(self.folder, ignored_too=True) if self._is_match(one[0]))

    def _is_match(self, entry: os.DirEntry[str]) -> bool:
        return self._fits(entry) and not os.path.isdir(entry)

    def holds(self, path: Path) -> bool:
        """Whether a path, which need not exist, is a match or lies in one."""
        return any(self._fits(one) for one in (path, *path.parents) if self.folder in one.parents)

    def _fits(self, entry: os.PathLike[str]) -> bool:
        names = os.fspath(entry)[len(str(self.folder)) :].lstrip(os.sep).split(os.sep)
        # How many names the parts so far may have taken.
        taken = {0}
        for part in self.parts:
            if part == "**":
                taken = set(range(min(taken), len(names) + 1))
            else:
                taken = {count + 1 for count in taken if count < len(names) and _name_fits(names[count], part)}
            if not taken:
                return False
        return len(names) in taken


def _name_fits(name: str, part: str) -> bool:
    if name == part or any(fnmatch(name, choice) for choice in choices(part)):
        return True
    return not (name + part).isascii() and any(fnmatch(as_typed(name), as_typed(choice)) for choice in choices(part))


@lru_cache(maxsize=64)
def choices(part: str) -> list[str]:
    """`*.{ts,tsx}` as `*.ts` and `*.tsx`."""
    spelt = [""]
    for index, piece in enumerate(_CHOICES.split(part)):
        endings = piece.split(",") if index % 2 else [piece]
        spelt = [start + ending for start in spelt for ending in endings]
        if len(spelt) > _MOST_CHOICES or len(part) > _LONGEST_PART:
            raise UsageError("bad_path", "A glob is too long, or has too many choices.", "Write it as several globs.")
    return spelt
