"""Workbooks as CSV, a sheet at a time.

They are read in a child process with a limit on its memory and time: a few bytes can repeat a cell a billion times.
"""

import json

from gembridge.sources.formats.isolated import run_isolated
from gembridge.sources.formats.text import Extracted, Lines
from gembridge.sources.unreadable import Unreadable, damaged


def read_workbook(data: bytes, limit: int, *, include_hidden: bool = False) -> Extracted:
    """Of XLSX, XLSM, XLSB, XLS or ODS."""
    child = run_isolated(f"{__name__}.child", data, limit, *(["--include-hidden"] if include_hidden else []))
    if child.returncode:
        raise damaged("spreadsheet")
    return gathered(child.stdout, limit)


def gathered(written: bytes, limit: int) -> Extracted:
    """From what the child wrote."""
    *sheets, ending = written.split(b"\0")
    summary = json.loads(ending)
    if "refused" in summary:
        raise Unreadable(*summary["refused"], **summary["details"])
    lines = Lines(limit)
    for sheet in sheets:
        name, _, rows = sheet.partition(b"\n")
        lines.begin("sheet", json.loads(name))
        if rows:
            lines.add(rows.removesuffix(b"\n"))
    done = lines.done()
    return Extracted(done.text, done.landmarks, tuple(summary["warnings"]), tuple(summary["losses"]))


def too_many_cells() -> Unreadable:
    fix = "Clear the stray cells far from the data, or export the sheet as CSV."
    return Unreadable("file_too_large", "a sheet spans too many cells", fix)
