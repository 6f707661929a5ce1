import datetime
import io
import zipfile

import openpyxl
import pytest

from gembridge.screening import Screener
from gembridge.sources.formats.sheets.numbers import number_cell
from gembridge.sources.unreadable import Unreadable
from tests.sources import samples
from tests.sources.formats.workbooks import binary, everything, read_here, rows_of, written
from tests.sources.samples import SAVED, read_bytes, saved, zipped


def shown(form):
    return written(everything) if form == "xlsx" else (SAVED / f"shown.{form}").read_bytes()


def edited(data, name, old, new):
    with zipfile.ZipFile(io.BytesIO(data)) as package:
        parts = {part: package.read(part) for part in package.namelist()}
    assert old in parts[name]
    return zipped(parts | {name: parts[name].replace(old, new)})


def ods(rows, before=""):
    spaces = " ".join(f'xmlns:{name}="urn:{name}"' for name in ("table", "text", "office", "form", "draw"))
    content = f'<office:document {spaces}><table:table table:name="A">{before}{rows}</table:table></office:document>'
    return zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": content})


@pytest.mark.parametrize("form", ["xlsx", "ods", "xls"])
def test_every_format_gives_what_a_person_sees_and_counts_the_rest(form):
    read = read_here(shown(form))
    assert read.text.decode().splitlines() == [
        "[sheet A]",
        "[hidden columns: cost (column 3)]",
        "region,what,cost,value",
        "North,rate,7,3.5%",
        "North,rounded,,3.5% [=0.03456]",
        ",code,,00420 [=420]",
        ',price,,"1,800 EUR [=1800]"',
        ",day,,02/01/2026 [=2026-01-02]",
        ",time,,14:30",
        ",worked,,36:00",
        ",error,,#DIV/0!",
        ",in ~~ninety~~ thirty days,,10^3",
        ",terms <https://example.org/terms>,,~~90~~ [comment: Should be 95]",
        ",[hidden row] old,,1",
        ",✓,,",
        *["[line chart of A!E3:E4]"] * (form != "xls"),
    ]
    assert [warning[:18] for warning in read.warnings] == ["1 hidden sheet was"]
    assert sorted(loss[:13] for loss in read.losses) == ["1 chart or ot"] * (form == "xls") + ["1 picture was"]
    included = read_here(shown(form), include_hidden=True)
    assert included.text.endswith(b"[sheet Old (hidden)]\n9000\n") and not included.warnings


@pytest.mark.parametrize(("source", "is_lost"), [("A", False), ("Bob's data", False), ("Old", True)])
def test_a_chart_names_its_cells_and_is_a_loss_only_if_they_are_not_sent(source, is_lost):
    def fill(book, sheet):
        book.add_worksheet("Bob's data").write("A1", 1)
        book.add_worksheet("Old").hide()
        chart = book.add_chart({"type": "pie"})
        chart.add_series({"values": "='{}'!$A$1:$A$2".format(source.replace("'", "''"))})
        chart.set_title({"name": "Sales fell"})
        sheet.insert_chart("C1", chart)

    read = read_here(written(fill))
    assert f"[pie chart of {source}!A1:A2] Sales fell" in read.text.decode() and bool(read.losses) == is_lost


@pytest.mark.parametrize(("behind", "shown"), [("", "90 [hidden]"), ("fill", "90"), ("condition", "90")])
def test_a_white_cell_is_marked_unless_a_colour_may_be_behind_it(behind, shown):
    def fill(book, sheet):
        sheet.write(
            "A1", 90, book.add_format({"font_color": "white"} | ({"bg_color": "navy"} if behind == "fill" else {}))
        )
        if behind == "condition":
            sheet.conditional_format("A1", {"type": "2_color_scale"})

    assert read_here(written(fill)).text.decode() == f"[sheet A]\n{shown}\n"


def test_a_white_cell_of_an_old_workbook_is_marked_unless_it_is_filled():
    assert read_here((SAVED / "white.xls").read_bytes()).text == b"[sheet A]\n90 [hidden],80\n"


def test_a_binary_workbook_is_read_as_fully():
    read = read_bytes(binary())
    assert read.text.decode().splitlines() == [
        *("[sheet A]", "[hidden columns: cost (column 2)]", "what,cost,value"),
        *("~~ninety~~ thirty,-7.5,3.5%", "~~ninety~~ thirty,TRUE,#DIV/0!"),
        "[hidden row] terms <https://example.org/>,,~~90~~ [comment: Should be 95]",
    ]
    assert "1 hidden sheet was" in read.warnings[0] and not read.partly_read


