"""Start, follow, resume and cancel jobs, whichever process runs them."""

import json
import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import anyio

from gembridge.errors import GembridgeError, UsageError, request_id_reused
from gembridge.jobs import history
from gembridge.jobs.bodies import Failed
from gembridge.jobs.history import Listed
from gembridge.jobs.job import Dispatcher, NewJob, Outcome, Refusal, Running, Work
from gembridge.jobs.placeholders import AWAITING_CONSENT, is_placeholder, note_followed_elsewhere
from gembridge.jobs.queue import NO_WORKER
from gembridge.jobs.runner import LocalJob, Runner, has_live_owner, interruption
from gembridge.jobs.waiting import JobWait
from gembridge.progress import Progress, Reporter, unreported
from gembridge.store import blobs, cache, jobs, people
from gembridge.store.database import Store, Transaction
from gembridge.store.jobs import JobRow
from gembridge.store.outages import StoreUnavailable
from gembridge.store.owners import LEASE_SECONDS, new_owner

RETRY_WHEN_BUSY_SECONDS = 10
QUEUED_SECONDS = 600


class UnknownJob(UsageError):
    def __init__(self, job_id: str) -> None:
        fix = "Check the id with `gembridge jobs list`. Old jobs are pruned; ask again if it is gone."
        super().__init__("unknown_job", f"There is no job {people.shown(job_id)!r}.", fix)


