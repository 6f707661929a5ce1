"""Uploads. A row is made when an upload is announced, and gets its blob, once only, when the bytes arrive."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import case, func, select, update

from gembridge.store import blobs, people
from gembridge.store.database import Transaction
from gembridge.store.schema import uploads

# A transfer that began in time may end this long after its ticket has expired, if there is still room for it.
TRANSFER_SECONDS = 3600


@dataclass(frozen=True)
class Upload:
    id: str
    filename: str
    size: int
    # None until the bytes have arrived.
    digest: str | None
    person: str


def add(tx: Transaction, upload_id: str, filename: str, size: int, *, expires_at: float) -> None:
    row = {"id": upload_id, "filename": filename, "size": size, "digest": None, "person": people.current()}
    tx.put(uploads, {**row, "created_at": tx.now, "expires_at": expires_at + TRANSFER_SECONDS})


def find(tx: Transaction, ids: Collection[str]) -> dict[str, Upload]:
    c, wanted = uploads.c, list(ids)
    query = select(c.id, c.filename, c.size, c.digest, c.person).where(c.expires_at > tx.now)
    query = query.where(c.person == people.current()) if people.current() else query
    batches = (wanted[start : start + 500] for start in range(0, len(wanted), 500))
    return {row.id: Upload(*row) for batch in batches for row in tx.execute(query.where(c.id.in_(batch)))}


def fill(tx: Transaction, upload_id: str, digest: str, *, keep_seconds: float) -> bool:
    """False if another transfer came first."""
    unfilled = update(uploads).where(uploads.c.id == upload_id, uploads.c.digest.is_(None))
    if not tx.execute(unfilled.values(digest=digest, expires_at=tx.now + keep_seconds)).rowcount:
        return False
    blobs.hold(tx, f"upload/{upload_id}", [digest])
    return True


def space_taken(tx: Transaction, *, besides: str = "") -> tuple[int, float]:
    """The bytes stored or promised, and the seconds until the first of them lapse."""
    c = uploads.c
    lapses_at = case((c.digest.is_(None), c.expires_at - TRANSFER_SECONDS), else_=c.expires_at)
    size, first = tx.execute(
        select(func.sum(c.size), func.min(lapses_at)).where(lapses_at > tx.now, c.id != besides)
    ).one()
    return int(size or 0), (first or tx.now) - tx.now
