"""The first step of an analysis: cut the corpus into chunks, and say what it will cost. Nothing is sent."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from anyio import from_thread
from pydantic import TypeAdapter

from gembridge.analysis.options import digest_of
from gembridge.analysis.whole import prompts
from gembridge.analysis.whole.chunking import Chunker
from gembridge.analysis.whole.chunks import Chunk
from gembridge.analysis.whole.cutting import ChunkLayout, Cutter
from gembridge.analysis.whole.question import Question
from gembridge.corpus.documents import Corpus, content_of
from gembridge.corpus.texts import Stored, Texts
from gembridge.errors import UsageError
from gembridge.models.tokens import Estimator
from gembridge.routing import days
from gembridge.routing.budget import Budget
from gembridge.settings import Settings
from gembridge.sources.documents import Document, Skipped, condensed
from gembridge.store import cache, calls
from gembridge.store.database import Store, Transaction
from gembridge.store.prune import DAY

SMALLEST_CHUNK_TOKENS = 100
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

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(part.label for chunk in self.chunks for part in chunk.parts))

    @property
    def texts(self) -> set[str]:
        return {span.digest for chunk in self.chunks for span in chunk.spans}

    @property
    def blobs(self) -> set[str]:
        """Its media, and the text of its PDFs."""
        return {blob for chunk in self.chunks for blob in chunk.blobs}

    def cache_key(self, chunk: Chunk, *, whole: bool) -> str:
        return digest_of(prompts.VERSION, self.question.task, self.question.options.shape, whole, chunk.digest)

    @property
    def merged_key(self) -> str:
        """An entry under this key means that all the merges of these chunks are cached."""
        return digest_of("merged", [self.cache_key(chunk, whole=False) for chunk in self.chunks])


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """A plan as the person sees it before agreeing."""

    files: int
    media_files: int
    tokens: int
    chunks: int
    cached_chunks: int
    requests: int
    expected_seconds: float
    # None with no key.
    requests_left_today: int | None
    fits_today: bool
    reset_eta_pt: str
    skipped: int
    withheld: int
    redactions: int


class Planner:
    """Its methods block; call them in a thread."""

    def __init__(self, store: Store, texts: Texts, estimator: Estimator, budget: Budget, question: Question):
        self._texts = texts
        self._store = store
        self._estimator = estimator
        self._budget = budget
        self._question = question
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
        return max((self._room - SMALLEST_CHUNK_TOKENS) // self._budget.profile.media.pdf_page_tokens, 1)

    def plan(self, names: Iterable[str], corpus: Corpus, redactions: int) -> Plan:
        """`names` tell this input from others, so that its cuts are found again when its content has changed."""
        question, documents = self._question, corpus.documents
        if not documents:
            raise _nothing_readable(corpus.skipped)
        asked = (question.task, question.options.shape, question.chunk_tokens, question.overlap_ratio)
        content = digest_of([(document.label, content_of(document).digest) for document in documents])
        by_name = digest_of(sorted(names), asked, self._budget.configured_request_limits)
        # Every `body` and every pipe has the same name, so prefer a layout that was made for this very content.
        by_content = digest_of(content, asked, self._budget.configured_request_limits)
        remembered = self._recall(by_content) or self._recall(by_name) or ChunkLayout()
        chunks, layout = self.cut(remembered, documents)
        if set(layout.tallies) & set(remembered.tallies):
            layout = replace(layout, recut=remembered.recut)
        if remembered.tallies or len(chunks) > 1 or chunks[0].weight > self.capacity / 4:
            self._store.run(partial(remember_layout, keys=(by_name, by_content), layout=layout), write=True)
        doubts = corpus.doubts
        return Plan(
            question=question,
            chunks=chunks,
            layout=layout,
            layout_keys=(by_name, by_content),
            request_limit=self._budget.request_limit,
            fingerprint=digest_of(asked, content, *doubts),
            skipped=tuple(sorted(condensed(corpus.skipped), key=lambda skip: not (skip.withheld or skip.lost))),
            redactions=redactions + corpus.redactions,
            warnings=corpus.warnings,
            partly_read=sum(document.partly_read for document in documents),
            guessed_encoding=tuple(label for label, doubt in doubts.items() if doubt.guessed),
            undecodable=tuple(label for label, doubt in doubts.items() if doubt.undecoded),
        )

    def cut(
        self, remembered: ChunkLayout, documents: Sequence[Document[Stored]]
    ) -> tuple[tuple[Chunk, ...], ChunkLayout]:
        cutter = Cutter(
            self._texts,
            self._estimator,
            self._budget.profile.media,
            self.capacity,
            self._question.overlap_ratio,
            remembered,
            may_cut_files=not self._question.chunk_tokens,
        )
        return Chunker(self._texts, cutter, from_thread.check_cancelled).cut(documents)

    def _recall(self, key: str) -> ChunkLayout | None:
        return self._store.run(partial(recall_layout, key=key), write=False)


def recall_layout(tx: Transaction, key: str) -> ChunkLayout | None:
    stored = cache.get_cuts(tx, key)
    return _LAYOUT.validate_json(stored) if stored else None


def remember_layout(tx: Transaction, keys: Iterable[str], layout: ChunkLayout) -> None:
    body = _LAYOUT.dump_json(layout).decode()
    for key in keys:
        cache.put_cuts(tx, key, body)


@dataclass(frozen=True)
class Cost:
    """What a plan would send, leaving out what is in the cache."""

    chunks: int
    requests: int
    tokens_each: int


def cost_of(tx: Transaction, plan: Plan, settings: Settings, estimator: Estimator) -> Cost:
    whole = len(plan.chunks) == 1
    by_key = {plan.cache_key(chunk, whole=whole): chunk for chunk in plan.chunks}
    cached = cache.present(
        tx,
        [*by_key, plan.merged_key],
        tier=plan.question.options.routing.weakest,
        max_age=settings.config.retention.cache_days * DAY,
    )
    sizes = [estimator.expected(chunk.tally) for key, chunk in by_key.items() if key not in cached]
    merges = 0 if not sizes and plan.merged_key in cached else _merges(len(plan.chunks), plan.request_limit)
    requests = sum(math.ceil(size / plan.request_limit) for size in sizes) + merges
    return Cost(len(sizes), requests, min(max(sizes, default=1), plan.request_limit))


def forecast(tx: Transaction, plan: Plan, settings: Settings, estimator: Estimator, budget: Budget) -> Forecast:
    cost, window = cost_of(tx, plan, settings, estimator), settings.config.window_seconds
    rounds = min(cost.requests, 1 if len(plan.chunks) == 1 else 2)
    seconds = budget.seconds_waiting(cost.chunks, cost.tokens_each, window)
    seconds += rounds * (calls.typical_seconds(tx) or window / 3)
    return Forecast(
        files=len(plan.labels),
        media_files=len({part.label for chunk in plan.chunks for part in chunk.media}),
        tokens=sum(estimator.expected(chunk.tally) for chunk in plan.chunks),
        chunks=len(plan.chunks),
        cached_chunks=len(plan.chunks) - cost.chunks,
        requests=cost.requests,
        expected_seconds=round(seconds, 1),
        requests_left_today=sum(budget.left_by_model.values()) if settings.keys else None,
        fits_today=cost.requests <= budget.requests_left(cost.tokens_each),
        reset_eta_pt=days.iso(days.next_reset(tx.now)),
        skipped=len(plan.skipped),
        withheld=sum(skip.withheld for skip in plan.skipped),
        redactions=plan.redactions,
    )


def _merges(notes: int, request_limit: int) -> int:
    merges, fan_in = 0, max(request_limit // NOTE_TOKENS, 16)
    while notes > 1:
        notes = math.ceil(notes / fan_in)
        merges += notes
    return merges


def _nothing_readable(skipped: Sequence[Skipped]) -> UsageError:
    reasons = "; ".join(f"{skip.path}: {skip.reason}" for skip in skipped[:5])
    return UsageError(
        "nothing_readable",
        "There is nothing to read in that input" + (f" ({reasons})." if reasons else "."),
        "Name a file or folder that holds text or documents. Ignored files and media are read only when named.",
        skipped=[{"path": skip.path, "reason": skip.reason} for skip in skipped[:20]],
    )
