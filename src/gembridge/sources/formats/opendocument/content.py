"""The paragraphs, lists, tables and frames of an OpenDocument text or slide."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gembridge.sources.formats.archives import Package, part_name
from gembridge.sources.formats.opendocument.styles import Styles
from gembridge.sources.formats.prose.equations import from_mathml
from gembridge.sources.formats.prose.numbering import LEVELS, Level, List
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format, Paragraph, titled
from gembridge.sources.formats.prose.symbols import check_box
from gembridge.sources.formats.prose.table import Cell, Table, row_of
from gembridge.sources.formats.xml_tree import Node, integer, parse

_BLANKS = re.compile(r"[ \t\r\n]+")
_CHARACTERS = {"s": " ", "tab": "\t", "line-break": "\n"}
_SHAPES = ("frame", "g", "custom-shape", "rect", "ellipse", "circle", "line", "connector", "polygon", "path", "caption")
_FRAMED = ("text-box", "table", "object", "object-ole", "image", "plugin", "applet", "floating-frame")
# A label that is counted anew, a picture's bytes, and the patterns from which an index is made.
_NOT_TEXT = ("number", "binary-data", "table-of-content-source", "alphabetical-index-source", "bibliography-source")
_WIDEST_ROW = 1000
# Laying out a row takes about as long as this many characters do.
_ROW_COST = 1000


@dataclass
class _Item:
    """The list item whose first paragraph is still to come."""

    numbering: List
    depth: int


class Content:
    def __init__(self, package: Package, styles: Styles, omissions: Omissions, *, bullets: bool) -> None:
        self.package = package
        self._styles = styles
        self._omissions = omissions
        # Nearly every line of a slide has a bullet, which says nothing.
        self._bullets = bullets
        self._outline = List(styles.outline)
        # Lists that a later one may continue, by their id and by their style.
        self._lists: dict[tuple[str, str], List] = {}
        self._item: _Item | None = None
        self._controls: dict[str, Node] = {}
        self._deletions: dict[str, Node] = {}
        # Deletions whose text stands in the document, and which have begun and not ended.
        self._deleting: set[str] = set()
        self._note_counts: Counter[str] = Counter()

    def lines(self, nodes: Iterable[Node], outer: Format, around: _Item | None = None) -> Iterator[str]:
        for node in nodes:
            form = _hidden(outer) if _is_hidden(node) else outer
            match node.tag:
                case "p" | "h":
                    yield from self._paragraph(node, form)
                case "list":
                    yield from self._list(node, form, around)
                case "numbered-paragraph":
                    fresh = List(self._styles.lists.get(node.get("style-name"), {}))
                    numbering = self._lists.setdefault(("id", node.get("list-id")), fresh)
                    self._begin_item(node, _Item(numbering, integer(node.get("level"), 1) - 1))
                    yield from self.lines(node, form)
                case "table":
                    yield from self._table(node, form)
                case "section":
                    yield from self.lines(node, self._styles.filled("section", node.get("style-name"), form), around)
                case "tracked-changes":
                    self._deletions |= {change.get("id"): change.find("deletion") for change in node}
                case "forms":
                    self._controls |= {
                        control.get("id"): control for group in node.descendants("form") for control in group
                    }
                case "frame" | "control" | "change" | "change-start" | "change-end":
                    paragraph = Paragraph(self._omissions)
                    self._inline([node], form, paragraph)
                    yield from paragraph.lines()
                case "annotation":
                    yield from titled("comments", list(self.lines(node, form)))
                case "notes":
                    yield from titled("speaker notes", list(self.lines(node, form)))
                case tag if tag not in _NOT_TEXT:
                    yield from self.lines(node, form, around)

    def _paragraph(self, node: Node, outer: Format) -> list[str]:
        item, self._item = self._item, None
        # A style can take its headings out of the numbering, by naming no list.
        is_outside = self._styles.settings("paragraph", node.get("style-name")).get("list-style-name") == ""
        if not item and node.tag == "h" and node.get("is-list-header") != "true" and not is_outside:
            item = _Item(self._outline, integer(node.get("outline-level"), 1) - 1)
        if item and node.get("restart-numbering") == "true":
            item.numbering.restarts[item.depth] = integer(node.get("start-value"), 1)
        form = self._styles.format("paragraph", node, outer)
        if any(field.get("is-hidden") == "true" for field in node.descendants("hidden-paragraph")):
            form = _hidden(form)
        paragraph = Paragraph(self._omissions)
        self._inline(node.children, form, paragraph)
        is_gone = not paragraph.shows_text and (form.hidden or self._deleting)
        label = item.numbering.next_label(item.depth) if item and not is_gone else ""
        label = label or node.find("number").text.strip()
        return paragraph.lines(label if self._bullets or label != "-" else "")

    def _list(self, node: Node, form: Format, around: _Item | None) -> Iterator[str]:
        name, depth = node.get("style-name"), min(around.depth + 1, LEVELS - 1) if around else 0
        numbering = List(self._styles.lists.get(name, {}))
        if around:
            numbering = List(numbering.levels or around.numbering.levels, around.numbering.counts)
        elif continued := self._lists.get(("id", node.get("continue-list"))):
            numbering = List(numbering.levels or continued.levels, continued.counts)
        elif node.get("continue-numbering") == "true":
            numbering = self._lists.get(("style", name), numbering)
        if not around:
            self._lists["style", name] = self._lists["id", node.get("id") or " "] = numbering
        for entry in node:
            if not numbering.levels:
                style = self._styles.settings("paragraph", (entry.find("p") or entry.find("h")).get("style-name"))
                numbering.levels = self._styles.lists.get(style.get("list-style-name", ""), {})
            levels = self._styles.lists.get(entry.get("style-override")) or numbering.levels or {depth: Level("-")}
            item = _Item(List(levels, numbering.counts), depth)
            self._item = None
            if entry.tag == "list-item":
                self._begin_item(entry, item)
            yield from self.lines(entry, form, _Item(numbering, depth))
        self._item = None

    def _begin_item(self, node: Node, item: _Item) -> None:
        self._item = item
        if node.get("start-value"):
            item.numbering.restarts[item.depth] = integer(node.get("start-value"))

    def _table(self, node: Node, outer: Format) -> Iterator[str]:
        table, outer = Table(self._omissions), self._styles.filled("table", node.get("style-name"), outer)
        for row in node.descendants("table-row"):
            form = _hidden(outer) if row.get("visibility") in ("collapse", "filter") else outer
            cells = self._cells(row, self._styles.filled("table-row", row.get("style-name"), form))
            yield from table.row(cells)
            for _ in range(1, integer(row.get("number-rows-repeated")) if any(cell.lines for cell in cells) else 0):
                self._omissions.repeat(_ROW_COST + sum(map(_size, cells)))
                yield from table.row(cells)

    def _cells(self, row: Node, form: Format) -> list[Cell]:
        cells, column = [], 0
        for node in row.all("table-cell", "covered-table-cell"):
            times = min(max(integer(node.get("number-columns-repeated")), 1), _WIDEST_ROW)
            if node.tag == "table-cell":
                lines = list(self.lines(node, self._styles.filled("table-cell", node.get("style-name"), form)))
                columns, rows = integer(node.get("number-columns-spanned")), integer(node.get("number-rows-spanned"))
                cells += [Cell(lines, columns, rows, column=column + offset) for offset in range(times)]
                self._omissions.repeat((times - 1) * _size(cells[-1]))
            column += times
        return cells

    def _inline(self, content: Iterable[Node | str], outer: Format, paragraph: Paragraph) -> None:
        for node in content:
            form = outer._replace(hidden="deleted") if self._deleting else outer
            if isinstance(node, str):
                paragraph.add(_BLANKS.sub(" ", node), form)
                continue
            match node.tag:
                case tag if tag in _CHARACTERS:
                    paragraph.add(_CHARACTERS[tag] * min(max(integer(node.get("c")), 1), 80), form._replace(font=""))
                case "span":
                    self._inline(node.children, self._styles.format("text", node, outer), paragraph)
                case "a":
                    self._inline(node.children, outer._replace(link=node.get("href")), paragraph)
                case "hidden-text" if node.get("is-hidden") == "true" or not node.text:
                    paragraph.add(node.text or node.get("string-value"), _hidden(form))
                case "note" | "annotation":
                    self._note(node, form, paragraph)
                case "change":
                    deleted = self._deletions.pop(node.get("change-id"), Node())
                    for block in deleted.all("p", "h", "list", "table"):
                        paragraph.add(_BLANKS.sub(" ", block.text), Format("deleted"))
                case "change-start" if self._deletions.get(node.get("change-id")):
                    self._deleting.add(node.get("change-id"))
                case "change-end":
                    self._deleting.discard(node.get("change-id"))
                case "control":
                    paragraph.mark(_control(self._controls.get(node.get("control"), Node())), form)
                case "fieldmark":
                    paragraph.mark(_form_field(node), form)
                case "page-number" | "header" | "footer" | "date-time" if node.text.startswith("<"):
                    pass  # A slide's field that holds only its own name.
                case "ruby-text":
                    paragraph.mark(f"({node.text})", form)
                case "frame":
                    # In a text, a frame may float over anything.
                    inner = Format(form.hidden, background="" if self._bullets else form.background)
                    self._frame(node, _hidden(inner) if _is_hidden(node) else inner, paragraph)
                case tag if tag in _SHAPES:
                    paragraph.asides += self.lines([node], Format(form.hidden))
                case tag if tag not in _NOT_TEXT and node.get("display") != "none":
                    self._inline(node.children, outer, paragraph)

    def _note(self, node: Node, form: Format, paragraph: Paragraph) -> None:
        kind = "c" if node.tag == "annotation" else "e" if node.get("note-class") == "endnote" else ""
        self._note_counts[kind] += not form.hidden
        mark = f"[^{kind}{form.hidden or self._note_counts[kind]}]"
        paragraph.mark(mark, form)
        author = f"{name}: " if (name := node.find("creator").text) else ""
        if text := " ".join(self.lines(node, Format(form.hidden))):
            paragraph.asides.append(f"{mark}: {author}{text}")

    def _frame(self, frame: Node, form: Format, paragraph: Paragraph) -> None:
        # What follows the first is a picture of it, for programs that cannot show it.
        node = next(iter(frame.all(*_FRAMED)), Node())
        if node.tag == "object":
            self._object(node, form, paragraph)
            return
        if node.tag in ("text-box", "table", "image"):
            paragraph.asides += self.lines([node], form)
        if node.tag not in ("", "text-box", "table") and frame.get("placeholder") != "true":
            self._omissions.unread("picture" if node.tag == "image" else "embedded object", form.hidden)

    def _object(self, node: Node, form: Format, paragraph: Paragraph) -> None:
        name = posixpath.join(part_name("", node.get("href")), "content.xml")
        inner = parse(self.package.open(name)) if node.get("href") and name in self.package else node.find("math")
        chart = inner.find("body", "chart", "chart")
        if inner.tag == "math":
            paragraph.add(from_mathml(inner), form, is_equation=True)
        elif chart.find("table") and (self._omissions.include_hidden or not form.hidden):
            titles = (title.text.strip() for title in chart.descendants("title"))
            paragraph.asides += [f"[{form.hidden} chart]".replace("[ ", "["), *titles, *_chart_rows(chart)]
        else:
            self._omissions.unread("embedded object", form.hidden)


def _chart_rows(chart: Node) -> Iterator[str]:
    for number, row in enumerate(chart.find("table").descendants("table-row")):
        texts = [" ".join(line.text for line in cell.all("p")) if cell.get("value") != "NaN" else "" for cell in row]
        yield from row_of(texts if number else ["Category", *texts[1:]])


def _is_hidden(node: Node) -> bool:
    if node.get("display") == "condition":
        # The condition that always holds is how people hide a section. Others are stored with their outcome.
        return node.get("is-hidden") == "true" or node.get("condition").rpartition(":")[2].strip() in ("1", "true")
    return node.get("display") == "none"


def _hidden(form: Format) -> Format:
    return form._replace(hidden=form.hidden or "hidden")


def _size(cell: Cell) -> int:
    return sum(map(len, cell.lines)) + 8


def _control(control: Node) -> str:
    if control.tag in ("checkbox", "radio"):
        state = control.get("current-state") or control.get("current-selected")
        state = state or control.get("state") or control.get("selected")
        return f"{check_box(state in ('checked', 'true'))} {control.get('label')}".strip()
    if control.tag == "listbox":
        return ", ".join(option.get("label") for option in control if option.get("current-selected") == "true")
    return "" if control.tag == "password" else control.get("current-value") or control.get("label")


def _form_field(mark: Node) -> str:
    """One that came from a Word form."""
    settings = {setting.get("name"): setting.get("value") for setting in mark}
    if mark.get("type").endswith("FORMCHECKBOX"):
        return check_box(settings.get("Checkbox_Checked") == "true")
    entries = dict(enumerate(entry.get("value") for entry in mark if entry.get("name") == "Dropdown_ListEntry"))
    return entries.get(integer(settings.get("Dropdown_Selected", "")), "")
