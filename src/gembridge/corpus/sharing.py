"""Copy texts between this machine's corpus and the store, through which a job's input reaches other machines."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from gembridge.corpus.texts import Texts
from gembridge.store import blobs
from gembridge.store.database import Store

# Texts up to this size travel many to a transaction.
_SMALL_BYTES = 1 << 16
_AT_ONCE = 100


def share(texts: Texts, store: Store, sizes: Mapping[str, int], check_cancelled: Callable[[], None]) -> None:
    """Only with consent to send them. `sizes` is by digest. It blocks."""
    lacking = store.run(partial(blobs.lacking, digests=list(sizes)), write=True) if sizes else []
    small = [digest for digest in lacking if sizes[digest] <= _SMALL_BYTES]
    for start in range(0, len(small), _AT_ONCE):
        check_cancelled()
        blobs.put_small(store, {digest: texts.read(digest) for digest in small[start : start + _AT_ONCE]})
    for digest in set(lacking).difference(small):

        def piece(start: int, end: int, digest: str = digest) -> bytes:
            check_cancelled()
            return texts.read(digest, start, end)

        blobs.put_pieces(store, digest, sizes[digest], piece)


def fetch(texts: Texts, store: Store, lacking: Sequence[str], check_cancelled: Callable[[], None]) -> None:
    """It blocks."""
    for start in range(0, len(lacking), _AT_ONCE):
        batch = lacking[start : start + _AT_ONCE]
        small = store.run(partial(blobs.get_small, digests=batch, most_bytes=_SMALL_BYTES), write=False)
        for digest in batch:
            check_cancelled()
            texts.write([small[digest]] if digest in small else blobs.pieces(store, digest))
