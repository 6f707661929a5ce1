"""`since` and `until`: what a caller may write, and which times lie between them."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Literal

from gembridge.corpus.logs.clock import Clock
from gembridge.corpus.logs.stamps import DAY, Stamp

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": DAY, "w": 7 * DAY}
_PART = r"(\d{1,6}(?:\.\d{1,6})?) ?(s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hrs?|hours?|d|days?|w|weeks?)(?![a-z]) ?"
_BACK = re.compile(rf"-?(?:{_PART}){{1,4}}(?:ago)?")
_ONE_DIGIT_HOUR = re.compile(r"(?<![\d:+-])(?=\d:\d\d)")


@dataclass(frozen=True)
class Bound:
    # `at` a moment, `daily` at a time of day, or `back` from the last line.
    kind: Literal["at", "daily", "back"]
    seconds: int
    offset: int | None = None

    @classmethod
    def parse(cls, written: str, *, is_end: bool) -> "Bound":
        """Raises ValueError. A date alone ends at the end of its day."""
        text = written.strip()[:100]
        if _BACK.fullmatch(text.lower()):
            return cls("back", round(sum(float(n) * _UNITS[unit[0]] for n, unit in re.findall(_PART, text.lower()))))
        text = _ONE_DIGIT_HOUR.sub("0", re.sub(r" ?(?i:utc|gmt|z)$", "Z", text).replace("/", "-"))
        with suppress(ValueError):
            day = date.fromisoformat(text)
            return cls._at(datetime.combine(day, time(23, 59, 59) if is_end else time()))
        with suppress(ValueError):
            return cls._at(datetime.fromisoformat(text))
        with suppress(ValueError):
            if ":" in text:
                at = cls._at(datetime.combine(date(1970, 1, 1), time.fromisoformat(text)))
                return cls("daily", at.seconds, at.offset)
        raise ValueError("write it like 2026-03-01T10:02, 2026-03-01, 10:02 or 2h")

    @classmethod
    def _at(cls, moment: datetime) -> "Bound":
        if not 1970 <= moment.year <= 9000:
            raise ValueError
        offset = moment.utcoffset()
        return cls(
            "at", int(moment.replace(tzinfo=UTC).timestamp()), None if offset is None else int(offset.total_seconds())
        )


@dataclass(frozen=True)
class Window:
    """Both ends are included, to the second. Its times are the clock's."""

    clock: Clock
    start: float
    end: float
    # Then they are times of day, and the window may cross midnight.
    is_daily: bool = False
    # A log's offsets before and after its clocks changed. Times with these are taken as they are written.
    as_written: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, since: Bound | None, until: Bound | None, clock: Clock, last: int, offsets: tuple[int, ...]
    ) -> "Window":
        """`last` is the time of the logs' last line, and `offsets` those of a log whose clocks changed."""
        is_by_the_wall = all(bound.kind != "back" and bound.offset is None for bound in (since, until) if bound)
        as_written = offsets if is_by_the_wall else ()

        def seconds(bound: Bound) -> int:
            if bound.kind == "back":
                return last - bound.seconds
            return bound.seconds + (0 if bound.offset is None else clock.offset - bound.offset)

        start, end = seconds(since) if since else -math.inf, seconds(until) if until else math.inf
        kinds = [bound.kind if bound else None for bound in (since, until)]
        if set(kinds) <= {"daily", None}:
            return cls(clock, start % DAY if since else 0, end % DAY if until else DAY, True, as_written)
        # Beside a moment, a time alone is the nearest one that leaves something between them.
        if kinds[0] == "daily":
            start = end - (end - start) % DAY
        elif kinds[1] == "daily":
            end = start + (end - start) % DAY
        return cls(clock, start, end, False, as_written)

    def holds(self, stamp: Stamp) -> bool:
        moment = self.clock.time(stamp._replace(offset=None) if stamp.offset in self.as_written else stamp)
        if not self.is_daily:
            return self.start <= moment <= self.end
        moment %= DAY
        return self.start <= moment <= self.end if self.start <= self.end else not self.end < moment < self.start

    def __str__(self) -> str:
        ends = [(self.start, "from"), (min(self.end, DAY - 1) if self.is_daily else self.end, "to")]
        shown = [f"{word} {self.clock.shown(end)[11 * self.is_daily :]}" for end, word in ends if math.isfinite(end)]
        changed = " (as the log writes them: its clocks changed)" if self.as_written else ""
        return " ".join(shown) + (" of each day" if self.is_daily else "") + changed
