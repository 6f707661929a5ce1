import pytest

from tests.sources.samples import read_bytes, text_of


@pytest.mark.parametrize(
    ("code", "lost"),
    [
        ("<script>pay()</script>", "scripts"),
        ('<script src="pay.js"></script>', "scripts"),
        ('<button onclick="pay()"></button>', "event handlers"),
        ("<style>button { pointer-events: none }</style>", "styles"),
        ('<link rel="stylesheet" href="site.css">', "styles"),
    ],
)
def test_a_page_that_lost_code_is_partly_read(code, lost):
    read = read_bytes(f"<html><p>Pay</p>{code}</html>".encode())
    assert read.text == b"Pay\n" and read.partly_read and f"its {lost} were left out" in read.warnings[0]


def test_a_page_that_only_hides_something_is_read_whole():
    read = read_bytes(b'<html><style>.x { display: none }</style><p>90<b class="x">00</b></p></html>')
    assert read.text == b"90\n" and not read.partly_read and "1 hidden passage was" in read.warnings[0]


@pytest.mark.parametrize(
    "source",
    [
        '<html><body><p>Total: <?php echo $a < $b ? "x" : "y"; ?></p></body></html>\n',
        "<!DOCTYPE html>\n<p>{% if user %}<b>Hello</b>{% endif %}</p>\n",
        "<html><body><h1>502 Bad Gateway</h1></body></html>\nworker <main> died\n",
        "<html>\nworker <main> died\nretrying\n",
        "<html><h1>502</h1>\n2026-01-02 ERROR List<String> is empty\n2026-01-02 INFO retrying\n",
    ],
)
def test_a_program_or_a_log_that_starts_like_a_page_is_sent_as_it_is(source):
    assert text_of(source.encode()) == source


def test_a_table_written_a_cell_to_a_line_keeps_its_lines_and_its_columns():
    page = "<html><table>\n<tr>\n<td rowspan=2>North\n<td>1\n<td><s>2</s>\n<tr>\n<td>\n<td>4\n</table>\n<p>End</html>"
    assert text_of(page.encode()).split("\n") == [
        "",
        "",
        "North |",
        "1 |",
        "~~2~~",
        "North | |",
        "",
        "4",
        "",
        "End",
        "",
    ]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r")])
def test_a_page_gives_the_same_text_however_it_was_saved(encoding, line_end):
    declared = '<META charset="windows-1252">' * (encoding == "cp1252")
    page = f"<!-- saved from url=(0014)about:internet <b> -->\n<HTML>{declared}\n<P>Café 2<SUP>5</SUP>\n</HTML>\n"
    assert text_of(page.replace("\n", line_end).encode(encoding)) == "\n\nCafé 2^5\n"


def test_a_page_saved_as_one_file_follows_its_style_sheets_and_says_what_it_lost():
    parts = {"html": '<p>90<b class="x">00</b><script>pay()</script>', "css": ".x { display: none }"}
    body = "".join(f"--b\nContent-Type: text/{kind}\nContent-Location: a\n\n{text}\n" for kind, text in parts.items())
    saved = f"MIME-Version: 1.0\nContent-Type: multipart/related; boundary=b\n\n{body}--b--\n"
    read = read_bytes(saved.encode(), "a.mhtml")
    assert read.text.strip() == b"90" and read.partly_read and "scripts were left out" in read.warnings[-1]
