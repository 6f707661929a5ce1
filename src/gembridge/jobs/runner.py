"""Run jobs in this process, keeping each one's lease, and record how they end."""

import json
import logging
from dataclasses import asdict, dataclass, field, replace

import anyio
from anyio.abc import TaskGroup

from gembridge.errors import CRASHED, GembridgeError
from gembridge.jobs.bodies import JobKind
from gembridge.jobs.job import JobRun, Outcome, Work, WorkFinder
from gembridge.progress import Progress
from gembridge.store import blobs, jobs, people
from gembridge.store.database import Store, Transaction
from gembridge.store.jobs import JobRow
from gembridge.store.outages import OutageDeadline, retrying_until
from gembridge.store.owners import LEASE_SECONDS, has_died, new_owner

log = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 0.5
# While its progress stands still, a job writes only this often.
RENEW_SECONDS = 2
CLOSING_SECONDS = 2


def interruption(kind: str) -> GembridgeError:
    if kind == JobKind.READING:
        message = "The process that was reading the input has ended, and nothing was sent."
        return GembridgeError("interrupted", message, "Repeat the call; files that were read are not read again.")
    message = "The process that ran this ended before it finished, and such a run is never replayed."
    return GembridgeError("interrupted", message, "Check what it changed, then start it again.")


@dataclass
class LocalJob:
    """A job that this process is running."""

    run: JobRun
    resumable: bool
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    changed: anyio.Event = field(default_factory=anyio.Event)
    ended: bool = False
    # How the work ended, for a caller that cannot wait until the store is back.
    unrecorded: Outcome | None = None
    # Set once it is in the store.
    outcome: Outcome | None = None

    def announce(self) -> None:
        self.changed.set()
        self.changed = anyio.Event()


def has_live_owner(job: JobRow, lease_horizon: float) -> bool:
    return job.owner is not None and job.lease_until > lease_horizon and not has_died(job.owner)