class JobBoard:
    def __init__(
        self,
        store: Store,
        runner: Runner,
        queue: Dispatcher | None,
        *,
        most_jobs: int,
        check_resumed: Callable[[Transaction, JobRow], None] = lambda tx, job: None,
    ) -> None:
        self._check_resumed = check_resumed
        self._store = store
        self._runner = runner
        self._queue = queue
        self._most_jobs = most_jobs
        # Set by a server that is stopping, so that open calls get their handle instead of a cut connection.
        self.draining = False

    async def submit(self, new: NewJob, work: Work, refusal: Refusal | None = None) -> None:
        """Start a resumable job, unless it is refused. A repeat of a running or finished job just joins it."""
        with anyio.CancelScope(shield=True):
            job = await self._store.write(self._create, new, refusal, resumable=True)
            if job and self._queue:
                # The job exists, so the workers will find it, and the caller must learn its id.
                with suppress(StoreUnavailable):
                    await self._queue.dispatch(job)
            elif job:
                self._runner.start(job, work)

    async def run_once(self, new: NewJob, work: Work) -> None:
        """Start work that has effects of its own. It runs in this process, and is never replayed."""
        with anyio.CancelScope(shield=True):
            if job := await self._store.write(self._create, new, None, resumable=False):
                self._runner.start(job, work)

    async def run_placeholder(self, new: NewJob, work: Work) -> None:
        """For a call that is still reading. A real job that has the id already is left as it is."""

        def create(tx: Transaction) -> JobRow | None:
            earlier = jobs.get(tx, people.own(new.id))
            return None if earlier and not is_placeholder(earlier) else self._create(tx, new, None, resumable=False)

        with anyio.CancelScope(shield=True):
            if job := await self._store.write(create):
                self._runner.start(job, work)

    async def keep(self, new: NewJob, outcome: Outcome) -> None:
        """Store a result that was not a job's, so that it can be paged."""

        def store_ended(tx: Transaction) -> None:
            job = self._create(tx, new, None, resumable=False)
            assert job and job.owner
            jobs.finish(tx, job.id, job.run, job.owner, outcome.state, outcome.dump())

        await self._store.write(store_ended)

    async def wait(self, job_id: str, seconds: float | None = None, report: Reporter = unreported) -> Outcome | Running:
        """Follow a job for a while, or with None to its end. One that lost its owner is carried on."""
        job_id = people.own(job_id)
        wait = JobWait(seconds, report, lambda: self.draining)
        if (local := self._local(job_id)) and (outcome := await wait.short_job_outcome(local)):
            return outcome
        while True:
            if local := self._local(job_id):
                changed = await wait.next_change(local)
                if local.outcome:
                    return local.outcome
                if changed and wait.seconds_left:
                    continue
            if result := await self._poll(job_id, local, wait):
                return result
            if not self._local(job_id):
                await wait.pause_between_polls()

    async def cancel(self, job_id: str) -> Outcome:
        """Stop further requests. A job that has already ended keeps its outcome."""
        job_id = people.own(job_id)

        def mark(tx: Transaction) -> Outcome:
            job = _find(tx, job_id)
            if job.state != "running":
                return Outcome.load(job)
            outcome = _cancelled(job, local.run.progress if local else _progress(job))
            jobs.amend(tx, job_id, state="cancelled", outcome=outcome.dump())
            return outcome

        local = self._runner.local_jobs.get(job_id)
        outcome = await self._store.write(mark)
        if local and not local.resumable:
            local.scope.cancel()
        return outcome

    async def resume(self, job_id: str) -> None:
        """Let a cancelled, failed or partial job run again from its stored text; `wait` then carries it on."""
        job_id = people.own(job_id)

        def reopen(tx: Transaction) -> None:
            job = _find(tx, job_id)
            if not job.resumable and job.state != "done":
                raise UsageError(
                    "not_resumable", f"Job {people.shown(job_id)} is not an analysis.", "Start it again yourself."
                )
            if job.state not in ("running", "done"):
                self._check_resumed(tx, job)
                jobs.amend(tx, job_id, state="running", outcome=None, progress=None)
                # Otherwise the job would get the same truncated replies from the cache again.
                cache.forget_run(tx, job_id, job.run)
                self._runner.unstored.pop((job.id, job.run), None)

        await self._store.write(reopen)

    async def find(self, job_id: str) -> Listed:
        return await self._store.read(lambda tx: history.listed(tx, _find(tx, people.own(job_id))))

    async def newest(self, count: int, words: str = "", *, only_resumable: bool = False) -> list[Listed]:
        return await self._store.read(history.newest, count, words, only_resumable=only_resumable)

    def _create(self, tx: Transaction, new: NewJob, refusal: Refusal | None, *, resumable: bool) -> JobRow | None:
        """The job, if it is to be started now."""
        job_id, most_jobs = people.own(new.id), self._most_jobs
        earlier = jobs.get(tx, job_id)
        if earlier and is_placeholder(earlier):
            if resumable and earlier.state == "cancelled" and has_live_owner(earlier, tx.lease_horizon):
                raise jobs.JobStopped
            most_jobs += earlier.state == "running"
            earlier = None
        if earlier:
            if earlier.fingerprint != new.fingerprint or not resumable:
                raise request_id_reused(new.id)
            if earlier.state in ("running", "done"):
                return None
        if jobs.count_live(tx, QUEUED_SECONDS if self._queue else 0) >= most_jobs:
            raise GembridgeError(
                "too_many_jobs",
                f"{self._most_jobs} jobs are running, which is the most allowed.",
                f"Try again in {RETRY_WHEN_BUSY_SECONDS} s, or raise max_jobs in config.yaml.",
                retry_after_s=RETRY_WHEN_BUSY_SECONDS,
            )
        if error := refusal and refusal(tx):
            raise error
        job = JobRow(
            id=job_id,
            kind=str(new.kind),
            title=" ".join(new.title[:200].replace("\0", " ").split())[:80],
            source=new.source,
            fingerprint=new.fingerprint,
            resumable=resumable,
            state="running",
            run=secrets.token_hex(8),
            owner=None,
            lease_until=0,
            size=len(new.spec),
            planned_requests=new.planned_requests,
            planned_usd=new.planned_usd,
            created_at=tx.now,
            updated_at=tx.now,
        )
        # The owner of a cancelled run stays until it has kept the replies on their way, or they would be paid twice.
        if still_owned := earlier if earlier and has_live_owner(earlier, tx.lease_horizon) else None:
            job = replace(job, owner=still_owned.owner, lease_until=still_owned.lease_until)
        elif not (resumable and self._queue):
            job = replace(job, owner=new_owner(), lease_until=tx.now + LEASE_SECONDS)
        jobs.put(tx, job, new.spec)
        blobs.hold(tx, job_id, new.blobs)
        return None if still_owned else job

    def _local(self, job_id: str) -> LocalJob | None:
        local = self._runner.local_jobs.get(job_id)
        return local if local and not local.scope.cancel_called else None

    async def _poll(self, job_id: str, local: LocalJob | None, wait: JobWait) -> Outcome | Running | None:
        """Ask the store once. Returns what the wait ends with, or None if it goes on."""
        try:
            state = await self._read_state(job_id, local)
        except StoreUnavailable as outage:
            if local and local.unrecorded:
                return local.unrecorded
            # A job in this process can still end without the store, so only the deadline stops the wait for it.
            if not wait.seconds_left or (not local and wait.outage_is_too_long):
                raise _naming_job(job_id, outage) from outage
            return None
        if isinstance(state, Outcome):
            return state
        wait.store_answered(state.progress)
        await wait.report(state.progress)
        if wait.no_worker_for_too_long:
            raise _naming_job(job_id, NO_WORKER)
        return None if wait.seconds_left else state

    async def _read_state(self, job_id: str, local: LocalJob | None) -> Outcome | Running:
        """A job with no live owner is started again if it is resumable, and marked as interrupted if not."""
        job, now, horizon = await self._store.read(lambda tx: (_find(tx, job_id), tx.now, tx.lease_horizon))
        if job.state != "running":
            self._runner.unstored.pop((job.id, job.run), None)
            return Outcome.load(job)
        if unstored := self._runner.unstored.get((job.id, job.run)):
            return unstored
        progress = local.run.progress if local else _progress(job)
        if progress.stage == AWAITING_CONSENT and not (local or job.outcome):
            await self._store.write(note_followed_elsewhere, job_id)
        if not (local or has_live_owner(job, horizon)):
            if not job.resumable:
                if outcome := await self._store.write(_interrupt, job_id):
                    return outcome
            elif waiting := await (self._queue or self._runner).dispatch(job):
                progress = replace(waiting, done=progress.done, total=progress.total)
        return Running(people.shown(job_id), now - job.created_at, progress, job.kind)


