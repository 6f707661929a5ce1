"""Get one request answered: wait for a slot, send, settle, and try elsewhere as the failure's policy allows."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import anyio

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Media, Reply, Request
from gembridge.models.provider import Provider
from gembridge.models.registry import default_profile
from gembridge.models.table import MOST_CONTINUATIONS
from gembridge.models.tokens import Estimator, Tally
from gembridge.progress import Progress, duration
from gembridge.routing.attachments import Attacher
from gembridge.routing.budget import Budget, exhaustion
from gembridge.routing.context import RequestContext
from gembridge.routing.exchange import exchange, timeout_for
from gembridge.routing.ledger import Ledger, Reservation, Timing
from gembridge.routing.policy import POLICIES, RequestFailed, TooLarge, describe, jittered
from gembridge.routing.slot_state import Exhausted, Need, Oversize, Wait
from gembridge.routing.slots import Routing, Slot, Strength
from gembridge.settings import Settings
from gembridge.store import usage
from gembridge.store.calls import Purpose
from gembridge.store.database import Store, Transaction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RoutedReply:
    reply: Reply
    strength: Strength


# Stores an answer in the transaction that settles its request, so that no crash can come between the two.
SaveReply = Callable[[Transaction, RoutedReply], None]


@dataclass
class _Tries:
    failures: Counter[FailureKind] = field(default_factory=Counter)
    avoiding: set[str] = field(default_factory=set)


class Router:
    def __init__(self, settings: Settings, store: Store, ledger: Ledger) -> None:
        self.profile = default_profile()
        self.estimator = Estimator()
        self._settings = settings
        self._window = settings.config.window_seconds
        self._store = store
        self._clock = store.clock
        self._ledger = ledger
        self._attacher = Attacher(store, ledger)
        self._provider: Provider | None = None
        self._loading = anyio.Lock()
        self._settled = anyio.Event()

    async def provider(self) -> Provider:
        async with self._loading:
            self._provider = self._provider or await anyio.to_thread.run_sync(self.profile.open, self._settings)
        return self._provider

    async def close(self) -> None:
        if self._provider:
            await self._provider.close()

    def budget(self, tx: Transaction, routing: Routing) -> Budget:
        """Also takes up the token densities that other processes have learned."""
        self.estimator.densities.update(usage.load_densities(tx))
        return Budget(self._ledger.slot_states(tx, routing), tx.now, routing)

    async def generate(
        self,
        request: Request,
        purpose: Purpose,
        context: RequestContext,
        save: SaveReply,
        avoiding: Collection[str] = (),
    ) -> RoutedReply:
        """Raises `TooLarge` for a request that must be split, and `RequestFailed` when no try is left.

        The models in `avoiding` are used only if no other of their strength has room.
        """
        purpose = replace(purpose, bytes=request.size)

        def save_if_whole(tx: Transaction, routed: RoutedReply) -> None:
            if not (routed.reply.continuation and context.may_continue):
                save(tx, routed)

        routed, slot = await self._send(request, purpose, context, context.routing, save_if_whole, avoiding)
        if not (routed.reply.continuation and context.may_continue):
            return routed
        same_model, written = replace(context.routing, model=slot.model.id), 0
        for _ in range(MOST_CONTINUATIONS):
            written += routed.reply.tokens_out or 0
            try:
                rest = replace(request, continuation=routed.reply.continuation, continued_tokens=written)
                more, _ = await self._send(rest, purpose, context, same_model, lambda tx, routed: None, ())
            except RequestFailed:
                break
            routed = replace(routed, reply=replace(more.reply, text=routed.reply.text + more.reply.text))
            if not routed.reply.continuation:
                break
        await self._store.write(save, routed)
        return routed

    async def measure(self, media: Media, purpose: Purpose, context: RequestContext) -> int:
        """Have the provider count a file's tokens. The call is free, but it sends the file."""
        provider, tries = await self.provider(), _Tries()
        while True:
            await self._store.read(context.fence)
            budget = await self._store.read(self.budget, context.routing)
            slot = next((s.slot for s in budget.slot_states if s.left_today or s.returns_at(budget.now)), None)
            if slot is None:
                raise exhaustion(Exhausted(budget.slot_states, budget.now), context.routing)
            if (attachments := await self._attacher.ready(slot, [media])) is None:
                await self._upload(slot, [media], purpose, context, tries)
                continue
            try:
                tokens = await provider.count_tokens(slot.key, slot.model, media, attachments)
            except Failure as failure:
                await self._store.write(self._ledger.record_free_call, purpose, slot, failure)
                await self._after_failure(failure, slot, [media], context, tries, free=True)
            else:
                await self._store.write(self._ledger.record_free_call, purpose, slot, None)
                return tokens

    async def _send(
        self,
        request: Request,
        purpose: Purpose,
        context: RequestContext,
        routing: Routing,
        save: SaveReply,
        avoiding: Collection[str],
    ) -> tuple[RoutedReply, Slot]:
        # Load the SDK before reserving. It is slow enough to push the request into a later minute than was reserved.
        provider, tries = await self.provider(), _Tries(avoiding=set(avoiding))
        while True:
            reservation = await self.reserve(request, purpose, context, routing, tries.avoiding)
            slot = reservation.slot
            if (attachments := await self._attacher.ready(slot, request.media)) is None:
                await self._store.write(self._ledger.release, reservation)
                await self._upload(slot, request.media, purpose, context, tries)
                continue
            timeout = timeout_for(routing, self._settings.config)
            outcome, timing = await exchange(provider, reservation, request, attachments, context, timeout)
            if isinstance(outcome, Failure):
                outcome = _as_too_large(outcome, reservation, tries)
            with anyio.CancelScope(shield=True):
                await self._store.write(self._settle, reservation, request, outcome, timing, save)
            if reservation.is_trial:
                context.paused_until = 0
            self._settled.set()
            self._settled = anyio.Event()
            if isinstance(outcome, Reply):
                return RoutedReply(outcome, slot.strength), slot
            if outcome.kind is FailureKind.TOO_LARGE:
                raise TooLarge(reservation.tokens, outcome.limits.get("tpm"), by_provider=True)
            await self._after_failure(outcome, slot, request.media, context, tries)

    async def reserve(
        self,
        request: Request,
        purpose: Purpose,
        context: RequestContext,
        routing: Routing | None = None,
        avoiding: Collection[str] = (),
    ) -> Reservation:
        """Wait for room, by the context's routing unless given another. The caller must settle or release it."""
        routing = routing or context.routing

        def attempt(tx: Transaction) -> Reservation | Wait | Oversize | Exhausted:
            context.fence(tx)
            if (paused := context.paused_until - time.monotonic()) > 0:
                return Wait(paused, "", for_trial=True)
            tally = request.tally.plus(Tally(media=request.continued_tokens))
            need = Need(self.estimator.expected(tally), self.estimator.at_most(tally))
            return self._ledger.reserve(tx, routing, need, purpose, avoiding)

        async with context.reserving:
            while True:
                settled = self._settled
                match await self._store.write(attempt):
                    case Reservation() as reservation:
                        return reservation
                    case Oversize(limit):
                        raise TooLarge(self.estimator.at_most(request.tally), limit, by_provider=False)
                    case Wait(seconds, for_trial=True):
                        # Another process's trial sets no event here, so look again soon.
                        with anyio.move_on_after(min(seconds, 0.05)):
                            await settled.wait()
                        continue
                    case Wait(seconds, model) if routing.wait_for_minute_limits:
                        await context.report(Progress("waiting", f"Waiting {duration(seconds)} for {model}"))
                        pause = min(seconds, 1)
                    case Wait(seconds, model):
                        raise _not_waiting(seconds, model)
                    case Exhausted() as exhausted:
                        if not (routing.wait_for_reset and exhausted.returns_at):
                            raise exhaustion(exhausted, routing)
                        seconds = exhausted.returns_at - exhausted.now
                        await context.report(Progress("waiting", f"Waiting {duration(seconds)} for the daily reset"))
                        pause = min(seconds, self._window / 12)
                # Look again when a request settles: it often took fewer tokens than it reserved.
                await self._clock.sleep(pause, wake=settled)

    def _settle(
        self,
        tx: Transaction,
        reservation: Reservation,
        request: Request,
        outcome: Reply | Failure,
        timing: Timing,
        save: SaveReply,
    ) -> None:
        empty = isinstance(outcome, Reply) and outcome.empty
        recorded = Failure(FailureKind.EMPTY, "", 200, tokens_in=outcome.tokens_in) if empty else outcome
        self._ledger.settle(tx, reservation, recorded, timing)
        if isinstance(outcome, Failure):
            return
        save(tx, RoutedReply(outcome, reservation.slot.strength))
        if not request.continuation and (density := self.estimator.observe(request.tally, outcome.tokens_in or 0)):
            usage.learn_density(tx, request.tally.character_mix, density)

    async def _upload(
        self, slot: Slot, media: list[Media], purpose: Purpose, context: RequestContext, tries: _Tries
    ) -> None:
        await context.report(Progress("uploading", "Uploading media to Google"))
        try:
            await self._attacher.upload(await self.provider(), slot, media, purpose)
        except Failure as failure:
            await self._after_failure(failure, slot, media, context, tries, free=True)

    async def _after_failure(
        self,
        failure: Failure,
        slot: Slot,
        media: list[Media],
        context: RequestContext,
        tries: _Tries,
        *,
        free: bool = False,
    ) -> None:
        """Return when the request is worth another try."""
        policy, what = POLICIES[failure.kind], describe(failure, slot, self._clock.time())
        log.warning("%s (%s)", what, failure.kind.value)
        tries.failures[failure.kind] += 1
        # A failed upload or count may rule out no slot, and would then be tried for ever.
        most = policy.tries or (len(self._ledger.slots(context.routing)) + 1 if free else None)
        if most and tries.failures[failure.kind] >= most:
            raise RequestFailed(failure.kind, what)
        if policy.scope == "file":
            await self._attacher.forget(slot, media)
        elif policy.seconds:
            context.warnings[what] = None
        elif policy.scope == "request" or free:
            if failure.kind in (FailureKind.INTERNAL, FailureKind.TIMEOUT):
                tries.avoiding.add(slot.model.id)
            await context.report(Progress("retrying", what))
            await self._clock.sleep(jittered(self._window / 60 * 2 ** (tries.failures[failure.kind] - 1)))


def _as_too_large(failure: Failure, reservation: Reservation, tries: _Tries) -> Failure:
    """A TPM 429 may mean "wait", or that this one request can never fit."""
    limit = failure.limits.get("tpm", reservation.slot.limits.tpm)
    # With nothing else of ours in the minute, the estimate was low, unless another program shares the key.
    suspect = reservation.alone and (reservation.tokens > limit / 2 or tries.failures[FailureKind.TOKEN_QUOTA] > 0)
    if failure.kind is FailureKind.TOKEN_QUOTA and (
        reservation.tokens > limit or (suspect and reservation.tokens > limit / 8)
    ):
        return replace(failure, kind=FailureKind.TOO_LARGE)
    return failure


def _not_waiting(seconds: float, model: str) -> RequestFailed:
    return RequestFailed(
        FailureKind.MINUTE_QUOTA,
        f"Every model is at its per-minute limit; {model} has room in {duration(seconds)}.",
        fix="Ask again after that wait, or leave wait_for_minute_limits on.",
        ends_job=True,
        retry_after_s=round(seconds + 0.05, 1),
    )
