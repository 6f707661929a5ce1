"""Sums of what requests cost."""

from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import ColumnElement, bindparam, case, func, select, true

from gembridge.progress import Usd
from gembridge.store import owners
from gembridge.store.database import Transaction
from gembridge.store.schema import calls, jobs


class Billing(StrEnum):
    """What `calls.usd` is. A free request has neither."""

    EXACT = auto()
    # The most that a request in flight can cost. It stays if its process dies.
    RESERVED = auto()
    # The same, for one that ended with no word of what it used.
    AT_MOST = auto()
    UNKNOWN = auto()


@dataclass(frozen=True, kw_only=True)
class Bill:
    """Of the requests that were not free."""

    requests: int
    tokens_in: int
    tokens_cached: int
    tokens_out: int
    tokens_thinking: int
    usd: Usd
    usd_is_upper_bound: bool


def _count(*billings: Billing) -> ColumnElement[Any]:
    return func.count(case((calls.c.billing.in_([one.value for one in billings]), 1)))


_TOKENS = (calls.c.tokens_in, calls.c.tokens_cached, calls.c.tokens_out, calls.c.tokens_thinking)
_SUMS = (
    func.count(),
    *map(func.sum, (*_TOKENS, calls.c.usd)),
    _count(Billing.UNKNOWN),
    _count(Billing.RESERVED, Billing.AT_MOST),
)
_BILLED = calls.c.billing.is_not(None)
# Built once, since every answer asks.
_OF_JOB = select(*_SUMS).where(_BILLED, calls.c.request_id == bindparam("request_id"))
_OF_RUN = _OF_JOB.where(calls.c.run == bindparam("run"))


def of_job(tx: Transaction, request_id: str, run: str | None = None) -> Bill:
    """Of one run, or of all."""
    return _bill(*tx.execute(_OF_JOB if run is None else _OF_RUN, request_id=request_id, run=run).one())


def since(tx: Transaction, start: float, person: str | None) -> Bill:
    """Everyone's, if `person` is None."""
    return _bill(*tx.execute(select(*_SUMS).where(_BILLED, _of(person, start))).one())


def by_model(tx: Transaction, start: float, end: float, person: str | None) -> dict[str, Bill]:
    query = select(calls.c.model, *_SUMS).where(_BILLED, _of(person, start), calls.c.ts < end)
    return {model: _bill(*sums) for model, *sums in tx.execute(query.group_by(calls.c.model).order_by(calls.c.model))}


def has_charged(tx: Transaction, model: str) -> bool:
    return tx.execute(select(calls.c.id).where(calls.c.model == model, calls.c.usd > 0).limit(1)).first() is not None


def committed(tx: Transaction, start: float, person: str | None) -> tuple[float, float]:
    """The dollars that are spent for good, and those reserved by requests that a live process will settle."""
    total = tx.execute(select(func.sum(calls.c.usd)).where(_of(person, start))).scalar() or 0
    is_running = (jobs.c.id == calls.c.request_id) & (jobs.c.run == calls.c.run) & (jobs.c.state == "running")
    query = select(calls.c.usd, jobs.c.owner).join_from(
        calls, jobs, is_running & (jobs.c.lease_until > tx.lease_horizon)
    )
    rows = tx.execute(query.where(calls.c.billing == Billing.RESERVED.value, _of(person, start)))
    in_flight = sum(usd for usd, owner in rows if owner and not owners.has_died(owner))
    return total - in_flight, in_flight


def _of(person: str | None, start: float) -> ColumnElement[bool]:
    return (calls.c.ts >= start) & (true() if person is None else calls.c.person == person)


def _bill(requests: int, *sums: Any) -> Bill:
    tokens_in, cached, tokens_out, thinking, usd, unknown, bounded = sums
    return Bill(
        requests=requests,
        tokens_in=int(tokens_in or 0),
        tokens_cached=int(cached or 0),
        tokens_out=int(tokens_out or 0),
        tokens_thinking=int(thinking or 0),
        usd="unknown" if unknown else round(usd, 9) if requests else None,
        usd_is_upper_bound=bool(bounded and not unknown),
    )
