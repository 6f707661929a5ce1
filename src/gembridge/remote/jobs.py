"""List, follow, cancel and resume a gateway's jobs just as this machine's own."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property
from typing import TypeVar

import anyio

from gembridge.errors import GembridgeError
from gembridge.jobs.board import JobBoard, UnknownJob
from gembridge.jobs.history import Listed
from gembridge.jobs.job import Outcome, Running
from gembridge.progress import Progress, Reporter, unreported
from gembridge.remote.gateway import UNREACHABLE, Gateway
from gembridge.settings import Settings

T = TypeVar("T")

POLL_SECONDS = 2
RETRY_SECONDS = 1
# How long to keep retrying through a gateway's restart or a dropped tunnel.
OUTAGE_SECONDS = 90
_TEMPORARY_CODES = (UNREACHABLE, "shutting_down", "store_unavailable")
_RECONNECTING = Progress("waiting", "Waiting for the gateway to come back")


class GatewayJobs:
    """This machine's jobs, and the gateway's for any id that is not known here."""

    def __init__(self, local: JobBoard, settings: Settings) -> None:
        self._local = local
        self._settings = settings
        # The jobs that this process started at the gateway. They win over local jobs with the same id.
        self.forwarded: set[str] = set()

    @cached_property
    def _gateway(self) -> Gateway:
        return Gateway(self._settings)

    async def wait(self, job_id: str, seconds: float | None = None, report: Reporter = unreported) -> Outcome | Running:
        if job_id not in self.forwarded:
            with suppress(UnknownJob):
                return await self._local.wait(job_id, seconds, report)
        began = answered = anyio.current_time()
        deadline = began + (float("inf") if seconds is None else seconds)
        while True:
            try:
                state = await self._gateway.wait(job_id, min(max(deadline - anyio.current_time(), 0), POLL_SECONDS))
                answered = anyio.current_time()
            except GembridgeError as error:
                may_retry = job_id in self.forwarded and anyio.current_time() - answered < OUTAGE_SECONDS
                if error.code not in _TEMPORARY_CODES or not may_retry or anyio.current_time() >= deadline:
                    raise _naming_job(job_id, error) from error
                await report(_RECONNECTING)
                await anyio.sleep(RETRY_SECONDS)
                continue
            if isinstance(state, Outcome) or anyio.current_time() >= deadline:
                return state
            self.forwarded.add(job_id)
            await report(state.progress)

    async def cancel(self, job_id: str) -> Outcome:
        return await self._local_or_remote(job_id, self._local.cancel, Gateway.cancel)

    async def resume(self, job_id: str) -> None:
        await self._local_or_remote(job_id, self._local.resume, Gateway.resume)

    async def find(self, job_id: str) -> Listed:
        return await self._local_or_remote(job_id, self._local.find, Gateway.find)

    async def newest(self, count: int, words: str = "") -> list[Listed]:
        both = [*await self._local.newest(count, words), *await self._gateway.newest(count, words)]
        # This home, or its database, may be the gateway's own.
        once = {one.job.run: one for one in both}
        return sorted(once.values(), key=lambda one: -one.job.created_at)[:count]

    async def _local_or_remote(
        self, job_id: str, here: Callable[[str], Awaitable[T]], there: Callable[[Gateway, str], Awaitable[T]]
    ) -> T:
        if job_id not in self.forwarded:
            with suppress(UnknownJob):
                return await here(job_id)
        try:
            return await there(self._gateway, job_id)
        except GembridgeError as error:
            raise _naming_job(job_id, error) from error


def _naming_job(job_id: str, error: GembridgeError) -> GembridgeError:
    if error.code == "unknown_job":
        return UnknownJob(job_id)
    kept = f" Job {job_id} is kept there with its finished work, and may still be running."
    fix = error.fix + ("" if error.code == "not_resumable" else kept)
    return type(error)(error.code, error.message, fix, **{**error.details, "request_id": job_id})