def test_a_hidden_sheet_leaves_the_run_clean_and_its_pictures_are_not_missed():
    def fill(book, sheet):
        sheet.write("A1", 90)
        hidden = book.add_worksheet()
        hidden.insert_image("A1", "a.png", {"image_data": io.BytesIO(samples.picture())})
        hidden.very_hidden()

    read = read_bytes(written(fill))
    assert (read.text, read.partly_read) == (b"[sheet A]\n90\n", False)
    assert "input.include_hidden" in read.warnings[0]


@pytest.mark.parametrize(
    ("code", "value", "text"),
    [
        ("0.00", 1.005, "1.01 [=1.005]"),
        ("0.00", 0.1 + 0.2, "0.30"),
        ("#,##0;(#,##0)", -1200, "(1,200)"),
        ("0;[Red]0", -5, "5 [=-5]"),
        ('_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', 0, "$ - [=0]"),
        ("[$€-407] #,##0.00", 9.5, "€ 9.50"),
        ('0.0,,"M"', 1_800_000, "1.8M [=1800000]"),
        ("0,000", 42, "0,042 [=42]"),
        ("0.00E+00", 12300, "1.23E+04"),
        ("##0.0E+0", 0.035, "35.0E-3"),
        ("# ?/?", 2.75, "2 3/4 [=2.75]"),
        ("# ?/4", 2.99, "3 [=2.99]"),
        ("[<=9999999]###-####;(###) ###-####", 5551234567, "(555) 123-4567 [=5551234567]"),
        ('General "kg"', 2.5, "2.5 kg [=2.5]"),
        ("0 days", 3, "3 days [=3]"),
        ('"Yes";;"No"', 1, "Yes [=1]"),
        (";;;", 7, "7 [hidden]"),
        (";;;", "word", "word [hidden]"),
        ('"No. "@', "7a", "No. 7a"),
        (14, 46024, "2026-01-02"),
        ("mmmm d, yyyy", 46024, "January 2, 2026 [=2026-01-02]"),
        ("mmm-yy", 46024, "Jan-26 [=2026-01-02]"),
        ("yyyy-mm-dd", 46024.5, "2026-01-02 [=2026-01-02 12:00]"),
        ("yyyy-mm-dd", -1, "-1"),
        ("h:mm AM/PM", 0.75, "6:00 PM [=18:00]"),
        ("mm:ss.0", 90.5 / 86400, "01:30.5 [=00:01:30.500]"),
        ("hh:mm", 1.25, "06:00 [=30:00]"),
    ],
)
def test_a_value_is_as_shown_with_whatever_that_loses(code, value, text):
    [row] = rows_of(lambda book, sheet: sheet.write("A1", value, book.add_format({"num_format": code})))
    assert row.strip('"') == text


def test_a_sheet_that_is_missing_from_the_file_is_a_loss():
    data = edited(samples.workbook(A=[["a"]], B=[["b"]]), "xl/_rels/workbook.xml.rels", b"sheet2.xml", b"gone.xml")
    assert (read_here(data).text, len(read_here(data).losses)) == (b"[sheet A]\na\n[sheet B]\n", 1)


def test_the_stored_value_stays_apart_from_its_text():
    assert number_cell(0.035, "0.0%")[:2] == (0.035, "3.5%")
    assert number_cell(0, "d mmm yyyy", from_1904=True)[:2] == (datetime.datetime(1904, 1, 1), "1 Jan 1904")


def test_a_formula_without_a_real_result_is_flagged_and_a_real_zero_is_not():
    data = written(lambda _, sheet: (sheet.write_formula("A1", "=SUM(1,2)"), sheet.write_formula("B1", "=2", None, 2)))
    read = read_here(data)
    assert read.text.endswith(b'"[formula =SUM(1,2) not calculated; its saved 0 is probably a placeholder]",2\n')
    assert read.losses[0].startswith("1 formula was")
    assert read_here(samples.workbook(A=[[1, "=A1*2"]])).text.endswith(b"1,[formula =A1*2 not calculated]\n")
    assert read_here(ods('<table:table-row><table:table-cell table:formula="of:=1+1"/></table:table-row>')).losses
    calculated = read_here(edited(data, "xl/workbook.xml", b'fullCalcOnLoad="1"', b""))
    assert calculated.text.endswith(b"0,2\n") and not calculated.losses


