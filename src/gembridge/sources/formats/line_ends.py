"""Line ends become LF, and lines keep the numbers that `grep -n` gives them."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

# How far to look for a line feed, since a progress bar can be redrawn many times before its line ends.
_LOOK_AHEAD = 1 << 21
# Callers tell a format by the first piece, so it must not be a scrap.
_FIRST_PIECE = 1 << 15
_QUOTED = re.compile(r'"[^"]*"')
_RETURNS = re.compile(r"\r+")


def with_line_feeds(pieces: Iterable[str]) -> Iterator[str]:
    """A lone CR becomes a space, except in a text whose lines end with nothing else."""
    rest, start = iter(pieces), ""
    for piece in rest:
        start += piece
        if (len(start) > _FIRST_PIECE and "\n" in start) or len(start) > _LOOK_AHEAD:
            break
    # Excel for Mac ends rows with CR, and a line inside a quoted cell with LF.
    ends_lines = "\r" in start and start.count("\r") > start.count("\n") and "\n" not in _QUOTED.sub("", start)
    held, is_at_line_start = "", True
    for piece in chain([start], rest):
        text = held + piece
        if "\r" in text:
            text, held = (text[:-1], "\r") if text.endswith("\r") else (text, "")
            text = text.replace("\r\n", "\n")
        if "\r" in text and ends_lines:
            text = text.replace("\r", "\n")
        elif "\r" in text:
            text = _RETURNS.sub("\r", text.rstrip("\r") if held else text).replace("\r\n", "\n").replace("\n\r", "\n")
            text = (text.lstrip("\r") if is_at_line_start else text).replace("\r", " ")
        is_at_line_start = text.endswith("\n") if text else is_at_line_start
        yield text
    if held and ends_lines:
        yield "\n"
