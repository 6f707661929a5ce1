"""What `doctor` says of the database and the workers."""

from contextlib import closing
from dataclasses import dataclass

from gembridge.errors import GembridgeError
from gembridge.jobs.queue import NO_WORKER
from gembridge.settings import Settings
from gembridge.store import queue, schema
from gembridge.store.database import Store


@dataclass(frozen=True)
class StoreHealth:
    name: str
    problem: GembridgeError | None = None
    # None on SQLite, which needs no workers, and when the database has a problem.
    workers: int | None = None
    waiting_jobs: int = 0

    @property
    def worker_problem(self) -> GembridgeError | None:
        return NO_WORKER if self.workers == 0 else None


def check_store(settings: Settings) -> StoreHealth:
    """Blocks. The store must open, have our schema and take a write."""
    name = "Postgres" if settings.database_url else str(settings.home / "state.db")
    try:
        with closing(Store.open(settings)) as store:
            name = store.database.name
            with store.transaction(write=True) as tx:
                tx.put(schema.receipts, {"id": "doctor", "created_at": tx.now})
                if not settings.database_url:
                    return StoreHealth(name)
                return StoreHealth(name, workers=queue.count_workers(tx), waiting_jobs=queue.count_waiting(tx))
    except GembridgeError as error:
        return StoreHealth(name, problem=error)
