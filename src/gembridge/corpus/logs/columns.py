"""The values that one position of a template has had. Its memory is bounded, and two can be joined."""

import heapq
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from gembridge.corpus.logs.records import Place
from gembridge.corpus.logs.words import as_written
from gembridge.progress import shortened

# A value that occurs this seldom is rare, and its lines are kept.
RARE = 3
# What occurs up to this often keeps the place of each line, if it is a template or a tiny part of one.
FEW = 400
_MOST_SELDOM_LINES, _SELDOM_SHARE, _SELDOM_ODDS = 1500, 0.01, 1000
_MOST_VALUES = 600
# More different numbers than this are measurements, of which none is rare.
_MOST_CODES = 24
_LARGEST_KEPT = 120
# An outlier is this many times the next smaller value.
_GAP = 4
_LEAST_LINES_FOR_AN_ODD_ONE = 20
_VALUES_SHOWN, _CODES_SHOWN, _LONGEST_VALUE = 6, 12, 40
_NUMBER = re.compile(rb"-?\d{1,12}(?:\.\d{1,20})?(?:e-\d\d?)?([a-zA-Z%]{0,3}|\xc2\xb5s)")
_VARYING = b"0123456789abcdef"


@dataclass(slots=True)
class Column:
    # By value; or once there are too many of them, by their letters without digits and hex. None after that.
    counts: Counter[bytes] | None
    places: dict[bytes, list[Place]] = field(default_factory=dict)
    by_shape: bool = False
    # Set while every value is a number with this unit.
    unit: bytes | None = None
    # The two least, with the line of the first if it may be an outlier.
    least: list[tuple[float, Place | None]] = field(default_factory=list)
    # The largest first, with the line of any that may be an outlier.
    largest: list[tuple[float, Place | None]] = field(default_factory=list)

    @classmethod
    def of_one(cls, value: bytes, count: int, places: Sequence[Place]) -> "Column":
        column = cls(Counter({value: count}), {value: list(places)} if count <= RARE else {})
        if found := _NUMBER.fullmatch(value):
            column.unit = found[1]
            column.least = column.largest = [(float(value[: found.start(1)]), places[0] if count <= RARE else None)]
        return column

    @classmethod
    def of(cls, values: Sequence[bytes], distinct: set[bytes], place: Callable[[int], Place]) -> "Column":
        by_shape = len(distinct) > _MOST_VALUES
        keys = _shapes(values) if by_shape else values
        column = cls(counts := Counter(keys), by_shape=by_shape)
        many = max(len(values) / 4, _LEAST_LINES_FOR_AN_ODD_ONE)
        wanted = _worth_placing(counts) if len(counts) <= _MOST_VALUES else set(counts)
        if len(wanted) > many and not by_shape:
            # Where rare values are the rule, only an odd shape tells.
            shapes = Counter(each := _shapes(values))
            wanted = {value for value, shape in zip(values, each, strict=True) if shapes[shape] <= RARE}
        if len(counts) > _MOST_VALUES or len(wanted) > 3 * many:
            column.counts = None
        elif wanted and len(wanted) <= many:
            for at in [at for at, key in enumerate(keys) if key in wanted]:
                column.places.setdefault(keys[at], []).append(place(at))
        if found := _NUMBER.fullmatch(values[0]):
            column._measure(found[1], values, list(distinct), place)
        return column

    def add(self, other: "Column") -> None:
        if self.unit is not None and self.unit == other.unit:
            self.least = sorted((dict(self.least) | dict(other.least)).items())[:2]
            by_number = dict(self.largest) | dict(other.largest)
            self.largest = [(number, by_number[number]) for number in heapq.nlargest(_LARGEST_KEPT, by_number)]
        else:
            self.unit, self.largest = None, []
        if self.by_shape != other.by_shape:
            (other if self.by_shape else self)._count_by_shape()
        if self.counts is None or other.counts is None:
            self.counts, self.places = None, {}
            return
        self.counts.update(other.counts)
        for key, places in other.places.items():
            self.places[key] = self.places.get(key, []) + places
        self._drop_common_places()
        if len(self.counts) > _MOST_VALUES and not self.by_shape:
            self._count_by_shape()
        if len(self.counts) > _MOST_VALUES:
            self.counts, self.places = None, {}

    def odd_lines(self, total: int) -> Iterator[tuple[float, Place]]:
        """Those with a rare value or an outlier, each with how many ordinary lines there are for one such."""
        rare = [place for places in self._lines_by_value() if len(places) <= RARE for place in places]
        gaps = (at for at in range(1, len(self.largest)) if self.largest[at - 1][0] > _GAP * self.largest[at][0] > 0)
        outliers = [place for _, place in self.largest[: max(gaps, default=0)] if place]
        if (low := self.least[0][1] if self.unit is not None else None) and self._has_low_outlier():
            outliers.append(low)
        for odd in (rare, outliers):
            if odd and total >= _LEAST_LINES_FOR_AN_ODD_ONE * len(odd) ** 1.5:
                yield from ((total / len(odd), place) for place in odd)

    def seldom_lines(self, total: int) -> Iterator[list[Place]]:
        """Those of each value that is not rare, but a tiny part of the whole."""
        return (places for places in self._lines_by_value() if RARE < len(places) <= total / _SELDOM_ODDS)

    def shown(self, total: int) -> str:
        if self.counts and not self.by_shape:
            common, usual = self.counts.most_common(_VALUES_SHOWN), self._usual_values()
            if self.unit is None or len(common) == len(self.counts):
                is_telling = common[0][1] > 1 and 2 * sum(count for _, count in common) > total
            else:
                # Codes, such as a status, with a few odd ones.
                common, is_telling = usual, len(usual) <= _CODES_SHOWN and sum(n for _, n in usual) > 0.95 * total
            if is_telling:
                rest = [f"{more} more"] if (more := len(self.counts) - len(common)) else []
                shown = (f"{shortened(as_written(value), _LONGEST_VALUE)} x{count}" for value, count in common)
                return "<" + ", ".join([*shown, *rest]) + ">"
        if self.unit is not None:
            return f"<{self.least[0][0]:.12g}..{self.largest[0][0]:.12g}{self.unit.decode()}>"
        return "<*>"

    def _has_low_outlier(self) -> bool:
        """The least of many numbers is further from the next than that is from the largest."""
        least, second = self.least[0][0], self.least[-1][0]
        return len(self.largest) > _MOST_CODES and second - least > self.largest[0][0] - second

    def _lines_by_value(self) -> Iterable[list[Place]]:
        is_measured = self.unit is not None and (self.by_shape or len(self._usual_values()) > _MOST_CODES)
        return () if is_measured else self.places.values()

    def _usual_values(self) -> list[tuple[bytes, int]]:
        return [one for one in (self.counts or Counter()).most_common() if one[1] > RARE]

    def _drop_common_places(self) -> None:
        """A value keeps the places of all its lines, or of none."""
        counts = self.counts or Counter()
        whole = {key: places for key, places in self.places.items() if len(places) == counts[key]}
        wanted = _worth_placing(counts) if any(len(places) > RARE for places in whole.values()) else whole
        self.places = {key: places for key, places in whole.items() if key in wanted}

    def _measure(
        self, unit: bytes, values: Sequence[bytes], distinct: list[bytes], place: Callable[[int], Place]
    ) -> None:
        text = b"\n%b\n" % b"\n".join(distinct)
        bare = text.replace(unit + b"\n", b"\n") if unit else text
        if bare.replace(b"e-", b"").translate(None, b"0123456789.-\n") or len(text) - len(bare) != len(unit) * len(
            distinct
        ):
            return
        try:
            numbers = list(map(float, bare.split()))
        except ValueError:
            return
        if len(numbers) != len(distinct) or max(numbers) >= 1e12:
            return
        largest = heapq.nlargest(_LARGEST_KEPT // 4, zip(numbers, distinct, strict=True))
        # In a short stretch, what stands out cannot be told yet.
        usual = largest[-1][0] if len(largest) == _LARGEST_KEPT // 4 else 0
        self.unit, self.least = unit, [(number, None) for number in heapq.nsmallest(2, numbers)]
        self.largest = [(n, place(values.index(value)) if n > 2 * usual else None) for n, value in largest]
        if not usual or self._has_low_outlier():
            least = self.least[0][0]
            self.least[0] = (least, place(values.index(distinct[numbers.index(least)])))

    def _count_by_shape(self) -> None:
        counts, places = Counter[bytes](), dict[bytes, list[Place]]()
        for value, count in (self.counts or {}).items():
            counts[shape := value.translate(None, _VARYING)] += count
            places.setdefault(shape, []).extend(self.places.get(value, ()))
        self.counts, self.places, self.by_shape = self.counts and counts, places, True
        self._drop_common_places()


def _shapes(values: Sequence[bytes]) -> list[bytes]:
    return b"\n".join(values).translate(None, _VARYING).split(b"\n")


def _worth_placing(counts: Counter[bytes]) -> set[bytes]:
    """The rare values, and then the next rarest while their lines are few."""
    wanted, room = set(), min(counts.total() * _SELDOM_SHARE, _MOST_SELDOM_LINES)
    for value, count in reversed(counts.most_common()):
        if count > RARE and (count > FEW or (room := room - count) < 0):
            break
        wanted.add(value)
    return wanted
