"""The jobs so far: what each was asked and what it cost, and deleting one with its content."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from gembridge.jobs.runner import has_live_owner
from gembridge.store import calls, jobs, people, questions
from gembridge.store.database import Transaction
from gembridge.store.jobs import JobRow


@dataclass(frozen=True, kw_only=True)
class Listed:
    job: JobRow
    # A live process is running it.
    is_owned: bool
    question: str
    paths: list[str]
    cost: calls.Cost


def listed(tx: Transaction, job: JobRow) -> Listed:
    question, paths = questions.described(tx, job.id) or (job.title, [])
    is_owned = has_live_owner(job, tx.lease_horizon)
    shown = replace(job, id=people.shown(job.id))
    return Listed(job=shown, is_owned=is_owned, question=question, paths=paths, cost=calls.cost_of(tx, job.id))


def newest(tx: Transaction, count: int, words: str, *, only_resumable: bool) -> list[Listed]:
    """Those whose id, question, paths or answer hold all of `words`, in any case."""
    wanted = words.casefold().split()

    def matching() -> Iterator[Listed]:
        for job in jobs.newest(tx, None if wanted else count, only_resumable=only_resumable):
            one = listed(tx, job)
            about = "\n".join([one.job.id, one.question, *one.paths]).casefold()
            lacking = [word for word in wanted if word not in about]
            answer = _answer_of(tx, job.id).casefold() if lacking else ""
            if all(word in answer for word in lacking):
                yield one

    return list(islice(matching(), count))


def _answer_of(tx: Transaction, job_id: str) -> str:
    job = jobs.get(tx, job_id)
    body = json.loads(job.outcome or "{}").get("body") if job else None
    texts = (body.get(name) for name in ("result", "agent_messages", "output")) if isinstance(body, dict) else ()
    return "\n".join(text for text in texts if isinstance(text, str))
