"""The map step: ask the question of every chunk, side by side. A chunk that fails does not stop the others."""

import logging
import math
from dataclasses import dataclass, replace
from functools import partial

import anyio
from anyio import to_thread

from gembridge.analysis.evidence import Evidence
from gembridge.analysis.job import Step
from gembridge.analysis.notes import Note
from gembridge.analysis.replies import Defect, StoredReply, check_note, no_answer
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.whole import chunking, prompts
from gembridge.analysis.whole.abridging import share_kept, source_of
from gembridge.analysis.whole.chunks import Chunk
from gembridge.analysis.whole.false_rewrites import believed
from gembridge.analysis.whole.measuring import measured, too_long
from gembridge.analysis.whole.plan import Plan
from gembridge.analysis.whole.recutting import chunks_before_recut, recut
from gembridge.errors import GembridgeError
from gembridge.models.messages import OUT_OF_OUTPUT
from gembridge.progress import Progress
from gembridge.routing.policy import TooLarge, ends_job
from gembridge.store import blobs

log = logging.getLogger(__name__)

MOST_AT_ONCE = 32
PIECES_AT_ONCE = 8
# How long cutting again waits for a first reply.
ONE_REPLY_SECONDS = 60
# A chunk in flight is held several times over: as text, as JSON, and as the request's body.
BYTES_AT_ONCE = 8 << 20
# After this many failed chunks and no answered one, the rest are not sent.
MOST_FAILURES_WITHOUT_ANSWER = 3
MOST_SPLITS = 5
# The most source that one reply can rewrite: a translation may take twice the tokens, and thinking as many again.
REWRITE_TOKENS = 16_384
MOST_REWRITE_PIECES = 16
LEAST_REWRITE_TOKENS = 500
# Smaller pieces are worth asking for only if a rewrite kept this share of its source.
LEAST_SHARE_TO_SPLIT = 0.5


@dataclass(frozen=True)
class FailedChunk:
    chunk: Chunk
    error: GembridgeError


@dataclass(frozen=True)
class JsonResult:
    """The caller's own JSON, from an input that fitted one request."""

    text: str


@dataclass(frozen=True)
class _Split:
    """How often a piece's chunk was split on the way to it, and how often because a rewrite was abridged."""

    depth: int = 0
    abridged: int = 0


_UNSPLIT = _Split()
ChunkResult = Note | FailedChunk | JsonResult


