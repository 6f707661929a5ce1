"""A Parquet file as CSV, streamed from a child process, which alone loads DuckDB."""

import csv
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import BinaryIO

from gembridge.processes import without_secrets
from gembridge.processes.guardian import temporary_folder
from gembridge.sources.unreadable import damaged, encrypted, too_large

_PIECE = 1 << 18
_FILE = "table.parquet"


def parquet_as_csv(file: BinaryIO, limit: int, check_cancelled: Callable[[], None]) -> Iterator[bytes]:
    file.seek(0)
    if file.read(4) == b"PARE":
        raise encrypted("Parquet file")
    file.seek(0)
    # It may be inside an archive or come from a pipe, and DuckDB reads only by name.
    with temporary_folder() as folder:
        with open(os.path.join(folder, _FILE), "wb") as copy:
            shutil.copyfileobj(file, copy)
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            env=without_secrets(os.environ),
        ) as child:
            try:
                size = 0
                while child.stdout and (piece := child.stdout.read(_PIECE)):
                    check_cancelled()
                    if (size := size + len(piece)) > limit:
                        raise too_large(size, limit)
                    yield piece
                if child.wait():
                    raise damaged("Parquet file")
            finally:
                child.kill()


def _main() -> None:
    import duckdb

    extensions = dict.fromkeys(("autoinstall_known_extensions", "autoload_known_extensions"), "false")
    database = duckdb.connect(config={**extensions, "memory_limit": "1GB", "threads": 1, "temp_directory": ""})
    database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    table = database.sql(f"FROM read_parquet('{_FILE}')")
    values = (
        f"to_json(#{at})" if str(kind).startswith(("STRUCT", "MAP")) or str(kind).endswith("]") else f"#{at}"
        for at, kind in enumerate(table.types, 1)
    )
    texts = (rf"regexp_replace({value}::VARCHAR, '\r\n?', chr(10), 'g') AS c{at}" for at, value in enumerate(values))
    rows = database.execute(f"SELECT {', '.join(texts)} FROM read_parquet('{_FILE}')")
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out:
        writer = csv.writer(out, lineterminator="\n")
        writer.writerow(" ".join(name.split()) for name in table.columns)
        while more := rows.fetchmany(2000):
            writer.writerows(more)


if __name__ == "__main__":
    _main()
