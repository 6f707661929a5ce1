"""What an RTF file shows: its control words become paragraphs, tables, notes and marks."""

import sys
from collections import Counter
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field

from gembridge.sources.formats.prose.fields import link_of, shown_by
from gembridge.sources.formats.prose.numbering import List
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format, titled
from gembridge.sources.formats.prose.symbols import bullet, in_unicode
from gembridge.sources.formats.prose.visibility import LARGEST_TINY_POINTS
from gembridge.sources.formats.rtf.colours import PAINT_WORDS, Colours, Paint
from gembridge.sources.formats.rtf.groups import as_omml, field_code, form_value
from gembridge.sources.formats.rtf.lists import lists_of
from gembridge.sources.formats.rtf.story import RowLayout, Story
from gembridge.sources.formats.rtf.tokens import CLOSE, OPEN, TEXT, Tokens
from gembridge.sources.formats.text import Extracted, Lines
from gembridge.sources.formats.xml_tree import Node, integer

_SKIPPED = {
    *("stylesheet", "info", "filetbl", "revtbl", "xe", "tc", "txe", "pn", "ftnsep", "ftnsepc", "aftnsep"),
    # Second copies, for older programs.
    *("nonshppict", "shprslt", "nonesttables", "mmathPict"),
}
_UNREAD = {"pict": "picture", "NeXTGraphic": "picture", "object": "embedded object"}
_MARGINS = {f"{kind}{pages}": kind for kind in ("header", "footer") for pages in ("", "l", "r", "f")}
_ASIDES = ("footnote", "annotation", "shptxt", "dptxbxtext")
_TREES = {"listtable", "listoverridetable", "listtext", "pntext", "fldinst", "formfield", "sp", "atnauthor"}
_TREES |= {"moMath", "moMathPara"}
# A group that begins with `\*` is passed over, unless it is one of these.
_UNDERSTOOD = {"shppict", "shpinst", "nesttableprops", "ud", "do", "fldrslt", *_ASIDES, *_TREES, *_UNREAD}
_SCRIPTS = {"super": "^", "sub": "_", "nosupersub": "", "up": "^", "dn": "_"}
_DEEPEST_TABLE = 20


@dataclass
class _Field:
    code: str = ""
    form: Node = field(default_factory=Node)
    has_text: bool = False


@dataclass
class _Group:
    story: Story
    format: Format = field(default_factory=Format)
    paint: Paint = field(default_factory=Paint)
    is_hidden: bool = False
    is_deleted: bool = False
    # That of the text which this story is a note to.
    inherited: str = ""
    table_depth: int = 0
    list_id: str = ""
    list_depth: int = 0
    in_field: _Field | None = None
    on_close: Callable[[], None] | None = None

    @property
    def hidden(self) -> str:
        return self.inherited or ("deleted" if self.is_deleted else "hidden" if self.is_hidden else "")


def read_rtf(data: bytes, *, include_hidden: bool = False) -> Extracted:
    omissions, tokens, lines = Omissions(include_hidden), Tokens(data), Lines(sys.maxsize)
    _Reader(tokens, Colours(data), omissions, lines.add).read()
    losses = []
    if not tokens.is_complete or tokens.has_more:
        losses.append("it ends early, and may be damaged")
    if tokens.undecoded:
        losses.append(f"{tokens.undecoded} of its characters are not valid in its code page")
    return omissions.reported(lines.done(*losses))


