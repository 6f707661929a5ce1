"""Plans, progress and answers on a terminal. Results go to stdout, and all else to stderr."""

import shlex
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table

from gembridge.analysis.answer import Answer
from gembridge.cli.launch import one_line, plain, plain_json
from gembridge.cli.rows import print_as_table, print_json_lines
from gembridge.progress import counted, duration

if TYPE_CHECKING:
    from gembridge.app.preview import Preview

SHOWN_ITEMS = 10
_WIDEST_COLUMN = 80


def console(*, stderr: bool = False) -> Console:
    """It prints text as it is: nothing in a file's name or an answer is markup."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=200 if piped else None)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*("" if cell is None else one_line(cell) for cell in row))
    console().print(table)


def print_rows(columns: Sequence[str], rows: Sequence[Sequence[object]], file: TextIO | None = None) -> None:
    """A query's result. No value is wrapped or cut, and numbers line up on the right."""
    lines = [[one_line(_as_sql_writes(cell)) for cell in row] for row in (columns, *rows)]
    widths = [min(max(map(cell_len, column)), _WIDEST_COLUMN) for column in zip(*lines, strict=True)]
    are_numbers = [any(type(row[at]) in (int, float) for row in rows) for at in range(len(columns))]
    for line in (lines[0], ["-" * width for width in widths], *lines[1:]):
        pads = (" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        cells = (pad + cell if right else cell + pad for cell, pad, right in zip(line, pads, are_numbers, strict=True))
        print("  ".join(cells).rstrip(), file=file)


def _as_sql_writes(cell: object) -> str:
    return "NULL" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)


def local_time(moment: float | str) -> str:
    when = datetime.fromisoformat(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment)
    return when.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def print_plan(plan: "Preview", file: TextIO) -> None:
    forecast = plan.forecast
    left = forecast.requests_left_today
    quota = "no API key yet" if left is None else f"{counted(left, 'request')} today"
    rows = {
        "Files": f"{forecast.files:,}" + (f", {forecast.skipped:,} skipped" if forecast.skipped else ""),
        "Tokens": f"about {forecast.tokens:,}",
        "Chunks": f"{forecast.chunks:,}" + (f", {forecast.cached_chunks:,} cached" if forecast.cached_chunks else ""),
        "Requests": f"{forecast.requests:,}"
        + ("" if forecast.fits_today or forecast.estimate.refusal else ", more than today's quota (see --wait)"),
        "Expected time": f"about {duration(forecast.expected_seconds)}",
    }
    if forecast.estimate.usd is not None:
        rows["Cost"] = forecast.estimate.shown
    if forecast.destination:
        rows["Model"] = one_line(forecast.destination)
    if forecast.reset_eta_pt:
        rows["Quota left"] = f"{quota}; resets {local_time(forecast.reset_eta_pt)}"
    if forecast.cached_rows is not None:
        del rows["Chunks"]
        rows["Files"] += f"; {forecast.cached_rows:,} cached, {forecast.files - forecast.cached_rows:,} to send"
    if forecast.most_requests:
        rows["Requests"] += "; one more if the merge asks for SQL"
    if forecast.redactions or forecast.withheld:
        rows["Secrets"] = f"{forecast.redactions:,} masked, {counted(forecast.withheld, 'file')} withheld"
    if forecast.most_tokens_sent:
        del rows["Chunks"]
        rows["Requests"] = f"at most {rows['Requests']}"
        rows["Tokens"] += f"; at most {forecast.most_tokens_sent:,} are sent"
    weights = forecast.weights()
    for name, heaviest in (("Folders", weights.folders), ("Kinds of file", weights.kinds)):
        if heaviest:
            rows[name] = one_line(", ".join(f"{one.name} {one.share:.0%}" for one in heaviest))
    for name, value in rows.items():
        print(f"{name:<14} {value}", file=file)
    if weights.exclude:
        flags = " ".join(f"--exclude {shlex.quote(pattern)}" for pattern in weights.exclude)
        print(f"To leave out {weights.saved:.0%} of the text ({', '.join(weights.roles)} files), add:", file=file)
        print(f"  {one_line(flags)}", file=file)
    if forecast.suggestion:
        print(forecast.suggestion, file=file)
    _print_list("skipped", [f"{skip.path}: {skip.reason}" for skip in plan.skipped], file)
    _print_list("warning", plan.warnings, file)
    file.flush()


def print_answer(answer: Answer, *, is_json: bool, as_csv: bool = False, quiet: bool = False) -> None:
    """JSON and rows stand alone on stdout, so that they can be piped."""
    meta, beside = answer.meta, sys.stderr if is_json or quiet else sys.stdout
    if meta.rows:
        (print_as_table if as_csv else print_json_lines)(answer.rows)
    else:
        # Not rendered as Markdown, which would take `List<String>`, `__init__.py` and `a*b*c` for markup.
        print(plain_json(answer.result) if is_json else plain(answer.result))
    if quiet and not meta.flaws:
        return
    # A row holds its own.
    citations = [] if meta.rows else meta.citations
    if citations:
        print(file=beside)
    for number, cited in enumerate(citations, 1):
        quote = " ".join(cited.quote.split())
        note = f"  ({cited.note})" if cited.note else ""
        print(one_line(f"[{number}] {cited.place}  {quote[:100]}{'…' * (len(quote) > 100)}{note}"), file=beside)
    for query in meta.queries:
        print(f"\nsql: {plain(query.sql)}", file=beside)
        print_rows(query.columns, query.rows[:SHOWN_ITEMS], beside)
        if query.total_rows > (shown := min(len(query.rows), SHOWN_ITEMS)):
            print(f"({shown} of {query.total_rows:,} rows)", file=beside)
    sys.stdout.flush()
    # Each file that a table lacks is named, however many there are.
    label, most = ("no row", sys.maxsize) if meta.rows else ("unread", SHOWN_ITEMS)
    _print_list(label, [f"{gap.place}: {gap.reason}" for gap in meta.unread], sys.stderr, most)
    _print_list("skipped", [f"{skip.path}: {skip.reason}" for skip in meta.skipped], sys.stderr, most)
    _print_list("warning", meta.warnings, sys.stderr)
    print(f"\n{plain(answer.report)}", file=beside)


def _print_list(label: str, lines: Sequence[str], file: TextIO, most: int = SHOWN_ITEMS) -> None:
    for line in lines[:most]:
        print(f"{label}: {one_line(line)}", file=file)
    if len(lines) > most:
        print(f"{label}: {len(lines) - most:,} more; --json lists all", file=file)
