"""Where the Gemini CLI may not start at all, for what it would send without asking. It blocks."""

from pathlib import Path

from gembridge.agent.launch import Launch
from gembridge.agent.task import Session
from gembridge.errors import UsageError
from gembridge.foreign_json import section
from gembridge.settings import Settings
from gembridge.sources.locate.private import PrivatePatterns


def require_nothing_private(settings: Settings, session: Session, cwd: Path) -> None:
    patterns = PrivatePatterns.of(settings)
    if patterns.covers(cwd):
        fix = "Work in another folder, or ask with `investigate`, which can use a private provider."
        raise UsageError("private_file", "That folder is private, and the Gemini CLI sends to Google.", fix)
    # What its searches, commands and listings showed is not recorded, so any file of its folder may be in its history.
    is_older = bool(session.id) and session.private != list(settings.config.private)
    if patterns.match(*session.seen) or (is_older and patterns.is_or_holds(cwd)):
        message = "This session may have read a file that is now private, and each turn sends its history again."
        raise UsageError("private_file", message, "Leave out SESSION_ID to start again.")


def require_no_tree(launch: Launch) -> None:
    """For a folder with private files, where neither the relay nor a sandbox's settings can keep their names back."""
    if section(launch.cli_settings, "context").get("includeDirectoryTree") is not False:
        raise UsageError(
            "private_file",
            "The folder holds private files, and with a Google or Vertex sign-in the CLI would send their names.",
            f"Ask the user to set `context.includeDirectoryTree` to false in {launch.folder / 'settings.json'}.",
        )
