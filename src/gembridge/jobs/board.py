"""Start, follow, resume and cancel jobs, whichever process runs them."""

import json
import secrets
from collections.abc import Callable
from dataclasses import replace

import anyio

from gembridge.errors import GembridgeError, UsageError
from gembridge.jobs.job import Dispatcher, NewJob, Outcome, Running, Work
from gembridge.jobs.runner import INTERRUPTED, Runner, has_live_owner
from gembridge.progress import Progress, Reporter, unreported
from gembridge.store import blobs, jobs
from gembridge.store.database import Store, Transaction
from gembridge.store.jobs import JobRow
from gembridge.store.owners import LEASE_SECONDS, new_owner

POLL_SECONDS = 0.2
# Progress is repeated this often, since some clients drop a call that stays silent.
REMINDER_SECONDS = 5
RETRY_WHEN_BUSY_SECONDS = 10
QUEUED_SECONDS = 600


class UnknownJob(UsageError):
    def __init__(self, job_id: str) -> None:
        fix = "Check the id with `gembridge jobs list`. Old jobs are pruned; ask again if it is gone."
        super().__init__("unknown_job", f"There is no job {job_id!r}.", fix)


class JobBoard:
    def __init__(self, store: Store, runner: Runner, queue: Dispatcher | None, *, most_jobs: int) -> None:
        self._store = store
        self._runner = runner
        self._queue = queue
        self._most_jobs = most_jobs

    async def submit(self, new: NewJob, work: Work, admit: Callable[[Transaction], None]) -> None:
        """Start a resumable job. `admit` may refuse it. A repeat of a running or finished job just joins it."""
        with anyio.CancelScope(shield=True):
            job = await self._store.write(self._create, new, admit, resumable=True)
            if job and self._queue:
                await self._queue.dispatch(job)
            elif job:
                self._runner.start(job, work)

    async def run_once(self, new: NewJob, work: Work) -> None:
        """Start work that has effects of its own. It runs in this process, and is never replayed."""
        with anyio.CancelScope(shield=True):
            if job := await self._store.write(self._create, new, lambda tx: None, resumable=False):
                self._runner.start(job, work)

    async def keep(self, new: NewJob, outcome: Outcome) -> None:
        """Store a result that was not a job's, so that it can be paged."""

        def store_ended(tx: Transaction) -> None:
            job = self._create(tx, new, lambda tx: None, resumable=False)
            assert job and job.owner
            jobs.finish(tx, job.id, job.owner, outcome.state, outcome.dump())

        await self._store.write(store_ended)

    async def wait(self, job_id: str, seconds: float | None = None, report: Reporter = unreported) -> Outcome | Running:
        """Follow a job for a while, or with None to its end. One that lost its owner is carried on."""
        deadline = anyio.current_time() + (float("inf") if seconds is None else seconds)
        reported, reported_at = None, 0.0
        while True:
            held = self._runner.held.get(job_id)
            state = held.run.progress if held and not held.scope.cancel_called else await self._look(job_id)
            if isinstance(state, Outcome):
                return state
            changed = held.changed if held else anyio.Event()
            if state != reported or anyio.current_time() - reported_at >= REMINDER_SECONDS:
                reported, reported_at = state, anyio.current_time()
                await report(state)
            with anyio.move_on_after(min(deadline - anyio.current_time(), POLL_SECONDS * (5 if held else 1))) as pause:
                if not (held and held.ended):
                    await changed.wait()
            if held and held.outcome:
                return held.outcome
            overdue = anyio.current_time() >= deadline
            if overdue or (held and pause.cancelled_caught):
                job, now = await self._store.read(_find, job_id)
                if job.state != "running":
                    return Outcome.load(job)
                if overdue:
                    return Running(job_id, now - job.created_at, held.run.progress if held else state)

    async def cancel(self, job_id: str) -> Outcome:
        """Stop further requests. A job that has already ended keeps its outcome."""

        def mark(tx: Transaction) -> Outcome:
            job, _ = _find(tx, job_id)
            if job.state != "running":
                return Outcome.load(job)
            outcome = _cancelled(job, held.run.progress if held else _progress(job))
            jobs.amend(tx, job_id, state="cancelled", outcome=outcome.dump())
            return outcome

        held = self._runner.held.get(job_id)
        outcome = await self._store.write(mark)
        if held and not held.resumable:
            held.scope.cancel()
        return outcome

    async def resume(self, job_id: str) -> None:
        """Let a cancelled, failed or partial job run again from its snapshot; `wait` then carries it on."""

        def reopen(tx: Transaction) -> None:
            job, _ = _find(tx, job_id)
            if not job.resumable and job.state != "done":
                raise UsageError("not_resumable", f"Job {job_id} is not an analysis.", "Start it again yourself.")
            if job.state not in ("running", "done"):
                jobs.amend(tx, job_id, state="running", outcome=None, owner=None, lease_until=0)

        await self._store.write(reopen)

    async def find(self, job_id: str) -> tuple[JobRow, bool]:
        """The job, and whether a live process is running it."""
        job, now = await self._store.read(_find, job_id)
        return job, has_live_owner(job, now)

    async def newest(self, count: int) -> list[tuple[JobRow, bool]]:
        return await self._store.read(lambda tx: [(job, has_live_owner(job, tx.now)) for job in jobs.newest(tx, count)])

    def _create(
        self, tx: Transaction, new: NewJob, admit: Callable[[Transaction], None], *, resumable: bool
    ) -> JobRow | None:
        if earlier := jobs.get(tx, new.id):
            if earlier.fingerprint != new.fingerprint or not resumable:
                raise UsageError(
                    "request_id_reused",
                    f"request_id {new.id!r} belongs to a job with other input.",
                    "Choose a new request_id or leave it out; analyze_result returns the earlier job.",
                )
            if earlier.state in ("running", "done"):
                return None
        if jobs.count_live(tx, QUEUED_SECONDS if self._queue else 0) >= self._most_jobs:
            raise GembridgeError(
                "too_many_jobs",
                f"{self._most_jobs} jobs are running, which is the most allowed.",
                f"Try again in {RETRY_WHEN_BUSY_SECONDS} s, or raise max_jobs in config.yaml.",
                retry_after_s=RETRY_WHEN_BUSY_SECONDS,
            )
        admit(tx)
        job = JobRow(
            id=new.id,
            kind=new.kind,
            title=" ".join(new.title[:200].replace("\0", " ").split())[:80],
            source=new.source,
            fingerprint=new.fingerprint,
            resumable=resumable,
            state="running",
            run=secrets.token_hex(8),
            owner=None,
            lease_until=0,
            size=len(new.spec),
            created_at=tx.now,
            updated_at=tx.now,
        )
        if not (resumable and self._queue):
            job = replace(job, owner=new_owner(), lease_until=tx.now + LEASE_SECONDS)
        jobs.put(tx, job, new.spec)
        blobs.hold(tx, new.id, new.blobs)
        return job

    async def _look(self, job_id: str) -> Outcome | Progress:
        job, now = await self._store.read(_find, job_id)
        if job.state != "running":
            return Outcome.load(job)
        if has_live_owner(job, now):
            return _progress(job)
        if not job.resumable:
            return await self._store.write(_interrupt, job_id)
        await (self._queue or self._runner).dispatch(job)
        return _progress(job)


def _find(tx: Transaction, job_id: str) -> tuple[JobRow, float]:
    job = jobs.get(tx, job_id) if job_id.isprintable() else None
    if job is None:
        raise UnknownJob(job_id)
    return job, tx.now


def _interrupt(tx: Transaction, job_id: str) -> Outcome:
    job, _ = _find(tx, job_id)
    if job.state != "running":
        return Outcome.load(job)
    outcome = Outcome.of_error(INTERRUPTED, "interrupted")
    jobs.amend(tx, job_id, state="interrupted", outcome=outcome.dump(), owner=None, lease_until=0)
    return outcome


def _progress(job: JobRow) -> Progress:
    return Progress(**json.loads(job.progress)) if job.progress else Progress("starting", "Starting")


def _cancelled(job: JobRow, progress: Progress) -> Outcome:
    fix = f"Finished work is kept: ask again, or run `gembridge jobs resume {job.id}`."
    error = GembridgeError("cancelled", "The job was cancelled.", fix if job.resumable else "Start it again if needed.")
    partial = {"partial": {"done": progress.done, "total": progress.total}} if progress.done else {}
    return Outcome("cancelled", {**error.to_json(), "status": "cancelled", "request_id": job.id, **partial})
