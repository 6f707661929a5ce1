"""Know a file again without opening it, and recall what reading it gave."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from pydantic import Field, TypeAdapter, ValidationError

from gembridge.corpus.documents import Item, relabelled, stored_in
from gembridge.corpus.texts import Stored
from gembridge.sources.documents import MediaDocument, Skipped, TextDocument
from gembridge.sources.inputs import Input
from gembridge.sources.read import Listing, will_be_read
from gembridge.store.corpus_index import FileRow

# File times advance in ticks of up to 10 ms, so a second change within one tick leaves no trace.
TICK_SECONDS = 0.02
# A ctime that is a multiple of this comes from FAT, exFAT or a network share, where it misses changes.
_COARSE_NS = 10_000_000
_PIECE_BYTES = 1 << 20
# The rest of an input's fields say how it is to be read. Lines are taken from the whole text afterwards.
_NOT_HOW = {"label", "origin", "open", "size", "documents", "lines", "aliases"}
_HOW = attrgetter(*sorted({field.name for field in fields(Input)} - _NOT_HOW))

_Tagged: TypeAlias = Annotated[
    tuple[Literal["text"], TextDocument[Stored]]
    | tuple[Literal["media"], MediaDocument[Stored]]
    | tuple[Literal["skipped"], Skipped],
    Field(union_mode="left_to_right"),
]
_TAGS = {TextDocument: "text", MediaDocument: "media", Skipped: "skipped"}


def has_true_ctime(status: os.stat_result) -> bool:
    # On Windows it is the time of creation.
    return sys.platform != "win32" and status.st_ctime_ns % _COARSE_NS != 0


def stamp_of(item: Input, check_cancelled: Callable[[], None]) -> str | None:
    """A value that changes whenever the input does, or None if it must simply be read."""
    if item.path is None:
        return item.digest
    try:
        status = os.stat(item.path)
        if has_true_ctime(status):
            return f"{status.st_size} {status.st_mtime_ns} {status.st_ino} {status.st_ctime_ns}"
        if item.reach != "named" and not will_be_read(item):
            return None
        hashed = hashlib.sha256()
        with item.open() as file:
            while piece := file.read(_PIECE_BYTES):
                check_cancelled()
                hashed.update(piece)
    except OSError:
        return None
    return hashed.hexdigest()


def wait_out_tick(stamps: Sequence[str | None]) -> None:
    """Call it between taking stamps and reading. Then any change that the reading misses gives a new stamp."""
    changed = max((int(stamp.rpartition(" ")[2]) for stamp in stamps if stamp and " " in stamp), default=0)
    if (left := changed / 1e9 + TICK_SECONDS - time.time()) > 0:
        time.sleep(min(left, TICK_SECONDS))


def keys_of(items: Sequence[Input], listing: Listing) -> list[bytes]:
    """Each holds all that decides an input's text, apart from its content."""
    policy = listing.policy
    decided_by = (
        _reader_version(),
        policy.limits,
        policy.screener.enabled,
        sorted(policy.screener.known),
        listing.encoding,
    )
    settings = hashlib.sha256(ascii(decided_by).encode()).hexdigest()
    return [
        hashlib.sha256(ascii((settings, item.label.rpartition("/")[2], _HOW(item))).encode()).digest() for item in items
    ]


def record(key: bytes, stamp: str, item: Input, gave: Sequence[Item]) -> FileRow:
    tagged = [(_TAGS[type(one)], one) for one in gave]
    body = _records().dump_json(tagged, exclude_defaults=True)  # type: ignore[arg-type]
    return FileRow(key, stamp, item.label, body, " ".join(one.digest for one in stored_in(gave)), time.time())


def recall(row: FileRow, item: Input, max_pdf_pages: int) -> list[Item] | None:
    """What the input gave, under its present label. None if it must be read again."""
    try:
        tagged = _records().validate_json(row.body)
    except ValidationError:
        return None
    gave: list[Item] = [one for _, one in tagged]
    parts = (one.pages for one in gave if isinstance(one, MediaDocument) and one.pages)
    if any(last - first >= max_pdf_pages for first, last in parts):
        return None
    return gave if row.label == item.label else [relabelled(one, row.label, item.label) for one in gave]


@cache
def _records() -> TypeAdapter[list[_Tagged]]:
    return TypeAdapter(list[_Tagged])


@cache
def _reader_version() -> str:
    """A digest of the code that reads and screens, so that nobody has to remember to raise a number."""
    package, hashed = Path(__file__).parent.parent, hashlib.sha256()
    for pattern in ("__init__.py", "corpus/texts.py", "models/tokens.py", "screening/**/*.py", "sources/**/*.py"):
        for path in sorted(package.glob(pattern)):
            hashed.update(path.read_bytes())
    return hashed.hexdigest()
