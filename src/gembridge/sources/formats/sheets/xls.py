"""Excel 97-2003."""

import io
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import xlrd
from xlrd.compdoc import CompDoc

from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.sheets import cells
from gembridge.sources.formats.sheets.cells import Cell, Place, Row, Sheet, marked
from gembridge.sources.formats.sheets.numbers import BUILT_IN, number_cell, text_shown
from gembridge.sources.unreadable import encrypted

_BEGIN, _END, _OBJECT, _OBJECT_TEXT, _FORMULA, _SHEET, _CALCULATED_BY = 0x809, 0x0A, 0x5D, 0x1B6, 0x06, 0x85, 0x1C1
_CONTROLS = "{n} check box{es}, text box{es} or other control{s} {were} not read; save the file as XLSX"
# By the type of a drawn object.
_UNREAD = {5: cells.CHARTS, 8: cells.PICTURES, 11: _CONTROLS, 12: _CONTROLS}
_COMMENT = 25
_CONDITIONS = 0x1B0
# What libraries save as a formula's result: 0, or an empty string.
_PLACEHOLDERS = (bytes(8), b"\3\0\0\0\0\0\xff\xff")


def xls_sheets(data: bytes) -> Iterator[Sheet]:
    quiet = io.StringIO()
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=quiet, ignore_workbook_corruption=True
        )
    except xlrd.XLRDError as error:
        raise encrypted("spreadsheet") if "encrypted" in str(error) else error from None
    container = CompDoc(data, logfile=quiet, ignore_workbook_corruption=True)
    stream = container.get_named_stream("Workbook") or container.get_named_stream("Book")
    # Each has its start in the stream, whether it is hidden, and whether it is of cells (0) or one chart (2).
    listed = [struct.unpack_from("<IBB", body) for kind, body in _records(stream, 0) if kind == _SHEET]
    unseen = _unseen_styles(book)
    by_excel = any(kind == _CALCULATED_BY for kind, _ in _records(stream, 0))
    for (start, hidden, _), source in zip((about for about in listed if about[2] == 0), book.sheets(), strict=True):
        sheet = Sheet(source.name, bool(hidden & 3))
        without_result = _scan(stream, start, sheet.unread)
        # A condition may put a colour behind white text.
        is_painted = any(kind == _CONDITIONS for kind, _ in _records(stream, start))
        sheet.rows = _rows(book, source, sheet, set() if by_excel else without_result, set() if is_painted else unseen)
        yield sheet
    if charts := sum(kind == 2 and not hidden for _, hidden, kind in listed):
        yield Sheet("Charts", False, unread=Counter({cells.CHARTS: charts}))


def _unseen_styles(book: Any) -> set[int]:
    """The cell styles whose text is white, and which have no fill."""
    white = {at for at, font in enumerate(book.font_list) if book.colour_map.get(font.colour_index) == (255, 255, 255)}
    return {
        at for at, style in enumerate(book.xf_list) if style.font_index in white and not style.background.fill_pattern
    }


def _records(stream: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    """From a record that begins a workbook or a sheet to the one that ends it."""
    depth = 0
    while at + 4 <= len(stream):
        kind, size = struct.unpack_from("<HH", stream, at)
        yield kind, stream[at + 4 : at + 4 + size]
        at, depth = at + 4 + size, depth + (kind == _BEGIN) - (kind == _END)
        if depth <= 0:
            return


def _scan(stream: bytes, start: int, unread: Counter[str]) -> set[Place]:
    """For what xlrd passes over. It counts drawn objects, and gives the formulas if none of them has a result."""
    formulas, has_result, drawn = set(), False, 0
    for kind, body in _records(stream, start):
        if kind == _OBJECT and (drawn := body[4]) in _UNREAD:
            unread[_UNREAD[drawn]] += 1
        elif kind == _OBJECT_TEXT and drawn not in (_COMMENT, *_UNREAD) and any(body[10:12]):
            unread[_CONTROLS] += 1
        elif kind == _FORMULA:
            formulas.add(struct.unpack_from("<HH", body))
            has_result |= body[6:14] not in _PLACEHOLDERS
    return set() if has_result else formulas


def _rows(book: Any, source: Any, sheet: Sheet, uncalculated: set[Place], unseen: set[int]) -> Iterator[Row]:
    sheet.hidden_columns.update(column for column, about in source.colinfo_map.items() if about.hidden)
    notes: dict[Place, str] = defaultdict(str)
    for place, link in source.hyperlink_map.items():
        address = link.url_or_path if isinstance(link.url_or_path, str) else ""
        notes[place] = cells.link(address and address + (f"#{link.textmark}" if link.textmark else ""))
    for place, note in source.cell_note_map.items():
        notes[place] += cells.comment(note.text)
    spans = {(top, left): (bottom - top, right - left) for top, bottom, left, right in source.merged_cells}
    fonts = [
        cells.font(bool(font.struck_out), cells.SCRIPTS.get(font.escapement, ""), font.name) for font in book.font_list
    ]

    def stored() -> Iterator[Row]:
        for number in range(source.nrows):
            found = {}
            for column, cell in enumerate(source.row(number)):
                if (number, column) in uncalculated:
                    sheet.unread[cells.UNCALCULATED] += 1
                    found[column] = cells.uncalculated("", "0" * (cell.value == 0))
                elif cell.value != "":
                    found[column] = _cell(book, cell, fonts, source.rich_text_runlist_map.get((number, column), []))
                    if cell.xf_index in unseen and cell.value:
                        found[column] = found[column]._replace(shown="")
            yield Row(number, found, number in source.rowinfo_map and bool(source.rowinfo_map[number].hidden))

    yield from cells.annotated(stored(), notes, spans)


def _cell(book: Any, cell: Any, fonts: list[Format], changes: list[tuple[int, int]]) -> Cell:
    style, value = book.xf_list[cell.xf_index], cell.value
    written = book.format_map[style.format_key].format_str if style.format_key in book.format_map else None
    # xlrd fills in the American forms of the formats that follow the reader's country.
    code = (
        BUILT_IN[style.format_key]
        if style.format_key in (14, 22) or (not written and style.format_key in BUILT_IN)
        else written or ""
    )
    if cell.ctype == xlrd.XL_CELL_TEXT:
        starts = [(0, style.font_index), *changes, (len(value), 0)]
        runs = [(value[start:end], fonts[font]) for (start, font), (end, _) in pairwise(starts)]
        return Cell(value, text_shown(marked(runs), code))
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return Cell(error := xlrd.error_text_from_code.get(value, "#ERROR"), error)
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return Cell(bool(value), str(bool(value)).upper())
    return cells.in_font(number_cell(float(value), code, from_1904=bool(book.datemode)), fonts[style.font_index])
