"""What each job was asked, and of what. A question whose job runs at a gateway is recorded on both machines."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, insert, select, update

from gembridge.store.database import Transaction
from gembridge.store.people import own, shown
from gembridge.store.schema import jobs, questions

# Of a digest. A repository has thousands, and this much tells them apart.
_KEPT_BYTES = 6


@dataclass(frozen=True)
class Digests:
    """A compact set of SHA-256 digests."""

    beginnings: frozenset[bytes]

    @classmethod
    def of(cls, digests: Iterable[str]) -> "Digests":
        return cls(frozenset(bytes.fromhex(digest)[:_KEPT_BYTES] for digest in digests))

    @classmethod
    def unpacked(cls, *packed: bytes) -> "Digests":
        joined = b"".join(packed)
        return cls(frozenset(joined[at : at + _KEPT_BYTES] for at in range(0, len(joined), _KEPT_BYTES)))

    def __contains__(self, digest: object) -> bool:
        try:
            return bytes.fromhex(str(digest)[: 2 * _KEPT_BYTES]) in self.beginnings
        except ValueError:
            return False


@dataclass(frozen=True)
class Asked:
    """A question that can be followed up."""

    job_id: str
    task: str
    digests: bytes
    session_id: str
    folder: str
    inputs: str


def add(tx: Transaction, job_id: str, task: str, paths: Sequence[str], digests: Digests) -> None:
    """`digests` name all that is stored for it by content. A repeat that joined the job changes nothing."""
    job_id, packed = own(job_id), b"".join(sorted(digests.beginnings))
    row = {"job_id": job_id, "created_at": tx.now, "task": task, "paths": json.dumps(paths), "digests": packed}
    if not tx.execute(select(questions.c.job_id).where(questions.c.job_id == job_id)).first():
        grown = update(jobs).where(jobs.c.id == job_id).values(size=jobs.c.size + len(task) + len(packed))
        tx.execute(insert(questions), **row, is_forwarded=not tx.execute(grown).rowcount)


def add_to_session(tx: Transaction, job_id: str, session_id: str, folder: str, inputs: str) -> None:
    values = {"session_id": own(session_id), "folder": folder, "inputs": inputs}
    tx.execute(
        update(questions).where(questions.c.job_id == own(job_id), questions.c.session_id.is_(None)).values(values)
    )


def session(tx: Transaction, name: str) -> list[Asked]:
    """Oldest first. The id of any job in a session names that session too."""
    name = own(name)
    of_job = tx.execute(select(questions.c.session_id).where(questions.c.job_id == name)).scalar()
    return _asked(tx, questions.c.session_id == name) or (
        _asked(tx, questions.c.session_id == of_job) if of_job else []
    )


def last_session_in(tx: Transaction, folder: str) -> str | None:
    query = select(questions.c.session_id).where(questions.c.folder == folder)
    return tx.execute(query.order_by(questions.c.created_at.desc()).limit(1)).scalar()


def described(tx: Transaction, job_id: str) -> tuple[str, list[str]] | None:
    """Its task and its paths."""
    row = tx.execute(select(questions.c.task, questions.c.paths).where(questions.c.job_id == own(job_id))).first()
    return (row.task, json.loads(row.paths)) if row else None


def digests_only_of(tx: Transaction, job_id: str) -> Digests:
    """Those that no other question names."""

    def of(which: ColumnElement[bool]) -> frozenset[bytes]:
        return Digests.unpacked(*tx.execute(select(questions.c.digests).where(which)).scalars()).beginnings

    return Digests(of(questions.c.job_id == job_id) - of(questions.c.job_id != job_id))


def _asked(tx: Transaction, which: ColumnElement[bool]) -> list[Asked]:
    query = select(*(questions.c[name] for name in Asked.__dataclass_fields__)).where(which)
    found = (Asked(*row) for row in tx.execute(query.order_by(questions.c.created_at)))
    return [replace(one, job_id=shown(one.job_id), session_id=shown(one.session_id)) for one in found]
