import base64
import gzip
from email.message import EmailMessage

import pytest

from gembridge.sources.documents import Landmark, Skipped
from gembridge.sources.read import read
from tests.sources.samples import picture, policy, stream, word

SEPARATOR = b"From ann@example.org Fri Jan  2 10:00:00 2026\n"


def message(body="Grüße", subject="Größe", *, html=None, charset="utf-8", transfer="base64", **attachments):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Zoë <zoe@example.org>", subject
    mail.set_content(body, charset=charset, cte=transfer)
    if html:
        mail.add_alternative(html, subtype="html")
    for name, content in attachments.items():
        mail.add_attachment(content, "application", "octet-stream", filename=name.replace("_", "."))
    for number, part in enumerate(part for part in mail.walk() if part.is_multipart()):
        part.set_boundary(f"part{number}")
    return mail.as_bytes()


def read_mail(data, label="a.eml", **options):
    return list(read([stream(data, label)], policy(**options)))


@pytest.mark.parametrize("label", ["a.eml", "input"])
@pytest.mark.parametrize(
    "data",
    [
        message(),
        message(charset="iso-8859-1", transfer="quoted-printable"),
        message(transfer="8bit").replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf\n" + message(),
        "From: Zoë <zoe@example.org>\nSubject: Größe\nMIME-Version: 1.0\n\nGrüße\n".encode(),
        message(transfer="8bit").replace(b'"utf-8"', b"no-such-set"),
        message().decode().encode("utf-16"),
        message().replace(b"base64\n", b"base64 \n"),
    ],
    ids=["base64", "latin-1", "crlf", "bom", "raw headers", "unknown charset", "utf-16", "trailing blank"],
)
def test_a_message_reads_the_same_however_it_is_encoded(data, label):
    [letter] = read_mail(data, label)
    assert (letter.text.decode(), letter.warnings) == ("From: Zoë <zoe@example.org>\nSubject: Größe\n\nGrüße\n", ())


def test_a_long_subject_is_joined_and_cannot_add_a_header():
    assert f"Subject: {'größe ' * 30}end\n" in read_mail(message(subject="größe " * 30 + "end"))[0].text.decode()
    assert read_mail(b"Subject: =?utf-8?q?a=0AFrom:_b?=\n\nc")[0].text == b"Subject: a From: b\n\nc\n"


def test_the_body_that_is_shown_is_read_once():
    [letter] = read_mail(message("Open this in a browser", html="<p>Fish &amp; <b>chips</b></p>"))
    assert letter.text.endswith(b"\n\nFish & chips\n") and b"browser" not in letter.text


def test_what_an_html_body_hides_is_left_out_and_counted():
    mail = message(html='<p>A fee of 90<span style="display:none">00</span></p>')
    [letter], [box] = read_mail(mail), read_mail((SEPARATOR + mail) * 2, "a.mbox")
    assert letter.text.endswith(b"A fee of 90\n") and "1 hidden passage was" in letter.warnings[0]
    assert "2 hidden passages were" in box.warnings[-1] and not box.partly_read
    assert b"90[hidden: 00]" in read_mail(mail, include_hidden=True)[0].text


def test_attachments_are_read_screened_and_withheld_as_files_are():
    files = {"a_docx": word("password: tulips"), "_env": b"A=1\n", "b_png": picture(), "c_bin": bytes(range(256))}
    letter, *rest = read_mail(message(**files))
    by_label = {getattr(one, "label", None) or one.path: one for one in rest}
    assert b"[attachment: a.docx, " in letter.text and not letter.partly_read
    assert by_label["a.eml/a.docx"].text == b"password: [REDACTED]\n"
    assert by_label["a.eml/.env"] == Skipped("a.eml/.env", "credential file", withheld=True)
    assert (by_label["a.eml/b.png"].mime_type, by_label["a.eml/c.bin"].reason) == ("image/png", "binary file")


def test_a_secret_in_an_encoded_body_is_masked():
    assert read_mail(message("password: tulips"))[0].text.endswith(b"password: [REDACTED]\n")


@pytest.mark.parametrize(
    "inner",
    [b"\n" + message(), b"Content-Transfer-Encoding: base64\n\n" + base64.encodebytes(message())],
    ids=["plain", "base64"],
)
def test_a_forwarded_message_is_read_in_place(inner):
    outer = b"From: a@example.org\nContent-Type: message/rfc822\n" + inner
    assert (
        read_mail(outer)[0]
        .text.decode()
        .endswith("[attached message]\nFrom: Zoë <zoe@example.org>\nSubject: Größe\n\nGrüße\n")
    )


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("piece", [50, 1 << 18])
def test_an_mbox_is_read_message_by_message(monkeypatch, pack, piece):
    monkeypatch.setattr("gembridge.sources.extract.PIECE", piece)
    monkeypatch.setattr("gembridge.sources.extract.HEAD_BYTES", piece + 100)
    first = message("a\n>From here\nFrom there on Jan 2 10:00\nb", "One", transfer="7bit")
    second = message("c", "Two", a_txt=b"attached", b_png=picture())
    box, attached = read_mail(pack(SEPARATOR + first + b"\n" + SEPARATOR + second), "inbox")
    assert b"a\nFrom here\nFrom there on Jan 2 10:00\nb\n[message 2]\n" in box.text
    assert box.landmarks == (Landmark(1, "message", 1), Landmark(9, "message", 2))
    assert (attached.label, attached.text) == ("inbox/2/a.txt", b"attached")
    assert box.partly_read and "1 attached picture or" in box.warnings[-1]


def test_one_message_that_is_too_large_does_not_lose_the_others():
    data = b"".join(SEPARATOR + message(body, transfer="7bit") for body in ("first", "line\n" * 9000, "third"))
    [box] = read_mail(data, "a.mbox", max_document_mb=0.01)
    assert b"first\n[message 2]\n[too large to read]\n[message 3]" in box.text and box.partly_read


@pytest.mark.parametrize(
    "data",
    [
        message(a_txt=b"words " * 50)[:-60],
        b"From: a\nContent-Type: application/pkcs7-mime\n\nAAAA",
        b"From: a\n" + b"Content-Type: message/rfc822\n\n" * 3000,
    ],
    ids=["cut short", "encrypted", "endless nesting"],
)
def test_mail_that_cannot_be_read_in_full_says_so(data):
    letter = read_mail(data)[0]
    assert letter.lost if isinstance(letter, Skipped) else letter.partly_read


def test_a_saved_web_page_gives_its_words_and_counts_its_pictures():
    parts = [("text/html", "<p>Hello</p>"), ("text/css", "p {}"), ("image/png", "AAAA")]
    body = "".join(
        f"--b\nContent-Type: {kind}\nContent-Location: https://example.org/\n\n{text}\n" for kind, text in parts
    )
    [page] = read_mail(f"Subject: A\nContent-Type: multipart/related; boundary=b\n\n{body}--b--\n".encode(), "a.mhtml")
    assert page.text == b"Subject: A\n\nHello\n" and "1 picture was" in page.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        b"From " + b"a" * 40 + b" Mon Sep 17 00:00:00 2001\nFrom: A <a@example.org>\nMIME-Version: 1.0\n\n+x\n",
        b"From: Ann\nSubject: a memo\n\n=41\n",
        b"HTTP/1.1 200 OK\nContent-Type: text/html\n\n<p>\n",
    ],
    ids=["patch", "memo", "response"],
)
def test_what_only_begins_like_mail_stays_as_it_is(text):
    assert read_mail(text, "input")[0].text == text
