"""A Word document: its body, and then its headers, footers, notes and comments."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gembridge.sources.formats.ooxml.drawing import Drawings
from gembridge.sources.formats.ooxml.parts import OFF, Part, chosen, is_on
from gembridge.sources.formats.ooxml.word_styles import Styles, shaded
from gembridge.sources.formats.prose.fields import link_of, shown_by
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format, Paragraph, titled
from gembridge.sources.formats.prose.symbols import UNKNOWN, check_box, is_symbol_font
from gembridge.sources.formats.prose.table import Cell, Table
from gembridge.sources.formats.prose.visibility import WHITE
from gembridge.sources.formats.text import PIECE
from gembridge.sources.formats.xml_tree import DEEPEST, Node, integer, too_intricate

_STREAMED = {"document", "body", "tbl", "sdt", "sdtContent", "footnotes", "endnotes", "comments"}
_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_BEHIND_TEXT = (b'behindDoc="1"', b'behindDoc="true"', b"z-index:-", b":background ")
_DELETED = ("del", "moveFrom")
# What precedes a note's number, by its kind.
_NOTES = {"footnote": "", "endnote": "e", "comment": "c"}


@dataclass
class _Field:
    # The settings of a form's check box or list.
    form: Node
    code: str = ""
    in_result: bool = False
    link: str = ""
    has_text: bool = False


def word_lines(main: Part, omissions: Omissions) -> Iterator[str]:
    return _Document(main, omissions).lines()


class _Document:
    def __init__(self, main: Part, omissions: Omissions) -> None:
        self._main = self._part = main
        self._omissions = omissions
        self._styles = Styles(main.related_root("styles"), main.related_root("numbering"))
        self._fields: list[_Field] = []
        # For each note that the text refers to, its mark and whether that is hidden.
        self._notes: dict[tuple[str, str], tuple[str, str]] = {}
        self._note_counts: Counter[str] = Counter()
        # For each header and footer that a section names, whether any page shows it.
        self._margins: dict[str, bool] = {}
        # A section that names none has those of the one before.
        self._in_force: dict[tuple[str, str], Part | None] = {}
        self._even_pages_differ = is_on(main.related_root("settings").find("evenAndOddHeaders"))

    def lines(self) -> Iterator[str]:
        yield from self._blocks(self._main.root(_STREAMED), Format(background=_page_colour(self._main)))
        for kind in ("header", "footer", "footnotes", "endnotes", "comments"):
            found: list[str] = []
            for part in self._main.related(kind):
                self._part, self._fields = part, []
                root, form = part.root(_STREAMED), Format("" if self._margins.get(part.name, True) else "hidden")
                found += self._note_lines(root) if kind.endswith("s") else self._blocks(root, form)
            yield from titled(kind, found)

    def _note_lines(self, notes: Node) -> Iterator[str]:
        for note in notes:
            if note.tag in _NOTES:
                mark, hidden = self._notes.get((note.tag, note.get("id")), ("", ""))
                author = f"{note.get('author')}: " if note.get("author") else ""
                for index, line in enumerate(self._blocks(note, Format(hidden))):
                    yield line if index else f"{mark}{': ' * bool(mark)}{author}{line}"

    def _blocks(self, nodes: Iterable[Node], outer: Format) -> Iterator[str]:
        for node in nodes:
            if node.tag == "p":
                yield from self._paragraph(node, outer)
            elif node.tag in ("oMath", "oMathPara"):
                yield from self._paragraph(Node("p", children=[node]), outer)
            elif node.tag == "tbl":
                table = Table(self._omissions)
                form = outer
                for row in node.descendants("tblPr", "tr"):
                    if row.tag == "tr":
                        yield from table.row(self._cells(row, form))
                    else:
                        form = self._styles.in_table(row, outer)
            elif node.tag == "sectPr":
                self._section(node)
            elif node.tag == "altChunk":
                self._omissions.unread("embedded object", outer.hidden)
            elif node.tag == "AlternateContent":
                yield from self._blocks(chosen(node), outer)
            elif not node.tag.endswith("Pr"):
                yield from self._blocks(node, outer._replace(hidden="deleted") if node.tag in _DELETED else outer)

    def _section(self, settings: Node) -> None:
        """Word keeps the header of a first or an even page after it has been switched off."""
        shown = {"first": is_on(settings.find("titlePg")), "even": self._even_pages_differ}
        for reference in settings.all("headerReference", "footerReference"):
            pages = reference.get("type") if reference.get("type") in shown else ""
            self._in_force[reference.tag, pages] = self._main.linked(reference.get("id"))
        for (_, pages), part in self._in_force.items():
            if part:
                self._margins[part.name] = self._margins.get(part.name, False) or shown.get(pages, True)

    def _cells(self, row: Node, outer: Format) -> list[Cell]:
        if row.find("trPr", "del"):
            outer = outer._replace(hidden="deleted")
        elif is_on(row.find("trPr", "hidden")):
            outer = outer._replace(hidden=outer.hidden or "hidden")
        skipped = integer(row.value("trPr", "gridBefore"))
        cells = [Cell([], skipped)] if skipped > 0 else []
        for cell in row.descendants("tc"):
            settings = cell.find("tcPr")
            form = outer._replace(hidden="deleted") if settings.find("cellDel") else outer
            form = shaded(settings, shaded(row.find("tblPrEx"), form))
            lines, columns = list(self._blocks(cell, form)), integer(settings.value("gridSpan"), 1)
            if cells and not lines and _continues(settings.find("hMerge")):
                cells[-1].columns += columns
            else:
                cells.append(Cell(lines, columns, continues=_continues(settings.find("vMerge"))))
        return cells

    def _paragraph(self, node: Node, outer: Format) -> list[str]:
        paragraph, settings = Paragraph(self._omissions), node.find("pPr")
        style = settings.value("pStyle")
        self._inline(node, style, self._styles.in_paragraph(settings, outer), paragraph)
        for section in settings.all("sectPr"):
            self._section(section)
        end = settings.find("rPr")
        is_gone = not paragraph.shows_text and (end.all(*_DELETED) or self._styles.format(end, style, outer).hidden)
        # An empty paragraph takes a number too, but not one that is hidden or deleted.
        return paragraph.lines("" if is_gone else self._styles.next_label(settings))

    def _inline(self, parent: Node, style: str, outer: Format, paragraph: Paragraph) -> None:
        for node in parent:
            form = outer
            match node.tag:
                case "r":
                    self._run(node, style, self._styles.format(node.find("rPr"), style, outer), paragraph)
                    continue
                case "oMath" | "oMathPara":
                    hidden = self._styles.format(Node(), style, outer).hidden
                    paragraph.add_omml(node, Format(hidden))
                    continue
                case "sdt" if box := node.find("sdtPr", "checkbox"):
                    shown = self._styles.format(node.find("sdtContent", "r", "rPr"), style, outer)
                    paragraph.mark(check_box(is_on(box.find("checked"))), shown)
                    continue
                case "fldSimple":
                    form = outer._replace(link=link_of(node.get("instr")) or outer.link)
                    if not node.text:
                        paragraph.mark(shown_by(node.get("instr")), outer)
                case "hyperlink":
                    place = f"#{node.get('anchor')}" if node.get("anchor") else ""
                    form = outer._replace(link=self._part.address(node.get("id")) + place)
                case "del" | "moveFrom":
                    form = outer._replace(hidden="deleted")
                case "AlternateContent":
                    node = chosen(node)
            if not node.tag.endswith("Pr"):
                self._inline(node, style, form, paragraph)

    def _run(self, run: Node, style: str, form: Format, paragraph: Paragraph) -> None:
        for node in run:
            match node.tag:
                case "t":
                    self._text(node.text.replace("\n", " "), form, paragraph)
                case "delText":
                    self._text(node.text, form._replace(hidden="deleted"), paragraph)
                case tag if tag in _CHARACTERS:
                    self._text(_CHARACTERS[tag], form._replace(font=""), paragraph)
                case "sym":
                    self._symbol(node, form, paragraph)
                case "instrText" if self._fields:
                    self._fields[-1].code += node.text
                case "fldChar":
                    self._field(node, form, paragraph)
                case "footnoteReference" | "endnoteReference" | "commentReference":
                    kind = node.tag.removesuffix("Reference")
                    self._note_counts[kind] += not form.hidden
                    mark = f"[^{_NOTES[kind]}{form.hidden or self._note_counts[kind]}]"
                    self._notes[kind, node.get("id")] = mark, form.hidden
                    paragraph.mark(mark, form)
                case "ruby":
                    self._inline(node.find("rubyBase"), style, form, paragraph)
                    paragraph.mark(f"({''.join(text.text for text in node.find('rt').descendants('t'))})", form)
                case "AlternateContent":
                    self._run(chosen(node), style, form, paragraph)
                case "drawing" | "pict" | "object":
                    drawings = Drawings(self._part, self._omissions, text_box=self._blocks)
                    paragraph.asides += drawings.lines([node], Format(form.hidden))

    def _text(self, text: str, form: Format, paragraph: Paragraph) -> None:
        for field in reversed(self._fields):
            if not field.in_result:
                # The result of a field that stands inside another's code.
                field.code += text
                return
            field.has_text = True
            form = form._replace(link=form.link or field.link)
        paragraph.add(text, form)

    def _symbol(self, node: Node, form: Format, paragraph: Paragraph) -> None:
        character, font = chr(int(node.get("char", "20")[:4], 16)), node.get("font")
        if "\uf020" <= character <= "\uf0ff" and not is_symbol_font(font):
            self._omissions.unread("symbol", form.hidden)
            character = UNKNOWN
        self._text(character, form._replace(font=font), paragraph)

    def _field(self, node: Node, form: Format, paragraph: Paragraph) -> None:
        kind = node.get("fldCharType")
        if kind == "begin":
            self._fields.append(_Field(node.find("ffData")))
            if len(self._fields) > DEEPEST:
                raise too_intricate()
        elif kind == "separate" and self._fields:
            self._fields[-1].in_result, self._fields[-1].link = True, link_of(self._fields[-1].code)
        elif self._fields and not (field := self._fields.pop()).has_text:
            self._text(_form_value(field.form) or shown_by(field.code), Format(form.hidden, form.struck), paragraph)


def _page_colour(main: Part) -> str:
    """Not known if the page has a colour of its own, or anything lies behind the text, as on a cover."""
    for part in (main, *main.related("header"), *main.related("footer")):
        with part.package.open(part.name) as file:
            tail = b""
            while piece := file.read(PIECE):
                if any(sign in tail + piece for sign in _BEHIND_TEXT):
                    return ""
                tail = piece[-20:]
    return WHITE


def _continues(merge: Node) -> bool:
    return bool(merge) and merge.get("val") not in ("restart", *OFF)


def _form_value(form: Node) -> str:
    if box := form.find("checkBox"):
        return check_box(is_on(box.find("checked") or box.find("default")))
    choices = form.find("ddList")
    entries = dict(enumerate(choices.all("listEntry")))
    return entries.get(integer(choices.value("result") or choices.value("default")), Node()).get("val")
