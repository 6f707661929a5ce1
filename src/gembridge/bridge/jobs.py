"""What a caller can do with jobs, here or at a gateway."""

from typing import TYPE_CHECKING, Protocol

from gembridge.progress import Reporter, unreported

# These would load the database at start-up.
if TYPE_CHECKING:
    from gembridge.jobs.history import Listed
    from gembridge.jobs.job import Outcome, Running


class Jobs(Protocol):
    """`JobBoard` documents each method."""

    async def wait(
        self, job_id: str, seconds: float | None = None, report: Reporter = unreported
    ) -> "Outcome | Running": ...

    async def cancel(self, job_id: str) -> "Outcome": ...

    async def resume(self, job_id: str) -> None: ...

    async def find(self, job_id: str) -> "Listed": ...

    async def newest(self, count: int, words: str = "") -> "list[Listed]": ...
