"""How much a small document unpacks to, which says more of the time that it takes than its size does."""

import io
import re
import zipfile
import zlib
from contextlib import suppress

_PDF_STREAM = re.compile(rb"(?<!end)stream\r?\n")
_ENOUGH_BYTES = 4 << 20
# With its layout, a page is as much work as this many bytes of its content.
_PAGE_BYTES = 1 << 13
_PDF_PAGE = re.compile(rb"/Type\s*/Page\b")


def unpacked_size(data: bytes) -> int:
    """Roughly, and for a PDF no further than some megabytes."""
    if data.startswith(b"PK"):
        # Its reader says what is wrong with a damaged one.
        with suppress(Exception), zipfile.ZipFile(io.BytesIO(data)) as package:
            return sum(part.file_size for part in package.infolist())
    size = len(data) + _PAGE_BYTES * len(_PDF_PAGE.findall(data))
    for stream in _PDF_STREAM.finditer(data):
        with suppress(zlib.error):
            content = zlib.decompressobj().decompress(memoryview(data)[stream.end() :], _ENOUGH_BYTES)
            size += len(content) + _PAGE_BYTES * len(_PDF_PAGE.findall(content))
        if size > _ENOUGH_BYTES:
            break
    return size
