"""Goes through a page's elements as a browser would, and passes on what they show."""

import codecs
import re
from collections import Counter
from dataclasses import dataclass, field
from html.parser import HTMLParser

from gembridge.sources.formats.html.css import StyleSheet
from gembridge.sources.formats.html.elements import (
    BLOCKS,
    BOXES,
    CELLS,
    ENDED_BY,
    LISTS,
    ROW_GROUPS,
    SCOPES,
    VOID,
    format_of,
    is_invisible,
    is_removed,
    is_unread_picture,
    stand_in,
)
from gembridge.sources.formats.html.flow import Flow
from gembridge.sources.formats.html.lists import Lists, OpenList
from gembridge.sources.formats.prose.equations import from_mathml
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.visibility import WHITE
from gembridge.sources.formats.tables import TableLines
from gembridge.sources.formats.text import PIECE
from gembridge.sources.formats.xml_tree import DEEPEST, Node, integer

# A style applies to what came before it too. The other three may hold one that does not apply.
_STYLE = re.compile(
    rb"<!--.*?(?:-->|\Z)|<(script|noscript)\b[^<>]*+(?<!/)>.*?(?:</\1|\Z)|<style\b([^<>]*+)(?<!/)>(.*?)(?:</style|\Z)",
    re.DOTALL | re.IGNORECASE,
)
# With one of these, what lies behind a text cannot be told from the elements around it.
_REPAINTS = re.compile(rb"stylesheet|@import|<script|position: ?(?:absolute|fixed)|color-scheme|margin-top: ?-")
_LONG_REFERENCE = re.compile(rb"&#([0-9]{12})[0-9]+")
_NO_TEXT = ("script", "style", "rp", "desc", "metadata", "iframe", "video", "audio", "canvas", "object")
_EMBEDDED = ("iframe", "video", "audio", "canvas", "object", "embed")
_BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table-row", "table-cell")
_TALLEST_SPAN = 65534


@dataclass(slots=True)
class _Element:
    tag: str = ""
    format: Format = field(default_factory=Format)
    is_removed: bool = False
    is_invisible: bool = False
    is_block: bool = False
    has_text: bool = True
    preformatted: bool = False
    in_list: OpenList | None = None
    display: str = ""
    # Inside MathML, which is gathered and then written as a whole.
    math: Node | None = None


