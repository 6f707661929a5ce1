"""Show the progress of running work, on stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from gembridge.cli.launch import one_line
from gembridge.progress import READING_INPUT, Progress, Reporter, unreported


@contextmanager
def progress_bar(*, only_on_terminal: bool = False, quiet: bool = False) -> Iterator[Reporter]:
    """A bar on a terminal; elsewhere a line whenever the work moves on. Each lookup gets a line that stays."""
    seen: set[str] = set()

    def new_steps(progress: Progress) -> list[str]:
        fresh = [f"lookup: {one_line(step)}" for step in progress.steps if step not in seen]
        seen.update(progress.steps)
        return fresh

    if sys.stderr.isatty() and not quiet:
        from rich import progress as bars

        from gembridge.cli.display import console

        columns = (bars.SpinnerColumn(), bars.BarColumn(), bars.TimeElapsedColumn())
        label = bars.TextColumn("{task.description}", markup=False)
        with bars.Progress(*columns, label, console=console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=None)

            async def move(progress: Progress) -> None:
                for line in new_steps(progress):
                    bar.console.print(line)
                bar.update(task, description=one_line(progress.message), completed=progress.done, total=progress.total)

            yield move
        return
    if only_on_terminal or quiet:
        yield unreported
        return
    last: Progress | None = None

    async def say(progress: Progress) -> None:
        nonlocal last
        for line in new_steps(progress):
            print(line, file=sys.stderr, flush=True)
        if not progress.message or progress.stage == "looking_up":
            return
        if progress.stage == READING_INPUT and progress.total:
            # A line for each tenth.
            progress = replace(progress, done=10 * progress.done // progress.total)
        if not last or (
            (last.stage, last.done) != (progress.stage, progress.done) and last.message != progress.message
        ):
            print(one_line(progress.message), file=sys.stderr, flush=True)
        last = progress

    yield say
