"""Where a slide's shapes lie, and on what colour."""

from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.visibility import ANYWHERE, WHITE, Box, background_at, colour
from gembridge.sources.formats.xml_tree import Node, integer

_FILLS = ("solidFill", "gradFill", "blipFill", "pattFill", "grpFill")
_SHAPES = ("sp", "pic", "grpSp", "graphicFrame", "AlternateContent")
# The first of the theme's backgrounds.
_THEME_BACKGROUND = "1001"


class Canvas:
    def __init__(self, size: Node, theme: Node, *layers: Node) -> None:
        """`layers` are the slide, its layout and its master."""
        scheme = theme.find("themeElements", "clrScheme")
        self._colours = {one.tag: colour(one.value("srgbClr") or one.find("sysClr").get("lastClr")) for one in scheme}
        maps = (layer.find("clrMap") or layer.find("clrMapOvr", "overrideClrMapping") for layer in layers)
        self._aliases = next(filter(None, maps), Node()).attributes
        # An animation can bring in what starts outside.
        is_still = size and not any(layers[0].find("timing").descendants("animMotion"))
        self._box = Box(0, 0, integer(size.get("cx")), integer(size.get("cy"))) if is_still else ANYWHERE
        shapes = (shape for layer in layers for shape in layer.find("cSld", "spTree").all(*_SHAPES))
        self._painted = [_box(shape) for shape in shapes if _is_painted(shape)]
        stated = next(filter(None, (layer.find("cSld", "bg") for layer in layers)), Node())
        fills = theme.find("themeElements", "fmtScheme", "bgFillStyleLst")
        first = next(iter(fills), Node())
        is_plain = first.tag == "solidFill" and not first.find("schemeClr").children
        if (reference := stated.find("bgRef")).get("idx") == _THEME_BACKGROUND and is_plain:
            self._background = self.colour(reference)
        else:
            self._background = self.colour(stated.find("bgPr", "solidFill")) if stated else WHITE

    def colour(self, fill: Node) -> str:
        """Not known if it is lightened, darkened or translucent."""
        named = next(iter(fill), Node())
        name = named.get("val")
        if any(named):
            return ""
        return self._colours.get(self._aliases.get(name, name), "") if named.tag == "schemeClr" else colour(name)

    def format_of(self, shape: Node, outer: Format) -> Format:
        """For a shape that is in no group."""
        box = _box(shape)
        if not box.touches(self._box):
            return outer._replace(hidden=outer.hidden or "hidden")
        if shape.tag == "sp" and (fill := shape.find("spPr", "solidFill")):
            return outer._replace(background=self.colour(fill))
        # A placeholder may have its fill from the layout, wherever it has been moved to.
        box = ANYWHERE if shape.find("nvSpPr", "nvPr", "ph") else box
        return outer._replace(background=background_at(box, self._background, self._painted))


def _box(shape: Node) -> Box:
    place = shape.find("spPr", "xfrm") or shape.find("grpSpPr", "xfrm") or shape.find("xfrm")
    corner, size = place.find("off"), place.find("ext")
    if not (corner and size) or integer(place.get("rot")):
        return ANYWHERE
    return Box(integer(corner.get("x")), integer(corner.get("y")), integer(size.get("cx")), integer(size.get("cy")))


def _is_painted(shape: Node) -> bool:
    own = shape.find("spPr")
    by_style = shape.find("style", "fillRef").get("idx", "0") != "0" and not own.find("noFill")
    return shape.tag != "sp" or bool(own.all(*_FILLS)) or by_style
