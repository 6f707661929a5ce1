"""Ask, run the lookups that come back, and ask again. No round knows of the replies before it, so each is cached."""

from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from anyio import to_thread

from gembridge.analysis.answer import LookupRun
from gembridge.analysis.investigation import prompts, reply
from gembridge.analysis.investigation.plan import Inquiry
from gembridge.analysis.investigation.quotes import Quotes
from gembridge.analysis.investigation.reply import RoundReply
from gembridge.analysis.investigation.view import View
from gembridge.analysis.investigation.viewing import Viewer
from gembridge.analysis.job import Step
from gembridge.analysis.options import digest_of
from gembridge.analysis.prompts import second_request
from gembridge.analysis.replies import StoredReply
from gembridge.analysis.run import AnalysisRun
from gembridge.corpus.lookups.values import Lookup
from gembridge.corpus.passages import Passage
from gembridge.errors import GembridgeError
from gembridge.models.messages import Request
from gembridge.progress import Progress
from gembridge.routing.policy import RequestFailed, TooLarge
from gembridge.store.database import Transaction

_MOST_REFUSALS = 3


@dataclass(frozen=True)
class Round:
    view: View
    stored: StoredReply
    reply: RoundReply


class _Attempt(NamedTuple):
    key: str
    is_last: bool
    # The spoilt replies that an earlier run had to repair to get the one under `key`.
    skipped: int = 0


@dataclass
class Rounds:
    """For one run."""

    run: AnalysisRun
    inquiry: Inquiry
    viewer: Viewer
    quotes: Quotes
    # Those that the model answered.
    done: list[Round] = field(default_factory=list)
    # Why a further round could not be had.
    error: GembridgeError | None = None
    # By the round that asked for each.
    asked: dict[Lookup, int] = field(default_factory=dict)
    _quoted: dict[Passage, None] = field(default_factory=dict)
    # The requests that count against `max_requests`, whether this run paid for them or not.
    _counted: int = 0
    _limit: int = 0
    _refusals: int = 0

    @property
    def lookups(self) -> list[LookupRun]:
        """Those whose results the model was given."""
        results = {lookup: result for one in self.done for lookup, result in one.view.results}
        return [
            LookupRun(
                kind=lookup.kind,
                query=lookup.query,
                path=lookup.path or None,
                round=self.asked[lookup],
                error=result.summary if result.failed else None,
            )
            for lookup, result in results.items()
        ]

    @property
    def is_at_max_requests(self) -> bool:
        """Otherwise the quota, or the model itself, ended the rounds."""
        return self._counted >= self.inquiry.max_requests

    async def carry_out(self) -> None:
        self._limit = min(self.inquiry.max_tokens, (await self.run.store.read(self.run.budget)).request_limit)
        self.run.sender.allow_no_continuations()
        must_answer = False
        while not self.is_at_max_requests:
            try:
                one, was_last = await self._next(must_answer)
            except RequestFailed as error:
                if not any(earlier.reply.note.answer for earlier in self.done):
                    raise
                self.error = error
                return
            self.done.append(one)
            if one.stored.defect:
                # The next request repairs it.
                if not self._repair(self.viewer.prompter.request(View(), is_last=True)):
                    return
            elif was_last or not one.reply.lookups or (one.reply.needs_everything and not one.view.is_whole):
                return
            else:
                fresh = [lookup for lookup in one.reply.lookups if lookup not in self.asked]
                # The same lookups again would make the same request.
                must_answer = not fresh
                self.asked |= dict.fromkeys(fresh, self._counted)
                behind = self.quotes.passages_behind(one.reply.note.citations, one.view)
                self._quoted |= await to_thread.run_sync(dict.fromkeys, behind)

    async def _next(self, must_answer: bool) -> tuple[Round, bool]:
        run = self.run
        while True:
            if fresh := [str(lookup)[:80] for lookup, asked_in in self.asked.items() if asked_in == self._counted]:
                await self._report("looking_up", f"Looking up: {'; '.join(fresh)}")
            view = await self.viewer.view(self._limit, list(self.asked), list(self._quoted))
            content = await to_thread.run_sync(self._digest, view)
            key, is_last, skipped = await run.store.read(self._attempt, content, must_answer)
            request, number = await to_thread.run_sync(self._request, view, is_last), self._counted + skipped + 1
            asking = f"Asking {run.options.routing.name}, request {number} of at most {self.inquiry.max_requests}"
            await self._report("reading", asking)
            step = Step("round", f"r{number}", self._origins(view))
            avoiding = [self.done[-1].stored.model] if self.done and self.done[-1].stored.defect else []
            check = partial(reply.check, self.inquiry.options)
            try:
                stored = await run.asker.ask_once(key, request, step, check, avoiding=avoiding)
            except TooLarge as refusal:
                stored = StoredReply(pieces=refusal.pieces)
                if self._refusals == _MOST_REFUSALS:
                    raise
                # So that a resumed job does not send it again.
                await run.store.write(run.cache.put_for_this_run, key, stored)
            if not stored.pieces:
                self._counted = number
                return Round(view, stored, reply.parse(stored, self.inquiry.options)), is_last
            self._limit = min(self._limit, run.estimator.at_most(request.tally)) // stored.pieces
            self._refusals += 1

    def _digest(self, view: View) -> str:
        request = self.viewer.prompter.request(view, is_last=False)
        media = [part.blob for part in request.media]
        return digest_of("round", prompts.VERSION, self.inquiry.options.shape, request.texts, media)

    def _attempt(self, tx: Transaction, content: str, must_answer: bool) -> _Attempt:
        """A key says how many spoilt replies came before it, so that a repeat or a resumed job counts those too."""
        spoilt = sum(1 for _ in takewhile(lambda one: one.stored.defect, reversed(self.done)))
        left = self.inquiry.max_requests - self._counted

        def attempt(skipped: int, is_last: bool) -> _Attempt:
            return _Attempt(digest_of(content, is_last, spoilt + skipped), is_last, skipped)

        attempts = [attempt(skipped, must_answer or skipped + 1 == left) for skipped in range(left)]
        if cached := next((one for one in attempts if self.run.cache.get(tx, one.key)), None):
            return cached
        return attempt(0, True) if self.inquiry.is_todays_last(self.run.budget(tx)) else attempts[0]

    def _request(self, view: View, is_last: bool) -> Request:
        request = self.viewer.prompter.request(view, is_last=is_last)
        return self._repair(request) or request

    def _repair(self, request: Request) -> Request | None:
        """The request, with any advice that the last reply's defect calls for. None if there is nothing to repair."""
        if not self.done:
            return None
        last = self.done[-1]
        return second_request(request, last.stored, lambda: reply.problem_in(last.reply, self.inquiry.options))

    def _origins(self, view: View) -> tuple[str, ...]:
        documents = self.viewer.prompter.corpus.documents
        texts = (documents[passage.document].origin for passage in view.all_passages)
        return tuple(dict.fromkeys([*texts, *(part.origin for part in view.media)]))

    async def _report(self, stage: str, message: str) -> None:
        steps = tuple(map(str, self.asked))
        await self.run.timeline.report(Progress(stage, message, self._counted, self.inquiry.max_requests, steps))
