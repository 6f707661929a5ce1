"""Which replies an answer rests on, and what they cost."""

from gembridge.analysis.answer import Cost
from gembridge.analysis.job import Job
from gembridge.analysis.replies import StoredReply
from gembridge.store import calls, spending
from gembridge.store.database import Transaction


class Account:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.replies: list[StoredReply] = []

    def add(self, reply: StoredReply) -> None:
        self.replies.append(reply)

    def replace(self, old: StoredReply, new: StoredReply) -> None:
        self.replies[self.replies.index(old)] = new

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(reply.model for reply in self.replies))

    @property
    def weakest(self) -> int:
        """The `Strength` of the weakest model used."""
        return max(reply.strength for reply in self.replies)

    @property
    def cache_hits(self) -> int:
        return sum(reply.run != self._job.run for reply in self.replies)

    def requests_spent(self, tx: Transaction) -> int:
        """By the ledger, so failed requests that used quota count too."""
        return calls.spent(tx, self._job.id, self._job.run)

    def cost(self, tx: Transaction) -> Cost | None:
        bill = spending.of_job(tx, self._job.id, self._job.run)
        return Cost(**vars(bill)) if bill.requests else None
