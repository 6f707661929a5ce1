"""Screening a long text a window at a time gives what screening it whole would."""

import random

import pytest

from gembridge.screening import MASK, Screener, windows
from gembridge.sources.documents import Skipped
from gembridge.sources.screened import TextScreener
from tests.support.world import log_text

KEY = "AIza" + "SyD4f8Kq2" * 4


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_BYTES", 30_000)
    monkeypatch.setattr(windows, "MARGIN_BYTES", 17_000)


def secret(rng):
    return "".join(rng.choices("abcdefghjkmnpqrstuvwxyzABCDEFGHJKLMNP23456789", k=20))


def pem(rng):
    body = "".join(f"{secret(rng) * 3}AAAA\n" for _ in range(25))
    return f"-----BEGIN RSA PRIVATE KEY-----\n{body}-----END RSA PRIVATE KEY-----\n"


def table(rng, rows):
    lines = (f'{n},user{n},{secret(rng)},"two\nlines of\na note"\n' for n in range(rows))
    return "id,user,password,note\n" + "".join(lines)


def env_diff(rng, lines):
    header = f"diff --git a/.env b/.env\n--- a/.env\n+++ b/.env\n@@ -0,0 +1,{lines} @@\n"
    return header + "".join(f"+HOST_{n}=plain{n}\n" for n in range(lines))


TEXTS = {
    "keys in a log": lambda rng: "".join(f"{log_text(rng.randrange(30))}{pem(rng)}using {KEY}\n" for _ in range(50)),
    "a file that is a table": lambda rng: table(rng, 2500),
    "a table in a log": lambda rng: f"{log_text(500)}\n{table(rng, 2000)}\n" + "1,user,not-secret-9x8y7z,x\n" * 2500,
    "rows that mention a password": lambda rng: "at,field,value\n" + "login,password,changed_9x8y7z\n" * 5000,
    "a credential file in a diff": lambda rng: log_text(400) + env_diff(rng, 5000) + log_text(900),
    "head of several files": lambda rng: "==> .env <==\n" + "HOST=plain\n" * 9000 + "\n==> a.txt <==\n" + log_text(900),
    "colours": lambda rng: "".join(f"\x1b[36mapi_key\x1b[0m={secret(rng)}\n{log_text(5)}" for _ in range(400)),
}


def streamed(text, rng):
    cuts = sorted(rng.sample(range(len(text)), 9))
    pieces = (text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))
    items = list(TextScreener(screener=Screener(), label="a.log", origin="a.log").streamed(pieces))
    parts = [item for item in items if not isinstance(item, Skipped)]
    assert len(parts) > 2
    return b"".join(part.text for part in parts), sum(part.redactions for part in parts), len(items) - len(parts)


@pytest.mark.slow
@pytest.mark.parametrize("make", TEXTS.values(), ids=TEXTS)
def test_the_same_is_masked(make):
    text = make(rng := random.Random(0)).encode()
    whole = Screener().find(text, "a.log")
    masked, redactions, withheld = streamed(text, rng)

    # A secret that lies in two windows is marked in both.
    assert masked.replace(MASK, b"") == whole.masked().replace(MASK, b"")
    assert (redactions, withheld) == (len(whole.secrets), len(whole.withheld))


def test_a_key_is_found_where_an_endless_line_is_broken():
    text = "".join(f'{{"n":{n},"k":"{KEY}"}},' for n in range(3000)).encode()
    masked, redactions, _ = streamed(text, random.Random(0))
    assert redactions == 3000 and not any(KEY[at : at + 6].encode() in masked for at in range(len(KEY) - 5))
