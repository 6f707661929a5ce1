"""Names and values as SQL and CSV write them."""

import csv
import io
import re
from collections.abc import Iterable

from gembridge.corpus.tables.values import Value

# The reserved words that people give to files and columns.
_RESERVED = re.compile(
    "all|analy[sz]e|any|array|asc|at|both|by|case|check|column|default|desc|describe|end|fetch|for|from|full|group|in"
    "|is|join|left|like|limit|offset|on|only|or|order|pivot|primary|references|right|select|show|table|to|union|unique"
    "|when|where|window|with",
    re.IGNORECASE,
)


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def as_typed(name: str) -> str:
    """With quotes only where a query needs them."""
    return name if name.isidentifier() and not _RESERVED.fullmatch(name) else identifier(name)


def csv_line(values: Iterable[Value]) -> str:
    line = io.StringIO()
    csv.writer(line).writerow(str(value).lower() if isinstance(value, bool) else value for value in values)
    return line.getvalue().removesuffix("\r\n")
