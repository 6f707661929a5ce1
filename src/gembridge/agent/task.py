"""What the sub-agent is asked to do, and what is remembered between its turns."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, get_args

from gembridge.errors import UsageError
from gembridge.settings.config import Approval, provider_of
from gembridge.sources.locate.roots import Roots

MAX_TIMEOUT_SECONDS = 3600
# The CLI cuts its input at 8 MiB without failing, and hands a sandbox its prompt as one argument.
MAX_PROMPT_BYTES = 7 << 20
MAX_SANDBOX_PROMPT_BYTES = 100_000

# The CLI takes `latest` and small numbers to mean some session that it has, which could be anybody's.
_SESSION_ID = re.compile(r"(?!latest$|\d+$)[a-z0-9][\w-]{0,127}", re.ASCII | re.IGNORECASE)
_MODEL = re.compile(r"[A-Za-z0-9][\w./:@-]{0,199}", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class Task:
    prompt: str
    roots: Roots
    cwd: Path | None = None
    session_id: str | None = None
    approval: Approval | None = None
    sandbox: bool = False
    model: str | None = None
    timeout_seconds: float | None = None
    max_requests: int | None = None
    keep_events: bool = False

    def __post_init__(self) -> None:
        if self.session_id is not None and not is_session_id(self.session_id):
            raise UsageError(
                "invalid_session",
                f"{self.session_id[:80]!r} is not a session id.",
                "Pass the SESSION_ID of an earlier result, or leave it out to start a new session.",
            )
        if self.model is not None:
            check_model(self.model)


@dataclass(frozen=True, kw_only=True)
class Session:
    id: str | None  # None until the CLI has named it.
    cwd: Path
    sandbox: bool = False
    model: str | None = None
    # Tells a warm process that another one has added to the history that it holds.
    turns: int = 0
    # The most that a turn of it has had, which is what a call that names none gets.
    approval: Approval | None = None
    # By path, a digest of what it last read or wrote there, and of what it wrote.
    seen: dict[str, str] = field(default_factory=dict)
    written: dict[str, str] = field(default_factory=dict)
    # Digests of the lines that are secret only by their place in a file.
    secret_lines: list[str] = field(default_factory=list)
    # The `private` patterns that its latest turn was held to.
    private: list[str] = field(default_factory=list)


class SessionBook(Protocol):
    async def find(self, session_id: str) -> Session | None: ...

    async def save(self, session: Session) -> None: ...


def is_session_id(text: str) -> bool:
    return bool(_SESSION_ID.fullmatch(text))


def check_model(name: str) -> None:
    if provider_of(name.removeprefix("models/")):
        message = f"The Gemini CLI takes only Gemini's models, and {name[:80]!r} is not one."
        raise UsageError("invalid_argument", message, "Name one, such as `flash`, or ask with `investigate`.")
    if not _MODEL.fullmatch(name):
        raise UsageError(
            "invalid_argument", f"{name[:80]!r} is not a model's name.", "Name one, such as `flash`, or leave it out."
        )


def rank(approval: Approval) -> int:
    return get_args(Approval).index(approval)


def granted(asked: Approval | None, ceiling: Approval) -> Approval:
    if asked and rank(asked) > rank(ceiling):
        raise UsageError(
            "approval_not_allowed",
            f"approval `{asked}` is more than this server allows, which is `{ceiling}`.",
            f"Ask for less, or ask the user to set `agent: {{approval: {asked}}}` in config.yaml.",
        )
    return asked or ceiling
