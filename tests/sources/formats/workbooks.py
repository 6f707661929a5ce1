"""Workbooks for tests. `saved/shown.xls` and `saved/shown.ods` are `everything()` as LibreOffice saves it."""

import datetime
import io

import xlsxwriter

from gembridge.sources.formats.sheets import gathered
from gembridge.sources.formats.sheets.child import convert
from tests.sources.samples import picture


def written(fill, **options):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, **options}) as book:
        fill(book, book.add_worksheet("A"))
    return file.getvalue()


def read_here(data, *, limit=1 << 20, include_hidden=False):
    """As the child process does, without the time that one takes to start."""
    out = io.BytesIO()
    convert(data, limit, out, include_hidden=include_hidden)
    return gathered(out.getvalue(), limit)


def rows_of(fill, **options):
    return read_here(written(fill, **options)).text.decode().splitlines()[1:]


def everything(book, sheet):
    def form(code):
        return book.add_format({"num_format": code})

    struck, raised = book.add_format({"font_strikeout": True}), book.add_format({"font_script": 1})
    sheet.write_row("B2", ["region", "what", "cost", "value"])
    sheet.set_column("D:D", None, None, {"hidden": True})
    sheet.merge_range("B3:B4", "North")
    for row, (what, value, code) in enumerate(
        [
            ("rate", 0.035, "0.0%"),
            ("rounded", 0.03456, "0.0%"),
            ("code", 420, "00000"),
            ("price", 1800, '#,##0 "EUR"'),
            ("day", datetime.date(2026, 1, 2), "dd/mm/yyyy"),
            ("time", datetime.time(14, 30), "hh:mm"),
            ("worked", 1.5, "[h]:mm"),
        ],
        2,
    ):
        sheet.write(row, 2, what)
        sheet.write(row, 4, value, form(code))
    sheet.write("D3", 7)
    sheet.write("C10", "error")
    sheet.write_formula("E10", "=1/0", None, "#DIV/0!")
    sheet.write_rich_string("C11", "in ", struck, "ninety", " thirty days")
    sheet.write_rich_string("E11", "10", raised, "3")
    sheet.write_url("C12", "https://example.org/terms", string="terms")
    sheet.write("E12", 90, struck)
    sheet.write_comment("E12", "Should be\n95")
    sheet.write_row("C13", ["old", None, 1])
    sheet.set_row(12, None, None, {"hidden": True})
    sheet.write("C14", "ü", book.add_format({"font_name": "Wingdings"}))
    sheet.insert_image("H2", "a.png", {"image_data": io.BytesIO(picture())})
    chart = book.add_chart({"type": "line"})
    chart.add_series({"values": "=A!$E$3:$E$4"})
    sheet.insert_chart("H9", chart)
    secret = book.add_worksheet("Old")
    secret.write("A1", 9000)
    secret.hide()
