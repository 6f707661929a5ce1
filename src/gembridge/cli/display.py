"""Plans, progress and answers on a terminal. Results go to stdout, and all else to stderr."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, TextIO

from rich.console import Console
from rich.table import Table

from gembridge.analysis.answer import Answer
from gembridge.cli.launch import one_line, plain, plain_json
from gembridge.progress import READING_INPUT, Progress, Reporter, counted, duration

if TYPE_CHECKING:
    from gembridge.analysis.whole.plan import Forecast, Plan

SHOWN_ITEMS = 10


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


def local_time(moment: float | str) -> str:
    when = datetime.fromisoformat(moment) if isinstance(moment, str) else datetime.fromtimestamp(moment)
    return when.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


@contextmanager
def progress_bar() -> Iterator[Reporter]:
    """A bar on a terminal; elsewhere a line whenever the work moves on."""
    if sys.stderr.isatty():
        from rich import progress as bars

        columns = (bars.SpinnerColumn(), bars.BarColumn(), bars.TimeElapsedColumn())
        label = bars.TextColumn("{task.description}", markup=False)
        with bars.Progress(*columns, label, console=console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=None)

            async def move(progress: Progress) -> None:
                bar.update(task, description=one_line(progress.message), completed=progress.done, total=progress.total)

            yield move
        return
    last: Progress | None = None

    async def say(progress: Progress) -> None:
        nonlocal last
        if progress.stage == READING_INPUT and progress.total:
            # A line for each tenth.
            progress = replace(progress, done=10 * progress.done // progress.total)
        if not last or (
            (last.stage, last.done) != (progress.stage, progress.done) and last.message != progress.message
        ):
            print(one_line(progress.message), file=sys.stderr, flush=True)
        last = progress

    yield say


def print_plan(plan: "Plan", forecast: "Forecast", file: TextIO) -> None:
    left = forecast.requests_left_today
    quota = "no API key yet" if left is None else f"{counted(left, 'request')} today"
    rows = {
        "Files": f"{forecast.files:,}" + (f", {forecast.skipped:,} skipped" if forecast.skipped else ""),
        "Tokens": f"about {forecast.tokens:,}",
        "Chunks": f"{forecast.chunks:,}" + (f", {forecast.cached_chunks:,} cached" if forecast.cached_chunks else ""),
        "Requests": f"{forecast.requests:,}"
        + ("" if forecast.fits_today else ", more than today's quota (see --wait)"),
        "Expected time": f"about {duration(forecast.expected_seconds)}",
        "Quota left": f"{quota}; resets {local_time(forecast.reset_eta_pt)}",
    }
    if forecast.redactions or forecast.withheld:
        rows["Secrets"] = f"{forecast.redactions:,} masked, {counted(forecast.withheld, 'file')} withheld"
    for name, value in rows.items():
        print(f"{name:<14} {value}", file=file)
    _print_list("skipped", [f"{skip.path}: {skip.reason}" for skip in plan.skipped], file)
    _print_list("warning", plan.warnings, file)
    file.flush()


def print_answer(answer: Answer, *, is_json: bool) -> None:
    """JSON stands alone on stdout, so that it can be piped."""
    meta, beside = answer.meta, sys.stderr if is_json else sys.stdout
    # Not rendered as Markdown, which would take `List<String>`, `__init__.py` and `a*b*c` for markup.
    print(plain_json(answer.result) if is_json else plain(answer.result))
    if meta.citations:
        print(file=beside)
    for number, cited in enumerate(meta.citations, 1):
        quote = " ".join(cited.quote.split())
        note = f"  ({cited.note})" if cited.note else ""
        print(one_line(f"[{number}] {cited.place}  {quote[:100]}{'…' * (len(quote) > 100)}{note}"), file=beside)
    sys.stdout.flush()
    _print_list("unread", [f"{gap.place}: {gap.reason}" for gap in meta.unread], sys.stderr)
    _print_list("skipped", [f"{skip.path}: {skip.reason}" for skip in meta.skipped], sys.stderr)
    _print_list("warning", meta.warnings, sys.stderr)
    print(f"\n{plain(answer.report)}", file=beside)


def _print_list(label: str, lines: Sequence[str], file: TextIO) -> None:
    for line in lines[:SHOWN_ITEMS]:
        print(f"{label}: {one_line(line)}", file=file)
    if len(lines) > SHOWN_ITEMS:
        print(f"{label}: {len(lines) - SHOWN_ITEMS:,} more; --json lists all", file=file)