class Reader:
    def __init__(self, run: AnalysisRun, plan: Plan, evidence: Evidence) -> None:
        self._run = run
        self.plan = plan
        self._evidence = evidence
        # The replies that did not call themselves rewrites, with their cache keys.
        self._answers: list[tuple[str, Chunk, StoredReply]] = []
        self._done = 0
        self._missed = 0
        self._failures: list[GembridgeError] = []

    async def read_all(self) -> list[list[ChunkResult]]:
        """For each chunk of `plan`, which may be cut again on the way: one reading, or several if it was split."""
        planned = self.plan.chunks
        counted = [await measured(self._run, chunk, self.plan.request_limit) for chunk in planned]
        largest = max(sum(chunk.tally[:6]) + sum(part.media.size for part in chunk.media) for chunk in planned)
        destination = self._run.options.routing.destination
        most = destination.parallel if destination else MOST_AT_ONCE
        at_once = anyio.Semaphore(min(max(BYTES_AT_ONCE // largest, 4), most))
        first, window = await chunks_before_recut(self._run, self.plan), self._run.settings.config.window_seconds
        one_read, first_read = anyio.Event(), anyio.Event()
        readings: dict[tuple[int, str], list[ChunkResult]] = {}

        async def read(index: int, chunk: Chunk, digest: str, count: int) -> None:
            async with at_once:
                position = f"{index + 1}/{count}" if count > 1 else None
                readings[index, digest] = await self._read(chunk, position, f"c{index + 1}")
            self._done += 1
            self._missed += any(isinstance(reading, FailedChunk) for reading in readings[index, digest])
            one_read.set()
            if self._done == first:
                first_read.set()
            await self._report()

        await self._report()
        async with anyio.create_task_group() as workers:
            for index in range(first):
                workers.start_soon(read, index, counted[index], planned[index].digest, len(planned))
            if first < len(planned):
                # Replies tell the true token counts. Wait most of a minute for all of them, and longer for one.
                with anyio.move_on_after(0.8 * window):
                    await first_read.wait()
                with anyio.move_on_after(ONE_REPLY_SECONDS):
                    await one_read.wait()
                await self._recut(first)
                for index, chunk in enumerate(self.plan.chunks):
                    if index >= first or chunk.digest != planned[index].digest:
                        workers.start_soon(read, index, chunk, chunk.digest, len(self.plan.chunks))
        return [readings[index, chunk.digest] for index, chunk in enumerate(self.plan.chunks)]

    async def check_answers_as_rewrites(self) -> None:
        """Once most notes show that the task is a rewrite, check that the others are not mere summaries."""
        run = self._run
        for key, chunk, reply in self._answers:
            text = await to_thread.run_sync(run.texts.join, chunk.spans)
            source = source_of(chunk, text, await self._pdf_texts(chunk))
            if not reply.defect and await to_thread.run_sync(share_kept, source, reply.note.answer) < 1:
                run.account.replace(reply, replace(reply, content_defect=Defect.ABRIDGED))
                await run.store.write_when_room(run.cache.forget, key)

    async def _recut(self, kept: int) -> None:
        try:
            self.plan = await recut(self._run, self.plan, kept, measured=bool(self._run.account.replies))
        except GembridgeError as error:
            # The chunks as they were planned will do, and each meets the failure itself if it lasts.
            log.info("Job %s was not cut again: %s", self._run.job.id, error.code)

    async def _report(self) -> None:
        count = len(self.plan.chunks)
        failed = f", {self._missed} failed" if self._missed else ""
        asking = f"Asking {self._run.options.routing.name}"
        message = f"Read {self._done - self._missed} of {count} chunks{failed}" if count > 1 else asking
        await self._run.timeline.report(Progress("reading", message, self._done, count + (count > 1)))

    async def _read(
        self, chunk: Chunk, position: str | None, name: str, text: bytes | None = None, split: _Split = _UNSPLIT
    ) -> list[ChunkResult]:
        run, key = self._run, self.plan.cache_key(chunk, whole=position is None)
        try:
            text = await to_thread.run_sync(run.texts.join, chunk.spans) if text is None else text
            our_refusal = False
            try:
                reply = await self._ask(key, chunk, text, position, name, split)
            except TooLarge as refusal:
                reply, our_refusal = StoredReply(pieces=refusal.pieces), not refusal.by_provider
                if split.depth >= MOST_SPLITS or len(await self._split(chunk, text, reply.pieces)) < 2:
                    raise _cannot_split(chunk, refusal) from None
                # Our own refusal costs nothing and may not apply tomorrow, so other jobs are told to split in the
                # same way only once the pieces are answered.
                await run.store.write(run.cache.put_for_this_run if our_refusal else run.cache.put, key, reply)
            if position is None and run.options.wants_json and not reply.pieces:
                run.account.add(reply)
                return [JsonResult(reply.text)]
            pieces = await self._pieces_to_rewrite(chunk, text, reply, split) if split.depth < MOST_SPLITS else 0
            if pieces and (
                reply.defect is not Defect.ABRIDGED or await self._splitting_helps(chunk, text, pieces, position, name)
            ):
                reply = StoredReply(pieces=pieces, content_defect=reply.content_defect)
                await run.store.write(run.cache.put, key, reply)
            if not reply.pieces:
                return [await self._checked(key, reply, chunk, text)]
            inner = _Split(split.depth + 1, split.abridged + (reply.defect is Defect.ABRIDGED))
            readings = await self._read_pieces(
                await self._split(chunk, text, reply.pieces), position, name, text, inner
            )
            if our_refusal and not any(isinstance(reading, FailedChunk) for reading in readings):
                await run.store.write_when_room(run.cache.put, key, replace(reply, strength=run.account.weakest))
        except GembridgeError as error:
            self._failures.append(error)
            return [FailedChunk(chunk, error)]
        return readings

    async def _read_pieces(
        self, pieces: list[Chunk], position: str | None, name: str, text: bytes, split: _Split
    ) -> list[ChunkResult]:
        readings: dict[int, list[ChunkResult]] = {}

        async def read(number: int, piece: Chunk) -> None:
            place = position or f"{number}/{len(pieces)}"
            async with at_once:
                readings[number] = await self._read(piece, place, f"{name}.{number}", text, split)

        at_once = anyio.Semaphore(PIECES_AT_ONCE)
        async with anyio.create_task_group() as workers:
            for number, piece in enumerate(pieces, 1):
                workers.start_soon(read, number, piece)
        return [reading for number in sorted(readings) for reading in readings[number]]

    async def _split(self, chunk: Chunk, text: bytes, pieces: int) -> list[Chunk]:
        run, overlap_ratio = self._run, self.plan.question.overlap_ratio
        return await to_thread.run_sync(
            chunking.split, run.store, run.profile.media, chunk, text, pieces, overlap_ratio
        )

    async def _ask(
        self, key: str, chunk: Chunk, text: bytes, position: str | None, name: str, split: _Split
    ) -> StoredReply:
        run, pdf_texts = self._run, await self._pdf_texts(chunk)

        def judged(reply: StoredReply) -> StoredReply:
            is_claimed = run.options.routing.destination and reply.note.rewrite
            return believed(reply, self.plan.question, source_of(chunk, text, pdf_texts)) if is_claimed else reply

        if stopped := self._reason_to_stop():
            if reply := await run.store.read(run.cache.get, key):
                return judged(reply)
            raise stopped
        request = prompts.read_request(self.plan.question, chunk, text, position)
        files = tuple(dict.fromkeys(part.origin for part in chunk.parts))
        step = Step("chunk", name, files) if position else Step("single", files=files)
        if position is None and run.options.wants_json:
            return await run.asker.ask_for_json(key, request, step)

        def check(reply: StoredReply) -> Defect | None:
            if (defect := check_note(reply)) or not (note := judged(reply).note).rewrite:
                return defect
            kept = share_kept(source_of(chunk, text, pdf_texts), note.answer, suspected=bool(split.abridged))
            return Defect.ABRIDGED if kept < 1 else None

        return judged(await run.asker.ask(key, request, step, check))

    async def _checked(self, key: str, reply: StoredReply, chunk: Chunk, text: bytes) -> Note:
        note = reply.note
        if not (note.answer or note.citations):
            raise no_answer(reply)
        self._run.account.add(reply)
        if not note.rewrite:
            self._answers.append((key, chunk, reply))
        citations = await to_thread.run_sync(self._evidence.check_in, chunk, text, note.citations)
        return replace(note, citations=citations)

    def _reason_to_stop(self) -> GembridgeError | None:
        for error in self._failures:
            if ends_job(error):
                return error
        failures = [error for error in self._failures if error.code != "blocked"]
        return failures[-1] if len(failures) >= MOST_FAILURES_WITHOUT_ANSWER and not self._run.account.replies else None

    async def _pieces_to_rewrite(self, chunk: Chunk, text: bytes, reply: StoredReply, split: _Split) -> int:
        """A rewrite is as long as its source. One that hit the output cap, or was abridged, needs smaller pieces."""
        pieces = 0
        if reply.defect is Defect.ABRIDGED and not reply.pieces:
            kept = await self._share_kept(chunk, text, reply)
            # If pieces of the size that the model managed did not help, smaller ones would only spend quota.
            if not split.abridged or (split.abridged == 1 and kept >= LEAST_SHARE_TO_SPLIT):
                most = min(max(int(chunk.weight / LEAST_REWRITE_TOKENS), 2), MOST_REWRITE_PIECES)
                pieces = min(math.ceil(1.25 / max(kept, 0.01)), most)
        elif reply.stop_reason in OUT_OF_OUTPUT and not self._run.options.max_output_tokens:
            destination = self._run.options.routing.destination
            most = destination.model(self._run.settings.config).max_output // 3 + 1 if destination else REWRITE_TOKENS
            pieces = int(chunk.weight / most) + 1 if reply.note.rewrite else 0
        return pieces if pieces > 1 and len(await self._split(chunk, text, pieces)) > 1 else 0

    async def _splitting_helps(self, chunk: Chunk, text: bytes, pieces: int, position: str | None, name: str) -> bool:
        """Try the first piece alone. If the model is only summarising, every piece would come back as short."""
        first, *others = await self._split(chunk, text, pieces)
        key, place = self.plan.cache_key(first, whole=False), position or f"1/{len(others) + 1}"
        try:
            reply = await self._ask(key, first, text, place, f"{name}.1", _Split(abridged=1))
        except GembridgeError as error:
            # The abridged reply is worth more than the error.
            self._failures.append(error)
            return False
        return (
            bool(reply.pieces) or not reply.whole or await self._share_kept(first, text, reply) >= LEAST_SHARE_TO_SPLIT
        )

    async def _share_kept(self, chunk: Chunk, text: bytes, reply: StoredReply) -> float:
        source = source_of(chunk, text, await self._pdf_texts(chunk))
        return await to_thread.run_sync(partial(share_kept, source, reply.note.answer, suspected=True))

    async def _pdf_texts(self, chunk: Chunk) -> list[bytes]:
        load = partial(blobs.get, self._run.store)
        return [await to_thread.run_sync(load, part.text_blob) for part in chunk.media if part.text_blob]


def _cannot_split(chunk: Chunk, refusal: TooLarge) -> GembridgeError:
    return too_long(chunk.media[0], "more than one request may hold") if chunk.media else refusal
