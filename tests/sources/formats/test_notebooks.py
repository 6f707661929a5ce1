import base64
import json
import random

from gembridge.sources.documents import Landmark
from tests.sources.samples import read_bytes

PLOT = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.Random(1).randbytes(3000)).decode()


def notebook(*cells):
    return json.dumps({"cells": list(cells), "metadata": {}, "nbformat": 4}, indent=1).encode()


def code(source, *outputs, run=None):
    return {"cell_type": "code", "execution_count": run, "source": source, "outputs": list(outputs)}


def result(**forms):
    return {"output_type": "display_data", "data": {kind.replace("_", "/"): form for kind, form in forms.items()}}


SAMPLE = notebook(
    {"cell_type": "markdown", "source": ["# Sales\n", "By month"]},
    code(
        ["plot(sales)\n", "print(total)"],
        {"output_type": "stream", "name": "stdout", "text": ["10%\r100%\n", "42\n"]},
        result(image_png=PLOT, text_plain=["<Figure size 640x480>"]),
        run=7,
    ),
    code(
        "1 / 0", {"output_type": "error", "ename": "Oops", "evalue": "by zero", "traceback": ["\x1b[31mline 1\x1b[0m"]}
    ),
    code("frame", result(text_html="<table><tr><td>a</td><td>1</td></tr></table>", text_plain="a ...")),
    code("2 + 2", result(text_plain="4")),
)


def test_a_notebook_gives_its_code_and_output_by_cell_and_counts_its_plots():
    read = read_bytes(SAMPLE)
    assert read.text.decode().splitlines() == [
        *("[cell 1]", "[markdown]", "# Sales", "By month"),
        *("[cell 2]", "[code, In [7]]", "plot(sales)", "print(total)", "[output]", "100%", "42"),
        *("[output]", "[plot left out] <Figure size 640x480>"),
        *("[cell 3]", "[code]", "1 / 0", "[error]", "Oops: by zero", "line 1"),
        *("[cell 4]", "[code]", "frame", "[output]", "a | 1"),
        *("[cell 5]", "[code]", "2 + 2", "[output]", "4"),
    ]
    assert read.landmarks[:2] == (Landmark(1, "cell", 1), Landmark(5, "cell", 2))
    assert read.partly_read and "1 plot was" in read.warnings[0]


def test_a_notebook_without_plots_is_read_in_full_however_it_was_saved():
    source = notebook(code("größe = 1")).decode().replace("\\u00f6\\u00df", "öß").replace("\n", "\r\n")
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        read = read_bytes(source.encode(encoding), "a.ipynb")
        assert (read.text.decode(), read.warnings) == ("[cell 1]\n[code]\ngröße = 1\n", ())


def test_a_notebook_of_version_3_is_read():
    cell = {"cell_type": "code", "input": ["a"], "outputs": [{"output_type": "pyout", "text": ["1"]}, {"png": PLOT}]}
    read = read_bytes(json.dumps({"worksheets": [{"cells": [cell]}]}).encode(), "a.ipynb")
    assert read.text == b"[cell 1]\n[code]\na\n[output]\n1\n[output]\n[plot left out]\n"


def test_a_notebook_with_a_merge_conflict_goes_as_text_but_for_its_plots():
    read = read_bytes(SAMPLE.replace(b' "metadata"', b'<<<<<<< HEAD\n "metadata"'), "a.ipynb")
    assert b"<<<<<<< HEAD" in read.text and PLOT[:40].encode() not in read.text
    assert "not a valid notebook" in read.warnings[0] and read.partly_read


def test_a_stream_that_was_flushed_in_pieces_is_joined_before_it_is_screened():
    pieces = ["10%\r", "90%\r", "done\npassword: tul", "ips\n"]
    outputs = [{"output_type": "stream", "name": "stdout", "text": piece} for piece in pieces]
    read = read_bytes(json.dumps({"cells": [{"cell_type": "code", "outputs": outputs}]}).encode(), "a.ipynb")
    assert read.text == b"[cell 1]\n[output]\ndone\npassword: [REDACTED]\n"
