"""The parts that every use case shares. Each is made, and its libraries loaded, on first use."""

import logging
from functools import cached_property, partial
from types import TracebackType
from typing import TYPE_CHECKING, Self

import anyio
from anyio.abc import TaskGroup, TaskStatus

from gembridge.errors import GembridgeError
from gembridge.settings import Settings
from gembridge.settings.config import MIB

if TYPE_CHECKING:
    from gembridge.corpus.folder import CorpusFolder
    from gembridge.jobs.board import JobBoard
    from gembridge.jobs.job import Dispatcher, Work
    from gembridge.jobs.runner import Runner
    from gembridge.routing.ledger import Ledger
    from gembridge.routing.router import Router
    from gembridge.services.admission import Admission
    from gembridge.services.work import Executor
    from gembridge.store.database import Store

log = logging.getLogger(__name__)

PRUNE_EVERY_SECONDS = 300
# It is also due once this share of the size limit has been added to the corpus.
PRUNE_EVERY_SHARE = 0.1


class Services:
    """An async context manager. Leaving it stops this process's jobs; the resumable ones can be carried on."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # Set before a server cancels its open calls in order to stop, so that they do not cancel their jobs.
        self.closing = False
        self._next_prune = 0.0

    async def __aenter__(self) -> Self:
        self._stopped = anyio.Event()
        self._host = await anyio.create_task_group().__aenter__()
        # Jobs and other background work. The group has a task of its own, so that any task can stop it.
        self.tasks: TaskGroup = await self._host.start(self._run_tasks)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            await self.stop()
        finally:
            # The caller's own exception is not passed in, or it would come out wrapped in a group.
            await self._host.__aexit__(None, None, None)

    async def stop(self) -> None:
        self.closing = True
        self.tasks.cancel_scope.cancel()
        with anyio.CancelScope(shield=True):
            await self._stopped.wait()

    async def _run_tasks(self, task_status: TaskStatus[TaskGroup]) -> None:
        # Shielded, so that a cancelled caller can still record the cancellation of its job before the job is dropped.
        with anyio.CancelScope(shield=True):
            try:
                async with anyio.create_task_group() as tasks:
                    task_status.started(tasks)
                    await anyio.sleep_forever()
            finally:
                if "router" in vars(self):
                    await self.router.close()
                if "store" in vars(self):
                    await anyio.to_thread.run_sync(self.store.close)
                self._stopped.set()

    @cached_property
    def store(self) -> "Store":
        from gembridge.store.database import Store

        return Store.open(self.settings)

    @cached_property
    def corpus(self) -> "CorpusFolder":
        from gembridge.corpus.folder import CorpusFolder

        return CorpusFolder(self.settings)

    @cached_property
    def ledger(self) -> "Ledger":
        from gembridge.routing.ledger import Ledger

        return Ledger(self.settings)

    @cached_property
    def router(self) -> "Router":
        from gembridge.routing.router import Router

        return Router(self.settings, self.store, self.ledger)

    @cached_property
    def executor(self) -> "Executor":
        from gembridge.services.work import Executor

        return Executor(self.settings, self.store, self.corpus, self.router, self.prune_if_due)

    @cached_property
    def runner(self) -> "Runner":
        from gembridge.jobs.runner import Runner

        return Runner(self.store, self.tasks, self._find_work)

    @cached_property
    def queue(self) -> "Dispatcher | None":
        if not self.settings.database_url:
            return None
        from gembridge.jobs.queue import Queue

        return Queue(self.store)

    @cached_property
    def jobs(self) -> "JobBoard":
        from gembridge.jobs.board import JobBoard

        return JobBoard(
            self.store,
            self.runner,
            self.queue,
            most_jobs=self.settings.config.max_jobs,
            check_resumed=lambda tx, job: self.admission.check_resumed(tx, job),
        )

    @cached_property
    def admission(self) -> "Admission":
        from gembridge.services.admission import Admission

        return Admission(self.router, self.ledger, has_queue=bool(self.queue))

    async def prune_if_due(self) -> None:
        keep = self.settings.config.retention
        if anyio.current_time() < self._next_prune and self.corpus.new_bytes < PRUNE_EVERY_SHARE * keep.blob_mb * MIB:
            return
        self._next_prune, self.corpus.new_bytes = anyio.current_time() + PRUNE_EVERY_SECONDS, 0
        from gembridge.corpus.prune import prune_corpus
        from gembridge.store.prune import prune

        try:
            await anyio.to_thread.run_sync(prune, self.store, keep)
            await anyio.to_thread.run_sync(prune_corpus, self.corpus, self.store, keep)
        except GembridgeError as error:
            log.warning("Pruning failed: %s", error.message)

    def _find_work(self, kind: str, spec: str) -> "Work":
        return partial(self.executor.resume, kind, spec)
