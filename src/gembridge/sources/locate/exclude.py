"""`exclude`: the gitignore patterns of a call and of the settings."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gembridge.progress import counted
from gembridge.sources.documents import Skipped
from gembridge.sources.locate.found import Found
from gembridge.sources.locate.globs import choices
from gembridge.sources.locate.patterns import Patterns, lines_of

_NAMED = 3


@dataclass(frozen=True)
class Exclude:
    """A call's patterns hold for named files too, since a shell may have named them. The settings' yield to a name."""

    of_call: tuple[str, ...] = ()
    of_settings: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.of_call or self.of_settings)

    def drops(self, file: Found, start: Path) -> bool:
        """`start` is what was named. A pattern with a slash may begin there, or where the file's label does."""
        named = Found(str(start), file.anchor, "named").label.count("/") + 1 if start != file.anchor else 0
        if file.alias and file.alias.is_relative_to(file.anchor):
            link = file.alias.relative_to(file.anchor).as_posix()
            if self.drops_path(link, named, file.anchor):
                return True
        return self.drops_path(file.label, named, file.anchor)

    def drops_path(self, path: str, named: int = 0, anchor: Path | None = None) -> bool:
        """The first `named` names of the path are those that the caller gave."""
        names = unicodedata.normalize("NFC", path).split("/")
        top = f"{anchor.as_posix().rstrip('/')}/" if anchor else "/"
        of_call, of_settings = _compiled(self.of_call, top), _compiled(self.of_settings, top)
        for depth in range(1, len(names) + 1):
            is_below = depth > named
            spellings = ["/".join(names[start:depth]) for start in ((0, named) if named and is_below else (0,))]
            verdicts = (
                patterns.verdict(spelling, depth < len(names))
                for patterns in ((of_call, of_settings) if is_below else (of_call,))
                for spelling in spellings
            )
            if next((verdict for verdict in verdicts if verdict is not None), False):
                return True
        return False


def summary_of(labels: Sequence[str], *, private: bool = False) -> list[Skipped]:
    """One entry for all, or thousands would crowd out what matters."""
    if not labels:
        return []
    path = ", ".join(labels[:_NAMED]) + (", …" if len(labels) > _NAMED else "")
    reason = f"`exclude` leaves out {counted(len(labels), 'file')}"
    return [Skipped(path, reason, kind="excluded", count=len(labels), private=private)]


@lru_cache(maxsize=64)
def _compiled(written: tuple[str, ...], top: str) -> Patterns:
    lines = lines_of(os.fsencode(unicodedata.normalize("NFC", "\n".join(written))))
    return Patterns(os.fsencode(one) for line in lines for one in _spellings(os.fsdecode(line), top))


def _spellings(line: str, top: str) -> Iterator[str]:
    """People and agents also write `./build`, a whole path, and `*.{po,mo}`."""
    sign, pattern = ("!", line[1:]) if line.startswith("!") else ("", line)
    for one in {pattern, *(choices(pattern) if "{" in pattern else ())}:
        yield sign + one
        yield from (f"{sign}/{one.removeprefix(start)}" for start in ("./", top) if one.startswith(start))
