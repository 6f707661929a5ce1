"""A page's text on its way into lines: paragraphs, list labels and tables."""

import io
import re
from dataclasses import dataclass, field

from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format, Paragraph
from gembridge.sources.formats.prose.table import LINE_MARK, Cell, Table
from gembridge.sources.formats.tables import DocumentTables, TableRow

_BLANKS = re.compile(r"\s+")
_SPACES = re.compile(" {2,}")
# Stands for a blank that is not run together with others.
_KEPT_BLANK = "\0"
_RESERVED = re.compile("[\0-\2]")


@dataclass
class _OpenTable:
    table: Table
    cells: list[Cell] = field(default_factory=list)
    in_cell: bool = False
    # The line on which the row began.
    line: int = 0


class Flow:
    def __init__(self, omissions: Omissions, *, keep_lines: bool) -> None:
        self._omissions = omissions
        self._keep_lines = keep_lines
        self._paragraph = Paragraph(omissions)
        self._pieces: list[str] = []
        self._is_empty = True
        self._tables: list[_OpenTable] = []
        self._text = io.BytesIO()
        # The line of the file that text was last taken from, and the one that is being written.
        self._source_line = self._line = 1
        self._line_is_empty, self._after_row = True, False
        # A list item's number, until its first words come.
        self.label = ""
        self.long_tables = DocumentTables()

    def add(self, text: str, form: Format, line: int, *, preformatted: bool = False) -> None:
        if self._is_empty and not preformatted and text.isspace():
            return
        self._is_empty = False
        text = _RESERVED.sub("", text)
        for offset, piece in enumerate(text.split("\n") if preformatted or self._keep_lines else [text]):
            if offset and preformatted:
                self.end_paragraph()
                self._is_empty = False
            piece = piece.expandtabs(4).replace(" ", _KEPT_BLANK) if preformatted else piece
            self._begin(piece, form, line + offset)
            self._paragraph.add(_BLANKS.sub(" ", " " * bool(offset) + piece), form)

    def add_equation(self, text: str, form: Format, line: int) -> None:
        self._begin(text, form, line)
        self._is_empty = False
        self._paragraph.add(_RESERVED.sub("", text), form, is_equation=True)

    def _begin(self, text: str, form: Format, line: int) -> None:
        if not text.strip() or (form.hidden and not self._omissions.include_hidden):
            return
        if self._keep_lines and line != self._source_line:
            # Each line has its own marks and addresses.
            self._pieces += self._paragraph.take().rstrip(), f" \x01{line}\x02"
            self._source_line = line
        if self.label:
            self._paragraph.add(f"{self.label} ", Format(form.hidden))
            self.label = ""

    def end_paragraph(self) -> None:
        if self._is_empty:
            return
        self._is_empty = True
        text = _SPACES.sub(" ", "".join((*self._pieces, self._paragraph.take()))).strip()
        self._pieces = []
        if text:
            self._emit([text], len(self._tables))

    def begin_table(self) -> None:
        self._tables.append(_OpenTable(Table(self._omissions)))

    def end_table(self) -> None:
        self.end_row()
        self._tables.pop()

    def end_row_group(self) -> None:
        if self._tables:
            self.end_row()
            self._tables[-1].table.end_row_group()

    def begin_row(self, line: int) -> None:
        self.end_row()
        if self._tables:
            self._tables[-1].line = line

    def begin_cell(self, columns: int, rows: int) -> None:
        if self._tables:
            self._tables[-1].cells.append(Cell([], columns, rows))
            self._tables[-1].in_cell = True

    def end_cell(self) -> None:
        if self._tables:
            self._tables[-1].in_cell = False

    def end_row(self) -> None:
        if not self._tables or not self._tables[-1].cells:
            return
        table = self._tables[-1]
        lines, table.cells, table.in_cell = table.table.row(table.cells), [], False
        if self._keep_lines and lines and isinstance(row := lines[0], TableRow) and not LINE_MARK.match(row):
            # Its first cell is empty or merged, so it has no line of its own yet.
            lines[0] = marked = TableRow(f"\x01{table.line}\x02{row}")
            marked.cells, marked.number = row.cells, row.number
        self._emit(lines, len(self._tables) - 1)

    def text(self) -> bytes:
        self.end_paragraph()
        return self._text.getvalue() + b"\n" * (not self._line_is_empty)

    def _emit(self, lines: list[str], depth: int) -> None:
        # What stands in a table but in no cell, as a caption does, comes before the row.
        if table := next((table for table in reversed(self._tables[:depth]) if table.in_cell), None):
            table.cells[-1].lines += lines
            return
        for line in lines:
            self._write(line)

    def _write(self, text: str) -> None:
        # A minified page has all its rows on one line.
        separator = " || " if isinstance(text, TableRow) and self._after_row else " "
        self._after_row = isinstance(text, TableRow)
        parts = LINE_MARK.split(text) if self._keep_lines else [text]
        lines = [self._line if self._keep_lines else self._line + (not self._line_is_empty), *map(int, parts[1::2])]
        if isinstance(text, TableRow):
            first = lines[1] if parts[1:] and not parts[0].strip() else lines[0]
            cells = [LINE_MARK.sub("", cell).strip() for cell in text.cells] if text.number <= 2 else []
            self.long_tables.add(text.number, cells, first, max(lines))
        for line, part in zip(lines, parts[::2], strict=True):
            if line > self._line:
                self._text.write(b"\n" * (line - self._line))
                self._line, self._line_is_empty = line, True
            if words := _SPACES.sub(" ", part).strip().replace(_KEPT_BLANK, " "):
                self._text.write((words if self._line_is_empty else separator + words).encode(errors="replace"))
                self._line_is_empty, separator = False, " "
