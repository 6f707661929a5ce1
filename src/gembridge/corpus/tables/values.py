"""What can be queried, and what a query gives. Jobs store these, and the child process is sent them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from gembridge.corpus.logs.clock import Clock

Format: TypeAlias = Literal["csv", "parquet", "sheet", "json_lines", "json_array"]
Value: TypeAlias = bool | int | float | str | None
LINES = "lines"


@dataclass(frozen=True)
class Part:
    """A stored text. `since` and `until` may leave several of one file."""

    digest: str
    first_line: int = 1


@dataclass(frozen=True)
class TableSource:
    format: Format
    parts: tuple[Part, ...]
    # Of a sheet: the line of its title, and that of the next sheet's.
    between: tuple[int, int | None] = (0, None)


@dataclass(frozen=True)
class LogSource:
    digest: str
    # All the logs share it.
    clock: Clock


@dataclass(frozen=True)
class Table:
    # The first is the one that is shown.
    names: tuple[str, ...]
    label: str
    source: TableSource
    size: int


@dataclass(frozen=True)
class Log:
    label: str
    first_line: int
    source: LogSource
    is_narrowed: bool = False


@dataclass(frozen=True)
class Catalogue:
    tables: tuple[Table, ...] = ()
    logs: tuple[Log, ...] = ()
    # What was assumed about the logs' times.
    clock: str = ""

    def __bool__(self) -> bool:
        return bool(self.tables or self.logs)


@dataclass(frozen=True)
class Profile:
    rows: int
    # For each, its name and type, and then its range and common values.
    columns: tuple[tuple[str, str], ...] = ()
    first_rows: tuple[tuple[Value, ...], ...] = ()
    unparsed: int = 0
    first_unparsed_line: int = 0
    # What had to be assumed.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rows:
    columns: tuple[str, ...]
    rows: tuple[tuple[Value, ...], ...]
    # How many the query gave, of which `rows` are the first.
    total: int
    # The labels of the files of which it read every table, or every line.
    covered: tuple[str, ...] = ()
    # It may have read only some of their rows.
    is_sample: bool = False
    # For each table with rows that did not parse, a sentence that says so.
    unparsed: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class QueryFailed(Exception):
    """Its message is for whoever wrote the query."""
