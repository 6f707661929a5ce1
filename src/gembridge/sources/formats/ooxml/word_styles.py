"""What Word's styles and list definitions say about a paragraph or a run."""

from dataclasses import replace

from gembridge.sources.formats.ooxml.parts import OFF, is_on
from gembridge.sources.formats.prose.numbering import LEVELS, Level, List
from gembridge.sources.formats.prose.paragraph import Format
from gembridge.sources.formats.prose.symbols import bullet
from gembridge.sources.formats.prose.visibility import LARGEST_TINY_POINTS, colour
from gembridge.sources.formats.xml_tree import Node, integer

_TOGGLES = ("vanish", "strike", "dstrike")
# With one of these, white text shows on white.
_EFFECTS = ("outline", "shadow", "emboss", "imprint", "textOutline", "textFill", "glow")
_CLEAR = "clear"
_SCRIPTS = {"superscript": "^", "subscript": "_"}
# In half points. Less than this only corrects a font's baseline.
_LEAST_SHIFT = 4
_LONGEST_CHAIN = 30
_NUMBER_STYLES = {
    "decimalZero": "01",
    "lowerLetter": "aa",
    "upperLetter": "AA",
    "lowerRoman": "i",
    "upperRoman": "I",
    "ordinal": "1st",
    "none": "",
    "russianLower": "а",
    "russianUpper": "А",
    "ideographTraditional": "甲",
    **dict.fromkeys(
        ("chineseCounting", "chineseCountingThousand", "japaneseCounting", "taiwaneseCountingThousand"), "一"
    ),
    **dict.fromkeys(("decimalEnclosedCircle", "decimalEnclosedCircleChinese"), "①"),
}


class Styles:
    def __init__(self, styles: Node, numbering: Node) -> None:
        self._styles = {style.get("styleId"): style for style in styles.all("style")}
        self._defaults = _settings(styles.find("docDefaults", "rPrDefault", "rPr"))
        usual = (name for name, style in self._styles.items() if style.get("default") not in ("", *OFF))
        self._usual = next((name for name in usual if self._styles[name].get("type") == "paragraph"), "")
        self._resolved: dict[str, dict[str, str]] = {}
        self._lists: dict[str, List] = {}
        # The level that a list gives to the paragraphs of a style.
        self._style_levels: dict[str, str] = {}
        self._read_lists(numbering)

    def format(self, run: Node, paragraph_style: str, outer: Format) -> Format:
        """`run` is a run's properties."""
        of_paragraph, of_run = self._style(paragraph_style or self._usual), self._style(run.value("rStyle"))
        settings = self._defaults | of_paragraph | of_run
        # A switch that both styles turn on is off.
        settings |= {name: "" for name in _TOGGLES if of_paragraph.get(name) and of_run.get(name)}
        settings |= _settings(run)
        shift = integer(settings.get("position", ""))
        shifted = "" if abs(shift) < _LEAST_SHIFT else "^" if shift > 0 else "_"
        return Format(
            hidden=outer.hidden or ("hidden" if settings.get("vanish") else ""),
            struck=bool(settings.get("strike") or settings.get("dstrike")),
            script=_SCRIPTS.get(settings.get("vertAlign", ""), shifted),
            font=settings.get("font", ""),
            link=outer.link,
            ink="" if settings.get("effect") else colour(settings.get("color", "")),
            background=_background(settings, outer.background),
            tiny=0 < integer(settings.get("sz", "")) <= 2 * LARGEST_TINY_POINTS,
        )

    def in_paragraph(self, paragraph: Node, outer: Format) -> Format:
        """`paragraph` is a paragraph's properties."""
        fill = self._style(paragraph.value("pStyle") or self._usual).get("paragraph fill", _CLEAR)
        return shaded(paragraph, outer if fill == _CLEAR else outer._replace(background=fill))

    def in_table(self, table: Node, outer: Format) -> Format:
        """A table's style may shade some of its rows or columns, and then no cell's colour is known."""
        is_banded = self._style(table.value("tblStyle")).get("shades")
        return outer._replace(background="") if is_banded else shaded(table, outer)

    def next_label(self, paragraph: Node) -> str:
        style = paragraph.value("pStyle") or self._usual
        settings = self._style(style) | _list_settings(paragraph)
        numbered = self._lists.get(settings.get("numId", ""))
        depth = integer(settings.get("ilvl", self._style_levels.get(style, "")))
        return numbered.next_label(depth) if numbered else ""

    def _style(self, name: str) -> dict[str, str]:
        if name not in self._styles:
            return {}
        if name not in self._resolved:
            settings: dict[str, str] = {}
            style = self._styles[name]
            for _ in range(_LONGEST_CHAIN):
                settings = _settings(style.find("rPr")) | _list_settings(style.find("pPr")) | settings
                if shading := style.find("pPr", "shd"):
                    settings.setdefault("paragraph fill", _fill(shading))
                if any(_fill(shading) != _CLEAR for shading in style.descendants("shd")):
                    settings["shades"] = "on"
                style = self._styles.get(style.value("basedOn"), Node())
            self._resolved[name] = settings
        return self._resolved[name]

    def _read_lists(self, numbering: Node) -> None:
        patterns: dict[str, List] = {}
        abstract = numbering.all("abstractNum")
        for node in abstract:
            patterns[node.get("abstractNumId")] = List({_depth(level): _level(level) for level in node.all("lvl")})
            self._style_levels |= {level.value("pStyle"): level.get("ilvl") for level in node if level.find("pStyle")}
        # A list may only name the list style that defines it.
        defined = {node.value("styleLink"): node.get("abstractNumId") for node in abstract if node.find("styleLink")}
        for node in abstract:
            if node.value("numStyleLink") in defined:
                patterns[node.get("abstractNumId")] = patterns[defined[node.value("numStyleLink")]]
        for node in numbering.all("num"):
            pattern = patterns.get(node.value("abstractNumId"), List())
            # Lists of one pattern count on from each other.
            numbered = self._lists[node.get("numId")] = List(dict(pattern.levels), pattern.counts)
            for override in node.all("lvlOverride"):
                depth = _depth(override)
                if override.find("lvl"):
                    numbered.levels[depth] = _level(override.find("lvl"))
                if override.find("startOverride") and depth in numbered.levels:
                    numbered.restarts[depth] = integer(override.value("startOverride"))
                    numbered.levels[depth] = replace(numbered.levels[depth], start=numbered.restarts[depth])


