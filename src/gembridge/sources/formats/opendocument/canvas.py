"""Where the shapes of a presentation's slides lie, and on what colour."""

from collections.abc import Iterator

from gembridge.sources.formats.opendocument.styles import Styles
from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.visibility import ANYWHERE, WHITE, Box, background_at, points
from gembridge.sources.formats.xml_tree import Node

_NOT_DRAWN = ("notes", "forms", "annotation", "par", "layer-set", "theme", "line", "connector")


class Canvas:
    def __init__(self, common: Node, common_styles: Styles, styles: Styles) -> None:
        self._styles = styles
        sizes = {
            layout.get("name"): layout.find("page-layout-properties")
            for layout in common.find("automatic-styles").all("page-layout")
        }
        # For each master: its slides' place, their colour, and the places that it paints.
        self._masters: dict[str, tuple[Box, Format, list[Box]]] = {}
        for master in common.find("master-styles").all("master-page"):
            size = sizes.get(master.get("page-layout-name"), Node())
            width, height = points(size.get("page-width")), points(size.get("page-height"))
            self._masters[master.get("name")] = (
                Box(0, 0, width, height) if width and height else ANYWHERE,
                common_styles.filled("drawing-page", master.get("style-name"), Format(background=WHITE)),
                _painted(master, common_styles),
            )

    def shapes(self, page: Node, outer: Format) -> Iterator[tuple[Node, Format]]:
        slide, behind, painted = self._masters.get(page.get("master-page-name"), (ANYWHERE, Format(), []))
        background = self._styles.filled("drawing-page", page.get("style-name"), behind).background
        painted = painted + _painted(page, self._styles)
        # An animation can bring in what starts outside.
        slide = ANYWHERE if any(page.descendants("animateMotion")) else slide
        for shape in page:
            if shape.tag in _NOT_DRAWN:
                yield shape, outer
            elif (box := _box(shape)).touches(slide):
                yield shape, outer._replace(background=background_at(box, background, painted))
            else:
                yield shape, outer._replace(hidden="hidden")


def _painted(page: Node, styles: Styles) -> list[Box]:
    shapes = (shape for shape in page if shape.tag not in _NOT_DRAWN)
    return [_box(one) for one in shapes if styles.is_filled(one) or (one.tag == "frame" and not one.find("text-box"))]


def _box(shape: Node) -> Box:
    sides = [side for name in ("x", "y", "width", "height") if (side := points(shape.get(name))) is not None]
    return Box(*sides) if len(sides) == 4 and not shape.get("transform") else ANYWHERE
