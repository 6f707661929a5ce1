"""Report a job's progress, and note when each stage began."""

from dataclasses import replace

import anyio

from gembridge.progress import Progress, Reporter


class Timeline:
    def __init__(self, report: Reporter) -> None:
        self._report = report
        self._started = anyio.current_time()
        self._stages: dict[str, float] = {}
        self._latest = Progress("starting", "Starting")

    @property
    def elapsed(self) -> float:
        return anyio.current_time() - self._started

    @property
    def trace(self) -> list[str]:
        return [f"{stage} at {seconds:.1f}s" for stage, seconds in self._stages.items()]

    async def report(self, progress: Progress) -> None:
        self._latest = progress
        self._stages.setdefault(progress.stage, self.elapsed)
        await self._report(progress)

    async def report_wait(self, progress: Progress) -> None:
        """A wait has no count of its own, so it shows the count of the stage that it interrupts."""
        await self.report(replace(progress, done=self._latest.done, total=self._latest.total, steps=self._latest.steps))
