"""An upload as the store holds it: read and screened, so that no secret is kept with it. These functions block.

It is a signature and then, gzipped, a line with the error that reading gave, if any, and a bundle's documents.
"""

import gzip
import io
import json
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO, cast

from gembridge.corpus.documents import relabelled
from gembridge.errors import UsageError
from gembridge.intake import bundle
from gembridge.sources.documents import Document, Skipped
from gembridge.sources.read import ReadPolicy, Stream, list_inputs, read
from gembridge.sources.workers import Workers

_SIGNATURE = b"\0gembridge screened upload 1\n"


def write(file: BinaryIO, content: bundle.Bundle | UsageError) -> None:
    """A file that cannot be read is refused when it is used, as any other input is."""
    error = [content.code, content.message, content.fix, content.details] if isinstance(content, UsageError) else None
    file.write(_SIGNATURE)
    with gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=1, mtime=0) as packed:
        packed.write(json.dumps(error).encode() + b"\n")
        packed.writelines(() if isinstance(content, UsageError) else content.pieces())


def documents(filename: str, upload: Stream, policy: ReadPolicy, workers: Workers) -> Iterator[Document | Skipped]:
    with upload.open() as file:
        if file.read(len(_SIGNATURE)) != _SIGNATURE:
            # It was stored as it came, by an earlier version.
            file.seek(0)
            yield from read([replace(upload, open=lambda: file, documents=None)], policy)
            return
        with gzip.GzipFile(fileobj=file, mode="rb") as packed:
            if error := json.loads(packed.readline()):
                raise UsageError(*error[:3], **error[3])
            # It may now have another label, if two inputs have the same name.
            [own] = list_inputs([Stream(filename, "", io.BytesIO, 0)], policy).inputs
            own_label = own.path if isinstance(own, Skipped) else own.label
            for item in bundle.read_documents(cast(BinaryIO, packed), policy, workers):
                item = relabelled(item, own_label, upload.label)
                yield item if isinstance(item, Skipped) else replace(item, origin=upload.origin)
                del item
