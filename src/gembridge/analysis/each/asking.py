"""Get the rows of the files that share requests: from the cache, or in rounds until none is left worth asking for."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import anyio
from anyio import to_thread

from gembridge.analysis.each import prompts
from gembridge.analysis.each.plan import EachPlan, File
from gembridge.analysis.each.reply import Rows, rows_in
from gembridge.analysis.job import Step
from gembridge.analysis.options import digest_of
from gembridge.analysis.replies import Defect, StoredReply, fix_for
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.whole.measuring import measured
from gembridge.errors import GembridgeError
from gembridge.models.messages import OUT_OF_OUTPUT, StopReason
from gembridge.routing.policy import TooLarge, ends_job
from gembridge.store.database import Transaction

_AT_ONCE = 8
# After this many requests that gave no row, and none that gave one, the fault is not in some file.
_MOST_FRUITLESS = 3


@dataclass(frozen=True)
class Missing:
    """Why a file has no row."""

    reason: str
    error: GembridgeError


class RowAsker:
    def __init__(self, run: AnalysisRun, plan: EachPlan, report: Callable[[], Awaitable[None]]) -> None:
        self._run = run
        self._plan = plan
        self._report = report
        self._at_once = anyio.Semaphore(_AT_ONCE)
        # These two are by label.
        self.rows: dict[str, StoredReply] = {}
        self.missing: dict[str, Missing] = {}
        # The files that no model with quota left would take, even alone.
        self.too_large: list[File] = []
        self.requests = 0
        self.strays = 0
        self._fruitless = 0
        self._has_answered = False
        self._ending: GembridgeError | None = None
        self._problems: dict[str, str] = {}
        # By label, the model that last failed to give the row.
        self._failed_by: dict[str, str] = {}
        # For the next round: files to pack together, and requests that must stay apart.
        self._again: list[File] = []
        self._split: list[list[File]] = []
        # The most rows that a reply has been seen to have room for.
        self._most_rows: int | None = None

    async def ask_for_all(self) -> None:
        wanted = await self._run.store.read(self._without_row, self._plan.files)
        await self._report()
        packs = self._plan.packed([one for file in wanted if (one := await self._measured(file))])
        order, attempt = {label: at for at, label in enumerate(self._plan.labels)}, 0
        while packs:
            attempt += 1
            async with anyio.create_task_group() as workers:
                for number, pack in enumerate(packs, 1):
                    workers.start_soon(self._ask, pack, attempt, f"r{attempt}.{number}")
            again = sorted(self._again, key=lambda file: order[file.label])
            packs = [*self._split, *self._plan.packed(again, self._most_rows)]
            self._again, self._split = [], []

    def fail(self, labels: Sequence[str], error: GembridgeError) -> None:
        self.missing |= dict.fromkeys(labels, Missing(error.code, error))
        if ends_job(error):
            self._ending = error

    def _without_row(self, tx: Transaction, files: Sequence[File]) -> list[File]:
        self.rows |= {file.label: row for file in files if (row := self._run.cache.get(tx, file.key))}
        return [file for file in files if file.label not in self.rows]

    async def _measured(self, file: File) -> File | None:
        if all(part.measured for part in file.chunk.media):
            return file
        try:
            chunk = await measured(self._run, file.chunk, self._plan.common.request_limit)
        except GembridgeError as error:
            self.fail([file.label], error)
            return None
        return replace(file, chunk=chunk, tokens=self._run.estimator.at_most(chunk.tally))

    async def _ask(self, files: list[File], attempt: int, name: str) -> None:
        run = self._run
        try:
            # A job that asks the same at the same time waits here, and then finds the rows.
            async with self._at_once, run.cache.claimed(digest_of("claim", [file.key for file in files])):
                files = await run.store.read(self._without_row, files)
                if files and self._ending:
                    self.fail([file.label for file in files], self._ending)
                elif files:
                    self._take(files, *await self._send(files, attempt, name))
        except TooLarge as refusal:
            if len(files) == 1:
                self.too_large += files
            else:
                self._divide(files, refusal.pieces)
        except GembridgeError as error:
            self.fail([file.label for file in files], error)
            self._count_fruitless(error)
            if error.code == "blocked" and len(files) > 1:
                self._divide(files)
        await self._report()

    async def _send(self, files: Sequence[File], attempt: int, name: str) -> tuple[StoredReply, Rows]:
        run, labels = self._run, [file.label for file in files]
        problems = [self._problems[label] for label in labels if label in self._problems]
        chunks = [file.chunk for file in files]
        request = await to_thread.run_sync(prompts.rows_request, self._plan.question, chunks, run.texts, problems)
        rows_of = cache(partial(rows_in, labels=labels, options=run.options))

        def check(reply: StoredReply) -> Defect | None:
            return Defect.MALFORMED if len(rows_of(reply.text).sound) < len(files) else None

        def keep_rows(tx: Transaction, reply: StoredReply) -> None:
            sound = rows_of(reply.text).sound
            for file in files:
                if file.label in sound:
                    run.cache.put(tx, file.key, _row(reply, sound[file.label]))

        origins = tuple(dict.fromkeys(part.origin for chunk in chunks for part in chunk.parts))
        avoiding = sorted({self._failed_by[label] for label in labels if label in self._failed_by})
        key, step = digest_of("rows", [file.key for file in files]), Step("chunk", name, origins)
        reply = await run.asker.ask_once(key, request, step, check, f"round{attempt}", avoiding, keep_rows)
        return reply, rows_of(reply.text)

    def _take(self, files: Sequence[File], reply: StoredReply, rows: Rows) -> None:
        self.requests += 1
        self.strays += rows.strays
        self.rows |= {label: _row(reply, text) for label, text in rows.sound.items()}
        self._problems |= rows.refused
        self._has_answered |= bool(rows.sound)
        left = [file for file in files if file.label not in rows.sound]
        self.missing |= {file.label: _missing(reply, rows.refused.get(file.label)) for file in left}
        if not rows.sound:
            self._count_fruitless(self.missing[left[0].label].error)
        is_cut = reply.stop_reason in OUT_OF_OUTPUT
        if is_cut and rows.sound:
            self._most_rows = max(self._most_rows or 0, len(rows.sound) + len(rows.refused))
        if not rows.sound and (is_cut or reply.stop_reason in (StopReason.BLOCKED, StopReason.RECITED)):
            # The same request would end the same way, and one file may be the cause.
            if len(left) > 1:
                self._divide(left)
            return
        # A file is given up once a second request for it has brought no row at all.
        self._again += [file for file in left if rows.sound or file.label not in self._failed_by]
        if not is_cut:
            self._failed_by |= {file.label: reply.model for file in left}

    def _divide(self, files: Sequence[File], pieces: int = 2) -> None:
        self._split += self._plan.packed(files, -(-len(files) // pieces))

    def _count_fruitless(self, error: GembridgeError) -> None:
        self._fruitless += 1
        if self._fruitless >= _MOST_FRUITLESS and not self._has_answered:
            self._ending = self._ending or error


def _row(reply: StoredReply, text: str) -> StoredReply:
    return StoredReply(text=text, model=reply.model, strength=reply.strength, run=reply.run)


def _missing(reply: StoredReply, problem: str | None) -> Missing:
    if problem:
        fix = "Ask again, which sends only those files, or simplify json_schema or the task."
        return Missing(f"its row was refused: {problem}", GembridgeError("invalid_json", "Rows were refused.", fix))
    if not reply.whole:
        error = GembridgeError("empty_answer", f"The reply ended early ({reply.finish}).", fix_for(reply))
        return Missing(f"the reply ended before its row ({reply.finish})", error)
    error = GembridgeError("empty_answer", "The model left rows out.", "Ask again, which sends only those files.")
    return Missing("the model gave no row for it", error)
