"""The first step of an analysis: cut the corpus into chunks, and say what it will cost. Nothing is sent."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from anyio import from_thread
from pydantic import TypeAdapter

from gembridge.analysis.checksums import parsed_if_sound, with_checksum
from gembridge.analysis.forecast import seconds_a_request, seconds_across_resets
from gembridge.analysis.options import digest_of
from gembridge.analysis.whole import prompts
from gembridge.analysis.whole.chunking import Chunker
from gembridge.analysis.whole.chunks import Chunk
from gembridge.analysis.whole.counting import countable_in
from gembridge.analysis.whole.cutting import ChunkLayout, Cutter
from gembridge.analysis.whole.question import Question
from gembridge.corpus.documents import Corpus
from gembridge.corpus.tables.values import Catalogue
from gembridge.corpus.texts import Stored, Texts
from gembridge.errors import UsageError
from gembridge.models.tokens import Estimator, Tally
from gembridge.routing.budget import Budget
from gembridge.settings import Settings
from gembridge.sources.documents import Document, Skipped
from gembridge.store import cache
from gembridge.store.database import Store, Transaction

SMALLEST_CHUNK_TOKENS = 100
# A PDF goes to another provider as text, but the job may yet fall to Gemini, whose free tier takes such parts.
_PDF_PAGES_ELSEWHERE = 400
# What a chunk's notes are expected to weigh in a merge.
NOTE_TOKENS = 1500
_LAYOUT = TypeAdapter(ChunkLayout)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that a job needs, here or on another machine."""

    question: Question
    chunks: tuple[Chunk, ...]
    layout: ChunkLayout
    # The layout is remembered by the input's names, and by its content.
    layout_keys: tuple[str, str]
    request_limit: int
    fingerprint: str
    skipped: tuple[Skipped, ...]
    redactions: int
    warnings: tuple[str, ...]
    # How many files had some of their content left out.
    partly_read: int = 0
    # The labels of the files whose encoding was guessed, and of those with bytes that did not decode.
    guessed_encoding: tuple[str, ...] = ()
    undecodable: tuple[str, ...] = ()
    # The tables and logs that the merge may query.
    catalogue: Catalogue = field(default_factory=Catalogue)

    @property
    def texts(self) -> set[str]:
        return {span.digest for chunk in self.chunks for span in chunk.spans}

    def cache_key(self, chunk: Chunk, *, whole: bool) -> str:
        return digest_of(prompts.VERSION, self.question.task, self.question.options.shape, whole, chunk.digest)

    @property
    def merged_key(self) -> str:
        """An entry under this key means that all the merges of these chunks are cached."""
        return digest_of("merged", [self.cache_key(chunk, whole=False) for chunk in self.chunks])


