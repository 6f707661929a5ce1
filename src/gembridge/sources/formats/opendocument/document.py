"""An OpenDocument text with its headers and footers, or a presentation slide by slide."""

from gembridge.sources.formats.archives import Package
from gembridge.sources.formats.opendocument.canvas import Canvas
from gembridge.sources.formats.opendocument.content import Content
from gembridge.sources.formats.opendocument.styles import Styles
from gembridge.sources.formats.prose.omissions import Omissions
from gembridge.sources.formats.prose.paragraph import Format, titled
from gembridge.sources.formats.text import Lines
from gembridge.sources.formats.xml_tree import Node, parse

_STREAMED = {"document-content", "automatic-styles", "body", "text", "presentation", "section", "table", "list"}
_DECLARATIONS = ("font-face-decls", "styles", "automatic-styles")


def write_open_document(package: Package, omissions: Omissions, lines: Lines) -> None:
    common = parse(package.open("styles.xml")) if "styles.xml" in package else Node()
    styles = _styles(common, "font-face-decls", "styles")
    for node in parse(package.open("content.xml"), _STREAMED):
        if node.tag in _DECLARATIONS:
            styles.add(node)
        for body in node if node.tag == "body" else ():
            content = Content(package, styles, omissions, bullets=body.tag == "text")
            if body.tag == "text":
                page_colour = styles.page_colour and _styles(common, "automatic-styles").page_colour
                for line in content.lines(body, Format(background=page_colour)):
                    lines.add(line)
                _write_margins(
                    common, Content(package, _styles(common, *_DECLARATIONS), omissions, bullets=True), lines
                )
            else:
                _write_slides(body, common, content, styles, omissions, lines)


def _styles(root: Node, *kinds: str) -> Styles:
    """Each file has automatic styles of its own, whose names may be those of the other's."""
    styles = Styles()
    for declarations in root.all(*kinds):
        styles.add(declarations)
    return styles


def _write_margins(common: Node, content: Content, lines: Lines) -> None:
    for kind in ("header", "footer"):
        margins = common.find("master-styles").descendants(kind, f"{kind}-left", f"{kind}-first")
        found = list(content.lines((margin for margin in margins if margin.get("display") != "false"), Format()))
        for line in titled(kind, found):
            lines.add(line)


def _write_slides(
    body: Node, common: Node, content: Content, styles: Styles, omissions: Omissions, lines: Lines
) -> None:
    masters = {master.get("name"): master for master in common.find("master-styles").all("master-page")}
    common_styles = _styles(common, *_DECLARATIONS)
    of_masters = Content(content.package, common_styles, omissions, bullets=False)
    canvas = Canvas(common, common_styles, styles)
    for number, page in enumerate(body.descendants("page"), 1):
        settings = styles.settings("drawing-page", page.get("style-name"))
        is_hidden = settings.get("visibility") == "hidden"
        if is_hidden and not omissions.include_hidden:
            omissions.hidden["hidden slide"] += 1
            continue
        lines.begin("slide", number)
        if settings.get("fill") == "bitmap":
            omissions.unread("picture")
        for shape, form in canvas.shapes(page, Format("hidden" if is_hidden else "")):
            for line in content.lines([shape], form):
                lines.add(line)
        # What a master shows on all its slides is given with the first of them.
        master = masters.pop(page.get("master-page-name"), Node())
        shapes = (shape for shape in master if not shape.get("class") and shape.tag != "notes")
        for line in titled("slide master", list(of_masters.lines(shapes, Format()))):
            lines.add(line)
