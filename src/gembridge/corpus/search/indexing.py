"""Get the indexes of a corpus's texts: load those that exist, and build the rest, on all cores if they are many."""

import math
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from functools import partial

from gembridge.corpus.documents import Corpus, change_of
from gembridge.corpus.logs.recognise import is_log
from gembridge.corpus.passages import Passage
from gembridge.corpus.search.indexes import Index, Indexable, Indexes
from gembridge.corpus.search.languages import PLAIN, PROSE, language_of
from gembridge.corpus.workers import ReaderCrashed, WorkerPool
from gembridge.progress import READING_INPUT, Progress, counted
from gembridge.sources.documents import DIFF_KINDS, MediaDocument

LARGEST_INDEXED_BYTES = 16 << 20
# A log is searched through its templates instead.
_LARGEST_LOG_BYTES = 1 << 20
# Less than this is indexed before other processes would have started.
QUICK_BYTES = 3 << 20
# A longer text may take a second, which only another process can be stopped in.
_QUICK_TEXT_BYTES = 1 << 19
# The indexes beyond this are read again whenever they are needed.
HELD_BYTES = 128 << 20
_BATCH_BYTES = 1 << 20
_BYTES_A_FILE = 1024
_REPORT_SECONDS = 0.25
# These landmarks begin nothing that an outline would name.
_UNNAMED = ("table", *DIFF_KINDS)


class CorpusIndexes:
    """The index of each document that has one, by its place in the corpus."""

    def __init__(self, corpus: Corpus, files: Indexes, check_cancelled: Callable[[], None]) -> None:
        self.sources: dict[int, Indexable] = {}
        self.unindexed: list[int] = []
        self.check_cancelled = check_cancelled
        self._files = files
        self._held: dict[int, Index] = {}
        self._held_bytes = 0
        for number, document in enumerate(corpus.documents):
            if not (text := document.text):
                continue
            if text.size > LARGEST_INDEXED_BYTES or (text.size > _LARGEST_LOG_BYTES and is_log(document, files.texts)):
                self.unindexed.append(number)
                continue
            language = PROSE if isinstance(document, MediaDocument) else language_of(document.label)
            # A diff has parts of definitions, in two versions.
            language = PLAIN if change_of(document) else language
            landmarks = tuple(
                (one.line, one.kind, str(one.name)) for one in document.landmarks if one.kind not in _UNNAMED
            )
            self.sources[number] = Indexable(text.digest, text.size, language, landmarks)

    def __getitem__(self, document: int) -> Index:
        # One that has been removed or damaged since `complete` is built again.
        return self._held.get(document) or self._load(document) or self._files.build(self.sources[document])

    def each(self, within: Collection[int] | None) -> Iterator[tuple[int, Index]]:
        for count, document in enumerate(self.sources):
            if within is None or document in within:
                if count % 64 == 0 or document not in self._held:
                    self.check_cancelled()
                yield document, self[document]

    def text_of(self, passage: Passage) -> bytes:
        return self._files.texts.read(self.sources[passage.document].digest, passage.start, passage.end)

    def complete(self, pool: WorkerPool, report: Callable[[Progress], None]) -> int:
        """Build those that are missing. Returns the size of their texts."""
        missing: dict[Indexable, None] = {}
        for count, (document, source) in enumerate(self.sources.items()):
            if count % 64 == 0:
                self.check_cancelled()
            if not self._load(document):
                missing[source] = None
        if sum(map(_work, missing)) < QUICK_BYTES and all(one.size < _QUICK_TEXT_BYTES for one in missing):
            for source in missing:
                self.check_cancelled()
                self._files.build(source)
        else:
            self._build_elsewhere(list(missing), pool, report)
        return sum(source.size for source in missing)

    def _load(self, document: int) -> Index | None:
        index = self._files.load(self.sources[document])
        if index and self._held_bytes + index.size <= HELD_BYTES:
            self._held[document] = index
            self._held_bytes += index.size
        return index

    def _build_elsewhere(
        self, missing: Sequence[Indexable], pool: WorkerPool, report: Callable[[Progress], None]
    ) -> None:
        batches, under_way = deque(_batches(missing)), deque[tuple[list[Indexable], Future[None]]]()
        done, to_do, left, reported_at = 0, sum(map(_work, missing)), len(missing), -math.inf
        with pool.for_one_reading(self.check_cancelled) as workers:
            while batches or under_way:
                if time.monotonic() - reported_at >= _REPORT_SECONDS:
                    reported_at = time.monotonic()
                    message = f"Indexing the input: {100 * done // to_do}%, {counted(left, 'file')} to go"
                    report(Progress(READING_INPUT, message, done, to_do))
                while batches and len(under_way) < 16 * workers.width:
                    batch = batches.popleft()
                    largest = max(source.size for source in batch)
                    under_way.append((batch, workers.submit_document(largest, partial(self._files.build_all, batch))))
                batch, task = under_way.popleft()
                try:
                    workers.result(task)
                except ReaderCrashed:
                    if len(batch) > 1:
                        batches += (batch[: len(batch) // 2], batch[len(batch) // 2 :])
                        continue
                    self._give_up(batch[0])
                done, left = done + sum(map(_work, batch)), left - len(batch)

    def _give_up(self, source: Indexable) -> None:
        """On a text that there is not the memory to index."""
        self.unindexed = sorted([*self.unindexed, *(number for number, one in self.sources.items() if one == source)])
        self.sources = {number: one for number, one in self.sources.items() if one != source}


def _work(source: Indexable) -> int:
    return source.size + _BYTES_A_FILE


def _batches(sources: Sequence[Indexable]) -> Iterator[list[Indexable]]:
    batch, work = [], 0
    for source in sources:
        batch.append(source)
        if (work := work + _work(source)) >= _BATCH_BYTES:
            yield batch
            batch, work = [], 0
    if batch:
        yield batch
