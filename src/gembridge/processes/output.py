"""What a child wrote."""

import io
from collections.abc import Iterator
from typing import IO

_PIECE_BYTES = 1 << 20


class CapturedOutput:
    """Up to a limit: the start and the end, which is where a log explains itself. Given a `file`, it is kept there."""

    def __init__(self, max_bytes: int, file: IO[bytes] | None = None) -> None:
        self._file = file or io.BytesIO()
        # The second half is a ring.
        self._head, self._ring = max_bytes // 2, max_bytes - max_bytes // 2
        self._written = 0
        # Why the file could not take it all.
        self.failure: OSError | None = None

    @property
    def kept(self) -> int:
        return min(self._written, self._head + self._ring)

    @property
    def dropped(self) -> int:
        return self._written - self.kept

    def add(self, data: bytes) -> None:
        try:
            while data and not self.failure:
                at = self._file.seek(self._place_of(self._written))
                count = self._file.write(data[: self._head + self._ring - at])
                self._written, data = self._written + count, data[count:]
        except OSError as error:
            self.failure = error

    def pieces(self) -> Iterator[bytes]:
        yield from self._between(0, min(self._head, self._written))
        if self.dropped:
            yield f"\n[... {self.dropped:,} bytes left out ...]\n".encode()
        yield from self._between(self._head + self.dropped, self._written)

    def ending(self, size: int) -> bytes:
        return b"".join(
            self._between(max(self._written - size, self.dropped and self._head + self.dropped), self._written)
        )

    @property
    def data(self) -> bytes:
        return b"".join(self.pieces())

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    def _place_of(self, offset: int) -> int:
        return offset if offset < self._head else self._head + (offset - self._head) % self._ring

    def _between(self, start: int, end: int) -> Iterator[bytes]:
        while start < end:
            self._file.seek(self._place_of(start))
            yield (piece := self._file.read(min(end - start, _PIECE_BYTES)))
            start += len(piece)
