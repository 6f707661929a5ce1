"""What an OpenDocument file's styles say about its text, its lists and its slides."""

import re

from gembridge.sources.formats.prose.numbering import LEVELS, Level
from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.symbols import bullet
from gembridge.sources.formats.prose.visibility import WHITE, colour, is_tiny
from gembridge.sources.formats.xml_tree import Node, integer

_LONGEST_CHAIN = 30
_CLEAR = "transparent"
_FILLED = tuple(
    f"{kind}-properties"
    for kind in ("graphic", "paragraph", "section", "table", "table-row", "table-cell", "drawing-page")
)
_EFFECTS = ("use-window-font-color", "text-outline", "text-shadow", "font-relief")
_POSITION = re.compile(r"(super|0*[1-9])|(sub|-0*[1-9])")


class Styles:
    def __init__(self) -> None:
        self._styles: dict[tuple[str, str], Node] = {}
        self._resolved: dict[tuple[str, str], dict[str, str]] = {}
        self._fonts: dict[str, str] = {}
        self._has_backdrop = False
        self.lists: dict[str, dict[int, Level]] = {}
        # The numbering of headings.
        self.outline: dict[int, Level] = {}

    def add(self, declarations: Node) -> None:
        self._resolved.clear()
        for node in declarations:
            is_page = node.tag == "page-layout" or node.get("family") == "drawing-page"
            self._has_backdrop |= any(
                own.get("run-through") == "background" or (is_page and _fill(own) not in ("", _CLEAR, f"#{WHITE}"))
                for own in node
            )
            if node.tag == "style":
                self._styles[node.get("family"), node.get("name")] = node
            elif node.tag == "font-face":
                self._fonts[node.get("name")] = node.get("font-family")
            elif node.tag == "list-style":
                self.lists[node.get("name")] = self._levels(node)
            elif node.tag == "outline-style":
                self.outline = self.lists[node.get("name")] = self._levels(node)

    def settings(self, family: str, name: str) -> dict[str, str]:
        if (family, name) not in self._styles:
            return {}
        if (family, name) not in self._resolved:
            settings: dict[str, str] = {}
            style = self._styles[family, name]
            for _ in range(_LONGEST_CHAIN):
                for node in style.all("text-properties", "drawing-page-properties"):
                    settings = node.attributes | settings | {"font": settings.get("font") or self._font(node)}
                for node in style.all(*_FILLED):
                    if fill := _fill(node):
                        settings.setdefault("area", fill)
                if "list-style-name" in style.attributes:
                    settings.setdefault("list-style-name", style.get("list-style-name"))
                style = self._styles.get((family, style.get("parent-style-name")), Node())
            self._resolved[family, name] = settings
        return self._resolved[family, name]

    def format(self, family: str, node: Node, outer: Format) -> Format:
        form = outer
        for name in (*node.get("class-names").split(), node.get("style-name")):
            settings = self.settings(family, name)
            if settings.get("display") == "none":
                form = form._replace(hidden=form.hidden or "hidden")
            if lines := [
                settings[key] for key in ("text-line-through-style", "text-line-through-type") if key in settings
            ]:
                form = form._replace(struck="none" not in lines)
            if "text-position" in settings:
                position = _POSITION.match(settings["text-position"])
                form = form._replace(script="" if not position else "^" if position[1] else "_")
            form = self.filled(family, name, form) if "area" in settings else form
            form = _coloured(settings, form)._replace(font=settings.get("font") or form.font)
        return form

    def filled(self, family: str, name: str, outer: Format) -> Format:
        """Inside a paragraph, section, table, row, cell, shape or slide of that style."""
        fill = self.settings(family, name).get("area", _CLEAR)
        return outer if fill == _CLEAR else outer._replace(background=colour(fill))

    def is_filled(self, shape: Node) -> bool:
        """A drawn shape is, unless its style says otherwise."""
        fill = self.settings("graphic", shape.get("style-name")) or self.settings(
            "presentation", shape.get("style-name")
        )
        return fill.get("area", _CLEAR if shape.tag == "frame" else "") != _CLEAR

    @property
    def page_colour(self) -> str:
        """Of a text. Not known if its pages have a colour of their own, or anything lies behind the text."""
        return "" if self._has_backdrop else WHITE

    def _font(self, properties: Node) -> str:
        name = properties.get("font-name")
        return self._fonts.get(name, name) or properties.get("font-family")

    def _levels(self, style: Node) -> dict[int, Level]:
        levels = {}
        for node in style:
            depth = (integer(node.get("level"), 1) - 1) % LEVELS
            if node.tag in ("list-level-style-bullet", "list-level-style-image"):
                levels[depth] = Level(bullet(node.get("bullet-char"), self._font(node.find("text-properties"))))
                continue
            written = node.get("num-format").partition(",")[0]
            first = max(0, depth + 1 - integer(node.get("display-levels"), 1))
            shown = [n for n in range(first, depth) if levels.get(n, Level()).style] + [depth] * bool(written)
            pattern = node.get("num-prefix") + ".".join(f"%{n + 1}" for n in shown) + node.get("num-suffix")
            # LibreOffice's own pattern can also say what stands between the numbers.
            pattern = re.sub(r"(%\d+)%", r"\1", node.get("num-list-format")) or pattern
            doubled = written in ("a", "A") and node.get("num-letter-sync") == "true"
            levels[depth] = Level(pattern, written * (1 + doubled), integer(node.get("start-value"), 1))
        return levels


def _fill(properties: Node) -> str:
    """A colour, another kind of fill, or "" if these properties say nothing of it."""
    kind = properties.get("fill")
    if properties.find("background-image").get("href") or properties.get("opacity", "100%") != "100%":
        return "mixed"
    if kind == "solid":
        return properties.get("fill-color", kind)
    return _CLEAR if kind == "none" else kind or properties.get("background-color")


def _coloured(text: dict[str, str], form: Format) -> Format:
    has_effect = any(text.get(name, "none") not in ("none", "false") for name in _EFFECTS)
    highlight = text.get("background-color", _CLEAR)
    return form._replace(
        ink="" if has_effect else colour(text["color"]) if "color" in text else form.ink,
        background=form.background if highlight == _CLEAR else colour(highlight),
        tiny=is_tiny(text["font-size"]) if "font-size" in text else form.tiny,
    )
