"""Token counts without a tokenizer: an estimate from character classes, corrected by what replies have reported."""

import math
import re
import string
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

# Digits are one token each. The rest of an estimate is uncertain, and gets a margin until a reply has measured it.
UNCERTAIN_MARGIN = 0.20
MOST_MARGIN = 0.15
LEAST_MARGIN = 0.03
# The margin on a measured density. It can be small, as the density follows the densest request seen.
MEASURED_MARGIN = 0.015
# The margin on a density that was measured on a similar mix of characters.
NEIGHBOUR_MARGIN = 0.04
# A text is even, as a log is and source code is not, if this many large chunks in a row measure nearly the same.
_EVEN_CHUNKS, _EVEN_TOKENS, _EVEN_SPREAD = 3, 100_000, 0.005
# Below this, a request's fixed cost hides the density of its text.
MEASURABLE_TOKENS = 1500
# The classes' weights are Gemini's. Another tokenizer may take this many times more for text that is not ASCII.
FOREIGN_SCRIPT_FACTOR = 2
# With a small context, no request would otherwise be large enough to measure.
FOREIGN_MEASURABLE_TOKENS = 400
_UNCOUNTED_TOKENS = 10_000
# Above this, a count is more likely to be wrong than the estimate.
MOST_DENSITY = 5


def _classes() -> bytes:
    """A class letter for each byte of UTF-8. A lead byte stands for its character."""
    table = bytearray(b"p" * 0x80 + b"-" * 0x40 + b"o" * 0x40)
    for members, letter in (
        (string.digits.encode(), "d"),
        (string.ascii_letters.encode(), "l"),
        (b" ", "s"),
        ((*range(0xE3, 0xEE), *range(0xEF, 0xF5)), "c"),
    ):
        for byte in members:
            table[byte] = ord(letter)
    return bytes(table)


def _marks() -> bytes:
    """For `_fragments`: bit 0 marks a digit, bit 1 a letter or a space, bit 4 a small letter and bit 6 a capital."""
    marks = {string.digits: 0x01, " ": 0x02, string.ascii_lowercase: 0x12, string.ascii_uppercase: 0x42}
    by_byte = {ord(char): mark for chars, mark in marks.items() for char in chars}
    return bytes(by_byte.get(byte, 0) for byte in range(256))


_CLASSES = _classes()
_MARKS = _marks()
_LETTERS = string.ascii_letters.encode()
_SIX_CAPITALS = re.compile(re.escape(b"AAAAAA".translate(_MARKS)))
_SMALL_BETWEEN_CAPITALS = re.compile(re.escape(b"AaA".translate(_MARKS)))


def _fragments(data: bytes) -> int:
    """A number shares no token with the letters or the space before it, and random letters merge far less than words.

    One small letter between capitals is rare in names, and stands for about three extra tokens of base64. So do six
    capitals in a row, since a vocabulary has few long words in capitals.
    """
    # `bytes.count` would do for both, but is slow on a text with so few different bytes.
    marks = data.translate(_MARKS)
    bits = int.from_bytes(marks, "little")
    # The shift puts each byte's bit 1 on the next byte's bit 0. No other two marks meet.
    numbers_after_words = (bits & (bits << 7)).bit_count()
    return numbers_after_words + 3 * (len(_SMALL_BETWEEN_CAPITALS.findall(marks)) + len(_SIX_CAPITALS.findall(marks)))


class Tally(NamedTuple):
    """How many characters of each class a text has, and the tokens of any media beside it. It is stored by position."""

    digits: int = 0
    letters: int = 0
    punctuation: int = 0
    spaces: int = 0
    cjk: int = 0
    other: int = 0
    media: int = 0
    # Tokens that the classes alone would miss, as in UUIDs, hashes and base64.
    fragments: int = 0
    videos: int = 0

    @classmethod
    def of(cls, text: bytes | str) -> "Tally":
        data = text.encode() if isinstance(text, str) else text
        # Two cheap passes drop the letters and spaces, which leaves little to count.
        unlettered = data.translate(None, _LETTERS)
        rest = unlettered.translate(_CLASSES, b" ")
        digits, letters, spaces = rest.count(b"d"), len(data) - len(unlettered), len(unlettered) - len(rest)
        if data.isascii():
            punctuation, cjk, other = len(rest) - digits, 0, 0
        else:
            punctuation, cjk, other = rest.count(b"p"), rest.count(b"c"), rest.count(b"o")
        return cls(digits, letters, punctuation, spaces, cjk, other, fragments=_fragments(data))

    def plus(self, more: "Tally") -> "Tally":
        """Two texts' tallies add up to exactly that of both, if the first ends with a line."""
        return Tally._make(map(int.__add__, self, more))

    def minus(self, less: "Tally") -> "Tally":
        return Tally._make(map(int.__sub__, self, less))

    @classmethod
    def total(cls, tallies: Iterable["Tally"]) -> "Tally":
        return cls._make(map(sum, zip(cls(), *tallies, strict=True)))

    @property
    def text_tokens(self) -> float:
        return (
            self.digits
            + self.letters / 4.2
            + 0.8 * self.punctuation
            + 0.05 * self.spaces
            + 0.7 * self.cjk
            + self.other / 3
            + self.fragments
        )

    def could_take(self, tokens: int) -> bool:
        """Whether a reported count is possible: no tokenizer makes more than one token of a byte."""
        most_bytes = sum(self[:4]) + 4 * (self.cjk + self.other)
        # The rest allows for a schema and a chat template, and for media that was only estimated.
        return 0 < tokens <= most_bytes + _UNCOUNTED_TOKENS + 10 * self.media

    @property
    def character_mix(self) -> str:
        """Texts with the same mix of characters, to a tenth, tend to have the same density."""
        total = sum(self[:6]) or 1
        return ",".join([str(round(10 * count / total)) for count in (*self[:6], self.fragments)])


