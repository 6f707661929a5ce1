"""Get one request answered: wait for a slot, send, settle, and try elsewhere as the failure's policy allows."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import anyio

from gembridge.models.destination import Destination
from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Media, Reply, Request
from gembridge.models.provider import Provider
from gembridge.models.table import MOST_CONTINUATIONS
from gembridge.models.tokens import Tally
from gembridge.progress import Progress, duration
from gembridge.routing.attachments import Attacher
from gembridge.routing.billing import Demand, Settling
from gembridge.routing.budget import Budget, exhaustion
from gembridge.routing.context import RequestContext
from gembridge.routing.densities import Densities
from gembridge.routing.exchange import exchange, timeout_for
from gembridge.routing.ledger import Ledger, Reservation, Timing
from gembridge.routing.parallel import ParallelLimit
from gembridge.routing.policy import RequestFailed, TooLarge
from gembridge.routing.refusals import as_too_large, not_waiting, require_inline
from gembridge.routing.retrying import Retrier, Tries
from gembridge.routing.shares import share_of
from gembridge.routing.slot_state import Exhausted, Need, Oversize, Wait
from gembridge.routing.slots import Routing, Slot, Strength
from gembridge.routing.truncation import padded
from gembridge.settings import Settings
from gembridge.store import people
from gembridge.store.calls import Purpose
from gembridge.store.database import Store, Transaction


@dataclass(frozen=True)
class RoutedReply:
    reply: Reply
    strength: Strength


# Stores an answer in the transaction that settles its request, so that no crash can come between the two.
SaveReply = Callable[[Transaction, RoutedReply], None]


class Router:
    def __init__(self, settings: Settings, store: Store, ledger: Ledger) -> None:
        self._densities = Densities()
        self.estimator = self._densities.estimator
        self._settings = settings
        self._window = settings.config.window_seconds
        self._store = store
        self._clock = store.clock
        self._ledger = ledger
        self._attacher = Attacher(store, ledger)
        self._retrier = Retrier(store.clock, self._window, ledger, self._attacher)
        self._parallel = ParallelLimit(store)
        self._providers: dict[Destination | str, Provider] = {}
        self._loading = anyio.Lock()
        self._settled = anyio.Event()

    async def provider(self, routing: Routing) -> Provider:
        place = routing.destination or routing.vertex
        async with self._loading:
            if place not in self._providers:
                slots = self._ledger.slots(routing)
                self._providers[place] = await anyio.to_thread.run_sync(slots[0].profile.open, self._settings)
                # Or the prices would be loaded inside a reservation, which every other writer waits for.
                for tariff in {slot.tariff for slot in slots if slot.tariff}:
                    await anyio.to_thread.run_sync(tariff.is_known, self._clock.time())
        return self._providers[place]

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()

    def budget(self, tx: Transaction, routing: Routing) -> Budget:
        """Also takes up the token densities that other processes have learned."""
        self._densities.load(tx, routing)
        share, caps = share_of(tx, people.current()), self._ledger.caps(tx, routing, people.current())
        return Budget(self._ledger.slot_states(tx, routing), tx.now, routing, share, caps=caps)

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
        require_inline(request, self._ledger.slots(context.routing)[0].profile.media)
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
        await self._store.write_when_room(save, routed)
        return routed

    async def measure(self, media: Media, purpose: Purpose, context: RequestContext) -> int:
        """Have the provider count a file's tokens. The call is free, but it sends the file."""
        provider, tries = await self.provider(context.routing), Tries()
        while True:
            await self._store.read(context.fence)
            budget = await self._store.read(self.budget, context.routing)
            slot = next((s.slot for s in budget.slot_states if s.left_today or s.returns_at(budget.now)), None)
            if slot is None:
                raise exhaustion(Exhausted(budget.slot_states, budget.now), context.routing)
            if (attachments := await self._attacher.ready(slot, [media])) is None:
                await self._retrier.upload(provider, slot, [media], purpose, context, tries)
                continue
            try:
                tokens = await provider.count_tokens(slot.key, slot.model, media, attachments)
            except Failure as failure:
                await self._store.write(self._ledger.record_free_call, purpose, slot, failure)
                await self._retrier.after_failure(failure, slot, [media], context, tries, free=True)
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
        # Open the provider before reserving. Loading its libraries could push the request into a later minute.
        provider, tries = await self.provider(routing), Tries(avoiding=set(avoiding))
        while True:
            async with self._parallel.admitted(context, purpose.request_id):
                reservation = await self.reserve(request, purpose, context, routing, tries.avoiding)
                slot = reservation.slot
                if (attachments := await self._attacher.ready(slot, request.media)) is None:
                    await self._store.write(self._ledger.release, reservation)
                    await self._retrier.upload(provider, slot, request.media, purpose, context, tries)
                    continue
                timeout = timeout_for(routing, self._settings.config, flex=slot.flex)
                try:
                    outcome, timing = await exchange(provider, reservation, request, attachments, context, timeout)
                except BaseException:
                    if reservation.charge:
                        with anyio.CancelScope(shield=True):
                            await self._store.write_when_room(self._ledger.abandon, reservation)
                    raise
            if isinstance(outcome, Failure):
                outcome = as_too_large(outcome, reservation, tries.failures[FailureKind.TOKEN_QUOTA])
            elif routing.destination:
                read, usage, judge = outcome.tokens_in, outcome.usage, context.truncation.judged
                outcome = await anyio.to_thread.run_sync(judge, request, slot.model, outcome, tries.doubted)
                if isinstance(outcome, Failure):
                    request, tries.doubted, outcome.usage = padded(request), read, usage
            with anyio.CancelScope(shield=True):
                await self._store.write_when_room(
                    self._settle, routing, reservation, request, purpose, outcome, timing, save
                )
            if reservation.is_trial:
                context.paused_until = 0
            self._settled.set()
            self._settled = anyio.Event()
            if isinstance(outcome, Reply):
                return RoutedReply(outcome, slot.strength), slot
            if outcome.kind is FailureKind.TOO_LARGE:
                context.most_tokens = outcome.most_tokens or context.most_tokens
                limit = outcome.most_tokens or outcome.limits.get("tpm")
                raise TooLarge(reservation.tokens, limit, by_provider=True, to=slot.destination)
            await self._retrier.after_failure(outcome, slot, request.media, context, tries)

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
        estimator = self.estimator(routing)

        def attempt(tx: Transaction) -> Reservation | Wait | Settling | Oversize | Exhausted:
            context.fence(tx)
            if (paused := context.paused_until - time.monotonic()) > 0:
                return Wait(paused, "", for_trial=True)
            tally = request.tally.plus(Tally(media=request.continued_tokens))
            need = Need(estimator.expected(tally), estimator.at_most(tally))
            if context.most_tokens and need.expected > context.most_tokens:
                return Oversize(context.most_tokens)
            return self._ledger.reserve(tx, routing, need, purpose, avoiding, Demand.of(request, need.at_most))

        async with context.reserving:
            while True:
                settled = self._settled
                match await self._store.write(attempt):
                    case Reservation() as reservation:
                        context.warnings |= dict.fromkeys(reservation.warnings)
                        return reservation
                    case Settling():
                        await context.report(Progress("waiting", "Waiting to learn what the requests in flight cost"))
                        with anyio.move_on_after(0.2):
                            await settled.wait()
                        continue
                    case Oversize(limit):
                        raise TooLarge(
                            estimator.at_most(request.tally), limit, by_provider=False, to=routing.destination
                        )
                    case Wait(seconds, for_trial=True):
                        # Another process's trial sets no event here, so look again soon.
                        with anyio.move_on_after(min(seconds, 0.05)):
                            await settled.wait()
                        continue
                    case Wait(seconds, model) if routing.wait_for_minute_limits:
                        await context.report(Progress("waiting", f"Waiting {duration(seconds)} for {model}"))
                        pause = min(seconds, 1)
                    case Wait(seconds, model):
                        raise not_waiting(seconds, model)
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
        routing: Routing,
        reservation: Reservation,
        request: Request,
        purpose: Purpose,
        outcome: Reply | Failure,
        timing: Timing,
        save: SaveReply,
    ) -> None:
        empty = isinstance(outcome, Reply) and outcome.empty
        recorded = (
            Failure(FailureKind.EMPTY, "", 200, tokens_in=outcome.tokens_in, usage=outcome.usage) if empty else outcome
        )
        self._ledger.settle(tx, reservation, recorded, timing)
        if isinstance(outcome, Reply):
            save(tx, RoutedReply(outcome, reservation.slot.strength))
        # A server that refuses a prompt as too large may say how large it was.
        if not request.continuation and (isinstance(outcome, Reply) or routing.destination):
            chunk_of = purpose.request_id if purpose.kind == "chunk" else None
            self._densities.learn(tx, routing, request.tally, outcome.tokens_in, chunk_of)