def shaded(properties: Node, outer: Format) -> Format:
    fill = _fill(properties.find("shd"))
    return outer if fill == _CLEAR else outer._replace(background=fill)


def _fill(shading: Node) -> str:
    if shading.get("val", "clear") not in ("clear", "nil"):
        return colour(shading.get("color")) if shading.get("val") == "solid" else ""
    return "" if shading.get("themeFill") else colour(shading.get("fill")) or _CLEAR


def _background(run: dict[str, str], outer: str) -> str:
    if run.get("highlight", "none") != "none":
        return colour(run["highlight"])
    return outer if run.get("fill", _CLEAR) == _CLEAR else run["fill"]


def _settings(properties: Node) -> dict[str, str]:
    settings = {}
    for setting in properties:
        if setting.tag in _TOGGLES:
            settings[setting.tag] = "on" if is_on(setting) else ""
        elif setting.tag in ("vertAlign", "position", "color", "sz", "highlight"):
            settings[setting.tag] = setting.get("val")
        elif setting.tag == "shd":
            settings["fill"] = _fill(setting)
        elif setting.tag in _EFFECTS and is_on(setting) and not setting.find("noFill"):
            settings["effect"] = "on"
        elif setting.tag == "rFonts" and (
            font := setting.get("asciiTheme") or setting.get("ascii") or setting.get("hAnsi")
        ):
            settings["font"] = font
    return settings


def _list_settings(paragraph: Node) -> dict[str, str]:
    return {setting.tag: setting.get("val") for setting in paragraph.find("numPr").all("numId", "ilvl")}


def _depth(level: Node) -> int:
    return integer(level.get("ilvl")) % LEVELS


def _level(level: Node) -> Level:
    style = next(level.descendants("numFmt"), Node()).get("val")
    if style == "bullet":
        return Level(bullet(level.value("lvlText"), level.find("rPr", "rFonts").get("ascii")))
    return Level(
        level.value("lvlText"),
        _NUMBER_STYLES.get(style, "1"),
        integer(level.value("start")),
        integer(level.value("lvlRestart"), LEVELS),
        is_on(level.find("isLgl")),
    )
