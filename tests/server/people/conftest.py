from contextlib import nullcontext

import pytest

from tests.support.postgres import PostgresServer


@pytest.fixture(scope="package")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def either(request, world, monkeypatch):
    """The world, once on each database."""
    monkeypatch.setattr("gembridge.jobs.worker.SWEEP_SECONDS", 0.25)
    with request.getfixturevalue("postgres").database() if request.param == "postgres" else nullcontext() as url:
        world.limit()
        world.configure(database_url=url)
        yield world
