"""Reads mutations of a sample of each format, and prints how far memory grew: `-m tests.sources.mutating ROUNDS SEED`.

It has a process to itself, so that the peak is its own and takes in what native decoders use.
"""

import io
import random
import re
import subprocess
import sys
import zipfile
from pathlib import Path

from gembridge.errors import UsageError
from gembridge.sources.formats import sheets
from gembridge.sources.formats.sheets.child import convert
from gembridge.sources.read import read
from tests.sources.formats import (
    test_embedded,
    test_mail,
    test_notebooks,
    test_pieces,
    test_recordings,
    test_tables,
    workbooks,
)
from tests.sources.samples import SAVED, pdf, picture, policy, stream, zipped

NUMBERS = (b"0", b"-1", b"255", b"65536", b"999999999", b"9" * 30, b"1e999", b"nan", b"")
SIGNS = [bytes([sign]) for sign in b'9xA-\0\xff\\{["<\n\r|=;:']


def samples():
    mail = test_mail.message(html="<table><tr><td colspan=2>a</table>", a_txt=b"words", b_png=picture())
    return {
        "a.xlsx": workbooks.written(workbooks.everything),
        "a.xlsb": workbooks.binary(),
        "a.ods": (SAVED / "shown.ods").read_bytes(),
        "a.xls": (SAVED / "shown.xls").read_bytes(),
        "a.ipynb": test_notebooks.SAMPLE,
        "a.eml": mail,
        "a.mbox": (test_mail.SEPARATOR + mail) * 2,
        "a.md": test_tables.DOCUMENT.encode(),
        "a.csv": b'sep=;\nTitle;;\n\nid;"full\nname";n\n1;Ann;5,5\n2;Bob;6\n',
        "a.svg": "\n".join(map("".join, list(test_embedded.EMBEDDED.values())[:9])).encode(),
        "a.pdf": pdf("one", "password: tulips"),
        **{f"a.{form}": data for form, data in test_recordings.RECORDINGS.items()},
        "tall.png": picture(size=(2, 3000)),
        **{f"a.{form.lower()}": test_pieces.animation(form, 3) for form in ("GIF", "PNG", "WEBP", "TIFF")},
    }


def mutated(data, chance):
    """In one of its parts, if it is a package."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as package:
            parts = {name: package.read(name) for name in package.namelist()}
        names = [name for name in parts if parts[name]]
        [name] = chance.choices(names, [9 if re.search("content|sheet1|styles|bin$", name) else 1 for name in names])
        return zipped(parts | {name: mutated(parts[name], chance)})
    for _ in range(chance.choice((1, 1, 4))):
        start = chance.randrange(len(data) + 1)
        end = start + chance.choice((1, 2, 4, 40))
        number = re.compile(rb"\d+").search(data, start)
        start, end, new = chance.choice(
            [
                (start, end, chance.choice(SIGNS) * (end - start)),
                (start, end, chance.randbytes(end - start)),
                (start, end, b""),
                (start, len(data), b""),
                (start, end, data[start:end] * 3000),
                *[(*(number.span() if number else (start, end)), chance.choice(NUMBERS))] * 3,
            ]
        )
        data = data[:start] + new + data[end:]
    return data


def in_this_process(_module, data, limit):
    out = io.BytesIO()
    convert(data, limit, out, include_hidden=True)
    return subprocess.CompletedProcess([], 0, out.getvalue(), b"")


def read_or_refused(data, name):
    try:
        for document in read([stream(data, name)], policy(max_unpacked_mb=8)):
            (getattr(document, "text", None) or b"").decode()
    except UsageError as error:
        assert error.fix


def peak_mib():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10


def main(rounds, seed):
    sheets.run_isolated = in_this_process
    originals = samples()
    for name, data in originals.items():
        read_or_refused(data, name)
    before = peak_mib()
    for name, data in originals.items():
        for number in range(rounds):
            print(name, number, file=sys.stderr)
            read_or_refused(mutated(data, random.Random(f"{seed} {name} {number}")), name)
    print(peak_mib() - before)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
