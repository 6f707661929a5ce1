"""The ways to answer from a corpus: read all of it, give a row for each file, or investigate it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from gembridge.analysis.each.plan import EachPlan, cost_of_rows
from gembridge.analysis.forecast import Forecast, about_input, seconds_a_request
from gembridge.analysis.investigation.plan import Investigation
from gembridge.analysis.investigation.room import tokens_of
from gembridge.analysis.options import Options, digest_of
from gembridge.analysis.whole.chunks import Chunk
from gembridge.analysis.whole.plan import Cost, Plan, cost_of, expected_seconds
from gembridge.corpus.documents import Corpus, stored_in
from gembridge.errors import GembridgeError, UsageError
from gembridge.jobs.bodies import JobKind
from gembridge.routing.budget import Budget
from gembridge.routing.estimates import estimate
from gembridge.services.shared import Services
from gembridge.services.work import Analysis
from gembridge.sources.documents import MediaDocument
from gembridge.store.database import Transaction

# Beyond this many requests, a plan names the cheaper way.
_FEW_REQUESTS = 5
SUGGESTION = "If this is a question, `investigate` answers it from the parts that matter, in at most 3 requests."


@dataclass(frozen=True)
class _Planned(ABC):
    services: Services
    corpus: Corpus
    # The secrets that were masked in the question.
    redactions: int

    @property
    def sizes(self) -> dict[str, int]:
        """Of all that the job needs, by digest."""
        return self.corpus.sizes

    @property
    def media_sizes(self) -> dict[str, int]:
        """The part of that which a job takes from the store, even on this machine."""
        media = (document for document in self.corpus.documents if isinstance(document, MediaDocument))
        return {stored.digest: stored.size for stored in stored_in(media)}

    @property
    @abstractmethod
    def options(self) -> Options: ...

    @property
    @abstractmethod
    def fingerprint(self) -> str: ...

    @property
    def digests(self) -> list[str]:
        """Of all that is stored for it by content."""
        return list(self.sizes)

    @property
    def needs_todays_quota(self) -> bool:
        """An investigation makes do with fewer rounds, and a job that waits for the reset loses nothing."""
        return not (isinstance(self, Investigating) or self.options.routing.wait_for_reset)

    def _forecast_of(
        self, tx: Transaction, budget: Budget, plan: Plan, chunks: Sequence[Chunk], cost: Cost
    ) -> Forecast:
        """For a job that reads every chunk."""
        settings, estimator = self.services.settings, self.services.router.estimator(self.options.routing)
        money = estimate(budget, cost.requests, cost.tokens, self.options.max_output_tokens)
        return Forecast(
            **about_input(self.corpus, self.services.corpus.texts, self.redactions, settings, budget),
            tokens=sum(estimator.expected(chunk.tally) for chunk in chunks),
            requests=cost.requests,
            most_requests=cost.requests + 1 if cost.may_query else None,
            expected_seconds=expected_seconds(tx, plan, cost, settings, budget),
            fits_today=cost.requests <= budget.requests_left(cost.tokens_each) and not money.refusal,
            estimate=money,
        )

    def _beyond_today(self, tx: Transaction, cost: Cost) -> GembridgeError | None:
        admission, routing = self.services.admission, self.options.routing
        # With every chunk cached there is something to return, even if the merge cannot be sent.
        if cost.chunks and not routing.wait_for_reset:
            try:
                admission.check_quota(tx, routing, self.fingerprint, cost.requests, cost.tokens_each)
                admission.check_money(tx, routing, self.fingerprint, cost, self.options.max_output_tokens)
            except GembridgeError as refusal:
                return refusal
        return None

    def over_max_requests(self, forecast: Forecast) -> GembridgeError | None:
        if not (most := self.options.max_requests) or forecast.requests <= most:
            return None
        by_setting = most == self.services.settings.config.max_requests
        higher = "raise `max_requests` in config.yaml" if by_setting else "raise max_requests"
        return UsageError(
            "max_requests_exceeded",
            f"This needs {forecast.requests:,} requests, and max_requests is {most:,}. Nothing was sent.",
            f"{forecast.suggestion or ''} Name fewer files, exclude some, or {higher}.".lstrip(),
            requests_needed=forecast.requests,
            max_requests=most,
        )


@dataclass(frozen=True)
class ReadingAll(_Planned):
    spec: Analysis
    kind = JobKind.ANALYSIS

    @property
    def plan(self) -> Plan:
        return self.spec.plan

    @property
    def task(self) -> str:
        return self.plan.question.task

    @property
    def fingerprint(self) -> str:
        return self.plan.fingerprint

    @property
    def options(self) -> Options:
        return self.plan.question.options

    @property
    def digests(self) -> list[str]:
        return [*self.sizes, *self.plan.layout_keys]

    def forecast(self, tx: Transaction) -> Forecast:
        router, plan = self.services.router, self.plan
        budget = router.budget(tx, self.options.routing)
        cost = cost_of(tx, plan, self.services.settings, router.estimator(self.options.routing))
        forecast = self._forecast_of(tx, budget, plan, plan.chunks, cost)
        is_many = cost.requests > _FEW_REQUESTS or (cost.requests > 1 and not forecast.fits_today)
        return replace(
            forecast,
            chunks=len(plan.chunks),
            cached_chunks=len(plan.chunks) - cost.chunks,
            suggestion=SUGGESTION if is_many else None,
        )

    def refusal(self, tx: Transaction) -> GembridgeError | None:
        """The error to give if today's quota cannot cover it."""
        router = self.services.router
        cost = cost_of(tx, self.plan, self.services.settings, router.estimator(self.options.routing))
        refusal = self._beyond_today(tx, cost)
        if refusal and refusal.code == "plan_budget_insufficient":
            return GembridgeError(refusal.code, refusal.message, f"{SUGGESTION} {refusal.fix}", **refusal.details)
        return refusal


