"""Today's quota, less what running jobs have yet to send. Otherwise ten jobs would each be half read."""

from collections import Counter
from dataclasses import dataclass, replace

from gembridge.analysis.whole.plan import Cost
from gembridge.jobs.board import QUEUED_SECONDS
from gembridge.jobs.runner import has_live_owner
from gembridge.routing.estimates import estimate
from gembridge.routing.ledger import Ledger
from gembridge.routing.router import Router
from gembridge.routing.slots import Routing
from gembridge.services.work import routing_of
from gembridge.store import calls, jobs, people
from gembridge.store.database import Transaction
from gembridge.store.jobs import JobRow


@dataclass(frozen=True)
class Admission:
    router: Router
    ledger: Ledger
    has_queue: bool

    def check_quota(self, tx: Transaction, routing: Routing, fingerprint: str, requests: int, tokens: int) -> None:
        """Raises if a job with that `fingerprint` could not finish today."""
        budget = self.router.budget(tx, routing)
        budget.check(requests, tokens)
        unsent = self._unsent(tx, fingerprint)
        # Plans can be large, so they are opened only if it matters which models they use.
        if requests + unsent.total() <= budget.requests_left(tokens):
            return
        by_routing = Counter[Routing]()
        for job, count in unsent.items():
            by_routing[_routing_of(tx, job)] += count
        pools, promised = {state.slot.pool for state in budget.slot_states}, 0
        for theirs, count in by_routing.items():
            states = self.ledger.slot_states(tx, theirs)
            elsewhere = replace(budget, slot_states=[one for one in states if one.slot.pool not in pools], share=None)
            promised += max(count - elsewhere.left_today, 0) if len(elsewhere.slot_states) < len(states) else 0
        own = sum(count for job, count in unsent.items() if people.person_of(job.id) == people.current())
        share = budget.share and replace(budget.share, used=budget.share.used + own)
        replace(budget, promised=promised, share=share).check(requests, tokens)

    def check_unpromised(self, tx: Transaction, routing: Routing, fingerprint: str, most: int) -> None:
        """For a job that makes do with what is left. Raises only if it could take what running jobs need."""
        if not routing.wait_for_reset and (left := self.router.budget(tx, routing).left_today):
            self.check_quota(tx, routing, fingerprint, min(most, left), 1)

    def check_resumed(self, tx: Transaction, job: JobRow) -> None:
        # A plan is opened only if it matters, since the job's own run reports a damaged one.
        if job.planned_requests and self._unsent(tx, job.fingerprint).total():
            unsent = max(job.planned_requests - calls.spent(tx, job.id, job.run), 1)
            self.check_unpromised(tx, _routing_of(tx, job), job.fingerprint, unsent)

    def check_money(
        self, tx: Transaction, routing: Routing, fingerprint: str, cost: Cost, max_output: int | None
    ) -> None:
        """Raises if the limits in dollars, less what running jobs have yet to spend, could not cover it."""
        budget = self.router.budget(tx, routing)
        if not budget.caps:
            return
        everyones = own = 0.0
        for job, count in self._unsent(tx, fingerprint).items():
            usd = job.planned_usd * count / job.planned_requests
            everyones += usd
            own += usd if people.person_of(job.id) == people.current() else 0
        # A single request is never left half done, so it takes its chance in the ledger.
        caps = [replace(cap, spent=cap.spent + (own if cap.is_share else everyones)) for cap in budget.caps]
        budget = replace(budget, caps=caps) if cost.requests > 1 else budget
        if refusal := estimate(budget, cost.requests, cost.tokens, max_output).refusal:
            raise refusal

    def _unsent(self, tx: Transaction, fingerprint: str) -> Counter[JobRow]:
        """One person's jobs that ask the same share their requests."""
        unsent, seen = Counter[JobRow](), {(people.current(), fingerprint)}
        for job in jobs.with_planned_requests(tx):
            is_queued = self.has_queue and job.updated_at > tx.now - QUEUED_SECONDS
            if (asked := (people.person_of(job.id), job.fingerprint)) not in seen and (
                is_queued or has_live_owner(job, tx.lease_horizon)
            ):
                seen.add(asked)
                unsent[job] = max(job.planned_requests - calls.spent(tx, job.id, job.run), 0)
        return unsent


def _routing_of(tx: Transaction, job: JobRow) -> Routing:
    return routing_of(job.kind, jobs.get_spec(tx, job.id))
