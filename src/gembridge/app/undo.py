"""Undo a turn of the `gemini` tool."""

from dataclasses import dataclass
from pathlib import Path

from gembridge.agent.undo.journal import Journal, journals
from gembridge.agent.undo.restore import Undone, restore
from gembridge.agent.undo.snapshot import FolderSnapshot
from gembridge.errors import GembridgeError, UsageError
from gembridge.settings import Settings
from gembridge.sources.locate.allowed import is_too_wide
from gembridge.sources.locate.roots import real_path
from gembridge.sources.printable import printable


@dataclass(frozen=True)
class UndoneTurn:
    journal: Journal
    files: Undone


def turns_here(settings: Settings) -> list[Journal]:
    """Newest first, those that ran in the working directory, in a folder of it, or in one that holds it."""
    here = real_path(settings.cwd)

    def is_near(folder: Path) -> bool:
        return here.is_relative_to(folder) or (folder.is_relative_to(here) and not is_too_wide(here, settings))

    return [journal for journal in journals(settings.home) if is_near(journal.folder)]


def undo(settings: Settings, name: str | None) -> UndoneTurn:
    """The latest turn that changed something and has not been undone: here, or of those with this id or session."""
    named = [one for one in journals(settings.home) if name in (one.id, one.header.session_id)] if name else []
    for found in (one for one in (named if name else turns_here(settings)) if not one.is_undone):
        try:
            if not found.try_lock():
                fix = f"Wait for it, or stop it with `gembridge jobs cancel {found.id}`."
                raise GembridgeError("turn_running", f"Turn {found.id} is still running.", fix)
            # Load the journal again: with the lock held, no turn can add to it.
            if journal := Journal.load(found.place):
                FolderSnapshot(journal, settings.home).recover()
                if journal.steps():
                    return UndoneTurn(journal, restore(journal))
        except OSError as error:
            message = f"Cannot undo turn {found.id}: {error.strerror}."
            raise GembridgeError("undo_failed", message, "Check the free space, and try again.") from error
        finally:
            found.release()
    which = f"named {printable(name[:80])}" if name else f"in {printable(settings.cwd)}"
    fix = (
        f"`gembridge undo --list` shows the turns here. They are kept for {settings.config.retention.job_days:g} days."
    )
    raise UsageError("nothing_to_undo", f"No turn {which} has changes left to undo.", fix)
