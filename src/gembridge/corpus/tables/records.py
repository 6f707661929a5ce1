"""Read a table's screened text as rows, as people save them, and count what does not parse."""

import csv
import json
import re
from codecs import iterdecode
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from pydantic_core import from_json, to_json

from gembridge.corpus.tables.values import TableSource
from gembridge.corpus.texts import Texts
from gembridge.progress import counted
from gembridge.screening.spans import MASK
from gembridge.sources.formats.sheets.stored import is_aside, without_marks
from gembridge.sources.formats.tables import layout_of

LONGEST_ROW = 16 << 20
_SAMPLE_LINES = 200
# A quote that is still open after this many lines was never meant to open a cell.
_MOST_LINES_A_ROW = 2000
_TOTAL = re.compile(r"(?:grand |sub-?)?totals?:?|summe|gesamt|合计|总计|合計", re.IGNORECASE)
_UNIT = re.compile(r"(?!(?i:n/?a|nan|null|none|-)$)\D[^\d]{0,15}[23]?[\])]?")
_NUMBER = re.compile(r"[-+($€£]*\d")
_FENCE = re.compile(r"```\w*\s*")
_BETWEEN_OBJECTS = re.compile(r"[\s,]*")
_STRING_OR_REDACTION = re.compile(rf'"(?:[^"\\]|\\.)*+"?|({re.escape(MASK.decode())})')
Line = tuple[int, str]


