"""What differs between SQLite and Postgres: connecting, the lock that orders writers, the clock, and the errors."""

import math
import os
import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from sqlalchemy import URL, Connection, Engine, Table, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import SQLAlchemyError

from gembridge.errors import GembridgeError
from gembridge.store.outages import StoreLocked

BUSY_SECONDS = 30
# What a process keeps open: one writer, and the rest readers.
CONNECTIONS = 4
_RESERVE_BYTES = 1 << 19
_SHARED_MEMORY_BYTES = 1 << 15
_FIRST_VACUUM_PAGES, _MOST_VACUUM_PAGES = 16, 4096


class DatabaseTime(NamedTuple):
    now: float
    # When the database's server started, if it has one.
    started: float = -math.inf


class Database(Protocol):
    engine: Engine
    name: str

    def begin(self, connection: Connection, *, write: bool) -> DatabaseTime:
        """Start a transaction, after every other writer if it writes, and return the time."""

    def insert(self, table: Table) -> Any:
        """An insert statement that has `on_conflict_do_update` and `on_conflict_do_nothing`."""

    def create_extras(self, connection: Connection) -> None:
        """Add what this kind of database needs beyond the common tables."""

    def explain(self, error: SQLAlchemyError) -> GembridgeError | None:
        """What to tell the user, or None if the error is a bug of ours."""

    def release_space(self, *, erase: bool) -> None: ...

    def make_reserve(self) -> None: ...

    def give_up_reserve(self) -> None: ...


class Sqlite:
    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self.name = str(path)
        self._clock = clock
        self._reserve = f"{path}-reserve"
        self.engine = create_engine(
            URL.create("sqlite", database=self.name),
            connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
            hide_parameters=True,
            max_overflow=-1,
            pool_use_lifo=True,
        )
        self._configure: Callable[[sqlite3.Connection], None] = _with_log
        event.listen(self.engine, "connect", lambda connection, _record: self._configure(connection))
        try:
            # SQLite gives its journal files the mode of this one. Never open an existing database here:
            # closing any descriptor of it would drop the locks of this process's other connections.
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            pass
        except OSError as error:
            raise self._unusable(error.strerror) from error
        self.make_reserve()

    def begin(self, connection: Connection, *, write: bool) -> DatabaseTime:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
        return DatabaseTime(self._clock())

    def insert(self, table: Table) -> Any:
        return sqlite.insert(table)

    def create_extras(self, connection: Connection) -> None:
        pass

    def explain(self, error: SQLAlchemyError) -> GembridgeError | None:
        return self._explain(getattr(error, "orig", None))

    def _explain(self, cause: object) -> GembridgeError | None:
        match getattr(cause, "sqlite_errorcode", 0) & 0xFF:
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return GembridgeError(
                    "store_corrupt",
                    f"{self.name} is damaged, or is not a gembridge store. It was left as it is.",
                    "Move it aside and a new one is made; today's quota count, the cache and the jobs start afresh.",
                )
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return self._full()
            case sqlite3.SQLITE_BUSY:
                return StoreLocked(self.name)
            case sqlite3.SQLITE_LOCKED | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY:
                return self._unusable(cause)
        return None

    def release_space(self, *, erase: bool) -> None:
        """To `erase` is to empty the write-ahead log too, which holds deleted text, and means waiting for readers."""
        checkpoint = f"PRAGMA wal_checkpoint({'TRUNCATE' if erase else 'PASSIVE'})"
        try:
            with self.engine.connect() as connection:
                driver: Any = connection.connection.driver_connection
                driver.executescript(checkpoint)
                # Moved pages go through the log, so each step takes no more room than the steps before have freed.
                pages, left = _FIRST_VACUUM_PAGES, math.inf
                while 0 < (free := driver.execute("PRAGMA freelist_count").fetchone()[0]) < left:
                    # A script, because `execute` would step the pragma once and free one page.
                    driver.executescript(f"PRAGMA incremental_vacuum({pages}); {checkpoint}")
                    pages, left = min(pages * 3 // 2, _MOST_VACUUM_PAGES), free
        except (sqlite3.Error, SQLAlchemyError) as error:
            raise self._explain(getattr(error, "orig", error)) or error from error

    def make_reserve(self) -> None:
        """Room that `prune` can give up, since SQLite can neither delete nor read on a disk that is quite full."""
        with (
            suppress(OSError),
            open(self._reserve, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as reserve,
        ):
            try:
                # Random, or a file system that compresses would keep no room for it.
                reserve.write(os.urandom(_RESERVE_BYTES))
                reserve.flush()
            except OSError:
                self.give_up_reserve()

    def give_up_reserve(self) -> None:
        Path(self._reserve).unlink(missing_ok=True)

    def has_room(self) -> bool:
        """Enough for the log of a small deletion."""
        return shutil.disk_usage(Path(self.name).parent).free >= _RESERVE_BYTES // 2

    def is_open_elsewhere(self) -> bool:
        """It closes this process's connections. The last connection to close removes the shared-memory file."""
        self.engine.dispose()
        with suppress(FileNotFoundError):
            return os.path.getsize(f"{self.name}-shm") >= _SHARED_MEMORY_BYTES
        return False

    @contextmanager
    def without_log(self) -> Iterator[None]:
        """Commits overwrite the file in place, and need no room. Nothing else may have it open, in any process.

        A crash within such a commit would damage the file, so this is only for freeing the first few pages.
        """
        self.engine.dispose()
        self._configure = _without_log
        try:
            with self.engine.connect(), open(self.name, "r+b") as file:
                # A full disk that copies on write would fail half-way through a commit. Here it fails harmlessly.
                start = file.read(_RESERVE_BYTES)
                file.seek(0)
                file.write(start)
                file.flush()
                os.fsync(file.fileno())
            # Closing the file has dropped the connection's lock.
            self.engine.dispose()
        except (OSError, SQLAlchemyError) as error:
            raise self._explain(getattr(error, "orig", None)) or self._full() from error
        else:
            yield
        finally:
            self.engine.dispose()
            self._configure = _with_log

    def _full(self) -> GembridgeError:
        return GembridgeError(
            "store_full",
            f"Cannot write to {self.name}: the disk is full or failing. Finished work is kept.",
            "Free some space, for example with `gembridge prune`, then ask again.",
        )

    def _unusable(self, reason: object) -> GembridgeError:
        return GembridgeError(
            "store_unavailable",
            f"Cannot use {self.name}: {reason}.",
            "Check that you own the file and its folder, and that no other program has locked it.",
        )


def _without_log(connection: sqlite3.Connection) -> None:
    # Only with an exclusive lock can the file be opened with no shared-memory file beside it.
    connection.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=MEMORY; PRAGMA secure_delete=FAST")
    # The lock is kept from here on.
    connection.executescript("BEGIN EXCLUSIVE; COMMIT")


def _with_log(connection: sqlite3.Connection) -> None:
    # A damaged byte must spoil its own row, and not every query that meets it.
    connection.text_factory = lambda data: data.decode(errors="replace")
    # Switching to WAL ignores the busy timeout, so processes that create the store together must retry.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            if connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
                connection.execute("PRAGMA auto_vacuum=INCREMENTAL")
                connection.execute("PRAGMA journal_mode=WAL")
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous=NORMAL")
    # Deleted rows are zeroed where they lay; whole pages go with the vacuum.
    connection.execute("PRAGMA secure_delete=FAST")
    connection.execute("PRAGMA journal_size_limit=16777216")
