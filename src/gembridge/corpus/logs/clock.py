"""Put the times of several logs on one clock, though some give no zone, no year or no date."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from gembridge.corpus.logs.stamps import DAY, Stamp

_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Clock:
    """Its times are seconds since 1970 on the wall clock of one zone."""

    # Of that zone, which is also that of any time that names none.
    offset: int
    # A time with no year lies in the year before this, and one with no date on this day.
    latest: int
    # What had to be assumed, for the person.
    assumed: str = ""

    @classmethod
    def of(cls, stamps: Iterable[Stamp], *, near: int | None = None) -> "Clock":
        """`stamps` are some of each log's. `near` is a time at which the caller expects lines."""
        seen = list(stamps)
        written = next((stamp.offset for stamp in seen if stamp.offset is not None), None)
        offset = time.localtime().tm_gmtoff if written is None else written
        now, dated = int(time.time()) + offset, [stamp.wall for stamp in seen if stamp.has_year]
        # One line with a wrong date must not move the others into the future.
        latest = max([wall for wall in dated if wall <= now + DAY] or dated or [now])
        latest = latest if near is None else near + 182 * DAY
        clock = cls(offset, latest - latest % DAY)
        whose = "this machine's" if written is None else "as in the other lines"
        assumed = [f"{clock.zone} ({whose})"] if any(stamp.offset is None for stamp in seen) else []
        years = sorted({clock.shown(clock.time(one))[:4] for one in seen if one.has_date and not one.has_year})
        assumed += [f"the year {' or '.join(years)}"] if years else []
        assumed += [f"the date {clock.shown(latest)[:10]}"] if not all(stamp.has_date for stamp in seen) else []
        said = f"Times are in {clock.zone}." if not assumed else f"Assumed where not written: {', '.join(assumed)}."
        return cls(offset, clock.latest, said)

    @property
    def zone(self) -> str:
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        return f"UTC{'-' if self.offset < 0 else '+'}{hours:02}:{minutes:02}" if self.offset else "UTC"

    def time(self, stamp: Stamp) -> int:
        wall = stamp.wall
        if not stamp.has_year:
            wall = wall % DAY + (_dated(wall // DAY, self.latest // DAY) * DAY if stamp.has_date else self.latest)
        return wall if stamp.offset is None else wall - stamp.offset + self.offset

    def shown(self, moment: float) -> str:
        return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=moment)).strftime("%Y-%m-%d %H:%M:%S")


@lru_cache(maxsize=1024)
def _dated(day: int, latest: int) -> int:
    """The last day with that day's month and number, up to just after `latest`."""
    written, limit = _EPOCH + timedelta(day), _EPOCH + timedelta(latest + 1)
    for year in range(limit.year, limit.year - 9, -1):
        try:
            if (candidate := written.replace(year=year)) <= limit:
                return (candidate - _EPOCH).days
        except ValueError:
            continue
    return day
