"""A part of a file, as a name may give it: `file.py:150-200` or `report.pdf#page=400-420`."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from gembridge.errors import UsageError
from gembridge.sources.printable import printable

# In `C:12` the colon is a drive's, and 12 a file's name.
_WRITTEN = re.compile(
    r"(?![A-Za-z]:[\d-]+\Z)(.+?)(?:(:)|#(?i:pages?)=)([0-9]{1,12})(?:([-–])([0-9]{1,12})?)?", re.DOTALL
)
TO_THE_END = 1 << 62


class Part(NamedTuple):
    unit: Literal["line", "page"]
    # From 1, ends included.
    first: int
    last: int


def split_part(name: str) -> tuple[str, Part] | None:
    """The file's name and the part, if the name ends like one."""
    if not (found := _WRITTEN.fullmatch(name)):
        return None
    file, colon, first, dash, last = found.groups()
    return file, Part("line" if colon else "page", int(first), int(last or (TO_THE_END if dash else first)))


def require_order(name: str, part: Part) -> None:
    if not part.first:
        raise bad_range(name, f"{part.unit}s are counted from 1", "Begin the range at 1.")
    if part.last < part.first:
        problem = f"the range ends at {part.unit} {part.last}, before it begins at {part.first}"
        raise bad_range(name, problem, "Put the lower number first.")


def within(label: str, part: Part, count: int) -> tuple[Part, tuple[str, ...]]:
    """For a file of `count` lines or pages: as much of the part as there is, and a warning if that is less."""
    ending = f"it ends at {part.unit} {count}"
    if part.first > count:
        raise bad_range(label, f"{ending}, before the range begins at {part.first}", f"Name a range within 1-{count}.")
    warnings = (f"{label}: {ending}, before the range does at {part.last}.",) if count < part.last < TO_THE_END else ()
    return part._replace(last=min(part.last, count)), warnings


def united(parts: Iterable[Part]) -> tuple[Part, ...]:
    """In order, with those that touch or overlap joined."""
    result: list[Part] = []
    for part in sorted(parts):
        if result and result[-1].unit == part.unit and part.first <= result[-1].last + 1:
            result[-1] = result[-1]._replace(last=max(part.last, result[-1].last))
        else:
            result.append(part)
    return tuple(result)


def bad_range(name: str, problem: str, fix: str) -> UsageError:
    return UsageError("bad_range", f"{printable(name)}: {problem}.", fix, path=printable(name))
