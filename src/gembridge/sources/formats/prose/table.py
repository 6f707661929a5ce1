"""A table's rows as lines, with every value in its own column however cells are merged or nested."""

import re
from dataclasses import dataclass
from itertools import groupby

from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.tables import TableRow

_WIDEST_SPAN = 1000
_LONGEST_REPEAT = 120
_AMOUNT = re.compile(r"\W*(?:[A-Z]{3}\s)?\d")
# Inside a web page's text, says which line of the file the following words are on.
LINE_MARK = re.compile("\x01([0-9]+)\x02")


@dataclass(slots=True)
class Cell:
    lines: list[str]
    columns: int = 1
    rows: int = 1
    # Word's way to merge down: the cell is there, and belongs to the one above it.
    continues: bool = False
    # Where it begins, in a format that has a placeholder for each place that a merged cell covers.
    column: int = 0


class Table:
    def __init__(self, omissions: Omissions) -> None:
        self._omissions = omissions
        self._rows = 0
        self._above: list[str] = []
        # For each column that a cell reaches down into, for how many more rows.
        self._covered: dict[int, int] = {}

    def row(self, cells: list[Cell]) -> list[str]:
        covered, self._covered = self._covered, {column: n - 1 for column, n in self._covered.items() if n > 1}
        texts: list[str] = []
        repeats: list[str] = []

        def repeat(text: str) -> None:
            self._omissions.repeat(len(text) + 8)
            texts.append(text)
            repeats.append(text)

        def from_above() -> None:
            repeat(self._above[len(texts)] if len(texts) < len(self._above) else "")

        def fill_to(column: int) -> None:
            while len(texts) < column or len(texts) in covered:
                if len(texts) in covered:
                    from_above()
                else:
                    repeat("")

        for cell in cells:
            fill_to(cell.column)
            first, width = len(texts), min(max(cell.columns, 1), _WIDEST_SPAN)
            if cell.continues and not cell.lines:
                for _ in range(width):
                    from_above()
                continue
            texts.append(_in_one_line(cell.lines))
            repeats.append(_repeated(texts[-1]))
            for _ in range(width - 1):
                # What starts in the first column is a title or the row's name, and no value of the other columns.
                repeat(repeats[first] if first else "")
            if cell.rows > 1:
                self._covered.update(dict.fromkeys(range(first, first + width), cell.rows - 1))
        fill_to(max(covered, default=0))
        self._above = repeats
        if len(cells) == 1 and not (covered or cells[0].continues or cells[0].column):
            # A frame around its content, as in a page that is laid out with tables.
            return cells[0].lines
        if not any(cell.lines for cell in cells):
            return []
        self._rows += 1
        return row_of(texts, self._rows)

    def end_row_group(self) -> None:
        """No cell reaches beyond its head, body or foot."""
        self._above, self._covered = [], {}


def row_of(texts: list[str], number: int = 0) -> list[str]:
    """The row's line, or none if it is empty."""
    while texts and not texts[-1]:
        texts.pop()
    row = TableRow(" | ".join(text.replace("|", "\\|") for text in texts))
    row.cells, row.number = texts, number
    return [row] if texts else []


def _in_one_line(lines: list[str]) -> str:
    pieces: list[str] = []
    for is_table, alike in groupby(lines, lambda line: isinstance(line, TableRow)):
        if is_table:
            rows = (f"({'; '.join(row.cells)})" for row in alike if isinstance(row, TableRow))
            pieces.append(f"[table: {' '.join(rows)}]")
        else:
            pieces.extend(alike)
    return " ".join(pieces).replace("\n", " ")


def _repeated(text: str) -> str:
    """A merged cell's text for the other places that it covers. An amount is marked, or it would be added twice."""
    text = LINE_MARK.sub("", text).strip()
    if len(text) > _LONGEST_REPEAT:
        # A text that is cut could end in part of a secret, which screening would not know.
        return "(merged)"
    return f"{text} (merged)" if _AMOUNT.match(text) else text
