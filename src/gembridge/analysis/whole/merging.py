"""The merge step: combine the notes into one answer, in levels when one request cannot hold them all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import anyio
from anyio import to_thread

from gembridge import exact_json
from gembridge.analysis.evidence import Evidence
from gembridge.analysis.job import Step
from gembridge.analysis.json_output import problem_with
from gembridge.analysis.notes import Note, joined, loaded
from gembridge.analysis.options import digest_of
from gembridge.analysis.replies import Defect, StoredReply, check_note, check_text, no_answer
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.whole import prompts
from gembridge.analysis.whole.abridging import share_kept
from gembridge.analysis.whole.counting import Counting
from gembridge.analysis.whole.false_rewrites import believed
from gembridge.analysis.whole.plan import Plan
from gembridge.errors import GembridgeError, JsonObject
from gembridge.models.tokens import Tally
from gembridge.progress import Progress, counted
from gembridge.routing.policy import TooLarge

MOST_LEVELS = 8
_LONGEST_QUERY = 4000


@dataclass(frozen=True)
class Merged:
    note: Note
    # Why `note` is only the notes one after another.
    failure: GembridgeError | None = None
    is_total_from_notes: bool = False


class Merger:
    def __init__(
        self, run: AnalysisRun, plan: Plan, evidence: Evidence, counting: Counting, unread: Sequence[str]
    ) -> None:
        self._run = run
        self._plan = plan
        self._evidence = evidence
        self._counting = counting
        self._unread = unread
        self._limit = plan.request_limit

    async def merge(self, notes: Sequence[Note]) -> Merged:
        count = len(self._plan.chunks)
        await self._counting.make_profile()
        for level in range(1, MOST_LEVELS + 1):
            await self._run.timeline.report(
                Progress("merging", f"Merging {counted(len(notes), 'note')}", count, count + 1)
            )
            groups = self._groups(notes)
            results = await self._merge_level(groups, level)
            failures = [result for result in results if isinstance(result, GembridgeError)]
            if len(groups) == 1 and isinstance(results[0], Note):
                return Merged(results[0])
            before = sum(map(self._tokens, notes))
            notes = [
                note
                for group, result in zip(groups, results, strict=True)
                for note in ([result] if isinstance(result, Note) else group)
            ]
            if failure := next((error for error in failures if not isinstance(error, TooLarge)), None):
                return Merged(joined(notes), failure)
            if not failures and sum(map(self._tokens, notes)) > 0.9 * before and len(self._groups(notes)) > 1:
                break
        fix = "Ask a narrower question."
        return Merged(joined(notes), GembridgeError("too_large", "The findings do not fit one request.", fix))

    async def _merge_level(self, groups: list[list[Note]], level: int) -> list[Note | GembridgeError]:
        results: dict[int, Note | GembridgeError] = {}

        async def merge_group(index: int) -> None:
            name = f"cons{level}" + (f"g{index + 1}" if len(groups) > 1 else "")
            try:
                results[index] = await self._merge_group(groups[index], name, final=len(groups) == 1)
            except GembridgeError as error:
                results[index] = error
                if isinstance(error, TooLarge):
                    size = sum(map(self._tokens, groups[index]))
                    self._limit = min(self._limit, self._overhead() + int(1.15 * size / error.pieces))

        async with anyio.create_task_group() as merges:
            for index in range(len(groups)):
                merges.start_soon(merge_group, index)
        return [results[index] for index in range(len(groups))]

    async def _merge_group(self, notes: list[Note], name: str, *, final: bool) -> Note:
        run, question = self._run, self._plan.question
        if not final and len(notes) == 1 and self._tokens(notes[0]) < self._limit / 4:
            return notes[0]
        # Asking for rows with the last request that is allowed would waste it.
        may_query = final and self._counting.profile and await run.store.read(run.sender.may_send, 2)
        if may_query and (note := await self._answer_or_query(notes, name)):
            return note
        name += "sql" if self._counting.results else ""
        exact = prompts.exact_text(self._counting.profile, self._counting.results) if final else ""
        request = prompts.merge_request(question, notes, self._unread if final else (), final=final, exact=exact)
        key, step = digest_of(prompts.VERSION, question.options.shape, request.texts), Step("consolidate", name)
        if final and question.options.wants_json:
            reply = await run.asker.ask_for_json(key, request, step)
            run.account.add(reply)
            return Note(reply.text, joined(notes).citations)
        return await self._note_of(await run.asker.ask(key, request, step, partial(self._check, notes)))

    async def _answer_or_query(self, notes: list[Note], name: str) -> Note | None:
        """None if it takes another request: with the rows that this one asked for, or for JSON that was refused."""
        run, question, options = self._run, self._plan.question, self._plan.question.options
        exact = prompts.exact_text(self._counting.profile, {})
        request = prompts.merge_request(question, notes, self._unread, final=True, exact=exact, may_query=True)
        key, step = digest_of(prompts.VERSION, options.shape, request.texts), Step("consolidate", name)
        if options.wants_json:
            reply = await run.asker.ask_once(key, request, step, check_text)
        else:
            reply = await run.asker.ask(
                key, request, step, lambda one: None if _queries_in(one) else self._check(notes, one)
            )
        if queries := _queries_in(reply):
            count = len(self._plan.chunks)
            await run.timeline.report(Progress("merging", f"Running SQL: {queries[0][:80]}", count, count + 1))
            await self._counting.run(queries)
        # With no rows to add, another request could not improve on an answer that this one has.
        if not self._counting.queries:
            if options.wants_json and (text := _json_in(reply, options.json_schema)):
                run.account.add(reply)
                return Note(text, joined(notes).citations)
            if not options.wants_json and not (queries and self._check(notes, reply)):
                return await self._note_of(reply)
        if queries:
            run.account.add(reply)
        return None

    def _check(self, notes: Sequence[Note], reply: StoredReply) -> Defect | None:
        return _check_merged(notes, believed(reply, self._plan.question))

    async def _note_of(self, reply: StoredReply) -> Note:
        if not (note := believed(reply, self._plan.question).note).answer:
            raise no_answer(reply)
        self._run.account.add(reply)
        return replace(note, citations=await to_thread.run_sync(self._evidence.check_anywhere, note.citations))

    def _groups(self, notes: Sequence[Note]) -> list[list[Note]]:
        room = max(self._limit - self._overhead(), 200)
        groups: list[list[Note]] = [[]]
        filled = 0
        for note in (piece for whole in notes for piece in self._fitted(whole, room)):
            if groups[-1] and filled + self._tokens(note) > room:
                groups.append([])
                filled = 0
            groups[-1].append(note)
            filled += self._tokens(note)
        return groups

    def _fitted(self, note: Note, room: int) -> list[Note]:
        """A note that no request could hold is halved."""
        if self._tokens(note) <= room or (len(note.answer) < 2 and len(note.citations) < 2):
            return [note]
        middle, half = len(note.answer) // 2, len(note.citations) // 2
        middle = (
            note.answer.rfind("\n", middle // 2, middle) + 1
            or note.answer.rfind(" ", middle // 2, middle) + 1
            or middle
        )
        halves = Note(note.answer[:middle], note.citations[:half]), Note(note.answer[middle:], note.citations[half:])
        return [piece for one in halves for piece in self._fitted(one, room)]

    def _overhead(self) -> int:
        empty = prompts.merge_request(self._plan.question, [], self._unread, final=False)
        # The profile, the results of queries, and what is said of them.
        exact = 2 * self._counting.tokens + 400 if self._counting.profile else 0
        return self._run.estimator.at_most(empty.tally) + exact + 100

    def _tokens(self, note: Note) -> int:
        return self._run.estimator.at_most(Tally.of(prompts.note_text(note)))


def _queries_in(reply: StoredReply) -> list[str]:
    value, is_complete = loaded(reply.text)
    asked = value.get("lookups") if isinstance(value, dict) and is_complete and reply.whole else None
    queries = (one.get("query") for one in (asked if isinstance(asked, list) else ()) if isinstance(one, dict))
    # JSON can spell half of a surrogate pair, which nothing can store or print.
    texts = (query[:_LONGEST_QUERY].encode(errors="replace").decode() for query in queries if isinstance(query, str))
    return list(dict.fromkeys(filter(str.strip, texts)))[: prompts.MOST_QUERIES]


def _json_in(reply: StoredReply, schema: JsonObject | None) -> str | None:
    value, is_complete = loaded(reply.text)
    # A reply that ignored our schema is the answer itself.
    answer = value.get("answer") if isinstance(value, dict) and "lookups" in value else value
    text = exact_json.dumps(answer)
    return None if reply.defect or not is_complete or answer is None or problem_with(text, schema) else text


def _check_merged(notes: Sequence[Note], reply: StoredReply) -> Defect | None:
    if defect := check_note(reply):
        return defect
    if not (merged := reply.note).answer:
        return Defect.EMPTY
    return Defect.ABRIDGED if merged.rewrite and share_kept(joined(notes).answer, merged.answer) < 1 else None
