"""Excel's binary workbooks, of which calamine gives the values and no more."""

import datetime
import io
from collections.abc import Iterator

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from gembridge.sources.formats.archives import Package
from gembridge.sources.formats.sheets import too_many_cells
from gembridge.sources.formats.sheets.cells import Cell, Row, Sheet
from gembridge.sources.formats.sheets.numbers import unformatted
from gembridge.sources.unreadable import unpacks_too_large

_ONLY_VALUES = (
    "only the values of its {} sheet(s) were read, without number formats, errors, comments, merges, hidden rows, "
    "pictures or charts; save it as XLSX to include them"
)


def xlsb_sheets(package: Package, data: bytes) -> Iterator[Sheet]:
    if package.unpacked_size > package.limit:
        raise unpacks_too_large(package.limit)
    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet:
            sheet = Sheet(about.name, about.visible != SheetVisibleEnum.Visible, _rows(book, about.name))
            sheet.unread[_ONLY_VALUES] = 1
            yield sheet


def _rows(book: CalamineWorkbook, name: str) -> Iterator[Row]:
    try:
        source = book.get_sheet_by_name(name)
    except CalamineError as error:
        raise too_many_cells() if "limit exceeded" in str(error) else error from None
    for number, values in enumerate(source.iter_rows() if source.height else ()):
        yield Row(number, {column: _cell(value) for column, value in enumerate(values) if value != ""})


def _cell(value: int | float | str | datetime.date | datetime.time | datetime.timedelta) -> Cell:
    if isinstance(value, datetime.date) and not isinstance(value, datetime.datetime):
        return Cell(datetime.datetime.combine(value, datetime.time()), value.isoformat())
    stored = float(value) if type(value) is int else value
    return Cell(stored, unformatted(stored))
