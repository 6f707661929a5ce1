"""Transactions. A query is a plain function of a `Transaction`, and the store runs it off the event loop."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any, Concatenate, ParamSpec, TypeVar

from anyio import to_thread
from sqlalchemy import Connection, CursorResult, Executable, Table, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from gembridge.errors import GembridgeError
from gembridge.settings import Settings
from gembridge.store import schema
from gembridge.store.engines import Database, Sqlite

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Transaction:
    connection: Connection
    now: float
    _upsert: Callable[[Table, bool], Executable]

    def execute(self, statement: Executable, **parameters: Any) -> CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def put(self, table: Table, *rows: Mapping[str, Any], replace: bool = True) -> None:
        """Insert whole rows. One whose key is taken replaces the old row, or with `replace=False` is dropped."""
        if rows:
            self.connection.execute(self._upsert(table, replace), rows)


class Store:
    """Writers take turns across every process that shares the store, so a check and its write are atomic."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._upsert = cache(self._build_upsert)
        self._schema_checked = False
        # SQLite's own wait for a writer is a sleep, which threads of one process need not pay.
        self._writing: AbstractContextManager[Any] = threading.Lock() if isinstance(database, Sqlite) else nullcontext()

    @classmethod
    def open(cls, settings: Settings) -> "Store":
        if settings.database_url:
            from gembridge.store.postgres import Postgres

            return cls(Postgres(settings.database_url))
        return cls(Sqlite(settings.make_home() / "state.db"))

    async def read(self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await to_thread.run_sync(self._run, False, lambda tx: query(tx, *args, **kwargs))

    async def write(self, query: Callable[Concatenate[Transaction, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await to_thread.run_sync(self._run, True, lambda tx: query(tx, *args, **kwargs))

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Transaction]:
        """For code that already runs in a thread."""
        with self._explained():
            if not self._schema_checked:
                with self._begin(write=True) as tx:
                    self._check_schema(tx)
                self._schema_checked = True
            with self._begin(write=write) as tx:
                yield tx

    def close(self) -> None:
        self.database.engine.dispose()

    def _run(self, write: bool, query: Callable[[Transaction], T]) -> T:
        with self.transaction(write=write) as tx:
            return query(tx)

    @contextmanager
    def _begin(self, *, write: bool) -> Iterator[Transaction]:
        with self._writing if write else nullcontext(), self.database.engine.begin() as connection:
            yield Transaction(connection, self.database.begin(connection, write=write), self._upsert)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except SQLAlchemyError as error:
            if explained := self.database.explain(error):
                raise explained from error
            raise

    def _check_schema(self, tx: Transaction) -> None:
        if not inspect(tx.connection).has_table(schema.schema_version.name):
            if taken := sorted(schema.metadata.tables.keys() & inspect(tx.connection).get_table_names()):
                raise GembridgeError(
                    "store_foreign",
                    f"{self.database.name} belongs to another program: it has a table `{taken[0]}` of its own.",
                    "Give gembridge a home, or a database, that it does not share.",
                )
            schema.metadata.create_all(tx.connection, checkfirst=False)
            tx.put(schema.schema_version, {"version": schema.VERSION}, replace=False)
        found = tx.execute(select(schema.schema_version.c.version)).scalar()
        if found != schema.VERSION:
            raise GembridgeError(
                "store_too_new",
                f"{self.database.name} has schema version {found}; this gembridge knows {schema.VERSION}. "
                "It was left as it is.",
                "Upgrade gembridge, or point this one at another home or database.",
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
