"""A sheet's cells as lines of CSV, every value in its own column."""

import datetime
import re
from collections.abc import Iterator
from functools import lru_cache

from gembridge.screening.names import meaning_of
from gembridge.sources.formats.prose.symbols import UNKNOWN
from gembridge.sources.formats.sheets import too_many_cells
from gembridge.sources.formats.sheets.cells import MOST_COLUMNS, SYMBOLS, Cell, Row, Sheet, Value
from gembridge.sources.formats.sheets.dates import iso
from gembridge.sources.formats.sheets.numbers import general, unformatted
from gembridge.sources.formats.sheets.stored import number_in

_MAYBE_SECRET = re.compile(r"pass|pwd|secret|token|key")
# What Python needs to keep a line, beyond its text.
_BYTES_A_LINE = 40
_iso = lru_cache(maxsize=1 << 14)(iso)


def csv_lines(sheet: Sheet, limit: int) -> Iterator[bytes]:
    """The lines wait until the last row is read, since it may be the widest."""
    table = _Table(sheet, limit)
    for row in sheet.rows:
        table.add(row)
    return table.lines()


class _Table:
    def __init__(self, sheet: Sheet, limit: int) -> None:
        self._sheet = sheet
        self._left = limit
        # Each from column A, with its number of columns.
        self._lines: list[bytes] = []
        self._widths: list[int] = []
        self._first_column = MOST_COLUMNS
        # By column: the last row that a merged cell covers, and what stands for it there.
        self._merged: dict[int, tuple[int, Cell]] = {}
        self._names: dict[int, str] = {}
        # Screening finds a column of passwords by its bare name, and a token by its bare value. So the marks on such
        # cells follow the sheet instead.
        self._secret_columns: set[int] = set()
        self._deferred: list[str] = []
        self._repeated_above = False

    def add(self, row: Row) -> None:
        cells = {column: cell for column, cell in row.cells.items() if cell.shown or cell.note or cell.value}
        if not cells:
            return
        repeated = self._fill_merged(row.number, cells)
        texts = {column: cell_text(cell) for column, cell in sorted(cells.items())}
        whole = "".join(texts.values())
        if UNKNOWN in whole:
            self._sheet.unread[SYMBOLS] += sum(
                UNKNOWN in one.shown and UNKNOWN not in str(one.value) for one in cells.values()
            )
        secret_names = _secret_names(cells) if _MAYBE_SECRET.search(whole.lower()) else set()
        if secret_names and self._repeated_above and not self._secret_columns:
            # Screening takes a name below a full row for a value.
            self._append(b"", 0)
        bare = set(cells) if secret_names else self._secret_columns.intersection(cells)
        self._secret_columns |= secret_names
        for column in bare:
            texts[column] = self._bare(row.number, column, cells[column])
        if len(texts) > 1:
            for column in self._sheet.hidden_columns.intersection(texts):
                self._names.setdefault(column, texts[column] if column in secret_names or column not in bare else "")
        if row.hidden:
            if (first := next((column for column in texts if column not in bare), None)) is None:
                self._deferred.append(f"[row {row.number + 1} is hidden]")
            else:
                texts[first] = f"[hidden row] {texts[first]}"
        self._write(texts)
        self._repeated_above = repeated

    def lines(self) -> Iterator[bytes]:
        width = max(self._widths, default=0)
        if hidden := sorted(column for column in self._sheet.hidden_columns if self._first_column <= column < width):
            named = (
                f"{self._names.get(column, '')[:60]} (column {column - self._first_column + 1})" for column in hidden
            )
            yield _encoded(
                f"[hidden columns: {' and '.join(' '.join(name.replace(',', ' ').split()) for name in named)}]\n"
            )
        for line, columns in zip(self._lines, self._widths, strict=True):
            yield line[self._first_column :] + b"," * (width - columns if columns else 0) + b"\n"
        for aside in (*self._deferred, *self._sheet.asides):
            yield _encoded(" ".join(aside.split()) + "\n")

    def _fill_merged(self, number: int, cells: dict[int, Cell]) -> bool:
        """Repeat each merged cell in the places that it covers, so that every row and column stands alone."""
        before, alone = len(cells), len(cells) == 1
        for column, (last_row, cell) in list(self._merged.items()):
            if last_row < number:
                del self._merged[column]
            else:
                cells[column] = cell
        for column, cell in [(column, cell) for column, cell in cells.items() if cell.span != (1, 1)]:
            is_title = alone and column <= self._first_column
            # A number is marked, or it would be added up once for each place.
            copy = Cell(cell.value, cell.shown, " [merged]" if type(cell.value) is float else "")
            covered = range(column, min(column + (1 if is_title else cell.span[1]), MOST_COLUMNS))
            self._spend(len(covered))
            cells.update(dict.fromkeys(covered[1:], copy))
            self._merged.update(dict.fromkeys(covered, (number + cell.span[0] - 1, copy)))
        return len(cells) > before

    def _bare(self, number: int, column: int, cell: Cell) -> str:
        text = cell.value if isinstance(cell.value, str) else cell_text(cell._replace(note=""))
        if marks := " [struck]" * ("~~" in cell.shown and "~~" not in text) + cell.note:
            self._deferred.append(f"[cell {_letters(column)}{number + 1}]{marks}")
        return text

    def _write(self, texts: dict[int, str]) -> None:
        fields = [""] * (max(texts) + 1)
        for column, text in texts.items():
            if "," in text or '"' in text or "\n" in text or "\r" in text:
                text = '"' + text.replace("\r\n", "\n").replace("\r", "\n").replace('"', '""') + '"'
            fields[column] = text
        self._first_column = min(self._first_column, *texts)
        self._append(_encoded(",".join(fields)), len(fields))

    def _append(self, line: bytes, columns: int) -> None:
        self._spend(max(len(line), _BYTES_A_LINE))
        self._lines.append(line)
        self._widths.append(columns)

    def _spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise too_many_cells()


