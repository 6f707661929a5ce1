"""A command does not say what it changes, so the folder is copied before it runs, and compared after. It blocks."""

import json
import os
import stat
import subprocess
import sys
from contextlib import suppress
from dataclasses import astuple, replace
from pathlib import Path
from typing import NamedTuple

from gembridge.agent.undo.journal import Change, Journal, Version, is_same, journals
from gembridge.processes import without_secrets
from gembridge.sources.locate.walk import walk

# Of one folder, smallest files first.
MOST_COPIED_BYTES = 1 << 30
_SNAPSHOT, _ENDED = "snapshot.json", "server-ended"
# Its input ends when this process does, however that ends. Undo takes what changed after that for a later edit.
_WITNESS = "import sys; sys.stdin.read(); open(sys.argv[1], 'w')"
_IGNORED_FOLDER = Version("unread", "ignored folder")


class _Entry(NamedTuple):
    stamp: list[int]
    version: Version


class FolderSnapshot:
    """It holds what Git does not ignore, and ignored files such as `.env`, but not what is inside an ignored folder."""

    def __init__(self, journal: Journal, home: Path) -> None:
        self._journal = journal
        self._home = Path(os.path.realpath(home))
        self._entries: dict[str, _Entry] = {}
        self._witness: subprocess.Popen[bytes] | None = None
        self.is_watching = False

    def begin(self) -> None:
        if self.is_watching:
            return
        journal = self._journal
        journal.open()
        # What has changed since the last command is someone else's doing, or is in the journal already.
        self._entries = self._scan()
        saved = {name: (entry.stamp, astuple(entry.version)) for name, entry in self._entries.items()}
        (journal.place / _SNAPSHOT).write_text(json.dumps(saved), encoding="ascii")
        self._witness = self._witness or subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WITNESS, str(journal.place / _ENDED)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=without_secrets(os.environ),
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        self.is_watching = True

    def end(self, only: set[str] | None = None) -> None:
        """Enter what has changed since `begin`: all of it, or `only` these files with their new folders."""
        if not self.is_watching:
            return
        changes = self._compare()
        if only is not None:
            wanted = {*only, *(folder.as_posix() for name in only for folder in Path(name).parents)}
            changes = [change for change in changes if change.path in wanted]
        self._journal.record(changes)
        (self._journal.place / _SNAPSHOT).unlink()
        self.is_watching = False

    def close(self) -> None:
        if self._witness:
            with self._witness:
                self._witness.kill()

    def recover(self) -> None:
        """Finish the comparison of a turn whose server died. A later change can be named, but is never undone."""
        place = self._journal.place
        if not (place / _SNAPSHOT).exists():
            return
        # A torn one was still being written, so its command never ran.
        with suppress(ValueError):
            saved = json.loads((place / _SNAPSHOT).read_bytes())
            self._entries = {name: _Entry(stamp, Version(*version)) for name, (stamp, version) in saved.items()}
            ended_ns = (place / (_ENDED if (place / _ENDED).exists() else _SNAPSHOT)).stat().st_mtime_ns
            self._journal.record(
                replace(change, after=Version("unread", "unknown"))
                if (entry := self._entries.get(change.path)) and not change.is_folder and entry.stamp[0] > ended_ns
                else change
                for change in self._compare()
            )
        (place / _SNAPSHOT).unlink()

    def _compare(self) -> list[Change]:
        before, folder = self._entries, self._journal.folder
        began_ns = (self._journal.place / _SNAPSHOT).stat().st_mtime_ns
        now = self._entries = self._scan(beside=before)
        known, changes = {"", *(entry.version.digest for entry in before.values())}, []
        for name in sorted({*before, *now}):
            old, new = before.get(name), now.get(name)
            if not is_same(old and old.version, new and new.version):
                # Content that is older than the command, and that we have not seen, may exist nowhere else.
                arrived = new and new.version.digest not in known and new.stamp[1] < began_ns
                changes.append(Change(name, old and old.version, new and new.version, "arrived" if arrived else "seen"))
        others = (other for other in journals(self._home) if other.id != self._journal.id) if changes else ()
        theirs = {
            (other.folder / change.path, change.after.digest)
            for other in others
            if (other.place / "journal.jsonl").stat().st_mtime_ns >= began_ns
            for change in other.changes
            if change.after and change.how == "written"
        }
        return [
            change for change in changes if not (change.after and (folder / change.path, change.after.digest) in theirs)
        ]

    def _scan(self, beside: dict[str, _Entry] | None = None) -> dict[str, _Entry]:
        """With `beside`, the same files and the new ones: a command may have changed what Git ignores."""
        folder = self._journal.folder
        kept = {path.relative_to(folder).as_posix() for path in walk(folder) if not path.is_relative_to(self._home)}
        loose = {name for parent in ("", *kept) for name in _names_in(folder, parent)}
        if beside is None:
            names = kept | loose
            ignored = names - kept
        else:
            ignored = {name for name, entry in beside.items() if entry.version == _IGNORED_FOLDER}
            inside = tuple(f"{name}/" for name in ignored)
            names = {*beside, *(name for name in kept | loose if not name.startswith(inside))}
            # A new ignored folder is a cache or a build, and stays.
            names -= {name for name in loose - kept - beside.keys() if (folder / name).is_dir()}
        found, room = {}, MOST_COPIED_BYTES
        for name, status in sorted(_statuses(folder, names).items(), key=lambda item: item[1].st_size):
            stamp = [max(status.st_ctime_ns, status.st_mtime_ns), status.st_mtime_ns, status.st_size, status.st_mode]
            room -= status.st_size
            version: Version | None
            if stat.S_ISDIR(status.st_mode) and name in ignored:
                version = _IGNORED_FOLDER
            elif (known := self._entries.get(name)) and known.stamp == stamp and known.version != _IGNORED_FOLDER:
                version = known.version
            else:
                version = self._journal.version_of(name, keep=room > 0)
            if version:
                found[name] = _Entry(stamp, version)
        return found


def _names_in(folder: Path, parent: str) -> list[str]:
    with suppress(OSError):
        if not (folder / parent).is_symlink():
            return [f"{parent}/{name}".removeprefix("/") for name in os.listdir(folder / parent)]
    return []


def _statuses(folder: Path, names: set[str]) -> dict[str, os.stat_result]:
    found = {}
    for name in names:
        with suppress(OSError):
            found[name] = os.lstat(os.path.join(folder, name))
    return found
