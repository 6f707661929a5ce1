"""Get answers for one job without paying twice: from the cache, from a job that is asking the same, or from Gemini."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Protocol

import anyio

from gembridge.analysis import prompts
from gembridge.analysis.json_output import problem_with
from gembridge.analysis.notes import Note, parse_note, unfenced
from gembridge.analysis.question import Options
from gembridge.errors import GembridgeError
from gembridge.gemini.messages import Request
from gembridge.progress import Progress
from gembridge.quota.errand import Errand
from gembridge.quota.router import Router, Served
from gembridge.settings import Settings
from gembridge.store import cache
from gembridge.store.calls import Purpose
from gembridge.store.database import Store, Transaction
from gembridge.store.prune import DAY

CLAIM_POLL_SECONDS = 0.2


class Job(Protocol):
    id: str
    run: str
    owner: str
    source: str

    async def report(self, progress: Progress) -> None: ...

    def fence(self, tx: Transaction) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Said:
    """A reply, as it is cached."""

    text: str = ""
    finish: str = "STOP"
    model: str = ""
    strength: int = 0
    run: str = ""
    # In place of a reply: the request was too large, and is asked as this many smaller ones.
    pieces: int = 0

    @property
    def whole(self) -> bool:
        return self.finish == "STOP"

    @property
    def note(self) -> Note:
        return parse_note(self.text, whole=self.whole)


@dataclass(frozen=True)
class Step:
    """One request's place in its job, for the ledger."""

    kind: str
    name: str = ""
    files: tuple[str, ...] = ()


class Asker:
    def __init__(self, settings: Settings, store: Store, router: Router, job: Job, options: Options) -> None:
        self.settings = settings
        self.store = store
        self.router = router
        self.job = job
        self.options = options
        self.errand = Errand(routing=options.routing, fence=job.fence, report=self._report_wait)
        # The replies that the answer rests on.
        self.used: list[Said] = []
        self.trace: dict[str, float] = {}
        self.started = anyio.current_time()
        self._progress = Progress("starting", "Starting")

    async def report(self, progress: Progress) -> None:
        self._progress = progress
        self.trace.setdefault(progress.stage, anyio.current_time() - self.started)
        await self.job.report(progress)

    def purpose(self, step: Step) -> Purpose:
        job = self.job
        return Purpose(
            request_id=job.id, run=job.run, source=job.source, kind=step.kind, step=step.name, files=step.files
        )

    async def ask(
        self, key: str, request: Request, step: Step, *, sound: Callable[[Said], bool] = lambda said: True
    ) -> Said:
        """A reply that was cut short, or is not `sound`, is kept for this run of this job only."""

        def keep(tx: Transaction, served: Served) -> None:
            said = self._said(served)
            self.remember(tx, key if said.whole and sound(said) else self._own(key), said)
            cache.unclaim(tx, key, self.job.owner)

        def look_or_claim(tx: Transaction) -> Said | bool:
            return self.recall(tx, key) or cache.claim(tx, key, self.job.id, self.job.owner)

        said = await self._when_free(look_or_claim)
        if isinstance(said, Said):
            return said
        try:
            self.settings.require_keys()
            return self._said(await self.router.generate(request, self.purpose(step), self.errand, keep))
        except BaseException:
            await self._unclaim(key)
            raise

    async def ask_for_json(self, key: str, request: Request, step: Step) -> Said:
        """Validated JSON. A reply that is whole but wrong gets one more try, told what was wrong."""
        schema = self.options.json_schema

        def sound(said: Said) -> bool:
            return problem_with(said.text, schema) is None

        said = await self.ask(key, request, step, sound=sound)
        if said.pieces:
            return said
        problem = problem_with(said.text, schema)
        if problem and said.whole:
            said = await self.ask(f"{key}:repair", prompts.repair_request(request, problem), step, sound=sound)
            if not (problem := problem_with(said.text, schema)) and said.whole:
                await self.store.write(self.remember, key, said)
        if problem:
            cut = f"it was cut short ({said.finish})"
            raise GembridgeError(
                "invalid_json",
                f"Gemini's reply was refused: {problem if said.whole else cut}.",
                "Simplify json_schema or the task." if said.whole else "Raise max_output_tokens, or ask for less.",
                partial=said.text[:4000],
            )
        return replace(said, text=unfenced(said.text))

    @asynccontextmanager
    async def exclusively(self, key: str) -> AsyncIterator[None]:
        await self._when_free(lambda tx: cache.claim(tx, key, self.job.id, self.job.owner))
        try:
            yield
        finally:
            await self._unclaim(key)

    async def once(self, key: str, compute: Callable[[], Awaitable[str]]) -> str:
        """A fact that costs no quota but is slow to learn."""
        if (said := await self.store.read(self.recall, key)) is None:
            said = Said(text=await compute())
            await self.store.write(self.remember, key, said)
        return said.text

    def recall(self, tx: Transaction, key: str) -> Said | None:
        max_age = self.settings.config.retention.cache_days * DAY
        body = cache.get(
            tx, key, self._own(key), tier=self.options.routing.weakest, max_age=max_age, job_id=self.job.id
        )
        return Said(**json.loads(body)) if body else None

    def remember(self, tx: Transaction, key: str, said: Said) -> None:
        cache.put(tx, key, json.dumps(asdict(said)), tier=said.strength, job_id=self.job.id)

    def remember_for_this_run(self, tx: Transaction, key: str, said: Said) -> None:
        self.remember(tx, self._own(key), said)

    def _own(self, key: str) -> str:
        return f"{key}:{self.job.run}"

    def _said(self, served: Served) -> Said:
        reply = served.reply
        return Said(text=reply.text, finish=reply.finish, model=reply.model, strength=served.strength, run=self.job.run)

    async def _when_free(self, attempt: Callable[[Transaction], Said | bool]) -> Said | bool:
        while not (outcome := await self.store.write(attempt)):
            await self.store.read(self.job.fence)
            await self._report_wait(Progress("waiting", "Waiting for another job's request"))
            await anyio.sleep(CLAIM_POLL_SECONDS)
        return outcome

    async def _unclaim(self, key: str) -> None:
        # If the store is away, the claim ends with the job's lease.
        with anyio.CancelScope(shield=True), suppress(GembridgeError):
            await self.store.write(cache.unclaim, key, self.job.owner)

    async def _report_wait(self, progress: Progress) -> None:
        self.trace.setdefault(progress.stage, anyio.current_time() - self.started)
        await self.job.report(replace(progress, done=self._progress.done, total=self._progress.total))