@dataclass(frozen=True)
class RowForEach(_Planned):
    spec: EachPlan
    kind = JobKind.EACH

    @property
    def task(self) -> str:
        return self.spec.question.task

    @property
    def fingerprint(self) -> str:
        return digest_of(self.kind, self.spec.common.fingerprint)

    @property
    def options(self) -> Options:
        return self.spec.question.options

    @property
    def digests(self) -> list[str]:
        return [*self.sizes, *(key for plan in self.spec.large.values() for key in plan.layout_keys)]

    def forecast(self, tx: Transaction) -> Forecast:
        router, plan = self.services.router, self.spec
        budget = router.budget(tx, self.options.routing)
        cost, cached_rows = cost_of_rows(tx, plan, self.services.settings, router.estimator(self.options.routing))
        forecast = self._forecast_of(tx, budget, plan.common, plan.chunks, cost)
        return replace(forecast, chunks=cost.chunks, cached_rows=cached_rows)

    def refusal(self, tx: Transaction) -> GembridgeError | None:
        router = self.services.router
        cost, _ = cost_of_rows(tx, self.spec, self.services.settings, router.estimator(self.options.routing))
        return self._beyond_today(tx, cost)


@dataclass(frozen=True)
class Investigating(_Planned):
    spec: Investigation
    manifest_size: int
    kind = JobKind.INVESTIGATION

    @property
    def task(self) -> str:
        return self.spec.inquiry.task

    @property
    def fingerprint(self) -> str:
        return self.spec.fingerprint

    @property
    def options(self) -> Options:
        return self.spec.inquiry.options

    @property
    def sizes(self) -> dict[str, int]:
        return {**self.corpus.sizes, self.spec.corpus: self.manifest_size}

    def forecast(self, tx: Transaction) -> Forecast:
        settings, router, inquiry = self.services.settings, self.services.router, self.spec.inquiry
        budget = router.budget(tx, inquiry.options.routing)
        limit = min(inquiry.max_tokens, budget.request_limit)
        tokens, is_whole = tokens_of(
            self.corpus, inquiry, limit, router.estimator(self.options.routing), budget.profile.media
        )
        requests = 1 if is_whole else inquiry.max_requests
        each, max_output = tokens if is_whole else limit, self.options.max_output_tokens
        # It goes ahead if it can pay for its first round.
        refusal = estimate(budget, 1, min(each, tokens), max_output).refusal
        return Forecast(
            **about_input(self.corpus, self.services.corpus.texts, self.redactions, settings, budget),
            tokens=tokens,
            requests=requests,
            expected_seconds=round(requests * seconds_a_request(tx, budget, settings.config.window_seconds), 1),
            # With fewer requests left than it may use, it has fewer rounds.
            fits_today=bool(budget.left_today) and not refusal,
            estimate=replace(estimate(budget, requests, requests * each, max_output), refusal=refusal),
            most_tokens_sent=None if is_whole else requests * limit,
        )

    def refusal(self, tx: Transaction) -> GembridgeError | None:
        """Not for want of quota: only its rounds can tell whether they are cached, and the first fails unspent."""
        try:
            self.services.admission.check_unpromised(
                tx, self.options.routing, self.fingerprint, self.spec.inquiry.max_requests
            )
        except GembridgeError as refusal:
            return refusal
        return None


Planned: TypeAlias = ReadingAll | RowForEach | Investigating
