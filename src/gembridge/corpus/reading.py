"""Make a corpus of one call's inputs: recall those that have not changed, and read the rest, on all cores if many."""

import math
import shutil
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from functools import partial

from gembridge.compression import zstd
from gembridge.corpus.choosing import chosen
from gembridge.corpus.documents import Corpus, Item
from gembridge.corpus.private import marked
from gembridge.corpus.storing import Read, Storer, Unread, size_of
from gembridge.corpus.texts import Texts, no_room
from gembridge.corpus.unchanged import keys_of, recall, stamp_of, wait_out_tick
from gembridge.corpus.workers import ProcessWorkers, ReaderCrashed
from gembridge.progress import READING_INPUT, Progress, counted
from gembridge.settings.config import MIB
from gembridge.sources.documents import Skipped
from gembridge.sources.formats.kinds import HEAD_BYTES, kind_of
from gembridge.sources.inputs import QUICK_DOCUMENT_BYTES, Input, check_total
from gembridge.sources.locate.listing import too_many_files
from gembridge.sources.read import Listing, skipped_or_refused, will_be_read
from gembridge.store.corpus_index import CorpusIndex, FileRow

# Opening a file and telling its encoding take as long as reading this many bytes.
_BYTES_A_FILE = 4096
# Less than this is read before other processes would have started.
QUICK_BYTES = 6 * MIB
# An input of this size takes seconds to check and to cut, even if none of it has to be read.
_LARGE_BYTES = 32 * MIB
_BATCH_BYTES = 2 * MIB
_REPORT_SECONDS = 0.25
_ROWS_A_WRITE = 500
_SAMPLE_BYTES = 1 << 18
_DOCUMENT_KINDS = ("pdf", "rtf", "ole", "image", "audio", "video")


