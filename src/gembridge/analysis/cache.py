"""The reply cache as one job sees it. A job claims a key while it asks, so that another waits and does not pay too."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

import anyio

from gembridge.analysis.checksums import if_sound, with_checksum
from gembridge.analysis.job import Job
from gembridge.analysis.replies import StoredReply
from gembridge.errors import GembridgeError
from gembridge.progress import Progress, Reporter
from gembridge.routing.slots import Strength
from gembridge.store import cache
from gembridge.store.database import Store, Transaction

CLAIM_POLL_SECONDS = 0.2


class ReplyCache:
    """An entry is shared by all jobs, or is for this run alone. One from a model below `weakest` is not found."""

    def __init__(self, store: Store, job: Job, *, weakest: Strength, max_age: float, report_wait: Reporter) -> None:
        self._store = store
        self._job = job
        self._weakest = weakest
        self._max_age = max_age
        self._report_wait = report_wait

    def get(self, tx: Transaction, key: str, attempt: str = "") -> StoredReply | None:
        """The shared entry, or else this run's own from that `attempt`."""
        body = self._body(tx, key, attempt)
        return _reply_in(body) if body else None

    def present(self, tx: Transaction, keys: Sequence[str]) -> set[str]:
        return cache.present(tx, keys, tier=self._weakest, max_age=self._max_age)

    def put(self, tx: Transaction, key: str, reply: StoredReply) -> None:
        cache.put(tx, key, with_checksum(reply.to_json()), tier=reply.strength, job_id=self._job.id)

    def put_for_this_run(self, tx: Transaction, key: str, reply: StoredReply, attempt: str = "") -> None:
        self.put(tx, self._own_key(key, attempt), reply)

    def forget(self, tx: Transaction, key: str) -> None:
        cache.forget(tx, key)

    async def get_or_compute(self, key: str, compute: Callable[[], Awaitable[str]]) -> str:
        """For a fact that is slow to learn but costs no quota, and so needs no claim."""
        if (entry := await self._store.read(self.get, key)) is None:
            entry = StoredReply(text=await compute())
            await self._store.write_when_room(self.put, key, entry)
        return entry.text

    async def get_or_claim(self, key: str, attempt: str) -> StoredReply | None:
        """None means that this job now holds the claim, and must end it by `fulfil` or `release`."""
        found = await self._when_free(lambda tx: self._get_or_drop(tx, key, attempt) or self._claim(tx, key))
        return found if isinstance(found, StoredReply) else None

    def fulfil(self, tx: Transaction, key: str, attempt: str, reply: StoredReply) -> None:
        """Store the reply to a claimed key. One with a defect is kept only so that a resumed job does not pay again."""
        self.put(tx, self._own_key(key, attempt) if reply.defect else key, reply)
        cache.unclaim(tx, key, self._job.owner)

    async def release(self, key: str) -> None:
        # If the store is unavailable, the claim ends with the job's lease.
        with anyio.CancelScope(shield=True), suppress(GembridgeError):
            await self._store.write(cache.unclaim, key, self._job.owner)

    @asynccontextmanager
    async def claimed(self, key: str) -> AsyncIterator[None]:
        """A lock across jobs and processes."""
        await self._when_free(lambda tx: self._claim(tx, key))
        try:
            yield
        finally:
            await self.release(key)

    def _body(self, tx: Transaction, key: str, attempt: str) -> str | None:
        own_key = self._own_key(key, attempt)
        return cache.get(tx, key, own_key, tier=self._weakest, max_age=self._max_age, job_id=self._job.id)

    def _get_or_drop(self, tx: Transaction, key: str, attempt: str) -> StoredReply | None:
        """A damaged entry would hide a new one from a weaker model."""
        if (body := self._body(tx, key, attempt)) is None:
            return None
        if (reply := _reply_in(body)) is None:
            cache.forget(tx, key)
        return reply

    def _claim(self, tx: Transaction, key: str) -> bool:
        return cache.claim(tx, key, self._job.id, self._job.owner)

    def _own_key(self, key: str, attempt: str) -> str:
        return f"{key}:{attempt}:{self._job.run}" if attempt else f"{key}:{self._job.run}"

    async def _when_free(self, query: Callable[[Transaction], StoredReply | bool]) -> StoredReply | bool:
        while not (outcome := await self._store.write(query)):
            await self._store.read(self._job.fence)
            await self._report_wait(Progress("waiting", "Waiting for another job's request"))
            await anyio.sleep(CLAIM_POLL_SECONDS)
        return outcome


def _reply_in(body: str) -> StoredReply | None:
    try:
        reply = StoredReply.from_json(sound := if_sound(body) or "")
        # Parsing is all the check that an entry with no checksum gets.
        is_whole = sound != body or ("text" in json.loads(body) and isinstance(reply.text, str))
    except (ValueError, TypeError):
        return None
    return reply if is_whole else None
