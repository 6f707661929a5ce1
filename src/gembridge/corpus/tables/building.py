"""Write a table as a Parquet file, and work out its profile. It runs in the child process."""

import csv
import re
from typing import TYPE_CHECKING

from gembridge.corpus.tables.column_types import Typing
from gembridge.corpus.tables.querying import fetched
from gembridge.corpus.tables.quoting import as_typed, identifier, literal
from gembridge.corpus.tables.records import LONGEST_ROW, Records
from gembridge.corpus.tables.values import Profile, TableSource
from gembridge.corpus.texts import Texts
from gembridge.progress import shortened

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_FIRST_ROWS = 3
_COMMON_VALUES = 6
# Beyond this many different values, a column's common ones are not looked for.
_MOST_DISTINCT = 5000
_PROFILED_COLUMNS = 200
_LONGEST_VALUE = 50
_NESTED = re.compile(r"STRUCT|MAP|JSON|.*\]$")


def build_table(database: "DuckDBPyConnection", texts: Texts, source: TableSource, target: str) -> Profile:
    records, rows_file = Records(texts, source), f"{target}.rows"
    select = (_of_objects if source.format.startswith("json") else _of_cells)(database, records, rows_file)
    write_parquet(database, select, target)
    table = f"read_parquet({literal(target)})"
    [(count,)] = database.execute(f"SELECT count(*) FROM {table}").fetchall()
    described = database.execute(f"DESCRIBE FROM {table}").fetchall()
    columns = tuple(
        (f"{as_typed(name)} {kind}", _facts(database, table, name, kind, count) if at < _PROFILED_COLUMNS else "")
        for at, (name, kind, *_) in enumerate(described)
    )
    first = fetched(database.sql(f"FROM {table} LIMIT {_FIRST_ROWS}"), _FIRST_ROWS)
    first_rows = tuple(tuple(_sample(value) if isinstance(value, str) else value for value in row) for row in first)
    return Profile(count, columns, first_rows, records.unparsed, records.first_unparsed_line, tuple(records.notes))


def write_parquet(database: "DuckDBPyConnection", select: str, target: str) -> None:
    database.execute(f"COPY ({select}) TO {literal(target)} (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 30000)")


def read_csv(file: str, columns: dict[str, str]) -> str:
    """Of a file that `csv.writer` wrote."""
    dialect = "auto_detect=false, header=false, delim=',', quote='\"', escape='\"', new_line='\\r\\n'"
    sizes = f"max_line_size={LONGEST_ROW}, buffer_size={2 * LONGEST_ROW}"
    return f"read_csv({literal(file)}, columns={columns}, {dialect}, {sizes}, compression='none')"


def _of_cells(database: "DuckDBPyConnection", records: Records, file: str) -> str:
    names, rows = records.delimited()
    with open(file, "w", encoding="utf-8", newline="") as out:
        csv.writer(out).writerows(rows)
    raw = read_csv(file, {f"c{at}": "VARCHAR" for at in range(len(names))})
    # In this form one column can be read without the others.
    write_parquet(database, f"FROM {raw}", f"{file}.columns")
    database.execute(f"CREATE OR REPLACE VIEW raw AS FROM read_parquet({literal(f'{file}.columns')})")
    typing = Typing(database, names)
    select = typing.select(records.delimiter, is_sheet=records.source.format in ("sheet", "parquet"))
    records.notes += typing.notes
    return select


def _of_objects(database: "DuckDBPyConnection", records: Records, file: str) -> str:
    with open(file, "wb") as out:
        out.writelines(records.objects())
    # Every row decides the types. No date has these formats, or DuckDB would guess which number is the day.
    options = "sample_size=-1, field_appearance_threshold=0, dateformat='none%Y', timestampformat='none%Y'"
    objects = f"FROM read_json({literal(file)}, format='newline_delimited', compression='uncompressed', {options})"
    write_parquet(database, objects, f"{file}.columns")
    table = f"read_parquet({literal(f'{file}.columns')})"
    described = database.execute(f"DESCRIBE FROM {table}").fetchall()
    numbered = ", ".join(f"#{at + 1} AS c{at}" for at in range(len(described)))
    database.execute(f"CREATE OR REPLACE VIEW raw AS SELECT {numbered} FROM {table}")
    strings = {at for at, (_, kind, *_) in enumerate(described) if kind == "VARCHAR"}
    typing = Typing(database, [name for name, *_ in described], strings)
    select = typing.select(records.delimiter, is_sheet=False)
    records.notes += typing.notes
    return select


def _facts(database: "DuckDBPyConnection", table: str, name: str, kind: str, rows: int) -> str:
    column = identifier(name)
    if _NESTED.match(kind):
        return ""
    [(filled, least, most, distinct)] = database.execute(
        f"SELECT count(v), min(v)::VARCHAR, max(v)::VARCHAR, approx_count_distinct(v) "
        f"FROM (SELECT {column} AS v FROM {table})"
    ).fetchall()
    facts = [f"{_sample(least)} to {_sample(most)}"] if filled and kind not in ("VARCHAR", "BOOLEAN") else []
    if distinct > _MOST_DISTINCT:
        facts.append(f"over {_MOST_DISTINCT // 2} values")
    elif filled:
        common = database.execute(
            f"SELECT v::VARCHAR, count(*) AS n, count(*) OVER () FROM (SELECT {column} AS v FROM {table}) "
            f"WHERE v NOTNULL GROUP BY v ORDER BY n DESC, v LIMIT {_COMMON_VALUES}"
        ).fetchall()
        listed = ", ".join(f"{_sample(value)} x{count}" for value, count, _ in common)
        facts.append(f"{common[0][2]} values: {listed}" if common[0][1] > 1 else "all different")
    facts += [f"{rows - filled} NULL"] if filled < rows else []
    return "; ".join(facts)


def _sample(value: str) -> str:
    return shortened(" ".join(value[: 4 * _LONGEST_VALUE].split()), _LONGEST_VALUE)
