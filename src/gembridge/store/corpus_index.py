"""What this machine knows about its corpus: which files gave which texts, and which texts were asked about.

It is a database of its own, since it must never be a fleet's. It can be lost: whatever fails here is a miss.
"""

import logging
import os
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

log = logging.getLogger(__name__)

_BUSY_SECONDS = 5
_KEYS_A_QUERY = 500
_PASSING = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
# A rollback journal, since a write-ahead log cannot even be read on a full disk, and keeps what was deleted.
_SETUP = """
PRAGMA synchronous=OFF;
PRAGMA secure_delete=ON;
CREATE TABLE IF NOT EXISTS files (
    key BLOB PRIMARY KEY, stamp TEXT, label TEXT, body BLOB, digests TEXT, read_at REAL, checksum INTEGER
);
CREATE TABLE IF NOT EXISTS asked (digest TEXT PRIMARY KEY, asked_at REAL) WITHOUT ROWID;
"""


class FileRow(NamedTuple):
    key: bytes
    # Changes when the file does.
    stamp: str
    label: str
    # What reading it gave, as JSON, and the texts that this names, with spaces between them.
    body: bytes
    digests: str
    read_at: float


class CorpusIndex:
    """Its methods block."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def files(self, keys: Sequence[bytes]) -> dict[bytes, FileRow]:
        found: dict[bytes, FileRow] = {}
        if keys:
            with self._forgiving(), self._connect() as database:
                for start in range(0, len(keys), _KEYS_A_QUERY):
                    batch = keys[start : start + _KEYS_A_QUERY]
                    rows = database.execute(f"SELECT * FROM files WHERE key IN ({','.join('?' * len(batch))})", batch)
                    found |= {row[0]: FileRow._make(row[:-1]) for row in rows if row[-1] == _checksum(row[:-1])}
        return found

    def add_files(self, rows: Collection[FileRow]) -> None:
        if rows:
            with self._forgiving(), self._connect() as database:
                database.executemany(
                    "INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)",
                    ((*row, _checksum(row)) for row in rows),
                )

    def mark_asked(self, digests: Collection[str], now: float) -> None:
        if digests:
            with self._forgiving(), self._connect() as database:
                database.executemany("INSERT OR REPLACE INTO asked VALUES (?, ?)", ((one, now) for one in digests))

    def asked(self) -> dict[str, float]:
        """When each text was last asked about."""
        asked: dict[str, float] = {}
        if self._path.exists():
            with self._forgiving(), self._connect() as database:
                asked |= database.execute("SELECT digest, asked_at FROM asked WHERE typeof(asked_at) = 'real'")
        return asked

    def forget(self, remaining: Collection[str], *, read_before: float) -> None:
        """Drop what names a text that is not `remaining`, and the older records of files that gave no text."""
        if not self._path.exists():
            return
        if not remaining:
            self._remove()
            return

        def is_dead(digests: str) -> bool:
            return not all(digest in remaining for digest in digests.split())

        with self._forgiving(), self._connect() as database:
            database.create_function("is_dead", 1, is_dead)
            database.execute(
                "DELETE FROM files WHERE is_dead(digests) OR (digests = '' AND read_at < ?)", [read_before]
            )
            database.execute("DELETE FROM asked WHERE is_dead(digest)")

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        # SQLite would let everyone read a new file. Never open an existing one here: closing it would drop its locks.
        with suppress(FileExistsError):
            os.close(os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        with closing(sqlite3.connect(self._path, timeout=_BUSY_SECONDS)) as database, database:
            database.executescript(_SETUP)
            yield database

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeError) as error:
            log.warning("The corpus index cannot be used: %s", error)
            # Damage shows in many ways, such as a column that is missing or a text that cannot be decoded.
            if (
                not isinstance(error, OSError | UnicodeEncodeError)
                and getattr(error, "sqlite_errorcode", 0) & 0xFF not in _PASSING
            ):
                self._remove()

    def _remove(self) -> None:
        for suffix in ("", "-journal"):
            with suppress(OSError):
                os.unlink(f"{self._path}{suffix}")


def _checksum(row: Sequence[object]) -> int:
    """Of all but its time."""
    return crc32(ascii(tuple(row[:-1])).encode())
