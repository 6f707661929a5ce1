import gzip
import io
import random
import struct
import tracemalloc
import zipfile

import pytest

from gembridge.errors import UsageError
from gembridge.screening import Screener
from gembridge.sources.documents import EncodingDoubt
from gembridge.sources.formats.kinds import HEAD_BYTES
from gembridge.sources.formats.text import PIECE, Decoder, codec_name, decode
from gembridge.sources.read import from_text, refuse_raw_document
from tests.sources.samples import epub, pdf, read_bytes, read_paths, text_of, word, write, zipped

FRENCH = "Résumé de la réunion\nLe café ouvre à neuf heures, et l’équipe arrive plus tôt.\nBudget : 5 € par journée\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_unicode_file_gives_the_same_text_however_it_was_saved(encoding, line_end):
    document = read_bytes(f"{FRENCH}😀".replace("\n", line_end).encode(encoding))
    assert (document.text.decode(), document.doubt) == (f"{FRENCH}😀", None)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (FRENCH, "cp1252"),
        (FRENCH.replace("€", "£"), "mac_roman"),
        ("id;Name;Straße\n1;Jürgen;Hauptstraße 3\n2;Käthe;Am Öhr\n", "cp1252"),
        ("BMW;Müller;Köln;Straße\nAudi;Jürgen;Düsseldorf;Größe\n", "cp1252"),
        ("# © 2020 Acme\nint main(){}\n", "cp1252"),
        ("Привет, это отчёт за май. Выручка выросла.", "cp1251"),
        ("这是一个关于季度收入的报告。", "gbk"),
        ("これは四半期の報告書です。", "shift_jis"),
        ("안녕하세요 이것은 분기 보고서입니다.", "cp949"),
    ],
)
def test_a_legacy_encoding_is_read_and_the_guess_is_named(text, encoding):
    document = read_bytes(text.encode(encoding), "notes.txt")
    assert document.text.decode() == text == text.encode(encoding).decode(document.doubt.encoding)
    assert (document.doubt.guessed, document.doubt.undecoded) == (True, 0)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('<meta charset="iso-8859-1">It’s a “café”\n', "cp1252"),
        ('<?xml version="1.0" encoding="koi8-r"?><a>да</a>\n', "koi8-r"),
        ("# coding: latin-1\nname = 'Zoë'\n", "latin-1"),
    ],
)
def test_a_declared_encoding_is_no_guess(text, encoding):
    document = read_bytes(text.encode(encoding))
    assert (document.text.decode(), document.doubt) == (text, None)


@pytest.mark.parametrize("start", ["plain\n", "page\f\n", "\x1b[0m\n"])
@pytest.mark.parametrize("before_the_end", [-5000, *range(-1, 6)])
def test_utf8_is_read_wherever_its_first_character_lies_about_the_end_of_the_head(start, before_the_end):
    data = (start + "a line\n" * 20_000).encode()[: HEAD_BYTES - before_the_end] + "😀 café \ufffd\n".encode()
    extracted = decode(io.BytesIO(data), len(data))
    assert (extracted.text, extracted.doubt) == (data, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "utf-32", "gb18030"])
@pytest.mark.parametrize("shift", range(4))
def test_characters_and_line_ends_survive_the_cuts_between_pieces(encoding, shift):
    text = "x" * shift + "这是一个关于季度收入的报告 😀\n" * 12_000
    data = text.replace("\n", "\r\n").encode(encoding)
    assert decode(io.BytesIO(data), len(data)).text.decode() == text


@pytest.mark.parametrize("line", ["served a request\n", "requête servie\n"])
def test_a_stray_byte_deep_in_a_log_costs_one_character(line):
    document = read_bytes(line.encode() * 9000 + b"bad \xff byte\n" + "café\n".encode())
    assert document.text.decode() == line * 9000 + "bad \ufffd byte\ncafé\n"
    assert document.doubt == EncodingDoubt("utf-8", guessed=False, undecoded=1, line=9001)


def test_decoding_streams_and_stops_at_the_size_given():
    file = io.BytesIO(b"a line\n" * PIECE)
    pieces = iter(Decoder(file, 3 * PIECE))
    first = next(pieces)
    assert file.tell() <= PIECE
    sizes = [len(first), *map(len, pieces)]
    assert max(sizes) <= PIECE and sum(sizes) == 3 * PIECE


