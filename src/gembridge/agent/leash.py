"""What the sub-agent may do in a folder. Each check returns the reason to refuse, or None."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from gembridge.settings import Settings
from gembridge.settings.config import Approval
from gembridge.sources.credentials import is_credential_file, is_private_key
from gembridge.sources.protected import why_protected

READ_ONLY = "approval `read_only` allows no changes."
NEEDS_ALL = "Commands and the web need approval `all`."
CREDENTIALS = "It holds credentials."
OUTSIDE = "It lies outside cwd."


@dataclass(frozen=True)
class Leash:
    settings: Settings
    cwd: Path
    approval: Approval
    tools_files: tuple[Path, ...] = ()

    def against_reading(self, path: Path) -> str | None:
        real = Path(os.path.realpath(path))
        ours = (self.settings.home, self.settings.keys_file)
        if is_credential_file(path) or is_credential_file(real) or _holds_private_key(real):
            return CREDENTIALS
        if any(place and real.is_relative_to(os.path.realpath(place)) for place in ours):
            return CREDENTIALS
        return None if real.is_relative_to(self.cwd) else OUTSIDE

    def against_writing(self, path: Path) -> str | None:
        if self.approval == "read_only":
            return READ_ONLY
        if reason := why_protected(path, self.settings, self.tools_files):
            return f"It {reason}."
        # An edit shows the model the lines around it.
        return self.against_reading(path)

    def against_commands(self) -> str | None:
        return None if self.approval == "all" else NEEDS_ALL


def entries(folder: Path, *, ignored: bool) -> Iterator[Path]:
    """What lies under `folder`, without following links. The CLI itself keeps out of the two that are skipped."""
    import ignore
    from ignore.overrides import OverrideBuilder

    skipped = OverrideBuilder(folder).add("!.git").add("!node_modules").build()
    builder = ignore.WalkBuilder(folder).hidden(False).ignore(False).overrides(skipped)
    walk = builder.git_ignore(not ignored).git_exclude(not ignored).git_global(False).build()
    while True:
        try:
            entry = next(walk)
        except StopIteration:
            return
        except (ignore.Error, ignore.IOError):
            continue
        if entry.depth():
            yield entry.path()


def snapshot(folder: Path) -> dict[Path, tuple[int, int]]:
    """Enough about each file to tell later which ones a command changed."""
    found = {}
    for path in entries(folder, ignored=False):
        try:
            status = path.lstat()
        except OSError:
            continue
        if not stat.S_ISDIR(status.st_mode):
            found[path] = (status.st_mtime_ns, status.st_size)
    return found


def _holds_private_key(path: Path) -> bool:
    try:
        return path.is_file() and path.stat().st_size < 1 << 15 and is_private_key(path.read_bytes())
    except OSError:
        return False
