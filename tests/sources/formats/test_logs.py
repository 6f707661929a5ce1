"""Logs as programs leave them, and files that are not what they seem."""

import gzip
import io
import random

import pytest

from gembridge.errors import UsageError
from gembridge.sources.documents import Skipped
from gembridge.sources.formats.kinds import HEAD_BYTES, kind_of
from gembridge.sources.formats.line_ends import with_line_feeds
from gembridge.sources.formats.text import PIECE, GivenEncoding, decode
from tests.sources.samples import pdf, read_bytes, read_paths, text_of, write

LINE = "2026-01-31 INFO café served a request\n"


@pytest.mark.parametrize("zeros", [9, 20_001, HEAD_BYTES - 2, HEAD_BYTES, 5 * HEAD_BYTES + 3])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_a_log_is_read_after_the_zeros_that_copytruncate_leaves(zeros, encoding):
    data = bytes(zeros if encoding == "utf-8" else zeros // 2 * 2) + (LINE * 3).encode(encoding)
    assert text_of(data) == text_of(gzip.compress(data)) == LINE * 3


@pytest.mark.parametrize("zeros", [30, 4096, 3 * HEAD_BYTES])
def test_zeros_that_a_crash_left_inside_a_log_cost_nothing(zeros):
    document = read_bytes(LINE.encode() * 2 + bytes(zeros) + LINE.encode())
    assert (document.text.decode(), document.doubt) == (LINE * 3, None)


@pytest.mark.parametrize("rest", [b"", b"\x55\xaa", random.Random(1).randbytes(3000), b"CD001\1" + bytes(99) + b"\7\1"])
def test_a_binary_that_begins_with_zeros_stays_out(rest):
    with pytest.raises(UsageError, match="binary file"):
        read_bytes(bytes(HEAD_BYTES + 500) + rest)


@pytest.mark.parametrize("line", ["8=FIX.4.2\x019=65\x0135=A\x01\n", "1\x01Zoë\x01a\x02b\x01k\x03v\n"])
def test_control_characters_between_fields_are_kept(line):
    assert text_of(line.encode() * 50) == line * 50


@pytest.mark.parametrize(("before", "added"), [(1, 1), (1, 40), (40, 2), (9000, 9000)])
@pytest.mark.parametrize(
    ("first", "second"), [("utf-8", "utf-16-le"), ("utf-8", "utf-16"), ("utf-16", "utf-8"), ("utf-16-le", "utf-8")]
)
def test_a_log_that_was_added_to_in_another_encoding_is_read_and_is_not_clean(first, second, before, added):
    parts = [
        (LINE * before, first),
        ("ERROR Ошибка on disk 12\n" * added, second),
        ("up again\n", first.replace("-le", "").replace("16", "16-le")),
    ]
    data = b"".join(text.replace("\n", "\r\n").encode(encoding) for text, encoding in parts)
    extracted = decode(io.BytesIO(data), len(data))
    assert kind_of(data[:HEAD_BYTES]) == "text" and "mixed with" in extracted.doubt.warning
    assert extracted.text.decode() == "".join(text for text, _ in parts)


@pytest.mark.parametrize("before", [2, 9000])
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("added", ["Ошибка\n", "磁盘已满\r\n", "no line end at all", "ERROR disk full\n" * 20], ids=len)
@pytest.mark.parametrize("ending", ["", "unfinished "])
def test_no_added_utf16_is_lost_quietly(tmp_path, before, ending, added, encoding):
    [item] = read_paths(write(tmp_path, {"a.log": (LINE * before + ending).encode() + added.encode(encoding)}), ".")
    assert item.lost if isinstance(item, Skipped) else item.doubt or added.replace("\r", "") in item.text.decode()


def test_a_log_that_is_too_damaged_to_pass_for_text_is_a_loss(tmp_path):
    data = LINE.encode() * 9 + random.Random(1).randbytes(900)
    assert [skip.lost for skip in read_paths(write(tmp_path, {"app.log.1": data, "blob": data}), ".")] == [True, False]


def test_a_secret_that_was_added_to_a_utf16_log_is_masked():
    assert text_of(LINE.encode("utf-16") + b"password: tulips\r\n") == f"{LINE}password: [REDACTED]\n"


@pytest.mark.parametrize("text", ["あいうえおかきくけこ……上の《本》\n" * 9, "张三在网上传文件\n上午\n一\n" * 9])
def test_east_asian_utf16_is_not_taken_for_a_mix(text):
    document = read_bytes(text.encode("utf-16"))
    assert (document.text.decode(), document.doubt) == (text, None)


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_that_chardet_cannot_name_is_screened_and_not_clean_and_encoding_settles_it(mark, encoding):
    data = f"{mark}{LINE}cut \ud83d\npassword: tulips\n{LINE}".encode(encoding, "surrogatepass")
    document = read_bytes(data)
    assert document.doubt and b"password: [REDACTED]" in document.text
    settled = decode(io.BytesIO(data), len(data), GivenEncoding(encoding, forced=True))
    assert settled.text.decode() == f"{LINE}cut \ufffd\npassword: tulips\n{LINE}"


def test_a_long_list_of_names_with_nuls_between_them_is_not_utf16():
    names = [f"src/module/file_{number}.py" for number in range(300)]
    assert text_of("\0".join(names).encode()).split() == names


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("started\n\rget 10%\rget 20%\r\nERROR x\n", "started\nget 10% get 20%\nERROR x\n"),
        ("a\r\r\nb\r\r\n", "a\nb\n"),
        ("a\n\rb\n\r", "a\nb\n"),
        ("a\r\rb\r", "a\n\nb\n"),
        ('id,note\r1,"two\nlines"\r2,b\r', 'id,note\n1,"two\nlines"\n2,b\n'),
        pytest.param("\r1%" * PIECE + "\nERROR\n", " ".join(["1%"] * PIECE) + "\nERROR\n", id="long bar"),
    ],
)
def test_lines_are_numbered_as_grep_does_unless_they_end_only_in_cr(written, sent):
    assert text_of(written.encode()) == sent


