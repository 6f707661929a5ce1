import pytest

from tests.fleet.fleet import Fleet
from tests.support.postgres import PostgresServer


@pytest.fixture(scope="package")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def fleet(world, postgres):
    postgres.start()
    with Fleet(world, postgres.new_database()) as running:
        yield running