def _encoded(text: str) -> bytes:
    return text.replace("\0", "").encode(errors="replace")


def _secret_names(cells: dict[int, Cell]) -> set[int]:
    names = ((column, cell.value) for column, cell in cells.items() if isinstance(cell.value, str))
    texts = {column: name.strip().lower() for column, name in names if len(name) < 80}
    # Without a user beside it, that is an exam's result.
    plain = "" if any("user" in text for text in texts.values()) else "pass"
    return {
        column
        for column, text in texts.items()
        if text != plain and meaning_of(_encoded(cells[column].shown.strip("~")))
    }


def _letters(column: int) -> str:
    return (_letters(column // 26 - 1) if column >= 26 else "") + chr(65 + column % 26)


def cell_text(cell: Cell) -> str:
    value, shown, note, _ = cell
    if shown and not note and (type(value) is str or (type(value) is float and _is_plain(shown, value))):
        return shown
    if note.startswith((f" <{value}>", f" <mailto:{value}>", f" <{value}/>")):
        note = note.partition(">")[2]
    if not shown:
        # Its format or its colour shows nothing.
        return f"{unformatted(value)} [hidden]{note}" if value else note.lstrip()
    return f"{shown}{note}" if _is_exact(shown, value) else f"{shown} [={unformatted(value)}]{note}"


def _is_plain(shown: str, value: float) -> bool:
    try:
        return float(shown.replace(",", "")) == value and (shown == general(value) or number_in(shown) == value)
    except ValueError:
        return False


def _is_exact(shown: str, value: Value) -> bool:
    """Whether the text tells the value in full, and in a way that SQL reads back: 1.800 and 01/02/26 do not."""
    shown = shown.strip("~")
    if isinstance(value, float):
        return shown == general(value) or number_in(shown) == float(general(value))
    if not isinstance(value, datetime.datetime | datetime.time | datetime.timedelta):
        return True
    exact = _iso(value)
    if isinstance(value, datetime.datetime):
        return shown.replace("T", " ") in (exact, f"{exact}:00", f"{exact} 00:00", f"{exact} 00:00:00")
    return shown.lstrip("0") in (exact.lstrip("0"), f"{exact}:00".lstrip("0"))
