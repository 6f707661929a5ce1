"""Search one corpus."""

import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count

from gembridge.corpus.documents import Corpus
from gembridge.corpus.passages import Passage
from gembridge.corpus.search.indexes import name_key
from gembridge.corpus.search.indexing import CorpusIndexes
from gembridge.corpus.search.languages import language_of
from gembridge.corpus.search.roles import Role, role_of
from gembridge.corpus.search.terms import terms_in


@dataclass(frozen=True, slots=True)
class Definition:
    # Qualified with dots, as in `Session.close`. A heading's is its text.
    name: str
    kind: str
    # Its first line, trimmed.
    signature: str
    # How many definitions are around it.
    depth: int
    # The whole of it, with its decorators and the comment above it.
    passage: Passage


class Search:
    """Its methods block."""

    def __init__(self, corpus: Corpus, indexes: CorpusIndexes) -> None:
        # The documents that were too large to index. No search finds anything in them.
        self.unindexed: Sequence[int] = indexes.unindexed
        self._corpus = corpus
        self._indexes = indexes

    def ranked(self, query: str, documents: Collection[int] | None = None) -> Iterator[Passage]:
        """The best first. No two overlap."""
        wanted = set(terms_in(query.encode(errors="replace")))
        hits, total = defaultdict(list), 0
        for document, index in self._indexes.each():
            total += index.passages
            terms, ends, counts = index.terms, index.term_ends, index.counts
            for at in compress(count(), map(wanted.__contains__, terms)):
                hits[terms[at]].append((document, bisect_right(ends, at), counts[at]))
        scores: dict[tuple[int, int], float] = defaultdict(float)
        for found in hits.values():
            for document, number, times in found:
                scores[document, number] += math.log(1 + total / len(found)) * times / (times + 1.2)
        for document, number in sorted(scores, key=lambda one: (self.role(one[0]).ranks_last, -scores[one], one)):
            if documents is None or document in documents:
                index = self._indexes[document]
                start = index.ends[number - 1] if number else 0
                yield Passage(document, start, index.ends[number], *index.lines[2 * number : 2 * number + 2])

    def outline(self, document: int) -> Sequence[Definition]:
        """In order. Prose has headings, and a PDF or a deck pages."""
        rows = self._indexes[document].outline() if document in self._indexes.sources else []
        return [Definition(*row[:4], Passage(document, *row[4:])) for row in rows]

    def definitions(self, name: str) -> list[Definition]:
        """For `close`, `Session.close` or `Session::close`. The likeliest first."""
        name = re.sub("::|#", ".", name)
        key = name_key(name)
        return [
            one
            for document, index in self._indexes.each()
            if key in index.names
            for one in self.outline(document)
            if f".{one.name}".endswith(f".{name}")
        ]

    def role(self, document: int) -> Role:
        label = self._corpus.documents[document].label
        by_content = self._indexes[document].role if document in self._indexes.sources else None
        return role_of(label, language_of(label), by_content)
