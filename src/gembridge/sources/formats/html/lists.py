"""The labels of a page's list items."""

import re
from dataclasses import dataclass

from gembridge.sources.formats.prose.numbering import spelled
from gembridge.sources.formats.xml_tree import integer

_STYLES = {"decimal": "1", "decimal-leading-zero": "01", "lower-roman": "i", "upper-roman": "I", "none": ""}
_STYLES |= {"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A", "lower-greek": "α"}
_STYLES |= dict.fromkeys(("disc", "circle", "square"), "-")
_LIST_TAG = re.compile(rb"<(/?)(ol|ul|li)\b([^<>]*+)", re.IGNORECASE)
_CONTENT = re.compile(r"""["']([^"']*)["']|counter(s?)\(\s*([\w-]+)([^()]*)\)""")


@dataclass
class OpenList:
    next: int
    step: int
    style: str
    # The numbers of the items that it lies in.
    outer: tuple[int, ...]
    current: int = 0


class Lists:
    def __init__(self, source: bytes) -> None:
        self._reversed_lengths = _reversed_lengths(source) if b"reversed" in source else []
        self._counters: dict[str, int] = {}

    def begin(self, tag: str, attributes: dict[str, str], style: dict[str, str], around: OpenList | None) -> OpenList:
        step = -1 if "reversed" in attributes and tag == "ol" else 1
        first = self._reversed_lengths.pop() if step < 0 and self._reversed_lengths else 1
        written = _list_style(attributes, style, "1" if tag == "ol" else "-")
        outer = (*around.outer, around.current) if around else ()
        return OpenList(integer(attributes.get("start", "").strip(), first), step, written, outer)

    def next_label(self, items: OpenList, attributes: dict[str, str], style: dict[str, str]) -> str:
        items.current = integer(attributes.get("value", "").strip(), items.next)
        items.next = items.current + items.step
        if content := style.get("before"):
            return self._generated(content, items) if "counter" in content else "-"
        written = _list_style(attributes, style, items.style)
        return written if written in ("", "-") else f"{spelled(items.current, written)}."

    def _generated(self, content: str, items: OpenList) -> str:
        """A label that CSS puts together, as Google Docs does. Its last counter is taken to count the items."""
        parts = _CONTENT.findall(content)
        self._counters[next((name for _, _, name, _ in reversed(parts) if name), "")] = items.current
        pieces = []
        for text, is_nested, name, options in parts:
            written = _STYLES.get(options.rpartition(",")[2].strip(), "1")
            numbers = (*items.outer[-9:], items.current) if is_nested else (self._counters.get(name, 1),)
            pieces.append(".".join(spelled(number, written) for number in numbers) if name else text)
        return "".join(pieces).strip()[:80]


def _list_style(attributes: dict[str, str], style: dict[str, str], default: str) -> str:
    named = (_STYLES[word] for word in style.get("list-style", "").split() if word in _STYLES)
    return next(named, attributes["type"] if attributes.get("type") in ("1", "a", "A", "i", "I") else default)


def _reversed_lengths(source: bytes) -> list[int]:
    """How many items each list has that counts down, the last list first."""
    lengths: list[int] = []
    # For each open list, its place in `lengths` if it has one.
    places: list[int | None] = []
    for found in _LIST_TAG.finditer(source):
        is_item = found[2].lower() == b"li"
        if found[1]:
            del places[len(places) - (not is_item) :]
        elif not is_item:
            is_reversed = found[2].lower() == b"ol" and b"reversed" in found[3]
            places.append(len(lengths) if is_reversed else None)
            lengths += [0] * is_reversed
        elif places and places[-1] is not None:
            lengths[places[-1]] += 1
    return lengths[::-1]
