"""The files that sources stand for: each once, in order, under a label that is safe to send."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path

from gembridge.errors import UsageError
from gembridge.screening.credentials import is_credential_file
from gembridge.sources.locate.exclusions import EXCLUDED, Exclusions
from gembridge.sources.locate.files import open_regular as open_regular
from gembridge.sources.locate.found import Found, Reach
from gembridge.sources.locate.globs import Glob
from gembridge.sources.locate.ignored import LITTER, Ignored
from gembridge.sources.locate.order import in_order, is_from_a_shell, natural, rotated_logs, rotation_of
from gembridge.sources.locate.parts import united
from gembridge.sources.locate.resolve import Source
from gembridge.sources.locate.roots import Roots, real_path
from gembridge.sources.locate.walk import entries

_STRONGEST_FIRST = ("named", "matched", "walked")
_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum", "packages.lock.json")
_IMAGES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".heif", ".avif")
_LOCK_SUFFIXES = (".lock", ".lockb", ".lockfile", ".lock.hcl")


def list_files(
    sources: Sequence[Source],
    *,
    roots: Roots | None,
    cwd: Path,
    max_files: int,
    is_dropped: Callable[[Found, Path], bool] = lambda file, start: False,
) -> list[Found]:
    """In the order of the sources, which a question may rely on; sorted within each.

    `is_dropped` is asked about each file, with the file or folder that was named.
    """
    found: dict[str, Found] = {}
    exclusions, ignored = Exclusions(), []
    for position, source in enumerate(sources):
        expansion = _Expansion(source, position, roots, cwd)
        files = _unless_excluded(expansion.files(), str(expansion.start), exclusions)
        wanted = (file for file in files if not is_dropped(file, expansion.start))
        for file in _with_images(wanted, max_files) if source.kind == "folder" else wanted:
            file.source = position
            found[file.real] = _either(found[file.real], file) if file.real in found else file
            if len(found) > max_files:
                raise too_many_files(max_files)
        # An ignored file that would be dropped anyway is no loss.
        expansion.ignored.entries = [
            entry
            for entry in expansion.ignored.entries
            if entry.is_dir() or not is_dropped(Found(entry.path, expansion.anchor, "walked"), expansion.start)
        ]
        ignored.append(expansion.ignored)
    named = {folder for one in ignored for folder in one.named_folders}
    summaries = []
    for one in ignored:
        one.entries = [entry for entry in one.entries if not exclusions.find_absolute(entry.path)]
        summaries += [summary] if (summary := one.summary(found, named)) else []
    return sorted([*_with_rotations_in_order(_sorted(found.values())), *summaries], key=lambda file: file.source)


def too_many_files(limit: int) -> UsageError:
    return UsageError(
        "too_many_files",
        f"The input has more than {limit:,} files.",
        "Name a smaller folder or a glob, or raise `input.max_files` in config.yaml.",
        max_files=limit,
    )


def is_lock_file(name: str) -> bool:
    return name in _LOCK_FILES or name.endswith(_LOCK_SUFFIXES)


def _with_images(files: Iterator[Found], max_files: int) -> Iterator[Found]:
    """A folder's files. If it holds only images, they are what was meant."""
    held = []
    for file in files:
        held.append(file)
        name = os.path.basename(file.real)
        is_other = file.size and not (file.problem or _is_image(file) or name.startswith(".") or name in LITTER)
        if is_other or len(held) > max_files:
            return chain(held, files)
    return map(with_image_matched, held)


def with_image_matched(file: Found) -> Found:
    """An image that a walk found is read only as a match."""
    return replace(file, reach="matched") if file.reach == "walked" and _is_image(file) else file


def _is_image(file: Found) -> bool:
    return file.real.lower().endswith(_IMAGES)


def _either(first: Found, second: Found) -> Found:
    stronger = min(first, second, key=lambda file: _STRONGEST_FIRST.index(file.reach))
    aliases = [alias for alias in (first.alias, second.alias) if alias]
    alias = next(filter(is_credential_file, aliases), None)
    parts = united(first.parts + second.parts) if first.parts and second.parts else ()
    return replace(stronger, alias=alias, source=first.source, parts=parts)


def _sorted(files: Iterable[Found]) -> list[Found]:
    """Each source's by folder, with a folder's own files before those below it."""
    folders: dict[tuple[int, str], dict[str, Found]] = defaultdict(dict)
    for file in files:
        folder, _, name = file.real.rpartition(os.sep)
        folders[file.source, folder][name] = file
    places = sorted(folders, key=lambda place: (place[0], natural(place[1]).split(os.sep), place[1]))
    return [file for place in places for file in _in_order(folders[place])]


def _in_order(files: dict[str, Found]) -> list[Found]:
    modified = {name: file.status.st_mtime if file.status else 0 for name, file in files.items()}
    return [files[name] for name in in_order(modified)]


def _with_rotations_in_order(files: list[Found]) -> list[Found]:
    """A shell turns `app.log*` into names, in an order that is not the person's."""

    def log_of(file: Found) -> tuple[str, str] | None:
        if file.reach != "named":
            return None
        return os.path.dirname(file.real), rotation_of(os.path.basename(file.real)).log

    for log, group in groupby(files, log_of):
        parts = {os.path.basename(file.real): file for file in group} if log else {}
        if is_from_a_shell(list(parts)) and rotated_logs(list(parts)):
            for file, position in zip(_in_order(parts), [file.source for file in parts.values()], strict=True):
                file.source = position
    return files


