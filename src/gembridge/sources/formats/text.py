"""Bytes become UTF-8 with LF line ends. A big text is never held as a str, which can take four bytes a character."""

import codecs
import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO, cast

from gembridge.sources.documents import EncodingDoubt, Landmark, LandmarkKind
from gembridge.sources.formats.appended import WIDE, Unmixer, turns_wide
from gembridge.sources.formats.kinds import HEAD_BYTES, without_bom
from gembridge.sources.formats.line_ends import with_line_feeds
from gembridge.sources.formats.tables import DocumentTables, TableLines, TableRow
from gembridge.sources.unreadable import damaged, unpacks_too_large

PIECE = 1 << 18
# What people save files in. Given all that it knows, chardet takes a German CSV for Mac Turkish, and ASCII for UTF-7.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("gb18030", "big5hkscs", "cp932", "shift_jis_2004", "euc_jis_2004", "cp949", "cp874"),
    *(f"cp{page}" for page in range(1250, 1259)),
    *(f"iso8859-{part}" for part in (1, 2, 5, 7, 15)),
    *("koi8-r", "koi8-u", "cp850", "cp866", "mac-roman"),
)
# chardet tells these by a byte-order mark or by their zero bytes, so no `encoding` overrides them.
_ALWAYS_KEPT = ("utf-8-sig", "utf-16", "utf-32")
# Stands for bytes that did not decode. U+FFFD cannot, since a sound file may hold it.
_UNDECODED = "\udcff"
_MARK_ERRORS = "gembridge.mark"
codecs.register_error(_MARK_ERRORS, lambda error: (_UNDECODED, cast(UnicodeDecodeError, error).end))


@dataclass(frozen=True)
class Attachment:
    """A file inside a text, as in mail. It is read like an archive's member."""

    # Untrusted. Its label is the container's, a slash, and this.
    name: str
    data: bytes = field(repr=False)


@dataclass(frozen=True)
class Extracted:
    """Text that has not been screened yet."""

    text: bytes = field(repr=False)
    landmarks: tuple[Landmark, ...] = ()
    warnings: tuple[str, ...] = ()
    # Warnings too, each about content that is missing from `text`.
    losses: tuple[str, ...] = ()
    doubt: EncodingDoubt | None = None
    tables: tuple[TableLines, ...] = ()


class Lines:
    """Gathers extracted text, and counts its lines for the landmarks."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._text = io.BytesIO()
        self._line = 1
        self._landmarks: list[Landmark] = []
        self._tables = DocumentTables()

    def add(self, line: str | bytes) -> None:
        written = encode(line) if isinstance(line, str) else line
        self._text.write(written)
        self._text.write(b"\n")
        if isinstance(line, TableRow):
            self._tables.add(line.number, line.cells, self._line, self._line)
        self._line += written.count(b"\n") + 1
        if self._text.tell() > self._limit:
            raise unpacks_too_large(self._limit)

    def begin(self, kind: LandmarkKind, name: int | str) -> None:
        self._landmarks.append(Landmark(self._line, kind, name))
        self.add(f"[{kind} {name}]")

    def done(self, *losses: str) -> Extracted:
        only_landmarks = self._line == len(self._landmarks) + 1
        text = b"" if only_landmarks else self._text.getvalue()
        return Extracted(text, tuple(self._landmarks), losses=losses, tables=tuple(self._tables.found))


def raised(before: str, superscript: str) -> str:
    """Ten cubed must not read as 103, nor a price with a note's number as ten times as much."""
    return f"^{superscript}" if before[-1:].isdigit() and not superscript[:1].isalpha() else superscript


@dataclass(frozen=True)
class GivenEncoding:
    """The caller's `encoding`."""

    name: str
    # It was given for a single input. For several, it yields to those that are Unicode or declare their own.
    forced: bool = False

    @property
    def keeps_ascii(self) -> bool:
        return _keeps_ascii(self.name)


def _keeps_ascii(encoding: str) -> bool:
    return b"a+b".decode(encoding, "replace") == "a+b"


def codec_name(name: str) -> str:
    """Python's own name for a text encoding. Raises ValueError for any other name."""
    try:
        codec = codecs.lookup(name).name
        b"text".decode(codec, _MARK_ERRORS)
    except (LookupError, ValueError):
        codec = ""
    if codec in ("", "charmap", "unicode-escape", "raw-unicode-escape"):
        raise ValueError("it names no text encoding; use one such as utf-8, utf-16, cp1252, shift_jis or gb18030")
    return codec