class Planner:
    """Its methods block; call them in a thread."""

    def __init__(self, store: Store, texts: Texts, estimator: Estimator, budget: Budget, question: Question):
        self._texts = texts
        self._store = store
        self.estimator = estimator
        self.budget = budget
        self.question = question
        self._room = budget.request_limit - estimator.at_most(prompts.overhead(question))
        if self._room < SMALLEST_CHUNK_TOKENS:
            raise UsageError(
                "task_too_large",
                f"The task leaves no room for input in a request of {budget.request_limit:,} tokens.",
                "Shorten the task and pass the long text as input, or check `limits` in config.yaml.",
            )
        self.capacity = min(question.chunk_tokens or self._room, self._room)

    @property
    def max_pdf_pages(self) -> int:
        if self.budget.routing.destination:
            return _PDF_PAGES_ELSEWHERE
        return max((self._room - SMALLEST_CHUNK_TOKENS) // self.budget.profile.media.pdf_page_tokens, 1)

    def plan(self, names: Iterable[str], corpus: Corpus, redactions: int) -> Plan:
        """`names` tell this input from others, so that its cuts are found again when its content has changed."""
        documents, asked, content = corpus.documents, self._asked, corpus.content_digest
        if destination := self.budget.routing.destination:
            asked = (*asked, destination.id)
        by_name = digest_of(sorted(names), asked, self.budget.configured_request_limits)
        # Every `body` and every pipe has the same name, so prefer a layout that was made for this very content.
        by_content = digest_of(content, asked, self.budget.configured_request_limits)
        remembered = self._recall(by_content) or self._recall(by_name) or ChunkLayout()
        chunks, layout = self.cut(remembered, documents)
        if set(layout.tallies) & set(remembered.tallies):
            layout = replace(layout, recut=remembered.recut)
        if remembered.tallies or len(chunks) > 1 or chunks[0].weight > self.capacity / 4:
            self._store.run(partial(remember_layout, keys=(by_name, by_content), layout=layout), write=True)
        return replace(
            self.without_chunks(corpus, redactions),
            chunks=chunks,
            layout=layout,
            layout_keys=(by_name, by_content),
            catalogue=countable_in(corpus, self._texts, self.budget.request_limit) if len(chunks) > 1 else Catalogue(),
        )

    def without_chunks(self, corpus: Corpus, redactions: int) -> Plan:
        """The part of a plan that does not depend on how the input is cut."""
        return Plan(
            question=self.question,
            chunks=(),
            layout=ChunkLayout(),
            layout_keys=("", ""),
            request_limit=self.budget.request_limit,
            fingerprint=digest_of(self._asked, corpus.content_digest, *corpus.doubts),
            skipped=corpus.skips_to_show,
            redactions=redactions + corpus.redactions,
            warnings=corpus.warnings,
            partly_read=corpus.partly_read,
            guessed_encoding=corpus.guessed_encoding,
            undecodable=corpus.undecodable,
        )

    def cut(
        self, remembered: ChunkLayout, documents: Sequence[Document[Stored]]
    ) -> tuple[tuple[Chunk, ...], ChunkLayout]:
        cutter = Cutter(
            self._texts,
            self.estimator,
            self.budget.profile.media,
            self.capacity,
            self.question.overlap_ratio,
            remembered,
            may_cut_files=not self.question.chunk_tokens,
            check_cancelled=from_thread.check_cancelled,
        )
        return Chunker(self._texts, cutter).cut(documents)

    @property
    def _asked(self) -> tuple[object, ...]:
        question = self.question
        return (question.task, question.options.asked, question.chunk_tokens, question.overlap_ratio)

    def _recall(self, key: str) -> ChunkLayout | None:
        return self._store.run(partial(recall_layout, key=key), write=False)


def recall_layout(tx: Transaction, key: str) -> ChunkLayout | None:
    stored = cache.get_cuts(tx, key)
    return parsed_if_sound(stored, _LAYOUT) if stored else None


def remember_layout(tx: Transaction, keys: Iterable[str], layout: ChunkLayout) -> None:
    body = with_checksum(_LAYOUT.dump_json(layout).decode())
    for key in keys:
        cache.put_cuts(tx, key, body)


@dataclass(frozen=True)
class Cost:
    """What a plan would send, leaving out what is in the cache."""

    chunks: int
    requests: int
    tokens_each: int
    # The merge may ask for SQL, and then takes one more request.
    may_query: bool
    # Of input, in all its requests.
    tokens: int


def cached_keys(tx: Transaction, plan: Plan, settings: Settings) -> set[str]:
    """Of its chunks, and its `merged_key`."""
    options, whole = plan.question.options, len(plan.chunks) == 1
    keys = [*(plan.cache_key(chunk, whole=whole) for chunk in plan.chunks), plan.merged_key]
    return cache.present(tx, keys, tier=options.routing.weakest, max_age=options.cache_seconds(settings))


def cost_of(tx: Transaction, plan: Plan, settings: Settings, estimator: Estimator) -> Cost:
    whole = len(plan.chunks) == 1
    by_key = {plan.cache_key(chunk, whole=whole): chunk for chunk in plan.chunks}
    cached = cached_keys(tx, plan, settings)
    sizes = [estimator.expected(chunk.tally) for key, chunk in by_key.items() if key not in cached]
    merges = 0 if not sizes and plan.merged_key in cached else _merges(plan)
    requests = sum(math.ceil(size / plan.request_limit) for size in sizes) + merges
    tokens = sum(sizes) + requests * estimator.expected(Tally.of(plan.question.task))
    tokens += len(plan.chunks) * NOTE_TOKENS if merges else 0
    largest = min(max(sizes, default=1), plan.request_limit)
    return Cost(len(sizes), requests, largest, bool(merges and plan.catalogue), tokens)


def expected_seconds(tx: Transaction, plan: Plan, cost: Cost, settings: Settings, budget: Budget) -> float:
    window, rounds = settings.config.window_seconds, min(cost.requests, 1 if len(plan.chunks) == 1 else 2)
    waiting = seconds_across_resets(budget, cost.requests, cost.tokens_each, window)
    waiting = waiting or budget.seconds_waiting(cost.chunks, cost.tokens_each, window)
    if destination := budget.routing.destination:
        rounds = max(rounds, math.ceil(cost.requests / destination.parallel))
    return round(waiting + rounds * seconds_a_request(tx, budget, window), 1)


def _merges(plan: Plan) -> int:
    # A note from a small context is short, but so is the request that merges it.
    least = 4 if plan.question.options.routing.destination else 16
    notes, merges, fan_in = len(plan.chunks), 0, max(plan.request_limit // NOTE_TOKENS, least)
    while notes > 1:
        notes = math.ceil(notes / fan_in)
        merges += notes
    return merges
