"""Transactions. A query is a plain function of a `Transaction`, and the store runs it off the event loop."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

import anyio
from anyio import to_thread
from sqlalchemy import Connection, CursorResult, Executable, Table, bindparam, func, insert, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from gembridge.errors import GembridgeError, UsageError
from gembridge.settings import Settings
from gembridge.store import schema
from gembridge.store.backlog import Backlog
from gembridge.store.clock import SYSTEM_CLOCK, Clock
from gembridge.store.engines import CONNECTIONS, Database, Sqlite
from gembridge.store.outages import RETRY_SECONDS, StoreLocked, StoreUnavailable, should_retry
from gembridge.store.text import Text

P = ParamSpec("P")
T = TypeVar("T")

# No lease could be renewed during an outage, so none lapses until its owner has had this long to renew it.
GRACE_SECONDS = 5
# A newer gembridge may upgrade the store under a running one, which notices within this long.
VERSION_SECONDS = 1
# How long a new version is announced before the tables change, so that every running process has noticed.
NOTICE_SECONDS = VERSION_SECONDS + 0.25

# The version of the tables, and the newest that has been announced.
_VERSIONS = select(func.min(schema.schema_version.c.version), func.max(schema.schema_version.c.version))
_FIND_RECEIPT = select(schema.receipts).where(schema.receipts.c.id == bindparam("receipt"))
# Postgres gives a transaction an id only when it changes something.
_LEAVE_RECEIPT = insert(schema.receipts).from_select(
    list(schema.receipts.c),
    select(bindparam("receipt", type_=Text), bindparam("now", type_=schema.receipts.c.created_at.type)).where(
        func.pg_current_xact_id_if_assigned().is_not(None)
    ),
)


@dataclass(frozen=True)
class Transaction:
    connection: Connection
    now: float
    # The same moment by this process's own clock.
    monotonic: float
    # A lease holds if it ends after this: `now`, except just after an outage.
    lease_horizon: float
    _upsert: Callable[[Table, bool], Executable]

    def execute(self, statement: Executable, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def put(self, table: Table, *rows: Mapping[str, Any], replace: bool = True) -> None:
        """Insert whole rows. One whose key is taken replaces the old row, or with `replace=False` is dropped."""
        if rows:
            self.connection.execute(self._upsert(table, replace), rows)


class Store:
    """Writers take turns across every process that shares the store, so a check and its write are atomic."""

    def __init__(self, database: Database, clock: Clock = SYSTEM_CLOCK, *, migrates: bool = True) -> None:
        """Unless it `migrates`, its queries may meet the tables of any earlier version."""
        self.database = database
        self._migrates = migrates
        self.clock = clock
        self.backlog = Backlog(lambda: self.transaction(write=True))
        self._upsert = cache(self._build_upsert)
        self._schema_checked = False
        self._checking_schema = threading.Lock()
        self._version_seen_at = -math.inf
        # Threads of one process wait here, where it costs neither a sleep (SQLite) nor a connection (Postgres).
        self._writing = threading.Lock()
        self._writers = anyio.CapacityLimiter(1)
        self._readers = anyio.CapacityLimiter(CONNECTIONS - 1)
        self._outage: StoreUnavailable | None = None
        self._outage_at = -math.inf

    @classmethod
    def open(cls, settings: Settings, clock: Clock = SYSTEM_CLOCK) -> "Store":
        """On Postgres a transaction's time is the server's, since the machines must agree on it."""
        if not settings.database_url:
            return cls(Sqlite(settings.make_home() / "state.db", clock.time), clock)
        if not (find_spec("psycopg") and find_spec("procrastinate")):
            raise UsageError(
                "fleet_not_installed",
                "database_url is set, but the Postgres driver and the queue are not installed.",
                "Install gembridge with its `fleet` extra, as `gembridge[fleet]`.",
            )
        from gembridge.store.postgres import Postgres

        return cls(Postgres(settings.database_url), clock)

    @property
    def is_local(self) -> bool:
        """No other machine uses it."""
        return isinstance(self.database, Sqlite)

    async def read(self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._in_thread(_Query(self, lambda tx: query(tx, *args, **kwargs), write=False), self._readers)

    async def write(self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._in_thread(_Query(self, lambda tx: query(tx, *args, **kwargs), write=True), self._writers)

    async def write_when_room(
        self, query: Callable[Concatenate[Transaction, P], object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """For work that has been paid for, and must reach its caller even if the disk is full."""
        try:
            await self.write(query, *args, **kwargs)
        except GembridgeError as error:
            if error.code != "store_full":
                raise
            self.backlog.add(lambda tx: query(tx, *args, **kwargs))
            self.database.give_up_reserve()
            await to_thread.run_sync(self._try_backlog, limiter=self._writers)

    def run(self, query: Callable[[Transaction], T], *, write: bool) -> T:
        """`read` or `write`, for code that already runs in a thread."""
        attempt = _Query(self, query, write=write)
        while True:
            try:
                return attempt(time.monotonic())
            except StoreUnavailable:
                if not should_retry():
                    raise
            time.sleep(RETRY_SECONDS)

    @contextmanager
    def transaction(self, *, write: bool, asked_at: float | None = None) -> Iterator[Transaction]:
        """Blocks, and does not wait for a database that is unavailable."""
        asked_at = asked_at or time.monotonic()
        if self._migrates and not self._schema_checked:
            with self._checking_schema:
                while not self._schema_checked:
                    self._create_or_migrate(asked_at)
        with self._begin(asked_at, write=write) as tx:
            if not self._migrates:
                self._find_or_create(tx)
            elif time.monotonic() - self._version_seen_at >= VERSION_SECONDS:
                self._check_version(tx)
            yield tx

    def close(self) -> None:
        self._try_backlog()
        self.database.engine.dispose()

    def _try_backlog(self) -> None:
        with suppress(GembridgeError):
            self.backlog.write()

    async def _in_thread(self, attempt: Callable[[float], T], threads: anyio.CapacityLimiter) -> T:
        while True:
            try:
                return await to_thread.run_sync(attempt, time.monotonic(), limiter=threads)
            except StoreUnavailable:
                if not should_retry():
                    raise
            await anyio.sleep(RETRY_SECONDS)

    @contextmanager
    def _begin(self, asked_at: float, *, write: bool) -> Iterator[Transaction]:
        with self._writing if write else nullcontext():
            # Fail the queries that queued behind a failed one. Otherwise each would wait for its own timeout, in turn.
            outage = self._outage
            if outage and asked_at < self._outage_at and (write or not isinstance(outage, StoreLocked)):
                raise type(outage)(self.database.name, outage.reason)
            with self._explained(), self.database.engine.begin() as connection:
                began = self.database.begin(connection, write=write)
                monotonic = time.monotonic()
                steady_seconds = min(began.now - began.started, monotonic - self._outage_at)
                horizon = began.now if steady_seconds > GRACE_SECONDS else 0
                yield Transaction(connection, began.now, monotonic, horizon, self._upsert)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            explained = self.database.explain(error)
            if isinstance(explained, StoreUnavailable):
                self._outage, self._outage_at, self._schema_checked = explained, time.monotonic(), False
            if explained:
                raise explained from error
            raise

    def _create_or_migrate(self, asked_at: float) -> None:
        # Reading first, so that a store which another process has locked can still be read.
        with self._begin(asked_at, write=False) as tx:
            found = self._find(tx)
        if found is None:
            with self._begin(asked_at, write=True) as tx:
                found = self._find_or_create(tx)
        if found == schema.VERSION:
            self._schema_checked = True
            return
        from gembridge.store.migrations.upgrade import upgrade

        upgrade(lambda: self._connection(asked_at), self.database.name, notice_seconds=NOTICE_SECONDS)

    @contextmanager
    def _connection(self, asked_at: float) -> Iterator[Connection]:
        with self._begin(asked_at, write=True) as tx:
            yield tx.connection

    def _find_or_create(self, tx: Transaction) -> int:
        """The version of the tables."""
        if (found := self._find(tx)) is not None:
            return found
        schema.metadata.create_all(tx.connection, checkfirst=False)
        self.database.create_extras(tx.connection)
        tx.put(schema.schema_version, {"version": schema.VERSION}, replace=False)
        return schema.VERSION

    def _find(self, tx: Transaction) -> int | None:
        inspector, versions = inspect(tx.connection), schema.schema_version
        tables = inspector.get_table_names()
        if versions.name not in tables or [c["name"] for c in inspector.get_columns(versions.name)] != ["version"]:
            if taken := sorted({*schema.metadata.tables, "procrastinate_jobs"}.intersection(tables)):
                raise self._foreign(taken[0])
            return None
        found, announced = tx.execute(_VERSIONS).one()
        if isinstance(announced, int) and announced > schema.VERSION:
            raise self._too_new(announced)
        # Other programs keep such a table too. Every version of our store also has the ledger's.
        if not isinstance(found, int) or schema.daily_use.name not in tables:
            raise self._foreign(versions.name)
        return found

    def _check_version(self, tx: Transaction) -> None:
        _, announced = tx.execute(_VERSIONS).one()
        if announced != schema.VERSION:
            raise self._too_new(announced)
        self._version_seen_at = time.monotonic()

    def _foreign(self, table: str) -> GembridgeError:
        return GembridgeError(
            "store_foreign",
            f"{self.database.name} belongs to another program: it has a table `{table}` of its own.",
            "Give gembridge a home, or a database, that it does not share.",
        )

    def _too_new(self, version: int) -> GembridgeError:
        return GembridgeError(
            "store_too_new",
            f"{self.database.name} has schema version {version}; this gembridge knows {schema.VERSION}. "
            "It was left as it is.",
            "Upgrade gembridge and start it again, or point this one at another home or database.",
        )

    def _build_upsert(self, table: Table, replace: bool) -> Executable:
        insert = self.database.insert(table)
        others = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
        statement: Executable = (
            insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)
            if replace and others
            else insert.on_conflict_do_nothing()
        )
        return statement


class _Query(Generic[T]):
    """A query that takes effect once, however often it is tried.

    A connection that breaks during COMMIT does not say whether the commit happened. So a write that may be tried
    again leaves a receipt, which the next try looks for.
    """

    def __init__(self, store: Store, query: Callable[[Transaction], T], *, write: bool) -> None:
        self._store = store
        self._query = query
        self._write = write
        may_repeat = write and should_retry() and not store.is_local
        self._receipt = secrets.token_hex(12) if may_repeat else None
        self._reached_commit = False

    def __call__(self, asked_at: float) -> T:
        if self._write:
            self._store.backlog.write()
        with self._store.transaction(write=self._write, asked_at=asked_at) as tx:
            if not (self._reached_commit and tx.execute(_FIND_RECEIPT, receipt=self._receipt).first()):
                self._result = self._query(tx)
                if self._receipt:
                    tx.execute(_LEAVE_RECEIPT, receipt=self._receipt, now=tx.now)
                    self._reached_commit = True
        return self._result
