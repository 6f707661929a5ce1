"""Postgres, for a store that several machines share."""

import re
from typing import Any

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.pq import TransactionStatus
from sqlalchemy import Connection, Table, create_engine, make_url
from sqlalchemy.dialects import postgresql
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from gembridge.errors import GembridgeError, UsageError
from gembridge.store.engines import CONNECTIONS, DatabaseTime
from gembridge.store.outages import StoreUnavailable

CONNECT_SECONDS = 3
STATEMENT_SECONDS = 30
# A machine that is lost in the middle of a write holds up the others for this long, which is less than a lease.
ABANDONED_SECONDS = 6

_WRITERS_LOCK = 0x67656D62
_CLOCK = "SELECT date_part('epoch', clock_timestamp()), date_part('epoch', pg_postmaster_start_time())"
_CLOCK_AFTER_LOCK = (
    f"{_CLOCK} FROM (SELECT set_config('idle_in_transaction_session_timeout', '{ABANDONED_SECONDS}s', true), "
    f"pg_advisory_xact_lock({_WRITERS_LOCK})) AS turn"
)
# The URL's own parameters outrank these.
_DEFAULTS = {
    "application_name": "gembridge",
    "connect_timeout": CONNECT_SECONDS,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
# A failure to connect has no SQLSTATE.
_REFUSAL = re.compile(r"authentication failed|no password supplied|pg_hba\.conf|does not exist|not permitted to log in")


class _BoundedConnection(psycopg.Connection[Any]):
    """A frozen server still acknowledges packets, so no TCP timeout would end the wait for it."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        between_transactions = self.pgconn.transaction_status == TransactionStatus.IDLE
        try:
            return super().wait(gen, interval, CONNECT_SECONDS if between_transactions else STATEMENT_SECONDS)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.close()
            raise


class Postgres:
    conninfo: str

    def __init__(self, database_url: str) -> None:
        try:
            url = make_url(database_url)
            if url.get_backend_name() not in ("postgresql", "postgres") or "@" in (url.host or ""):
                raise ValueError
            self.engine = create_engine(
                url.set(drivername="postgresql+psycopg"),
                creator=lambda: _BoundedConnection.connect(self.conninfo),
                pool_size=CONNECTIONS,
                max_overflow=-1,
                pool_use_lifo=True,
                pool_pre_ping=True,
                hide_parameters=True,
                use_native_hstore=False,
            )
            given = dict(self.engine.dialect.create_connect_args(url)[1])
            given.pop("context", None)
            self.conninfo = make_conninfo(**{**_DEFAULTS, **given, "client_encoding": "utf8"})
        except (ArgumentError, ValueError, psycopg.ProgrammingError):
            # The parsers' own messages quote the URL, password and all.
            raise UsageError(
                "bad_config",
                "database_url is not a Postgres URL, or has a parameter that Postgres does not know.",
                "Write it as postgresql://user:password@host/database, with any @ in the password as %40.",
            ) from None
        place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        self.name = f"Postgres at {place or 'its socket'}/{url.database or ''}"

    def begin(self, connection: Connection, *, write: bool) -> DatabaseTime:
        # As on SQLite: a reader sees one moment, and a writer sees all that came before its turn.
        driver: Any = connection.connection.driver_connection
        levels = psycopg.IsolationLevel
        driver.isolation_level = levels.READ_COMMITTED if write else levels.REPEATABLE_READ
        return DatabaseTime(*connection.exec_driver_sql(_CLOCK_AFTER_LOCK if write else _CLOCK).one())

    def insert(self, table: Table) -> Any:
        return postgresql.insert(table)

    def create_extras(self, connection: Connection) -> None:
        from procrastinate.schema import SchemaManager

        encoding = connection.exec_driver_sql("SHOW server_encoding").scalar()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise self._refused(f"its encoding is {encoding}", "Create the database with ENCODING 'UTF8'.")
        connection.exec_driver_sql(SchemaManager.get_schema().replace("%", "%%"))

    def explain(self, error: SQLAlchemyError) -> GembridgeError | None:
        cause = getattr(error, "orig", None)
        if not isinstance(cause, psycopg.Error):
            return None
        reason = " ".join(str(cause).partition("\n")[0].rpartition("failed: ")[2].removeprefix("FATAL:").split())
        reason, state = reason.rstrip("."), cause.sqlstate or ""
        if state == "53100":
            return GembridgeError(
                "store_full",
                f"Cannot write to {self.name}: its disk is full. Finished work is kept.",
                "Free some space there, or lower `retention` and run `gembridge prune`, then ask again.",
            )
        if state in ("XX001", "XX002"):
            return GembridgeError(
                "store_corrupt", f"{self.name} is damaged: {reason}.", "Restore it, or name a new, empty database."
            )
        if state in ("42501", "3F000"):
            return self._refused(reason, "Make the user in database_url the owner of the database.")
        if not state and _REFUSAL.search(reason):
            return self._refused(reason, "Check the user, password and database in database_url; `createdb` makes one.")
        if state.startswith("54"):
            return UsageError("invalid_argument", f"A value is too long for {self.name}.", "Use a shorter name or id.")
        # 25006: a standby, during a failover. 42P01: a new, empty database, whose schema the next query creates.
        if isinstance(cause, psycopg.OperationalError | psycopg.InterfaceError) or state in ("25P03", "25006", "42P01"):
            self.engine.dispose()
            return StoreUnavailable(self.name, reason)
        return None

    def release_space(self, *, erase: bool) -> None:
        """Nothing to do: autovacuum reclaims the space."""

    def make_reserve(self) -> None:
        """Its disk is its administrator's."""

    def give_up_reserve(self) -> None:
        pass

    def _refused(self, reason: str, fix: str) -> UsageError:
        return UsageError("store_refused", f"Cannot use {self.name}: {reason}.", fix)
