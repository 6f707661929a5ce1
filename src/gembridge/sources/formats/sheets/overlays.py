"""What lies over the cells of an XLSX sheet: merges, links, comments, check boxes, text boxes, pictures and charts."""

import html
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from xml.etree.ElementTree import Element

from gembridge.sources.formats.archives import Package
from gembridge.sources.formats.sheets import cells
from gembridge.sources.formats.sheets.cells import Place, Sheet
from gembridge.sources.formats.sheets.parts import attributes, is_on, links, local, tree

_PLACE = re.compile(r"\$?([A-Za-z]{1,3})\$?([0-9]{1,8})")
# Excel also saves a discussion as an old-style comment, after a notice for old programs.
_THREAD_NOTICE = re.compile(r"\A\[[^\n]{1,60}\]\s+[^\n]*linkid=870924\s+[^\n]{1,20}\n")
_CHECK_BOX = re.compile(r"""ObjectType=["'](?:Checkbox|Radio)["']""")
_ANCHOR = re.compile(r"Anchor>\s*(\d{1,5}),\s*\d+,\s*(\d{1,8}),\s*(\d{1,5}),\s*\d+,\s*\d+,\s*(\d{1,8}),\s*(\d{1,5})")
_LABEL = re.compile(r"<\w+:textbox(?:[^<]|<(?!/?\w+:textbox))*+")
_TICKED = re.compile(r"Checked(?:/>|>\s*1)")
_TAG = re.compile(r"<[^<>]*>")
_ROW_PIXELS = 20
_MOST_LINKED_CELLS = 1000


@lru_cache(maxsize=cells.MOST_COLUMNS)
def column_of(letters: str) -> int:
    if not re.fullmatch("[A-Za-z]{1,3}", letters):
        raise ValueError("not a column")
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1


def _corners(reference: str) -> list[Place]:
    return [(int(row) - 1, column_of(letters)) for letters, row in _PLACE.findall(reference)]


def spans(outline: Element) -> dict[Place, tuple[int, int]]:
    merges = (_corners(merge.get("ref", "")) for merge in outline.iterfind("{*}mergeCells/{*}mergeCell"))
    return {at[0]: (at[-1][0] - at[0][0] + 1, at[-1][1] - at[0][1] + 1) for at in merges if at}


def overlays(package: Package, part: str, outline: Element, sheet: Sheet) -> dict[Place, str]:
    """The notes on cells. What belongs to no cell is added to `sheet`."""
    notes: dict[Place, str] = defaultdict(str)
    linked = links(package, part)
    for link in map(attributes, outline.iterfind("{*}hyperlinks/{*}hyperlink")):
        if link.get("id") in linked and (at := _corners(link.get("ref", ""))):
            address = linked[link["id"]][1] + (f"#{link['location']}" if link.get("location") else "")
            for row in range(at[0][0], at[-1][0] + 1)[:_MOST_LINKED_CELLS]:
                notes[row, at[0][1]] = cells.link(address)
    for target in sorted({target for kind, target in linked.values() if kind == "comments"}):
        for comment in tree(package, target).iterfind(".//{*}comment"):
            for place in _corners(comment.get("ref", ""))[:1]:
                notes[place] += comment_note("".join(run.text or "" for run in comment.iterfind(".//{*}t")))
    for place, note in drawn(package, linked, sheet):
        notes[place] += note
    return notes


def comment_note(text: str) -> str:
    return cells.comment(_THREAD_NOTICE.sub("", text))


def drawn(package: Package, linked: dict[str, tuple[str, str]], sheet: Sheet) -> Iterator[tuple[Place, str]]:
    """The check boxes among the parts that a sheet links to. The rest of what is drawn is added to `sheet`."""
    for kind, target in sorted(set(linked.values())):
        if kind == "vmlDrawing" and target in package:
            yield from _check_boxes(package.read(target).decode(errors="replace"))
        elif kind == "drawing":
            _drawing(tree(package, target), sheet, partial(_linked_part, package, links(package, target)))
        elif kind in ("oleObject", "package", "control"):
            sheet.unread[cells.CHARTS] += 1


def _check_boxes(drawing: str) -> Iterator[tuple[Place, str]]:
    """VML is often not well-formed XML."""
    for shape in re.split(r"</\w+:shape>", drawing):
        if _CHECK_BOX.search(shape) and (anchor := _ANCHOR.search(shape)):
            column, top, top_pixels, bottom, bottom_pixels = map(int, anchor.groups())
            # A box that is drawn by hand often begins just above its row.
            middle = int(
                (top + bottom + min(top_pixels / _ROW_PIXELS, 0.99) + min(bottom_pixels / _ROW_PIXELS, 0.99)) / 2
            )
            label = html.unescape(_TAG.sub("", "".join(_LABEL.findall(shape))))
            yield (middle, min(column, cells.MOST_COLUMNS)), cells.check_box(bool(_TICKED.search(shape)), label)


def _linked_part(package: Package, linked: dict[str, tuple[str, str]], link: str) -> Element:
    return tree(package, linked.get(link, ("", ""))[1])


def _chart(chart: Element, sheet: Sheet) -> None:
    plots = (local(plot.tag) for plot in chart.iterfind(".//{*}plotArea/*"))
    kind = " and ".join(dict.fromkeys(plot.removesuffix("Chart") for plot in plots if plot.endswith("Chart")))
    titles = [
        "".join(run.text or "" for run in (*title.iterfind(".//{*}t"), *title.iterfind(".//{*}v")))
        for title in chart.iterfind(".//{*}title")
    ]
    written = (source.text or "" for source in chart.iterfind(".//{*}ser//{*}f"))
    # LibreOffice writes a series' own name as a formula.
    formulas = [formula.strip("()").rpartition("!") for formula in written if not formula.startswith('"')]
    # Values that were typed into the chart are in no cell.
    is_typed = chart.find(".//{*}numLit") is not None
    cells.add_chart(
        sheet, kind, titles, [] if is_typed else [(cells.sheet_named(name), at) for name, _, at in formulas]
    )


def _drawing(element: Element, sheet: Sheet, part: Callable[[str], Element]) -> None:
    for child in element:
        name = local(child.tag)
        if name == "Fallback" or any(is_on(about.get("hidden")) for about in child.iterfind("*/{*}cNvPr")):
            continue
        if name == "graphicFrame" and (chart := child.find(".//{*}chart")) is not None:
            _chart(part(attributes(chart).get("id", "")), sheet)
        elif name in ("pic", "graphicFrame"):
            sheet.unread[cells.PICTURES if name == "pic" else cells.CHARTS] += 1
        elif name == "sp":
            lines = ("".join(run.text or "" for run in line.iterfind(".//{*}t")) for line in child.iterfind(".//{*}p"))
            if text := " ".join(lines).strip():
                sheet.asides.append(f"[text box] {text}")
        else:
            _drawing(child, sheet, part)
