"""Shapes, with their text, tables, charts and diagrams: all of a slide, and what floats in a Word document."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from gembridge.sources.formats.ooxml.charts import chart_rows
from gembridge.sources.formats.ooxml.parts import Part, chosen
from gembridge.sources.formats.prose.numbering import spelled
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format, Paragraph, titled
from gembridge.sources.formats.prose.symbols import bullet, private_in_unicode
from gembridge.sources.formats.prose.table import Cell, Table
from gembridge.sources.formats.prose.visibility import LARGEST_TINY_POINTS
from gembridge.sources.formats.xml_tree import Node, integer
from gembridge.sources.unreadable import Unreadable

ON = ("1", "true")
_NUMBER_STYLES = {"alphaLc": "aa", "alphaUc": "AA", "romanLc": "i", "romanUc": "I", "circleNum": "①", "ea1": "一"}
_NUMBER_PATTERNS = {"ParenBoth": "({})", "ParenR": "{})", "Period": "{}."}
_BULLETS = ("buNone", "buAutoNum", "buChar", "buBlip")
_OBJECTS = ("oleObj", "OLEObject", "control", "contentPart", "videoFile", "audioFile", "model3d")


@dataclass
class Drawings:
    part: Part
    omissions: Omissions
    # Reads a text box in Word's own markup.
    text_box: Callable[[Node, Format], Iterable[str]] = lambda *_: ()
    # The list styles that a slide's placeholder has from its layout and master, nearest first.
    inherited: Callable[[Node], Sequence[Node]] = lambda _: ()
    # The colour of a fill, where it is known.
    colour: Callable[[Node], str] = lambda _: ""

    def lines(self, nodes: Iterable[Node], outer: Format) -> Iterator[str]:
        for node in nodes:
            form = self._format_of(node, outer)
            match node.tag:
                case "AlternateContent":
                    yield from self.lines(chosen(node), form)
                case "txbxContent":
                    yield from self.text_box(node, form)
                case "sp":
                    placeholder = node.find("nvSpPr", "nvPr", "ph")
                    styles = self.inherited(placeholder) if placeholder else ()
                    yield from self._text(node.find("txBody"), form, styles)
                    yield from self.lines(node.all("spPr", "txSp"), form)
                case "txBody" | "rich":
                    yield from self._text(node, form)
                case "textpath":  # WordArt, such as a watermark.
                    yield from self.plain(node.get("string"), form)
                case "tbl":
                    yield from self._table(node, form)
                case "chart":
                    yield from self._chart(self.part.linked(node.get("id")), form)
                case "relIds" if diagram := self.part.linked(node.get("dm")):
                    inner = Drawings(diagram, self.omissions)
                    texts = diagram.root().descendants("t")
                    yield from titled("diagram", [line for text in texts for line in inner._text(text, form)])
                case tag if tag in _OBJECTS or (tag == "object" and node.all(*_OBJECTS)):
                    self.omissions.unread("embedded object", form.hidden)
                case "blip" | "imagedata" if node.get("embed") or node.get("link") or node.get("id"):
                    self.omissions.unread("picture", form.hidden)
                case _:
                    yield from self.lines(node, form)

    def plain(self, text: str, form: Format) -> list[str]:
        paragraph = Paragraph(self.omissions)
        paragraph.add(text, form)
        return paragraph.lines()

    def _format_of(self, shape: Node, outer: Format) -> Format:
        about = next((child.find("cNvPr") for child in shape if child.tag.startswith("nv")), shape.find("docPr"))
        if about.get("hidden") in ON or "visibility:hidden" in shape.get("style"):
            outer = outer._replace(hidden=outer.hidden or "hidden")
        link = about.find("hlinkClick")
        return outer._replace(link=self.part.address(link.get("id"))) if link else outer

    def _text(self, body: Node, outer: Format, inherited: Sequence[Node] = ()) -> Iterator[str]:
        # For each depth, the kind of numbering that is running there and its last number.
        counts: dict[int, tuple[dict[str, str], int]] = {}
        own_style = body.find("lstStyle")
        for node in body.all("p"):
            depth = min(max(integer(node.find("pPr").get("lvl")), 0), 8)
            levels = [node.find("pPr"), *(style.find(f"lvl{depth + 1}pPr") for style in (own_style, *inherited))]
            defaults: dict[str, str] = {}
            for level in levels[1:]:
                defaults = level.find("defRPr").attributes | defaults
            paragraph = Paragraph(self.omissions)
            self._runs(node, defaults, outer, paragraph)
            yield from paragraph.lines(_label(levels, depth, counts) if paragraph.shows_text or outer.hidden else "")

    def _runs(self, parent: Node, defaults: dict[str, str], outer: Format, paragraph: Paragraph) -> None:
        for node in parent:
            if node.tag in ("r", "fld"):
                own = node.find("rPr")
                settings = defaults | own.attributes
                shift = integer(settings.get("baseline", "").partition(".")[0].rstrip("%"))
                form = Format(
                    hidden=outer.hidden,
                    struck=settings.get("strike", "noStrike") != "noStrike",
                    script="" if not shift else "^" if shift > 0 else "_",
                    font=own.find("latin").get("typeface"),
                    link=self.part.address(own.find("hlinkClick").get("id")) or outer.link,
                    ink="" if any(map(_is_effect, own)) else self.colour(own.find("solidFill")),
                    background=outer.background,
                    tiny=0 < integer(settings.get("sz", "")) <= 100 * LARGEST_TINY_POINTS,
                )
                paragraph.add(private_in_unicode(node.find("t").text, own.find("sym").get("typeface")), form)
            elif node.tag == "br":
                paragraph.add("\n", outer)
            elif node.tag in ("oMath", "oMathPara"):
                paragraph.add_omml(node, outer)
            elif node.tag in ("m", "AlternateContent"):
                self._runs(node if node.tag == "m" else chosen(node), defaults, outer, paragraph)

    def _table(self, node: Node, form: Format) -> Iterator[str]:
        table = Table(self.omissions)
        for row in node.all("tr"):
            cells = []
            for column, cell in enumerate(row.all("tc")):
                if cell.get("hMerge") not in ON and cell.get("vMerge") not in ON:
                    lines = list(self._text(cell.find("txBody"), form))
                    cells.append(
                        Cell(lines, integer(cell.get("gridSpan")), integer(cell.get("rowSpan")), column=column)
                    )
            yield from table.row(cells)

    def _chart(self, part: Part | None, form: Format) -> list[str]:
        if form.hidden and not self.omissions.include_hidden:
            self.omissions.unread("chart", form.hidden)
            return []
        chart = Node()
        # One with too many points to hold is no reason to refuse the text around it.
        with suppress(Unreadable):
            chart = part.root() if part else chart
        rows = list(chart_rows(chart, self.omissions))
        if not rows:
            self.omissions.unread("chart")
        titles: list[str] = []
        for title in chart.descendants("title"):
            titles += self._text(title.find("tx", "rich"), Format())
            titles += (cached.text for cached in title.descendants("v"))
        return titled(f"{form.hidden} chart".lstrip(), titles + rows)


def _is_effect(setting: Node) -> bool:
    """One with which text shows whatever its own colour is. A link takes the theme's colour."""
    is_drawn = setting.tag in ("ln", "effectLst", "highlight") and any(part.tag != "noFill" for part in setting)
    return is_drawn or setting.tag == "hlinkClick"


def _label(levels: list[Node], depth: int, counts: dict[int, tuple[dict[str, str], int]]) -> str:
    level = next((level for level in levels if level.all(*_BULLETS)), Node())
    numbering = level.find("buAutoNum")
    kind, last = counts.get(depth, ({}, 0))
    for ended in range(depth, 9):
        counts.pop(ended, None)
    if not numbering:
        mark = level.find("buChar")
        shown = bullet(mark.get("char"), level.find("buFont").get("typeface")) if mark else ""
        # Nearly every line of a slide has a bullet, which says nothing unless it is a tick.
        return "" if shown == "-" else shown
    own = {"startAt": "1"} | numbering.attributes
    number = last + 1 if kind == own else integer(own["startAt"], 1)
    counts[depth] = own, number
    scheme = numbering.get("type")
    style = next((style for name, style in _NUMBER_STYLES.items() if scheme.startswith(name)), "1")
    pattern = next((pattern for name, pattern in _NUMBER_PATTERNS.items() if scheme.endswith(name)), "{}")
    return pattern.format(spelled(number, style))
