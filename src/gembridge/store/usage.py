"""What the ledger knows: use by day and by minute, holds, and the limits and token densities that it has learned."""

from dataclasses import dataclass
from typing import TypeAlias

from sqlalchemy import bindparam, case, delete, func, select, update

from gembridge.store.database import Transaction
from gembridge.store.schema import calls, daily_use, densities, holds, learned_limits

# A project and a model: what a quota is counted for.
Pool: TypeAlias = tuple[str, str]


@dataclass(frozen=True)
class DayUse:
    requests: int = 0
    # Whether the pool's latest request was answered.
    answering: bool = False
    # Until then, other requests wait to see how the pool's first one fares.
    trial_until: float = 0


@dataclass(frozen=True)
class MinuteUse:
    requests: int = 0
    tokens: int = 0


@dataclass(frozen=True, kw_only=True)
class Hold:
    """Keeps a key, a project, a model or a pool out of use for a time. An empty field stands for all."""

    key_id: str = ""
    project: str = ""
    model: str = ""
    kind: str
    until: float
    reason: str
    # The configured limits when the hold was made. Once the user changes those, the hold no longer applies.
    limits_signature: str = ""


@dataclass(frozen=True)
class LearnedLimit:
    project: str
    model: str
    name: str
    value: int
    limits_signature: str


@dataclass(frozen=True)
class Usage:
    today: dict[Pool, DayUse]
    minute: dict[Pool, MinuteUse]
    holds: list[Hold]
    learned: list[LearnedLimit]


_IN_WINDOW = calls.c.clears_at > bindparam("now")
_TODAY = select(daily_use).where(daily_use.c.day == bindparam("day"))
_MINUTE = (
    select(calls.c.project, calls.c.model, func.count(), func.sum(calls.c.tokens_in))
    .where(_IN_WINDOW)
    .group_by(calls.c.project, calls.c.model)
)
_WINDOW = (
    select(calls.c.clears_at, calls.c.tokens_in)
    .where(_IN_WINDOW, calls.c.project == bindparam("project"), calls.c.model == bindparam("model"))
    .order_by(calls.c.clears_at)
)
_HOLDS = select(holds).where(holds.c.until > bindparam("now"))
_LATEST = select(func.max(calls.c.ts))
_LEARNED = select(learned_limits)
_DENSITIES = select(densities)
_END_TRIAL = (
    update(daily_use)
    .where(
        daily_use.c.day == bindparam("on_day"),
        daily_use.c.project == bindparam("in_project"),
        daily_use.c.model == bindparam("for_model"),
    )
    .values(requests=daily_use.c.requests - bindparam("refund"), trial_until=0)
)


def load(tx: Transaction, day: str) -> Usage:
    return Usage(
        today={
            (row.project, row.model): DayUse(row.requests, row.answering, row.trial_until)
            for row in tx.execute(_TODAY, day=day)
        },
        minute={
            (project, model): MinuteUse(requests, int(tokens))
            for project, model, requests, tokens in tx.execute(_MINUTE, now=tx.now)
        },
        holds=[Hold(**row._asdict()) for row in tx.execute(_HOLDS, now=tx.now)],
        learned=[LearnedLimit(*row) for row in tx.execute(_LEARNED)],
    )


def window(tx: Transaction, pool: Pool) -> list[tuple[float, int]]:
    """When each call that still counts leaves the minute, with its tokens, soonest first."""
    return [(at, tokens) for at, tokens in tx.execute(_WINDOW, now=tx.now, project=pool[0], model=pool[1])]


def follow_clock_back(tx: Transaction, *, except_holds_of: str) -> None:
    """If the clock was set back, take the latest call to have been just now. Or a minute's limit would last hours."""
    if (ahead := (tx.execute(_LATEST).scalar() or 0) - tx.now) < 1:
        return
    c, counts = calls.c, calls.c.clears_at > 0
    moved = {"ts": c.ts - ahead, "clears_at": case((counts, c.clears_at - ahead), else_=0)}
    tx.execute(update(calls).where((c.ts > tx.now) | (c.clears_at > tx.now)).values(moved))
    tx.execute(update(holds).where(holds.c.kind != except_holds_of).values(until=holds.c.until - ahead))
    tx.execute(update(daily_use).where(daily_use.c.trial_until > 0).values(trial_until=0))


def set_day(tx: Transaction, day: str, pool: Pool, use: DayUse) -> None:
    tx.put(daily_use, {"day": day, "project": pool[0], "model": pool[1], **vars(use)})


def settle_day(tx: Transaction, day: str, pool: Pool, *, answering: bool, refund: bool) -> None:
    tx.execute(_END_TRIAL, on_day=day, in_project=pool[0], for_model=pool[1], refund=int(refund), answering=answering)


def add_hold(tx: Transaction, hold: Hold) -> None:
    tx.put(holds, vars(hold))


def lift_holds(tx: Transaction, key_id: str, project: str) -> None:
    """Put a key and its project back in use. Holds on single models stay."""
    tx.execute(delete(holds).where(holds.c.model == "", (holds.c.key_id == key_id) | (holds.c.project == project)))


def learn_limit(tx: Transaction, limit: LearnedLimit) -> None:
    tx.put(learned_limits, vars(limit))


def load_densities(tx: Transaction) -> dict[str, float]:
    return dict(tx.execute(_DENSITIES).all())


def learn_density(tx: Transaction, character_mix: str, ratio: float) -> None:
    tx.put(densities, {"character_mix": character_mix, "ratio": ratio})
