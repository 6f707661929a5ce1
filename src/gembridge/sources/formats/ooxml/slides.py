"""A PowerPoint deck, in the order in which it is shown."""

from collections.abc import Iterator

from gembridge.sources.formats.ooxml.canvas import Canvas
from gembridge.sources.formats.ooxml.drawing import Drawings
from gembridge.sources.formats.ooxml.parts import OFF, Part
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format, titled
from gembridge.sources.formats.text import Lines
from gembridge.sources.formats.xml_tree import Node
from gembridge.sources.unreadable import damaged

_BODY = ("", "body", "obj")


def write_slides(main: Part, omissions: Omissions, lines: Lines) -> None:
    layouts: dict[str, _Layout] = {}
    # What a layout or a master shows on all its slides is given with the first of them.
    given: set[str] = set()
    deck = main.root()
    for number, listed in enumerate(deck.find("sldIdLst").all("sldId"), 1):
        part = main.linked(listed.get("id"))
        if not part:
            raise damaged("presentation")
        slide = part.root()
        is_hidden = slide.get("show") in OFF
        if is_hidden and not omissions.include_hidden:
            omissions.hidden["hidden slide"] += 1
            continue
        lines.begin("slide", number)
        form, drawings = Format("hidden" if is_hidden else ""), Drawings(part, omissions)
        common: list[str] = []
        theme, layers = Node(), [slide]
        for layout in part.related("slideLayout")[:1]:
            if layout.name not in layouts:
                layouts[layout.name] = _Layout(layout)
            drawings.inherited = layouts[layout.name].list_styles
            theme, layers = layouts[layout.name].theme, [slide, *layouts[layout.name].layers]
            for source, shapes in layouts[layout.name].fixed if slide.get("showMasterSp") not in OFF else ():
                common += Drawings(source, omissions).lines(() if source.name in given else shapes, Format())
                given.add(source.name)
        canvas = Canvas(deck.find("sldSz"), theme, *layers)
        drawings.colour = canvas.colour
        own = list(drawings.lines((node for node in slide.find("cSld") if node.tag != "spTree"), form))
        for shape in slide.find("cSld", "spTree"):
            own += drawings.lines([shape], canvas.format_of(shape, form))
        for line in (*own, *titled("slide master", common), *_attached(part, omissions, form)):
            lines.add(line)


class _Layout:
    def __init__(self, part: Part) -> None:
        layout = part.root()
        self._styles = {
            _placeholder(shape).get("idx", "0"): shape.find("txBody", "lstStyle")
            for shape in layout.descendants("sp")
            if _placeholder(shape)
        }
        self._body = self.theme = Node()
        self.layers = [layout]
        # The shapes that every slide shows as they are, unlike placeholders.
        self.fixed = [(part, _fixed_shapes(layout))]
        for source in part.related("slideMaster")[:1]:
            master = source.root()
            self._body, self.theme = master.find("txStyles", "bodyStyle"), source.related_root("theme")
            self.layers.append(master)
            if layout.get("showMasterSp") not in OFF:
                self.fixed.append((source, _fixed_shapes(master)))

    def list_styles(self, placeholder: Node) -> list[Node]:
        own = self._styles.get(placeholder.get("idx", "0"), Node())
        return [own, self._body] if placeholder.get("type") in _BODY else [own]


def _placeholder(shape: Node) -> Node:
    return shape.find("nvSpPr", "nvPr", "ph")


def _fixed_shapes(root: Node) -> list[Node]:
    return [shape for shape in root.find("cSld", "spTree") if not _placeholder(shape)]


def _attached(slide: Part, omissions: Omissions, form: Format) -> Iterator[str]:
    for part in slide.related("notesSlide"):
        shapes = part.root().find("cSld", "spTree")
        spoken = (shape for shape in shapes if _placeholder(shape).get("type") != "sldNum")
        yield from titled("speaker notes", list(Drawings(part, omissions).lines(spoken, form)))
    for part in slide.related("comments"):
        drawings, comments = Drawings(part, omissions), part.root()
        # The older kind of comment is one bare element.
        older = [line for text in comments.descendants("text") for line in drawings.plain(text.text, form)]
        yield from titled("comments", [*older, *drawings.lines(comments, form)])
