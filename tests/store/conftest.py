from contextlib import closing

import pytest

from gembridge.store.database import Store
from tests.support.postgres import PostgresServer


@pytest.fixture(scope="package")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def either(request, world):
    """The world, once on each database."""
    if request.param == "postgres":
        world.configure(database_url=request.getfixturevalue("postgres").new_database())
    return world


@pytest.fixture
def store(either):
    with closing(Store.open(either.settings())) as opened:
        yield opened
