"""Leave embedded base64 out of a text, which keeps its lines. A model cannot read it, and pays by the character.

This comes after screening, which needs to see a private key's body or an encoded token in order to know it.
"""

import binascii
import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from gembridge.progress import counted
from gembridge.sources.formats.wording import worded

# With no `;base64,` before it, a shorter run may be a hash, a signature or a public key.
_SHORTEST_RUN = 400
_SHORTEST_DATA = 32
_NARROWEST, _WIDEST = 32, 200
_SAMPLE_BYTES = 4096
_MARGIN_BYTES = 2048
_ANNOUNCED = b";base64,"
# JSON and URLs may escape a slash or a plus.
_ESCAPE = rb"\\/|\\u002[BbFf]|%2[BbFf]"
_DIGIT = rb"(?:[A-Za-z0-9+/]|%s)" % _ESCAPE
_PADDING = rb"(?:=|%3[Dd]|\\u003[Dd]){0,2}"
_WRITTEN_BREAK = rb"(?:(?:\\r)?\\n|(?:&#(?:10|13|x0?[AaDd]);){1,2}|(?:%0D)?%0A)"
# Between the lines of a wrapped run: in a string, in source code's quotes, in a comment, a reply or a diff.
_BREAK = rb"""(?:%s?(?:["'][ +,.]{0,4}|\\)?\n(?:-|[ \t#>+*]{0,80}(?:b?["']|[ \t]))?|%s {0,80}| {1,80})""" % (
    (_WRITTEN_BREAK,) * 2
)
_LONG_LINE = rb"(?:%s|[_-]){%d}" % (_DIGIT, _SHORTEST_RUN)
_FOUR_LINES = rb"(?:%s{%d,}%s){3}%s{%d}" % (_DIGIT, _NARROWEST, _BREAK, _DIGIT, _NARROWEST)
_LINE = re.compile(rb"(?:[A-Za-z0-9+/_-]++|%s)++" % _ESCAPE)
_NEXT_LINE = re.compile(rb"%s(%s{%d,%d}+)(?!%s)" % (_BREAK, _DIGIT, _NARROWEST // 2, _WIDEST, _DIGIT))
_LAST_LINE = re.compile(rb"""%s(%s{1,%d}+%s)(?=["'<)\\\n&]|\Z)""" % (_BREAK, _DIGIT, _WIDEST, _PADDING))
_PADDED = re.compile(_PADDING)
_BREAKS = re.compile(_BREAK)
_ESCAPES = re.compile(_ESCAPE)
_CLASSES = tuple(letters.encode() for letters in (string.ascii_uppercase, string.ascii_lowercase, string.digits))
_PRINTABLE = string.printable.encode() + bytes(range(128, 256))
_PICTURE_TYPE = re.compile(rb"data:image/[\w.+;=-]{1,80}\Z")
# Where a reader sees an embedded picture as part of the text.
_DOCUMENTS = (".md", ".markdown", ".mdx", ".rmd", ".qmd", ".rst", ".adoc", ".svg", ".ipynb")


@dataclass(frozen=True)
class LeftOut:
    runs: int = 0
    characters: int = 0
    pictures: int = 0

    def __add__(self, other: "LeftOut") -> "LeftOut":
        return LeftOut(self.runs + other.runs, self.characters + other.characters, self.pictures + other.pictures)

    @property
    def message(self) -> str:
        what = worded("{n} block{s} of base64 {were} left out", self.runs)
        return f"{what}: {self.characters:,} characters" + f", {counted(self.pictures, 'picture')}" * bool(
            self.pictures
        )

    def is_loss(self, name: str) -> bool:
        return bool(self.pictures) and name.lower().endswith(_DOCUMENTS)


class _Run(NamedTuple):
    start: int
    end: int
    is_picture: bool


def without_base64(text: bytes, before: bytes = b"", after: bytes = b"") -> tuple[bytes, LeftOut]:
    """`before` and `after` are the text around a window. A run is counted in the window where it begins."""
    before = before[-_MARGIN_BYTES:]
    whole = b"".join((before, text, after[:_MARGIN_BYTES])) if before or after else text
    pieces, at, left_out = [], 0, LeftOut()
    for run in _runs(whole):
        start, end = max(run.start - len(before), 0), min(run.end - len(before), len(text))
        if start < end:
            is_new = run.start >= len(before)
            note = b"[%s left out]" % (b"base64 picture" if run.is_picture else b"base64")
            pieces += [text[at:start], note * is_new, b"\n" * text.count(b"\n", start, end)]
            at, left_out = end, left_out + LeftOut(is_new, end - start, is_new and run.is_picture)
    return b"".join([*pieces, text[at:]]) if pieces else text, left_out


@cache
def _candidates() -> Any:
    """RE2 passes over ordinary text many times faster than `re`, which would count from every letter."""
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.max_mem = 32 << 20
    return re2.compile(b"|".join((_ANNOUNCED, _LONG_LINE, _FOUR_LINES)), options)


def _runs(text: bytes) -> Iterator[_Run]:
    at = 0
    while candidate := _candidates().search(text, at):
        start, is_announced = candidate.start(), text.startswith(_ANNOUNCED, candidate.start())
        is_picture = is_announced and bool(_PICTURE_TYPE.search(text, max(start - 100, 0), start))
        if is_announced:
            start = candidate.end()
            start = gap.end() if (gap := _BREAKS.match(text, start)) else start
        elif text[start - 1 : start + 1] == b"\\n":
            start += 1
        end, is_wrapped = _end(text, start)
        sample = text[start : min(end, start + _SAMPLE_BYTES)]
        if is_announced and end - start >= _SHORTEST_DATA:
            yield _Run(start, end, is_picture)
        elif end - start >= _SHORTEST_RUN and _is_base64(
            sample, text[max(start, end - _SAMPLE_BYTES) : end], is_wrapped
        ):
            yield _Run(start, end, sample.startswith((b"iVBORw0KGg", b"/9j/", b"R0lGOD")))
        # What only looked like a run is passed over as a whole, so that no text is gone through twice.
        at = max(end, start)


def _end(text: bytes, start: int) -> tuple[int, bool]:
    """Where the run that begins here ends, and whether it is wrapped: in lines of one width, but for the last."""
    if not (first := _LINE.match(text, start)):
        return start, False
    end = first.end()
    second = _NEXT_LINE.match(text, end) if end - start <= _WIDEST else None
    if second:
        width = len(_ESCAPES.sub(b"/", second[1]))
        end = _match_end(_lines_of(width), text, end)
        last = _LAST_LINE.match(text, end)
        if last and _is_last_line(_ESCAPES.sub(b"/", last[1]), width):
            end = last.end()
    return _match_end(_PADDED, text, end), bool(second)


def _match_end(pattern: re.Pattern[bytes], text: bytes, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


@cache
def _lines_of(width: int) -> re.Pattern[bytes]:
    return re.compile(rb"(?:%s(?:[A-Za-z0-9+/]{%d}|%s{%d})(?!%s))*+" % (_BREAK, width, _DIGIT, width, _DIGIT))


def _is_last_line(line: bytes, width: int) -> bool:
    """A word or a number on the next line is not."""
    is_word = line.isdigit() or (line.isalpha() and (line[1:].islower() or (line.isupper() and b"AAA" not in line)))
    return len(line) <= width and not is_word


def _is_base64(head: bytes, tail: bytes, is_wrapped: bool) -> bool:
    """Hex, DNA, proteins, paths and names lack its even mix of capitals, small letters and digits."""
    # Zero bytes, of which some files are mostly made, are `A`.
    digits = _BREAKS.sub(b"", head + tail).translate(None, b"A")
    capitals, small, numbers = (len(digits) - len(digits.translate(None, letters)) for letters in _CLASSES)
    if min(capitals / 20, small / 15, numbers / 2) < len(digits) / 100 or len(set(digits)) < 24:
        return False
    # A list of random names, one to a line, has neither of its two signs, and does not decode to text.
    return not is_wrapped or b"+" in digits or b"/" in digits or _decodes_to_text(head)


def _decodes_to_text(run: bytes) -> bool:
    digits = _BREAKS.sub(b"", run)[: _SHORTEST_RUN // 2]
    try:
        return not binascii.a2b_base64(digits).translate(None, _PRINTABLE + b"\0")
    except binascii.Error:
        return False
