"""The folders whose documents a caller may send."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from gembridge.errors import UsageError
from gembridge.settings import Settings


@dataclass(frozen=True)
class Roots:
    folders: tuple[Path, ...]
    project_dir: Path = field(default_factory=Path.cwd)
    images_anywhere: bool = True

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        project, images_anywhere = real_path(settings.project_dir), settings.vision.allow_local_file
        if settings.config.roots:
            return cls(tuple(map(real_path, settings.config.roots)), project, images_anywhere)
        # Desktop clients start their servers in / or the home, which is no sign that all of it may be sent.
        too_wide = project == project.parent or real_path(settings.user_home).is_relative_to(project)
        return cls(() if too_wide else (project,), project, images_anywhere)

    @property
    def base(self) -> Path:
        """Where relative paths start."""
        return self.project_dir if not self.folders or self.holding(self.project_dir) else self.folders[0]

    def holding(self, real: Path) -> Path | None:
        """The first root that holds a resolved path."""
        return next((folder for folder in self.folders if real.is_relative_to(folder)), None)

    def check(self, path: Path | str) -> Path:
        """The resolved path, if it lies under a root."""
        real = real_path(self.base / path)
        if not self.holding(real):
            raise self.refusal(path)
        return real

    def refusal(self, path: Path | str) -> UsageError:
        """Names the path as it was given, so it tells neither where a link leads nor whether anything is there."""
        allowed = ", ".join(map(str, self.folders)) or "none is set"
        return UsageError(
            "outside_roots",
            f"{printable(path)} is outside the folders that may be sent ({allowed}).",
            "Ask the user to list its folder under `roots` in config.yaml, or with `--root FOLDER`, and to restart the "
            "server. The list replaces the default, so it must name the project too.",
            path=printable(path),
        )


def real_path(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links to fail when it is opened."""
    try:
        return Path(os.path.realpath(path))
    except ValueError:
        raise UsageError("bad_path", f"{printable(path)} is not a valid path.", "Check its spelling.") from None


def printable(name: Path | str) -> str:
    """A file's name may hold line ends, terminal escapes and bytes that are not text."""
    text = str(name)
    if text.isprintable():
        return text
    from unicodedata import category

    return "".join("\ufffd" if category(char) in ("Cc", "Cs", "Zl", "Zp") else char for char in text)
