"""RTF's tables of lists, which number the paragraphs that do not carry their label."""

from gembridge.sources.formats.prose.numbering import LEVELS, Level, List
from gembridge.sources.formats.xml_tree import Node, integer

_STYLES = {"1": "I", "2": "i", "3": "AA", "4": "aa", "5": "1st", "22": "01", "255": ""}
_BULLET = "23"


def lists_of(patterns: Node, overrides: Node) -> dict[str, List]:
    by_id = {
        pattern.get("listid"): List(dict(enumerate(map(_level, pattern.all("listlevel")[:LEVELS]))))
        for pattern in patterns.all("list")
    }
    lists = {}
    for override in overrides.all("listoverride"):
        pattern = by_id.get(override.get("listid"), List())
        restarts = {
            depth: integer(level.get("levelstartat"), 1)
            for depth, level in enumerate(override.all("lfolevel"))
            if "listoverridestartat" in level.attributes
        }
        lists[override.get("ls")] = List(pattern.levels, pattern.counts, restarts)
    return lists


def _level(level: Node) -> Level:
    style = level.get("levelnfc") or level.get("levelnfcn")
    if style == _BULLET:
        return Level("-")
    # Its length, and then its characters, of which the lowest stand for the levels' numbers.
    text = level.find("leveltext").text or "\0"
    pattern = "".join(f"%{ord(letter) + 1}" if ord(letter) < 9 else letter for letter in text[1 : 1 + ord(text[0])])
    return Level(pattern, _STYLES.get(style, "1"), integer(level.get("levelstartat"), 1))
