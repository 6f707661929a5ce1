"""Find the headers of tables in text, so that every part of a long one can carry its own."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

from gembridge.screening import MASK
from gembridge.sources.documents import Landmark

_SAMPLE_BYTES = 1 << 16
_SAMPLE_ROWS = 60
_MOST_HEADER_BYTES = 1 << 14
_MOST_TITLE_ROWS = 8
# A shorter table is as often a form or a layout, whose first row names no columns.
_FEWEST_DOCUMENT_ROWS = 10
_NUMBER = re.compile(r"\s*[-+($€£]*\d")
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,15}(\.[0-9]+)?")
_NO_VALUE = re.compile(r"#.*|\[.*|\W*|n/?a|nan|null|none|tbd|unknown|missing|pending", re.IGNORECASE)
# The line under the names, in Markdown or in a database's output.
_RULE = re.compile(rb"\n[ >]*+(?=[-|:+])(?=[^\n]*?[|+])(?=[^\n]*?-)[-|:+][-|:+ \t]++(?=\n)")
# One name above numbers with decimal commas, which a spreadsheet that separates with `;` does not quote.
_AMOUNTS = re.compile(r"[^\n,;|\t\d][^\n,;|\t]*+\n(?:(?:-?\d[\d.]*+(?:,\d++)?)?\n)++")
_NO_ROW = re.compile(rb"\n[^|\n]*+(?:\n|\Z)")
# Past this many landmarks only a table of many rows gets one, so that their number stays small beside the text.
_MANY_LANDMARKS, _MANY_ROWS = 20_000, 1000
# A row that is not blank: the line on which it ends, and its cells.
_Row = tuple[int, list[str]]


def header_of(text: bytes, *, named_as_table: bool) -> bytes:
    """Of a CSV or TSV: the lines down to the column names, with any title above them. Empty if the text has none."""
    sample = text[: text.rfind(b"\n", 0, _SAMPLE_BYTES) + 1].decode(errors="replace")
    rows = max((_rows(sample, delimiter) for delimiter in "\t,;|"), key=_regularity)
    # JSON lines have as many commas in each line too.
    if not rows or sample.startswith('{"'):
        return b""
    width, _ = _usual_width(rows)
    line, names = _names(rows, width)
    below = [cells for at, cells in rows if at > line]
    is_regular = len(below) > 1 and all(len(cells) == width for cells in below)
    # Two columns below some other lines may be prose with a comma in each line.
    is_plain = len(rows) - len(below) <= (_MOST_TITLE_ROWS if width > 2 else 1)
    is_table = named_as_table or (width > 1 and is_regular and is_plain and all(names[1:]) and not _numbers(names))
    header = "".join(islice(io.StringIO(sample), line)).encode()
    # A first row of data must not be repeated: it would be counted in every part.
    return header if is_table and not _is_data(names) and len(header) <= _MOST_HEADER_BYTES else b""


def layout_of(lines: Sequence[str], delimiter: str | None) -> tuple[str, list[str], int]:
    """From a table's first lines: its separator, its column names or else empty ones, and the lines above its data."""
    # Comments may outnumber the rows.
    sample = ["\n" if line.startswith(("# ", "##")) and not _is_names(line) else line for line in lines]
    if sample and (declared := re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', sample[0], re.IGNORECASE)):
        delimiter, sample[0] = declared[1], "\n"
    text = "".join(sample)
    if not delimiter and _AMOUNTS.fullmatch(text):
        delimiter = ";"
    delimiter = delimiter or max("\t;,|", key=lambda one: _regularity(_rows(text, one)))
    if not (rows := _rows(text, delimiter)):
        return delimiter, [""], 0
    width, _ = _usual_width(rows)
    # The names may be more than most rows have cells.
    is_first = len(rows[0][1]) > width > 1 and all(rows[0][1]) and not _numbers(rows[0][1])
    line, names = rows[0] if is_first else _names(rows, width)
    below = [cells for at, cells in rows if at > line]
    if _is_data(names) and not _is_unlike(names, below):
        return delimiter, [""] * len(names), line - 1 - "".join(names).count("\n")
    # Some programs end each line with a separator.
    while len(names) > 1 and not names[-1] and not any("".join(cells[len(names) - 1 :]) for cells in below):
        names = names[:-1]
    return delimiter, names, line


def _is_names(line: str) -> bool:
    """As in `# of items,price`."""
    return bool(re.search(r"\S[,;\t]\S", line))


def _is_unlike(first: list[str], below: list[list[str]]) -> bool:
    """Whether it has a word above a column of numbers."""
    columns = zip(first, *below, strict=False)
    return bool(below) and any(
        not (_NUMBER.match(top) or _NO_VALUE.fullmatch(top)) and all(map(_NUMBER.match, rest)) for top, *rest in columns
    )


def with_headers(landmarks: Sequence[Landmark], text: bytes) -> Iterator[Landmark]:
    """Of a workbook or a deck, whose text begins at its first landmark with a line that names it."""
    lines = io.BytesIO(text)
    for landmark, following in zip_longest(landmarks, landmarks[1:]):
        own = islice(lines, following.line - landmark.line if following else None)
        title, rows = next(own, b""), b"".join(islice(own, 2 * _SAMPLE_ROWS))
        if following:
            deque(own, maxlen=0)
        columns = header_of(rows, named_as_table=True) if landmark.kind == "sheet" else b""
        # A sheet's name is stored and cited, so it is masked as its title is.
        name = title.decode().partition(" ")[2].removesuffix("]\n") if MASK in title else landmark.name
        yield replace(landmark, name=name, header=(title + columns).decode())


class TableRow(str):
    """A row of a document's table, as a line that remembers its cells."""

    cells: list[str]
    # From 1. A chart's rows have none.
    number = 0


class TableLines(NamedTuple):
    first: int
    last_of_header: int
    last: int


class DocumentTables:
    """Notes on which lines a document's long tables are written."""

    def __init__(self) -> None:
        self.found: list[TableLines] = []
        self._header: TableLines | None = None
        self._has_groups = False

    def add(self, number: int, cells: list[str], first: int, last: int) -> None:
        if number == 1:
            self._header = None if _is_data(cells) else TableLines(first, last, last)
            self._has_groups = _has_groups(cells)
        elif self._header and number == 2 and self._has_groups and not _is_data(cells[1:]):
            self._header = self._header._replace(last_of_header=last)
        elif self._header and number >= _FEWEST_DOCUMENT_ROWS and last > self._header.last_of_header:
            if self.found and self.found[-1].first == self._header.first:
                self.found.pop()
            self.found.append(self._header._replace(last=last))


def landmarks_of(found: Sequence[TableLines], text: bytes) -> tuple[Landmark, ...]:
    """The headers are taken from `text`, since that has been screened."""
    marks, lines, at = {1: ""}, io.BytesIO(text), 1
    for first, last_of_header, last in found:
        if first >= at:
            header = b"".join(line for line in islice(lines, first - at, last_of_header + 1 - at) if line.strip())
            marks |= {first: header.decode() * (len(header) <= _MOST_HEADER_BYTES), last + 1: ""}
            at = last_of_header + 1
    return tuple(Landmark(line, "table", "", header) for line, header in sorted(marks.items()))


class RuledTables:
    """Finds the tables that have a rule under their names, as Markdown's do, in a text that comes in runs of lines."""

    def __init__(self) -> None:
        self._found: list[Landmark] = []
        # The table that the text so far ends in.
        self._open: Landmark | None = None
        # The last line so far, which may be the names above a rule, and its number.
        self._last, self._line = b"\n", 0

    def feed(self, lines: bytes) -> None:
        if self._open or b"|" in lines:
            self._search(self._last + lines)
        self._line += lines.count(b"\n")
        self._last = lines[lines.rfind(b"\n", 0, -1) + 1 :] if lines.endswith(b"\n") else b"\n"

    def landmarks(self) -> tuple[Landmark, ...]:
        """One where each table begins, and one with no header where other text does."""
        self._close(self._line + 1)
        marks = [Landmark(1, "table", ""), *self._found] if self._found else []
        return (*(mark for mark, following in pairwise(marks) if mark.line < following.line), *marks[-1:])

    def _search(self, text: bytes) -> None:
        at, line = 0, self._line
        while found := (_NO_ROW if self._open else _RULE).search(text, at):
            if found.start() + 1 == len(text):
                return
            line += text.count(b"\n", at, found.start())
            at = found.start()
            if self._open:
                self._close(line + 1)
                continue
            header = text[text.rfind(b"\n", 0, at) + 1 : found.end() + 1]
            if b"|" in header[: -len(found[0])] and len(header) <= _MOST_HEADER_BYTES:
                self._open = Landmark(line, "table", "", header.decode(errors="replace"))
            at, line = found.end(), line + 1

    def _close(self, end: int) -> None:
        fewest_rows = 2 if len(self._found) < _MANY_LANDMARKS else _MANY_ROWS
        if self._open and end - self._open.line - 2 >= fewest_rows:
            self._found += [self._open, Landmark(end, "table", "")]
        self._open = None


def _names(rows: list[_Row], width: int) -> _Row:
    """The row of column names, which may lie below a title, lines such as `Account:,123`, or names of groups."""
    # Some programs end each row but the first with a separator.
    full = [
        row
        for row in rows
        if len(row[1]) == width or (len(row[1]) == width - 1 > 1 and row is rows[0] and not rows[-1][1][-1])
    ]
    # A spreadsheet pads its title to the table's width with empty cells.
    first, *rest = [row for row in full if 2 * _filled(row[1]) > width or _has_groups(row[1])] or full
    most = max(_filled(cells) for _, cells in full)
    fullest = next((row for row in rest[:_MOST_TITLE_ROWS] if _filled(row[1]) == most), None)
    if not fullest or _numbers(fullest[1]) or any(_NO_VALUE.fullmatch(cell.strip()) for cell in fullest[1][1:]):
        return first
    below = [_numbers(cells) for line, cells in rest if line > fullest[0]]
    if _filled(first[1]) == most and not _has_groups(first[1]):
        # Two rows of words, and then only rows with numbers.
        return fullest if len(below) > 1 and all(below) else first
    is_apart = fullest[0] > first[0] + 1 or first[1][0].endswith(":")
    return fullest if any(below) or _numbers(first[1]) or is_apart else first


def _is_data(cells: list[str]) -> bool:
    """Columns may be named by numbers too, but those are years, or rise from left to right."""
    numbers = [float(cell) for cell in cells if _PLAIN_NUMBER.fullmatch(cell)]
    are_names = all(1900 <= number <= 2100 for number in numbers) or (
        len(numbers) > 1 and numbers == sorted(set(numbers))
    )
    return _numbers(cells[:1]) or not are_names


def _filled(cells: list[str]) -> int:
    """The corner above a column of row names is often empty."""
    return sum(map(bool, cells[1:])) + 1


def _has_groups(cells: list[str]) -> bool:
    return any(cell and cell == following.removesuffix(" [merged]") for cell, following in pairwise(cells))


def _numbers(cells: list[str]) -> bool:
    return any(map(_NUMBER.match, cells))


def _rows(sample: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(sample.replace("\r", " ")), delimiter=delimiter)
    return list(islice(((reader.line_num, cells) for cells in reader if any(map(str.strip, cells))), _SAMPLE_ROWS))


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    return max(Counter(len(cells) for _, cells in rows).items(), key=lambda item: item[::-1], default=(0, 0))


def _regularity(rows: list[_Row]) -> tuple[bool, int, int]:
    width, alike = _usual_width(rows)
    return width > 1, alike, width
