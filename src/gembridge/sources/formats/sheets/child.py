"""The process that reads a workbook. It writes each sheet's name and rows with a NUL after them, and then a summary."""

import gc
import json
import sys
from collections import Counter
from collections.abc import Iterator
from typing import BinaryIO

from gembridge.sources.formats.archives import Package
from gembridge.sources.formats.isolated import serve
from gembridge.sources.formats.sheets import too_many_cells
from gembridge.sources.formats.sheets.cells import CHARTS, Sheet
from gembridge.sources.formats.sheets.ods import ods_sheets
from gembridge.sources.formats.sheets.parts import links
from gembridge.sources.formats.sheets.rows import csv_lines
from gembridge.sources.formats.sheets.xlsb import xlsb_sheets
from gembridge.sources.formats.sheets.xlsx import xlsx_sheets
from gembridge.sources.formats.wording import worded
from gembridge.sources.unreadable import Unreadable, damaged, unpacks_too_large

_SPARE_BYTES = 256 << 20


def convert(data: bytes, limit: int, out: BinaryIO, *, include_hidden: bool) -> None:
    try:
        summary = _write_sheets(data, limit, out, include_hidden)
    except Unreadable as problem:
        summary = _refusal(problem)
    except MemoryError:
        summary = _refusal(too_many_cells())
    except Exception:  # Parsers raise all sorts.
        summary = _refusal(damaged("spreadsheet"))
    out.write(b"\0" * ("refused" in summary) + json.dumps(summary).encode())


def _refusal(problem: Unreadable) -> dict[str, object]:
    return {"refused": (problem.code, problem.reason, problem.fix), "details": problem.details}


def _write_sheets(data: bytes, limit: int, out: BinaryIO, include_hidden: bool) -> dict[str, object]:
    unread, hidden, left = Counter[str](), 0, limit
    sent, plotted = set[str](), list[set[str]]()
    for sheet in _sheets(data, limit):
        if sheet.hidden and not include_hidden:
            hidden += 1
            continue
        out.write(json.dumps(" ".join(sheet.name.split()) + " (hidden)" * sheet.hidden).encode() + b"\n")
        for line in csv_lines(sheet, left):
            left -= out.write(line)
            if left < 0:
                raise unpacks_too_large(limit)
        out.write(b"\0")
        unread += sheet.unread
        sent.add(sheet.name)
        plotted += sheet.plotted
    # A chart shows its values even if they are on a hidden sheet, or in another file.
    unread += Counter({CHARTS: sum(not sources <= sent for sources in plotted)})
    warning = worded("{n} hidden sheet{s} {were} left out; set `input.include_hidden` to include {them}", hidden)
    return {"warnings": [warning] if hidden else [], "losses": [worded(*what) for what in unread.items()]}


def _sheets(data: bytes, limit: int) -> Iterator[Sheet]:
    if not data.startswith(b"PK"):
        from gembridge.sources.formats.sheets.xls import xls_sheets

        return xls_sheets(data)
    package = Package(data, limit)
    if "mimetype" in package:
        return ods_sheets(package)
    main = next(part for kind, part in links(package, "").values() if kind == "officeDocument")
    return xlsb_sheets(package, main) if main.endswith(".bin") else xlsx_sheets(package, main)


def _main(data: bytes, limit: int) -> int:
    # By default the collector would go through the shared strings again and again.
    gc.set_threshold(100_000)
    convert(data, limit, sys.stdout.buffer, include_hidden="--include-hidden" in sys.argv)
    return 0


if __name__ == "__main__":
    serve(_main, memory=lambda limit: 2 * limit + _SPARE_BYTES)
