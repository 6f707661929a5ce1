"""Cut a text into the passages that are ranked: at its definitions, and within a long one at blank lines."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from gembridge.corpus.search.outlines import Entry

# A definition up to this size is never cut.
WHOLE_BYTES = 2400
# Short neighbours are joined up to this size, and what is longer than a whole is cut into parts of about this size.
USUAL_BYTES = 1200


def cut(text: bytes, outline: Sequence[Entry], pages: Sequence[int]) -> list[int]:
    """Where each passage ends. None runs over the start of a page."""
    starts, whole_until = {0, len(text), *pages}, 0
    for entry in outline:
        if entry.start >= whole_until:
            starts.add(entry.start)
            if entry.end - entry.start <= WHOLE_BYTES:
                whole_until = entry.end
            starts.add(_after_blank_lines(text, entry.end))
    ends: list[int] = []
    begun, fixed = 0, set(pages)
    for start, end in pairwise(sorted(starts)):
        if start > begun and (start in fixed or (end - begun > USUAL_BYTES and start - begun > USUAL_BYTES // 8)):
            ends.append(begun := start)
        if end - start > WHOLE_BYTES:
            ends += _inner_cuts(text, start, end)
            begun = ends[-1]
    return [*ends, len(text)] if text else []


def _after_blank_lines(text: bytes, at: int) -> int:
    blank = text[at : at + 8]
    return at + len(blank) - len(blank.lstrip(b"\n"))


def _inner_cuts(text: bytes, start: int, end: int) -> Iterator[int]:
    while end - start > USUAL_BYTES * 3 // 2:
        low, high = start + USUAL_BYTES * 2 // 3, start + USUAL_BYTES * 4 // 3
        if (at := text.rfind(b"\n\n", low, high)) >= 0:
            start = at + 2
        elif (at := text.rfind(b"\n", start + USUAL_BYTES // 8, high)) >= 0 or (
            at := text.find(b"\n", high, min(start + 2 * WHOLE_BYTES, end - 1))
        ) >= 0:
            start = at + 1
        else:
            start = text.rfind(b" ", low, high) + 1 or high
            # Not inside a character.
            while text[start] & 0xC0 == 0x80 and start > low:
                start -= 1
        yield start
