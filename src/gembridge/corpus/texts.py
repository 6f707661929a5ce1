"""Screened texts and cleaned media, each in a file named by the SHA-256 of its content. Everything here blocks.

A file holds a zstd frame for each block of whole lines, so that any block can be read alone. A skippable frame ends it,
with a row for each block, the number of rows, and a checksum of the file. Its mtime is when it was last used.
"""

import hashlib
import os
import secrets
import struct
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self
from zlib import crc32

from gembridge.compression import zstd
from gembridge.errors import GembridgeError, snapshot_gone
from gembridge.models.tokens import Tally
from gembridge.screening.windows import runs_of_lines
from gembridge.sources.workers import IN_THIS_THREAD, Workers
from gembridge.store.owners import process_tag

BLOCK_BYTES = 1 << 16
# Only a longer line than this is split between blocks.
_MOST_BLOCK_BYTES = 1 << 20
_BLOCKS_A_TASK = 16
# Starting another process takes longer than packing this many.
_BLOCKS_PACKED_HERE = 80
DRAFT = "draft-"
# Where the block ends in the text and in the file, its line ends, and its tally.
_ROW = struct.Struct(f"<QQI{len(Tally._fields)}I")
_COUNT = struct.Struct("<I")
_SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18"
# The CRC-32 of any bytes that end in their own.
_SOUND = 0x2144DF1C
_OPTIONS: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: 1,
}


@dataclass(frozen=True, slots=True)
class Stored:
    """A document's content, as the corpus holds it."""

    digest: str
    size: int
    # The number of its last line.
    lines: int
    # Empty for media.
    tally: Tally

    def __len__(self) -> int:
        return self.size


class Span(NamedTuple):
    """Bytes of a stored text."""

    digest: str
    start: int
    end: int


class Block(NamedTuple):
    start: int
    end: int
    # The line at `start`, from 1.
    line: int
    tally: Tally


class _Packed(NamedTuple):
    frame: bytes
    size: int
    line_ends: int
    tally: Tally


