"""What an OpenDocument file's styles say about its text, its lists and its slides."""

import re

from gembridge.sources.formats.prose.numbering import LEVELS, Level
from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.symbols import bullet
from gembridge.sources.formats.xml_tree import Node, integer

_LONGEST_CHAIN = 30
_POSITION = re.compile(r"(super|0*[1-9])|(sub|-0*[1-9])")


class Styles:
    def __init__(self) -> None:
        self._styles: dict[tuple[str, str], Node] = {}
        self._resolved: dict[tuple[str, str], dict[str, str]] = {}
        self._fonts: dict[str, str] = {}
        self.lists: dict[str, dict[int, Level]] = {}
        # The numbering of headings.
        self.outline: dict[int, Level] = {}

    def add(self, declarations: Node) -> None:
        self._resolved.clear()
        for node in declarations:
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
            form = form._replace(font=settings.get("font") or form.font)
        return form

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
