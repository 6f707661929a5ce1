"""The requests of one turn: each is reserved in the ledger, and the turn stops at `max_requests` or the quota's end."""

import time
from dataclasses import dataclass, replace

import anyio

from gembridge.agent import failures
from gembridge.errors import GembridgeError
from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Reply, Request
from gembridge.routing.billing import unpriced_before
from gembridge.routing.budget import Budget, exhaustion
from gembridge.routing.caps import caps_of
from gembridge.routing.context import RequestContext
from gembridge.routing.ledger import Ledger, Reservation, Timing
from gembridge.routing.policy import POLICIES, RequestFailed, TooLarge
from gembridge.routing.router import Router
from gembridge.routing.shares import share_of
from gembridge.routing.slot_state import Exhausted
from gembridge.routing.slots import Routing, project_of
from gembridge.settings import Settings
from gembridge.settings.keys import ApiKey
from gembridge.store import people
from gembridge.store.calls import Purpose
from gembridge.store.database import Store


@dataclass(frozen=True)
class Permit:
    """Leave to send one request."""

    key: ApiKey
    model: str
    purpose: Purpose
    # None for a key that is not among ours, whose limits we cannot know.
    reservation: Reservation | None = None


@dataclass(kw_only=True)
class Meter:
    settings: Settings
    store: Store
    ledger: Ledger
    router: Router
    context: RequestContext
    purpose: Purpose
    max_requests: int | None
    requests: int = 0
    _chosen: str | None = None

    async def reserve(self, key: ApiKey, model: str, request: Request, files: list[str], *, any_model: bool) -> Permit:
        """Waits for the minute's limits. With `any_model`, it takes the first of the chain that has quota."""
        self._check_limit()
        purpose = replace(self.purpose, bytes=request.size, files=tuple(files))
        self.requests += 1
        try:
            if key not in self.settings.keys:
                await self._refuse_under_limits(key)
                return Permit(key, model, purpose)
            while True:
                routing = Routing(model=await self.model_with_quota() if any_model else model)
                try:
                    reservation = await self.router.reserve(request, purpose, self.context, routing)
                    # The CLI writes its own requests, and asks for the standard tier.
                    reservation = replace(reservation, slot=replace(reservation.slot, flex=False))
                    return Permit(reservation.slot.key, reservation.slot.model.id, purpose, reservation)
                except TooLarge:
                    raise failures.too_large() from None
                except RequestFailed as error:
                    if error.code in ("max_daily_usd_exceeded", "price_unknown"):
                        raise
                    if not any_model or error.code in ("share_exhausted", "unauthorized"):
                        raise failures.no_quota(error) from None
                    self._chosen = None
        except BaseException:
            self.requests -= 1
            raise

    async def settle(self, ticket: Permit, outcome: Reply | Failure, sent_at: float) -> None:
        failure = outcome if isinstance(outcome, Failure) else None
        if failure and not (POLICIES[failure.kind].uses_quota and failure.http_status != 429):
            self.requests -= 1
        if failure and failure.kind is FailureKind.OVERLOADED:
            # The CLI backs off by itself, and the session cannot move to another model while this one cools down.
            outcome = replace(failure, kind=FailureKind.INTERNAL)
        with anyio.CancelScope(shield=True):
            if reservation := ticket.reservation:
                timing = Timing(sent_at - reservation.monotonic, time.monotonic() - reservation.monotonic)
                await self.store.write_when_room(self.ledger.settle, reservation, outcome, timing)
            else:
                await self._record(ticket, outcome)

    async def model_with_quota(self) -> str:
        """The same one for as long as it lasts."""
        if not self._chosen:
            budget = await self._budget(None)
            slots = [state.slot for state in budget.slot_states if state.left_today]
            priced = (one for one in slots if not (budget.caps and one.tariff) or one.tariff.is_known(budget.now))
            chosen = next(priced, slots[0])
            if budget.caps:
                self.context.warnings |= dict.fromkeys(unpriced_before(chosen, slots, budget.now))
            self._chosen = chosen.model.id
        return self._chosen

    async def allowance(self, key: ApiKey | None, model: str | None) -> tuple[str | None, int | None]:
        """For a turn that is not relayed: its model, if the ledger must choose, and how many requests it may send."""
        await self._refuse_under_limits(key)
        if key not in self.settings.keys:
            return model, self.max_requests
        budget = await self._budget(model, key)
        best = next(state for state in budget.slot_states if state.left_today)
        return best.slot.model.id, min(best.left_today, self.max_requests or best.left_today)

    async def count_step(self, key: ApiKey | None, model: str, files: list[str]) -> None:
        """For a turn that is not relayed: its prompt, and each step after it, is taken to cost one request."""
        self.requests += 1
        if key:
            with anyio.CancelScope(shield=True):
                ticket = Permit(key, model, replace(self.purpose, files=tuple(files)))
                await self._record(ticket, Reply(text="", finish="", model=model))
        # The token may have been revoked meanwhile.
        await self._refuse_under_limits(key)

    def limit_reached(self) -> GembridgeError:
        """Why a turn that has used its `allowance` stops."""
        return failures.max_requests(self.requests) if self.requests == self.max_requests else failures.quota_spent()

    def _check_limit(self) -> None:
        if self.max_requests is not None and self.requests >= self.max_requests:
            raise failures.max_requests(self.max_requests)

    async def _refuse_under_limits(self, key: ApiKey | None) -> None:
        """For requests that the ledger cannot reserve. With no key the CLI has signed in, and may be billed unseen."""
        person, config = people.person_of(self.purpose.request_id), self.settings.config
        share, caps = await self.store.read(lambda tx: (share_of(tx, person), caps_of(tx, config, person)))
        is_paid = key and project_of(self.settings, key)[1] == "paid"
        if caps and is_paid:
            code, limit = "price_unknown", "the daily limit in dollars"
        elif share or (not key and any(cap.is_share for cap in caps)):
            code, limit = "remote_not_allowed", "your share"
        else:
            return
        raise GembridgeError(
            code,
            f"The ledger cannot reserve this turn's requests, so {limit} could not be kept.",
            "Let the Gemini CLI use one of gembridge's keys, with no sandbox, or ask with `analyze_files`.",
        )

    async def _budget(self, model: str | None, key: ApiKey | None = None) -> Budget:
        """Raises if nothing is left."""
        routing = Routing(model=model)
        budget = await self.store.read(self.router.budget, routing)
        states = [state for state in budget.slot_states if key in (None, state.slot.key)]
        if not any(state.left_today for state in states):
            raise failures.no_quota(exhaustion(Exhausted(states, budget.now), routing))
        return replace(budget, slot_states=states)

    async def _record(self, ticket: Permit, outcome: Reply | Failure) -> None:
        await self.store.write_when_room(
            self.ledger.record_unreserved, ticket.key, ticket.model, ticket.purpose, outcome
        )
