"""The parts that one run of an analysis works with."""

from gembridge.analysis.account import Account
from gembridge.analysis.asker import Asker
from gembridge.analysis.cache import ReplyCache
from gembridge.analysis.job import Job
from gembridge.analysis.options import Options
from gembridge.analysis.sender import Sender
from gembridge.analysis.timeline import Timeline
from gembridge.corpus.texts import Texts
from gembridge.models.registry import profile_of
from gembridge.routing.budget import Budget
from gembridge.routing.router import Router
from gembridge.settings import Settings
from gembridge.store.database import Store, Transaction


class AnalysisRun:
    def __init__(
        self, settings: Settings, store: Store, texts: Texts, router: Router, job: Job, options: Options
    ) -> None:
        self.settings = settings
        self.store = store
        self.texts = texts
        self.job = job
        self.options = options
        self.profile = profile_of(options.routing.destination, on_vertex=bool(options.routing.vertex))
        self.estimator = router.estimator(options.routing)
        self.timeline = Timeline(job.report)
        self.account = Account(job)
        self.cache = ReplyCache(
            store,
            job,
            weakest=options.routing.weakest,
            max_age=options.cache_seconds(settings),
            report_wait=self.timeline.report_wait,
        )
        self.sender = Sender(settings, router, job, options, self.timeline.report_wait)
        self.asker = Asker(self.cache, self.sender, options, job.run)
        self._router = router

    def budget(self, tx: Transaction) -> Budget:
        return self._router.budget(tx, self.options.routing)
