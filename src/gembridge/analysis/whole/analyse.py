"""The second step of an analysis: carry out a plan. Running it again pays only for what is not yet answered."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import anyio
from anyio import to_thread

from gembridge.analysis.answer import Answer, Unread
from gembridge.analysis.ending import is_complete, partial_coverage, raise_if_store_failed
from gembridge.analysis.evidence import Evidence
from gembridge.analysis.notes import Note, joined, quotes_in
from gembridge.analysis.replies import StoredReply
from gembridge.analysis.report import AnswerDraft, finish
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.whole.chunks import TextPart
from gembridge.analysis.whole.counting import Counting, tokens_for
from gembridge.analysis.whole.merging import Merged, Merger
from gembridge.analysis.whole.plan import Plan
from gembridge.analysis.whole.reading import FailedChunk, JsonResult, Reader
from gembridge.corpus.folder import CorpusFolder
from gembridge.errors import GembridgeError
from gembridge.store import blobs

PARTIAL_CHARS = 8000


async def analyse(run: AnalysisRun, folder: CorpusFolder, plan: Plan) -> Answer:
    counting = Counting(folder, plan.catalogue, plan.question.task, tokens_for(plan.request_limit))
    async with anyio.create_task_group() as beside:
        beside.start_soon(counting.make_profile_ahead)
        try:
            return await _analyse(run, plan, counting)
        except GembridgeError as error:
            # Raised here, it would come out wrapped in a group.
            failure = error
        finally:
            beside.cancel_scope.cancel()
    raise failure


async def _analyse(run: AnalysisRun, plan: Plan, counting: Counting) -> Answer:
    evidence = Evidence(plan.chunks, run.texts, partial(blobs.get, run.store))
    reader = Reader(run, plan, evidence)
    by_chunk, plan = await reader.read_all(), reader.plan
    readings = [reading for of_chunk in by_chunk for reading in of_chunk]
    missed = [reading for reading in readings if isinstance(reading, FailedChunk)]
    if len(missed) == len(readings):
        raise missed[0].error
    raise_if_store_failed([miss.error for miss in missed])
    unread = list(_unread(missed))
    read = [reading for reading in readings if not isinstance(reading, FailedChunk)]
    merged = await _combine(run, reader, evidence, counting, read, unread)
    raise_if_store_failed([merged.failure] if merged.failure else [])

    citations = merged.note.citations
    if run.options.wants_json and not merged.failure:
        claimed = tuple(quotes_in(json.loads(merged.note.answer)))
        citations = await to_thread.run_sync(evidence.check_anywhere, claimed) or citations
    share_missed = sum(miss.chunk.weight for miss in missed) / sum(chunk.weight for chunk in plan.chunks)
    answer = await finish(
        run,
        AnswerDraft(
            result=merged.note.answer or "\n".join(f"> {citation.quote}" for citation in citations),
            citations=citations,
            chunks=len(plan.chunks),
            failed_chunks=sum(any(isinstance(reading, FailedChunk) for reading in of_chunk) for of_chunk in by_chunk),
            coverage=partial_coverage(1 - share_missed) if missed else 1,
            unread=unread,
            errors=[*(miss.error for miss in missed), *filter(None, [merged.failure])],
            not_merged=bool(merged.failure),
            dangling=merged.note.dangling,
            skipped=plan.skipped,
            partly_read=plan.partly_read,
            guessed_encoding=plan.guessed_encoding,
            undecodable=plan.undecodable,
            redactions=plan.redactions,
            warnings=plan.warnings,
            queries=counting.queries,
            unparsed=counting.unparsed,
            is_total_from_notes=merged.is_total_from_notes,
        ),
    )
    if merged.failure and run.options.wants_json:
        # Notes are prose, and a caller that asked for JSON must never be handed anything else as the result.
        error = merged.failure
        notes = {"report": answer.report, "notes": answer.result[:PARTIAL_CHARS], "coverage": answer.meta.coverage}
        raise GembridgeError(error.code, error.message, error.fix, **{**error.details, "partial": notes})
    if is_complete(answer.meta.flaws) and len(plan.chunks) > 1:
        await run.store.write_when_room(run.cache.put, plan.merged_key, StoredReply(strength=run.account.weakest))
    return answer


async def _combine(
    run: AnalysisRun,
    reader: Reader,
    evidence: Evidence,
    counting: Counting,
    readings: Sequence[Note | JsonResult],
    unread: Sequence[Unread],
) -> Merged:
    if isinstance(readings[0], JsonResult):
        return Merged(Note(readings[0].text))
    notes = [reading for reading in readings if isinstance(reading, Note)]
    whole = len(notes) == 1 and not unread
    # A part with nothing to translate may call itself an answer, and a merge could not hold the rest.
    rewriting = 2 * sum(note.rewrite for note in notes) >= len(notes)
    if rewriting:
        await reader.check_answers_as_rewrites()
    if not run.options.wants_json and (whole or rewriting):
        return Merged(joined(notes))
    merged = await Merger(run, reader.plan, evidence, counting, [part.place for part in unread]).merge(notes)
    is_added_up = len(notes) > 1 and not merged.failure and counting.is_total_from_notes(merged.note, notes)
    return replace(merged, is_total_from_notes=is_added_up)


def _unread(missed: Sequence[FailedChunk]) -> Iterator[Unread]:
    """Neighbouring chunks of one file become one range."""
    last: Unread | None = None
    for miss in missed:
        for part in miss.chunk.parts:
            if not isinstance(part, TextPart):
                gap = Unread(path=part.label, pages=part.pages, reason=miss.error.code)
            elif last and last.path == part.label and last.lines and part.line <= last.lines[1] + 1:
                last = last.model_copy(update={"lines": (last.lines[0], part.last_line)})
                continue
            else:
                gap = Unread(path=part.label, lines=(part.line, part.last_line), reason=miss.error.code)
            if last:
                yield last
            last = gap
    if last:
        yield last
