import datetime
import gzip
import io
import random
import subprocess
import sys
import zipfile

import docx
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from gembridge.errors import UsageError
from gembridge.sources.documents import Landmark
from tests.sources import samples
from tests.sources.samples import SAVED, read_bytes, read_paths, saved, text_of, write

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(504)


def refusal(data, **limits):
    with pytest.raises(UsageError) as refused:
        read_bytes(data, "the.file", **limits)
    assert refused.value.message.startswith("the.file cannot be read")
    return refused.value.code


@pytest.mark.parametrize("name", ["report.docx", "report.odt", "report.rtf"])
def test_every_word_of_a_document_arrives_once_and_cells_stay_apart(name):
    text = text_of((SAVED / name).read_bytes())
    for words in ("Header words", "Footer words", "Footnote words", "Comment words", "Box words", "Привет 你好 😀"):
        assert text.count(words) == 1, words
    assert "See first link and second link here." in text
    assert "12|34|56" in text.replace(" ", "")


def test_clauses_keep_the_numbers_that_word_shows():
    assert "1. Terms\n2. Payment\n(a) Within thirty days\n" in text_of((SAVED / "report.docx").read_bytes())
    document = docx.Document()
    for text, style in [("one", "List Number"), ("", "List Number"), ("dot", "List Bullet"), ("three", "List Number")]:
        document.add_paragraph(text, style)
    assert text_of(saved(document.save)) == "1. one\n- dot\n3. three\n"


def test_tracked_changes_are_read_as_accepted():
    body = (
        '<w:p><w:pPr><w:tabs><w:tab w:pos="1"/></w:tabs></w:pPr><w:r><w:t>Pay </w:t></w:r>'
        "<w:del><w:r><w:delText>10</w:delText></w:r></w:del><w:ins><w:r><w:t>20</w:t></w:r></w:ins>"
        "<w:r><w:instrText>PAGE</w:instrText></w:r><w:sdt><w:r><w:tab/><w:t>now</w:t></w:r></w:sdt></w:p>"
    )
    assert text_of(samples.word_xml(body)) == "Pay 20\tnow\n"


def test_an_empty_cell_keeps_its_column_and_pictures_are_reported():
    document = docx.Document()
    cells = document.add_table(1, 3).rows[0].cells
    cells[0].text, cells[2].text = "a", "c\nd"
    document.add_picture(io.BytesIO(samples.picture()))
    read = read_bytes(saved(document.save))
    assert read.text == b"a |  | c d\n"
    assert "1 picture was not read" in read.warnings[0] and read.partly_read


def test_slides_come_in_the_order_shown_with_their_notes_and_charts():
    deck = pptx.Presentation(io.BytesIO(samples.slides("Made first", "Made second")))
    deck.slides[0].notes_slide.notes_text_frame.text = "Say this"
    chart = CategoryChartData()
    chart.categories = ["May"]
    chart.add_series("Sales", [42])
    deck.slides[0].shapes.add_chart(XL_CHART_TYPE.PIE, 0, 0, 9, 9, chart)
    deck.slides._sldIdLst.append(deck.slides._sldIdLst[0])
    read = read_bytes(saved(deck.save))
    assert read.text.decode().splitlines() == [
        *("[slide 1]", "Made second"),
        *("[slide 2]", "Made first", "[chart]", "Category | Sales", "May | 42"),
        *("[speaker notes]", "Say this"),
    ]
    assert read.landmarks == (Landmark(1, "slide", 1), Landmark(3, "slide", 2))


