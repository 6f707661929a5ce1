"""The quota as people and agents see it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gembridge.models.destination import UNLIMITED, limits_of
from gembridge.routing import days
from gembridge.routing.ledger import Ledger
from gembridge.routing.shares import Spending, spending
from gembridge.routing.slot_state import SlotState
from gembridge.routing.slots import Routing, Strength, project_of_provider
from gembridge.settings import Settings
from gembridge.settings.config import provider_of
from gembridge.store import calls, people, usage
from gembridge.store import spending as bills
from gembridge.store.database import Transaction

SPENDING_DAYS = 7


@dataclass(frozen=True, kw_only=True)
class QuotaRow:
    key_id: str
    model: str
    overflow_tier: str | None
    rpd_left: int
    rpd_limit: int
    rpm_used: int
    rpm_limit: int
    tpm_used: int
    tpm_limit: int
    rpm_wait_s: float
    tpm_wait_s: float
    cooldown_until: float | None
    wait_s: float
    reason: str | None
    note: str | None
    recommended: bool


@dataclass(frozen=True, kw_only=True)
class ProviderRow:
    """A model of the chain that is not asked through the Gemini API."""

    model: str
    base_url: str
    private: bool
    requests_today: int
    # None unless config.yaml sets a daily limit.
    rpd_left: int | None


@dataclass(frozen=True, kw_only=True)
class SpendingRow(bills.Bill):
    day: str
    model: str


@dataclass(frozen=True, kw_only=True)
class QuotaStatus:
    rows: Sequence[QuotaRow]
    providers: Sequence[ProviderRow]
    recommended_model: str | None
    recommended_key_id: str | None
    why: str
    # None where no daily quota applies.
    reset_eta_pt: str | None
    backend: str
    counters: dict[str, int]
    # Empty unless the gateway has tokens for several people.
    people: Sequence[Spending]
    # The caller's paid requests, newest day first. The owner sees everyone's.
    spending: Sequence[SpendingRow]
    max_daily_usd: float | None


def quota_status(tx: Transaction, ledger: Ledger, settings: Settings) -> QuotaStatus:
    states = ledger.slot_states(tx, Routing(overflow="lite+gemma")) if settings.keys and not settings.vertex else []
    waits = {state.slot: _waits(tx, state) for state in states}
    usable = (s for s in states if s.left_today and s.slot.strength is Strength.CHAIN)
    best = min(usable, key=lambda state: max(waits[state.slot].values()), default=None)
    chain, providers = settings.config.chain, [*_on_vertex(tx, ledger, settings), *_providers(tx, settings)]
    # A job goes to the first provider of the chain that has quota.
    open_ids = {row.model for row in providers if row.rpd_left != 0}
    first = next((one for one in chain if one in open_ids or (best and not provider_of(one))), None)
    best, other = (None, first) if first is None or first in open_ids else (best, None)
    if other:
        why = "The first model of the chain that has quota, if its server answers."
    elif best:
        why = f"The newest model with room soonest; it has {best.left_today} requests left today."
    elif not settings.lacks_key():
        why = "No model of the chain is available until the reset. overflow=lite allows a weaker one."
    else:
        why = "There is no API key. Run `gembridge keys add`, or set GEMINI_API_KEY."
    has_days = states or not providers or any(row.rpd_left is not None for row in providers)
    return QuotaStatus(
        rows=[_row(state, waits[state.slot], recommended=state is best) for state in states],
        providers=providers,
        recommended_model=best.slot.model.id if best else other,
        recommended_key_id=best.slot.key_id if best else None,
        why=why,
        reset_eta_pt=days.iso(days.next_reset(tx.now)) if has_days else None,
        backend=settings.backend,
        counters=calls.count_by_status(tx, days.midnight(tx.now, days_ahead=0)),
        people=spending(tx),
        spending=_spending(tx),
        max_daily_usd=settings.config.max_daily_usd,
    )


def _spending(tx: Transaction) -> list[SpendingRow]:
    rows = []
    for back in range(SPENDING_DAYS):
        start, end = (days.midnight(tx.now, days_ahead=ahead - back) for ahead in (0, 1))
        for model, bill in bills.by_model(tx, start, end, people.current() or None).items():
            rows.append(SpendingRow(day=days.day_of(start), model=model, **vars(bill)))
    return rows


def _on_vertex(tx: Transaction, ledger: Ledger, settings: Settings) -> list[ProviderRow]:
    return [
        ProviderRow(
            model=state.slot.model.id,
            base_url=settings.vertex,
            private=False,
            requests_today=state.today.requests,
            rpd_left=0 if state.hold else None,
        )
        for state in (ledger.slot_states(tx, Routing(vertex=settings.vertex)) if settings.vertex else ())
    ]


def _providers(tx: Transaction, settings: Settings) -> list[ProviderRow]:
    config, rows = settings.config, []
    for model_id in dict.fromkeys(config.chain):
        if name := provider_of(model_id):
            used = usage.load(tx, days.day_of(tx.now)).today.get((project_of_provider(name), model_id), usage.DayUse())
            provider, most = config.providers[name], limits_of(model_id, config).rpd
            left = max(most - used.requests, 0) if most < UNLIMITED else None
            rows.append(
                ProviderRow(
                    model=model_id,
                    base_url=provider.base_url,
                    private=provider.private,
                    requests_today=used.requests,
                    rpd_left=left,
                )
            )
    return rows


def _waits(tx: Transaction, state: SlotState) -> dict[str, float]:
    rpm, tpm = state.minute_waits(1, tx.now, partial(usage.window, tx))
    hold = state.hold or state.cooldown
    rpd = days.next_reset(tx.now) - tx.now if not state.left_today and not state.hold else 0
    return {"rpm": rpm, "tpm": tpm, "cooldown": hold.until - tx.now if hold else 0, "rpd": rpd}


def _row(state: SlotState, waits: dict[str, float], *, recommended: bool) -> QuotaRow:
    slot, hold = state.slot, state.hold or state.cooldown
    reason = max(waits, key=waits.__getitem__)
    return QuotaRow(
        key_id=slot.key_id,
        model=slot.model.id,
        overflow_tier=slot.strength.name.lower() if slot.strength else None,
        rpd_left=state.left_today,
        rpd_limit=state.limits.rpd,
        rpm_used=state.minute.requests,
        rpm_limit=state.limits.rpm,
        tpm_used=state.minute.tokens,
        tpm_limit=state.limits.tpm,
        rpm_wait_s=round(waits["rpm"], 1),
        tpm_wait_s=round(waits["tpm"], 1),
        cooldown_until=round(hold.until, 1) if hold else None,
        wait_s=round(waits[reason], 1),
        reason=reason if waits[reason] else None,
        note=hold.reason if hold else None,
        recommended=recommended,
    )
