"""The corpus on this machine: a folder in the home that only its owner can read."""

import os
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from gembridge.corpus.derived import Derived
from gembridge.corpus.texts import Texts, no_room
from gembridge.corpus.workers import MOST_WORKERS, WorkerPool
from gembridge.processes import without_secrets
from gembridge.progress import Progress
from gembridge.settings import Settings
from gembridge.store.corpus_index import CorpusIndex
from gembridge.store.owners import process_tag, tagged_has_died

# These would load every file reader for a job that only needs stored text.
if TYPE_CHECKING:
    from gembridge.corpus.documents import Corpus
    from gembridge.corpus.logs.window import Bound
    from gembridge.corpus.lookups.finder import Finder
    from gembridge.sources.read import Listing

FOLDER = "corpus"
# A call whose process cannot be asked, as in another container, is taken to have ended after this long.
_LONGEST_CALL_SECONDS = 86_400


class CorpusFolder:
    """Its methods block."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.home / FOLDER
        self.texts = Texts(os.fspath(self.path / "texts"))
        self.derived = Derived(os.fspath(self.path / "derived"), self.texts)
        self.index = CorpusIndex(self.path / "index.db")
        # What this process has added since it last pruned.
        self.new_bytes = 0
        self._settings = settings

    @cached_property
    def _pool(self) -> WorkerPool:
        return WorkerPool(without_secrets(os.environ))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """No text that is read or recalled inside the block is pruned before the block ends."""
        mark = self.path / "calls" / f"{process_tag()}.{secrets.token_hex(4)}"
        try:
            try:
                for name in ("texts", "derived", "calls"):
                    self._settings.make_home(FOLDER, name)
                mark.touch(0o600)
            except OSError as error:
                raise no_room(f"Cannot write in {self.path}: {error.strerror}.") from error
            yield
        finally:
            with suppress(OSError):
                mark.unlink()
                self._clear_up_after_the_dead()

    def in_use_since(self) -> float:
        """When the oldest open call began, by the clock that gives the texts their times."""
        self._clear_up_after_the_dead()
        since = float("inf")
        for mark in Path(self.path, "calls").glob("*"):
            with suppress(FileNotFoundError):
                since = min(since, mark.stat().st_mtime)
        return since

    def _clear_up_after_the_dead(self) -> None:
        """Remove the marks of calls whose process was killed, and the files that it was writing."""
        for mark in Path(self.path, "calls").glob("*"):
            with suppress(FileNotFoundError):
                tag = mark.name.partition(".")[0]
                if has_died := tagged_has_died(tag):
                    for draft in self.path.glob(f"*/*[-.]{tag}.*"):
                        draft.unlink(missing_ok=True)
                if has_died or time.time() - mark.stat().st_mtime > _LONGEST_CALL_SECONDS:
                    mark.unlink()

    def read(
        self, listing: "Listing", check_cancelled: Callable[[], None], report: Callable[[Progress], None]
    ) -> "Corpus":
        """Only inside `in_use`."""
        from gembridge.corpus.reading import Reading

        texts = self.texts.for_one_reading()
        try:
            with self._pool.for_one_reading(check_cancelled) as workers:
                reading = Reading(listing, texts, self.index, workers, report)
                try:
                    return reading.run()
                finally:
                    self.new_bytes += reading.new_bytes
        except BaseException:
            texts.remove_drafts()
            raise

    @contextmanager
    def finding(
        self,
        corpus: "Corpus",
        check_cancelled: Callable[[], None],
        report: Callable[[Progress], None],
        *,
        indexed: bool = True,
        most_workers: int = MOST_WORKERS,
    ) -> Iterator["Finder"]:
        """Only inside `in_use`. With `indexed`, it first indexes the texts that have no index yet."""
        from gembridge.corpus.lookups.finder import Finder
        from gembridge.corpus.search.indexes import Indexes
        from gembridge.corpus.search.indexing import CorpusIndexes
        from gembridge.corpus.search.search import Search

        indexes = CorpusIndexes(corpus, Indexes(self.derived.folder, self.texts), check_cancelled)
        with self._pool.for_one_reading(check_cancelled, most_workers) as workers:
            self.new_bytes += indexes.complete(self._pool, report) if indexed else 0
            yield Finder(corpus, self.derived, Search(corpus, indexes), workers, report)

    def narrowed(
        self,
        corpus: "Corpus",
        since: "Bound | None",
        until: "Bound | None",
        check_cancelled: Callable[[], None],
        report: Callable[[Progress], None],
    ) -> "Corpus":
        """Only inside `in_use`."""
        from gembridge.corpus.logs.narrowing import Narrower

        # The files are kept as long as if they had been asked about, since another window is likely to follow.
        self.keep(corpus)
        with self._pool.for_one_reading(check_cancelled) as workers:
            return Narrower(self.derived, workers, report).narrowed(corpus, since, until)

    def keep(self, corpus: "Corpus") -> None:
        """Keep the text of its files for `text_days`. Any other text goes after an hour."""
        from gembridge.corpus.documents import stored_in

        files = (document for document in corpus.documents if os.path.isabs(document.origin))
        self.index.mark_asked({stored.digest for stored in stored_in(files)}, time.time())
