"""Rows on stdout, as JSON lines or as CSV that a spreadsheet can open safely."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gembridge import exact_json
from gembridge.cli.launch import plain, plain_json

if TYPE_CHECKING:
    from gembridge.analysis.answer import Citation, Row

# What a spreadsheet would run. A number with a sign is safe.
_FORMULA = re.compile(r"[\s\x00-\x1f\u200b\ufeff]*(?:[=@＝＠]|[-+＋－](?![\d.]*(?:(?<=\d)[eE][-+]?\d+)?\Z))|[\t\r]")
# Where lists are separated by `;`, a spreadsheet begins a cell there, inside the quotes or not.
_INNER_FORMULA = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*(?:[=＝]|[-+@＋－＠]\S*[(|!]))")
_OWN_COLUMNS = ("path", "citations")


def print_csv(columns: Sequence[str], rows: Sequence[Sequence[str | float | None]]) -> None:
    from gembridge.corpus.tables.quoting import csv_line

    for row in (columns, *rows):
        line = csv_line(_as_text(cell) if isinstance(cell, str) else cell for cell in row)
        print(plain(line) if sys.stdout.isatty() else line)


def print_json_lines(rows: Sequence["Row"]) -> None:
    for row in rows:
        # Some readers of lines also break at these.
        print(plain_json(re.sub("[\x85\u2028\u2029]", lambda one: json.dumps(one[0])[1:-1], row.as_json)))


def print_as_table(rows: Sequence["Row"]) -> None:
    """A column for each field that any answer has. A nested field is `vendor.name`, and a list stays JSON."""
    answers = [dict(_cells(row.answer, ())) for row in rows]
    fields = list(dict.fromkeys(field for answer in answers for field in answer))
    # An object that is null in some rows needs no column beside those of its fields.
    parents = {field[:depth] for field in fields for depth in range(len(field))}
    fields = [one for one in fields if one not in parents or any(answer.get(one) is not None for answer in answers)]
    names = list(_OWN_COLUMNS)
    for field in fields:
        name = ".".join(field) or "answer"
        while name in names:
            name = f"answer.{name}"
        names.insert(-1, name)
    cells = (
        [row.path, *map(answer.get, fields), " | ".join(map(_cited, row.citations))]
        for row, answer in zip(rows, answers, strict=True)
    )
    print_csv(names, list(cells))


def _cells(value: Any, field: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _cells(inner, (*field, name))
    else:
        yield field, exact_json.dumps(value) if isinstance(value, list) else value


def _cited(cited: "Citation") -> str:
    return f"{cited.place}: {' '.join(cited.quote.split())}" + (f" ({cited.note})" if cited.note else "")


def _as_text(cell: str) -> str:
    cell = _INNER_FORMULA.sub("'", cell)
    return f"'{cell}" if _FORMULA.match(cell) else cell
