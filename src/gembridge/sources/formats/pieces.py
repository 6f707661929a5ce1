"""Which tiles and frames of a picture are sent. A model spends the same tokens on an image of any size."""

import math
from typing import TypeAlias

Box: TypeAlias = tuple[int, int, int, int]

# All of one picture go in one request, at about 1,100 tokens each.
MOST_PIECES = 32
MOST_FRAMES = 8
# A picture is cut when it is this many times as long as it is broad, and no tile is: a gateway must not cut again.
_LONGEST_WHOLE = 2.5
_USUAL_TILE = 1.25
# A strip narrower than this is legible at the length that this breadth gives.
_LEAST_BREADTH = 1024
_OVERLAP = 0.1


def tiles(width: int, height: int, most: int) -> list[Box]:
    """From the top or the left. They are longer where that keeps to `most`, and there are more if even that fails."""
    length, breadth = max(width, height), max(min(width, height), _LEAST_BREADTH)
    longest = int(_LONGEST_WHOLE * breadth)
    if length <= longest:
        return [(0, 0, width, height)]
    overlap = int(_OVERLAP * _USUAL_TILE * breadth)
    usual, fewest = (math.ceil((length - overlap) / (size - overlap)) for size in (_USUAL_TILE * breadth, longest))
    count = max(min(usual, most), fewest)
    size = math.ceil((length - overlap) / count) + overlap
    starts = [number * (length - size) // (count - 1) for number in range(min(count, most + 1))]
    return [(0, at, width, at + size) if height > width else (at, 0, at + size, height) for at in starts]


def spread(count: int, most: int) -> list[int]:
    """Evenly spaced indices, with the first and the last."""
    return list(range(count)) if count <= most else [number * (count - 1) // (most - 1) for number in range(most)]


def tile_caption(number: int, count: int, box: Box, width: int, height: int) -> str:
    direction, first, last = ("rows", box[1], box[3]) if height > width else ("columns", box[0], box[2])
    return (
        f"tile {number} of {count}, pixel {direction} {first}-{last} of one {width}x{height} picture; "
        "neighbouring tiles overlap, so count what two of them show once"
    )
