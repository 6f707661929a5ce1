"""Search one corpus."""

from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache

from gembridge.corpus.documents import Corpus
from gembridge.corpus.passages import Passage
from gembridge.corpus.search.catalogue import Catalogue, Definition
from gembridge.corpus.search.indexing import CorpusIndexes
from gembridge.corpus.search.mentions import standing
from gembridge.corpus.search.query import dotted, parse
from gembridge.corpus.search.ranking import Ranking
from gembridge.corpus.search.roles import Role


class Search:
    """Its methods block. A document is given by its place in `Corpus.documents`."""

    def __init__(self, corpus: Corpus, indexes: CorpusIndexes) -> None:
        # The documents that were too large to index. No search finds anything in them.
        self.unindexed: Sequence[int] = indexes.unindexed
        self._catalogue = catalogue = Catalogue(corpus, indexes)
        # An investigation ranks its question for the digest, and again for each round.
        self._ranking = lru_cache(2)(lambda query, within: Ranking(catalogue, parse(query), within))

    def ranked(self, query: str, documents: Collection[int] | None = None) -> Iterator[Passage]:
        """The best first, and no two overlap. With `documents`, it is as if the corpus held only those."""
        return iter(self._ranking(query, None if documents is None else frozenset(documents)))

    def outline(self, document: int) -> Sequence[Definition]:
        """In order. Prose has headings, and a PDF or a deck pages."""
        return self._catalogue.outline(document)

    def definitions(self, name: str) -> list[Definition]:
        """For `close`, `Session.close`, `Session::close`, `sessions.Session` or a heading. The likeliest first."""
        catalogue, title = self._catalogue, name.strip()
        name = dotted(title.removesuffix("()"))
        places = sorted(place for places in catalogue.places([name, title]).values() for place in places)
        candidates = [catalogue.definition(*place) for place in places]
        found = [
            one
            for one in candidates
            if (one.name == title if one.kind == "heading" else catalogue.qualifies(one, name))
        ]
        endings = (f".{name}".casefold(), f".{title}".casefold())
        found = found or [one for one in candidates if f".{one.name}".casefold().endswith(endings)]
        return sorted(found, key=lambda one: (standing(catalogue, one), one.name != name, one.depth, -one.passage.size))

    def documents_at(self, path: str) -> list[int]:
        """For a path as a traceback gives it, which may be of another machine."""
        return self._catalogue.documents_at(path)

    def role(self, document: int) -> Role:
        return self._catalogue.role(document)
