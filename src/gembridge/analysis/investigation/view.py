"""What one request shows the model. It is stored, so that a round which is replayed is the same request."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gembridge.analysis.locating import SearchedText
from gembridge.analysis.media import MediaPart
from gembridge.corpus.documents import Corpus, first_line_of
from gembridge.corpus.lookups.values import Lookup, LookupResult
from gembridge.corpus.passages import Passage, merged
from gembridge.corpus.texts import Span


@dataclass(frozen=True, kw_only=True)
class View:
    digest: str = ""
    # The best files first, and each one's passages in order.
    passages: tuple[Passage, ...] = ()
    media: tuple[MediaPart, ...] = ()
    # The digest of the logs, and their places in the corpus.
    logs: LookupResult | None = None
    folded: tuple[int, ...] = ()
    # The names of the tables, and their profiles.
    tables: LookupResult | None = None
    results: tuple[tuple[Lookup, LookupResult], ...] = ()
    # It holds all of the input.
    is_whole: bool = False
    # The labels of the texts that were too large to index.
    unindexed: tuple[str, ...] = ()

    @property
    def all_passages(self) -> list[Passage]:
        return merged([*self.passages, *(excerpt.passage for one in self._found for excerpt in one.excerpts)])

    @property
    def own_words(self) -> str:
        """What it shows that is not the input's own text. An error is left out, since it repeats the model's words."""
        return "\n".join([self.digest, *(one.summary for one in self._found if not one.failed)])

    @property
    def _found(self) -> list[LookupResult]:
        return [*filter(None, [self.logs, self.tables]), *(result for _, result in self.results)]


def span_of(corpus: Corpus, passage: Passage) -> Span:
    text = corpus.documents[passage.document].text
    assert text is not None
    return Span(text.digest, passage.start, passage.end)


@dataclass(frozen=True)
class Shown:
    """Passages and media, as quotes are looked for in them."""

    corpus: Corpus
    passages: tuple[Passage, ...]
    media: tuple[MediaPart, ...] = ()

    @property
    def spans(self) -> list[Span]:
        return [span_of(self.corpus, passage) for passage in self.passages]

    @property
    def labels(self) -> set[str]:
        return {self.corpus.documents[one.document].label for one in self.passages} | {one.label for one in self.media}

    @property
    def uncheckable_labels(self) -> set[str]:
        return {part.label for part in self.media if not part.checkable}

    def searched_texts(self, text: bytes, load: Callable[[str], bytes]) -> Iterator[SearchedText]:
        start = 0
        for passage in self.passages:
            document = self.corpus.documents[passage.document]
            line = first_line_of(document) - 1 + passage.line
            yield SearchedText(document.label, text, start, start + passage.size, line, document.landmarks)
            start += passage.size
        for part in self.media:
            if part.text_blob:
                own = load(part.text_blob)
                yield SearchedText(part.label, own, 0, len(own), 1, part.landmarks)
