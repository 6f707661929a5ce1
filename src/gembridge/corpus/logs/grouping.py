"""Find the templates of one stretch of a log.

Records with as many tokens are taken as a table, and the table is divided by the columns in which words vary. All the
work is on whole columns, so a line costs the same whether or not its values have been seen before.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from gembridge.corpus.logs.columns import FEW, RARE, Column
from gembridge.corpus.logs.levels import alarm_in, alarms_among, is_before_a_code
from gembridge.corpus.logs.records import JOINT, Place, Records, trace_key, trace_message
from gembridge.corpus.logs.stamps import span_of_stamp, stamp_in
from gembridge.corpus.logs.templates import WORDS, Kind, Period, Template
from gembridge.corpus.logs.words import (
    MOST_TOKENS,
    is_word,
    keyed_values,
    may_differ,
    spaced,
    spans_of_tokens,
    words_among,
)

# In a table of this many rows, a column with a different word in most of them is free text.
_ROWS_FOR_FREE_TEXT = 40
_SAMPLE_ROWS = 200
_LONGEST_EXAMPLE = 2000


def templates_in(records: Records, periods: int) -> Iterator[tuple[Template, Sequence[int]]]:
    """Each with the numbers of its records. `periods` is how finely a template's times are kept."""
    text = spaced(records.text)
    rows = [line.partition(JOINT)[0] for line in text.split(b"\n")] if JOINT in text else text.split(b"\n")
    tokens = [row.split(None, MOST_TOKENS) for row in rows]
    tables = defaultdict[tuple[int, int], list[int]](list)
    if JOINT in text:
        for number, record in enumerate(records.each):
            tables[len(tokens[number]), trace_key(record) if JOINT in record else 0].append(number)
    else:
        by_width = defaultdict[int, list[int]](list)
        for number, width in enumerate(map(len, tokens)):
            by_width[width].append(number)
        tables.update(((width, 0), numbers) for width, numbers in by_width.items())
    waiting = [(numbers, trace) for (width, trace), numbers in tables.items() if width or trace]
    while waiting:
        numbers, trace = waiting.pop()
        table = [tokens[number] for number in numbers]
        if parts := _divided_by_sample(records, numbers, table) or (whole := _Table(records, numbers, table)).divided():
            waiting += ((part, trace) for part in parts)
        else:
            yield whole.template(trace, periods), numbers


