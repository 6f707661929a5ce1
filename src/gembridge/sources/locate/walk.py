"""List a folder as git would: what it tracks, and what it does not ignore."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self, TypeAlias

from gembridge.errors import UsageError
from gembridge.sources.locate.files import content_of
from gembridge.sources.locate.patterns import Rules, leaves_out, lines_of, patterns_in
from gembridge.sources.locate.repository import Repository
from gembridge.sources.printable import printable

# With whether git ignores it.
Entry: TypeAlias = tuple[os.DirEntry[str], bool]
VERSION_CONTROL = frozenset((".git", ".hg", ".svn", ".jj"))
_RULES = ".gitignore"


@dataclass(frozen=True, slots=True)
class _Scope:
    """The rules that hold in one folder."""

    repository: Repository | None = None
    # The folder's path from where the rules begin, with a slash at its end.
    prefix: str = ""
    rules: Rules = ()
    # The folder is ignored, and is entered only for what git tracks in it.
    only_tracked: bool = False

    @classmethod
    def of(cls, repository: Repository) -> Self:
        scope = cls(repository)
        for file in repository.exclude_files:
            scope = scope._with_file(file, follow=True)
        return scope

    def with_gitignore(self, folder: str) -> Self:
        # Git does not follow a .gitignore that is a link.
        return self if self.only_tracked else self._with_file(os.path.join(folder, _RULES), follow=not self.repository)

    def ignores(self, name: str, is_folder: bool) -> bool:
        path = self._path(name)
        if not (self.only_tracked or leaves_out(self.rules, path, is_folder)):
            return False
        return not (self.repository and self.repository.tracks(path, is_folder))

    def below(self, name: str, *, named: bool = False) -> Self:
        """In a folder that was `named`, it does not matter that the folder itself is ignored."""
        path = self._path(name)
        is_ignored = not named and (self.only_tracked or leaves_out(self.rules, path, True))
        return type(self)(self.repository, f"{path}/", self.rules, is_ignored)

    def _path(self, name: str) -> str:
        return self.prefix + (self.repository.spelling(name) if self.repository else name)

    def _with_file(self, file: str, *, follow: bool) -> Self:
        if not (data := content_of(file, follow=follow)):
            return self
        require_utf8(data, file)
        patterns = patterns_in(data, bool(self.repository and self.repository.ignores_case))
        return replace(self, rules=((len(self.prefix), patterns), *self.rules))


def entries(
    folder: Path | str, *, ignored_too: bool = False, depth: int | None = None, top: Path | None = None
) -> Iterator[Entry]:
    """Everything below a folder, folders included, in no order. Links and ignored folders are not entered.

    Outside a repository, the .gitignore files above it count as far up as `top`.
    """
    waiting = [(str(folder), 1, _Scope() if ignored_too else _scope_at(Path(folder), top))]
    while waiting:
        path, level, scope = waiting.pop()
        try:
            with os.scandir(path) as listing:
                inside = {entry.name: entry for entry in listing}
        except OSError:
            # The folder has been listed itself, and the caller reports it.
            continue
        if not ignored_too:
            if level > 1 and ".git" in inside and (repository := Repository.at(path)):
                scope = _Scope.of(repository)
            if _RULES in inside:
                scope = scope.with_gitignore(path)
        for name, entry in inside.items():
            if name in VERSION_CONTROL:
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            is_left_out = bool(scope.rules) and scope.ignores(name, is_folder)
            yield entry, is_left_out
            if is_folder and not is_left_out and level != depth:
                waiting.append((entry.path, level + 1, scope.below(name)))


def walk(folder: Path, *, ignored_too: bool = False, top: Path | None = None) -> Iterator[Path]:
    """The paths of the `entries` that are not ignored."""
    return (Path(entry) for entry, is_left_out in entries(folder, ignored_too=ignored_too, top=top) if not is_left_out)


def is_ignored(path: Path, folder: Path, top: Path | None = None) -> bool:
    """Whether walking a folder would leave out a path in it."""
    try:
        scope = _scope_at(folder, top or folder)
        for name in path.relative_to(folder).parts if path.is_relative_to(folder) else ():
            scope = scope.with_gitignore(str(folder))
            # A file system that ignores case would open a name that the patterns do not match.
            if name in VERSION_CONTROL or name not in os.listdir(folder):
                return True
            folder /= name
            if scope.ignores(name, folder.is_dir() and not folder.is_symlink()):
                return True
            repository = Repository.at(str(folder))
            scope = _Scope.of(repository) if repository else scope.below(name)
    except (UsageError, OSError):
        # Rules that cannot be read might hide anything.
        return True
    return False


def is_in_repository(file: Path) -> bool:
    """One that holds the whole home, as for dotfiles, does not count."""
    home = Path(os.path.expanduser("~"))
    return any(os.path.lexists(above / ".git") and not home.is_relative_to(above) for above in file.parents)


def require_utf8(rules: bytes, file: str) -> None:
    """A pattern in another encoding matches nothing, and what its author meant to hide would be sent."""
    patterns = b"\n".join(lines_of(rules))
    if b"\0" in patterns or patterns.decode(errors="ignore").encode() != patterns:
        message = f"{printable(file)} is not UTF-8, so the files that it ignores cannot be left out."
        fix = "Save it as UTF-8" + (", or name the files to read." if file.endswith(_RULES) else ".")
        raise UsageError("unreadable_file", message, fix, path=printable(file))


def _scope_at(folder: Path, top: Path | None) -> _Scope:
    """The rules from above a folder."""
    folder = folder.absolute()
    checkouts = [above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")]
    if repository := next(filter(None, (Repository.at(str(above)) for above in checkouts)), None):
        scope, start = _Scope.of(repository), Path(repository.root)
    else:
        scope, start = _Scope(), next(iter(checkouts), top if top and folder.is_relative_to(top) else folder)
    for name in folder.relative_to(start).parts:
        scope = scope.with_gitignore(str(start)).below(name, named=True)
        start /= name
    return scope
