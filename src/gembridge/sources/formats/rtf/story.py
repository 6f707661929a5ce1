"""One flow of an RTF file's text, such as its body or a footnote, and the tables in it."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field

from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Paragraph
from gembridge.sources.formats.prose.table import Cell, Table

# In twips. The edges of one column differ by a rounding from row to row.
_SAME_EDGE = 40


@dataclass
class RowLayout:
    left: int = 0
    # Each cell's right edge, and the word that merges it into its neighbour.
    cells: list[tuple[int, str]] = field(default_factory=list)
    merge: str = ""


@dataclass
class _OpenTable:
    rows: list[tuple[RowLayout, list[list[str]]]] = field(default_factory=list)
    cells: list[list[str]] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)


class Story:
    def __init__(self, omissions: Omissions, write: Callable[[str], None]) -> None:
        self._omissions = omissions
        self._write = write
        self._tables: list[_OpenTable] = []
        self.paragraph = Paragraph(omissions)
        self.label = ""
        # The layouts that were last given for a row, and for a row of a nested table.
        self.layouts = [RowLayout(), RowLayout()]

    def end_paragraph(self, depth: int) -> None:
        """`depth` is how many tables it lies in."""
        self._reach(depth)
        self._add(self.paragraph.lines(self.label))
        self.paragraph, self.label = Paragraph(self._omissions), ""

    def end_cell(self, depth: int) -> None:
        self.end_paragraph(depth)
        table = self._tables[-1]
        table.cells.append(table.lines)
        table.lines = []

    def end_row(self, depth: int) -> None:
        self._reach(depth)
        table = self._tables[-1]
        table.rows.append((self.layouts[depth > 1], table.cells))
        table.cells = []

    def _reach(self, depth: int) -> None:
        while len(self._tables) > depth:
            table = self._tables.pop()
            rows = [*table.rows, (RowLayout(), table.cells)] if table.cells else table.rows
            self._add(self._laid_out(rows) + table.lines)
        self._tables += (_OpenTable() for _ in range(len(self._tables), depth))

    def _add(self, lines: list[str]) -> None:
        if self._tables:
            self._tables[-1].lines += lines
            return
        for line in lines:
            self._write(line)

    def _laid_out(self, rows: list[tuple[RowLayout, list[list[str]]]]) -> list[str]:
        """RTF has no columns: a cell spans as many as there are edges of other rows' cells within it."""
        edges: list[int] = []
        if len({len(cells) for _, cells in rows}) > 1:
            for edge in sorted({edge for layout, cells in rows for edge, _ in layout.cells[: len(cells)]}):
                if not edges or edge - edges[-1] > _SAME_EDGE:
                    edges.append(edge)
        table, lines = Table(self._omissions), []
        for layout, contents in rows:
            column = bisect_left(edges, layout.left + _SAME_EDGE)
            cells = [Cell([], column)] if column else []
            for index, content in enumerate(contents):
                edge, merge = layout.cells[index] if index < len(layout.cells) else (layout.left, "")
                width = max(1, bisect_left(edges, edge - _SAME_EDGE) + 1 - column)
                column += width
                if merge == "clmrg" and cells and not content:
                    cells[-1].columns += width
                else:
                    cells.append(Cell(content, width, continues=merge == "clvmrg"))
            lines += table.row(cells)
        return lines
