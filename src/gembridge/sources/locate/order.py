"""The order of a folder's files: numbers by their value, and a rotated log from its oldest part to its newest."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

_DIGITS = re.compile(r"[0-9]+")
_DATE = r"(?:19|20)\d\d[-_.]?[01]\d(?:[-_.]?[0-3]\d(?:[-_.T]?\d[\d_.:-]*?)?)?Z?|1\d{9}"
_ROTATION = re.compile(
    rf"""(?P<stem>.+?)
         (?: [-_.](?P<date>{_DATE}) | \.(?P<number>\d{{1,5}}|old|prev) )?
         (?P<suffix>\.(?:log|out|err))? (?P<packed>\.(?:gz|bz2|xz|zst))?""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE | re.ASCII,
)
# A quick test, which spares most names the slow pattern.
_MAY_BE_ROTATED = re.compile(r"[0-9]Z?$|\.(?:log|out|err|old|prev|gz|bz2|xz|zst)$", re.IGNORECASE)
_LOG = re.compile(
    r"(?:[._-]log|\.(?:out|err|trace)|^(?:sys|mail|error)?log|^(?:messages|secure|cron|debug|dmesg))$", re.I
)
_LONGEST_NAME = 255
# Copying or unpacking files leaves their times closer together than any rotation does.
_SECONDS_APART = 60


class Rotation(NamedTuple):
    # The name of the file that is being written to.
    log: str
    date: str = ""
    number: int | None = None
    is_packed: bool = False


def natural(name: str) -> str:
    """A key by which `part2` comes before `part10`."""
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), name)


def rotation_of(name: str) -> Rotation:
    """What a name would mean if it were a log's: `app.log.2.gz`, `app.log-20260131`, `app.2026-01-31.log`."""
    found = len(name) <= _LONGEST_NAME and _MAY_BE_ROTATED.search(name) and _ROTATION.fullmatch(name)
    if not found:
        return Rotation(name)
    number = None if found["number"] is None else int(found["number"]) if found["number"].isdigit() else 1
    return Rotation(found["stem"] + (found["suffix"] or ""), found["date"] or "", number, bool(found["packed"]))


def rotated_logs(names: Sequence[str]) -> dict[str, dict[str, Rotation]]:
    """Among the names in one folder, the parts of each log that has several."""
    families: dict[str, dict[str, Rotation]] = defaultdict(dict)
    for name in names:
        if (rotation := rotation_of(name)).log != name:
            families[rotation.log][name] = rotation
    logs, present = {}, set(names)
    for log, parts in families.items():
        stamped = sum(
            bool(part.date) or (part.number is not None and name[-4:] != ".old") for name, part in parts.items()
        )
        if log in present:
            parts[log] = Rotation(log)
            # Not a program beside its manual page, nor a script beside its compressed copy.
            is_log = bool(_LOG.search(log)) or stamped >= (1 if "." in log else 2)
        else:
            # Not the pieces of a split file, nor the logs of workers that are numbered as in `worker.1.log`.
            is_log = bool(_LOG.search(log)) and all(part.date or name.startswith(log) for name, part in parts.items())
        if is_log and len(parts) > 1:
            logs[log] = parts
    return logs


def in_order(modified: Mapping[str, float]) -> list[str]:
    """The names in one folder, given with the time at which each was last written."""
    keys = {name: (natural(name), 0, name) for name in modified}
    for log, parts in rotated_logs(list(modified)).items():
        keys |= {name: (natural(log), place, name) for place, name in enumerate(_oldest_first(parts, modified))}
    return sorted(keys, key=keys.__getitem__)


def _oldest_first(parts: dict[str, Rotation], modified: Mapping[str, float]) -> list[str]:
    """Most programs give the oldest part the highest number. Some count up, which only the files' times show."""
    numbered = sorted((part.number, modified[name]) for name, part in parts.items() if part.number is not None)
    counts_up = all(later - earlier >= _SECONDS_APART for (_, earlier), (_, later) in pairwise(numbered))

    def age(name: str) -> tuple[int, str, int, bool]:
        _, date, number, is_packed = parts[name]
        if number is not None:
            return 1, "", number if counts_up else -number, not is_packed
        # Up to the day, a date may be written with separators or without.
        day = re.match(r"(\d{4})\D?(\d\d)\D?(\d\d)?", date)
        return (
            (0, "".join(day.groups("")) + natural(date[day.end() :]), 0, not is_packed)
            if day
            else (2, "", 0, not is_packed)
        )

    return sorted(parts, key=age)


def is_from_a_shell(names: Sequence[str]) -> bool:
    """Whether they are one log's parts as a shell expands `app.log*`: the newest first, or 1, 10, 11, 2."""
    if len(names) > 2 and list(names) == sorted(names) and rotation_of(names[0]).log == names[0]:
        return True
    numbers = [number for name in names if (number := rotation_of(name).number) is not None]
    first_digits = [str(number)[0] for number in numbers]
    return first_digits == sorted(first_digits) and numbers not in (sorted(numbers), sorted(numbers, reverse=True))
