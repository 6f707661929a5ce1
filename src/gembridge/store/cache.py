"""Answers by content, the claims that make two askers pay once, and remembered cuts."""

from collections.abc import Sequence

from sqlalchemy import bindparam, delete, select

from gembridge.store.database import Transaction
from gembridge.store.owners import has_died
from gembridge.store.people import own, shown
from gembridge.store.schema import answers, claims, cuts, jobs

_FRESH = (answers.c.created_at > bindparam("since")) | (answers.c.job_id == bindparam("job_id"))
_GOOD_ENOUGH = answers.c.tier <= bindparam("tier")
_GET = (
    select(answers.c.body)
    .where((answers.c.key == bindparam("key")) | (answers.c.key == bindparam("own_key")), _GOOD_ENOUGH, _FRESH)
    .order_by(answers.c.key, answers.c.tier)
    .limit(1)
)
_PRESENT = select(answers.c.key).where(
    answers.c.key.in_(bindparam("keys", expanding=True)), _GOOD_ENOUGH, answers.c.created_at > bindparam("since")
)
_CLAIMANT = (
    select(claims.c.owner)
    .join(jobs, (jobs.c.id == claims.c.job_id) & (jobs.c.owner == claims.c.owner))
    .where(claims.c.key == bindparam("key"), jobs.c.lease_until > bindparam("horizon"))
)
_UNCLAIM = delete(claims).where(claims.c.key == bindparam("key"), claims.c.owner == bindparam("owner"))
_CUTS = select(cuts.c.body).where(cuts.c.key == bindparam("key"))


def get(tx: Transaction, key: str, own_key: str, *, tier: int, max_age: float, job_id: str) -> str | None:
    """The best answer of `tier` or stronger. A job's own answers do not age."""
    keys = {"key": own(key), "own_key": own(own_key)}
    return tx.execute(_GET, **keys, tier=tier, since=tx.now - max_age, job_id=job_id).scalar()


def present(tx: Transaction, keys: Sequence[str], *, tier: int, max_age: float) -> set[str]:
    batches = ([own(key) for key in keys[start : start + 500]] for start in range(0, len(keys), 500))
    since = tx.now - max_age
    return {
        shown(key) for batch in batches for key in tx.execute(_PRESENT, keys=batch, tier=tier, since=since).scalars()
    }


def put(tx: Transaction, key: str, body: str, *, tier: int, job_id: str) -> None:
    tx.put(
        answers,
        {"key": own(key), "tier": tier, "body": body, "size": len(body), "job_id": job_id, "created_at": tx.now},
    )


def forget(tx: Transaction, key: str) -> None:
    tx.execute(delete(answers).where(answers.c.key == own(key)))


def forget_run(tx: Transaction, job_id: str, run: str) -> None:
    """Drop what was kept for one run alone, under keys that end in its name."""
    tx.execute(delete(answers).where(answers.c.job_id == job_id, answers.c.key.endswith(f":{run}")))


def claim(tx: Transaction, key: str, job_id: str, owner: str) -> bool:
    """False while a live job holds the claim."""
    claimant = tx.execute(_CLAIMANT, key=own(key), horizon=tx.lease_horizon).scalar()
    if claimant and not has_died(claimant):
        return False
    tx.put(claims, {"key": own(key), "job_id": job_id, "owner": owner})
    return True


def unclaim(tx: Transaction, key: str, owner: str) -> None:
    tx.execute(_UNCLAIM, key=own(key), owner=owner)


def get_cuts(tx: Transaction, key: str) -> str | None:
    return tx.execute(_CUTS, key=own(key)).scalar()


def put_cuts(tx: Transaction, key: str, body: str) -> None:
    tx.put(cuts, {"key": own(key), "body": body, "updated_at": tx.now})
