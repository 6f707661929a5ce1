"""Gzip, bzip2, xz and zstd, unpacked as they are read: in flat memory, and as far as a damaged file goes."""

import bz2
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, BinaryIO, Protocol, cast

from gembridge.compression import zstd
from gembridge.sources.formats.kinds import compression_of
from gembridge.sources.formats.text import PIECE
from gembridge.sources.unreadable import Unreadable

_PACKED_PIECE = 1 << 14
# The header says how much memory unpacking takes. `xz -9` asks for 65 MiB, and zstd has a limit of 128 by itself.
_MOST_MEMORY = 160 << 20
CUT_SHORT, DAMAGED = "cut short", "damaged"


class BrokenStream(Exception):
    """The content ends before it should. The message says how."""


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def needs_input(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _Gunzip:
    """`zlib`, with the interface that the other three share."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(zlib.MAX_WBITS | 16)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        piece = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(piece) < max_length
        return piece


_DECOMPRESSORS: dict[str, Callable[[], _Decompressor]] = {
    "gzip": _Gunzip,
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=_MOST_MEMORY),
    "zstd": zstd.ZstdDecompressor,
}


def unpacked(file: IO[bytes], method: str, start: bytes = b"") -> Iterator[bytes]:
    """What `start` and the rest of a file hold. Several streams in a row, as `cat` joins them, are one."""
    decompressor, is_between = _DECOMPRESSORS[method](), False
    for data in chain([start], iter(lambda: file.read(_PACKED_PIECE), b"")):
        while data or not (is_between or decompressor.needs_input):
            if is_between:
                # Tapes and xz pad a stream with zeros.
                if not (data := data.lstrip(b"\0")):
                    break
                decompressor = _DECOMPRESSORS[method]()
            try:
                piece = decompressor.decompress(data, PIECE)
            except (zlib.error, lzma.LZMAError, zstd.ZstdError, OSError) as error:
                needs_memory = "memory" in str(error).lower()
                raise BrokenStream("packed with too large a window" if needs_memory else DAMAGED) from error
            is_between = decompressor.eof
            data = decompressor.unused_data if is_between else b""
            yield piece
    if not is_between:
        raise BrokenStream(CUT_SHORT)


class Unpacked(io.BufferedIOBase):
    """A file whose content comes in pieces. It has no known size, and going back in it starts it again."""

    def __init__(self, pieces: Callable[[], Iterator[bytes]], watch: Callable[[int, int], None]) -> None:
        """`watch` may raise. It is told how far the content has come, and how much of that is new."""
        self._start, self._watch = pieces, watch
        self._pieces: Iterator[bytes] | None = None
        self._held = bytearray()
        self._position = self._furthest = 0
        # Why the content ended early. It is known only once the end has been read.
        self.problem: str | None = None

    @classmethod
    def of(cls, file: BinaryIO, watch: Callable[[int, int], None]) -> "Unpacked":
        """What a compressed file holds."""

        def pieces() -> Iterator[bytes]:
            file.seek(0)
            start = file.read(16)
            return unpacked(file, compression_of(start) or "gzip", start)

        return cls(pieces, watch)

    @property
    def file(self) -> BinaryIO:
        return cast(BinaryIO, self)

    @property
    def damage(self) -> Unreadable:
        """For when nothing could be read of it."""
        return Unreadable("damaged_file", f"it is {self.problem}", "Download it again, or unpack it yourself.")

    def read(self, size: int | None = -1) -> bytes:
        wanted = sys.maxsize if size is None or size < 0 else size
        self._pieces = self._pieces or self._start()
        try:
            while len(self._held) < wanted and (piece := next(self._pieces, None)) is not None:
                self._held += piece
                reached = max(self._position + len(self._held), self._furthest)
                self._watch(reached, reached - self._furthest)
                self._furthest = reached
        except BrokenStream as error:
            self.problem = str(error)
        data = bytes(memoryview(self._held)[:wanted])
        del self._held[:wanted]
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            raise io.UnsupportedOperation("its size is not known")
        if offset < self._position:
            self._pieces, self._held, self._position = None, bytearray(), 0
        while self._position < offset and self.read(min(offset - self._position, PIECE)):
            pass
        return self._position


def without_compression(name: str) -> str:
    """`events.csv` for `events.csv.zst`."""
    stem, dot, suffix = name.rpartition(".")
    return stem if dot and suffix.lower() in ("gz", "bz2", "xz", "zst") else name
