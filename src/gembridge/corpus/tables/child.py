"""The process in which DuckDB runs. It is sent one task, and its folder is that of the derived files."""

import csv
import os
import pickle
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import duckdb

from gembridge.corpus.tables.querying import run_query
from gembridge.corpus.tables.values import LogSource, Profile, QueryFailed, TableSource
from gembridge.corpus.texts import Texts
from gembridge.errors import GembridgeError

_MOST_THREADS = 4


def _connected(memory_mb: int) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            # Below the limit at which the process is killed, so that most queries end with a message.
            "memory_limit": f"{memory_mb * 3 // 4}MiB",
            "threads": min(os.cpu_count() or 1, _MOST_THREADS),
            "temp_directory": "",
            "secret_directory": "none",
        }
    )
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET max_expression_depth = 20000")
    return database


def _build(
    database: duckdb.DuckDBPyConnection, folder: str, wanted: Sequence[tuple[TableSource | LogSource, str]]
) -> list[Profile | str]:
    """For one that cannot be built, why not."""
    from gembridge.corpus.tables.building import build_table

    database.execute("SET parquet_metadata_cache = true")
    built: list[Profile | str] = []
    for source, target in wanted:
        try:
            if isinstance(source, TableSource):
                built.append(build_table(database, Texts(folder), source, target))
            else:
                from gembridge.corpus.tables.log_lines import build_lines

                built.append(build_lines(database, Texts(folder), source, target))
        except (duckdb.Error, csv.Error, GembridgeError, OSError) as error:
            built.append((getattr(error, "strerror", None) or str(error)).partition("\n")[0])
    return built


def _end_with_parent(pid: int) -> None:
    import psutil

    # By the id that it gave, since it may have been killed before this process had started.
    with suppress(psutil.Error):
        parent = psutil.Process(pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.1)
    os._exit(1)


def _main() -> None:
    os.umask(0o077)
    parent, task, memory_mb, arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, args=[parent], daemon=True).start()
    result: Any
    try:
        result = (_build if task == "build" else run_query)(_connected(memory_mb), *arguments)
    except (duckdb.Error, QueryFailed, RecursionError) as error:
        result = QueryFailed(str(error))
    pickle.dump(result, sys.stdout.buffer)
    sys.stdout.flush()


if __name__ == "__main__":
    _main()
