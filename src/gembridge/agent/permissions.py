"""What the sub-agent may do in a folder: the one description, which answers the warm CLI and writes a one-shot policy.

Each check returns the reason to refuse, or None.
"""

import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeAlias

from gembridge.agent import shell
from gembridge.errors import GembridgeError
from gembridge.screening import Screener
from gembridge.screening.credentials import is_credential_file, is_private_key
from gembridge.settings import Settings
from gembridge.settings.config import Approval
from gembridge.sources.locate.exclusions import EXCLUDED, Exclusions
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.protected import why_protected
from gembridge.sources.locate.roots import real_path
from gembridge.sources.locate.walk import is_ignored

Action: TypeAlias = Literal["look", "read", "search", "edit", "execute", "fetch"]

LISTING_TOOLS = ("glob", "list_directory")
# The CLI's tools. Any other is denied: plan mode, whose exit approves everything, and sub-agents, which we cannot see.
TOOLS: dict[Action, list[str]] = {
    "look": [
        *LISTING_TOOLS,
        *("update_topic", "write_todos", "activate_skill", "get_internal_docs"),
        *("list_background_processes", "read_background_output"),
    ],
    "read": ["read_file"],
    "search": ["grep_search"],
    "edit": ["write_file", "replace"],
    "execute": ["run_shell_command"],
    "fetch": ["web_fetch", "google_web_search"],
}

READ_ONLY = "approval `read_only` allows no changes."
NEEDS_ALL = "Commands and the web need approval `all`."
CREDENTIALS = "It holds credentials."
PRIVATE = "It is private."
HOLDS_PRIVATE = "The folder holds private files, so no command runs in it."
NO_LISTING = "The folder holds private files, so it cannot be listed."
OUTSIDE = "It lies outside cwd."
DECLINED = "The user said no to sending it."
IGNORED = "Git ignores it, so consent to the folder does not cover it."
# The CLI reads no larger file.
LARGEST_READ_BYTES = 20 << 20


@dataclass(frozen=True, kw_only=True)
class Permissions:
    settings: Settings
    cwd: Path
    approval: Approval
    # The root that holds `cwd`, from which Git's ignore rules count.
    root: Path | None = None
    # The commands that may run below `all`.
    commands: tuple[str, ...] = ()
    tools_files: tuple[Path, ...] = ()
    is_declined: Callable[[Path], bool] = lambda _path: False
    # Whether requests pass our relay. If not, nothing masks what is read.
    relayed: bool = True
    private: PrivatePatterns = field(default_factory=PrivatePatterns)
    # Whether `cwd` holds any such file. Nothing can be withheld from a command.
    holds_private: bool = False
    _has_secret: dict[tuple[Path, int, int], bool] = field(default_factory=dict, repr=False)

    def against(self, action: Action) -> str | None:
        """Whatever it is aimed at."""
        if action == "execute" and self.holds_private:
            return HOLDS_PRIVATE
        if action == "edit" and self.approval == "read_only":
            return READ_ONLY
        return NEEDS_ALL if action in ("execute", "fetch") and self.approval != "all" else None

    def against_reading(self, path: Path, written: Mapping[str, str] = {}) -> str | None:
        """A file that the session has `written` itself is its own, even where Git ignores it."""
        real = real_path(path)
        if reason := self.withheld(path, real, Exclusions()):
            return reason
        if not real.is_relative_to(self.cwd):
            return OUTSIDE
        return (
            IGNORED
            if str(real) not in written and os.path.exists(real) and is_ignored(real, self.cwd, self.root)
            else None
        )

    def against_writing(self, path: Path, written: Mapping[str, str] = {}) -> str | None:
        if reason := self.against("edit"):
            return reason
        if reason := why_protected(path, self.settings, self.tools_files):
            return f"It {reason}."
        # An edit shows the model the lines around it.
        return self.against_reading(path, written)

    def against_command(self, command: str, folder: str = "") -> str | None:
        """`folder` is where it would run."""
        if not (reason := self.against("execute")) or not self.commands:
            return reason
        if (names := shell.paths_in_listed(command, self.commands)) is None:
            return shell.rule_for(self.commands)
        for path in (self.cwd / folder / name for name in ["."] * bool(folder) + names):
            if why_protected(path, self.settings, self.tools_files) or self.against_reading(path):
                return f"The command names {path.name or path}, which is out of its reach."
        return None

    def withheld(self, path: Path, real: Path, exclusions: Exclusions) -> str | None:
        """Wherever it lies, and whatever Git makes of it."""
        if self.is_private(path):
            return PRIVATE
        if self.is_credential(path, real):
            return CREDENTIALS
        if self.is_declined(real):
            return DECLINED
        if exclusions.find(path) or exclusions.find(real):
            return f"It is {EXCLUDED}."
        return CREDENTIALS if not self.relayed and self._holds_secret(real) else None

    def is_private(self, path: Path) -> bool:
        return self.private.covers(path)

    @property
    def may_list(self) -> bool:
        """Only the relay can take private names out of a listing."""
        return self.relayed or not self.holds_private

    def is_credential(self, path: Path, real: Path) -> bool:
        if is_credential_file(path) or (real != path and is_credential_file(real)):
            return True
        return os.path.join(real, "").startswith(self._our_places) or is_private_key(small_file(real, 1 << 15))

    @cached_property
    def _our_places(self) -> tuple[str, ...]:
        places = (self.settings.home, self.settings.keys_file)
        return tuple(os.path.join(os.path.realpath(place), "") for place in places if place)

    def _holds_secret(self, real: Path) -> bool:
        try:
            status = real.stat()
        except OSError:
            return False
        key = (real, status.st_size, status.st_ctime_ns)
        if key not in self._has_secret:
            self._has_secret[key] = _has_secret(small_file(real, LARGEST_READ_BYTES), real.name, self.settings)
        return self._has_secret[key]


def _has_secret(data: bytes, name: str, settings: Settings) -> bool:
    """In the file as the CLI would send it: a PDF whole, and anything else as text."""
    screener = Screener.from_settings(settings)
    if data.startswith(b"%PDF-"):
        from gembridge.sources.documents import TextDocument
        from gembridge.sources.extract import clean_media
        from gembridge.sources.unreadable import Unreadable

        try:
            return any(isinstance(part, TextDocument) for part in clean_media(data, screener, settings.config.input))
        except (Unreadable, GembridgeError):
            return True
    # Without their NULs, the letters of UTF-16 read as they would in UTF-8.
    return screener.mask_text(data.replace(b"\0", b"").decode(errors="replace"), name)[1] > 0


def small_file(path: Path, most_bytes: int) -> bytes:
    """Nothing for a larger one, or for what is no ordinary file."""
    try:
        status = os.stat(path)
        return path.read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size < most_bytes else b""
    except (OSError, ValueError):
        return b""
