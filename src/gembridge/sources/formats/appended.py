"""A log that two programs wrote to, one of them in UTF-16, as Windows PowerShell's `>>` does."""

import codecs
import re
from collections.abc import Iterable, Iterator

WIDE = "utf-16-le"
# ASCII, a line end after a letter of any alphabet, or a byte-order mark that begins a line.
_WIDE_LETTERS = re.compile(rb"(?:[\t-~]\0){6}|[^\0][\0-\6]\n\0(?!\0\0)|[\3-\6].\0\n|\n\xff\xfe")
# Three NULs after a line end are padding, and not the rest of a wide one.
_LINE = re.compile(rb"[^\n]*+\n(?:\0(?!\0\0))?|[^\n]++")
_NARROW_START = re.compile(rb"[^\0\n]{2,}+(?:\n(?!\0)|\n\0\0\0)|[\t -~]{24}")
_NARROW_LINES = re.compile(rb"(?:^|(?<=\n\0))(?:[^\0\n]*+(?:\n(?!\0)|\Z))++")
# East Asian UTF-16 can have many printable bytes in a row, but hardly ever these.
_WORDS = re.compile(rb"\r\n|[a-z]{2} \w\w|[A-Z]{2} \w\w|\d\d \w\w|\w{2}[:=] ?\w{2}.{12}")
_LONGEST_LINE = 1 << 20


def turns_wide(head: bytes) -> bool:
    """Whether it begins with a line of single bytes, and goes on in UTF-16."""
    return b"\0" in head and bool(
        (start := _NARROW_START.match(head)) and _is_narrow(start[0].rstrip(b"\0")) and _WIDE_LETTERS.search(head)
    )


class Unmixer:
    """Turns the lines that are in the other encoding into the file's own. Read `is_mixed` afterwards."""

    def __init__(self, encoding: str) -> None:
        self._is_wide = encoding.startswith("utf-16")
        self._encoding = encoding.removesuffix("-sig")
        self.is_mixed = False

    def pieces(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        held = b""
        for piece in pieces:
            held += piece
            # The three bytes after a line feed tell whose it is.
            end = held.rfind(b"\n", 0, -3) + 1
            end += bool(end) and held[end] == 0 and held[end : end + 3] != b"\0\0\0"
            if end or len(held) > _LONGEST_LINE:
                yield self._lines(held[:end]) if end else held
                held = held[end:] if end else b""
        yield self._lines(held)

    def _lines(self, block: bytes) -> bytes:
        if self._is_wide:
            is_plain = block.count(b"\n") == block.count(b"\n\0") and block.endswith(b"\0")
            return block if is_plain else _NARROW_LINES.sub(self._widened, block)
        if b"\0" not in block or not (self.is_mixed or _WIDE_LETTERS.search(block)):
            return block
        self.is_mixed = True
        return b"".join(map(self._narrowed, _LINE.findall(block)))

    def _widened(self, lines: re.Match[bytes]) -> bytes:
        if not (_WORDS.search(lines[0]) and _is_narrow(lines[0])):
            return lines[0]
        self.is_mixed = True
        return lines[0].decode("utf-8-sig", "replace").encode(WIDE)

    def _narrowed(self, line: bytes) -> bytes:
        if len(line) % 2 or b"\0" not in line[1::2] or b"\0\0\0" in line or line.endswith(b"\n"):
            return line
        return line.removeprefix(codecs.BOM_UTF16_LE).decode(WIDE, "replace").encode(self._encoding, "replace")


def _is_narrow(lines: bytes) -> bool:
    text = "".join(lines.decode("utf-8-sig", "replace").replace("\x1b", "").split())
    return text.count("\ufffd") + sum(not character.isprintable() for character in text) <= len(text) / 16
