"""The job that holds an id while its call is still reading the input. The real job replaces it."""

from gembridge.jobs.bodies import JobKind
from gembridge.jobs.job import JobRun
from gembridge.store import jobs
from gembridge.store.database import Transaction
from gembridge.store.jobs import JobRow

# The stage in which it has read everything, and waits for a caller through whom the person can be asked.
AWAITING_CONSENT = "awaiting_consent"
# A running job has no other use for its outcome.
_FOLLOWED_ELSEWHERE = "{}"


def is_placeholder(job: JobRow | None) -> bool:
    return job is not None and job.kind == JobKind.READING


def note_followed_elsewhere(tx: Transaction, job_id: str) -> None:
    """Another process cannot pass the question on, so the owner is told to end with `needs_confirmation`."""
    if (job := jobs.get(tx, job_id)) and is_placeholder(job) and job.state == "running":
        jobs.amend(tx, job_id, outcome=_FOLLOWED_ELSEWHERE)


def is_followed_elsewhere(tx: Transaction, run: JobRun) -> bool:
    return (job := _own(tx, run)) is not None and job.outcome == _FOLLOWED_ELSEWHERE


def was_cancelled(tx: Transaction, run: JobRun) -> bool:
    return (job := _own(tx, run)) is not None and job.state == "cancelled"


def remove(tx: Transaction, run: JobRun) -> None:
    """If it is still there, as when the real job is a gateway's."""
    if _own(tx, run):
        jobs.remove(tx, run.id)


def _own(tx: Transaction, run: JobRun) -> JobRow | None:
    job = jobs.get(tx, run.id)
    return job if job and job.run == run.run else None
