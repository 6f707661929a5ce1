"""The little of CSS that changes what a text says: what is hidden, struck, raised, lowered or numbered."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

_APPLIED = {
    *("display", "visibility", "opacity", "font-size", "font-family", "text-decoration", "text-decoration-line"),
    *("vertical-align", "list-style", "list-style-type", "white-space", "max-height", "height", "overflow"),
    *("color", "background", "background-color", "background-image", "text-shadow", "font", "position", "left", "top"),
}
_SAME_AS = {"text-decoration-line": "text-decoration", "list-style-type": "list-style", "font": "font-size"}
_SAME_AS |= {"background-color": "background"}
# What these say is in the text, so nothing is lost with them.
_KEPT = re.compile(r"display:none|visibility:hidden|text-decoration(-line)?:line-through|vertical-align:su|list-style")
_CONTENT = re.compile(r"(?<![\w-])content\s*:([^;]{1,200})")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->|<!\[CDATA\[|\]\]>", re.DOTALL)
_PIECE = re.compile(r"""((?:[^{}"']++|"[^"\n]*+"?|'[^'\n]*+'?)*+)([{}]|\Z)""")
_NAME = r"(?:[\w-]|\\.)+"
_SIMPLE = re.compile(rf"""([.#]?)({_NAME})|\*|\[([\w-]+)(?:=["']?([^\]"']*)["']?)?\]|:not\(([.#]{_NAME})\)""")
_COMPOUND = re.compile(rf"(?:{_SIMPLE.pattern})++")
_ON_ACTION = re.compile(r":(?:hover|focus|active|visited|:selection|:placeholder)")
_WIDTH = re.compile(r"\((min|max)-width:\s*(\d{1,5})(?:\.\d+)?(px|r?em)\)")
# A page is read as a laptop would show it.
_SCREEN_PIXELS = 1280
_LONGEST_SELECTOR = 300
_MOST_STEPS = 2_000_000
_STEPS_TO_APPLY = 4
_MOST_KNOWN = 20_000


class _Compound(NamedTuple):
    wanted: frozenset[str]
    unwanted: frozenset[str]

    def fits(self, features: frozenset[str]) -> bool:
        return self.wanted <= features and not self.unwanted & features


@dataclass(frozen=True)
class _Rule:
    # `a > b c` is the chains `a > b` and `c`.
    chains: list[list[_Compound]]
    rank: tuple[int, int, int]
    declarations: dict[str, str]


def _features_of(tag: str, attributes: dict[str, str]) -> frozenset[str]:
    """All that a selector can ask of an element, spelt as selectors spell it."""
    classes = (f".{name}" for name in attributes.get("class", "").split())
    present = (f"[{name}{ending}" for name, value in attributes.items() for ending in ("", f"={value[:50]}"))
    return frozenset((tag, f"#{attributes.get('id', '')}", *classes, *present))


class StyleSheet:
    def __init__(self) -> None:
        self._rules: dict[str, list[_Rule]] = defaultdict(list)
        self._count = self._steps = 0
        # Whether it said more than the text can.
        self.lost_some = False
        # Whether it gives colours by selectors that are not followed.
        self.lost_colours = False
        # Every feature that a rule asks for.
        self._asked: set[str] = set()
        # The open elements, outermost first: the features of each, and a number for the whole path down to it.
        self._path: list[frozenset[str]] = []
        self._numbers = [0]
        # Most elements of a page have the same path as an earlier one, and so the same rules.
        self._known: dict[tuple[int, frozenset[str]], tuple[int, dict[str, str]]] = {}
        self._paths = 0

    def add(self, source: str) -> None:
        for selectors, body in _rules(source):
            own, content = self._declarations(body), _CONTENT.search(body)
            for selector in selectors.split(",") if own or content else ():
                declarations = own
                if selector.rstrip().endswith(":before"):
                    selector = selector.rstrip().removesuffix("before").rstrip(":")
                    declarations = {"before": content[1]} if content else {}
                chains = _chains(selector)
                compounds = [part for chain in chains for part in chain]
                self.lost_some |= not compounds
                if not compounds and selector and not _ON_ACTION.search(selector):
                    self.lost_colours |= any(name.startswith(("color", "background")) for name in own)
                if compounds:
                    self._count += 1
                    named = [name for part in compounds for name in (*part.wanted, *part.unwanted)]
                    self._asked.update(named)
                    ids, classes = (sum(name[0] in signs for name in named) for signs in ("#", ".["))
                    rank = (ids * 1000 + classes, len(named) - ids - classes, self._count)
                    key = min(compounds[-1].wanted, key=lambda name: name[0] not in "#.", default="*")
                    self._rules[key].append(_Rule(chains, rank, declarations))

    def enter(self, tag: str, attributes: dict[str, str]) -> dict[str, str]:
        """The style of an element that begins. Every sheet has been added by then."""
        number, style = 0, dict[str, str]()
        features = _features_of(tag, attributes) & self._asked if self._rules else frozenset[str]()
        self._path.append(features)
        if self._rules:
            if len(self._known) > _MOST_KNOWN:
                self._known.clear()
            if (key := (self._numbers[-1], features)) not in self._known:
                self._paths += 1
                self._known[key] = self._paths, self._by_rules()
            number, style = self._known[key]
        self._numbers.append(number)
        if inline := attributes.get("style"):
            style = _overlaid(style, self._declarations(inline))
        return {name: value.partition("!")[0].strip() for name, value in style.items()} if style else style

    def asks_for(self, tag: str) -> bool:
        return tag in self._asked

    def leave(self) -> None:
        self._path.pop()
        self._numbers.pop()

    def _by_rules(self) -> dict[str, str]:
        if self._steps > _MOST_STEPS:
            self._rules.clear()
            self.lost_some = self.lost_colours = True
        rules = [rule for name in (*self._path[-1], "*") for rule in self._rules.get(name, ())]
        matching = sorted((rule for rule in rules if self._matches(rule, self._path)), key=lambda rule: rule.rank)
        self._steps += _STEPS_TO_APPLY * len(matching)
        return reduce(_overlaid, (rule.declarations for rule in matching), {})

    def _matches(self, rule: _Rule, path: Sequence[frozenset[str]]) -> bool:
        """From the element outwards. The nearest ancestors that fit a chain leave the most for the chains before it."""
        end = len(path)
        for index, chain in enumerate(reversed(rule.chains)):
            while end >= len(chain) and not all(map(_Compound.fits, chain, path[end - len(chain) : end])):
                self._steps += len(chain)
                end = end - 1 if index else -1
            end -= len(chain)
            self._steps += 1
            if end < 0:
                return False
        return True

    def _declarations(self, body: str) -> dict[str, str]:
        declarations = {}
        for declaration in body.lower().split(";"):
            name, colon, value = (part.strip() for part in declaration.partition(":"))
            self.lost_some |= bool(colon) and not _KEPT.match(f"{name}:{value}")
            if name in _APPLIED:
                declarations[_SAME_AS.get(name, name)] = value
        return declarations


def _overlaid(style: dict[str, str], over: dict[str, str]) -> dict[str, str]:
    """`!important` yields only to another."""
    return style | {name: value for name, value in over.items() if "!" in value or "!" not in style.get(name, "")}


def _rules(source: str) -> Iterator[tuple[str, str]]:
    """Each rule's selectors and body. One that does not apply on a screen has no selectors."""
    # For each open block, its heading and whether it applies.
    blocks = [("@", True)]
    for found in _PIECE.finditer(_COMMENT.sub(" ", source)):
        if found[2] == "{":
            heading = found[1].rpartition(";")[2].strip()
            blocks.append((heading, blocks[-1][1] and blocks[-1][0].startswith("@") and _applies(heading)))
        elif len(blocks) > 1:
            heading, applies = blocks.pop()
            yield heading if applies and not heading.startswith("@") else "", found[1]


def _applies(heading: str) -> bool:
    if not heading.startswith("@media"):
        return not heading.startswith("@") or heading.startswith(("@layer", "@supports ("))

    def holds(found: re.Match[str]) -> str:
        pixels = int(found[2]) * (1 if found[3] == "px" else 16)
        return "" if (pixels <= _SCREEN_PIXELS) == (found[1] == "min") else "no"

    queries = _WIDTH.sub(holds, heading.removeprefix("@media").lower()).split(",")
    return any(set(query.split()) <= {"only", "screen", "all", "and"} for query in queries)


def _chains(selector: str) -> list[list[_Compound]]:
    """Empty for a selector that needs more than an element and its ancestors, such as `:hover` or `a + b`."""
    chains: list[list[_Compound]] = []
    is_child = False
    for word in selector.replace(">", " > ").split() if len(selector) < _LONGEST_SELECTOR else ():
        if word == ">" and chains:
            is_child = True
            continue
        if not _COMPOUND.fullmatch(word):
            return []
        wanted, unwanted = set(), set()
        for sign, name, attribute, value, negated in _SIMPLE.findall(word):
            if negated:
                unwanted.add(negated.replace("\\", ""))
            elif attribute:
                wanted.add(f"[{attribute}={value}" if value else f"[{attribute}")
            elif name:
                wanted.add(sign + name.replace("\\", "") if sign else name.lower())
        if not is_child:
            chains.append([])
        chains[-1].append(_Compound(frozenset(wanted), frozenset(unwanted)))
        is_child = False
    return chains
