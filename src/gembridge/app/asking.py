"""From a question and its corpus to a plan, for the one provider that will answer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from anyio import to_thread

from gembridge.analysis.each.plan import plan_each
from gembridge.analysis.earlier import Earlier
from gembridge.analysis.inline_media import fitting_inline
from gembridge.analysis.investigation.plan import Inquiry, Investigation, fingerprint_of, named_media_of
from gembridge.analysis.investigation.room import require_room
from gembridge.analysis.unsupported_media import taken_by
from gembridge.analysis.whole.plan import Planner
from gembridge.analysis.whole.question import Question
from gembridge.app.generate import has_requests_left
from gembridge.app.planning import Investigating, Planned, ReadingAll, RowForEach
from gembridge.corpus import manifest
from gembridge.corpus.documents import Corpus
from gembridge.errors import UsageError
from gembridge.intake.arguments import AnalysisArguments, InvestigationArguments, QuestionArguments
from gembridge.intake.options import max_requests_of, question_of
from gembridge.intake.private import for_other_providers, refusal, require_own_store, why_private
from gembridge.models.destination import Destination
from gembridge.routing.choosing import Chooser
from gembridge.routing.slots import Routing
from gembridge.services.shared import Services
from gembridge.services.work import Analysis
from gembridge.sources.locate.private import PrivatePatterns

# Of a request, the most that a session's earlier turns may take.
_EARLIER_SHARE = 0.25


@dataclass(frozen=True)
class Asking:
    """A question that has been checked and screened, before its input is read."""

    services: Services
    given: QuestionArguments
    chooser: Chooser
    # For the first provider that can be asked at all. The input, once it is read, may send the job to a later one.
    planner: Planner
    redactions: int
    earlier: Earlier | None = None
    # The plan is only shown, and a gateway will make the real one.
    is_estimate: bool = False

    @classmethod
    async def of(
        cls,
        services: Services,
        given: QuestionArguments,
        *,
        wait_for_reset: bool = False,
        chosen: Routing | None = None,
        is_estimate: bool = False,
    ) -> "Asking":
        """`chosen` is for a provider that has been settled already."""
        question, redactions = question_of(services.settings, given, wait_for_reset=wait_for_reset)
        wanted = chosen or question.options.routing
        if wanted.private:
            require_own_store(services.settings)
        chooser = Chooser(services.settings, services.store.clock, wanted, is_chosen=bool(chosen))
        planner = await chooser.first(partial(_planner, services, given, question, None))
        return cls(services, given, chooser, planner, redactions, is_estimate=is_estimate)

    def after_masking(self, redactions: int) -> "Asking":
        """For a question in which another machine has masked secrets."""
        return replace(self, redactions=self.redactions + redactions)

    def following(self, earlier: Earlier | None) -> "Asking":
        """With a session's earlier turns."""
        return replace(self, earlier=earlier)

    async def likely_destination(self) -> Destination | None:
        """For consent that must come before the input is read. It is judged again by the plan."""

        async def itself(routing: Routing) -> Routing:
            return routing

        routing: Routing = await self.chooser.first(itself, partial(has_requests_left, self.services))
        return routing.destination

    async def plan(
        self, corpus: Corpus, names: Sequence[str], named_pdfs: Collection[str], *, names_private: bool = False
    ) -> Planned:
        """`names` tell this input from others. `named_pdfs` are the labels of those that no walk found.

        Every question is planned here, so this is where a private document makes its whole job private. With
        `names_private`, the reason for that may name the files.
        """
        settings, quotes = (
            self.services.settings,
            (q.path for t in (self.earlier.turns if self.earlier else ()) for q in t.quotes),
        )
        given = (
            self.given.model_copy(update={"private": True})
            if PrivatePatterns.of(settings).match(*quotes)
            else self.given
        )
        why = why_private(settings, given, corpus, names_files=names_private)
        corpus = corpus if why and corpus.documents else for_other_providers(corpus)
        corpus.require_documents()
        try:
            if why and not self.is_estimate:
                require_own_store(settings)
            chooser = self.chooser.only_private() if why and not self.is_estimate else self.chooser
        except UsageError as error:
            raise refusal(why, error, corpus) from None

        async def plan_for(routing: Routing) -> Planned:
            if why:
                routing = replace(
                    routing, warnings=(f"{why} So only a private provider may see it.", *routing.warnings)
                )
            planner = await _planner(self.services, self.given, self.planner.question, self.earlier, routing)
            taken, rules = taken_by(routing.destination, corpus), planner.budget.profile.media
            if not rules.uploads:
                taken = await to_thread.run_sync(fitting_inline, taken, self.services.corpus.texts, rules)
            return await self._plan(planner, taken, names, named_pdfs)

        return await chooser.first(plan_for, self._has_quota)

    async def _has_quota(self, planned: Planned) -> bool:
        return planned.options.routing.wait_for_reset or (await self.services.store.read(planned.forecast)).fits_today

    async def _plan(
        self, planner: Planner, corpus: Corpus, names: Sequence[str], named_pdfs: Collection[str]
    ) -> Planned:
        services, page_chars = self.services, self.given.result_max_chars
        if isinstance(self.given, AnalysisArguments) and self.given.each:
            rows = await to_thread.run_sync(plan_each, planner, corpus, self.redactions)
            return RowForEach(services, corpus, self.redactions, rows)
        if not (inquiry := _inquiry(services, self.given, planner.question)):
            plan = await to_thread.run_sync(planner.plan, names, corpus, self.redactions)
            return ReadingAll(services, corpus, self.redactions, Analysis(plan, page_chars))
        listed = await to_thread.run_sync(manifest.save, services.corpus.texts, corpus)
        named = named_media_of(corpus, named_pdfs)
        spec = Investigation(
            inquiry=inquiry,
            corpus=listed.digest,
            named_media=named,
            redactions=self.redactions,
            fingerprint=fingerprint_of(inquiry, corpus, named),
            page_chars=page_chars,
        )
        return Investigating(services, corpus, self.redactions, spec, listed.size)


async def _planner(
    services: Services, given: QuestionArguments, question: Question, earlier: Earlier | None, routing: Routing
) -> Planner:
    budget = await services.store.read(services.router.budget, routing)
    options, inquiry = replace(question.options, routing=routing), _inquiry(services, given, question)
    if inquiry:
        require_room(replace(inquiry, options=options), budget.request_limit)
    if earlier:
        # As much of them as leaves room for the input.
        limit = min(budget.request_limit, inquiry.max_tokens if inquiry else budget.request_limit)
        options = replace(options, earlier=earlier.within(int(_EARLIER_SHARE * limit)))
    estimator = services.router.estimator(routing)
    return Planner(services.store, services.corpus.texts, estimator, budget, replace(question, options=options))


def _inquiry(services: Services, given: QuestionArguments, question: Question) -> Inquiry | None:
    if not isinstance(given, InvestigationArguments):
        return None
    rounds = max_requests_of(services.settings, given) or given.max_requests
    return Inquiry(task=question.task, options=question.options, max_requests=rounds, max_tokens=given.max_tokens)
