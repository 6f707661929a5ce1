"""The folders whose documents a caller may send."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from gembridge.errors import UsageError
from gembridge.settings import Settings
from gembridge.settings.config import MAX_PATH_CHARS
from gembridge.sources.locate.allowed import allow_command, allowed_folders, is_too_wide
from gembridge.sources.printable import printable


@dataclass(frozen=True)
class Roots:
    folders: tuple[Path, ...]
    project_dir: Path = field(default_factory=Path.cwd)
    images_anywhere: bool = True
    # From `gembridge allow`. They are for reading only, and no relative path starts in them.
    allowed: tuple[Path, ...] = ()
    # The client's own folders, in any of which a relative path may start.
    from_client: bool = False
    # Set where `gembridge allow` would help this caller, so that a refusal can give the command.
    local: Settings | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        project, images_anywhere = real_path(settings.project_dir), settings.vision.allow_local_file
        if settings.config.roots:
            return cls(tuple(map(real_path, settings.config.roots)), project, images_anywhere)
        # Desktop clients start their servers in / or the home, which is no sign that all of it may be sent.
        return cls(() if is_too_wide(project, settings) else (project,), project, images_anywhere)

    def for_local_caller(self, settings: Settings, offered: Iterable[Path] = ()) -> Self:
        """With the allowed folders as they are now, and with the client's folders if we have none of our own."""
        usable = tuple(folder for folder in map(real_path, offered) if not is_too_wide(folder, settings))
        roots = self if self.folders else replace(self, folders=usable, from_client=True)
        return replace(roots, allowed=allowed_folders(settings), local=settings)

    @property
    def base(self) -> Path:
        """Where relative paths start."""
        return self.project_dir if not self.folders or self.may_write(self.project_dir) else self.folders[0]

    def base_of(self, name: Path | str) -> Path:
        """Among several folders of the client's, the first that has the most of this path."""
        for part in (Path(name), *Path(name).parents) if self.from_client and len(str(name)) <= MAX_PATH_CHARS else ():
            for folder in self.folders:
                if os.path.lexists(folder / part):
                    return folder
        return self.base

    def holding(self, real: Path) -> Path | None:
        """The first root that holds a resolved path."""
        return next((folder for folder in (*self.folders, *self.allowed) if real.is_relative_to(folder)), None)

    def may_write(self, real: Path) -> bool:
        return any(map(real.is_relative_to, self.folders))

    def check(self, path: Path | str) -> Path:
        """The resolved path, if it lies under a root."""
        real = real_path(self.base_of(path) / path)
        if not self.holding(real):
            raise self.refusal(path)
        return real

    def refusal(self, path: Path | str) -> UsageError:
        """Names the path as it was given, so it tells neither where a link leads nor whether a file is there."""
        roots = ", ".join(map(printable, (*self.folders, *self.allowed))) or "none is set"
        by_setting = (
            "list its folder under `roots` in config.yaml or with `--root FOLDER`, and restart the server; that list "
            "replaces the default, so it must name the project too."
        )
        fix = f"Ask the user to {by_setting}"
        if self.local:
            command = allow_command([self._folder_to_allow(path, self.local)])
            fix = f"Ask the user to run `{printable(command)}`; never run it for them. Or they can {by_setting}"
        message = f"{printable(path)} is outside the folders that may be sent ({roots})."
        return UsageError("outside_roots", message, fix, path=printable(path))

    def _folder_to_allow(self, path: Path | str, settings: Settings) -> Path:
        named = Path(os.path.abspath(self.base / os.path.expanduser(path)))
        folder = next((above for above in (named, *named.parents) if os.path.isdir(above)), named)
        real = real_path(folder)
        return Path("FOLDER") if self.holding(real) or is_too_wide(real, settings) else folder


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links to fail when it is opened."""
    try:
        return Path(os.path.realpath(path))
    except ValueError:
        raise UsageError("bad_path", f"{printable(path)} is not a valid path.", "Check its spelling.") from None