def _unless_excluded(files: Iterable[Found], start: str, exclusions: Exclusions) -> Iterator[Found]:
    """An excluded folder is reported once, and not by the names of its files."""
    for file in files:
        if excluded := exclusions.find_absolute(file.real) or (file.alias and exclusions.find(file.alias)):
            shown = (
                excluded if Path(excluded) == file.alias else max(excluded, start, key=lambda one: one.count(os.sep))
            )
            yield Found(shown, file.anchor, file.reach, problem=EXCLUDED)
        else:
            file.rule_files = exclusions.files_over(os.path.dirname(file.real))
            yield file


class _Expansion:
    """One source's files. Read `ignored` after them."""

    def __init__(self, source: Source, position: int, roots: Roots | None, cwd: Path) -> None:
        if source.kind == "url":
            raise ValueError("A URL is downloaded first, and read as a Stream.")
        self._source = source
        self._glob = Glob.parse(Path(source.name)) if source.kind == "glob" else None
        # Resolved again, since a link may have been put in its way while consent was asked.
        self.start = real_path(self._glob.folder if self._glob else Path(source.name))
        if roots and source.kind != "file":
            roots.check(self.start)
        self.anchor = anchor_of(self.start, roots, cwd)
        self._bounds = roots or Roots((self.start,), cwd)
        self.ignored = Ignored(Found(str(self.start), self.anchor, "walked", source=position))

    def files(self) -> Iterator[Found]:
        if self._source.kind == "file":
            status = self.start.stat() if os.path.isfile(self.start) else None
            alias = Path(self._source.alias) if self._source.alias else None
            parts = (self._source.part,) if self._source.part else ()
            yield Found(str(self.start), self.anchor, "named", status, alias, parts=parts)
            return
        for file in self._matches(self._glob) if self._glob else self._folder(str(self.start)):
            self.ignored.gave_files = True
            yield file

    def _matches(self, glob: Glob) -> Iterator[Found]:
        reach: Reach = "walked" if glob.is_bare else "matched"
        if glob.is_bare:
            self.ignored.named_folders.add(str(self.start))
        for entry, is_ignored in Glob(self.start, glob.parts).entries(self._top()):
            if is_ignored:
                self.ignored.entries.append(entry)
            elif entry.is_dir(follow_symlinks=False):
                yield from self._folder(entry.path)
            elif file := self._entry(entry, reach):
                yield file

    def _folder(self, folder: str) -> Iterator[Found]:
        self.ignored.named_folders.add(folder)
        is_empty = True
        for entry, is_ignored in entries(folder, top=self._top()):
            if is_ignored:
                is_empty = False
                self.ignored.entries.append(entry)
            elif file := self._entry(entry, "walked"):
                is_empty = False
                yield file
        if is_empty:
            problem = "no files" if os.access(folder, os.R_OK | os.X_OK) else "permission denied"
            yield Found(folder, self.anchor, "walked", problem=problem, lost=True)

    def _top(self) -> Path | None:
        """The anchor, if it is a project's folder. A .gitignore in the home, as for dotfiles, may hide everything."""
        is_project = self._bounds.holding(self.anchor) or self.anchor == self._bounds.project_dir
        return self.anchor if is_project and not Path(os.path.expanduser("~")).is_relative_to(self.anchor) else None

    def _entry(self, entry: os.DirEntry[str], reach: Reach) -> Found | None:
        """None for a folder that can be entered."""
        path, anchor, target = entry.path, self.anchor, None
        try:
            if entry.is_symlink():
                target = real_path(Path(path))
                if not (root := self._bounds.holding(target)):
                    return Found(path, anchor, reach, problem="link that leads outside the folder")
            status = os.lstat(target or path)
            if stat.S_ISLNK(status.st_mode):
                return Found(path, anchor, reach, problem="broken link")
        except OSError as error:
            problem = "broken link" if target else (error.strerror or "unreadable").lower()
            return Found(path, anchor, reach, problem=problem, lost=not target)
        if stat.S_ISREG(status.st_mode):
            if reach == "walked" and is_lock_file(target.name if target else entry.name):
                return Found(path, anchor, reach, problem="lock file")
            if not target:
                return Found(path, anchor, reach, status)
            return Found(
                str(target), anchor if target.is_relative_to(anchor) else root or anchor, reach, status, Path(path)
            )
        if not stat.S_ISDIR(status.st_mode):
            return Found(path, anchor, reach, problem="pipe, socket or device")
        if target:
            return Found(path, anchor, reach, problem="link to a folder")
        if not os.access(path, os.R_OK | os.X_OK):
            return Found(path, anchor, reach, problem="permission denied", lost=True)
        return None


def anchor_of(start: Path, roots: Roots | None, cwd: Path) -> Path:
    holder = roots.holding(start) if roots else cwd if start.is_relative_to(cwd) else None
    # Relative to the top of the file system, a label would be the absolute path in all but name.
    return holder if holder and holder != holder.parent else start.parent
