"""What follows a failure: another try, a pause, or the error."""

import logging
from collections import Counter
from dataclasses import dataclass, field

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Media
from gembridge.models.provider import Provider
from gembridge.progress import Progress
from gembridge.routing.attachments import Attacher
from gembridge.routing.context import RequestContext
from gembridge.routing.ledger import Ledger
from gembridge.routing.policy import POLICIES, describe, failed_at_server, jittered
from gembridge.routing.refusals import out_of_tries
from gembridge.routing.slots import Slot
from gembridge.store.calls import Purpose
from gembridge.store.clock import Clock

log = logging.getLogger(__name__)


@dataclass
class Tries:
    failures: Counter[FailureKind] = field(default_factory=Counter)
    avoiding: set[str] = field(default_factory=set)
    # The count of a reply that may have been to a truncated prompt.
    doubted: int | None = None


class Retrier:
    def __init__(self, clock: Clock, window_seconds: float, ledger: Ledger, attacher: Attacher) -> None:
        self._clock = clock
        self._window = window_seconds
        self._ledger = ledger
        self._attacher = attacher

    async def upload(
        self,
        provider: Provider,
        slot: Slot,
        media: list[Media],
        purpose: Purpose,
        context: RequestContext,
        tries: Tries,
    ) -> None:
        await context.report(Progress("uploading", "Uploading media to Google"))
        try:
            await self._attacher.upload(provider, slot, media, purpose)
        except Failure as failure:
            await self.after_failure(failure, slot, media, context, tries, free=True)

    async def after_failure(
        self,
        failure: Failure,
        slot: Slot,
        media: list[Media],
        context: RequestContext,
        tries: Tries,
        *,
        free: bool = False,
    ) -> None:
        """Return when the request is worth another try."""
        policy, what = POLICIES[failure.kind], describe(failure, slot, self._clock.time())
        log.warning("%s (%s)", what, failure.kind.value)
        tries.failures[failure.kind] += 1
        # A failed upload or count may rule out no slot, and would then be tried for ever.
        most = policy.tries or (len(self._ledger.slots(context.routing)) + 1 if free else None)
        is_last = most and tries.failures[failure.kind] >= most
        if slot.destination and (is_last or policy.seconds):
            raise failed_at_server(failure, slot.model.id)
        if is_last or (slot.vertex and policy.scope in ("key", "project")):
            raise out_of_tries(failure, what, slot)
        context.one_at_a_time |= failure.kind is FailureKind.CROWDED
        if policy.scope == "file":
            await self._attacher.forget(slot, media)
        elif policy.seconds:
            context.warnings[what] = None
        elif policy.scope == "request" or free:
            if failure.kind in (FailureKind.INTERNAL, FailureKind.TIMEOUT):
                tries.avoiding.add(slot.model.id)
            await context.report(Progress("retrying", what))
            await self._clock.sleep(jittered(self._window / 60 * min(2 ** (tries.failures[failure.kind] - 1), 8)))
