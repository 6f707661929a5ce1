"""The ledger: every request is reserved before it is sent, and settled after. Each method is one transaction's work."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Reply
from gembridge.routing import billing, days
from gembridge.routing.billing import Charge, Demand, Settling
from gembridge.routing.caps import Cap, caps_of, no_price
from gembridge.routing.policy import POLICIES, hold_for
from gembridge.routing.shares import share_of
from gembridge.routing.slot_state import Exhausted, Need, Oversize, SlotState, Wait, choose, states_of
from gembridge.routing.slots import Routing, Slot, Strength, slots_for
from gembridge.settings import Settings
from gembridge.settings.keys import ApiKey
from gembridge.store import calls, people, spending, usage
from gembridge.store.calls import Purpose
from gembridge.store.database import Transaction

RECENT_SECONDS = 3600
# The first request to a pool is a trial: others wait for its outcome, so that a bad key or model costs one request.
# From this daily quota on, a wasted request matters less than the wait, so they wait only briefly.
PLENTIFUL_RPD = 1000
BRIEF_TRIAL_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class Reservation:
    call_id: int
    slot: Slot
    day: str
    at: float
    # The same moment by this process's own clock.
    monotonic: float
    tokens: int
    # No other request of ours counted against this pool's minute.
    alone: bool
    # The first request to a pool that has yet to answer.
    is_trial: bool
    # None on a free slot.
    charge: Charge | None = None
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Timing:
    """Seconds after the reservation."""

    sent: float
    ended: float


class Ledger:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._window = settings.config.window_seconds
        # The provider's minute starts when a request arrives, a little after it left here.
        self._transit = max(self._window / 60, 0.1)
        self._trial_seconds = max(self._window / 30, 0.5)
        self.slots = lru_cache(64)(partial(slots_for, settings))

    def slot_states(self, tx: Transaction, routing: Routing, avoiding: Collection[str] = ()) -> list[SlotState]:
        slots = self.slots(routing)
        if routing.route == "optimal" or avoiding:
            failures = calls.failures_by_model(tx, tx.now - RECENT_SECONDS) if routing.route == "optimal" else {}
            slots = sorted(slots, key=lambda s: (s.strength, s.model.id in avoiding, failures.get(s.pool[1], 0)))
        return states_of(slots, usage.load(tx, days.day_of(tx.now)))

    def caps(self, tx: Transaction, routing: Routing, person: str) -> list[Cap]:
        is_paid = any(slot.tariff for slot in self.slots(routing))
        return caps_of(tx, self._settings.config, person) if is_paid else []

    def reserve(
        self,
        tx: Transaction,
        routing: Routing,
        need: Need,
        purpose: Purpose,
        avoiding: Collection[str] = (),
        demand: Demand | None = None,
    ) -> Reservation | Wait | Settling | Oversize | Exhausted:
        usage.follow_clock_back(tx, except_holds_of=FailureKind.DAILY_QUOTA.value)
        if (share := share_of(tx, people.person_of(purpose.request_id))) and not share.left:
            if not (routing.wait_for_reset and share.daily_requests):
                raise share.refusal(1, tx.now)
            return Wait(days.next_reset(tx.now) - tx.now, "the daily reset of your share")
        states = self.slot_states(tx, routing, avoiding)
        demand = demand or Demand(tokens_in=need.at_most, most_tokens_in=need.at_most)
        caps = self.caps(tx, routing, people.person_of(purpose.request_id))
        self._refuse_if_not_free(tx, states[0].slot, people.person_of(purpose.request_id))
        refusals = {s.slot: billing.refusal_at(s.slot, demand, caps, tx.now) for s in states if caps and s.left_today}
        affordable = [state for state in states if not refusals.get(state.slot)]
        chosen = choose(
            affordable, need, tx.now, partial(usage.window, tx), wait_for_minute_limits=routing.wait_for_minute_limits
        )
        if isinstance(chosen, Exhausted) and (refused := [one for one in refusals.values() if one]):
            cheapest = min(refused, key=lambda one: one.details.get("usd_needed", math.inf))
            if routing.wait_for_reset and cheapest.details.get("usd_needed", math.inf) < min(c.daily_usd for c in caps):
                return Wait(days.next_reset(tx.now) - tx.now, "the daily reset of the limit in dollars")
            raise cheapest
        if not isinstance(chosen, SlotState):
            return chosen
        charge = billing.charge_for(chosen.slot, demand, caps, tx.now) if chosen.slot.tariff else None
        if isinstance(charge, Settling):
            return charge
        slot, day, tokens = chosen.slot, days.day_of(tx.now), need.to_reserve(chosen)
        trial_seconds = self._trial_seconds if chosen.limits.rpd < PLENTIFUL_RPD else BRIEF_TRIAL_SECONDS
        trial_until = 0 if chosen.today.answering else chosen.today.trial_until or tx.now + trial_seconds
        usage.set_day(
            tx, day, slot.pool, replace(chosen.today, requests=chosen.today.requests + 1, trial_until=trial_until)
        )
        clears_at = tx.now + self._window + 2 * self._transit
        call_id = _add_call(
            tx,
            purpose,
            slot,
            status="planned",
            tokens_in=tokens,
            clears_at=clears_at,
            **(charge.columns if charge else {}),
        )
        return Reservation(
            call_id=call_id,
            slot=slot,
            day=day,
            at=tx.now,
            monotonic=tx.monotonic,
            tokens=tokens,
            alone=chosen.minute.requests == 0,
            is_trial=trial_until > tx.now,
            charge=charge,
            warnings=billing.unpriced_before(slot, [state.slot for state in states], tx.now) if caps else (),
        )

    def _refuse_if_not_free(self, tx: Transaction, slot: Slot, person: str) -> None:
        """A server on this machine is taken to be free until it states a cost, as a proxy to a paid service does."""
        config, model = self._settings.config, slot.model.id
        is_taken_as_free = slot.destination and not slot.tariff and model not in config.prices
        if is_taken_as_free and caps_of(tx, config, person) and spending.has_charged(tx, model):
            raise no_price(model)

    def abandon(self, tx: Transaction, reservation: Reservation) -> None:
        """For a paid request that was cancelled in flight, so that nothing waits for it to settle."""
        calls.amend(tx, reservation.call_id, **billing.lost(reservation.charge))

    def release(self, tx: Transaction, reservation: Reservation) -> None:
        """Give back a reservation whose request was never sent."""
        calls.remove(tx, reservation.call_id)
        pool = reservation.slot.pool
        answering = usage.load(tx, reservation.day).today.get(pool, usage.DayUse()).answering
        usage.settle_day(tx, reservation.day, pool, answering=answering, refund=True)

    def settle(self, tx: Transaction, reservation: Reservation, outcome: Reply | Failure, timing: Timing) -> None:
        slot = reservation.slot
        failure = outcome if isinstance(outcome, Failure) else None
        used = failure is None or (POLICIES[failure.kind].uses_quota and failure.http_status != 429)
        # Not after now, though the clock may have been set back meanwhile.
        arrived = min(reservation.at + min(timing.sent + self._transit, timing.ended), tx.now + self._transit)
        calls.amend(
            tx,
            reservation.call_id,
            tokens_in=outcome.tokens_in or reservation.tokens,
            tokens_out=_tokens_out(outcome),
            latency_ms=round(timing.ended * 1000),
            clears_at=arrived + self._window if used else 0,
            **billing.settled(slot, reservation.charge, outcome, reservation.at, flex=slot.flex),
            **_status(failure),
        )
        answering = failure is None or failure.http_status == 200
        usage.settle_day(tx, reservation.day, slot.pool, answering=answering, refund=not used)
        if failure:
            self._learn_from(tx, slot, failure)

    def _learn_from(self, tx: Transaction, slot: Slot, failure: Failure) -> None:
        """Set aside what the failure rules out, and keep the real limits that it named."""
        if hold := hold_for(failure, slot, tx.now, self._window):
            usage.add_hold(tx, hold)
        for name, value in failure.limits.items():
            usage.learn_limit(tx, usage.LearnedLimit(*slot.pool, name, value, slot.limits_signature))

    def record_free_call(self, tx: Transaction, purpose: Purpose, slot: Slot, failure: Failure | None) -> None:
        """Record an upload or a count. It uses no quota, but data left the machine."""
        _add_call(tx, purpose, slot, tokens_in=0, clears_at=0, **_status(failure))
        if failure and (POLICIES[failure.kind].scope in ("key", "project") or failure.kind is FailureKind.NO_MODEL):
            self._learn_from(tx, slot, failure)

    def record_unreserved(
        self, tx: Transaction, key: ApiKey, model: str, purpose: Purpose, outcome: Reply | Failure
    ) -> None:
        """A request of the Gemini CLI's that we could not hold back, or whose key's limits we do not know."""
        [slot] = slots_for(replace(self._settings, keys=(key,)), Routing(model=model))
        failure, day = outcome if isinstance(outcome, Failure) else None, days.day_of(tx.now)
        today = usage.load(tx, day).today.get(slot.pool, usage.DayUse())
        usage.set_day(tx, day, slot.pool, replace(today, requests=today.requests + 1))
        _add_call(
            tx,
            purpose,
            slot,
            tokens_in=outcome.tokens_in or 0,
            tokens_out=_tokens_out(outcome),
            clears_at=tx.now + self._window,
            **billing.settled(slot, None, outcome, tx.now, flex=False),
            **_status(failure),
        )

    def reinstate(self, tx: Transaction, key: ApiKey) -> None:
        """Put a key that was set aside back in use, once it has passed a check."""
        slot = next(slot for slot in self.slots(Routing()) if slot.key == key)
        usage.lift_holds(tx, slot.key_id, slot.pool[0])


def _add_call(tx: Transaction, purpose: Purpose, slot: Slot, **columns: object) -> int:
    tier = None if slot.strength is Strength.CHAIN else slot.strength.name.lower()
    project, model = slot.pool
    return calls.add(tx, purpose, key_id=slot.key_id, project=project, model=model, overflow_tier=tier, **columns)


def _tokens_out(outcome: Reply | Failure) -> int | None:
    return outcome.tokens_out if isinstance(outcome, Reply) else outcome.usage.tokens_out if outcome.usage else None


def _status(failure: Failure | None) -> dict[str, object]:
    if failure is None:
        return {"status": "ok", "http_status": 200}
    code = failure.http_status
    status = {None: "network", 200: "blocked", 429: "quota"}.get(code) or f"http{(code or 0) // 100}xx"
    quota_error = failure.kind.value if code == 429 else None
    return {"status": status, "http_status": code, "quota_error": quota_error, "retry_after_s": failure.retry_after}