def _naming_job(job_id: str, error: GembridgeError) -> GembridgeError:
    job_id = people.shown(job_id)
    fix = f"{error.fix} The job is kept: analyze_result or `gembridge jobs resume {job_id}` returns its result."
    return GembridgeError(error.code, error.message, fix, request_id=job_id)


def _find(tx: Transaction, job_id: str) -> JobRow:
    job = jobs.get(tx, job_id)
    if job is None:
        raise UnknownJob(job_id)
    return job


def _interrupt(tx: Transaction, job_id: str) -> Outcome | None:
    job = _find(tx, job_id)
    if job.state != "running" or has_live_owner(job, tx.lease_horizon):
        return None
    outcome = Outcome("interrupted", Failed.of(interruption(job.kind)), job.kind)
    jobs.amend(tx, job_id, state="interrupted", outcome=outcome.dump(), owner=None, lease_until=0)
    return outcome


def _progress(job: JobRow) -> Progress:
    return Progress(**json.loads(job.progress)) if job.progress else Progress("starting", "Starting")


def _cancelled(job: JobRow, progress: Progress) -> Outcome:
    job_id = people.shown(job.id)
    fix = f"Finished work is kept: ask again, or run `gembridge jobs resume {job_id}`."
    error = GembridgeError("cancelled", "The job was cancelled.", fix if job.resumable else "Start it again if needed.")
    partial = (
        {"partial": {"done": progress.done, "total": progress.total}}
        if progress.done and not is_placeholder(job)
        else {}
    )
    body = Failed({**error.to_json(), "status": "cancelled", "request_id": job_id, **partial})
    return Outcome("cancelled", body, job.kind)
