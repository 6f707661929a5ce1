"""`.geminiignore` and `.aiexclude`: what their author wants kept from Gemini, however it is named."""

import os
import unicodedata
from contextlib import suppress
from pathlib import Path

from gembridge.errors import UsageError
from gembridge.sources.locate.files import content_of
from gembridge.sources.locate.globs import choices
from gembridge.sources.locate.patterns import Patterns, Rules, leaves_out, lines_of
from gembridge.sources.locate.walk import require_utf8

EXCLUDED = "listed in .geminiignore or .aiexclude"
RULE_FILES = (".geminiignore", ".aiexclude")


class Exclusions:
    """Each folder is judged once, so make a new one for each listing.

    The rules are kept apart from git's, or a `!name` in them would bring back a file that git ignores.
    """

    def __init__(self) -> None:
        self._rules: dict[str, tuple[Rules, ...]] = {}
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

    def _drops(self, folder: str, name: str) -> bool:
        if not any(self.rules_over(folder)):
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
        path = slashed(os.path.join(folder, name))
        return any(leaves_out(rules, path, is_folder) for rules in self.rules_over(folder))

    def rules_over(self, folder: str) -> tuple[Rules, ...]:
        """For each of the `RULE_FILES`, those in an absolute folder and above it. They match `slashed` paths."""
        if folder not in self._rules:
            above = os.path.dirname(folder)
            inherited = self.rules_over(above) if above != folder else ((),) * len(RULE_FILES)
            files = (os.path.join(folder, name) for name in RULE_FILES)
            self._rules[folder] = tuple(
                rules_in(content_of(file), file) + rules for file, rules in zip(files, inherited, strict=True)
            )
        return self._rules[folder]


def rules_in(data: bytes, file: str) -> Rules:
    """As in a glob, `*.{csv,sql}` stands for both: reading a rule too widely sends nothing by mistake."""
    if not data:
        return ()
    require_utf8(data, file)
    lines = []
    for line in (unicodedata.normalize("NFC", line.decode()) for line in lines_of(data)):
        lines.append(line)
        with suppress(UsageError):
            lines += choices(line) if "{" in line else []
    return ((len(slashed(os.path.join(os.path.dirname(file), ""))), Patterns(map(str.encode, lines))),)


def slashed(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace(os.sep, "/"))


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
