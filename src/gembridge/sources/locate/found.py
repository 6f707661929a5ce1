"""One entry of a listing. A folder has thousands, so it holds strings: making a `Path` costs more than a `stat`."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from gembridge.sources.locate.exclusions import RuleFiles
from gembridge.sources.locate.parts import Part
from gembridge.sources.printable import printable

Reach: TypeAlias = Literal["named", "matched", "walked"]


@dataclass(slots=True)
class Found:
    # Its absolute path, with no link in it.
    real: str
    # The folder that its label is relative to.
    anchor: Path
    reach: Reach
    status: os.stat_result | None = None
    alias: Path | None = None
    # Why it will not be opened.
    problem: str | None = None
    lost: bool = False
    # The position of the first source that gave it.
    source: int = 0
    # Set where it stands for all that git ignores in a source: how many files and folders that is.
    ignored: int = 0
    # The paths of those that `problem` names.
    examples: tuple[str, ...] = ()
    rule_files: RuleFiles = ()
    # Empty for the whole file.
    parts: tuple[Part, ...] = ()

    @property
    def path(self) -> Path:
        return Path(self.real)

    @property
    def size(self) -> int:
        return self.status.st_size if self.status else 0

    @property
    def label(self) -> str:
        relative = self.real[len(str(self.anchor)) :].lstrip(os.sep).replace(os.sep, "/")
        return printable(relative or os.path.basename(self.real) or ".")
