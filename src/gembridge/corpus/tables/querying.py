"""Run one query that may be anybody's. It runs in the child process."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from gembridge.corpus.tables.quoting import identifier, literal
from gembridge.corpus.tables.values import QueryFailed, Rows, Value

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection, DuckDBPyRelation

# The others read files, or tell of this machine.
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
_REFUSED_FUNCTIONS = ("current_setting", "getenv", "json_serialize_plan", "pg_", "duckdb_", "write_log")
_PLAIN_TYPES = ("BOOLEAN", "DOUBLE", "FLOAT", "DECIMAL", "VARCHAR")
_MOST_RESULT_CHARS = 64 << 20


def run_query(
    database: "DuckDBPyConnection", query: str, views: Mapping[str, str], files: Sequence[str], most_rows: int
) -> tuple[Rows, set[str]]:
    """With the names, in lower case, of the tables that it read."""
    for name, select in views.items():
        database.execute(f"CREATE VIEW {identifier(name)} AS {select}")
    database.execute(f"SET allowed_paths = [{', '.join(map(literal, files))}]")
    database.execute("SET enable_external_access = false; SET lock_configuration = true")
    read, is_sample = _checked(database, query, {name.lower() for name in views})
    relation = database.sql(query)
    rows = fetched(relation, most_rows + 1)
    total = len(rows) if len(rows) <= most_rows else relation.aggregate("count(*)").fetchall()[0][0]
    # The caller's memory has no limit of its own.
    sizes = accumulate(sum(len(value) for value in row if isinstance(value, str)) for row in rows[:most_rows])
    kept = sum(size <= _MOST_RESULT_CHARS for size in sizes)
    return Rows(tuple(relation.columns), tuple(rows[:kept]), total, is_sample=is_sample), read


def fetched(relation: "DuckDBPyRelation", most: int) -> list[tuple[Value, ...]]:
    """Dates, lists and the like come as DuckDB writes them."""
    kinds = [str(kind) for kind in relation.types]
    columns = (
        f"#{at}" + ("" if not kind.endswith("]") and (kind.startswith(_PLAIN_TYPES) or _is_integer(kind)) else "::TEXT")
        for at, kind in enumerate(kinds, 1)
    )
    result = relation.project(", ".join(f"{one} AS c{at}" for at, one in enumerate(columns))).limit(most)
    return [tuple(map(_plain, row)) for row in result.fetchall()]


def _is_integer(kind: str) -> bool:
    return kind.endswith(("INT", "INTEGER"))


def _plain(value: Any) -> Value:
    """A number that JSON cannot hold exactly is given as text."""
    if isinstance(value, Decimal):
        exact = int(value) if value == int(value) else float(value)
        return exact if Decimal(repr(exact)) == value else f"{value:f}"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _checked(database: "DuckDBPyConnection", query: str, ours: set[str]) -> tuple[set[str], bool]:
    statements = database.extract_statements(query)
    if len(statements) != 1 or statements[0].type.name != "SELECT":
        raise QueryFailed("Give one SELECT statement, which only reads. A PIVOT must list its values with IN.")
    [(tree,)] = database.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
    if (parsed := json.loads(tree))["error"]:
        raise QueryFailed(parsed["error_message"])
    internal = {name for (name,) in database.execute("SELECT view_name FROM duckdb_views() WHERE internal").fetchall()}
    read = set()
    for node in _nodes(parsed):
        function, table = str(node.get("function_name", "")).lower(), str(node.get("table_name", "")).lower()
        if node.get("type") == "TABLE_FUNCTION":
            function = str(node["function"].get("function_name")).lower()
            if function not in _TABLE_FUNCTIONS:
                raise QueryFailed(f"{function}() is not available: a query sees only the input's tables.")
        if function.startswith(_REFUSED_FUNCTIONS):
            raise QueryFailed(f"{function}() is not available: a query sees only the input's tables.")
        if node.get("type") == "SHOW_REF" and not node.get("query"):
            raise QueryFailed("A digest lists the tables, and DESCRIBE gives the columns of one.")
        if node.get("type") == "BASE_TABLE":
            is_qualified = len(node.get("qualified_name", {}).get("path", ())) > 1
            if table in internal and (is_qualified or table not in ours):
                raise QueryFailed(f"{table} is not available: a query sees only the input's tables.")
            read.add(table)
    is_description = any(node.get("show_type") == "DESCRIBE" for node in _nodes(parsed))
    return set() if is_description else read & ours, any(map(_is_sample, _nodes(parsed)))


def _is_sample(node: dict[str, Any]) -> bool:
    """A LIMIT stops the reading, unless the rows are first sorted or grouped."""
    modifiers = {one["type"] for one in node.get("modifiers", ())}
    is_grouped = node.get("group_expressions") or node.get("aggregate_handling") == "FORCE_AGGREGATES"
    return bool(
        node.get("sample") or ("LIMIT_MODIFIER" in modifiers and "ORDER_MODIFIER" not in modifiers and not is_grouped)
    )


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), dict):
            yield node
            waiting += node.values()
        elif isinstance(node, list):
            waiting += node
