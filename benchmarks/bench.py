"""What every measure works with: the two programs, and scratch space."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.clients import StdioClient
from benchmarks.programs import Gembridge, Peer, Released


class Skipped(Exception):
    """A measure cannot be taken, and says why."""


@dataclass
class Bench:
    scratch: Path
    python: str
    quick: bool
    questions: Path | None = None
    logs: Path | None = None

    @cached_property
    def ours(self):
        return Gembridge.install(self.python)

    @cached_property
    def peer(self):
        return Peer.install(self.python)

    @cached_property
    def released(self):
        return Released.install(self.python)

    def size(self, full, quick):
        return quick if self.quick else full

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def connect(self, program, api, **config):
        """A new stdio server in a fresh home."""
        home = self.folder()
        return StdioClient(program.command("stdio"), program.environment(home, api, **config), home)
