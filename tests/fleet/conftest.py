import pytest

from tests.fleet.fleet import Fleet
from tests.support.postgres import PostgresServer


@pytest.fixture(scope="package")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def fleet(world, postgres):
    with postgres.database() as url, Fleet(world, url) as running:
        yield running
