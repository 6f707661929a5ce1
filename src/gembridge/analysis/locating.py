"""Every place where a quote occurs in a text, and how well each fits what the model said of it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from itertools import islice, pairwise
from typing import NamedTuple

from gembridge.analysis.answer import Citation
from gembridge.analysis.escaping import MARK
from gembridge.sources.documents import DIFF_KINDS, Landmark, line_in_diff
from gembridge.sources.printable import printable

MOST_MATCHES = 5000
# Between words any white space matches; between Chinese or Japanese characters a line may wrap or not.
_SPACE = rb"(?:\s|\xc2\xa0|\xe2\x80[\x80-\x8a\xaf]|\xe3\x80\x80)"
# A quote of two lines of a diff may leave out the second one's mark.
_SPACE_OR_MARK = rb"(?:\n[-+]|%s)" % _SPACE
# A quote that is also on a line which stays is placed there first.
_REMOVED_LAST = 1 << 40
_UNSPACED = "\u3001-\u9fff\uff00-\uffef"
# Ranges this wide are slow to compile, so that is left to their first use.
_PIECES = f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+"
_is_unspaced = partial(re.match, f"[{_UNSPACED}]")
_INSIDE_WORD = re.compile(rb"(?<=\w)\w").match


@dataclass(frozen=True)
class SearchedText:
    """The bytes `text[start:end]` of one file, which begin on `line`."""

    label: str
    text: bytes
    start: int
    end: int
    line: int
    landmarks: tuple[Landmark, ...]

    @property
    def is_diff(self) -> bool:
        return bool(self.landmarks) and self.landmarks[0].kind in DIFF_KINDS


class QuoteLocation(NamedTuple):
    order: int
    # `line`, `removed`, `page`, `sheet`, `slide`, `cell` or `message`.
    unit: str
    name: int | str


class Fit(IntEnum):
    """How well a match fits the claim. Higher is better."""

    # As `x = 1` is in `max = 10`.
    PART_OF_A_WORD = 0
    WHOLE_WORDS = 1
    # On the line that the model gave, or the first match below its `near`.
    POINTED_TO = 2


def locate(claimed: Citation, searched: SearchedText) -> Iterator[tuple[Fit, QuoteLocation]]:
    spans = _spans(claimed.quote, searched)
    # A quote that ends inside an escaped tag keeps its mark.
    if not spans and MARK in claimed.quote:
        spans = _spans(claimed.quote.replace(MARK, "<"), searched)
    if not spans:
        return
    lines = _lines(spans, searched)
    pointed_to = {claimed.line, *_lines_below(_lines(_spans(claimed.near, searched), searched), lines)}
    for (start, end), line in zip(spans, lines, strict=True):
        if any(searched.start < edge < searched.end and _INSIDE_WORD(searched.text, edge) for edge in (start, end)):
            fit = Fit.PART_OF_A_WORD
        else:
            fit = Fit.POINTED_TO if line in pointed_to else Fit.WHOLE_WORDS
        yield fit, _place(searched, line)


def _lines_below(anchors: Sequence[int], lines: Sequence[int]) -> Iterator[int]:
    """The first of `lines` from each anchor on. If the one before is nearer, the model may have meant either."""
    for anchor in anchors:
        index = bisect_left(lines, anchor)
        if index < len(lines):
            yield lines[index]
            if index and anchor - lines[index - 1] < lines[index] - anchor:
                yield lines[index - 1]


def _spans(quote: str, searched: SearchedText) -> list[tuple[int, int]]:
    pieces = re.findall(_PIECES, quote)
    if not pieces or searched.text.find(max(pieces, key=len).encode(), searched.start, searched.end) < 0:
        return []
    spaces = (_SPACE, _SPACE_OR_MARK) if searched.is_diff else (_SPACE,)
    for pattern in (*(_loosely(pieces, space) for space in spaces), re.escape(quote.encode())):
        matches = re.compile(pattern).finditer(searched.text, searched.start, searched.end)
        if spans := [match.span() for match in islice(matches, MOST_MATCHES)]:
            return spans
    return []


def _loosely(pieces: Sequence[str], space: bytes) -> bytes:
    pattern = re.escape(pieces[0].encode())
    for before, piece in pairwise(pieces):
        gap = b"*+" if _is_unspaced(before) or _is_unspaced(piece) else b"++"
        pattern += space + gap + re.escape(piece.encode())
    return pattern


def _lines(spans: Sequence[tuple[int, int]], searched: SearchedText) -> list[int]:
    lines, line, at = [], searched.line, searched.start
    for start, _ in spans:
        line, at = line + searched.text.count(b"\n", at, start), start
        lines.append(line)
    return lines


def _place(searched: SearchedText, line: int) -> QuoteLocation:
    if searched.is_diff:
        number, is_removed = line_in_diff(searched.landmarks, line)
        return QuoteLocation(number + _REMOVED_LAST * is_removed, "removed" if is_removed else "line", number)
    index = bisect_right(searched.landmarks, line, key=lambda landmark: landmark.line)
    if not index or searched.landmarks[index - 1].kind == "table":
        return QuoteLocation(line, "line", line)
    landmark = searched.landmarks[index - 1]
    if landmark.kind == "sheet":
        return QuoteLocation(landmark.line, "sheet", printable(str(landmark.name)))
    return QuoteLocation(int(landmark.name), landmark.kind, landmark.name)
