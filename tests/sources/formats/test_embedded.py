import base64
import hashlib
import json
import random
import textwrap

import pytest

from gembridge.screening import windows
from gembridge.sources.documents import Skipped
from gembridge.sources.formats.embedded import without_base64
from gembridge.sources.read import read
from tests.sources.samples import policy, read_bytes, stream

CHANCE = random.Random(1)
DATA = base64.b64encode(CHANCE.randbytes(1500 + 1)).decode()
WORDS = base64.b64encode(b"It was the best of times, it was the worst of times, in 1775. " * 20).decode()
SPARSE = base64.b64encode(b"".join(CHANCE.randbytes(3) + bytes(21) for _ in range(90))).decode()


def wrapped(between, width=76, data=DATA):
    return between.join(textwrap.wrap(data, width, break_on_hyphens=False))


def drawn(letters, length):
    return "".join(CHANCE.choices(letters, k=length))


EMBEDDED = {
    "markdown": ("![a](data:image/png;base64,", DATA, ") after"),
    "small picture": ("url(data:image/gif;base64,", "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7", ");"),
    "font": ('src: url("data:font/woff2;charset=utf-8;base64,', DATA, '") format("woff2");'),
    "svg": ('<image href="data:image/png;base64,', wrapped("&#10;"), '"/>'),
    "svg with blanks": ('<image href="data:image/png;base64,', wrapped(" "), '"/>'),
    "svg in lines": ('<image href="data:image/png;base64,', DATA[:20] + "\n" + wrapped("\n", 76, DATA[20:]), '"/>'),
    "json": ('{"body": "', DATA, '", "size": 3}'),
    "json with escapes": ('{"body": "', DATA.replace("/", "\\/").replace("+", "\\u002B"), '"}'),
    "json with line ends": ('{"body": "', wrapped("\\r\\n").replace("/", "\\/"), '\\n"}'),
    "log": ("12:00 got payload=", base64.urlsafe_b64encode(base64.b64decode(DATA)).decode(), " in 3 ms"),
    "url": ("GET /?saml=", DATA.replace("/", "%2F").replace("+", "%2B").replace("=", "%3D"), "&next=1"),
    "certificate": ("-----BEGIN CERTIFICATE-----\n", wrapped("\n", 64), "\n-----END CERTIFICATE-----"),
    "plist": ("<data>\n\t\t", wrapped("\n\t\t", 44), "\n\t\t</data>"),
    "yaml": ("logo: !!binary |\n  ", wrapped("\n  "), "\nname: a"),
    "python": ('LOGO = (\n    b"', wrapped('"\n    b"', 70), '"\n)'),
    "java": ('String logo = "', wrapped('" +\n    "'), '";'),
    "quoted reply": ("> ", wrapped("\n> "), "\n> Thanks"),
    "text": ("body:\n", wrapped("\n", 76, WORDS), "\nend"),
    "full last line": ("\n", wrapped("\n", 64, DATA[:640]), "\ndone\n"),
    "mostly zeros": ("<a>", SPARSE, "</a>"),
    "before a hash": ("a: ", DATA[:800], "\n" + "3f" * 20),
}
PLAIN = {
    "hex": CHANCE.randbytes(900).hex(),
    "hashes": "\n".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(40)),
    "hashes in base64": "\n".join(base64.b64encode(hashlib.sha512(bytes([n])).digest()).decode() for n in range(40)),
    "integrity": "\n".join("sha384-" + base64.b64encode(CHANCE.randbytes(48)).decode() for _ in range(40)),
    "names": "\n".join(drawn("ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz123456789", 64) for _ in range(40)),
    "dna": ">chr1\n" + wrapped("\n", 60, drawn("ACGTacgtN", 3000)) + "\n" + drawn("ACGT", 3000),
    "protein": drawn("ACDEFGHIKLMNPQRSTVWY", 2000),
    "digits": drawn("0123456789", 2000),
    "paths": "\n".join(f"src/main/java/org/example/service/Handler{n:02}/Impl" for n in range(40)),
    "minified": "function(e,t){return e.aB1(t)+n/2};var Xy9=r.length-1;" * 99,
    "short token": "signature=" + DATA[:344],
    "a template": 'src = "data:image/png;base64," + encoded; `data:image/png;base64,${data}`',
    "rule": "-" * 900 + "\n" + "/" * 900 + "\n" + "\\" * 900,
}


@pytest.mark.parametrize(("before", "run", "after"), EMBEDDED.values(), ids=EMBEDDED)
def test_base64_is_replaced_by_a_note_and_nothing_around_it_moves(before, run, after):
    text, left_out = without_base64(f"{before}{run}{after}".encode())
    note = "[base64 picture left out]" if "image/" in before else "[base64 left out]"
    assert (text.decode(), left_out.runs) == (before + note + "\n" * run.count("\n") + after, 1)


@pytest.mark.parametrize("text", PLAIN.values(), ids=PLAIN)
def test_what_only_looks_like_base64_stays(text):
    assert without_base64(text.encode())[0].decode() == text


def test_a_picture_in_a_document_is_a_loss_and_other_base64_is_only_counted():
    page = read_bytes(f"![a](data:image/png;base64,{DATA})".encode(), "notes.md")
    log = read_bytes(json.dumps({"a": DATA, "b": DATA}).encode(), "app.log")
    assert (page.partly_read, log.partly_read) == (True, False)
    assert log.warnings == ("app.log: 2 blocks of base64 were left out: 4,008 characters.",)


def test_secrets_are_screened_before_base64_goes():
    key = f"-----BEGIN RSA PRIVATE KEY-----\n{wrapped(chr(10), 64)}\n-----END RSA PRIVATE KEY-----\n"
    assert read_bytes(key.encode(), "notes.txt") == Skipped("notes.txt", "credential file", withheld=True)
    document = read_bytes(f"{'A line of a log. ' * 400}\n{key}{DATA} password=tulips\n".encode(), "app.log")
    assert (document.redactions, b"tulips" in document.text, DATA[:40].encode() in document.text) == (2, False, False)


@pytest.mark.parametrize("size", [500, 700, 2000])
def test_a_text_in_windows_gives_what_it_gives_whole(monkeypatch, size):
    text = f"one\n{wrapped(chr(10))}\nbetween them\n{wrapped(chr(10), 64)}\nend\n".encode()
    whole = read_bytes(text)
    monkeypatch.setattr(windows, "WINDOW_BYTES", size)
    parts = list(read([stream(text)], policy()))
    assert (b"".join(part.text for part in parts), parts[-1].warnings) == (whole.text, whole.warnings)
