"""Put the times of several logs on one clock, though some give no zone, no year or no date."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from gembridge.corpus.logs.stamps import DAY, ORDERS, Stamp

_EPOCH = date(1970, 1, 1)


@dataclass(frozen=True)
class Clock:
    """Its times are seconds since 1970 on the wall clock of one zone."""

    # Of that zone, which is also that of any time that names none.
    offset: int
    # A time with no year lies in the year before this, and one with no date on this day.
    latest: int
    # Which of `ORDERS` a date such as 03/01/26 is in.
    order: int = 0
    # A time with no date that is later in the day than this is on the day before: the log has passed midnight.
    day_ends: int = DAY
    # What had to be assumed, for the person.
    assumed: str = field(default="", repr=False)

    @classmethod
    def of(cls, stamps: Iterable[Stamp], *, near: int | None = None) -> "Clock":
        """`stamps` are some of each log's, first ones first. `near` is a time at which the caller expects lines."""
        seen, now = list(stamps), int(time.time())
        order = _likeliest_order([stamp.readings for stamp in seen if stamp.readings], now, near)
        dated = [_wall(stamp, order) for stamp in seen if stamp.has_year]
        # One line with a wrong date must not move the others into the future.
        latest = max([wall for wall in dated if wall <= now + 2 * DAY] or dated or [now])
        written = next((stamp.offset for stamp in seen if stamp.offset is not None), None)
        # Summer time is as it was when the log was written.
        then = latest if dated or near is None else near
        offset = time.localtime(min(max(then, DAY), now)).tm_gmtoff if written is None else written
        undated = [stamp.wall % DAY for stamp in seen if not stamp.has_date]
        if near is not None:
            latest = near if len(undated) == len(seen) else near + 182 * DAY
        elif not dated:
            latest += offset
        day_ends = (undated[0] + undated[-1]) // 2 if undated and undated[-1] < undated[0] - 3600 else DAY
        # An evening that the caller names is before that midnight.
        latest += DAY * (near is not None and near % DAY > day_ends)
        clock = cls(offset, latest - latest % DAY, order, day_ends)
        whose = "this machine's" if written is None else "as in the other lines"
        assumed = [f"{clock.zone} ({whose})"] if any(stamp.offset is None for stamp in seen) else []
        years = sorted({clock.shown(clock.time(one))[:4] for one in seen if one.has_date and not one.has_year})
        assumed += [f"the year {' or '.join(years)}"] if years else []
        assumed += [f"the date {clock.shown(latest)[:10]}"] if not all(stamp.has_date for stamp in seen) else []
        is_open = any(len(set(stamp.readings) - {None}) > 1 for stamp in seen)
        assumed += [f"dates with the {list(ORDERS)[order]}"] if is_open else []
        said = f"Times are in {clock.zone}." if not assumed else f"Assumed where not written: {', '.join(assumed)}."
        return replace(clock, assumed=said)

    @property
    def zone(self) -> str:
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        return f"UTC{'-' if self.offset < 0 else '+'}{hours:02}:{minutes:02}" if self.offset else "UTC"

    def time(self, stamp: Stamp) -> int:
        wall = _wall(stamp, self.order)
        if not stamp.has_date:
            wall = self.latest + wall % DAY - DAY * (wall % DAY > self.day_ends)
        elif not stamp.has_year:
            wall = wall % DAY + _dated(wall // DAY, self.latest // DAY) * DAY
        return wall if stamp.offset is None else wall - stamp.offset + self.offset

    def shown(self, moment: float) -> str:
        return (datetime.fromtimestamp(0, UTC) + timedelta(seconds=moment)).strftime("%Y-%m-%d %H:%M:%S")


def _wall(stamp: Stamp, order: int) -> int:
    return (stamp.readings and stamp.readings[order]) or stamp.wall


def _likeliest_order(readings: Sequence[Sequence[int | None]], now: int, near: int | None) -> int:
    """That in which the dates can be, are past, and lie close together; or else are when they were expected."""

    def doubts(order: int) -> tuple[int, ...]:
        walls = [wall for own in readings if (wall := own[order])]
        first, last = min(walls, default=0), max(walls, default=0)
        away = -(_EPOCH + timedelta(seconds=last)).year if near is None else abs(last - near) // DAY
        return -len(walls), last > now + 2 * DAY, (last - first) // DAY, away

    return min(range(len(ORDERS)), key=doubts)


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
