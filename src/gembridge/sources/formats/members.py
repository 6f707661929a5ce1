"""The members of a ZIP or tar file. Each is read in place, so no name in an archive ever reaches the file system."""

import copy
import io
import re
import stat
import struct
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, BinaryIO, cast

from gembridge.sources.formats.compression import CUT_SHORT, DAMAGED, BrokenStream, unpacked
from gembridge.sources.formats.text import PIECE
from gembridge.sources.unreadable import APPLE_OFFICE, binary, damaged

_BROKEN = (zipfile.BadZipFile, tarfile.TarError, zlib.error, struct.error, EOFError, OSError, ValueError)
_BROKEN_HEADER = (*_BROKEN, NotImplementedError, OverflowError, RecursionError, IndexError)
# `zipfile` would unpack these with no bound on its memory, if at all.
_ZIP_METHODS = {zipfile.ZIP_BZIP2: "bzip2", zipfile.ZIP_LZMA: "xz", 93: "zstd", 95: "xz"}
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_LARGEST_ZIP_DIRECTORY = 32 << 20
_LARGEST_TAR_HEADER = 1 << 15
_MANY_DIGITS = re.compile(rb"(?<!\d)\d{256}")
_LINK = "link, pipe or device in an archive"


@dataclass(frozen=True)
class Member:
    # Untrusted.
    name: str
    size: int
    # Gives its content from the start, and raises `BrokenStream` where that ends early.
    pieces: Callable[[], Iterator[bytes]]
    modified: float = 0
    # Why it will not be opened, and whether that loses content.
    problem: str | None = None
    lost: bool = False
    # It takes less room in the archive than its size.
    is_packed: bool = False


class _Guarded:
    """Both libraries read a header of any size into memory."""

    def __init__(self, file: BinaryIO, most: int) -> None:
        self._file = file
        self._most = most

    def read(self, size: int = -1) -> bytes:
        if size > self._most:
            raise OverflowError
        return self._file.read(size if size >= 0 else self._most)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def seekable(self) -> bool:
        return True


class _TarHeaders(_Guarded):
    def read(self, size: int = -1) -> bytes:
        # Before Python 3.11.10, `tarfile` takes quadratic time over a run of digits in an extended header.
        if len(data := super().read(size)) > tarfile.BLOCKSIZE and _MANY_DIGITS.search(data):
            raise OverflowError
        return data


def zip_members(file: BinaryIO) -> list[Member] | None:
    """None for an office document or a book, which are ZIP files too."""
    guarded = _Guarded(file, _LARGEST_ZIP_DIRECTORY)
    try:
        archive = zipfile.ZipFile(cast(BinaryIO, guarded))
    except _BROKEN_HEADER as error:
        raise damaged("document or ZIP file") from error
    names = {name.lower() for name in archive.namelist()}
    if "[content_types].xml" in names or "mimetype" in names:
        return None
    if "index/document.iwa" in names:
        raise binary(APPLE_OFFICE)
    return [_zip_member(archive, info) for info in archive.infolist() if not info.filename.endswith(("/", "\\"))]


def _zip_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Member:
    name, problem = info.filename, None
    if not info.flag_bits & _UTF8_NAME:
        # The `zip` of macOS and older ones write UTF-8 without saying so.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    if stat.S_ISLNK(info.external_attr >> 16):
        problem = _LINK
    elif info.flag_bits & _ENCRYPTED:
        problem = "encrypted: unpack it with its password, and name it"
    elif info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, *_ZIP_METHODS):
        problem = "compressed by an uncommon method: unpack it, and name it"
    modified = time.mktime((*info.date_time, 0, 0, 0))
    pieces = partial(_zip_pieces, archive, info)
    return Member(name, info.file_size, pieces, modified, problem, problem not in (None, _LINK), is_packed=True)


def _zip_pieces(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    # The sum is checked here, since `zipfile` would drop the last piece along with raising.
    unchecked = copy.copy(info)
    del unchecked.CRC
    if method := _ZIP_METHODS.get(info.compress_type):
        unchecked.compress_type, unchecked.file_size = zipfile.ZIP_STORED, info.compress_size
    checksum, left = 0, info.file_size
    try:
        with archive.open(unchecked) as part:
            start = _lzma_header(part, info) if info.compress_type == zipfile.ZIP_LZMA else b""
            for piece in unpacked(part, method, start) if method else iter(partial(part.read, PIECE), b""):
                checksum, left = zlib.crc32(piece, checksum), left - len(piece)
                if left < 0:
                    raise BrokenStream(DAMAGED)
                yield piece
    except _BROKEN_HEADER as error:
        raise BrokenStream(DAMAGED) from error
    if checksum != info.CRC:
        raise BrokenStream(DAMAGED)


def _lzma_header(part: IO[bytes], info: zipfile.ZipInfo) -> bytes:
    """ZIP's own, rewritten as that of a .lzma file. A flag says that the stream marks its end."""
    return part.read(9)[4:] + (b"\xff" * 8 if info.flag_bits & 0x2 else info.file_size.to_bytes(8, "little"))


class Tar:
    """Iterate once, and then read `problem`."""

    def __init__(self, file: BinaryIO, check_cancelled: Callable[[], None]) -> None:
        self._file = file
        self._check_cancelled = check_cancelled
        # Why the list of members ended early.
        self.problem: str | None = None

    def __iter__(self) -> Iterator[Member]:
        size, guarded, end = self._file.seek(0, io.SEEK_END), _TarHeaders(self._file, _LARGEST_TAR_HEADER), 0
        self._file.seek(0)
        with suppress(*_BROKEN_HEADER), tarfile.open(fileobj=cast(BinaryIO, guarded), mode="r:") as archive:
            # A negative size would lead back to the same header for ever.
            while (info := archive.next()) and info.size >= 0 and archive.offset > end:
                self._check_cancelled()
                end = archive.offset
                # Or every header would be kept, folders' too.
                cast(Any, archive).members.clear()
                info.pax_headers = {}
                if not info.isdir():
                    pieces, problem = partial(self._pieces, info), None if info.isreg() else _LINK
                    yield Member(info.name, info.size, pieces, info.mtime, problem, is_packed=info.issparse())
        # `tarfile` takes a damaged header for the end, which is marked by zeros.
        self._file.seek(min(end, size))
        ending = self._file.read(tarfile.BLOCKSIZE)
        if ending != bytes(tarfile.BLOCKSIZE):
            self.problem = CUT_SHORT if len(ending) < tarfile.BLOCKSIZE else DAMAGED

    def _pieces(self, info: tarfile.TarInfo) -> Iterator[bytes]:
        """Read here, since `tarfile` gives nothing of a piece that is cut short."""
        stored, done = info.offset_data, 0
        runs = cast("list[tuple[int, int]] | None", info.sparse) or [(0, info.size)]
        for start, length in [*(run for run in runs if run[1]), (info.size, 0)]:
            if not done <= start <= start + length <= info.size:
                raise BrokenStream(DAMAGED)
            yield from (bytes(min(PIECE, start - at)) for at in range(done, start, PIECE))
            done = start + length
            while length:
                self._file.seek(stored)
                if not (piece := self._file.read(min(PIECE, length))):
                    raise BrokenStream(CUT_SHORT)
                stored, length = stored + len(piece), length - len(piece)
                yield piece