@pytest.mark.parametrize(
    ("text", "saved_as", "given"),
    [
        ("price: 5 ¤\n", "latin-1", "latin-1"),
        ("模式\n", "gbk", "gbk"),  # Also valid UTF-8.
        ("这是一个关于季度收入的报告。", "utf-16-le", "utf-16"),
        (FRENCH, "utf-16-be", "utf-16"),
        ("これは報告書です。\n", "iso2022_jp", "iso-2022-jp"),
        ("PAYROLL 1987\n", "cp037", "cp037"),
        ("\x1b[0mÉchec\n", "cp1252", "cp1252"),
        (FRENCH, "utf-8-sig", "cp1251"),
        (FRENCH, "utf-16", "cp1251"),
    ],
)
def test_a_given_encoding_settles_a_single_file_unless_it_has_a_byte_order_mark(text, saved_as, given):
    document = read_bytes(text.encode(saved_as), encoding=codec_name(given))
    assert (document.text.decode(), document.doubt) == (text.removeprefix("\x1b[0m"), None)


@pytest.mark.parametrize("given", ["cp1251", "utf-16-le"])
def test_among_several_files_a_given_encoding_leaves_alone_those_that_tell_their_own(tmp_path, given):
    declared = "# coding: latin-1\nname = 'Zoë'\n"
    texts = {"utf-8": FRENCH, "utf-16": FRENCH, "ascii": "plain\n", "latin-1": declared, given: "Да, это так\n"}
    write(tmp_path, {encoding: text.encode(encoding) for encoding, text in texts.items()})
    for names in (["."], list(texts)):
        documents = read_paths(tmp_path, *names, encoding=given)
        assert {one.label: (one.text.decode(), one.doubt) for one in documents} == {
            name: (text, None) for name, text in texts.items()
        }


@pytest.mark.parametrize("saved_as", ["utf-8", "cp1252"])
@pytest.mark.parametrize("given", ["utf-16", "utf-16-be", "cp037"])
def test_an_encoding_cannot_carry_a_secret_past_screening(saved_as, given):
    with pytest.raises(UsageError) as refused:
        read_bytes(f"{FRENCH}password: tulips\n".encode(saved_as), encoding=given)
    assert refused.value.code == "wrong_encoding"


@pytest.mark.parametrize(
    ("saved_as", "given"),
    [("utf-16-le", "cp1252"), ("utf-16-le", "utf-16-be"), ("cp037", "cp037"), ("utf-8-sig", "utf-16")],
)
def test_a_secret_is_masked_under_a_given_encoding(saved_as, given):
    assert read_bytes("password: tulips\n".encode(saved_as), encoding=given).text == b"password: [REDACTED]\n"


def test_a_wrong_encoding_is_not_passed_over():
    document = read_bytes(FRENCH.encode("cp1252"), encoding="utf-8")
    assert document.doubt.warning == "it is not valid utf-8 in 10 places, from line 1"


def test_a_book_with_a_chapter_that_does_not_decode_is_partly_read():
    book = zipfile.ZipFile(io.BytesIO(epub("word " * 20_000 + "STRAY")))
    parts = {name: book.read(name).replace(b"STRAY", b"\xff.") for name in book.namelist()}
    document = read_bytes(zipped(parts))
    assert document.partly_read and "not valid utf-8" in document.warnings[0]


@pytest.mark.parametrize("separator", ["\0", "\x01", "\x1f"])
def test_fields_that_a_control_character_separates_are_text(separator):
    fields = ["src/main.py", "docs/résumé.md", "tests/test_main.py"]
    assert all(field in text_of(separator.join(fields).encode()) for field in fields)


BINARIES = {
    "random": random.Random(1).randbytes(100_000),
    "counters": struct.pack("<3000H", *range(3000)),
    "small numbers": struct.pack("<3000I", *(number % 90 for number in range(3000))),
    "floats": struct.pack("<2000d", *(number / 7 for number in range(2000))),
    "zeros": bytes(5000),
    "false byte-order mark": b"\xff\xfe" + random.Random(2).randbytes(3000),
    "installer": b"#!/bin/sh\n" + b"echo unpacking\n" * 1000 + random.Random(3).randbytes(90_000),
    "padded names": b"".join(b"name%d" % number + bytes(24) for number in range(200)),
}


@pytest.mark.parametrize("encoding", [None, "cp1252", "utf-16"])
@pytest.mark.parametrize("name", BINARIES)
def test_a_binary_with_no_signature_stays_out_whatever_the_encoding(name, encoding):
    with pytest.raises(UsageError) as refused:
        read_bytes(BINARIES[name], encoding=encoding)
    assert refused.value.code == "binary_file_needs_conversion"


