"""Jupyter notebooks: each cell's source and what it printed. Plots are counted."""

import json
import re
from dataclasses import replace
from itertools import groupby
from typing import Any

from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.text import Extracted, Lines, encode

_BEGINNING = re.compile(rb'\s*\{\s*"(cells|metadata|nbformat|nbformat_minor|worksheets)"\s*:')
_CELL = re.compile(rb'"cells"\s*:\s*\[\s*\{')
_PLOT = re.compile(r"image/|video/|audio/|application/pdf|application/vnd\.(plotly|vega|bokeh|holoviews)|png|jpeg|svg")
# Markdown and LaTeX are what the cell shows. Plain text is often only an object's name.
_TEXT_TYPES = ("text/markdown", "text/latex", "application/json", "text/plain", "latex", "text")
_ACTIVE_HTML = re.compile(r"<(script|iframe|video|audio|svg|img)\b", re.IGNORECASE)
_OBJECT_NAME = re.compile(r"\s*(<[^\n]*>)?\s*")


def is_notebook(head: bytes, name: str) -> bool:
    """`head` is UTF-8."""
    is_named = ".ipynb" in name.lower().rpartition("/")[2] and head.lstrip().startswith(b"{")
    return is_named or bool(_BEGINNING.match(head) and _CELL.search(head) and b'"cell_type"' in head)


def read_notebook(source: Extracted, limit: int, *, include_hidden: bool) -> Extracted:
    """One that is cut short, or holds the markers of a merge conflict, stays the text that it is."""
    try:
        book = json.loads(source.text, strict=False)
        cells = book["cells"] if "cells" in book else [cell for sheet in book["worksheets"] for cell in sheet["cells"]]
        writer = _Writer(Lines(limit), include_hidden)
        for number, cell in enumerate(cells, 1):
            writer.add_cell(number, cell)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return replace(source, warnings=("it is not a valid notebook, and was sent as plain text",))
    return replace(writer.done(), doubt=source.doubt)


class _Writer:
    def __init__(self, lines: Lines, include_hidden: bool) -> None:
        self._lines = lines
        self._omissions = Omissions(include_hidden)

    def add_cell(self, number: int, cell: dict[str, Any]) -> None:
        self._lines.begin("cell", number)
        run = cell.get("execution_count", cell.get("prompt_number"))
        kind = " ".join(str(cell.get("cell_type", "code")).split())
        source = _text(cell.get("source", cell.get("input")))
        self._add(f"{kind}, In [{run}]" if isinstance(run, int) else kind, source)
        for _ in cell.get("attachments") or ():
            self._omissions.unread("picture")
        # A stream is saved in the pieces in which it was flushed, which may cut a line or a secret in two.
        for stream, outputs in groupby(cell.get("outputs") or (), _stream):
            if stream:
                self._add(stream, _printed("".join(_text(output.get("text")) for output in outputs)))
            else:
                for output in outputs:
                    self._add_output(output)

    def done(self) -> Extracted:
        return self._omissions.reported(self._lines.done())

    def _add_output(self, output: dict[str, Any]) -> None:
        if "ename" in output:
            summary = f"{output['ename']}: {output.get('evalue', '')}"
            self._add("error", "\n".join([summary, *output.get("traceback", ())]))
        else:
            # Version 3 has the forms in the output itself, under short names.
            self._add_result(output.get("data", output))

    def _add_result(self, forms: dict[str, Any]) -> None:
        page = _text(forms.get("text/html", forms.get("html")))
        text = next((_text(forms[kind]) for kind in _TEXT_TYPES if kind in forms), "")
        has_words = not _OBJECT_NAME.fullmatch(text)
        if any(map(_PLOT.match, forms)) and not (has_words and "text/latex" in forms):
            self._add_plot(text)
        elif page and _ACTIVE_HTML.search(page) and "<table" not in page and not has_words:
            # A library's loader, which shows nothing, is only a script.
            if "<div" in page or "<script" not in page:
                self._add_plot(text)
        elif page and ("<table" in page or not has_words):
            from gembridge.sources.formats.html.page import read_html

            self._add("output", read_html(encode(page), self._omissions).decode() or text)
        else:
            self._add("output", text)

    def _add_plot(self, text: str) -> None:
        self._omissions.unread("plot")
        self._add("output", f"[plot left out] {text}".rstrip())

    def _add(self, title: str, text: str) -> None:
        if text.strip():
            self._lines.add(f"[{title}]")
            self._lines.add(text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\n"))


def _text(value: object) -> str:
    if isinstance(value, list) and all(isinstance(line, str) for line in value):
        return "".join(value)
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)


def _stream(output: dict[str, Any]) -> str:
    if output.get("output_type") != "stream":
        return ""
    return "stderr" if "stderr" in (output.get("name"), output.get("stream")) else "output"


def _printed(text: str) -> str:
    """Of a progress bar, only its last state."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
