"""Dates, times and durations, which Excel stores as a number of days."""

import datetime
import re
from collections.abc import Callable
from functools import lru_cache

from gembridge.sources.formats.sheets.cells import Cell

_FIELD = re.compile(r"y+|m+|d+|h+|s+|\[(h+|m+|s+)\]", re.IGNORECASE)
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_LAST_DAY = 2_957_000
# More days than this under a format of hours and minutes are a date, whose day is not shown.
_LONGEST_DURATION = 3650
Moment = datetime.datetime | datetime.time | datetime.timedelta


def iso(value: Moment) -> str:
    """With no more fields than it needs."""
    if isinstance(value, datetime.timedelta):
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        return f"{'-' * (value.days < 0)}{hours}{iso((datetime.datetime.min + rest).time())[2:]}"
    if isinstance(value, datetime.datetime):
        return f"{value.date()} {iso(value.time())}".removesuffix(" 00:00")
    return value.isoformat("milliseconds" if value.microsecond else "seconds" if value.second else "minutes")


@lru_cache(maxsize=1024)
def is_date(tokens: tuple[str, ...]) -> bool:
    """Some programs write a unit without quotes, as in `0 days` or `0.0 m`."""
    first = next(
        (token for token in tokens if token.lower() in ("0", "#", "?", "general") or _FIELD.fullmatch(token)), ""
    )
    return bool(_FIELD.fullmatch(first)) and "#" not in tokens


def date_cell(days: float, tokens: tuple[str, ...], literal: Callable[[str], str], from_1904: bool) -> Cell | None:
    """None for a number that is no date, which a spreadsheet shows as ####."""
    fields = _fields(tokens)
    is_duration = any(field.startswith("[") for field in fields)
    if abs(days) > _LAST_DAY or (days < 0 and not is_duration):
        return None
    elapsed = datetime.timedelta(milliseconds=round(abs(days) * 86_400_000))
    # Excel takes 1900 for a leap year.
    start = datetime.datetime(1904, 1, 1) if from_1904 else datetime.datetime(1899, 12, 31 if days < 60 else 30)
    moment = start + elapsed
    twelve_hours, fraction = "am/pm" in fields or "a/p" in fields, iter(f"{moment.microsecond:06}")
    pieces = [
        next(fraction, "0")
        if token == "0"
        else _field(field, moment, elapsed, twelve_hours)
        if field
        else literal(token)
        for token, field in zip(tokens, fields, strict=True)
    ]
    shown = "-" * (days < 0) + " ".join("".join(pieces).split())
    if is_duration:
        return Cell(-elapsed if days < 0 else elapsed, shown)
    if days > _LONGEST_DURATION or any(field.startswith(("y", "m", "d")) for field in fields):
        return Cell(moment, shown)
    return Cell(moment.time() if days < 1 else elapsed, shown)


@lru_cache(maxsize=1024)
def _fields(tokens: tuple[str, ...]) -> tuple[str, ...]:
    """For each token its field, or nothing. `m` is `n`, for minutes, after hours or before seconds."""
    fields = [token.lower() if _FIELD.fullmatch(token) or token.lower() in ("am/pm", "a/p") else "" for token in tokens]
    places = [index for index, field in enumerate(fields) if field]
    letters = ["", *(fields[index].lstrip("[")[0] for index in places), ""]
    for before, index, after in zip(letters, places, letters[2:], strict=False):
        if fields[index] in ("m", "mm") and (before == "h" or after == "s"):
            fields[index] = "n" * len(fields[index])
    return tuple(fields)


def _field(field: str, moment: datetime.datetime, elapsed: datetime.timedelta, twelve_hours: bool) -> str:
    letter, length = field[0], len(field)
    if letter == "[":
        return f"{int(elapsed.total_seconds()) // _SECONDS[field[1]]:0{length - 2}}"
    if letter == "a":
        return ("AM" if moment.hour < 12 else "PM")[: length // 2]
    if letter == "y":
        return f"{moment.year:04}"[2 if length < 3 else 0 :]
    if letter in "md" and length > 2:
        name = moment.strftime("%B" if letter == "m" else "%A")
        return name[:3] if length == 3 else name[0] if (letter, length) == ("m", 5) else name
    hour = (moment.hour % 12 or 12) if twelve_hours else moment.hour
    number = {"m": moment.month, "d": moment.day, "h": hour, "n": moment.minute, "s": moment.second}[letter]
    return f"{number:0{min(length, 2)}}"