@lru_cache(4096)
def _similar_mixes(mix: str) -> tuple[str, ...]:
    """The mixes that differ by at most a tenth in at most two classes."""
    tenths = [int(share) for share in mix.split(",")]
    steps = (step for step in product((-1, 0, 1), repeat=len(tenths)) if 0 < sum(map(abs, step)) <= 2)
    return tuple(",".join(map(str, map(int.__add__, tenths, step))) for step in steps)


class Estimator:
    def __init__(self, densities: Mapping[str, float] | None = None, *, is_foreign: bool = False) -> None:
        """`is_foreign`: for a tokenizer that is not Gemini's."""
        self._is_foreign = is_foreign
        # A density is reported tokens over estimated ones. They are kept by `Tally.character_mix`.
        self.densities = dict(densities or {})
        # By mix: a job, and what its latest chunks measured.
        self._latest: dict[str, tuple[str | None, dict[Tally, float]]] = {}

    def expected(self, tally: Tally) -> int:
        return math.ceil(tally.text_tokens * self.densities.get(tally.character_mix, 1)) + tally.media

    def at_most(self, tally: Tally) -> int:
        """With a margin, for whatever must fit a limit."""
        tokens = tally.text_tokens
        mix = tally.character_mix if self.densities else ""
        if density := self.densities.get(mix):
            factor = density * (1 + MEASURED_MARGIN)
        elif mix and (alike := list(filter(None, map(self.densities.get, _similar_mixes(mix))))):
            factor = max(1, *alike) * (1 + NEIGHBOUR_MARGIN)
        else:
            uncertain = 1 - tally.digits / (tokens or 1)
            factor = 1 + min(max(UNCERTAIN_MARGIN * uncertain, LEAST_MARGIN), MOST_MARGIN)
            if self._is_foreign:
                tokens += (FOREIGN_SCRIPT_FACTOR - 1) * Tally(cjk=tally.cjk, other=tally.other).text_tokens
        return math.ceil(tokens * factor) + tally.media

    def observe(self, tally: Tally, reported: int, chunk_of: str | None = None) -> float | None:
        """Learn from a reply. Returns the new density, if the request could measure one.

        `chunk_of` names the job, if the request was one of its chunks.
        """
        least = FOREIGN_MEASURABLE_TOKENS if self._is_foreign else MEASURABLE_TOKENS
        if tally.media or tally.text_tokens < least or not tally.could_take(reported):
            return None
        if reported > MOST_DENSITY * tally.text_tokens:
            return None
        # Rise at once and fall slowly, and never far: guessing low costs a refused request.
        measured, mix = max(reported / tally.text_tokens, 0.85), tally.character_mix
        known = self.densities.get(mix, max(measured, 1))
        self.densities[mix] = max(measured, 0.75 * known + 0.25 * measured)
        job, latest = self._latest.pop(mix, (None, {}))
        if chunk_of and tally.text_tokens >= _EVEN_TOKENS:
            latest = (latest if job == chunk_of else {}) | {tally: measured}
            if len(latest) < _EVEN_CHUNKS:
                self._latest[mix] = chunk_of, latest
            elif max(latest.values()) <= (1 + _EVEN_SPREAD) * min(latest.values()):
                self.densities[mix] = max(latest.values())
        return self.densities[mix]


def token_count(reported: object) -> int | None:
    """A count from outside, if it is one that the ledger could hold and add up."""
    return reported if isinstance(reported, int) and 0 <= reported < 1 << 31 else None
