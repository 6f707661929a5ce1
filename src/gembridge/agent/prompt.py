"""The text that the CLI is given, so that the model sees what the caller wrote."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from gembridge.agent.leash import Leash

MAX_INSTRUCTION_BYTES = 100_000
# The CLI would run these as its own commands, drop them from a resumed history, or pass them on as an option.
_COMMAND = re.compile(r"[\s\ufeff]*[/$?]")
# No file's name is longer than the bound, without which a run of `@` would take quadratic time.
_MENTION = re.compile(r"""(?<!\\)@(?=[^\s,;!?()\[\]{}'`])(?=([^\s,;!?()\[\]{}'`/\\:#"%]{0,256})(:?))""")
_INVISIBLE = "\u200b"


def as_text(prompt: str, *, sandbox: bool = False) -> str:
    return _INVISIBLE + prompt if _COMMAND.match(prompt) or (sandbox and prompt.startswith("-")) else prompt


def without_attachments(prompt: str, cwd: Path) -> str:
    """A one-shot run pastes in any `@path` without asking its policy. Escaped, the model reads it with a tool."""

    def escaped(mention: re.Match[str]) -> str:
        name, is_drive = mention[1].rstrip("."), len(mention[1]) == 1 and mention[2]
        return "\\@" if is_drive or os.path.lexists(os.path.join(cwd, name)) else "@"

    return _MENTION.sub(escaped, prompt)


def instructions(leash: Leash, root: Path, names: Iterable[str]) -> str:
    """The project's GEMINI.md files, from `root` down. The CLI leaves them out of a folder that it does not trust."""
    within_root = Leash(leash.settings, root, "read_only")
    folders = [folder for folder in (*reversed(leash.cwd.parents), leash.cwd) if folder.is_relative_to(root)]
    found = ""
    for path in (folder / name for folder in folders for name in names):
        if os.path.isfile(path) and os.access(path, os.R_OK) and not within_root.against_reading(path):
            with path.open("rb") as file:
                text = file.read(MAX_INSTRUCTION_BYTES).decode(errors="replace")
                rest = "\n[Cut here; read the file for the rest.]" if file.read(1) else ""
            shown = Path(os.path.relpath(path, leash.cwd)).as_posix()
            found += f'<project_instructions file="{shown}">\n{text}{rest}\n</project_instructions>\n\n'
    return found
