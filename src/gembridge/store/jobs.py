"""Jobs, and the lease that gives each one a single live owner."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from sqlalchemy import bindparam, delete, func, select, update

from gembridge.errors import GembridgeError
from gembridge.store import people
from gembridge.store.database import Transaction
from gembridge.store.schema import job_specs, jobs

State: TypeAlias = Literal["running", "done", "partial", "failed", "cancelled", "interrupted"]
_PRIVATE = "private:"


@dataclass(frozen=True, kw_only=True)
class JobRow:
    id: str
    kind: str
    title: str
    source: str
    fingerprint: str
    resumable: bool
    state: State
    run: str
    owner: str | None
    lease_until: float
    size: int
    created_at: float
    updated_at: float
    progress: str | None = None
    outcome: str | None = None
    planned_requests: int = 0
    planned_usd: float = 0

    @property
    def is_private(self) -> bool:
        return self.fingerprint.startswith(_PRIVATE)


def marked_private(fingerprint: str, is_private: bool) -> str:
    """A private job is never the same as one that is not, and whoever may read its row can tell which it is."""
    return _PRIVATE + fingerprint if is_private else fingerprint


class JobStopped(GembridgeError):
    def __init__(self) -> None:
        super().__init__("cancelled", "The job was cancelled, or another process took it over.", "Ask again.")


_BY_ID = jobs.c.id == bindparam("job_id")
_OWNED = _BY_ID & (jobs.c.owner == bindparam("held_by"))
_GET = select(jobs).where(_BY_ID)
_GOING_ON = _OWNED & (jobs.c.run == bindparam("own_run")) & (jobs.c.state == "running")
_MAY_GO_ON = select(jobs.c.id).where(_GOING_ON)
_AMEND = update(jobs).where(_BY_ID)
_AMEND_OWNED = update(jobs).where(_OWNED).returning(jobs.c.state)
_FINISH = update(jobs).where(_GOING_ON).values(size=jobs.c.size + bindparam("added"), owner=None, lease_until=0)
_LIVE = select(func.count()).where(
    jobs.c.state == "running", (jobs.c.lease_until > bindparam("now")) | (jobs.c.updated_at > bindparam("since"))
)


def get(tx: Transaction, job_id: str) -> JobRow | None:
    row = tx.execute(_GET, job_id=job_id).first()
    return JobRow(**row._asdict()) if row else None


def newest(tx: Transaction, count: int | None, *, only_resumable: bool = False) -> list[JobRow]:
    query = select(*(column for column in jobs.c if column.name != "outcome"))
    query = query.where(jobs.c.id.startswith(people.prefix(), autoescape=True))
    query = query.where(jobs.c.resumable) if only_resumable else query
    return [JobRow(**row._asdict()) for row in tx.execute(query.order_by(jobs.c.created_at.desc()).limit(count))]


def with_planned_requests(tx: Transaction) -> list[JobRow]:
    """Everyone's running jobs that were promised quota."""
    query = select(jobs).where(jobs.c.state == "running", jobs.c.planned_requests > 0)
    return [JobRow(**row._asdict()) for row in tx.execute(query)]


def count_live(tx: Transaction, queued_within: float) -> int:
    """Running jobs that have an owner, or have not waited long for one."""
    count: int = tx.execute(_LIVE, now=tx.now, since=tx.now - queued_within).scalar_one()
    return count


def put(tx: Transaction, row: JobRow, spec: str) -> None:
    tx.put(jobs, vars(row))
    if row.resumable:
        tx.put(job_specs, {"id": row.id, "spec": spec})


def get_spec(tx: Transaction, job_id: str) -> str:
    spec: str = tx.execute(select(job_specs.c.spec).where(job_specs.c.id == job_id)).scalar_one()
    return spec


def remove(tx: Transaction, job_id: str) -> None:
    """For one that has no spec, and holds nothing."""
    tx.execute(delete(jobs).where(jobs.c.id == job_id))


def drop_spec(tx: Transaction, job_id: str) -> None:
    """A job that is done is never run again, and its plan names every file."""
    size = select(func.length(job_specs.c.spec)).where(job_specs.c.id == job_id).scalar_subquery()
    tx.execute(update(jobs).where(jobs.c.id == job_id).values(size=jobs.c.size - func.coalesce(size, 0)))
    tx.execute(delete(job_specs).where(job_specs.c.id == job_id))


def amend(tx: Transaction, job_id: str, **columns: Any) -> None:
    tx.execute(_AMEND, job_id=job_id, updated_at=tx.now, **columns)


def amend_owned(tx: Transaction, job_id: str, held_by: str, **columns: Any) -> State | None:
    """The job's state, or None if it has another owner now and was not changed."""
    return tx.execute(_AMEND_OWNED, job_id=job_id, held_by=held_by, **columns).scalar()


def finish(tx: Transaction, job_id: str, run: str, owner: str, state: State, outcome: str) -> bool:
    ended = {"state": state, "outcome": outcome, "added": len(outcome), "updated_at": tx.now}
    return tx.execute(_FINISH, job_id=job_id, own_run=run, held_by=owner, **ended).rowcount == 1


def may_go_on(tx: Transaction, job_id: str, run: str, owner: str) -> bool:
    """Asked inside each reservation, so that a cancelled job or a replaced owner sends nothing more."""
    return tx.execute(_MAY_GO_ON, job_id=job_id, own_run=run, held_by=owner).first() is not None
