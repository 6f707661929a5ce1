"""The two kinds of resumable job, and how each is stored and run."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from anyio import from_thread, to_thread
from pydantic import TypeAdapter

from gembridge.analysis.ending import is_complete
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.single.generate import Generation, generate
from gembridge.analysis.whole.analyse import analyse
from gembridge.analysis.whole.plan import Plan
from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.sharing import fetch
from gembridge.jobs.bodies import Answered, JobKind
from gembridge.jobs.job import JobRun, Outcome
from gembridge.routing.router import Router
from gembridge.routing.slots import Routing
from gembridge.settings import Settings
from gembridge.store.database import Store


@dataclass(frozen=True)
class Analysis:
    plan: Plan
    page_chars: int | None = None


ANALYSIS = TypeAdapter(Analysis)
GENERATION = TypeAdapter(Generation)


@dataclass(frozen=True)
class Executor:
    settings: Settings
    store: Store
    corpus: CorpusFolder
    router: Router
    prune_if_due: Callable[[], Awaitable[None]]

    async def run(self, spec: Analysis | Generation, job: JobRun) -> Outcome:
        options = spec.plan.question.options if isinstance(spec, Analysis) else spec.options
        run = AnalysisRun(self.settings, self.store, self.corpus.texts, self.router, job, options)
        if isinstance(spec, Analysis):
            await to_thread.run_sync(self._fetch, spec.plan)
        answer = await (analyse(run, spec.plan) if isinstance(spec, Analysis) else generate(run, spec))
        await self.prune_if_due()
        page_chars = spec.page_chars if isinstance(spec, Analysis) else None
        body = Answered(answer.model_dump(mode="json"), page_chars, is_json=options.wants_json)
        return Outcome("done" if is_complete(answer.meta.flaws) else "partial", body)

    def _fetch(self, plan: Plan) -> None:
        """The plan may have been made on another machine."""
        if lacking := [digest for digest in plan.texts if not self.corpus.texts.touch(digest)]:
            with self.corpus.in_use():
                fetch(self.corpus.texts, self.store, lacking, from_thread.check_cancelled)

    async def resume(self, kind: str, stored_spec: str, job: JobRun) -> Outcome:
        load = partial((ANALYSIS if kind == JobKind.ANALYSIS else GENERATION).validate_json, stored_spec)
        spec: Analysis | Generation = await to_thread.run_sync(load)
        # Reading the budget also loads the token densities that the plan was cut by.
        await self.store.read(self.router.budget, Routing())
        return await self.run(spec, job)
