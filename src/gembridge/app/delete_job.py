"""Delete one job with its content: its question, answer and replies, and the stored text that no other job names."""

from anyio import to_thread

from gembridge.corpus.prune import remove_texts
from gembridge.errors import UsageError
from gembridge.jobs.board import UnknownJob
from gembridge.jobs.runner import has_live_owner
from gembridge.services.shared import Services
from gembridge.store import jobs, people, questions
from gembridge.store.database import Transaction
from gembridge.store.prune import delete_job as delete_rows
from gembridge.store.questions import Digests


async def delete_job(services: Services, job_id: str) -> None:
    digests = await services.store.write(_delete, people.own(job_id))
    await to_thread.run_sync(remove_texts, services.corpus, services.store, digests)
    await to_thread.run_sync(lambda: services.store.database.release_space(erase=True))


def _delete(tx: Transaction, job_id: str) -> Digests:
    job = jobs.get(tx, job_id)
    if not (job or questions.described(tx, job_id)):
        raise UnknownJob(job_id)
    # Replies that are on their way would be stored after the deletion.
    if job and has_live_owner(job, tx.lease_horizon):
        fix = "Stop it with `gembridge jobs cancel`, and delete it once it has stopped."
        raise UsageError("job_running", f"Job {people.shown(job_id)} is still running.", fix)
    digests = questions.digests_only_of(tx, job_id)
    delete_rows(tx, job_id, digests)
    return digests