def test_a_merged_cell_stands_in_every_place_but_a_title_once_and_a_number_is_marked():
    def fill(_, sheet):
        sheet.merge_range("A1:C1", "Title")
        sheet.merge_range("B2:C2", "Year")
        sheet.write_row("A3", ["who", "Q1", "Q2"])
        sheet.merge_range("B4:C5", 10)
        sheet.write_column("A4", ["Ann", "Bob", "Cy"])

    assert rows_of(fill) == [
        *("Title,,", ",Year,Year", "who,Q1,Q2"),
        *("Ann,10,10 [merged]", "Bob,10 [merged],10 [merged]", "Cy,,"),
    ]


def test_what_lies_over_the_cells_is_read():
    def fill(_, sheet):
        sheet.write("A1", "a")
        sheet.write_comment("C3", "On an empty cell")
        sheet.write_formula("A2", '=HYPERLINK("https://example.org/","here")', None, "here")
        sheet.write_url("B2", "https://example.org/b")
        sheet.insert_checkbox("B1", True)
        sheet.insert_textbox("E5", "Prices are\nnet")

    box = (
        b'<v:shape><v:textbox><div>Paid &amp; sent<br></div></v:textbox><x:ClientData ObjectType="Checkbox">'
        b"<x:Anchor>1, 2, 1, 18, 2, 9, 3, 1</x:Anchor><x:Checked>1</x:Checked></x:ClientData></v:shape></xml>"
    )
    read = read_here(edited(written(fill), "xl/drawings/vmlDrawing1.vml", b"</xml>", box))
    assert read.text.decode().splitlines()[1:] == [
        *("a,TRUE,", "here <https://example.org/>,https://example.org/b,"),
        *(",☒ Paid & sent,[comment: On an empty cell]", "[text box] Prices are net"),
    ]
    assert not read.losses


def test_repeated_and_covered_cells_of_an_ods_keep_the_columns():
    forms = '<office:forms><form:checkbox form:id="c" form:label="Paid" form:current-state="checked"/></office:forms>'
    rows = (
        '<table:table-row table:number-rows-repeated="2"><table:table-cell table:number-columns-repeated="2">'
        "<text:p>a<text:s/>b</text:p></table:table-cell><table:covered-table-cell><text:p>under</text:p>"
        '</table:covered-table-cell><table:table-cell office:value-type="float" office:value="1800">'
        '<text:p>1.800 €</text:p><draw:control draw:control="c"/></table:table-cell></table:table-row>'
        '<table:table-row table:number-rows-repeated="1048000">'
        '<table:table-cell table:number-columns-repeated="16384"/></table:table-row>'
    )
    assert read_here(ods(rows, forms)).text.decode().splitlines()[1:] == ["a b,a b,,1.800 € [=1800] ☒ Paid"] * 2


def test_a_cell_repeated_without_end_is_refused():
    cell = '<table:table-cell table:number-columns-repeated="99999999"><text:p>a</text:p></table:table-cell>'
    with pytest.raises(Unreadable, match="too many cells"):
        read_here(ods(f'<table:table-row table:number-rows-repeated="99999999">{cell}</table:table-row>'), limit=99_999)


def test_a_stray_far_cell_stays_in_its_column():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "a", "z"
    assert read_here(saved(book.save)).text.splitlines()[1:] == [b"a" + b"," * 16383, b"," * 16383 + b"z"]


def test_no_mark_hides_a_column_of_passwords_from_screening():
    def fill(_, sheet):
        sheet.write("A1", "Who")
        sheet.merge_range("B1:C1", "Access")
        for row, values in enumerate(
            [["user", "password", "note"], ["ann", "tulips", "a"], ["bob", "daisies", "b"]], 1
        ):
            sheet.write_row(row, 0, values)
        sheet.set_column("B:B", None, None, {"hidden": True})
        sheet.set_row(3, None, None, {"hidden": True})
        sheet.write_comment("A2", "Login name")

    text, count = Screener().mask(read_here(written(fill)).text, "a.xlsx")
    assert (count, b"tulips" in text, b"daisies" in text) == (2, False, False)
    assert b"[hidden row] bob" in text and b"[cell A2] [comment: Login name]" in text
