"""Workbooks for tests. `saved/shown.xls` and `saved/shown.ods` are `everything()` as LibreOffice saves it."""

import datetime
import io
from struct import pack

import xlsxwriter

from gembridge.sources.formats.sheets import gathered
from gembridge.sources.formats.sheets.child import convert
from tests.sources.samples import RELATIONSHIP, picture, zipped

PACKAGE = "http://schemas.openxmlformats.org/package/2006"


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


def binary():
    """An XLSB, record by record: no library here writes one. LibreOffice opens it, and shows the same."""

    def record(kind, body=b""):
        numbers = (bytes([n]) if n < 128 else bytes([n & 127 | 128, n >> 7]) for n in (kind, len(body)))
        return b"".join(numbers) + body

    def group(kind, *records, counted=False):
        return record(kind, pack("<I", len(records)) * counted) + b"".join(records) + record(kind + 1)

    def string(text):
        return pack("<I", len(text)) + text.encode("utf-16-le")

    def font(flags):
        return record(43, pack("<4H13x", 220, flags, 400, 0) + string("Calibri"))

    def style(code, font):
        return record(47, pack("<3H8xH", 0, code, font, 0x3F))

    def row(number, *cells, flags=0):
        written = (record(kind, pack("<II", column, style) + value) for column, kind, style, value in cells)
        return record(0, pack("<IIHBBBI", number, 0, 300, 0, flags, 0, 0)) + b"".join(written)

    def links(**targets):
        mode = {"hyperlink": 'TargetMode="External"'}
        each = "".join(
            f'<Relationship Id="{name}" Type="{RELATIONSHIP}/{name.rstrip("12")}" Target="{to}" {mode.get(name, "")}/>'
            for name, to in targets.items()
        )
        return f'<Relationships xmlns="{PACKAGE}/relationships">{each}</Relationships>'

    rows = (
        row(0, (0, 6, 0, string("what")), (1, 6, 0, string("cost")), (2, 6, 0, string("value"))),
        row(1, (0, 7, 0, pack("<I", 0)), (1, 2, 0, pack("<i", -750 << 2 | 3)), (2, 5, 1, pack("<d", 0.035))),
        row(2, (1, 4, 0, b"\1"), (2, 3, 0, b"\7")),
        row(3, (0, 6, 0, string("terms")), (2, 2, 2, pack("<d", 90)[4:]), flags=0x10),
    )
    comment = record(635, pack("<5I16x", 0, 3, 3, 2, 2)) + record(637, b"\0" + string("Should be 95")) + record(636)
    sheets = [record(156, pack("<II", n, n + 1) + string(f"worksheet{n + 1}") + string("AB"[n])) for n in (0, 1)]
    types = '<Default Extension="bin" ContentType="application/vnd.ms-excel.sheet.binary.macroEnabled.main"/>'
    return zipped(
        {
            "[Content_Types].xml": f'<Types xmlns="{PACKAGE}/content-types">{types}</Types>',
            "_rels/.rels": links(officeDocument="xl/workbook.bin"),
            "xl/workbook.bin": group(131, group(143, *sheets)),
            "xl/_rels/workbook.bin.rels": links(
                worksheet1="a.bin", worksheet2="b.bin", styles="styles.bin", sharedStrings="strings.bin"
            ),
            "xl/styles.bin": group(
                278,
                group(615, record(44, pack("<H", 164) + string("0.0%")), counted=True),
                group(611, font(0), font(8), counted=True),
                group(626, style(0, 0), counted=True),
                group(617, style(0, 0), style(164, 0), style(0, 1), counted=True),
            ),
            "xl/strings.bin": group(159, record(19, b"\1" + string("ninety thirty") + pack("<I4H", 2, 0, 1, 6, 0))),
            "xl/a.bin": group(
                129,
                group(390, record(60, pack("<4IH", 1, 1, 2000, 0, 1))),
                group(145, *rows),
                group(177, record(176, pack("<4I", 1, 2, 0, 0)), counted=True),
                record(494, pack("<4I", 3, 3, 0, 0) + string("hyperlink") + string("") * 3),
            ),
            "xl/_rels/a.bin.rels": links(hyperlink="https://example.org/", comments="comments.bin"),
            "xl/comments.bin": group(628, group(630, record(632, string("Ann"))), group(633, comment)),
            "xl/b.bin": group(129, group(145, row(0, (0, 6, 0, string("old"))))),
        }
    )
