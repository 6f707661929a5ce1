"""A query as an answer shows it."""

from gembridge.analysis.answer import QueryRun
from gembridge.corpus.tables.values import Rows

_ROWS_SHOWN = 50


def query_run(sql: str, rows: Rows) -> QueryRun:
    shown = [list(row) for row in rows.rows[:_ROWS_SHOWN]]
    return QueryRun(sql=sql, columns=list(rows.columns), rows=shown, total_rows=rows.total)
