"""A task made ready to run, in either mode."""

from dataclasses import dataclass, field
from pathlib import Path

import anyio

from gembridge.agent.launch import Launch
from gembridge.agent.leash import Leash
from gembridge.agent.survey import snapshot
from gembridge.agent.task import Session
from gembridge.agent.transcript import Transcript
from gembridge.sources.roots import real_path


@dataclass(kw_only=True)
class Turn:
    prompt: str = field(repr=False)
    session: Session
    leash: Leash
    launch: Launch
    transcript: Transcript
    _before_commands: dict[Path, tuple[int, int]] | None = None

    async def watch_files(self) -> None:
        """Call before a command runs: unlike an edit, it does not say what it changes."""
        if self._before_commands is None:
            self._before_commands = await anyio.to_thread.run_sync(snapshot, self.leash.cwd, abandon_on_cancel=True)

    def list_changes(self) -> None:
        cwd, before = self.leash.cwd, self._before_commands
        changed = {real_path(cwd / name) for name in self.transcript.files_changed}
        if before is not None:
            changed |= {path for path, _ in before.items() ^ snapshot(cwd).items()}
        names = (path.relative_to(cwd) if path.is_relative_to(cwd) else path for path in changed)
        self.transcript.files_changed = {name.as_posix().encode(errors="replace").decode() for name in names}
