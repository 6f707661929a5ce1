"""Postgres, for a store that several machines share."""

from typing import Any

from sqlalchemy import Connection, Table, create_engine, make_url
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import ArgumentError, InterfaceError, OperationalError, SQLAlchemyError

from gembridge.errors import GembridgeError, UsageError

_WRITERS_LOCK = 0x67656D62


class Postgres:
    def __init__(self, database_url: str) -> None:
        try:
            url = make_url(database_url).set(drivername="postgresql+psycopg")
            self.engine = create_engine(
                url, pool_pre_ping=True, hide_parameters=True, connect_args={"connect_timeout": 3}
            )
        except (ArgumentError, ValueError):
            raise UsageError(
                "bad_config", "database_url is not a URL.", "Write it as postgresql://user:password@host/database."
            ) from None
        except ImportError:
            raise UsageError(
                "fleet_not_installed",
                "database_url is set, but the Postgres driver is not installed.",
                "Install gembridge with its `fleet` extra.",
            ) from None
        self.name = f"Postgres at {url.host or 'its socket'}/{url.database}"

    def begin(self, connection: Connection, *, write: bool) -> float:
        if write:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})")
        return float(connection.exec_driver_sql("SELECT extract(epoch FROM clock_timestamp())").scalar_one())

    def insert(self, table: Table) -> Any:
        return postgresql.insert(table)

    def explain(self, error: SQLAlchemyError) -> GembridgeError | None:
        if not isinstance(error, OperationalError | InterfaceError):
            return None
        return GembridgeError(
            "store_unavailable", f"{self.name} does not answer.", "Check the database, then try again."
        )

    def release_space(self) -> None:
        """Autovacuum does it."""
