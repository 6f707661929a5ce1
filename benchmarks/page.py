"""Rewrites the tables in docs/performance.md, and draws its chart from them."""

import os
import platform
import re
from datetime import date
from html import escape
from pathlib import Path

from benchmarks.figures import as_markdown
from benchmarks.programs import PEER, ROOT

PAGE = ROOT / "docs" / "performance.md"
CHART = PAGE.with_suffix(".svg")
CHARTED = (
    "Spawn to first `tools/list`",
    "Idle memory, with a key",
    "`tools/list` plus instructions",
    "First call, after two idle seconds",
    "Warm small call",
    "Log: time over the least possible",
    "20 chunks, limits lifted",
    "Requests for 95 Markdown files",
    "Peak memory, one 50 MB log",
)
BLUE, GREY = "#1a66d6", "#a3abb5"


def write(name, figures, python_version):
    text = _replace(PAGE.read_text(), name, as_markdown(figures))
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    machine = f"{os.cpu_count()} cores of {processor[1] if processor else platform.machine()}"
    text = _replace(text, "machine", f"Measured on {date.today()}: Linux, {machine}, {python_version}.")
    PAGE.write_text(text)
    CHART.write_text(_chart(text))


def _replace(text, name, content):
    opening = f"<!-- {name} -->\n"
    start = text.index(opening) + len(opening)
    return f"{text[:start]}\n{content}\n\n{text[text.index('<!-- end -->', start) :]}"


def _chart(text):
    cells = [line.strip("| ").split(" | ") for line in text.splitlines() if line.startswith("| ")]
    rows = [row[:3] for row in cells if row[0] in CHARTED]
    height = 56 + 44 * len(rows)
    shapes = [
        f'<rect width="760" height="{height}" rx="6" fill="#fff"/>',
        '<text x="250" y="28" text-anchor="end" font-weight="bold">Shorter is better</text>',
        _bar(262, 17, 13, BLUE, "gembridge"),
        _bar(372, 17, 13, GREY, PEER.replace("==", " ")),
    ]
    for index, (name, *shown) in enumerate(rows):
        top = 52 + 44 * index
        values = [float(cell.split()[0].replace(",", "")) for cell in shown]
        shapes.append(f'<text x="250" y="{top + 19}" text-anchor="end">{escape(name.replace("`", ""))}</text>')
        for offset, colour, value, label in zip((0, 16), (BLUE, GREY), values, shown, strict=True):
            shapes.append(_bar(262, top + offset, 390 * value / max(values), colour, label))
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{height}" viewBox="0 0 760 {height}" '
        'font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">'
    )
    return "\n".join([opening, *shapes, "</svg>\n"])


def _bar(x, y, width, colour, label):
    return (
        f'<rect x="{x}" y="{y}" width="{width:.0f}" height="13" fill="{colour}"/>'
        f'<text x="{x + width + 6:.0f}" y="{y + 11}">{escape(label)}</text>'
    )
