"""Where the Gemini CLI may not start at all, for what it would send without asking. It blocks."""

from pathlib import Path

from gembridge.agent.task import Session
from gembridge.errors import UsageError
from gembridge.settings import Settings
from gembridge.sources.locate.private import PrivatePatterns


def require_nothing_private(settings: Settings, session: Session, cwd: Path) -> None:
    patterns = PrivatePatterns.of(settings)
    if patterns.covers(cwd):
        fix = "Work in another folder, or ask with `investigate`, which can use a private provider."
        raise UsageError("private_file", "That folder is private, and the Gemini CLI sends to Google.", fix)
    if patterns.match(*session.seen):
        message = "This session has read a file that is now private, and each turn sends its history again."
        raise UsageError("private_file", message, "Leave out SESSION_ID to start again.")