@pytest.mark.parametrize("name", ["book.xls", "book.ods", "book.xlsx"])
def test_a_workbook_gives_the_same_rows_in_every_format(name):
    summary = [["item", "amount", "due"], ["Café, large", 12, datetime.date(2026, 1, 2)]]
    modern = samples.workbook(Summary=summary, Costs=[["item", "amount"], ["FACT-book", 0.5]])
    read = read_bytes(modern if name == "book.xlsx" else (SAVED / name).read_bytes())
    assert read.text.decode().splitlines() == [
        *("[sheet Summary]", "item,amount,due", '"Café, large",12,2026-01-02'),
        *("[sheet Costs]", "item,amount", "FACT-book,0.5"),
    ]
    assert read.landmarks == (Landmark(1, "sheet", "Summary"), Landmark(4, "sheet", "Costs"))
    assert [sheet.header for sheet in read.landmarks] == [
        "[sheet Summary]\nitem,amount,due\n",
        "[sheet Costs]\nitem,amount\n",
    ]


def test_the_child_that_reads_a_workbook_or_a_photo_starts_without_the_settings():
    modules = ", ".join(f"gembridge.sources.formats.{name}" for name in ("images", "sheets.child", "sheets.xlsx"))
    script = f"import sys, {modules}; print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"False"


def test_a_lone_sheet_knows_its_header():
    read = read_bytes(samples.workbook(Data=[["name", "n"], ["a", 0.1 + 0.2], ["b", True]]))
    assert (read.header, read.text) == (b"[sheet Data]\nname,n\n", b"[sheet Data]\nname,n\na,0.3\nb,TRUE\n")


def test_a_power_stays_apart_from_its_base_and_a_merged_cell_keeps_its_columns():
    document = docx.Document()
    paragraph = document.add_paragraph()
    for text, is_raised in [("10", False), ("1", True), ("2", True), (" on the 1", False), ("st", True)]:
        paragraph.add_run(text).font.superscript = is_raised or None
    cells = document.add_table(1, 3).rows[0].cells
    cells[0].merge(cells[1]).text, cells[2].text = "Total", "9"
    assert text_of(saved(document.save)) == "10^12 on the 1st\nTotal |  | 9\n"

    deck = pptx.Presentation(io.BytesIO(samples.slides("10")))
    power = deck.slides[0].shapes.title.text_frame.paragraphs[0].add_run()
    power.text = "-3"
    power.font._element.set("baseline", "30000")
    assert text_of(saved(deck.save)) == "[slide 1]\n10^-3\n"

    page = b'<html><table><tr><td>10<sup>3</sup><td>b<td>c<tr><td colspan="2">Total<td>9</table>'
    assert text_of(page) == "10^3 | b | c || Total | | 9\n"


def test_a_book_follows_its_spine():
    assert (
        text_of(samples.epub("<h1>One</h1><p>It\nbegan.</p>", "<p>Two &amp; end</p>")) == "One\nIt began.\nTwo & end\n"
    )


PAGE = """<!DOCTYPE html>
<html><head><style>p { color: red }</style>
<script>
let hidden = 1;
</script></head>
<body><![if !IE]><p class="a
b">Fish &amp; <b>chips</b> <a href="https://example.org/">here</a>.</p>
<table><tr><td>12<td>34</table><pre>
  indented</pre>
"""


def test_the_words_of_a_web_page_stay_on_their_lines():
    read = read_bytes(PAGE.encode())
    lines = {number: line for number, line in enumerate(read.text.decode().split("\n"), 1) if line}
    assert lines == {7: "Fish & chips here. <https://example.org/>", 8: "12 | 34", 9: "  indented"}
    assert "scripts and styles were left out" in read.warnings[0] and read.partly_read


def test_html_in_a_folder_is_source_code(tmp_path):
    [read] = read_paths(write(tmp_path, {"index.html": PAGE}), ".")
    assert read.text.decode() == PAGE


def test_rtf_takes_its_code_page_and_passes_over_binary_pictures():
    source = b"{\\rtf1\\ansi\\ansicpg1251 \\'cf\xf0\xe8{\\pict\\bin4 }\xff{\\}\\'e2\\'e5\\'f2 C:\\\\header}"
    assert text_of(source) == "Привет C:\\header\n"


