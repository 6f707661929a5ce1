"""`.geminiignore` and `.aiexclude`: what their author wants kept from Gemini, however it is named."""

import os
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias

from gembridge.errors import UsageError
from gembridge.sources.locate.files import content_of
from gembridge.sources.locate.globs import choices
from gembridge.sources.locate.patterns import Patterns, Rules, leaves_out, lines_of
from gembridge.sources.locate.walk import require_utf8

EXCLUDED = "listed in .geminiignore or .aiexclude"
RULE_FILES = (".geminiignore", ".aiexclude")
# The path and content of each, the outermost first.
RuleFiles: TypeAlias = tuple[tuple[str, bytes], ...]


class Exclusions:
    """Each folder is judged once, so make a new one for each listing.

    The rules are kept apart from git's, or a `!name` in them would bring back a file that git ignores.
    """

    def __init__(self) -> None:
        self._files: dict[str, RuleFiles] = {}
        self._dropped: dict[str, dict[str, bool]] = {}
        self._folders: dict[str, str | None] = {}

    def find(self, path: Path | str) -> str | None:
        """The path itself if it is excluded, or else the outermost excluded folder that holds it."""
        return self.find_absolute(os.path.abspath(path))

    def find_absolute(self, path: str) -> str | None:
        folder, _, name = path.rpartition(os.sep)
        if os.sep not in folder:
            folder, name = os.path.split(path)
        if not name:
            return None
        if folder not in self._folders:
            self._folders[folder] = self.find_absolute(folder)
        return self._folders[folder] or (path if self._drops(folder, name) else None)

    def lists(self, file: Path) -> bool:
        """Whether a file is excluded. Neither it nor its folders need exist any more."""
        folders = (folder for folder in file.parents if folder.name)
        return bool(self.find(file)) or any(self._lists(str(one.parent), one.name, True) for one in folders)

    def _drops(self, folder: str, name: str) -> bool:
        if not self.files_over(folder):
            return False
        if folder not in self._dropped:
            dropped = self._dropped[folder] = {}
            # By the names on disk, since a file system that ignores case would open one however it is spelt.
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    is_dropped = self._lists(folder, entry.name, entry.is_dir(follow_symlinks=False))
                    dropped[_folded(entry.name)] = is_dropped or dropped.get(_folded(entry.name), False)
        known = self._dropped[folder].get(_folded(name))
        return self._lists(folder, name, os.path.isdir(os.path.join(folder, name))) if known is None else known

    def _lists(self, folder: str, name: str, is_folder: bool) -> bool:
        return _is_listed(self.files_over(folder), os.path.join(folder, name), is_folder)

    def files_over(self, folder: str) -> RuleFiles:
        """Those in an absolute folder and above it."""
        if folder not in self._files:
            above = os.path.dirname(folder)
            own = ((file, content_of(file)) for file in (os.path.join(folder, name) for name in RULE_FILES))
            self._files[folder] = (
                *(self.files_over(above) if above != folder else ()),
                *(one for one in own if one[1]),
            )
        return self._files[folder]


def outermost_excluded(files: RuleFiles, archive: str, member: str) -> str | None:
    """A member's path, or that of a folder above it, if the rules would exclude it were the archive a folder."""
    names = member.split("/") if files else []
    paths = ("/".join(names[:depth]) for depth in range(1, len(names) + 1))
    return next((path for path in paths if _is_listed(files, f"{archive}/{path}", path != member)), None)


def _is_listed(files: RuleFiles, path: str, is_folder: bool) -> bool:
    return any(leaves_out(rules, _slashed(path), is_folder) for rules in _rules_of(files))


@lru_cache(maxsize=64)
def _rules_of(files: RuleFiles) -> list[Rules]:
    """Each of the `RULE_FILES` by itself, so that one cannot bring back what the other leaves out."""
    return [tuple(_parsed(*file) for file in reversed(files) if file[0].endswith(name)) for name in RULE_FILES]


@lru_cache(maxsize=64)
def _parsed(file: str, data: bytes) -> tuple[int, Patterns]:
    """As in a glob, `*.{csv,sql}` stands for both: reading a rule too widely sends nothing by mistake."""
    require_utf8(data, file)
    lines = []
    for line in (unicodedata.normalize("NFC", line.decode()) for line in lines_of(data)):
        lines.append(line)
        with suppress(UsageError):
            lines += choices(line) if "{" in line else []
    return len(_slashed(os.path.join(os.path.dirname(file), ""))), Patterns(map(str.encode, lines))


def _slashed(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace(os.sep, "/"))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
