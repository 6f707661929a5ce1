"""The tools in force: which file they come from, whether it is trusted, and what to serve after an edit."""

import os
import threading
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeAlias

from gembridge.commands.problems import BadToolsFile
from gembridge.commands.tool import Catalog
from gembridge.commands.trust import record_path, trusted_digest
from gembridge.errors import UsageError
from gembridge.settings import Settings

FILE_NAME = "tools.yaml"
Stamp: TypeAlias = tuple[int, ...] | None


@dataclass(frozen=True)
class Served:
    file: Path | None
    catalog: Catalog
    # Why a file is not being served as it now stands.
    errors: tuple[UsageError, ...] = ()
    # Every file whose content could change the tools, broken or missing ones included. None may be written by a tool.
    files: tuple[Path, ...] = ()


def tools_files(settings: Settings) -> tuple[Path, ...]:
    """The tools file in force and all that it includes. Blocks on the disk."""
    return Registry(settings).refresh().files


class Registry:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stamps: dict[Path, Stamp] = {}
        self._lock = threading.Lock()
        self.served = Served(None, Catalog())

    def refresh(self) -> Served:
        """Load again if any file that bears on the outcome has changed. Blocks on the disk."""
        with self._lock:
            if not self._stamps or any(_stamp(file) != stamp for file, stamp in self._stamps.items()):
                self._stamps = {}
                served = self._choose()
                self.served = replace(served, files=tuple(dict.fromkeys((*self._stamps, *served.catalog.files))))
            return self.served

    def _choose(self) -> Served:
        if self._settings.tools_file:
            return self._serve(self._settings.tools_file)
        found, own = self._settings.cwd / FILE_NAME, self._settings.home / FILE_NAME
        errors: tuple[UsageError, ...] = ()
        if self._watch(found) and os.path.realpath(found.parent) != os.path.realpath(own.parent):
            self._watch(record_path(found, self._settings))
            digest = trusted_digest(found, self._settings)
            # Until it has been trusted once, a stranger's file is not even parsed.
            if digest is None:
                errors = (_untrusted(found, "is not trusted, so its tools are not loaded"),)
            elif (served := self._serve(found, digest)).file:
                return served
            else:
                errors = served.errors
        served = self._serve(own) if self._watch(own) else Served(None, Catalog())
        return Served(served.file, served.catalog, errors + served.errors)

    def _serve(self, file: Path, digest: str | None = None) -> Served:
        from gembridge.commands.loader import load

        error: UsageError
        try:
            catalog = load(file, self._settings, self._watch)
            if digest in (None, catalog.digest):
                return Served(file, catalog)
            error = _untrusted(file, "or a file that it includes has changed since it was trusted")
        except BadToolsFile as broken:
            error = broken
        return (
            Served(file, self.served.catalog, (error,))
            if self.served.file == file
            else Served(None, Catalog(), (error,))
        )

    def _watch(self, file: Path) -> bool:
        """Whether the file exists. It is stamped before it is read, so an edit in between is seen next time."""
        return self._stamps.setdefault(file, _stamp(file)) is not None


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _untrusted(file: Path, problem: str) -> UsageError:
    fix = "To load it, the user must read it and run `gembridge tools trust` in that folder."
    return UsageError("untrusted_tools_file", f"{file} {problem}.", fix, file=str(file))
