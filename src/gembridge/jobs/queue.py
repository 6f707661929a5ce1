"""The `Dispatcher` for several machines: a job goes on Procrastinate's queue, for `gembridge worker` to take."""

from gembridge.errors import GembridgeError
from gembridge.progress import Progress, counted
from gembridge.store import queue
from gembridge.store.database import Store
from gembridge.store.jobs import JobRow

NO_WORKER = GembridgeError(
    "no_worker",
    "No worker is running, so jobs stay queued.",
    "Start `gembridge worker` with the same database_url.",
)


class Queue:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def dispatch(self, job: JobRow) -> Progress:
        missing, workers = await self._store.read(lambda tx: (queue.missing(tx, job.id), queue.count_workers(tx)))
        if missing:
            await self._store.write(queue.enter_missing, job.id)
        if not workers:
            return Progress(NO_WORKER.code, str(NO_WORKER))
        return Progress("queued", f"Waiting for a free worker ({counted(workers, 'worker')} running)")