class Decoder:
    """Yields a file's next `size` bytes as UTF-8, a piece at a time. Iterate once, and then read `doubt`."""

    def __init__(self, file: BinaryIO, size: int, given: GivenEncoding | None = None) -> None:
        self._file = file
        # The extra byte tells chardet that the file goes on, and so that the head may end inside a character.
        self._head = file.read(min(size, HEAD_BYTES + 1))
        self._left = size - len(self._head)
        self._encoding, self._guessed = _encoding_of(self._head, given)
        self._is_given = given is not None
        is_wide = (
            self._encoding in ("utf-16", WIDE)
            and b"\0" in self._head
            and not self._head.startswith(codecs.BOM_UTF16_BE)
        )
        self._unmixer = Unmixer(self._encoding) if is_wide or _keeps_ascii(self._encoding) else None
        self._undecoded = 0
        # Counted only as far as the first bytes that did not decode.
        self._line = 1

    @property
    def doubt(self) -> EncodingDoubt | None:
        encoding, guessed = self._encoding, self._guessed
        if self._unmixer and self._unmixer.is_mixed and not self._is_given:
            encoding, guessed = f"{encoding} mixed with {'utf-8' if encoding.startswith('utf-16') else 'utf-16'}", True
        if not (guessed or self._undecoded):
            return None
        return EncodingDoubt(encoding, guessed, self._undecoded, self._line if self._undecoded else 0)

    def __iter__(self) -> Iterator[bytes]:
        return map(self._as_utf8, with_line_feeds(self._characters()))

    def _bytes(self) -> Iterator[bytes]:
        yield self._head
        while data := self._file.read(min(self._left, PIECE)):
            self._left -= len(data)
            yield data

    def _characters(self) -> Iterator[str]:
        characters = codecs.getincrementaldecoder(self._encoding)(_MARK_ERRORS)
        pieces = self._unmixer.pieces(self._bytes()) if self._unmixer else self._bytes()
        try:
            yield characters.decode(next(pieces)).removeprefix("\ufeff")
            yield from map(characters.decode, pieces)
            yield characters.decode(b"", final=True)
        except UnicodeError as error:  # The ISO-2022 codecs raise on an endless escape, whatever the error handler.
            raise damaged(f"{self._encoding} text") from error

    def _as_utf8(self, piece: str) -> bytes:
        if not self._undecoded:
            self._line += piece.partition(_UNDECODED)[0].count("\n")
        self._undecoded += piece.count(_UNDECODED)
        return piece.replace(_UNDECODED, "\ufffd").encode(errors="replace")


def decode(file: BinaryIO, size: int, given: GivenEncoding | None = None) -> Extracted:
    decoder, text = Decoder(file, size, given), io.BytesIO()
    text.writelines(decoder)
    return Extracted(text.getvalue(), doubt=decoder.doubt)


def _encoding_of(head: bytes, given: GivenEncoding | None) -> tuple[str, bool]:
    """The encoding to read a file in, and whether that is a guess."""
    import chardet

    found = chardet.detect(
        head,
        max_bytes=HEAD_BYTES,
        include_encodings=_ENCODINGS,
        prefer_superset=True,
        compat_names=False,
        no_match_encoding=None,
    )
    # chardet names UTF-16 for a log that a second shell only added to in it.
    name = "" if turns_wide(head) else found["encoding"] or ""
    # chardet names a code page for ASCII that holds a form feed or a colour code, or ends in part of a character.
    is_ascii = head[: HEAD_BYTES - 3].isascii() and not name.startswith("utf")
    # It gives another type to HTML, XML, CSS and Python that declare their encoding.
    is_certain = bool(name) and not is_ascii and (name.startswith("utf") or found["mime_type"] != "text/plain")
    if not given:
        return ("utf-8", False) if is_ascii or not name else (name, not is_certain)
    if name.startswith(_ALWAYS_KEPT) or (is_certain and not given.forced):
        return name, False
    if is_ascii and not given.forced and not given.keeps_ascii:
        # Such as a README beside logs in UTF-16.
        return "utf-8", False
    return without_bom(given.name), False


def encode_lines(text: str) -> bytes:
    """A text that a caller gave, with the lines that it would have as a file."""
    pieces = with_line_feeds(text[start : start + PIECE] for start in range(0, len(text), PIECE))
    return b"".join(piece.encode(errors="replace") for piece in pieces)


def encode(text: str) -> bytes:
    """Lone surrogates, which JSON can carry and UTF-8 cannot, are replaced."""
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    encoded = io.BytesIO()
    for start in range(0, len(text), PIECE):
        piece = line_ends.decode(text[start : start + PIECE], final=start + PIECE >= len(text))
        encoded.write(piece.encode(errors="replace"))
    return encoded.getvalue()
