"""When a template's lines came: how they are spread over a log's time, and whether they burst, began or stopped."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, compress, groupby, pairwise
from statistics import median

from gembridge.corpus.logs.clock import Clock
from gembridge.corpus.logs.stamps import DAY
from gembridge.corpus.logs.templates import Period

_CELLS = 120
_LEAST_LINES = 20
# A burst has this many times the lines of a usual cell, and lasts no more than this share of the log.
_BURST, _LONGEST_BURST, _MOST_BURSTS = 5, 0.25, 3
# A template began or stopped if it was absent for this share of the log, and for this many of its usual gaps.
_ABSENT_SHARE, _ABSENT_GAPS = 0.1, 15
# Fewer periods than this may be in order by chance.
_FEWEST_PERIODS = 8
# In lengths of the log.
_MARGIN = 10
_BARS = "·▁▂▃▄▅▆▇█"
_BAR_CELLS = 12


@dataclass(frozen=True)
class Timeline:
    clock: Clock
    start: int
    end: int
    # For each equal part of its time, whether the log has lines in it.
    _is_active: Sequence[bool] = ()

    @classmethod
    def of(cls, each: Sequence[Sequence[Period]]) -> "Timeline":
        """From the periods of each template. Times far from those of most lines are not the log's own."""
        steady = [periods for periods in each if len(periods) >= _FEWEST_PERIODS and _is_in_order(periods)] or each
        steady = sorted(steady, key=_lines, reverse=True)
        totals = list(accumulate(map(_lines, steady)))
        largest = bisect_left(totals, totals[-1] / 2) + 1
        clock = Clock.of([*(periods[0].first for periods in steady), *(periods[-1].last for periods in steady[::-1])])
        spans = list(map(cls(clock, 0, 0).span, steady))
        start, end = _widened(spans[:largest])
        start, end = _widened([(first, last) for first, last in spans if first <= end and start <= last])
        times = (clock.time(stamp) for period in chain(*each) for stamp in period[:2])
        near = [moment for moment in times if start <= moment <= end]
        whole = cls(clock, min(near), max(near))
        return replace(whole, _is_active=list(map(bool, whole._cells(chain(*each), min(_CELLS, whole._length)))))

    def span(self, periods: Iterable[Period]) -> tuple[int, int]:
        times = [self.clock.time(stamp) for period in periods for stamp in period[:2]]
        return min(times), max(times)

    def lacks(self, periods: Sequence[Period]) -> bool:
        first, last = self.span(periods)
        return first < self.start or last > self.end

    def shown(self, moment: float) -> str:
        """As short as the log's length allows."""
        first, last, own = (self.clock.shown(one) for one in (self.start, self.end, moment))
        return own[11:] if first[:10] == last[:10] == own[:10] else own[5:] if first[:4] == last[:4] == own[:4] else own

    def between(self, start: float, end: float) -> str:
        return self.shown(start) if int(start) == int(end) else f"{self.shown(start)} to {self.shown(end)}"

    def events(self, periods: Sequence[Period]) -> Iterator[str]:
        count, (first, last), length = _lines(periods), self.span(periods), self._length
        if count < _LEAST_LINES or length < 10 or self.lacks(periods):
            return
        bursts = self._bursts(periods, count)
        for start, end, lines in bursts:
            during = self.between(max(start, first), min(end, last))
            yield f"burst {during} ({'' if lines == count else 'about '}x{lines})"
        if sum(lines for *_, lines in bursts) >= count:
            return
        absent = max(_ABSENT_SHARE * length, _ABSENT_GAPS * (last - first) / count)
        if first - self.start > absent:
            yield f"began {self.shown(first)}"
        if self.end - last > absent:
            yield f"stopped {self.shown(last)}"

    def bar(self, periods: Sequence[Period]) -> str:
        cells = self._cells(periods, _BAR_CELLS)
        return "".join(_BARS[cell > 0 and 1 + round((len(_BARS) - 2) * cell / max(cells))] for cell in cells)

    @property
    def _length(self) -> int:
        return self.end - self.start + 1

    def _bursts(self, periods: Sequence[Period], count: int) -> list[tuple[float, float, int]]:
        """The start, end and lines of each. More than a few are the template's usual way."""
        cells = self._cells(periods, len(self._is_active))
        active, width = list(compress(cells, self._is_active)), self._length / len(cells)
        usual = max(median(active), count / len(active) / _BURST)
        threshold, bursts, high = (max(cells) + 3 * usual) / 4, [], 0
        for is_high, run in groupby(cells, lambda cell: cell > threshold):
            own, low = list(run), high
            high += len(own)
            is_strong = max(own) >= _BURST * (usual + usual**0.5) and sum(own) >= max(_LEAST_LINES, count / 10)
            if is_high and is_strong and len(own) <= _LONGEST_BURST * len(active):
                bursts.append((self.start + low * width, self.start + high * width, round(sum(own))))
        return bursts if len(bursts) <= _MOST_BURSTS else []

    def _cells(self, periods: Iterable[Period], count: int) -> list[float]:
        cells, scale = [0.0] * count, count / self._length
        for period in periods:
            first, last = sorted(self.clock.time(stamp) - self.start for stamp in period[:2])
            low, high = first * scale, (last + 1) * scale
            for cell in range(max(int(low), 0), min(int(high) + 1, count)):
                cells[cell] += period.lines * max(min(high, cell + 1) - max(low, cell), 0) / (high - low)
        return cells


def _is_in_order(periods: Sequence[Period]) -> bool:
    """But for a few steps back, as where files were joined."""
    return 10 * sum(after.first.wall < before.first.wall for before, after in pairwise(periods)) <= len(periods)


def _lines(periods: Iterable[Period]) -> int:
    return sum(period.lines for period in periods)


def _widened(spans: Sequence[tuple[int, int]]) -> tuple[int, int]:
    start, end = min(first for first, _ in spans), max(last for _, last in spans)
    margin = max(_MARGIN * (end - start), DAY)
    return start - margin, end + margin