class Reading:
    """Call `run` once, in a thread."""

    def __init__(
        self,
        listing: Listing,
        texts: Texts,
        index: CorpusIndex,
        workers: ProcessWorkers,
        report: Callable[[Progress], None],
    ) -> None:
        # The bytes that were not in the corpus before.
        self.new_bytes = 0
        self._listing = listing
        self._texts = texts
        self._index = index
        self._workers = workers
        self._report = report
        self._storer = Storer(texts, listing.policy, listing.encoding)
        self._gave: dict[int, list[Item]] = {}
        self._rows: list[FileRow] = []
        self._bytes = 0
        self._documents = 0
        # For progress, in bytes on disk.
        self._done = self._done_of_current = self._to_do = 0
        self._files_left = 0
        self._reported_at = -math.inf

    def run(self) -> Corpus:
        if sum(item.size + _BYTES_A_FILE for item in self._listing.inputs if isinstance(item, Input)) > _LARGE_BYTES:
            self._report(Progress(READING_INPUT, "Looking for files that have changed"))
        if unread := self._recall():
            self._check_room(unread)
            wait_out_tick([one.stamp for one in unread])
            try:
                self._read(unread)
            finally:
                # What was read before a cancel or a refusal need not be read again.
                self._index.add_files(self._rows)
        items, policy = list[Item](), self._listing.policy
        for position, item in enumerate(self._listing.inputs):
            gave = self._gave[position]
            if isinstance(item, Input):
                gave = chosen(item, list(marked(item, gave, policy)), policy, self._texts)
            items += gave
        documents = tuple(item for item in items if not isinstance(item, Skipped))
        return Corpus(documents, tuple(item for item in items if isinstance(item, Skipped)))

    def _recall(self) -> list[Unread]:
        """Returns the inputs that must be read."""
        inputs, unread = {}, []
        for position, item in enumerate(self._listing.inputs):
            if isinstance(item, Skipped):
                self._gave[position] = [item]
            else:
                inputs[position] = item
        keys = keys_of([*inputs.values()], self._listing)
        rows = self._index.files(
            [key for key, item in zip(keys, inputs.values(), strict=True) if item.path or item.digest]
        )
        for (position, item), key in zip(inputs.items(), keys, strict=True):
            if position % 256 == 0:
                self._workers.check_cancelled()
            stamp, row = stamp_of(item, self._workers.check_cancelled), rows.get(key)
            is_held = row and row.stamp == stamp and all(map(self._texts.touch, row.digests.split()))
            gave = recall(row, item, self._listing.policy.max_pdf_pages) if row and is_held else None
            if gave is None:
                unread.append(Unread(position, item, key, stamp))
            else:
                self._add(position, gave)
        return unread

    def _read(self, unread: Sequence[Unread]) -> None:
        self._to_do, self._files_left = sum(map(_work, unread)), len(unread)
        self._workers.while_waiting = self._show_progress
        if self._to_do < QUICK_BYTES:
            here = list(unread)
        else:
            self._show_progress()
            here = [one for one in unread if self._is_shared_out(one)]
            self._read_elsewhere([one for one in unread if not self._is_shared_out(one)])
        for one in here:
            is_long = one.item.size > QUICK_DOCUMENT_BYTES
            with self._workers.memory_for_long_text() if is_long else nullcontext():
                self._read_here(one)

    def _is_shared_out(self, unread: Unread) -> bool:
        """One that would keep a single worker busy for too long is read here, and the workers get its windows."""
        item = unread.item
        if item.path is None:
            return True
        if 2 * self._workers.width * item.size < self._to_do:
            return False
        with suppress(OSError), item.open() as file:
            return kind_of(file.read(HEAD_BYTES)) not in _DOCUMENT_KINDS
        return True

    def _read_here(self, unread: Unread) -> None:
        so_far = 0

        def count(size: int) -> None:
            nonlocal so_far
            so_far += size
            check_total(self._bytes + so_far, self._listing.policy.limits)
            self._done_of_current = min(so_far, unread.item.size)
            self._show_progress()

        self._finished([unread], [self._storer.read(unread, self._workers, count)])

    def _read_elsewhere(self, unread: Sequence[Unread]) -> None:
        batches = deque(_batches(unread))
        under_way: deque[tuple[list[Unread], Future[list[Read]]]] = deque()
        while batches or under_way:
            # Far more than the workers can take at once, so that one slow batch does not leave the others idle.
            while batches and len(under_way) < 16 * self._workers.width:
                batch = batches.popleft()
                largest = min(max(one.item.size for one in batch), self._listing.policy.limits.document_bytes)
                under_way.append((batch, self._workers.submit_document(largest, partial(self._storer.read_all, batch))))
            batch, task = under_way.popleft()
            try:
                self._finished(batch, self._workers.result(task))
            except ReaderCrashed as crash:
                if len(batch) > 1:
                    batches += (batch[: len(batch) // 2], batch[len(batch) // 2 :])
                else:
                    self._finished(batch, [Read(batch[0].position, [skipped_or_refused(batch[0].item, crash)], None)])

    def _finished(self, batch: Sequence[Unread], results: Sequence[Read]) -> None:
        for read in results:
            self._rows += [read.row] if read.row else []
            self.new_bytes += self._add(read.position, read.gave)
        self._done, self._done_of_current = self._done + sum(map(_work, batch)), 0
        self._files_left -= len(batch)
        if len(self._rows) >= _ROWS_A_WRITE:
            self._index.add_files(self._rows)
            self._rows = []
        self._show_progress()

    def _add(self, position: int, gave: list[Item]) -> int:
        """Returns the size of what it gave."""
        limits, size = self._listing.policy.limits, size_of(gave)
        self._gave[position] = gave
        self._bytes += size
        check_total(self._bytes, limits)
        # An archive gives many files.
        self._documents += len({item.label for item in gave if not isinstance(item, Skipped)})
        if self._documents > limits.max_files:
            raise too_many_files(limits.max_files)
        return size

    def _show_progress(self) -> None:
        is_quick = self._to_do < QUICK_BYTES and not self._workers.has_been_used
        if is_quick or time.monotonic() - self._reported_at < _REPORT_SECONDS:
            return
        self._reported_at, done = time.monotonic(), self._done + self._done_of_current
        message = f"Reading the input: {100 * done // self._to_do}%, {counted(self._files_left, 'file')} to go"
        self._report(Progress(READING_INPUT, message, done, self._to_do))

    def _check_room(self, unread: Sequence[Unread]) -> None:
        free = shutil.disk_usage(self._texts.folder).free
        if sum(map(_work, unread)) > free and (needed := sum(_room_for(one.item) for one in unread)) > free:
            sizes = (
                f"about {needed / MIB:,.0f} MiB in {self._texts.folder}, and its disk has {free / MIB:,.0f} MiB free"
            )
            raise no_room(f"This input needs {sizes}.")


def _work(unread: Unread) -> int:
    return unread.item.size + _BYTES_A_FILE


def _batches(unread: Sequence[Unread]) -> Iterator[list[Unread]]:
    batch, work = [], 0
    for one in unread:
        batch.append(one)
        if (work := work + _work(one)) >= _BATCH_BYTES:
            yield batch
            batch, work = [], 0
    if batch:
        yield batch


def _room_for(item: Input) -> int:
    """A large file is judged by how well its beginning compresses."""
    if item.size < _SAMPLE_BYTES or item.documents:
        return item.size // 3 + _BYTES_A_FILE
    if item.path is None:
        # A stream can be opened only once.
        return item.size // 6
    with suppress(OSError), item.open() as file:
        if item.reach == "named" or will_be_read(item):
            return item.size * len(zstd.compress(file.read(_SAMPLE_BYTES), 1)) // _SAMPLE_BYTES
    return 0