class Runner:
    """The in-process `Dispatcher`. A queue's worker calls `take` and `execute`."""

    def __init__(self, store: Store, tasks: TaskGroup, find_work: WorkFinder) -> None:
        self.local_jobs: dict[str, LocalJob] = {}
        # By id and run, the outcomes that wait for room on the disk.
        self.unstored: dict[tuple[str, str], Outcome] = {}
        self._store = store
        self._tasks = tasks
        self._find_work = find_work

    async def dispatch(self, job: JobRow) -> None:
        with anyio.CancelScope(shield=True):
            if taken := await self.take(job.id):
                self.start(*taken)

    async def take(self, job_id: str) -> tuple[JobRow, Work] | None:
        """Become the owner of a resumable job, unless it has ended or has a live one."""

        def take_over(tx: Transaction) -> tuple[JobRow, str] | None:
            job = jobs.get(tx, job_id)
            if job is None or job.state != "running" or has_live_owner(job, tx.lease_horizon):
                return None
            owner = new_owner()
            jobs.amend(tx, job_id, owner=owner, lease_until=tx.now + LEASE_SECONDS)
            return replace(job, owner=owner), jobs.get_spec(tx, job_id)

        taken = await self._store.write(take_over)
        return (taken[0], self._find_work(taken[0].kind, taken[1])) if taken else None

    def start(self, job: JobRow, work: Work) -> None:
        self._tasks.start_soon(self._execute, self._register(job), work)

    async def execute(self, job: JobRow, work: Work) -> None:
        await self._execute(self._register(job), work)

    async def hand_over(self) -> None:
        """Let the resumable jobs send nothing more, and return once each has kept its replies and let go."""
        while leaving := [local for local in self.local_jobs.values() if local.resumable]:
            for local in leaving:
                local.run.leaving = True
            await leaving[0].changed.wait()

    def _register(self, job: JobRow) -> LocalJob:
        assert job.owner
        run = JobRun(
            id=job.id,
            run=job.run,
            owner=job.owner,
            source=job.source,
            kind=job.kind,
            on_progress=lambda: local.announce(),
        )
        local = self.local_jobs[job.id] = LocalJob(run, job.resumable)
        return local

    async def _execute(self, local: LocalJob, work: Work) -> None:
        outcome = None
        deadline = OutageDeadline()
        # A worker or the owner may run anyone's job.
        with retrying_until(deadline), people.acting_for(people.person_of(local.run.id)):
            async with anyio.create_task_group() as watching:
                watching.start_soon(_end_when_cancelled, deadline)
                try:
                    async with anyio.create_task_group() as beside:
                        beside.start_soon(self._keep_lease, local)
                        with local.scope:
                            outcome = await _outcome_of(work, local)
                        beside.cancel_scope.cancel()
                finally:
                    with anyio.CancelScope(shield=True):
                        await self._record(local, outcome)
                    if self.local_jobs.get(local.run.id) is local:
                        del self.local_jobs[local.run.id]
                    local.ended = True
                    local.announce()
                watching.cancel_scope.cancel()

    async def _keep_lease(self, local: LocalJob) -> None:
        def beat(tx: Transaction, progress: Progress) -> str | None:
            lease = {"lease_until": tx.now + LEASE_SECONDS, "updated_at": tx.now}
            return jobs.amend_owned(tx, local.run.id, local.run.owner, progress=json.dumps(asdict(progress)), **lease)

        stored, renew_at = None, 0.0
        while True:
            await anyio.sleep(HEARTBEAT_SECONDS)
            progress, now = local.run.progress, anyio.current_time()
            if local.resumable and progress == stored and now < renew_at:
                continue
            try:
                state = await self._store.write(beat, progress)
            except GembridgeError:
                continue
            stored, renew_at = progress, now + RENEW_SECONDS
            # A resumable job is stopped by its fence instead, so that replies already paid for are still kept.
            if state != "running" and not local.resumable:
                local.scope.cancel()

    async def _record(self, local: LocalJob, outcome: Outcome | None) -> None:
        """With no outcome, as when the process is closing, a resumable job is left for its next owner."""
        run = local.run
        if outcome is None and not local.resumable:
            outcome = Outcome.of_error(interruption(run.kind), "interrupted")
        elif outcome and run.leaving and outcome.state != "done":
            outcome = None
        outcome = outcome and replace(outcome, kind=run.kind)

        def record(tx: Transaction) -> bool:
            if outcome and jobs.finish(tx, run.id, run.run, run.owner, outcome.state, outcome.dump()):
                if outcome.state == "done":
                    blobs.release(tx, run.id)
                    if run.kind in (JobKind.ANALYSIS, JobKind.EACH, JobKind.INVESTIGATION):
                        jobs.drop_spec(tx, run.id)
                return True
            jobs.amend_owned(
                tx, run.id, run.owner, owner=None, lease_until=0, progress=json.dumps(asdict(run.progress))
            )
            return False

        local.unrecorded = outcome
        try:
            if await self._store.write(record):
                local.outcome = outcome
                log.info("Job %s ended: %s", run.id, outcome and outcome.state)
        except GembridgeError as error:
            # The lease lapses and the job can be carried on. Whoever waits here still gets the result.
            local.outcome = outcome
            if outcome and error.code == "store_full":
                self.unstored[run.id, run.run] = outcome
                self._store.backlog.add(record)
            log.warning("The end of job %s was not recorded: %s", run.id, error.message)


async def _end_when_cancelled(deadline: OutageDeadline) -> None:
    """Settling a request is shielded, and must not keep a closing process waiting for the database for ever."""
    try:
        await anyio.sleep_forever()
    finally:
        deadline.end_in(CLOSING_SECONDS)


async def _outcome_of(work: Work, local: LocalJob) -> Outcome | None:
    try:
        return await work(local.run)
    except GembridgeError as error:
        # The job is not at fault, so it stays to be carried on when the store is back.
        return None if local.resumable and error.code == "store_unavailable" else Outcome.of_error(error)
    except Exception:
        log.exception("Job %s crashed", local.run.id)
        return Outcome.of_error(CRASHED)
