"""A document does not store the "4.2" before a clause but counts it out, and so must we: people ask about it."""

import re
from dataclasses import dataclass, field

LEVELS = 10
_ROMAN = {1000: "m", 900: "cm", 500: "d", 400: "cd", 100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x", 9: "ix"}
_ROMAN |= {5: "v", 4: "iv", 1: "i"}
_ALPHABETS = {
    "a": "abcdefghijklmnopqrstuvwxyz",
    "α": "αβγδεζηθικλμνξοπρστυφχψω",
    "а": "абвгдежзиклмнопрстуфхцчшщыэюя",
    "①": "①②③④⑤⑥⑦⑧⑨⑩⑪⑫⑬⑭⑮⑯⑰⑱⑲⑳",
    "甲": "甲乙丙丁戊己庚辛壬癸",
}
_LONGEST_LABEL = 80


@dataclass(frozen=True)
class Level:
    # With `%2` for the number of the second level. A bullet has no number in it.
    pattern: str = ""
    # How the number 1 is written, as for `spelled`.
    style: str = "1"
    start: int = 1
    # The levels from this one up start it again; by default, all that are above it.
    restarted_by: int = LEVELS
    # Word's "legal" numbering writes every level's number in digits.
    in_digits: bool = False


@dataclass
class List:
    levels: dict[int, Level] = field(default_factory=dict)
    counts: dict[int, int] = field(default_factory=dict)
    # The number that a level takes next, in place of counting on.
    restarts: dict[int, int] = field(default_factory=dict)

    def next_label(self, depth: int) -> str:
        level = self.levels.get(depth)
        if level is None:
            return ""
        following = self.counts[depth] + 1 if depth in self.counts else level.start
        self.counts[depth] = self.restarts.pop(depth, following)
        for other, form in self.levels.items():
            if other < depth and other not in self.counts:
                self.counts[other] = self.restarts.pop(other, form.start)
            elif other > depth and depth < form.restarted_by:
                self.counts.pop(other, None)

        def number(found: re.Match[str]) -> str:
            shown = self.levels.get(int(found[1]) - 1, Level())
            return spelled(self.counts.get(int(found[1]) - 1, shown.start), "1" if level.in_digits else shown.style)

        return re.sub(r"%(10|[1-9])", number, level.pattern[:_LONGEST_LABEL])[:_LONGEST_LABEL].strip()


def spelled(number: int, style: str) -> str:
    """`style` is how 1 is written: 1, 01, 1st, i, A, 一 and so on. After z, `a` goes aa, ab, and `aa` goes aa, bb."""
    if not style:
        return ""
    if not 0 < number < 4000:
        return str(number)
    text = _in_lower_case(number, style.lower())
    return text.upper() if style.isupper() else text


def _in_lower_case(number: int, style: str) -> str:
    text = ""
    if style == "i":
        for value, letters in _ROMAN.items():
            times, number = divmod(number, value)
            text += letters * times
    elif style == "aa":
        text = _ALPHABETS["a"][(number - 1) % 26] * ((number + 25) // 26)
    elif alphabet := _ALPHABETS.get(style):
        if style in "①甲" and number > len(alphabet):
            return str(number)
        while number:
            number, letter = divmod(number - 1, len(alphabet))
            text = alphabet[letter] + text
    elif style == "一" and number < 100:
        tens, ones = divmod(number, 10)
        text = (" 一二三四五六七八九"[tens] * (tens > 1) + "十" * (tens > 0) + " 一二三四五六七八九"[ones]).strip()
    elif style == "1st":
        text = f"{number}{'th' if number // 10 % 10 == 1 else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"
    return text or (f"{number:02}" if style == "01" else str(number))
