"""Read inputs, and put their content in the corpus. It runs in a call's thread or in a worker process."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

from gembridge.corpus.documents import Item, content_of
from gembridge.corpus.texts import Stored, Texts
from gembridge.corpus.unchanged import record, stamp_of
from gembridge.corpus.workers import ReaderCrashed
from gembridge.sources.documents import Document, MediaDocument, Skipped, TextDocument, joined
from gembridge.sources.formats.diff_names import names_in_diffs
from gembridge.sources.formats.text import GivenEncoding
from gembridge.sources.inputs import Input, check_total
from gembridge.sources.read import ReadPolicy, skipped_or_refused
from gembridge.sources.unreadable import Unreadable
from gembridge.sources.workers import IN_THIS_THREAD, Workers
from gembridge.store.corpus_index import FileRow


class Unread(NamedTuple):
    """An input that the corpus does not hold."""

    # Its place in the listing.
    position: int
    item: Input
    key: bytes
    stamp: str | None


class Read(NamedTuple):
    position: int
    gave: list[Item]
    # None if it cannot be known again, or changed while it was read.
    row: FileRow | None


class _TextDropped(Exception):
    def __init__(self, why: Skipped) -> None:
        self.why = why


@dataclass(frozen=True)
class Storer:
    texts: Texts
    policy: ReadPolicy
    encoding: GivenEncoding | None

    def read_all(self, batch: Sequence[Unread]) -> list[Read]:
        total = 0

        def count(size: int) -> None:
            nonlocal total
            check_total(total := total + size, self.policy.limits)

        return [self.read(unread, IN_THIS_THREAD, count) for unread in batch]

    def read(self, unread: Unread, workers: Workers, count: Callable[[int], None]) -> Read:
        """`count` is told of the bytes as they come."""
        # An unchanged tree is recalled without loading the readers.
        from gembridge.sources.extract import Extractor

        policy, item, stamp = self.policy, unread.item, unread.stamp
        extractor = Extractor(policy.limits, policy.screener, policy.max_pdf_pages, self.encoding, workers)
        try:
            gave = list(self._stored(extractor.documents(item), workers, count))
        except (Unreadable, OSError) as error:
            gave = [skipped_or_refused(item, error)]
            # These say nothing about the file's content.
            stamp = None if isinstance(error, OSError | ReaderCrashed) else stamp
        if stamp is None or stamp != stamp_of(item, workers.check_cancelled):
            return Read(unread.position, gave, None)
        return Read(unread.position, gave, record(unread.key, stamp, item, gave))

    def _stored(
        self, items: Iterator[Document | Skipped], workers: Workers, count: Callable[[int], None]
    ) -> Iterator[Item]:
        for item in items:
            if isinstance(item, Skipped):
                yield item
            elif isinstance(item, MediaDocument):
                count(len(item.data))
                yield stored_media(self.texts, item)
            else:
                try:
                    yield self._text(item, items, workers, count)
                except _TextDropped as dropped:
                    yield dropped.why
            # Or it would stay in memory while the next is read.
            del item

    def _text(
        self, text: TextDocument, rest: Iterator[Document | Skipped], workers: Workers, count: Callable[[int], None]
    ) -> TextDocument[Stored]:
        names: dict[str, None] = {}

        def pieces() -> Iterator[bytes]:
            nonlocal text
            while True:
                count(len(text.text))
                names.update(dict.fromkeys([*text.names, *names_in_diffs(text.text)]))
                yield text.text
                if not text.more:
                    return
                if isinstance(part := next(rest), Skipped):
                    raise _TextDropped(part)
                text = joined(text, cast(TextDocument, part))

        content = self.texts.write(pieces(), workers) if text.more else self.texts.put(b"".join(pieces()))
        return cast(TextDocument[Stored], replace(text, text=cast(Any, content), names=tuple(names)))


def stored_media(texts: Texts, media: MediaDocument) -> MediaDocument[Stored]:
    data, text = texts.put(media.data, is_text=False), texts.put(media.text) if media.text else None
    return cast(MediaDocument[Stored], replace(media, data=cast(Any, data), text=cast(Any, text)))


def size_of(items: Sequence[Item]) -> int:
    return sum(content_of(item).size for item in items if not isinstance(item, Skipped))
