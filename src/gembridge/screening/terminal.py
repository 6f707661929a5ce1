"""Text as a terminal would show it. A colour code inside a name or a key would hide it from every rule."""

import io
import re
from array import array
from bisect import bisect_left, bisect_right

from gembridge.screening.spans import Span, blocks

_BLOCK_BYTES = 1 << 18
_UNSEEN = b"\0\a\x0e\x0f\x7f"
# The cursor moves on, or NUL separates names. In UTF-16 that was read as bytes, NUL follows every letter.
_GAP = re.compile(rb"\x1b\[\d{0,4}C|\0(?<=[^\0]{2}\0)(?=[^\0]{2})")
_CODE = re.compile(
    rb"""\x1b(?: \[ [0-?]*+ [ -/]*+ [@-~]                    # colours and cursor movements
               | [\]PX^_] [^\a\x1b\n]*+ (?:\a|\x1b\\)        # titles, links and pictures
               | [()*+\#%][0-~] | [0-9=>A-Z\\c] )?""",
    re.VERBOSE,
)
_BACKSPACES = re.compile(rb"(\x08+)")
# Codes as JSON, a string literal, rsyslog or `cat -v` writes them out, and characters of no width.
# `re` skips quickly only if every alternative begins with a fixed byte.
_WRITTEN_ESCAPES = (rb"\\\\?(?:u001[bB]|x1[bB]|033|e)", b"#033", rb"\^\[", rb"\xe2\x90\x9b")
_NO_WIDTH = (rb"\xe2\x80[\x8b-\x8f]", rb"\xe2\x81\xa0", rb"\xef\xbb\xbf", rb"\xc2\xad", rb"\xc2\x9b[0-9;]{0,40}[mK]")
WRITTEN_CODES = b"|".join((*(escape + rb"(?:\[[0-9;]{0,40}[mK]|\(B)" for escape in _WRITTEN_ESCAPES), *_NO_WIDTH))


def as_shown(text: bytes) -> bytes:
    """No line end is added or removed."""
    if not text or not any(byte in text for byte in b"\x1b\x08" + _UNSEEN):
        return text
    shown = io.BytesIO()
    for start, end in blocks(text, 0, len(text), _BLOCK_BYTES):
        block = _CODE.sub(b"", _GAP.sub(b" ", text[start:end])).translate(None, _UNSEEN)
        shown.write(_overtyped(block) if b"\x08" in block else block)
    return shown.getvalue()


def _overtyped(text: bytes) -> bytearray:
    """A manual page makes a letter bold by typing it, a backspace, and the letter again."""
    first, *pieces = _BACKSPACES.split(text)
    shown = bytearray(first)
    for backspaces, following in zip(pieces[::2], pieces[1::2], strict=True):
        for _ in backspaces:
            # The bytes of one character, and never a line end.
            while shown and shown[-1] != 10 and shown.pop() & 0xC0 == 0x80:
                pass
        shown += following
    return shown


class WithoutWrittenCodes:
    """A copy to search in. The text itself keeps such codes, since in source code they have a meaning."""

    def __init__(self, text: bytes) -> None:
        copy, view, done = io.BytesIO(), memoryview(text), 0
        # For each code, its place in the copy, and the bytes left out up to its end.
        self._places, self._left_out = array("q"), array("q", [0])
        for code in re.finditer(WRITTEN_CODES, text):
            copy.write(view[done : code.start()])
            done = code.end()
            self._places.append(copy.tell())
            self._left_out.append(done - copy.tell())
        copy.write(view[done:])
        self.text = copy.getvalue()

    def original(self, span: Span) -> Span:
        start, end = span
        before_start, before_end = bisect_right(self._places, start), bisect_left(self._places, end)
        return start + self._left_out[before_start], end + self._left_out[before_end]
