"""`gembridge worker`."""

import os
import signal
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, plain, start, with_services
from gembridge.errors import UsageError

if TYPE_CHECKING:
    from anyio import CancelScope

    from gembridge.services.shared import Services


def register(app: Typer) -> None:
    app.command()(worker)


def worker(
    concurrency: Annotated[int, Option(min=1, help="How many jobs to run at once.")] = 16,
    keys_file: options.KeysFile = None,
) -> None:
    """Run analysis jobs from the Postgres queue that `database_url` names."""
    with exit_on_error():
        settings = start(keys_file=keys_file)
        if not settings.database_url:
            raise UsageError(
                "no_database",
                "A worker takes its jobs from Postgres, and none is in use. With SQLite, jobs need no worker.",
                "Set database_url in config.yaml, or GEMBRIDGE_DATABASE_URL, and do not set backend to direct.",
            )
        if not (settings.config.providers or settings.vertex):
            settings.require_keys()
        _prepare_process()
        with_services(lambda services: _work(services, concurrency), settings)


def _prepare_process() -> None:
    import asyncio
    import logging

    class Brief(logging.Handler):
        """The queue's libraries log a traceback for every try while the database is away."""

        def emit(self, record: logging.LogRecord) -> None:
            logging.getLogger("gembridge.queue").warning("%s", record.getMessage().partition("\n")[0])

    for library in ("procrastinate", "psycopg", "asyncio"):
        logging.getLogger(library).addHandler(Brief())
    if sys.platform == "win32":
        # psycopg cannot use the default loop there.
        asyncio.set_event_loop_policy(asyncio.WindowsSelectorEventLoopPolicy())


async def _work(services: "Services", concurrency: int) -> None:
    import anyio

    # Open the store before importing the worker: if the `fleet` extra is missing, its error says so.
    store = services.store
    from gembridge.jobs.worker import Worker, WorkerOptions
    from gembridge.routing.slots import Routing

    # A first job would otherwise wait for these to load.
    _ = services.executor
    await services.router.provider(Routing(vertex=services.settings.vertex))
    worker_options = WorkerOptions(concurrency=concurrency, prune=services.prune_if_due, notify=_notify)
    queue_worker = Worker(store, services.runner, services.tasks, worker_options)
    taking = anyio.CancelScope()
    leaving = anyio.CancelScope()
    if os.name != "nt":
        services.tasks.start_soon(_cancel_on_signals, taking, leaving)
    with taking:
        await queue_worker.run()
    _notify("Stopping: keeping the replies that are on their way, and leaving the jobs to other workers.")
    with leaving, anyio.move_on_after(services.settings.config.serve.drain_seconds):
        await queue_worker.hand_over()


async def _cancel_on_signals(*scopes: "CancelScope") -> None:
    """Each signal ends one more stage."""
    import anyio

    with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
        for scope in scopes:
            await anext(signals)
            scope.cancel()


def _notify(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)
