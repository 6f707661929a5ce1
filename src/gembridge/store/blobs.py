"""Bytes kept under their SHA-256: snapshots of input, and uploads. These functions block; call them in a thread."""

import hashlib
import io
from collections.abc import Iterable
from typing import BinaryIO

from sqlalchemy import bindparam, delete, select, update

from gembridge.errors import GembridgeError
from gembridge.store.database import Store, Transaction
from gembridge.store.schema import blob_holders, blob_pieces, blobs

# Each piece is its own transaction, so that a large blob never keeps the ledger waiting.
PIECE_BYTES = 2 << 20

_TOUCH = update(blobs).where(blobs.c.digest == bindparam("wanted")).returning(blobs.c.complete)
_SIZE = select(blobs.c.size).where(blobs.c.digest == bindparam("digest"), blobs.c.complete)
_PIECE = select(blob_pieces.c.data).where(
    blob_pieces.c.digest == bindparam("digest"), blob_pieces.c.number == bindparam("number")
)
_RELEASE = delete(blob_holders).where(blob_holders.c.holder == bindparam("holder"))


def put(store: Store, data: bytes) -> str:
    return put_file(store, io.BytesIO(data))


def put_file(store: Store, file: BinaryIO) -> str:
    file.seek(0)
    hashed = hashlib.sha256()
    while piece := file.read(PIECE_BYTES):
        hashed.update(piece)
    digest, size = hashed.hexdigest(), file.tell()
    file.seek(0)
    for number, start in enumerate(range(0, size or 1, PIECE_BYTES)):
        with store.transaction(write=True) as tx:
            if tx.execute(_TOUCH, wanted=digest, used_at=tx.now).scalar():
                break
            tx.put(blob_pieces, {"digest": digest, "number": number, "data": file.read(PIECE_BYTES)}, replace=False)
            complete = start + PIECE_BYTES >= size
            tx.put(blobs, {"digest": digest, "size": size, "complete": complete, "used_at": tx.now})
    return digest


def get(store: Store, digest: str) -> bytes:
    buffer = io.BytesIO()
    copy_to(store, digest, buffer)
    return buffer.getvalue()


def copy_to(store: Store, digest: str, file: BinaryIO) -> None:
    with store.transaction(write=False) as tx:
        size = tx.execute(_SIZE, digest=digest).scalar()
        if size is None:
            raise GembridgeError(
                "snapshot_gone",
                "The saved copy of this input has been pruned.",
                "Ask again with the same input; finished chunks are cached.",
            )
        for number in range(-(-size // PIECE_BYTES)):
            file.write(tx.execute(_PIECE, digest=digest, number=number).scalar_one())


def hold(tx: Transaction, holder: str, digests: Iterable[str]) -> None:
    """Keep blobs from being pruned."""
    tx.put(blob_holders, *({"holder": holder, "digest": digest} for digest in set(digests)), replace=False)


def release(tx: Transaction, holder: str) -> None:
    tx.execute(_RELEASE, holder=holder)
