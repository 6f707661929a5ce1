from tests.jobs.fleet.conftest import fleet, postgres

__all__ = ["fleet", "postgres"]