class Parser(HTMLParser):
    def __init__(self, omissions: Omissions, *, keep_lines: bool, in_book: bool = False) -> None:
        """In a book, every picture and relative link leads into the same file."""
        super().__init__()
        self.styles = StyleSheet()
        # The kinds of code that the text lacks.
        self.code: set[str] = set()
        self._omissions = omissions
        self._in_book = in_book
        self._flow = Flow(omissions, keep_lines=keep_lines)
        self._open = [_Element(format=Format(background=WHITE))]
        self._knows_colours = False
        self._open_tags: Counter[str] = Counter()
        self._lists = Lists(b"")

    def read(self, source: bytes) -> bytes:
        for found in _STYLE.finditer(source):
            if found[3] and not re.search(rb"""media=["']?print""", found[2]):
                self.styles.add(found[3].decode(errors="replace"))
        self._lists = Lists(source)
        self._knows_colours = _knows_colours(source.lower(), self.styles)
        # Python refuses to convert a number of thousands of digits.
        source = _LONG_REFERENCE.sub(rb"&#\1", source)
        decoder, start = codecs.getincrementaldecoder("utf-8")("replace"), 0
        while start < len(source):
            # The parser reads an unfinished tag again with every piece, so the pieces grow with such a tag.
            end = start + max(PIECE, len(self.rawdata))
            self.feed(decoder.decode(source[start:end]))
            start = end
        if self.rawdata.startswith("<"):
            # A tag that never ends. Closing would try each later `<` against all the rest.
            self.rawdata = self.rawdata.replace("<", "&lt;")
        self.close()
        self._close_to(1)
        if self.styles.lost_some:
            self.code.add("styles")
        return self._flow.text()

    @property
    def long_tables(self) -> tuple[TableLines, ...]:
        return tuple(self._flow.long_tables.found)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Browsers read `<![if ...]>` as a comment, where older Pythons raise."""
        return self.parse_bogus_comment(i)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = {name: value or "" for name, value in reversed(attrs)}
        if attributes:
            self._note_code(tag, attributes)
        if tag in ENDED_BY:
            self._close(*ENDED_BY[tag], outermost=True)
        if tag in BLOCKS and self._open_tags["p"]:
            self._close({"p"}, SCOPES)
        if len(self._open) > DEEPEST:
            # Tags that are never closed, as `<font>` often is not. Browsers stop nesting too.
            self._close_to(DEEPEST)
        outer = self._open[-1]
        style = self.styles.enter(tag, attributes)
        element = self._element(tag, attributes, style, outer)
        self._open.append(element)
        self._open_tags[tag] += 1
        if outer.math or tag.rpartition(":")[2] == "math":
            element.math = Node(tag.rpartition(":")[2], attributes)
            if outer.math and element.format.hidden == outer.format.hidden:
                outer.math.children.append(element.math)
        else:
            self._begin(element, attributes, style, outer)
        if tag in VOID:
            self._close_to(len(self._open) - 1)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("body", "html"):
            return
        if self._open[-1].tag == tag:
            self._close_to(len(self._open) - 1)
        else:
            self._close({tag}, {"table"} - {tag} if tag in ("tr", "table", *CELLS, *ROW_GROUPS) else SCOPES - {tag})

    def handle_data(self, data: str) -> None:
        element = self._open[-1]
        if element.math:
            element.math.children.append(data)
        elif element.has_text:
            self._flow.add(data, element.format, self.getpos()[0], preformatted=element.preformatted)
        elif element.tag == "script" and not data.isspace():
            self.code.add("scripts")

    def _note_code(self, tag: str, attributes: dict[str, str]) -> None:
        if tag == "script" and "src" in attributes:
            self.code.add("scripts")
        if tag == "link" and "stylesheet" in attributes.get("rel", "").lower():
            self.code.add("styles")
        if any(name.startswith("on") or value[:11].lower() == "javascript:" for name, value in attributes.items()):
            self.code.add("event handlers")

    def _element(self, tag: str, attributes: dict[str, str], style: dict[str, str], outer: _Element) -> _Element:
        removed = outer.is_removed or is_removed(tag, attributes, style)
        unseen = is_invisible(tag, style, outer.is_invisible)
        form = format_of(tag, attributes, style, outer.format)
        if form.hidden or removed or unseen:
            form = form._replace(hidden="hidden" * (removed or unseen))
        if self._in_book and form.link and ":" not in form.link:
            form = form._replace(link="")
        if form.ink and (self.styles.lost_colours or not self._knows_colours):
            form = form._replace(ink="")
        display = style.get("display", "")
        is_block = (
            tag in BLOCKS or tag == "br" or display in _BLOCK_DISPLAYS or outer.display.endswith(("flex", "grid"))
        )
        preformatted = outer.preformatted or tag in ("pre", "textarea") or style.get("white-space") == "pre"
        # KaTeX draws each equation a second time, beside its MathML.
        has_text = outer.has_text and tag not in _NO_TEXT and "katex-html" not in attributes.get("class", "")
        has_text &= not (self._in_book and tag == "title")
        return _Element(tag, form, removed, unseen, is_block, has_text, preformatted, outer.in_list, display)

    def _begin(self, element: _Element, attributes: dict[str, str], style: dict[str, str], outer: _Element) -> None:
        tag, flow, line = element.tag, self._flow, self.getpos()[0]
        is_left_out = element.is_removed and not self._omissions.include_hidden
        if element.is_block and (not is_left_out or tag in ("table", "tr", *CELLS)):
            flow.end_paragraph()
        if tag == "table":
            flow.begin_table()
        elif tag == "tr":
            flow.begin_row(line)
        elif tag in CELLS and not is_left_out:
            rows = integer(attributes.get("rowspan", "").strip(), 1) or _TALLEST_SPAN
            flow.begin_cell(integer(attributes.get("colspan", "").strip(), 1), rows)
        elif tag in LISTS:
            element.in_list = self._lists.begin(tag, attributes, style, element.in_list)
        elif tag == "li" and not element.is_removed and element.in_list:
            flow.label = self._lists.next_label(element.in_list, attributes, style)
        if not outer.has_text:
            return
        if shown := attributes and stand_in(tag, attributes):
            flow.add(
                f" {' '.join(shown.split())} ",
                Format(element.format.hidden, element.format.struck, link=element.format.link),
                line,
            )
        elif tag in BOXES or tag == "rt":
            flow.add("(" if tag == "rt" else " ", element.format, line)
        if tag in ("img", "image") and (self._in_book or is_unread_picture(attributes)):
            self._omissions.unread("picture", element.format.hidden)
        elif tag in _EMBEDDED:
            self._omissions.unread("embedded object", element.format.hidden)

    def _close(self, tags: set[str], shields: set[str], *, outermost: bool = False) -> None:
        if not any(map(self._open_tags.get, tags)):
            return
        for depth in range(len(self._open) - 1, 0, -1):
            tag = self._open[depth].tag
            if tag in tags:
                self._close_to(depth)
            if tag in shields or (tag in tags and not outermost):
                return

    def _close_to(self, depth: int) -> None:
        while len(self._open) > depth:
            element, flow, line = self._open.pop(), self._flow, self.getpos()[0]
            self.styles.leave()
            self._open_tags[element.tag] -= 1
            if element.math:
                if not self._open[-1].math and element.has_text:
                    flow.add_equation(from_mathml(element.math), element.format._replace(font=""), line)
                continue
            if element.is_block and (self._omissions.include_hidden or not element.is_removed):
                flow.end_paragraph()
            if element.tag == "table":
                flow.end_table()
            elif element.tag == "tr":
                flow.end_row()
            elif element.tag in CELLS:
                flow.end_cell()
            elif element.tag in ROW_GROUPS:
                flow.end_row_group()
            elif element.tag == "li":
                flow.label = ""
            elif element.tag in BOXES or element.tag == "rt":
                flow.add(")" if element.tag == "rt" else " ", element.format, line)


def _knows_colours(source: bytes, styles: StyleSheet) -> bool:
    # A browser adds these elements where they are left out, and applies their rules.
    lacks_one = any(styles.asks_for(tag) and f"<{tag}".encode() not in source for tag in ("html", "body", "tbody"))
    return not (lacks_one or _REPAINTS.search(source))
