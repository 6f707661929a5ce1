"""Text that is in a document and cannot be seen: too small, off the slide, or in the colour of its background.

Leaving out text that shows is the worse mistake, so a colour that is not known for certain is "", and matches none.
"""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

WHITE, BLACK = "ffffff", "000000"
LARGEST_TINY_POINTS = 2
# Of 255, in each of red, green and blue.
_LEAST_CONTRAST = 6
_NAMED = {"white": WHITE, "black": BLACK}
_HEX = re.compile(r"#?([0-9a-f]{6}|[0-9a-f]{3})")
_RGB = re.compile(r"rgb\(\s*(\d{1,3})[\s,]+(\d{1,3})[\s,]+(\d{1,3})\s*\)")
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,20})(pt|px|in|cm|mm)")
_POINTS = {"pt": 1, "px": 0.75, "in": 72, "cm": 72 / 2.54, "mm": 72 / 25.4}


@lru_cache(maxsize=256)
def colour(written: str) -> str:
    """As `rrggbb`."""
    written = written.strip().lower()
    if found := _HEX.fullmatch(written):
        return found[1] if len(found[1]) == 6 else "".join(digit * 2 for digit in found[1])
    if found := _RGB.fullmatch(written):
        return from_rgb(map(int, found.groups()))
    return _NAMED.get(written, "")


def from_rgb(parts: Iterable[int]) -> str:
    return bytes(min(max(part, 0), 255) for part in parts).hex()


def blends(ink: str, background: str) -> bool:
    pairs = zip(bytes.fromhex(ink), bytes.fromhex(background), strict=False)
    return bool(ink and background) and all(abs(one - other) < _LEAST_CONTRAST for one, other in pairs)


def points(length: str) -> float | None:
    """None for a length that is relative to another."""
    return float(found[1]) * _POINTS[found[2]] if (found := _LENGTH.fullmatch(length)) else None


def is_tiny(size: str) -> bool:
    return (found := points(size)) is not None and found <= LARGEST_TINY_POINTS


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    def touches(self, other: "Box") -> bool:
        across = self.left <= other.left + other.width and other.left <= self.left + self.width
        return across and self.top <= other.top + other.height and other.top <= self.top + self.height


# Stands for the place of a shape that is turned, or has its place from another.
ANYWHERE = Box(-1e12, -1e12, 2e12, 2e12)


def background_at(box: Box, page: str, painted: list[Box]) -> str:
    """Behind a shape with no fill. `painted` are the places of the slide's pictures and filled shapes."""
    # With so many, trying each against each would take long.
    return "" if len(painted) > 200 or any(map(box.touches, painted)) else page