@dataclass(frozen=True)
class Texts:
    folder: str
    # In the name of each file that is still being written.
    writer: str = ""

    def for_one_reading(self) -> Self:
        return type(self)(self.folder, f"{process_tag()}.{secrets.token_hex(4)}")

    def remove_drafts(self) -> None:
        """Those that a killed worker has left."""
        for draft in Path(self.folder).glob(f"{DRAFT}{self.writer}-*"):
            draft.unlink(missing_ok=True)

    def put(self, data: bytes, *, is_text: bool = True) -> Stored:
        step = _BLOCKS_A_TASK * BLOCK_BYTES
        return self.write((data[start : start + step] for start in range(0, len(data), step)), is_text=is_text)

    def write(self, pieces: Iterable[bytes], workers: Workers = IN_THIS_THREAD, *, is_text: bool = True) -> Stored:
        """Nothing is left if `pieces` raises."""
        hashed, rows, size, total = hashlib.sha256(), bytearray(), 0, Tally()
        line_ends, ends_line, checksum, written = 0, False, 0, 0
        draft = f"{self.folder}{os.sep}{DRAFT}{self.writer or process_tag() + '.'}-{secrets.token_hex(6)}"

        def blocks() -> Iterator[bytes]:
            nonlocal ends_line
            for block in runs_of_lines(pieces, BLOCK_BYTES, _MOST_BLOCK_BYTES):
                hashed.update(block)
                ends_line = block.endswith(b"\n")
                yield block

        with self._writing():
            file = open(draft, "xb", BLOCK_BYTES, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
        try:
            for packed in _packed(blocks(), workers, is_text):
                with self._writing():
                    written += file.write(packed.frame)
                checksum = crc32(packed.frame, checksum)
                size, line_ends, total = size + packed.size, line_ends + packed.line_ends, total.plus(packed.tally)
                rows += _ROW.pack(size, written, packed.line_ends, *packed.tally)
            with self._writing():
                table = rows + _COUNT.pack(len(rows) // _ROW.size)
                ending = _SKIPPABLE_FRAME + _COUNT.pack(len(table) + _COUNT.size) + table
                file.write(ending + _COUNT.pack(crc32(ending, checksum)))
                file.close()
                self._publish(draft, digest := hashed.hexdigest())
        except BaseException:
            with suppress(OSError):
                file.close()
            Path(draft).unlink(missing_ok=True)
            raise
        return Stored(digest, size, line_ends + (not ends_line), total)

    def touch(self, digest: str) -> bool:
        """Note that a text is in use. False if it is not here, or is damaged."""
        try:
            os.utime(path := self._path(digest))
            return checksum_of(path) == _SOUND
        except FileNotFoundError:
            return False

    def read(self, digest: str, start: int = 0, end: int | None = None) -> bytes:
        return b"".join(self.pieces(digest, start, end))

    def join(self, spans: Sequence[Span]) -> bytes:
        return b"".join([piece for span in spans for piece in self.pieces(*span)])

    def pieces(self, digest: str, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """A block at a time. The range may reach beyond the text."""
        with self._opened(digest) as table:
            first = bisect_right(range(table.count), start, key=lambda number: table.row(number)[0]) if start > 0 else 0
            at, frame_start, *_ = table.row(first - 1) if first else (0, 0)
            for number in range(first, table.count):
                if end is not None and at >= end:
                    return
                block_end, frame_end, *_ = table.row(number)
                block = zstd.decompress(table.bytes_at(frame_start, frame_end - frame_start))
                if len(block) != block_end - at:
                    raise ValueError("a block of the wrong size")
                yield block[max(start - at, 0) : None if end is None else end - at]
                at, frame_start = block_end, frame_end

    def describe(self, digest: str) -> Stored:
        *earlier, last = self.blocks(digest)
        lines = last.line + self.read(digest, last.start, last.end - 1).count(b"\n")
        return Stored(digest, last.end, lines, reduce(Tally.plus, (block.tally for block in earlier), last.tally))

    def blocks(self, digest: str) -> list[Block]:
        blocks, start, line = [], 0, 1
        with self._opened(digest) as table:
            for end, _, line_ends, *tally in table.rows():
                blocks.append(Block(start, end, line, Tally._make(tally)))
                start, line = end, line + line_ends
        return blocks

    def start_of_line(self, text: Stored, line: int) -> int:
        """Past the last line, the end of the text."""
        if not 1 < line <= text.lines:
            return 0 if line <= 1 else text.size
        blocks = self.blocks(text.digest)
        # The block that holds the end of the line before.
        block = blocks[bisect_right(blocks, line - 1, key=lambda one: one.line) - 1]
        rest = self.read(text.digest, block.start, block.end).split(b"\n", line - block.line)[-1]
        return block.end - len(rest)

    def _path(self, digest: str) -> str:
        return f"{self.folder}{os.sep}{digest}"

    def _publish(self, draft: str, digest: str) -> None:
        try:
            os.replace(draft, self._path(digest))
        except PermissionError:
            # Windows does not replace a file that is being read.
            if not self.touch(digest):
                raise
            os.unlink(draft)

    @contextmanager
    def _opened(self, digest: str) -> Iterator["_Table"]:
        try:
            with open(self._path(digest), "rb") as file:
                yield _Table(file)
        except FileNotFoundError:
            raise snapshot_gone() from None
        except (zstd.ZstdError, struct.error, ValueError) as damage:
            # With the text gone, its file is read again.
            Path(self._path(digest)).unlink(missing_ok=True)
            raise snapshot_gone() from damage

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """An `OSError` would be blamed on the file that is being read."""
        try:
            yield
        except OSError as error:
            raise no_room(f"Cannot write in {self.folder}: {error.strerror}.") from error


def checksum_of(path: str | Path) -> int:
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        while piece := file.read(BLOCK_BYTES):
            checksum = crc32(piece, checksum)
    return checksum


def no_room(message: str) -> GembridgeError:
    fix = "Free some space on that disk, for example with `gembridge prune --all`, or name less input."
    return GembridgeError("store_full", f"{message} Nothing was sent.", fix)


class _Table:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, os.SEEK_END) - _COUNT.size
        [self.count] = _COUNT.unpack(self.bytes_at(self._size - _COUNT.size, _COUNT.size))
        self._start = self._size - _COUNT.size - self.count * _ROW.size
        if self.bytes_at(self._start - 8, 4) != _SKIPPABLE_FRAME:
            raise ValueError("no table")

    def bytes_at(self, start: int, size: int) -> bytes:
        if not 0 <= start <= start + size <= self._size:
            raise ValueError("outside the file")
        self._file.seek(start)
        return self._file.read(size)

    def row(self, number: int) -> tuple[int, ...]:
        return _ROW.unpack(self.bytes_at(self._start + number * _ROW.size, _ROW.size))

    def rows(self) -> Iterator[tuple[int, ...]]:
        return _ROW.iter_unpack(self.bytes_at(self._start, self.count * _ROW.size))


def _packed(blocks: Iterator[bytes], workers: Workers, is_text: bool) -> Iterator[_Packed]:
    for block in islice(blocks, _BLOCKS_PACKED_HERE):
        yield from _pack([block], is_text)
    under_way: deque[Future[list[_Packed]]] = deque()
    while batch := list(islice(blocks, _BLOCKS_A_TASK)):
        under_way.append(workers.submit(_pack, batch, is_text))
        if len(under_way) > 2 * workers.width:
            yield from workers.result(under_way.popleft())
    for task in under_way:
        yield from workers.result(task)


def _pack(blocks: list[bytes], is_text: bool) -> list[_Packed]:
    return [
        _Packed(
            zstd.compress(block, options=_OPTIONS), len(block), block.count(b"\n"), Tally.of(block if is_text else b"")
        )
        for block in blocks
    ]