@pytest.mark.slow
def test_line_ends_do_not_depend_on_where_a_piece_ends():
    chance = random.Random(1)
    for _ in range(500):
        pieces = ["a" * 40_000 + "\n", *("".join(chance.choices("a\r\r\n", k=chance.randint(0, 4))) for _ in range(4))]
        text = "".join(with_line_feeds(pieces))
        assert text == "".join(with_line_feeds(["".join(pieces)])) and text.count("\n") == "".join(pieces).count("\n")


@pytest.mark.slow
def test_a_pointer_and_a_damaged_parquet_file_are_named_as_such_and_are_losses(tmp_path):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"
    files = {"a.csv": pointer, "b.png": pointer.replace("\n", "\r\n"), "c": b"PAR1\x15\x04\x15" + b"a\0" * 99 + b"PAR1"}
    skips = read_paths(write(tmp_path, files), ".")
    assert [(skip.reason.split()[0], skip.lost) for skip in skips] == [("Git", True), ("Git", True), ("damaged", True)]
    with pytest.raises(UsageError, match="git lfs pull"):
        read_paths(tmp_path, "a.csv")
    assert text_of(f"{pointer}is what a pointer holds\n".encode()).startswith("version")
    assert text_of(b"PAR1\tPAR2\n1\t2\n") == "PAR1\tPAR2\n1\t2\n"


@pytest.mark.parametrize("before", [b"Content-Type: application/pdf\r\n\r\n", b"<b>Warning</b>: no cache" * 60])
def test_a_pdf_with_text_before_its_header_is_a_pdf(before):
    assert b"Inside" in read_bytes(before + pdf("Inside")).text


def test_a_program_that_holds_a_pdf_is_text():
    assert kind_of(b'SAMPLE = """\n%PDF-1.4\n1 0 obj\n<<>>\nendobj\n%%EOF\n"""\n') == "text"
