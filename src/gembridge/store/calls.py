"""The record of every request sent."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, bindparam, delete, func, insert, select, true, update

from gembridge.errors import JsonObject
from gembridge.progress import Usd
from gembridge.store import people, spending
from gembridge.store.database import Transaction
from gembridge.store.schema import calls
from gembridge.store.spending import Billing

# The kinds that count against quota; `count` and `upload` are free.
PAID_KINDS = ("single", "chunk", "consolidate", "agent")
FAILED = ("quota", "http4xx", "http5xx", "network")

_INSERT = insert(calls).returning(calls.c.id)
_UPDATE = update(calls).where(calls.c.id == bindparam("call_id"))
_USED_QUOTA = (calls.c.kind != "count") & (calls.c.kind != "upload") & (calls.c.clears_at > 0)
_OF_JOB = calls.c.request_id == bindparam("request_id")
_SPENT = select(func.count()).where(_USED_QUOTA, _OF_JOB, calls.c.run == bindparam("run"))
_COST = select(func.count(), *map(func.sum, (calls.c.tokens_in, calls.c.tokens_out))).where(_USED_QUOTA)
_COST_OF_JOB = _COST.where(_OF_JOB)
_COST_OF_PERSON = _COST.where(calls.c.person == bindparam("person"), calls.c.ts >= bindparam("since"))


@dataclass(frozen=True, kw_only=True)
class Purpose:
    """Who makes a request, and what it carries."""

    request_id: str
    run: str = ""
    step: str = ""
    source: str
    kind: str
    bytes: int = 0
    files: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CallRecord:
    id: int
    ts: float
    request_id: str
    source: str
    kind: str
    key_id: str
    model: str
    status: str
    http_status: int | None
    tokens_in: int
    tokens_out: int | None
    quota_error: str | None
    retry_after_s: float | None
    latency_ms: int | None
    overflow_tier: str | None
    bytes: int
    files: tuple[str, ...]
    person: str = people.OWNERS_NAME
    tokens_cached: int | None = None
    tokens_thinking: int | None = None
    usd: Usd = None
    usd_is_upper_bound: bool = False

    def to_json(self, *, with_files: bool) -> JsonObject:
        row = {**vars(self), "ts_iso": datetime.fromtimestamp(self.ts, UTC).isoformat(timespec="seconds")}
        return row if with_files else {name: value for name, value in row.items() if name != "files"}


@dataclass(frozen=True)
class Cost:
    requests: int
    tokens_in: int
    tokens_out: int
    usd: Usd
    usd_is_upper_bound: bool


@dataclass(frozen=True, kw_only=True)
class CallFilter:
    n: int = 20
    model: str | None = None
    status: str | None = None
    source: str | None = None
    request_id: str | None = None
    person: str | None = None
    only_with_files: bool = False


def add(tx: Transaction, purpose: Purpose, **columns: Any) -> int:
    row = {**vars(purpose), "files": json.dumps(purpose.files), "ts": tx.now, **columns}
    row["person"] = people.person_of(purpose.request_id)
    call_id: int = tx.execute(_INSERT, **row).scalar_one()
    return call_id


def amend(tx: Transaction, call_id: int, **columns: Any) -> None:
    tx.execute(_UPDATE, call_id=call_id, **columns)


def remove(tx: Transaction, call_id: int) -> None:
    tx.execute(delete(calls).where(calls.c.id == call_id))


def spent(tx: Transaction, request_id: str, run: str) -> int:
    """The requests of one run of a job that used quota."""
    count: int = tx.execute(_SPENT, request_id=request_id, run=run).scalar_one()
    return count


def cost_of(tx: Transaction, request_id: str) -> Cost:
    """Of all the runs of a job."""
    return _cost(spending.of_job(tx, request_id), *tx.execute(_COST_OF_JOB, request_id=request_id).one())


def cost_by(tx: Transaction, person: str, since: float) -> Cost:
    return _cost(spending.since(tx, since, person), *tx.execute(_COST_OF_PERSON, person=person, since=since).one())


def failures_by_model(tx: Transaction, since: float) -> dict[str, int]:
    query = select(calls.c.model, func.count()).where(calls.c.ts > since, calls.c.status.in_(FAILED))
    return dict(tx.execute(query.group_by(calls.c.model)).all())


def typical_seconds(tx: Transaction, model: str | None = None) -> float | None:
    """The median time of the latest answered chunks: of another provider's model, or else of any of Gemini's."""
    query = select(calls.c.latency_ms).where(calls.c.status == "ok", calls.c.kind.in_(("single", "chunk")))
    query = query.where(calls.c.model == model if model else ~calls.c.model.contains("/"))
    recent = sorted(tx.execute(query.order_by(calls.c.id.desc()).limit(9)).scalars())
    return recent[len(recent) // 2] / 1000 if recent else None


def count_by_status(tx: Transaction, since: float) -> dict[str, int]:
    query = select(calls.c.status, func.count()).where(calls.c.ts >= since, calls.c.kind.in_(PAID_KINDS))
    return dict(tx.execute(query.where(_visible()).group_by(calls.c.status)).all())


def newest(tx: Transaction, wanted: CallFilter) -> list[CallRecord]:
    query = select(calls).where(_visible()).order_by(calls.c.id.desc()).limit(wanted.n)
    for name in ("model", "status", "source"):
        if value := getattr(wanted, name):
            query = query.where(calls.c[name] == value)
    if wanted.request_id:
        stored = people.own(wanted.request_id)
        query = query.where((calls.c.request_id == stored) | (calls.c.request_id + ":" + calls.c.step == stored))
    if wanted.person:
        query = query.where(calls.c.person == (people.OWNER if wanted.person == people.OWNERS_NAME else wanted.person))
    if wanted.only_with_files:
        query = query.where(calls.c.files != "[]")
    return [_to_call(row._asdict()) for row in tx.execute(query)]


def _visible() -> ColumnElement[bool]:
    """The owner sees everyone's."""
    return calls.c.person == people.current() if people.current() else true()


def _cost(bill: spending.Bill, requests: int, tokens_in: int | None, tokens_out: int | None) -> Cost:
    return Cost(requests, int(tokens_in or 0), int(tokens_out or 0), bill.usd, bill.usd_is_upper_bound)


def _to_call(row: JsonObject) -> CallRecord:
    row["files"] = tuple(json.loads(row["files"]))
    row["request_id"] = people.shown(row["request_id"]) + (f":{row['step']}" if row["step"] else "")
    row["person"] = row["person"] or people.OWNERS_NAME
    row["usd"] = "unknown" if row["billing"] == Billing.UNKNOWN else row["usd"]
    row["usd_is_upper_bound"] = row["billing"] in (Billing.RESERVED, Billing.AT_MOST)
    return CallRecord(**{name: row[name] for name in CallRecord.__dataclass_fields__})
