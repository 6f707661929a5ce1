"""The files that differ between two states of a repository, and their content in each. It blocks."""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from anyio import from_thread

from gembridge.errors import UsageError
from gembridge.settings.config import MIB
from gembridge.sources.formats.diffs import LARGEST_BYTES
from gembridge.sources.formats.kinds import HEAD_BYTES
from gembridge.sources.git.revisions import Comparison
from gembridge.sources.git.running import Git, failed
from gembridge.sources.locate.files import open_regular
from gembridge.sources.locate.roots import real_path

LINK, SUBMODULE, _FILE, _ABSENT = "120000", "160000", "100644", "000000"


@dataclass(eq=False)
class Version:
    """One side of a changed file."""

    # From the repository's top, with slashes.
    path: str
    mode: str
    # None for the file on disk.
    blob: str | None
    size: int = 0
    # Of a file that is too large, at most its beginning.
    data: bytes = field(default=b"", repr=False)
    # Why it could not be read.
    problem: str | None = None


@dataclass
class Changed:
    old: Version | None
    new: Version | None

    @property
    def versions(self) -> list[Version]:
        """The newer first."""
        return [version for version in (self.new, self.old) if version]


def changed_files(git: Git, comparison: Comparison) -> list[Changed]:
    """By path. A rename is a deleted file and a new one. With the files on disk, some may prove unchanged."""
    command = ["diff-tree", "-r", *comparison] if comparison.new else ["diff-index", comparison.old]
    # To tell whether a submodule is dirty, git would run in it, under its config.
    options = ["--raw", "-z", "--no-abbrev", "--no-renames", "--ignore-submodules=dirty"]
    fields = git.output(str(command[0]), *options, *map(str, command[1:]), "--").split(b"\0")
    changed: dict[str, Changed] = {}
    for about, name in zip(fields[::2], fields[1::2], strict=False):
        (old_mode, new_mode, old, new, _), path = about[1:].decode().split(), os.fsdecode(name)
        changed[path] = Changed(_version(path, old_mode, old), _version(path, new_mode, new))
    untracked = b"" if comparison.new else git.output("ls-files", "-z", "--others", "--exclude-standard")
    for path in map(os.fsdecode, filter(None, untracked.split(b"\0"))):
        # A slash ends the name of a repository inside this one.
        mode, path = SUBMODULE if path.endswith("/") else _FILE, path.removesuffix("/")
        changed.setdefault(path, Changed(None, None)).new = Version(path, mode, None)
    # Git accepts a tree with such names, but would never check it out.
    return [changed[path] for path in sorted(changed) if {"", ".", "..", ".git"}.isdisjoint(path.split("/"))]


def is_only_touched(top: Path, changed: Changed) -> bool:
    """Git lists a file on disk as soon as its time differs, as all do in a copy of a repository."""
    old, new = changed.old, changed.new
    if not (old and old.blob and new) or new.blob or new.mode != old.mode:
        return False
    from_thread.check_cancelled()
    with suppress(OSError), open_regular(top / new.path) as file:
        header = b"blob %d\0" % os.fstat(file.fileno()).st_size
        hashed = hashlib.new("sha1" if len(old.blob) == 40 else "sha256", header, usedforsecurity=False)
        while piece := file.read(MIB):
            hashed.update(piece)
        return hashed.hexdigest() == old.blob
    return False


def _version(path: str, mode: str, blob: str) -> Version | None:
    return None if mode == _ABSENT else Version(path, mode, blob if blob.strip("0") else None)


def load(git: Git, versions: Sequence[Version], most_bytes: int) -> None:
    """Fill in their content."""
    wanted = [version for version in versions if version.mode != SUBMODULE]
    stored, total = [version for version in wanted if version.blob], 0

    def count(size: int) -> None:
        nonlocal total
        if (total := total + size) > most_bytes:
            problem = f"The changed files hold more than {most_bytes / MIB:g} MiB."
            fix = "Narrow the change with paths or `exclude`, or raise `input.max_document_mb` in config.yaml."
            raise UsageError("input_too_large", problem, fix, max_bytes=most_bytes)

    for version, size in zip(stored, _sizes(git, stored), strict=True):
        version.size = size
    small = [version for version in stored if version.size <= LARGEST_BYTES]
    count(sum(version.size for version in small))
    with git.streamed("cat-file", "--batch", stdin=_names(small)) as file:
        for version in small:
            file.readline()
            version.data = file.read(version.size + 1)[:-1]
    for version in wanted:
        if not version.blob:
            _read(git.folder / version.path, version)
            count(len(version.data))


def _sizes(git: Git, versions: Sequence[Version]) -> Iterator[int]:
    for line in git.output("cat-file", "--batch-check=%(objectsize)", stdin=_names(versions)).splitlines():
        if not line.isdigit():
            raise failed("the repository lacks the content of a changed file")
        yield int(line)


def _names(versions: Sequence[Version]) -> bytes:
    return "".join(f"{version.blob}\n" for version in versions).encode()


def _read(path: Path, version: Version) -> None:
    try:
        if stat.S_ISLNK(os.lstat(path).st_mode) or real_path(path.parent) != path.parent:
            version.mode, version.data = LINK, os.fsencode(os.readlink(path))
            return
        with open_regular(path) as file:
            version.size = os.fstat(file.fileno()).st_size
            version.data = file.read(version.size if version.size <= LARGEST_BYTES else HEAD_BYTES)
    except OSError as error:
        version.problem = (error.strerror or "unreadable").lower()
