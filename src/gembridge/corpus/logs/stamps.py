"""Find the time in a line of a log, in the formats that programs write."""

import re
from datetime import date
from typing import NamedTuple

DAY = 86_400
# A leap year, in which a time with no year is kept until its year has been chosen.
NO_YEAR = 2000
_EPOCH = date(1970, 1, 1).toordinal()
_MONTHS = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_MONTH = b"(?:%b)" % b"|".join(_MONTHS)
_CLOCK = rb"\d\d?:\d\d:\d\d"
_WRITTEN = rb"|".join(
    (
        rb"\d{4}[-/.]\d\d[-/.]\d\d[T _-] ?\d\d?[:.]\d\d[:.]\d\d",  # 2026-03-01T10:00:00
        rb"\d\d?[/ -]%b[/ -]\d{4}[: ]%b" % (_MONTH, _CLOCK),  # 01/Mar/2026:10:00:00
        rb"%b +\d\d?,? (?:\d{4},? )?%b(?: \d{4}\b)?" % (_MONTH, _CLOCK),  # Mar  1 10:00:00
        rb"\d\d?[/.-]\d\d?(?:[/.-](?:\d{4}|\d\d))?,? %b" % _CLOCK,  # 03/01/2026, 26/03/01 or 03-01 10:00:00
        rb"\d{8}[-T ]\d\d?:\d\d?:\d\d?",  # 20260301-10:00:00
        rb"(?<![^\n])\d{6} \d{6}(?= )",  # 260301 100000
        rb"(?<![^\n ])[IWEF]\d{4} %b" % _CLOCK,  # I0301 10:00:00
        rb"(?<![^\n\[])%b" % _CLOCK,  # 10:00:00
    )
)
_AFTER = rb"(?:[.,:]\d{1,9})?( [AP]M\b|Z\b| ?[+-][01]\d:?[0-5]\d\b| (?:UTC|GMT)\b|)"
_TIME_KEY = rb'"(?:ts|time|timestamp)": ?|\b(?:ts|time)=|audit\('
_SECONDS = rb"(?:(?:[^ \n]++ ){0,5}|[^\n]{0,300}?(?:%b))([12]\d{9})(?:\d{3})?\b" % _TIME_KEY
_STAMP = rb"[^\n]{0,4000}?(?=[\dA-Z])(?<![\d.:])(%b)%b" % (_WRITTEN, _AFTER)
_IN_LINE = re.compile(rb"%b|%b" % (_STAMP, _SECONDS))
# For each line, the three groups that `parsed` takes. All are empty if it has no time.
IN_EACH_LINE = re.compile(rb"(?:%b|%b|)[^\n]*+\n" % (_STAMP, _SECONDS))
_NUMBER = re.compile(rb"\d+")
_MONTH_NAME = re.compile(_MONTH)


class Stamp(NamedTuple):
    # The clock as it was written, as seconds since 1970.
    wall: int
    # Seconds east of UTC, if it was written.
    offset: int | None = None
    has_year: bool = True
    has_date: bool = True


def stamp_in(line: bytes) -> Stamp | None:
    return parsed(*found.groups(b"")) if (found := _IN_LINE.match(line)) else None


def span_of_stamp(line: bytes) -> tuple[int, int] | None:
    if not (found := _IN_LINE.match(line)):
        return None
    return found.start(1 if found[1] else 3), found.end()


def parsed(written: bytes, zone: bytes, seconds: bytes) -> Stamp | None:
    if not written:
        return Stamp(int(seconds), 0) if seconds else None
    year, month, day, hour, minute, second = _fields(written)
    zone = zone.strip()
    if zone in (b"AM", b"PM"):
        hour, zone = hour % 12 + 12 * (zone == b"PM"), b""
    try:
        days = date(year or NO_YEAR, month or 1, day or 1).toordinal() - _EPOCH
    except ValueError:
        return None
    if hour > 23 or minute > 59 or second > 60:
        return None
    return Stamp(days * DAY + hour * 3600 + minute * 60 + second, _offset(zone), bool(year), bool(month))


def _fields(written: bytes) -> tuple[int, int, int, int, int, int]:
    """A year, month or day that is not written is 0."""
    digits = _NUMBER.findall(written)
    numbers = list(map(int, digits))
    if name := _MONTH_NAME.search(written):
        year = next((number for number in numbers if number > 999), 0)
        day, hour, minute, second = (number for number in numbers if number <= 999)
        return year, _MONTHS.index(name[0]) + 1, day, hour, minute, second
    if len(numbers) == 2:
        digits = [part[at : at + 2] for part in digits for at in (0, 2, 4)]
        numbers = list(map(int, digits))
    *before, hour, minute, second = numbers
    match before:
        case []:
            year = month = day = 0
        case [packed]:
            year, month, day = packed // 10_000, packed // 100 % 100, packed % 100
        case [month, day]:
            year = 0
        case [first, second_part, year] if len(digits[2]) == 4:
            # With dots the day comes first, and otherwise only if it cannot be a month.
            day, month = (first, second_part) if first > 12 or b"." in written else (second_part, first)
        case _:
            year, month, day = before
            year += 2000 * (year < 100)
    return year, month, day, hour, minute, second


def _offset(zone: bytes) -> int | None:
    if zone[:1] not in (b"+", b"-"):
        return 0 if zone else None
    return int(zone[:1] + b"1") * (int(zone[1:3]) * 3600 + int(zone[-2:]) * 60)
