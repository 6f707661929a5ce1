"""XLSB: the parts of an XLSX, each written as binary records. Microsoft's [MS-XLSB] gives their numbers and layouts."""

from collections.abc import Iterator
from itertools import pairwise
from struct import pack, unpack, unpack_from

from gembridge.sources.formats.archives import Package
from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.sheets import cells
from gembridge.sources.formats.sheets.cells import PLAIN, Cell, Place, Row, Sheet, marked
from gembridge.sources.formats.sheets.numbers import BUILT_IN, number_cell, text_shown
from gembridge.sources.formats.sheets.overlays import comment_note, drawn
from gembridge.sources.formats.sheets.parts import links, with_rows

_ROW, _STRING_ITEM, _FONT, _FORMAT, _STYLE, _COLUMNS, _PROPERTIES, _SHEET = 0, 19, 43, 44, 47, 60, 153, 156
_MERGE, _LINK, _CELL_STYLES, _COMMENT, _COMMENT_TEXT = 176, 494, 617, 635, 637
_PACKED, _ERROR, _BOOLEAN, _NUMBER, _TEXT, _SHARED, _RICH_TEXT = 2, 3, 4, 5, 6, 7, 62
# Each kind of cell by the kind of its value. 8 to 11 are formulas.
_CELLS = {kind: kind for kind in (*range(1, 8), _RICH_TEXT)} | {8: _TEXT, 9: _NUMBER, 10: _BOOLEAN, 11: _ERROR}
# The first seven again, without a column: each follows the cell before it.
_SHORT_CELLS = range(12, 19)
_ERRORS = {0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A"}
# A string, and where each of its fonts begins.
_RichText = tuple[str, list[tuple[int, int]]]


def xlsb_sheets(package: Package, main: str) -> Iterator[Sheet]:
    book, linked = list(_records(package.read(main))), links(package, main)
    from_1904 = any(kind == _PROPERTIES and body[0] & 1 for kind, body in book)
    reader = _Reader(package, dict(linked.values()), from_1904)
    for body in (body for kind, body in book if kind == _SHEET):
        link, end = _string(body, 8)
        sheet = Sheet(_string(body, end)[0], hidden=body[0] != 0)
        yield with_rows(sheet, package, linked.get(link), reader.rows)


class _Reader:
    def __init__(self, package: Package, parts: dict[str, str], from_1904: bool) -> None:
        self._package, self._from_1904 = package, from_1904
        strings, styles = (package.read(parts[kind]) if kind in parts else b"" for kind in ("sharedStrings", "styles"))
        self._strings = [_rich_text(body, 0) for kind, body in _records(strings) if kind == _STRING_ITEM]
        self._fonts: dict[int, Format] = {}
        self._styles: dict[int, tuple[str, int]] = {}
        codes, of_cells = dict(BUILT_IN), False
        for kind, body in _records(styles):
            of_cells |= kind == _CELL_STYLES
            if kind == _FORMAT:
                codes[unpack_from("<H", body)[0]] = _string(body, 2)[0]
            elif kind == _FONT:
                self._fonts[len(self._fonts)] = cells.font(
                    bool(body[2] & 8), cells.SCRIPTS.get(body[6], ""), _string(body, 21)[0]
                )
            elif kind == _STYLE and of_cells:
                code, font = unpack_from("<HH", body, 2)
                self._styles[len(self._styles)] = codes.get(code, ""), font

    def rows(self, sheet: Sheet, part: str) -> Iterator[Row]:
        data, linked = self._package.read(part), links(self._package, part)
        notes, spans = dict[Place, str](), dict[Place, tuple[int, int]]()
        for kind, body in _records(data):
            if kind == _COLUMNS and body[16] & 1:
                first, last = unpack_from("<II", body)
                sheet.hidden_columns.update(range(first, min(last + 1, cells.MOST_COLUMNS)))
            elif kind in (_MERGE, _LINK):
                top, bottom, left, right = unpack_from("<IIHxxH", body)
                if kind == _MERGE:
                    spans[top, left] = (bottom - top + 1, right - left + 1)
                elif (link := _string(body, 16)[0]) in linked:
                    notes[top, left] = cells.link(linked[link][1])
        for place, note in (*self._comments(linked), *drawn(self._package, linked, sheet)):
            notes[place] = notes.get(place, "") + note
        yield from cells.annotated(self._stored_rows(data), notes, spans)

    def _comments(self, linked: dict[str, tuple[str, str]]) -> Iterator[tuple[Place, str]]:
        place = (0, 0)
        for part in (part for kind, part in linked.values() if kind == "comments" and part in self._package):
            for kind, body in _records(self._package.read(part)):
                if kind == _COMMENT:
                    place = unpack_from("<4xI4xH", body)
                elif kind == _COMMENT_TEXT:
                    yield place, comment_note(_rich_text(body, 0)[0])

    def _stored_rows(self, data: bytes) -> Iterator[Row]:
        row, column = Row(-1, {}), -1
        for kind, body in _records(data):
            if kind == _ROW:
                yield row
                row, column = Row(unpack_from("<I", body)[0], {}, hidden=bool(body[11] & 0x10)), -1
            elif kind in _SHORT_CELLS:
                column += 1
                row.cells[column] = self._cell(kind - _SHORT_CELLS[0] + 1, body)
            elif kind in _CELLS:
                column = unpack_from("<H", body)[0]
                row.cells[column] = self._cell(_CELLS[kind], body[4:])
        yield row

    def _cell(self, kind: int, body: bytes) -> Cell:
        code, font = self._styles.get(int.from_bytes(body[:3], "little"), ("", 0))
        if kind in (_PACKED, _NUMBER):
            number = unpack_from("<d", body, 4)[0] if kind == _NUMBER else _unpacked(unpack_from("<i", body, 4)[0])
            return cells.in_font(number_cell(number, code, from_1904=self._from_1904), self._fonts.get(font, PLAIN))
        if kind == _ERROR:
            return Cell(error := _ERRORS.get(body[4], "#ERROR"), error)
        if kind == _BOOLEAN:
            return Cell(bool(body[4]), str(bool(body[4])).upper())
        if kind == _SHARED:
            text, changes = self._strings[unpack_from("<I", body, 4)[0]]
        elif kind in (_TEXT, _RICH_TEXT):
            text, changes = _rich_text(body, 4) if kind == _RICH_TEXT else (_string(body, 4)[0], [])
        else:
            return Cell()
        starts = pairwise([(0, font), *changes, (len(text), 0)])
        runs = [(text[start:end], self._fonts.get(own, PLAIN)) for (start, own), (end, _) in starts]
        return Cell(text, text_shown(marked(runs), code) if text else "")


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at < len(data):
        kind, at = _small_number(data, at)
        size, at = _small_number(data, at)
        if at + size > len(data):
            raise ValueError("cut short")
        yield kind, data[at : (at := at + size)]


def _small_number(data: bytes, at: int) -> tuple[int, int]:
    """Seven bits to a byte, and where it ends."""
    number = 0
    for shift in (0, 7, 14, 21):
        number, at = number | (data[at] & 0x7F) << shift, at + 1
        if data[at - 1] < 0x80:
            break
    return number, at


def _string(body: bytes, at: int) -> tuple[str, int]:
    """And where it ends. A length of -1 is no string."""
    end = at + 4 + 2 * max(unpack_from("<i", body, at)[0], 0)
    return body[at + 4 : end].decode("utf-16-le", "replace"), end


def _rich_text(body: bytes, at: int) -> _RichText:
    text, end = _string(body, at + 1)
    count = unpack_from("<I", body, end)[0] if body[at] & 1 else 0
    return text, sorted(unpack_from("<HH", body, end + 4 + 4 * run) for run in range(count))


def _unpacked(packed: int) -> float:
    """30 bits of an integer or of a double, perhaps of a hundred times the number."""
    number = float(packed >> 2) if packed & 2 else unpack("<d", pack("<Ii", 0, packed & ~3))[0]
    return float(number / 100 if packed & 1 else number)
