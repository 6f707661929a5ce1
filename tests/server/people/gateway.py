"""A gateway that several people use."""

from contextlib import asynccontextmanager
from functools import partial

from anyio import to_thread

from gembridge.jobs.worker import Worker, WorkerOptions
from gembridge.services.shared import Services
from tests.support.daemons import Served, serve


@asynccontextmanager
async def shared_gateway(world):
    """On Postgres, with a worker."""
    async with serve(world) as served, Services(world.settings()) as services:
        if world.config.get("database_url"):
            options = WorkerOptions(concurrency=32, prune=services.prune_if_due, notify=lambda message: None)
            services.tasks.start_soon(Worker(services.store, services.runner, services.tasks, options).run)
        yield served


async def command(world, *args):
    done = await to_thread.run_sync(partial(world.run, *args))
    assert done.returncode == 0, done.stderr
    return done.stdout


async def join(world, served, name, *share):
    """The gateway, as a person with a new token reaches it."""
    token = (await command(world, "tokens", "add", name, *share)).removesuffix("\n")
    return Served(served.url, served.http, served.daemon, token)
