import pytest

from gembridge.sources.formats.tables import RuledTables
from tests.sources.markup import docx, html, odt, rtf, run
from tests.sources.samples import read_bytes, workbook

NAMES = "| id | name |\n|---:|:-----|\n"
OTHERS = "city | size\n--- | ---\n"
ROWS = "".join(f"| {n} | Ann |\n" for n in range(12))
DOCUMENT = f"# Title\n\nSome | prose\n---\n{NAMES}{ROWS}\nMore prose.\n\n{NAMES}| 1 | short |\n\n{OTHERS}{ROWS}"


def headers(landmarks):
    return [(mark.line, mark.header) for mark in landmarks]


def test_each_long_markdown_table_has_its_header_and_the_prose_has_none():
    read = read_bytes(DOCUMENT.encode(), "notes.md")
    assert headers(read.landmarks) == [(1, ""), (5, NAMES), (19, ""), (26, OTHERS), (40, "")]
    assert read.text.decode() == DOCUMENT


@pytest.mark.parametrize("size", [1, 2, 5, 13])
def test_tables_are_found_wherever_the_text_is_cut(size):
    ruled, lines = RuledTables(), DOCUMENT.encode().splitlines(keepends=True)
    for start in range(0, len(lines), size):
        ruled.feed(b"".join(lines[start : start + size]))
    assert headers(ruled.landmarks()) == headers(read_bytes(DOCUMENT.encode()).landmarks)


def in_every_format(rows):
    def table(row, cell):
        return "".join(row.replace("*", "".join(cell.replace("*", text) for text in texts)) for texts in rows)

    word = table("<w:tr>*</w:tr>", f"<w:tc><w:p>{run('*')}</w:p></w:tc>")
    odf = table("<table:table-row>*</table:table-row>", "<table:table-cell><text:p>*</text:p></table:table-cell>")
    return [
        docx(f"<w:p>{run('Title')}</w:p><w:tbl>{word}</w:tbl><w:p>{run('End')}</w:p>"),
        odt(f"<text:p>Title</text:p><table:table>{odf}</table:table><text:p>End</text:p>"),
        rtf(r"Title\par" + table(r"\trowd\cellx9\cellx99\intbl *\row", r"*\cell ") + r"\pard End"),
        html("Title<table><thead>\n" + table("<tr>*</tr>\n", "<td>*").replace("\n", "<tbody>\n", 1) + "</table>End"),
    ]


def test_a_long_table_in_a_document_has_its_header_unless_that_is_data():
    rows = [("Ann", str(number)) for number in range(12)]
    for data in in_every_format([("name", "owed"), *rows]):
        assert headers(read_bytes(data).landmarks) == [(1, ""), (2, "name | owed\n"), (15, "")]
    assert not any(read_bytes(data).landmarks for data in in_every_format(rows))


def test_the_output_of_a_database_is_a_table_too():
    border = "+----+------+\n"
    read = read_bytes(f"{border}| id | name |\n{border}{ROWS}{border}".encode())
    assert headers(read.landmarks) == [(1, ""), (2, f"| id | name |\n{border}"), (16, "")]


@pytest.mark.parametrize("label", ["a.csv", "input"])
@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "above",
    [
        "",
        "sep=,\n",
        "Sales report\n\n",
        "Sales report,,\n,,\n",
        "Account:,123,\nCurrency:,EUR,\n",
        "\n" * 70,
        ",Year,Year\n",
    ],
)
def test_the_names_are_found_below_whatever_people_put_above_them(label, separator, above):
    header = f"{above}name,Q1,Q2\n".replace(",", separator)
    rows = "Ann,5,6\n\nBob,7,8\n,,\nCy,9,1\nDee,2,3\n".replace(",", separator)
    assert read_bytes((header + rows).encode(), label).header.decode() == header


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")])
def test_encoding_and_line_ends_change_nothing(encoding, line_end):
    clean = "name;größe\nAnn;5,5\nBob;6\n"
    read = read_bytes(clean.replace("\n", line_end).encode(encoding), "a.csv")
    assert (read.text.decode(), read.header.decode()) == (clean, "name;größe\n")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (",name,city\n", "a,Ann,Rome\nb,Bob,Oslo\n"),
        ("name,n,city\n", "Ann,1,Rome,\nBob,2,Oslo,\nCy,3,Bern,\n"),
        ("name,city\n", "\nAnn,Rome\nBob,Oslo\n"),
        ("name,n\n", "Ann,n/a\nBob,2\nCy,3\n"),
        ("name,1,2,3\n", "Ann,5,4,6\nBob,2,2,1\n"),
        ("", "Ann,5,x\nBob,6,y\nCy,7,z\n"),
        ("Sales,Q1 2026\nname,n\n", "Ann,1\nBob,2\n"),
        ("Exported,today,\n,,\nname,city,street\n", "Ann,Rome,x\nBob,Oslo,y\n"),
    ],
)
def test_the_names_are_told_from_a_title_and_from_the_first_row_of_data(header, rows):
    assert read_bytes((header + rows).encode(), "a.csv").header.decode() == header


def test_a_sheet_with_a_title_and_empty_rows_repeats_its_names():
    read = read_bytes(
        workbook(A=[[], [None, "Sales"], [], [None, "name", "n"], [None, "Ann", 1], [], [None, "Bob", 2]])
    )
    assert (read.header, read.text) == (b"[sheet A]\nSales,\nname,n\n", read.header + b"Ann,1\nBob,2\n")
