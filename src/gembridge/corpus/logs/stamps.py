"""Find the time in a line of a log, in the formats that programs write."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

DAY = 86_400
# A leap year, in which a time with no year is kept until its year has been chosen.
NO_YEAR = 2000
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_MONTH = b"(?:%b)" % b"|".join(_MONTHS)
_CLOCK = rb"\d\d?:\d\d:\d\d"
# In hours. CST, IST and BST each stand for several zones.
_ZONES = {
    b"Z": 0,
    b"UTC": 0,
    b"GMT": 0,
    b"CET": 1,
    b"CEST": 2,
    b"EET": 2,
    b"EEST": 3,
    b"MSK": 3,
    b"JST": 9,
    b"KST": 9,
    b"AEST": 10,
    b"AEDT": 11,
    b"EDT": -4,
    b"EST": -5,
    b"CDT": -5,
    b"MDT": -6,
    b"MST": -7,
    b"PDT": -7,
    b"PST": -8,
}
_LATE_YEAR = rb"(?:\.\d{1,9})?(?: [AP]M)?(?: [A-Z]{3,4})? (?:19|20)\d\d\b"
_WRITTEN = rb"|".join(
    (
        rb"\d{4}[-/.]\d\d[-/.]\d\d(?:[T _-] ?| - )\d\d?[:.]\d\d[:.]\d\d",  # 2026-03-01T10:00:00
        rb"\d{4}-\d\d-\d\d[T ]\d\d:\d\d\b",  # 2026-03-01 10:00
        rb"\d\d?[/ -]%b[/ -]\d{4}[: ]%b" % (_MONTH, _CLOCK),  # 01/Mar/2026:10:00:00
        rb"%b +\d\d?,? (?:\d{4},? )?%b(?:%b)?" % (_MONTH, _CLOCK, _LATE_YEAR),  # Mar  1 10:00:00
        rb"\d\d?[/.-]\d\d?(?:[/.-](?:\d{4}|\d\d))?,? %b" % _CLOCK,  # 03/01/2026, 26/03/01 or 03-01 10:00:00
        rb"\d{8}[-T ]\d\d?:\d\d?:\d\d?",  # 20260301-10:00:00
        rb"(?<![^\n])\d{6} \d{6}(?= )",  # 260301 100000
        rb"(?<![^\n ])[IWEF]\d{4} %b" % _CLOCK,  # I0301 10:00:00
        rb"(?<![^\n\[])%b" % _CLOCK,  # 10:00:00
    )
)
_OFFSET = rb" ?[+-][01]\d(?::?[0-5]\d\b|(?![\w.:-]))"
_AFTER = rb"(?:[.,:]\d{1,9})?( [AP]M\b|%b| ?(?:%b)\b|)" % (_OFFSET, b"|".join(_ZONES))
_EPOCH_SECONDS = rb"[12]\d{9}(?:\d{3}){0,3}\b"
_TIME_KEY = (
    rb"""(?:["'](?:@?timestamp|ts|time|@t|asctime|datetime|\$date|__REALTIME_TIMESTAMP)["'] ?: ?"""
    rb"""|\b(?:ts|time|timestamp)=)["']?|audit\("""
)
# In a line of fields, the one that is named as its time outranks any date before it.
_TO_TIME_FIELD = rb"(?=(?:[\w.-]++ ++\| |\[\S+\] )?(?:\{|\w++=))[^\n]*?(?:%b)(?=%b|%b)" % (
    _TIME_KEY,
    _WRITTEN,
    _EPOCH_SECONDS,
)
# A date inside a statement, an exception's message or quotes is a value, and not the time of its line.
_CONTINUATION = rb"\t|  |Caused by|[A-Za-z][\w.$]*(?:Error|Exception):"
# But a level may be aligned to the right, and a row may begin with an empty cell.
_INDENT = rb"[ \t]*+(?:(?:INFO|WARN|DEBUG|ERROR) ++)?\[?|\t[^\n]*?\t"
_STAMP = rb"(?!%b)(?:(?!%b)[^\n]{0,4000}?(?=[\dA-Z])(?<![\d.:'])|%b)(%b)%b" % (
    _EPOCH_SECONDS,
    _CONTINUATION,
    _INDENT,
    _WRITTEN,
    _AFTER,
)
_SECONDS = rb"(?:\[?|(?=[\d-])(?:[^ \n]++ ){1,5}|[^\n]{0,300}?(?:%b))(?=%b)(\d{10})\d*" % (_TIME_KEY, _EPOCH_SECONDS)
_IN_LINE = re.compile(rb"(?:%b)?+(?:%b|%b)" % (_TO_TIME_FIELD, _STAMP, _SECONDS))
# For each line, the three groups that `parsed` takes. All are empty if it has no time.
IN_EACH_LINE = re.compile(rb"(?:%b|)[^\n]*+\n" % _IN_LINE.pattern)
_NUMBER = re.compile(rb"\d+")
_MONTH_NAME = re.compile(_MONTH)
_FRACTION = re.compile(rb"(?<=:\d\d)\.\d+")
# The positions of the year, the month and the day in a date such as 03/01/26.
ORDERS = {"month first": (2, 0, 1), "day first": (2, 1, 0), "year first": (0, 1, 2)}


class Stamp(NamedTuple):
    # The clock as it was written, as seconds since 1970.
    wall: int
    # Seconds east of UTC, if it was written.
    offset: int | None = None
    has_year: bool = True
    has_date: bool = True
    # For a date that does not show its order, `wall` in each of `ORDERS`, or None if it cannot be in that one.
    readings: tuple[int | None, ...] = ()


def stamp_in(line: bytes) -> Stamp | None:
    return parsed(*found.groups(b"")) if (found := _IN_LINE.match(line)) else None


def span_of_stamp(line: bytes) -> tuple[int, int] | None:
    if not (found := _IN_LINE.match(line)):
        return None
    return found.start(1 if found[1] else 3), found.end()


def parsed(written: bytes, zone: bytes, seconds: bytes) -> Stamp | None:
    if not written:
        return Stamp(int(seconds), 0) if seconds else None
    dates, (hour, minute, second) = _fields(written)
    # They may stand before the year, as `date` prints them.
    after = [*written.split()[3:], zone.strip()]
    if b"AM" in after or b"PM" in after:
        hour = hour % 12 + 12 * (b"PM" in after)
    if hour > 23 or minute > 59 or second > 60:
        return None
    walls = tuple(_wall(one, hour * 3600 + minute * 60 + second) for one in dates)
    if (wall := next((one for one in walls if one is not None), None)) is None:
        return None
    year, month, _ = dates[walls.index(wall)]
    return Stamp(wall, _offset(after), bool(year), bool(month), walls if len(walls) > 1 else ())


def _wall(day: Sequence[int], seconds: int) -> int | None:
    year, month, number = day if any(day) else (0, 1, 1)
    try:
        return (date(year or NO_YEAR, month, number).toordinal() - _EPOCH) * DAY + seconds
    except ValueError:
        return None


def _fields(written: bytes) -> tuple[list[list[int]], list[int]]:
    """The dates that it may mean, and the time of day. A year, month or day that is not written is 0."""
    digits = _NUMBER.findall(_FRACTION.sub(b"", written))
    numbers = list(map(int, digits))
    if name := _MONTH_NAME.search(written):
        year = next((number for number in numbers if number > 999), 0)
        day, *clock = [number for number in numbers if number <= 999][-4:]
        return [[year, _MONTHS.index(name[0]) + 1, day]], clock
    if len(numbers) == 2:
        numbers = [int(part[at : at + 2]) for part in digits for at in (0, 2, 4)]
        numbers[0] += 2000
    elif len(numbers) == 5 and len(digits[0]) == 4:
        numbers.append(0)
    before, clock = numbers[:-3], numbers[-3:]
    match before:
        case []:
            return [[0, 0, 0]], clock
        case [packed]:
            return [[packed // 10_000, packed // 100 % 100, packed % 100]], clock
        case [first, second]:
            return [[0, second, first] if first > 12 else [0, first, second]], clock
        case [day, month, year] if len(digits[0]) < 4 and b"." in written:
            return [[year + 2000 * (year < 100), month, day]], clock
        case _ if len(digits[0]) < 4:
            return [[before[y] + 2000 * (before[y] < 100), before[m], before[d]] for y, m, d in ORDERS.values()], clock
    return [before], clock


def _offset(after: Sequence[bytes]) -> int | None:
    if (zone := after[-1])[:1] in (b"+", b"-"):
        return int(zone[:1] + b"1") * (int(zone[1:3]) * 3600 + int(zone[3:].lstrip(b":") or 0) * 60)
    return next((_ZONES[name] * 3600 for name in after if name in _ZONES), None)
