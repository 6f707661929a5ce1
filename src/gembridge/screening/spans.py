"""Ranges of a text's bytes: cutting a text into them, and masking them."""

import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

MASK = b"[REDACTED]"
Span: TypeAlias = tuple[int, int]


class Header(NamedTuple):
    """Lines without which the text after them, up to `until`, would not be screened as what it is."""

    start: int
    end: int
    until: int


def line_end(text: bytes, position: int, end: int) -> int:
    """Just past the end of the line that holds `position`, or `end` if that comes first."""
    return text.find(b"\n", position, end) + 1 or end


def blocks(text: bytes, start: int, end: int, size: int) -> Iterator[Span]:
    """Runs of whole lines, each of about `size` bytes."""
    while start < end:
        stop = line_end(text, start + size, end)
        yield start, stop
        start = stop


def break_before(text: bytes, start: int, reach: int, stop: int) -> int:
    """The last place up to `reach` that ends a line, or failing that a word, or a character."""
    if reach >= stop:
        return stop
    return text.rfind(b"\n", start, reach) + 1 or text.rfind(b" ", start, reach) + 1 or character_start(text, reach)


def character_start(text: bytes, offset: int, step: int = -1) -> int:
    while 0 < offset < len(text) and text[offset] & 0xC0 == 0x80:
        offset += step
    return offset


def merged(spans: Iterable[Span]) -> Iterator[Span]:
    """In order, with those that overlap joined."""
    first = last = 0
    for start, end in sorted(spans):
        if start >= last:
            if last > first:
                yield first, last
            first = start
        if end > last:
            last = end
    if last > first:
        yield first, last


def masked(text: bytes, spans: Iterable[Span]) -> bytes:
    """Every line keeps its number."""
    result, view, done = io.BytesIO(), memoryview(text), 0
    for start, end in spans:
        result.write(view[done:start])
        result.write(MASK + b"\n" * text.count(b"\n", start, end))
        done = end
    if not done:
        return text
    result.write(view[done:])
    return result.getvalue()
