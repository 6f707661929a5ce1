"""What git's rules left out of a source: counted, and a loss where the person would expect it to be in."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gembridge.progress import counted
from gembridge.screening.credentials import is_credential_file
from gembridge.sources.locate.found import Found
from gembridge.sources.locate.order import natural, rotated_logs

_NAMED = 3
# A file manager's own, which can outweigh a small folder's files.
LITTER = (".DS_Store", "Thumbs.db", "desktop.ini")


@dataclass
class Ignored:
    """For one source."""

    place: Found
    entries: list[os.DirEntry[str]] = field(default_factory=list)
    # The folders that the source names, and not merely passes through.
    named_folders: set[str] = field(default_factory=set)
    gave_files: bool = False

    def summary(self, found: Mapping[str, Found], named_too: set[str]) -> Found | None:
        """`named_too` holds the paths that the call's sources read, or that an earlier summary has counted."""
        left_out = [entry for entry in self.entries if entry.path not in found and entry.path not in named_too]
        if not left_out:
            return None
        named_too.update(entry.path for entry in left_out)
        files = [entry for entry in left_out if not entry.is_dir(follow_symlinks=False)]
        missed = self._missed(files, found)
        folders = {entry.path for entry in left_out} - {entry.path for entry in files}
        paths = sorted(
            (entry.path for entry in left_out), key=lambda one: (one not in missed, one in folders, natural(one))
        )
        names = [self._label(path) + ("/" if path in folders else "") for path in paths[:_NAMED]]
        amounts = [counted(count, noun) for count, noun in ((len(files), "file"), (len(folders), "folder")) if count]
        examples = ", ".join(names) + (", …" if len(paths) > _NAMED else "")
        return Found(
            self.place.real,
            self.place.anchor,
            "walked",
            problem=f"git ignores {' and '.join(amounts)} ({examples}): name them by path or glob to include them",
            lost=bool(missed) or not self.gave_files,
            source=self.place.source,
            ignored=len(left_out),
            examples=tuple(paths[:_NAMED]),
        )

    def _label(self, path: str) -> str:
        return Found(path, self.place.anchor, "walked").label

    def _missed(self, files: list[os.DirEntry[str]], found: Mapping[str, Found]) -> set[str]:
        """The parts of a log whose other parts are read, and files that outweigh the rest of a named folder."""
        ignored: dict[str, dict[str, os.DirEntry[str]]] = defaultdict(dict)
        for entry in files:
            if entry.name not in LITTER:
                ignored[os.path.dirname(entry.path)][entry.name] = entry
        kept: dict[str, dict[str, int]] = defaultdict(dict)
        for path, file in found.items() if ignored else ():
            folder, _, name = path.rpartition(os.sep)
            if folder in ignored and not file.problem:
                kept[folder][name] = file.size
        missed = set()
        for folder, entries in ignored.items():
            for parts in rotated_logs([*entries, *kept[folder]]).values():
                if not kept[folder].keys().isdisjoint(parts):
                    missed |= {entries[name].path for name in parts if name in entries}
            if folder in self.named_folders:
                sizes = {entry.path: _size(entry) for entry in entries.values()}
                if sum(sizes.values()) > sum(kept[folder].values()):
                    missed.add(max(sizes, key=sizes.__getitem__))
        return missed


def _size(entry: os.DirEntry[str]) -> int:
    """A credential file would be withheld in any case."""
    with suppress(OSError):
        if entry.is_file(follow_symlinks=False) and not is_credential_file(Path(entry)):
            return entry.stat().st_size
    return 0
