"""Size each file, pack the files into requests, and say what those without a cached row will cost."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from gembridge.analysis.each import prompts
from gembridge.analysis.each.row_size import answer_tokens, output_room, row_tokens
from gembridge.analysis.options import digest_of
from gembridge.analysis.whole.chunks import Chunk
from gembridge.analysis.whole.cutting import ChunkLayout
from gembridge.analysis.whole.plan import Cost, Plan, Planner, cost_of
from gembridge.analysis.whole.question import Question
from gembridge.corpus.documents import Corpus
from gembridge.corpus.texts import Stored, Texts
from gembridge.models.messages import Request
from gembridge.models.tokens import Estimator
from gembridge.settings import Settings
from gembridge.sources.documents import Document
from gembridge.store import cache
from gembridge.store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class File:
    """One that can share a request."""

    label: str
    chunk: Chunk
    # Its row's, in the cache.
    key: str
    # With a margin. It is fixed here so that the job packs as its forecast did.
    tokens: int
    row_tokens: int

    @property
    def load(self) -> tuple[int, ...]:
        """What it takes of a request, in the order of `EachPlan.room`."""
        pages = sum(part.pages[1] - part.pages[0] + 1 for part in self.chunk.media if part.pages)
        videos = sum(part.media.mime_type.startswith("video/") for part in self.chunk.media)
        return (self.tokens, self.row_tokens, pages, videos)


@dataclass(frozen=True, kw_only=True)
class EachPlan:
    """All that a job needs, here or on another machine."""

    # A whole read with no chunks: the question, and what is known of the input.
    common: Plan
    # Of all the files, in the input's order.
    labels: tuple[str, ...]
    files: tuple[File, ...]
    # By label, the whole read of each file that is too large to share a request.
    large: dict[str, Plan]
    # What one request may hold: tokens of input, tokens of rows, PDF pages, videos.
    room: tuple[int, int, int, int]
    # Of its files, packed, for a `private` pattern that is added before it runs.
    names: str = ""

    @property
    def question(self) -> Question:
        return self.common.question

    @property
    def chunks(self) -> list[Chunk]:
        return [*(file.chunk for file in self.files), *(chunk for one in self.large.values() for chunk in one.chunks)]

    @property
    def texts(self) -> set[str]:
        return {span.digest for chunk in self.chunks for span in chunk.spans}

    def read_alone(self, file: File) -> Plan:
        """For a file that turns out too large for the model that has quota left."""
        return replace(self.common, chunks=(file.chunk,), skipped=(), warnings=())

    def packed(self, files: Sequence[File], most: int | None = None) -> list[list[File]]:
        """In order, with at most `most` files in a request."""
        packs: list[list[File]] = []
        left: list[int] = []
        for file in files:
            left = [room - taken for room, taken in zip(left, file.load, strict=False)]
            if not packs or min(left) < 0 or len(packs[-1]) == most:
                packs.append([])
                left = [room - taken for room, taken in zip(self.room, file.load, strict=True)]
            packs[-1].append(file)
        return packs


def plan_each(planner: Planner, corpus: Corpus, redactions: int) -> EachPlan:
    """It blocks; call it in a thread."""
    question, budget, estimator = planner.question, planner.budget, planner.estimator
    options, answer, media = question.options, answer_tokens(question.options), budget.profile.media
    room = min(budget.request_limit - estimator.at_most(prompts.overhead(question)), planner.capacity)
    by_label: dict[str, list[Document[Stored]]] = defaultdict(list)
    for document in corpus.documents:
        by_label[document.label].append(document)
    asked = digest_of("row", prompts.VERSION, question.task, options.shape)
    files, large = [], {}
    for label, documents in by_label.items():
        (chunk, *more), _ = planner.cut(ChunkLayout(), documents)
        if more or (tokens := estimator.at_most(chunk.tally)) > room:
            large[label] = replace(planner.plan([label], Corpus(tuple(documents), ()), 0), warnings=())
            continue
        key, row = digest_of(asked, chunk.digest), row_tokens(label, tokens, answer)
        files.append(File(label=label, chunk=chunk, key=key, tokens=tokens, row_tokens=row))
    return EachPlan(
        common=planner.without_chunks(corpus, redactions),
        labels=tuple(by_label),
        files=tuple(files),
        large=large,
        room=(room, output_room(budget, options), media.most_pdf_pages, media.most_videos),
    )


def first_requests(plan: EachPlan, texts: Texts, cached: Collection[str] = ()) -> Iterator[Request]:
    """Those that the files share, leaving out the rows whose keys are `cached`. `plan.large` has the others."""
    for pack in plan.packed([file for file in plan.files if file.key not in cached]):
        yield prompts.rows_request(plan.question, [file.chunk for file in pack], texts)


def cached_rows(tx: Transaction, plan: EachPlan, settings: Settings) -> set[str]:
    """Their keys."""
    keys, max_age = [file.key for file in plan.files], plan.question.options.cache_seconds(settings)
    return cache.present(tx, keys, tier=plan.question.options.routing.weakest, max_age=max_age)


def cost_of_rows(tx: Transaction, plan: EachPlan, settings: Settings, estimator: Estimator) -> tuple[Cost, int]:
    """What it would send if no row had to be asked for again, and how many files need no request."""
    cached = cached_rows(tx, plan, settings)
    packs = plan.packed([file for file in plan.files if file.key not in cached])
    large = [cost_of(tx, one, settings, estimator) for one in plan.large.values()]
    sizes = [sum(estimator.expected(file.chunk.tally) for file in pack) for pack in packs]
    cost = Cost(
        chunks=len(packs) + sum(one.chunks for one in large),
        requests=len(packs) + sum(one.requests for one in large),
        tokens_each=max([1, *sizes, *(one.tokens_each for one in large)]),
        may_query=any(one.may_query for one in large),
        tokens=sum(sizes) + sum(one.tokens for one in large),
    )
    return cost, len(cached) + sum(not one.requests for one in large)
