"""The kinds of resumable job, and how each is stored and run."""

import os
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

from anyio import from_thread, to_thread
from pydantic import TypeAdapter, ValidationError

from gembridge.analysis.answer import Answer, WholeRead
from gembridge.analysis.each.plan import EachPlan
from gembridge.analysis.ending import is_complete
from gembridge.analysis.investigation.plan import Investigation
from gembridge.analysis.options import Options
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.single.generate import Generation, generate
from gembridge.analysis.whole.plan import Plan, Planner, cost_of
from gembridge.analysis.whole.question import Question
from gembridge.corpus import manifest
from gembridge.corpus.documents import Corpus
from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.private import unpacked
from gembridge.corpus.sharing import fetch
from gembridge.errors import UsageError, snapshot_gone
from gembridge.jobs.bodies import Answered, JobKind
from gembridge.jobs.job import JobRun, Outcome
from gembridge.routing.router import Router
from gembridge.routing.slots import Routing
from gembridge.settings import Settings
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.store import questions
from gembridge.store.database import Store


@dataclass(frozen=True)
class Analysis:
    plan: Plan
    page_chars: int | None = None
    # Of its files, packed, for a `private` pattern that is added before it runs.
    names: str = ""


Spec: TypeAlias = Analysis | EachPlan | Investigation | Generation
_SPECS: dict[str, type[Spec]] = {
    JobKind.ANALYSIS: Analysis,
    JobKind.EACH: EachPlan,
    JobKind.INVESTIGATION: Investigation,
}
_adapter: Callable[..., TypeAdapter[Any]] = cache(TypeAdapter)


def _options_of(spec: Spec) -> Options:
    match spec:
        case Generation():
            return spec.options
        case Investigation():
            return spec.inquiry.options
        case Analysis():
            return spec.plan.question.options
    return spec.question.options


def dump_spec(spec: Spec) -> str:
    return _adapter(type(spec)).dump_json(spec).decode()


def routing_of(kind: str, stored_spec: str) -> Routing:
    """Of a job that reads everything."""
    return _options_of(_adapter(_SPECS[kind]).validate_json(stored_spec)).routing


@dataclass(frozen=True)
class Executor:
    settings: Settings
    store: Store
    corpus: CorpusFolder
    router: Router
    prune_if_due: Callable[[], Awaitable[None]]

    async def run(self, spec: Spec, job: JobRun) -> Outcome:
        """Each kind of job loads its own code, which a plan and the other kinds do not need."""
        run_with = partial(AnalysisRun, self.settings, self.store, self.corpus.texts, self.router, job)
        if isinstance(spec, Generation):
            answer = await generate(run := run_with(spec.options), spec)
        elif isinstance(spec, Analysis):
            from gembridge.analysis.whole.analyse import analyse

            await to_thread.run_sync(self._fetch, spec.plan.texts)
            answer = await analyse(run := run_with(spec.plan.question.options), self.corpus, spec.plan)
        elif isinstance(spec, EachPlan):
            from gembridge.analysis.each.analyse import analyse_each

            await to_thread.run_sync(self._fetch, spec.texts)
            answer = await analyse_each(run := run_with(spec.question.options), self.corpus, spec)
        else:
            answer = await self._investigate(run := run_with(spec.inquiry.options), spec)
        await self.prune_if_due()
        page_chars = None if isinstance(spec, Generation | EachPlan) else spec.page_chars
        is_json = run.options.wants_json or isinstance(spec, EachPlan)
        body = Answered(answer.model_dump(mode="json"), page_chars, is_json=is_json)
        return Outcome("done" if is_complete(answer.meta.flaws) else "partial", body)

    async def resume(self, kind: str, stored_spec: str, job: JobRun) -> Outcome:
        try:
            spec: Spec = await to_thread.run_sync(_adapter(_SPECS.get(kind, Generation)).validate_json, stored_spec)
        except ValidationError as damage:
            raise snapshot_gone() from damage
        await self._refuse_if_now_private(spec, job)
        # Reading the budget also loads the token densities that the plan was cut by.
        await self.store.read(self.router.budget, _options_of(spec).routing)
        return await self.run(spec, job)

    async def _refuse_if_now_private(self, spec: Spec, job: JobRun) -> None:
        """The pattern may be newer than the job, or only in the settings of the machine that is to run it."""
        if _options_of(spec).routing.private or not (patterns := PrivatePatterns.of(self.settings)):
            return
        names = unpacked(spec.names)
        if not names:
            # An earlier version kept only the labels, and the paths as they were named.
            described = await self.store.read(questions.described, job.id)
            paths = described[1] if described else []
            labels = (
                [label for chunk in spec.plan.chunks for label in chunk.labels] if isinstance(spec, Analysis) else []
            )
            names = [*labels, *(os.path.join(path, label) for path in paths for label in ("", *labels))]
        if await to_thread.run_sync(patterns.match, *names):
            raise UsageError(
                "planned_before_private",
                "`private` in config.yaml matches some of this job's input, and did not when it was planned.",
                "Ask again. Nothing more was sent.",
            )

    async def _investigate(self, run: AnalysisRun, spec: Investigation) -> Answer:
        from gembridge.analysis.investigation.investigate import investigate

        def load() -> Corpus:
            self._fetch([spec.corpus])
            corpus = manifest.load(self.corpus.texts, spec.corpus)
            self._fetch(corpus.sizes)
            return corpus

        async def cost_of_whole_read() -> WholeRead:
            budget, question = await self.store.read(run.budget), Question(task=spec.inquiry.task, options=run.options)
            planner = Planner(self.store, run.texts, run.estimator, budget, question)
            plan = await to_thread.run_sync(planner.plan, [spec.corpus], corpus, 0)
            cost = await self.store.read(cost_of, plan, self.settings, run.estimator)
            tokens = sum(run.estimator.expected(chunk.tally) for chunk in plan.chunks)
            fits_today = cost.requests <= budget.requests_left(cost.tokens_each)
            return WholeRead(requests=cost.requests, tokens=tokens, fits_today=fits_today)

        corpus = await to_thread.run_sync(load)
        return await investigate(run, self.corpus, spec, corpus, cost_of_whole_read)

    def _fetch(self, digests: Iterable[str]) -> None:
        """The job may have been planned on another machine."""
        if lacking := [digest for digest in digests if not self.corpus.texts.touch(digest)]:
            with self.corpus.in_use():
                fetch(self.corpus.texts, self.store, lacking, from_thread.check_cancelled)