@dataclass
class Records:
    """For one reading of one table."""

    texts: Texts
    source: TableSource
    unparsed: int = 0
    first_unparsed_line: int = 0
    notes: list[str] = field(default_factory=list)
    delimiter: str = ","

    def delimited(self) -> tuple[list[str], Iterator[list[str]]]:
        """The column names, and rows of as many cells."""
        csv.field_size_limit(LONGEST_ROW)
        lines = self._lines()
        if is_sheet := self.source.format == "sheet":
            lines = (line for line in lines if not is_aside(line[1]))
        sample = list(islice(lines, _SAMPLE_LINES))
        if self.source.format == "parquet":
            names, above = next(csv.reader(text for _, text in sample)), 1
        else:
            self.delimiter, names, above = layout_of([text for _, text in sample], "," if is_sheet else None)
        rows = self._parsed(chain(sample[above:], lines), names)
        if is_sheet:
            names = [without_marks(name) for name in names]
            rows = ([without_marks(cell) for cell in row] for row in rows)
        if self.source.format != "parquet":
            rows = self._without_total(self._without_units(rows))
        return _unique(names), rows

    def objects(self) -> Iterator[bytes]:
        """Each as one line of JSON, in which no key is repeated."""
        for line, value in self._array() if self.source.format == "json_array" else self._json_lines():
            try:
                if not isinstance(value, dict):
                    raise ValueError("not an object")
                yield to_json(value) + b"\n"
            except ValueError:
                self._reject(line)

    def _lines(self) -> Iterator[Line]:
        after, before = self.source.between
        for part in self.source.parts:
            # A table that was pasted from a chat may still have its fence.
            edges = (1, self.texts.describe(part.digest).lines)
            for number, text in enumerate(_lines_of(self._decoded(part.digest)), part.first_line):
                if number == before:
                    return
                if number > after and not (number in edges and _FENCE.fullmatch(text)):
                    yield number, text

    def _decoded(self, digest: str) -> Iterator[str]:
        return iterdecode(self.texts.pieces(digest), "utf-8-sig", "replace")

    def _reject(self, line: int) -> None:
        self.unparsed += 1
        self.first_unparsed_line = self.first_unparsed_line or line

    def _parsed(self, lines: Iterator[Line], names: list[str]) -> Iterator[list[str]]:
        width, short, again, taken = len(names), 0, deque[Line](), list[Line]()
        keeps_empty = self.source.format == "parquet"

        def feed() -> Iterator[str]:
            while len(taken) < _MOST_LINES_A_ROW and (line := again.popleft() if again else next(lines, None)):
                taken.append(line)
                yield line[1]

        reader = csv.reader(feed(), delimiter=self.delimiter, strict=True, skipinitialspace=not keeps_empty)
        while True:
            taken.clear()
            try:
                if (row := next(reader, None)) is None:
                    break
            except csv.Error:
                reader = csv.reader(feed(), reader.dialect)
                row = self._leniently(taken[0][1]) if len(taken) == 1 else None
            if row is not None and not keeps_empty and (row == names or not "".join(row).strip()):
                continue
            if row is None or len(row) != width:
                if taken[0][1].startswith("#") and len(taken) == 1 and len(row or ()) < width:
                    continue
                if row is None or len(row) == 1 or any(map(str.strip, row[width:])):
                    # The lines that a stray quote swallowed are read again.
                    self._reject(taken[0][0])
                    again.extendleft(reversed(taken[1:] if row is None or len(row) < width else ()))
                    continue
                short += len(row) < width
                row = row[:width] + [""] * (width - len(row))
            yield row
        if short:
            self.notes.append(f"{counted(short, 'row')} had too few cells; the last ones are NULL")

    def _leniently(self, line: str) -> list[str] | None:
        """A cell such as `"Big" Ben`."""
        return None if line.count('"') % 2 else next(csv.reader([line], delimiter=self.delimiter))

    def _without_units(self, rows: Iterator[list[str]]) -> Iterator[list[str]]:
        """A first row that has only words such as `kg`, each above a column of numbers."""
        first = list(islice(rows, 20))
        columns = [(top, list(filter(None, rest))) for top, *rest in zip(*first, strict=True) if top]
        are_units = (_UNIT.fullmatch(top) and rest and all(map(_NUMBER.match, rest)) for top, rest in columns)
        if len(first) > 2 and len(first[0]) > 1 and columns and all(are_units):
            self.notes.append(f"its first row, of units ({' '.join(top for top, _ in columns)}), is left out")
            del first[0]
        return chain(first, rows)

    def _without_total(self, rows: Iterator[list[str]]) -> Iterator[list[str]]:
        """A last row of totals would double every sum."""
        held, kept = None, 0
        for row in rows:
            if held:
                yield held
                held, kept = None, kept + 1
            if _TOTAL.fullmatch(row[0] or next(filter(None, row), "")):
                held = row
            else:
                yield row
        if kept:
            yield from filter(None, [held])
            self.notes.append(f"{counted(kept + bool(held), 'row')} named as totals are among the rows")
        elif held:
            self.notes.append("its last row, of totals, is left out")

    def _json_lines(self) -> Iterator[tuple[int, object]]:
        for number, text in self._lines():
            if text.strip():
                try:
                    yield number, from_json(_quoted_redactions(text))
                except ValueError:
                    yield number, None

    def _array(self) -> Iterator[tuple[int, object]]:
        pieces, decode = self._decoded(self.source.parts[0].digest), json.JSONDecoder(strict=False).raw_decode
        text, line = next(pieces), 1
        at, counted_to = text.index("[") + 1, 0
        while True:
            at = between.end() if (between := _BETWEEN_OBJECTS.match(text, at)) else at
            line, counted_to = line + text.count("\n", counted_to, at), at
            if text.startswith("]", at):
                if text[at + 1 :].strip() or any(map(str.strip, pieces)):
                    yield line, None
                return
            try:
                value, at = decode(text, at)
            except (ValueError, RecursionError):
                if (mended := _quoted_redactions(text[at:])) != text[at:]:
                    text, at, counted_to = mended, 0, 0
                    continue
                rest = len(text) - at
                if rest < LONGEST_ROW and (more := "".join(islice(pieces, 1 + (rest >> 16)))):
                    text, at, counted_to = text[at:] + more, 0, 0
                    continue
                self.notes.append(f"it is not valid JSON from line {line:,}, and nothing after that was read")
                yield line, None
                return
            yield line, value


def _quoted_redactions(text: str) -> str:
    """Screening leaves no JSON where a secret was a number."""
    if MASK.decode() not in text:
        return text
    return _STRING_OR_REDACTION.sub(lambda found: f'"{found[1]}"' if found[1] else found[0], text)


def _lines_of(pieces: Iterable[str]) -> Iterator[str]:
    begun: list[str] = []
    for piece in pieces:
        *whole, rest = piece.split("\n")
        if whole:
            whole[0], begun = "".join([*begun, whole[0]]), []
            yield from [line + "\n" for line in whole]
        begun.append(rest)
    if last := "".join(begun):
        yield last + "\n"


def _unique(names: list[str]) -> list[str]:
    """SQL tells no upper case from lower."""
    unique: dict[str, str] = {}
    for number, written in enumerate(names, 1):
        name = base = " ".join(written.replace("\0", "").split()) or f"column{number}"
        copy = 1
        while name.lower() in unique:
            name = f"{base}_{(copy := copy + 1)}"
        unique[name.lower()] = name
    return list(unique.values())
