"""An archive that is itself compressed is copied to a form in which any member can be reached."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, BinaryIO, cast

from gembridge.compression import zstd
from gembridge.sources.formats.compression import Unpacked
from gembridge.sources.formats.text import PIECE

_IN_MEMORY_BYTES = 8 << 20


@contextmanager
def random_access(file: BinaryIO, count: Callable[[int], None] | None) -> Iterator[BinaryIO]:
    """The copy is a private temporary file that has no name, and is about as large as the compressed archive."""
    file.seek(0)
    if not isinstance(file, Unpacked):
        yield file
        return
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        copied = _Frames(spool)
        while piece := file.read(PIECE):
            if count:
                count(len(piece))
            copied.append(piece)
        yield cast(BinaryIO, copied)


class _Frames(io.BufferedIOBase):
    """A file kept as a zstd frame for each `PIECE` of it."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._offsets = [0]
        self._size = self._position = 0
        self._held = (-1, b"")

    def append(self, piece: bytes) -> None:
        self._offsets.append(self._offsets[-1] + self._spool.write(zstd.compress(piece, 1)))
        self._size += len(piece)

    def read(self, size: int | None = -1) -> bytes:
        end, parts = self._size if size is None or size < 0 else min(self._position + size, self._size), []
        while self._position < end:
            number, start = divmod(self._position, PIECE)
            parts.append(self._piece(number)[start : start + end - self._position])
            self._position += len(parts[-1])
        return b"".join(parts)

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := (0, self._position, self._size)[whence] + offset) < 0:
            raise OSError("before the start of the file")
        self._position = position
        return position

    def _piece(self, number: int) -> bytes:
        if self._held[0] != number:
            self._spool.seek(start := self._offsets[number])
            self._held = (number, zstd.decompress(self._spool.read(self._offsets[number + 1] - start)))
        return self._held[1]
