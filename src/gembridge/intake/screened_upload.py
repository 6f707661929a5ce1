"""An upload as the store holds it: read and screened, so that no secret is kept with it. These functions block.

It is a signature and then, gzipped, a line with the error that reading gave, if any, and a bundle's documents.
"""

import gzip
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, cast

from gembridge.errors import UsageError
from gembridge.intake import bundle
from gembridge.sources.documents import Document, Skipped
from gembridge.sources.read import ReadPolicy, Stream, read

_SIGNATURE = b"\0gembridge screened upload 1\n"


def write(file: BinaryIO, upload: Stream, policy: ReadPolicy) -> None:
    """A file that cannot be read is refused when it is used, as any other input is."""
    try:
        _write(file, None, read([upload], policy))
    except UsageError as error:
        _write(file, [error.code, error.message, error.fix, error.details], iter(()))


def _write(file: BinaryIO, error: list[object] | None, items: Iterator[Document | Skipped]) -> None:
    file.seek(0)
    file.truncate()
    file.write(_SIGNATURE)
    with gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=1, mtime=0) as packed:
        packed.write(json.dumps(error).encode() + b"\n")
        bundle.write_documents(cast(BinaryIO, packed), items)


def documents(upload: Stream, policy: ReadPolicy) -> Iterator[Document | Skipped]:
    with upload.open() as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            # It was stored as it came, by an earlier version.
            file.seek(0)
            yield from read([replace(upload, open=lambda: file, documents=None)], policy)
            return
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            if error := json.loads(packed.readline()):
                raise UsageError(*error[:3], **error[3])
            for item in bundle.read_documents(cast(BinaryIO, packed), policy):
                if isinstance(item, Skipped):
                    yield item
                else:
                    # An archive's member keeps its own part of the label.
                    member = item.label.split("/")[upload.label.count("/") + 1 :]
                    yield replace(item, label="/".join([upload.label, *member]), origin=upload.origin)
                del item