def _divided_by_sample(records: Records, numbers: list[int], rows: list[list[bytes]]) -> list[list[int]] | None:
    """It saves looking at all the columns of a long table that will be divided anyway."""
    if (step := len(rows) // _SAMPLE_ROWS) < 4:
        return None
    first = rows[0]
    for at in range(1, len(first)):
        if is_before_a_code(first[at - 1]):
            column = [row[at] for row in rows]
            if alarms := _alarms(set(column), first[at - 1], ()):
                return _parts(numbers, column, alarms)
    if (word_at := _Table(records, numbers[::step], rows[::step]).dividing_column()) is None:
        return None
    column = [row[word_at] for row in rows]
    return _parts(numbers, column, {word: word for word in words_among(set(column))})


def _alarms(distinct: set[bytes], before: bytes, words: Collection[bytes]) -> dict[bytes, bytes]:
    """By value. It is empty if all the values of the column are alike in this."""
    may_alarm = distinct if is_before_a_code(before) and len(distinct) < 100 else alarms_among(words)
    alarms = {value: alarm for value in may_alarm if (alarm := alarm_in(value, before))}
    return alarms if alarms and len({alarms.get(value) for value in distinct}) > 1 else {}


def _parts(numbers: list[int], column: Sequence[bytes], keys: dict[bytes, bytes]) -> list[list[int]]:
    parts = defaultdict[bytes | None, list[int]](list)
    for number, key in zip(numbers, map(keys.get, column), strict=True):
        parts[key].append(number)
    return list(parts.values())


class _Table:
    def __init__(self, records: Records, numbers: list[int], rows: list[list[bytes]]) -> None:
        self._records = records
        self._numbers = numbers
        self._first = rows[0]
        self._example = records.each[numbers[0]].partition(JOINT)[0]
        self._keyed = keyed_values(self._example)
        # By position, for those with more than one value: all the values, and the different ones.
        self._varying: dict[int, tuple[Sequence[bytes], set[bytes]]] = {}
        self._words: dict[int, set[bytes]] = {}
        for at, column in enumerate(zip(*rows, strict=True) if len(rows) > 1 else ()):
            if column[0] != column[-1] or column.count(column[0]) < len(column):
                self._varying[at] = (column, distinct := set(column))
                if at < MOST_TOKENS and (words := words_among(distinct)):
                    self._words[at] = set(words)

    def divided(self) -> list[list[int]] | None:
        """None if it is one template."""
        for at, (column, distinct) in self._varying.items():
            if alarms := _alarms(distinct, self._first[at - 1] if at else b"", self._words.get(at, ())):
                return _parts(self._numbers, column, alarms)
        if (word_at := self.dividing_column()) is None:
            return None
        return _parts(self._numbers, self._varying[word_at][0], {word: word for word in self._words[word_at]})

    def dividing_column(self) -> int | None:
        rows = len(self._numbers)
        differing = [at for at in self._words if at not in self._keyed]
        if rows >= _ROWS_FOR_FREE_TEXT:
            differing = [at for at in differing if 2 * len(self._words[at]) <= rows]
        agreeing = sum(
            at not in self._varying and at not in self._keyed and is_word(token) for at, token in enumerate(self._first)
        )
        if len(differing) <= may_differ(agreeing):
            return None
        # The column with the fewest words tells most surely which lines belong together.
        return min(
            differing, key=lambda one: len(self._words[one]) + (len(self._words[one]) < len(self._varying[one][1]))
        )

    def template(self, trace: int, periods: int) -> Template:
        numbers, first, example = self._numbers, self._first, self._example
        columns: list[bytes | Column | None] = list(first)
        if time := span_of_stamp(example):
            for at, (start, end) in enumerate(spans_of_tokens(example[: time[1] + 1])[: len(columns)]):
                if start < time[1] and end > time[0] - 2:
                    columns[at] = None
        for at, (values, distinct) in self._varying.items():
            if columns[at] is not None:
                columns[at] = Column.of(values, distinct, self._place)
        if trace:
            # One more column, so that a new message under the usual frames stands out.
            messages = [trace_message(self._records.each[number]) for number in numbers]
            distinct = set(messages)
            columns.append(Column.of(messages, distinct, self._place) if len(distinct) > 1 else messages[0])
        pattern = tuple(
            None if at in self._keyed else WORDS if at in self._words else token if is_word(token) else None
            for at, token in enumerate(first[:MOST_TOKENS])
        )
        alarms = tuple(filter(None, map(alarm_in, first, [b"", *first])))
        return Template(
            kind=Kind(len(first), alarms, trace),
            pattern=pattern,
            example=example[:_LONGEST_EXAMPLE],
            count=len(numbers),
            columns=columns,
            places=list(map(self._records.place, numbers if len(numbers) <= FEW else numbers[:RARE])),
            last=self._place(-1),
            periods=self._periods(periods) if time else [],
        )

    def _place(self, row: int) -> Place:
        return self._records.place(self._numbers[row])

    def _periods(self, most: int) -> list[Period]:
        numbers, count = self._numbers, min(most, len(self._numbers))
        periods = []
        for start, end in pairwise(len(numbers) * step // count for step in range(count + 1)):
            first = stamp_in(self._records.each[numbers[start]])
            last = stamp_in(self._records.each[numbers[end - 1]]) if end - start > 1 else first
            periods += [Period(first, last, end - start)] if first and last else []
        return periods
