"""The ZIP packages that office documents are, unpacked within a limit."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from typing import IO
from urllib.parse import unquote

from gembridge.sources.unreadable import damaged, encrypted, unpacks_too_large

_ENCRYPTED = 0x1


class Package:
    def __init__(self, data: bytes, limit: int) -> None:
        self.limit = limit
        self._left = limit
        self._zip = zipfile.ZipFile(io.BytesIO(data))
        # Office ignores the case of a part's name, and some Windows programs write backslashes.
        self._parts = {part.filename.replace("\\", "/").lower(): part for part in self._zip.infolist()}

    def __contains__(self, name: str) -> bool:
        return name.lower() in self._parts

    def __iter__(self) -> Iterator[str]:
        return iter(self._parts)

    @property
    def unpacked_size(self) -> int:
        return sum(part.file_size for part in self._parts.values())

    def open(self, name: str) -> IO[bytes]:
        part = self._parts[name.lower()]
        if part.flag_bits & _ENCRYPTED:
            raise encrypted("ZIP file")
        # `zipfile` stops at the stated size, but only with these two methods does it unpack a piece at a time.
        if part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged("document")
        # Counted at each use: a part can be listed many times.
        self._left -= part.file_size
        if self._left < 0:
            raise unpacks_too_large(self.limit)
        return self._zip.open(part)

    def read(self, name: str, most: int | None = None) -> bytes:
        with self.open(name) as part:
            return part.read(self._parts[name.lower()].file_size if most is None else most)


def part_name(source: str, link: str) -> str:
    """Where a link in the part `source` leads."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(source), unquote(link))).lstrip("/")