class _Reader:
    def __init__(self, tokens: Tokens, colours: Colours, omissions: Omissions, write: Callable[[str], None]) -> None:
        self._colours = colours
        self._tokens = tokens
        self._omissions = omissions
        self._write = write
        self._groups = [_Group(Story(omissions, write))]
        self._margins: dict[str, list[str]] = {"header": [], "footer": []}
        self._patterns = Node()
        self._lists: dict[str, List] = {}
        self._note_counts: Counter[str] = Counter()
        self._author = ""

    def read(self) -> None:
        previous = ""
        for word, value in self._tokens:
            if word == TEXT:
                self._text(value)
            elif word == OPEN:
                self._groups.append(copy(self._groups[-1]))
                self._groups[-1].on_close = None
            elif word == CLOSE:
                self._close()
            elif word in _SKIPPED or (previous == "*" and word not in _UNDERSTOOD and word != "cs"):
                self._tokens.skip_group()
            elif word == "upr":  # Its first group is the second without Unicode.
                if next(iter(self._tokens), (TEXT, ""))[0] == OPEN:
                    self._tokens.tree("")
            elif len(self._groups) > 1:
                self._control(word, value)
            previous = word
        while len(self._groups) > 1:
            self._close()
        for kind, found in self._margins.items():
            for line in titled(kind, found):
                self._write(line)

    def _close(self) -> None:
        group = self._groups[-1]
        if len(self._groups) == 2:
            self._end_story(group)
        if group.on_close:
            group.on_close()
        del self._groups[max(1, len(self._groups) - 1) :]

    def _text(self, text: str) -> None:
        group = self._groups[-1]
        if group.in_field:
            group.in_field.has_text = True
        on_page = group.story is self._groups[0].story and not group.table_depth
        ink, background = self._colours.of(group.paint, on_page=on_page)
        form = group.format._replace(hidden=group.hidden, font=self._tokens.font, ink=ink, background=background)
        group.story.paragraph.add(text, form)

    def _control(self, word: str, value: str) -> None:
        group, is_on = self._groups[-1], value != "0"
        match word:
            case "plain":
                group.format, group.is_hidden, group.is_deleted = Format(link=group.format.link), False, False
                group.paint = Paint(paragraph=group.paint.paragraph)
            case "pard":
                group.table_depth, group.list_id, group.list_depth = 0, "", 0
                group.paint = group.paint._replace(paragraph=0)
            case _ if word in PAINT_WORDS:
                group.paint = group.paint._replace(**{PAINT_WORDS[word]: integer(value)})
            case "fs":
                group.format = group.format._replace(tiny=0 < integer(value) <= 2 * LARGEST_TINY_POINTS)
            case "colortbl":
                self._colours.read_table(self._tokens)
                self._close()
            case "par" | "sect" | "page":
                self._number(group)
                group.story.end_paragraph(group.table_depth)
            case "v":
                group.is_hidden = is_on
            case "deleted":
                group.is_deleted = is_on
            case "strike" | "striked":
                group.format = group.format._replace(struck=is_on)
            case _ if word in _SCRIPTS:
                # Less than two points only corrects a font's baseline.
                is_shifted = integer(value, 6) >= 4 if word in ("up", "dn") else is_on
                if is_shifted or word not in ("up", "dn") or group.format.script == _SCRIPTS[word]:
                    group.format = group.format._replace(script=_SCRIPTS[word] if is_shifted else "")
            case "ls":
                group.list_id = value
            case "ilvl":
                group.list_depth = integer(value)
            case "field":
                group.in_field, group.on_close = _Field(), self._end_field
            case "fldrslt" if group.in_field:
                group.format = group.format._replace(link=link_of(group.in_field.code) or group.format.link)
            case "fonttbl":
                self._tokens.read_fonts()
                self._close()
            case _ if word in _UNREAD:
                self._omissions.unread(_UNREAD[word], group.hidden)
                self._tokens.skip_group()
            case _ if word in _TREES:
                self._use(self._tokens.tree(word), group)
                self._close()
            case _ if word in _ASIDES or word in _MARGINS:
                self._begin_story(word, group)
            case _:
                self._table_control(word, value, group)

    def _table_control(self, word: str, value: str, group: _Group) -> None:
        story, depth = group.story, group.table_depth
        layout = story.layouts[depth > 1]
        match word:
            case "intbl":
                group.table_depth = max(depth, 1)
            case "itap":
                group.table_depth = min(max(integer(value), 0), _DEEPEST_TABLE)
            case "trowd":
                story.layouts[depth > 1] = RowLayout()
            case "trleft":
                layout.left = integer(value)
            case "clmrg" | "clvmrg":
                layout.merge = word
            case "cellx":
                layout.cells.append((integer(value), layout.merge))
                layout.merge = ""
            case "cell" | "nestcell":
                self._number(group)
                story.end_cell(1 if word == "cell" else max(depth, 2))
            case "row" | "nestrow":
                story.end_row(1 if word == "row" else max(depth, 2))

    def _number(self, group: _Group) -> None:
        numbering = self._lists.get(group.list_id)
        if numbering and (group.story.paragraph.shows_text or not group.hidden):
            counted = numbering.next_label(group.list_depth)
            group.story.label = group.story.label or counted

    def _use(self, tree: Node, group: _Group) -> None:
        match tree.tag:
            case "listtable":
                self._patterns = tree
            case "listoverridetable":
                self._lists = lists_of(self._patterns, tree)
            case "listtext" | "pntext":
                font = self._tokens.font_name(tree.get("f"))
                label = in_unicode(tree.text.strip(), font)
                is_bullet = len(label) == 1 and (label == "o" or not label.isalnum())
                group.story.label = bullet(label, "") if is_bullet else label
            case "fldinst" | "formfield" if group.in_field:
                form = tree if tree.tag == "formfield" else next(tree.descendants("formfield"), Node())
                group.in_field.code += "" if form is tree else field_code(tree)
                group.in_field.form = form or group.in_field.form
            case "sp" if tree.find("sn").text.strip() == "gtextUNICODE":  # WordArt, such as a watermark.
                group.story.paragraph.mark(tree.find("sv").text, Format(group.hidden))
            case "sp" if any(tree.descendants("pict")):
                self._omissions.unread("picture", group.hidden)
            case "atnauthor":
                self._author = tree.text.strip()
            case "moMath" | "moMathPara":
                group.story.paragraph.add_omml(as_omml(tree), Format(group.hidden))

    def _end_field(self) -> None:
        group = self._groups[-1]
        if group.in_field and not group.in_field.has_text:
            text = form_value(group.in_field.code, group.in_field.form) or shown_by(group.in_field.code)
            group.story.paragraph.mark(text, group.format._replace(hidden=group.hidden))

    def _begin_story(self, word: str, group: _Group) -> None:
        anchor, prefix = group.story.paragraph, ""
        if word in ("footnote", "annotation"):
            kind = "c" * (word == "annotation")
            self._note_counts[kind] += not group.hidden
            mark = f"[^{kind}{group.hidden or self._note_counts[kind]}]"
            anchor.mark(mark, Format(group.hidden))
            prefix = f"{mark}: {self._author}: " if kind and self._author else f"{mark}: "
        lines: list[str] = []
        target = self._margins[_MARGINS[word]] if word in _MARGINS else anchor.asides

        def end() -> None:
            self._end_story(self._groups[-1])
            target.extend([prefix + " ".join(lines)] if prefix and lines else lines)

        self._groups[-1] = _Group(Story(self._omissions, lines.append), inherited=group.hidden, on_close=end)

    def _end_story(self, group: _Group) -> None:
        self._number(group)
        group.story.end_paragraph(0)
