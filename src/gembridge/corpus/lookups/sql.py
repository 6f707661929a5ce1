"""The rows of one query, within a budget."""

from dataclasses import replace

from gembridge.corpus.lookups.finder import BadLookup, Finder, tokens_in
from gembridge.corpus.lookups.values import LookupResult
from gembridge.corpus.tables.database import Database
from gembridge.corpus.tables.quoting import csv_line
from gembridge.corpus.tables.values import QueryFailed, Rows
from gembridge.progress import counted, shortened

MOST_ROWS = 1000
_LONGEST_CELL = 2000
_COUNT_TOKENS = 30


def sql(finder: Finder, query: str, max_tokens: int) -> LookupResult:
    if query not in finder.queried:
        finder.queried[query] = rows_or_failure(finder.database, query, MOST_ROWS)
    if isinstance(rows := finder.queried[query], str):
        raise BadLookup(rows)
    return within(rows, max_tokens)


def rows_or_failure(database: Database, query: str, most_rows: int) -> Rows | str:
    try:
        # JSON and a command line can both spell half of a surrogate pair.
        return database.query(query.encode(errors="replace").decode(), most_rows)
    except QueryFailed as failure:
        return str(failure)


def within(found: Rows, max_tokens: int) -> LookupResult:
    """As CSV, below a line that counts them."""
    about, lines = [*found.unparsed, *found.notes], [csv_line(found.columns)]
    left, kept, is_cut = max_tokens - tokens_in("\n".join([*about, *lines])) - _COUNT_TOKENS, [], False
    for row in found.rows:
        cells = tuple(shortened(v, _LONGEST_CELL) if isinstance(v, str) else v for v in row)
        if (left := left - tokens_in(line := csv_line(cells)) - 1) < 0:
            break
        is_cut |= cells != row
        kept.append(cells)
        lines.append(line)
    shown = replace(found, rows=tuple(kept))
    cut = f" Cells are cut at {_LONGEST_CELL:,} characters." * is_cut
    summary = "\n".join([how_many(shown) + cut, *about, *lines])
    return LookupResult(summary, is_partial=is_cut or len(kept) < found.total, rows=shown)


def how_many(rows: Rows) -> str:
    total = counted(rows.total, "row")
    return f"The first {len(rows.rows):,} of {total}." if len(rows.rows) < rows.total else f"{total}."
