"""A template, and a fold: all the templates of a log, which grows by joining the templates of its stretches."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from gembridge.corpus.logs.columns import FEW, RARE, Column
from gembridge.corpus.logs.levels import Level, level_of, stated_level
from gembridge.corpus.logs.records import Place
from gembridge.corpus.logs.stamps import Stamp
from gembridge.corpus.logs.words import may_differ, spans_of_tokens
from gembridge.screening.terminal import WRITTEN_CODES

MOST_TEMPLATES = 8000
_MOST_PLACES = 150_000
_MOST_PERIODS = 300
# A new template is compared with this many of those that it could join.
_MOST_COMPARED = 300
# At a position where words vary. A value is None.
WORDS = b""
_COLOURS = re.compile(WRITTEN_CODES)
_NOTHING = (b"0", b"null", b"nil", b"<nil>", b"None", b"false")
Pattern: TypeAlias = tuple[bytes | None, ...]


class Kind(NamedTuple):
    """Templates of different kinds are never joined."""

    tokens: int
    alarms: tuple[bytes, ...]
    trace: int


class Period(NamedTuple):
    """Lines of a template that are taken to be spread evenly in time."""

    first: Stamp
    last: Stamp
    lines: int


@dataclass(slots=True)
class Template:
    kind: Kind
    pattern: Pattern
    # The first record, without its trace.
    example: bytes
    count: int
    # For each token, and then for a trace's message, its one value or all of them. None for the time.
    columns: list[bytes | Column | None]
    # The first lines, or all if they are few.
    places: list[Place]
    last: Place
    periods: list[Period]

    @property
    def level(self) -> Level:
        """A level that the line states outranks a word in its message."""
        if self.kind.trace or b"5xx" in self.kind.alarms:
            return "error"
        return level_of(stated) if (stated := self.stated_level) else self._level_of_words()

    @property
    def stated_level(self) -> bytes:
        return stated_level(_COLOURS.sub(b"", self.example))

    @property
    def severity(self) -> int:
        """From 0 to 2. `INFO payment failed` is no error, but matters as much as a warning."""
        return 2 if (level := self.level) == "error" else int(bool(level or self._level_of_words()))

    def text(self, shown: Callable[[Column], str]) -> str:
        """With each column that varies as `shown` gives it."""
        example, pieces, done = self.example, list[str](), 0
        for (start, end), column in zip(spans_of_tokens(example), self.columns, strict=False):
            if not isinstance(column, bytes):
                between = _COLOURS.sub(b"", example[done:start]).decode(errors="replace")
                is_same_time = column is None and pieces[-1:] == ["<time>"] and len(between) < 2
                pieces += [] if is_same_time else [between, shown(column) if column else "<time>"]
                done = end
        text = "".join([*pieces, _COLOURS.sub(b"", example[done:]).decode(errors="replace")])
        return " ".join(text.removeprefix("<time>").lstrip(",|:").split())

    def odd_lines(self) -> Iterator[tuple[float, Place]]:
        return (odd for column in self.columns if isinstance(column, Column) for odd in column.odd_lines(self.count))

    def seldom_lines(self) -> Iterator[list[Place]]:
        return (own for column in self.columns if isinstance(column, Column) for own in column.seldom_lines(self.count))

    def add(self, other: "Template") -> None:
        """`other` comes later, and is used up."""
        for at, (own, theirs) in enumerate(zip(self.columns, other.columns, strict=True)):
            if own is None or theirs is None:
                self.columns[at] = None
            elif isinstance(own, Column) or own != theirs:
                self.columns[at] = column = self._column(own)
                column.add(other._column(theirs))
        self.count += other.count
        self.places = self.places + other.places if self.count <= FEW else (self.places + other.places)[:RARE]
        self.last = other.last
        self.periods += other.periods
        if len(self.periods) > 2 * _MOST_PERIODS:
            self.periods = _coarser(self.periods)

    def _level_of_words(self) -> Level:
        """`0 failed` and `error=null` are none."""
        if not (alarms := list(self.kind.alarms)):
            return ""
        tokens = [None, *(column if isinstance(column, bytes) else None for column in self.columns), None]
        for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
            if token and token in alarms and (before == b"0" or after in _NOTHING):
                alarms.remove(token)
        levels = set(map(level_of, alarms))
        return "error" if "error" in levels else "warning" if "warning" in levels else ""

    def _column(self, column: bytes | Column) -> Column:
        return column if isinstance(column, Column) else Column.of_one(column, self.count, self.places)


@dataclass
class Fold:
    templates: list[Template] = field(default_factory=list)
    # By level, the records for which there was no room for a template.
    unfolded: dict[Level, int] = field(default_factory=dict)
    _places: int = 0
    _by_kind: dict[Kind, list[Template]] = field(default_factory=lambda: defaultdict(list))
    _by_pattern: dict[tuple[Kind, Pattern], Template] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return sum(template.count for template in self.templates) + sum(self.unfolded.values())

    def add(self, template: Template) -> Template | None:
        """Returns the template that it became part of."""
        key = (template.kind, template.pattern)
        home = self._by_pattern.get(key) or self._nearest(template)
        if home:
            self._places -= len(home.places)
            home.add(template)
        elif len(self.templates) < MOST_TEMPLATES * (1.25 if template.level == "error" else 1):
            self.templates.append(home := template)
            self._by_kind[template.kind].append(template)
        else:
            self.unfolded[template.level] = self.unfolded.get(template.level, 0) + template.count
            return None
        if self._places > _MOST_PLACES and home.level != "error":
            del home.places[RARE:]
        self._places += len(home.places)
        if len(self._by_pattern) < 4 * MOST_TEMPLATES:
            self._by_pattern[key] = home
        return home

    def _nearest(self, template: Template) -> Template | None:
        best, fewest = None, template.kind.tokens + 1
        words = [(at, word) for at, word in enumerate(template.pattern) if word]
        for other in self._by_kind[template.kind][-_MOST_COMPARED:]:
            pattern = other.pattern
            agreeing = sum([pattern[at] == word for at, word in words])
            if len(words) - agreeing > may_differ(agreeing):
                continue
            either = sum(
                [own is not None or theirs is not None for own, theirs in zip(template.pattern, pattern, strict=True)]
            )
            if (differing := either - agreeing) <= may_differ(agreeing) and differing < fewest:
                best, fewest = other, differing
        return best


def _coarser(periods: list[Period]) -> list[Period]:
    """Neighbours are joined where that blurs the least."""
    spans = sorted(abs(after.last.wall - before.first.wall) for before, after in pairwise(periods))
    longest, joined = spans[len(spans) * 3 // 4], periods[:1]
    for period in periods[1:]:
        if abs(period.last.wall - joined[-1].first.wall) <= longest:
            joined[-1] = Period(joined[-1].first, period.last, joined[-1].lines + period.lines)
        else:
            joined.append(period)
    return joined
