"""Bytes kept under their SHA-256: media, uploads, and in a fleet the texts of jobs. These functions block."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, BinaryIO

from sqlalchemy import Row, bindparam, delete, func, select, update

from gembridge.compression import zstd
from gembridge.errors import snapshot_gone
from gembridge.store.database import Store, Transaction
from gembridge.store.schema import blob_holders, blob_pieces, blobs, jobs

# Each piece is its own transaction, so that a large blob never keeps the ledger waiting.
PIECE_BYTES = 2 << 20

_TOUCH = update(blobs).where(blobs.c.digest == bindparam("wanted")).returning(blobs.c.complete)
_TOUCH_COMPLETE = (
    update(blobs).where(blobs.c.digest.in_(bindparam("wanted", expanding=True)), blobs.c.complete)
).returning(blobs.c.digest)
_COUNT = select(func.count()).where(blob_pieces.c.digest == bindparam("digest"))
_PIECES = (
    select(blobs.c.digest, blobs.c.size, blob_pieces.c.data, blob_pieces.c.compressed)
    .join(blob_pieces, blob_pieces.c.digest == blobs.c.digest)
    .where(blobs.c.complete)
)
_PIECE = _PIECES.where(blobs.c.digest == bindparam("digest"), blob_pieces.c.number == bindparam("number"))
_RELEASE = delete(blob_holders).where(blob_holders.c.holder == bindparam("holder"))


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def put(store: Store, data: bytes) -> str:
    return put_file(store, io.BytesIO(data))


def put_file(store: Store, file: BinaryIO) -> str:
    def piece(start: int, end: int) -> bytes:
        file.seek(start)
        return file.read(end - start)

    size, hashed = file.seek(0, io.SEEK_END), hashlib.sha256()
    for start in range(0, size, PIECE_BYTES):
        hashed.update(piece(start, start + PIECE_BYTES))
    put_pieces(store, hashed.hexdigest(), size, piece)
    return hashed.hexdigest()


def put_pieces(store: Store, digest: str, size: int, piece: Callable[[int, int], bytes]) -> None:
    """`piece` gives the bytes between two offsets."""
    for number in range(_count(size) or 1):
        row = _piece_row(digest, number, piece(number * PIECE_BYTES, (number + 1) * PIECE_BYTES))
        if store.run(partial(_put_piece, size, row), write=True):
            break


def put_small(store: Store, by_digest: Mapping[str, bytes]) -> None:
    """Blobs of one piece each."""
    rows = [_piece_row(digest, 0, data) for digest, data in by_digest.items()]

    def insert(tx: Transaction) -> None:
        tx.put(blob_pieces, *rows, replace=False)
        whole = {"complete": True, "used_at": tx.now}
        tx.put(blobs, *({"digest": digest, "size": len(data), **whole} for digest, data in by_digest.items()))

    store.run(insert, write=True)


def lacking(tx: Transaction, digests: Sequence[str]) -> list[str]:
    """Those that are not here. The others count as used."""
    present: set[str] = set()
    for start in range(0, len(digests), 500):
        present.update(tx.execute(_TOUCH_COMPLETE, wanted=digests[start : start + 500], used_at=tx.now).scalars())
    return [digest for digest in digests if digest not in present]


def get(store: Store, digest: str) -> bytes:
    return b"".join(pieces(store, digest))


def get_small(tx: Transaction, digests: Sequence[str], most_bytes: int) -> dict[str, bytes]:
    """Those that are here, and are no larger than that."""
    rows = tx.execute(_PIECES.where(blobs.c.digest.in_(digests), blobs.c.size <= min(most_bytes, PIECE_BYTES)))
    return {row.digest: _data(row) for row in rows}


def pieces(store: Store, digest: str) -> Iterator[bytes]:
    number, count = 0, 1
    while number < count:
        row = store.run(partial(_get_piece, digest, number), write=False)
        yield _data(row)
        number, count = number + 1, _count(row.size)


def hold(tx: Transaction, holder: str, digests: Iterable[str]) -> None:
    """Keep blobs, and texts in any machine's corpus, from being pruned."""
    tx.put(blob_holders, *({"holder": holder, "digest": digest} for digest in set(digests)), replace=False)


def release(tx: Transaction, holder: str) -> None:
    tx.execute(_RELEASE, holder=holder)


def holdings(tx: Transaction) -> tuple[set[str], set[str], int]:
    """The digests that are held, those of them that a running job holds, and the size of all blobs."""
    held = select(blob_holders.c.digest)
    running = held.join(jobs, jobs.c.id == blob_holders.c.holder).where(jobs.c.state == "running")
    size = tx.execute(select(func.sum(blobs.c.size))).scalar()
    return set(tx.execute(held).scalars()), set(tx.execute(running).scalars()), int(size or 0)


def _count(size: int) -> int:
    return -(-size // PIECE_BYTES)


def _piece_row(digest: str, number: int, data: bytes) -> dict[str, Any]:
    packed = zstd.compress(data, 1)
    # Most media does not shrink.
    compressed = len(packed) < 0.9 * len(data)
    return {"digest": digest, "number": number, "data": packed if compressed else data, "compressed": compressed}


def _data(row: Row[*tuple[Any, ...]]) -> bytes:
    return zstd.decompress(row.data) if row.compressed else bytes(row.data)


def _put_piece(size: int, row: dict[str, Any], tx: Transaction) -> bool:
    """True once the whole blob is there."""
    digest, number = row["digest"], row["number"]
    if tx.execute(_TOUCH, wanted=digest, used_at=tx.now).scalar():
        return True
    tx.put(blob_pieces, row, replace=False)
    # Count the pieces, since `prune --all` may have removed the earlier pieces meanwhile.
    complete: bool = number + 1 >= _count(size) and tx.execute(_COUNT, digest=digest).scalar() == number + 1
    tx.put(blobs, {"digest": digest, "size": size, "complete": complete, "used_at": tx.now})
    return complete


def _get_piece(digest: str, number: int, tx: Transaction) -> Row[*tuple[Any, ...]]:
    row = tx.execute(_PIECE, digest=digest, number=number).first()
    if row is None:
        raise snapshot_gone()
    return row