LOCKED_CHAPTER = {"META-INF/encryption.xml": '<e><CipherReference URI="book/text/part%200.xhtml"/></e>'}
LOCKED_ODT = {"mimetype": "application/vnd.oasis.opendocument.text", "META-INF/manifest.xml": "<encryption-data/>"}
UNREADABLE = {
    "cut docx": (samples.word_xml("")[:-40], "damaged_file"),
    "bad xml": (samples.word_xml("<w:p>"), "damaged_file"),
    "xml entity": (samples.word_xml("&a;", '<!DOCTYPE d [<!ENTITY a SYSTEM "secret.txt">]>'), "damaged_file"),
    "endless nesting": (samples.word_xml("<w:p>" * 1000 + "</w:p>" * 1000), "damaged_file"),
    "cut xls": ((SAVED / "book.xls").read_bytes()[:600], "damaged_file"),
    "cut gzip": (gzip.compress(b"words " * 100)[:11], "damaged_file"),
    "cut pdf": (b"%PDF-1.4\nnothing more", "damaged_file"),
    "cut png": (samples.picture()[:50], "damaged_file"),
    "locked pdf": ((SAVED / "locked.pdf").read_bytes(), "encrypted_file"),
    "locked office": (OLE + "EncryptedPackage\0".encode("utf-16-le"), "encrypted_file"),
    "locked odt": (samples.zipped(LOCKED_ODT), "encrypted_file"),
    "locked epub": (samples.epub("x", **LOCKED_CHAPTER), "encrypted_file"),
    "old word": ((SAVED / "report.doc").read_bytes(), "binary_file_needs_conversion"),
    "gzip thrice": (gzip.compress(gzip.compress(gzip.compress(b"a"))), "nested_too_deeply"),
    "program": (b"\x7fELF" + bytes(range(256)), "binary_file_needs_conversion"),
    "bytecode": (b"\xa7\r\r\n" + bytes(12) + b"A long docstring. " * 200, "binary_file_needs_conversion"),
    "noise": (random.Random(1).randbytes(2000), "binary_file_needs_conversion"),
}


@pytest.mark.parametrize(("data", "code"), UNREADABLE.values(), ids=UNREADABLE)
def test_a_named_file_that_cannot_be_read_says_why(data, code):
    assert refusal(data) == code


def test_bombs_are_refused():
    paragraph = "<w:p><w:r><w:t>boom</w:t></w:r></w:p>"
    repeated_string = samples.workbook(A=[["x" * 30_000]] * 100)
    assert refusal(gzip.compress(b"a" * (2 << 20)), max_file_mb=1) == "file_too_large"
    for bomb in (samples.word_xml(paragraph * 60_000), repeated_string):
        assert refusal(bomb, max_unpacked_mb=1) == "file_too_large"


def mutations(data, chance):
    """The file with a few bytes changed: in one of its parts, if it is a package."""
    while True:
        parts = {"": data}
        if data.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(data)) as package:
                parts = {name: package.read(name) for name in package.namelist()}
        name = chance.choice([name for name in parts if parts[name]])
        part = bytearray(parts[name])
        for _ in range(chance.choice((1, 1, 5))):
            at = chance.randrange(len(part))
            part[at : at + chance.choice((1, 1, 30))] = chance.choice((b"9", b"x", b"-", b"\0", b"\xff", b"\\", b"{"))
        yield samples.zipped(parts | {name: part}) if name else bytes(part)


@pytest.mark.parametrize("name", ["report.docx", "report.odt", "report.rtf", "report.epub", "deck.odp"])
def test_a_corrupted_file_is_read_or_refused_but_never_a_crash(name):
    for _, data in zip(range(25), mutations((SAVED / name).read_bytes(), random.Random(name)), strict=False):
        try:
            getattr(read_bytes(data), "text", b"").decode()
        except UsageError as error:
            assert error.fix


def test_a_photo_that_crashes_its_decoder_is_only_damaged():
    assert refusal((SAVED / "photo.heic").read_bytes().replace(b"\0\0Exif", b"\0\0\xffxif", 1)) == "damaged_file"