@pytest.mark.parametrize(
    "text",
    [
        "BM is short for bookmark, José\n",
        "GIF89a is a format\n",
        "ID3,name\n1,Zoë\n",
        "%PDF-1.7 is how a PDF starts\n",
        "A PDF starts with\n%PDF-1.7\n1 0 obj\n",
        "PK is the primary key\n",
        "MZ,Mozambique\n",
        "{\\rtf is how RTF starts}\n",
        "done\n\x1a",
        "a+AGE-b and ~{<:Ky2;S{#,NpJ)l6HK!#~}\n",
    ],
)
def test_text_that_looks_like_something_else_is_text(text):
    assert text_of(text.encode(), "picture.png") == text


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("\x1b[31mÉchec\x1b[0m de la tâche, déjà relancée\n", "Échec de la tâche, déjà relancée\n"),
        ("\x1b[1mok\x1b(B\x1b[m\a\n", "ok\n"),
        ("10%\b\b\b20%\b\b\b30%\n", "30%\n"),
        ("\x1b]0;a title\a\x1b]8;;https://a.test\x1b\\a link\x1b]8;;\x1b\\\x1b[2Cend\n", "a link end\n"),
        ("\x1b]0;never ended\n\b\bnext\x1b\n", "]0;never ended\nnext\n"),
    ],
)
def test_text_is_read_as_a_terminal_shows_it_on_the_same_lines(written, shown):
    assert text_of((written * 9).encode()) == shown * 9


@pytest.mark.slow
def test_a_big_coloured_log_is_in_memory_only_twice(tmp_path):
    log = "INFO \x1b[32mup\x1b[0m 🚀\n".encode() + b"INFO served a request\n" * 1_000_000
    read_paths(write(tmp_path, {"a.log": log, "warm.log": log[:99]}), "warm.log")
    tracemalloc.start()
    try:
        [document] = read_paths(tmp_path, "a.log")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert document.text == log.replace(b"\x1b[32mup\x1b[0m", b"up") and peak < 2.7 * len(log)


def test_a_gzip_file_is_read_as_what_it_holds():
    assert text_of(gzip.compress(b"one\r\n") + gzip.compress(b"two\r\n")) == "one\ntwo\n"
    assert text_of(gzip.compress(word("Inside"))) == "Inside\n"


def test_given_text_gets_lf_line_ends_and_loses_lone_surrogates():
    start = "a" * (PIECE - 1)
    document = from_text("body", f"{start}\r\nb\ud83d\rc\r", screener=Screener())
    assert document.text.decode() == f"{start}\nb? c"


ROWS = "1,Ann,5\n2,Bob,6\n3,Cy,7\n"


@pytest.mark.parametrize(
    ("label", "header", "rows"),
    [
        ("a.csv", "id,name,n\n", ROWS),
        ("input", "id,name,n\n", ROWS),
        ("a.TSV", "id\tname, in full\tn\n", ROWS.replace(",", "\t")),
        ("a.csv", "sep=;\nid;name;n\n", "1;Ann;5,5\n2;Bob;6,5\n"),
        ("a.csv", "Sales report,,\n,,\nid,name,n\n", ROWS),
        ("a.csv", '"id","full\nname","n"\n', ROWS),
        ("a.csv", "region,2025,2026\n", ROWS),
        ("a.csv", "", ROWS),
        ("a.log", "", "2026-01-01 12:00:00,123 INFO up\n" * 5),
        ("a.txt", "", "Well, hello\nThis line has none\nNor this\nA, b, c\n"),
    ],
)
def test_a_table_knows_its_header_and_other_text_has_none(label, header, rows):
    assert read_bytes((header + rows).encode(), label).header.decode() == header


@pytest.mark.parametrize(("detected", "data"), [("pdf", pdf("a")), ("zip", word("a")), ("rtf", rb"{\rtf1\ansi a}")])
def test_raw_document_bytes_are_refused_only_at_the_start(detected, data):
    with pytest.raises(UsageError) as refused:
        refuse_raw_document("body", data.decode("latin-1"))
    assert (refused.value.code, refused.value.details) == (
        "raw_document_inlined",
        {"detected": detected, "field": "body"},
    )
    refuse_raw_document("body", "Why does this fail? " + data.decode("latin-1"))
