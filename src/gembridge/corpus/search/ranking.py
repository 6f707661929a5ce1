"""Put a corpus's passages in order for a question.

A passage's own words score at most 1. The weights below add to that, and were set with `python -m benchmarks picking`.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import filterfalse

from gembridge.corpus.passages import Passage
from gembridge.corpus.search import mentions
from gembridge.corpus.search.catalogue import Catalogue
from gembridge.corpus.search.matching import match
from gembridge.corpus.search.mentions import Mention
from gembridge.corpus.search.query import Query
from gembridge.corpus.search.roles import Role

# For the words of its whole document, those of its path, and a document that the question names.
DOCUMENT = 0.4
PATH = 0.25
NAMED_DOCUMENT = 0.2
# For being part of a definition that the question names, and for sharing a document with one.
NAMED = 0.5
BESIDE_NAMED = 0.03
# For being used by one of the best passages, and for using one; and how many of those are followed.
USED = 0.22
USER = 0.6
FOLLOWED = 10
# For the better of its neighbours.
NEIGHBOUR = 0.25
# For being the best of its document, so that one file does not crowd out the others.
BEST_OF_DOCUMENT = 0.3
# A longer definition has its weight spread over its passages.
WHOLE_BYTES = 6000
# What the question surely names comes before all else, up to this size.
FIRST_BYTES = 24_000
# Tests and docs repeat a question's words more than the code does that answers it. These are the factors for their
# passages, and for the best few of each kind.
SIDE_ROLE, CHANGELOG, ASKED_ROLE = (0.55, 0.75), (0.45, 0.6), (0.75, 1.1)
FEW = 3
# For more than a few terms, the best documents' passages are ranked even without a matching word of their own.
_WHOLE_DOCUMENTS, _FEW_TERMS = 30, 3
_DOCUMENTS_WITH_USERS = 200


class Ranking:
    def __init__(self, catalogue: Catalogue, query: Query, within: Collection[int] | None) -> None:
        self._catalogue = catalogue
        self._query = query
        self._within = within
        self._matches = match(catalogue, query, within)
        self._documents = list(self._matches.numbers)
        self._firsts = [numbers.start for numbers in self._matches.numbers.values()]
        self._order = self._ranked()

    def __iter__(self) -> Iterator[Passage]:
        return map(self._passage, self._order)

    def _ranked(self) -> list[int]:
        catalogue, query = self._catalogue, self._query
        named = [*mentions.frames(catalogue, query), *mentions.named_definitions(catalogue, query, self._within)]
        named = [mention for mention in named if mention.passage.document in self._matches.numbers]
        documents = mentions.named_documents(catalogue, query)
        documents = {document: weight for document, weight in documents.items() if document in self._matches.numbers}
        scores = self._scores(named, documents)
        weighted = self._by_role(scores)
        best = nlargest(FOLLOWED, weighted, key=weighted.__getitem__)
        followed = {self._passage(one): weighted[one] / weighted[best[0]] for one in best if weighted[one] > 0}
        sources = (one for one in scores if catalogue.role(one) is Role.SOURCE)
        likely = set(nlargest(_DOCUMENTS_WITH_USERS, sources, key=lambda one: max(scores[one].values())))
        for share, found in (
            (USED, mentions.used_by(catalogue, followed, self._within)),
            (USER, mentions.users_of(catalogue, followed, query, likely)),
        ):
            for number, weight in self._spread(found).items():
                own = scores.setdefault(self._document_of(number), {})
                own[number] = own.get(number, 0) + share * weight
        for own in scores.values():
            own[max(own, key=own.__getitem__)] *= 1 + BEST_OF_DOCUMENT
        weighted = self._by_role(scores)
        first = self._first(named, documents, weighted)
        rest = sorted(weighted, key=weighted.__getitem__, reverse=True)
        return [*first, *filterfalse(first.__contains__, rest)]

    def _scores(self, named: Iterable[Mention], named_documents: Mapping[int, float]) -> dict[int, dict[int, float]]:
        """By document, and then by passage."""
        matches, in_named = self._matches, self._spread(named)
        shared: dict[int, float] = defaultdict(float)
        for weight, by_document in ((DOCUMENT, matches.documents), (PATH, matches.paths)):
            most = self._highest(by_document)
            for document, score in by_document.items():
                shared[document] += weight * score / most
        for document, weight in named_documents.items():
            shared[document] += NAMED_DOCUMENT * weight
        beside: dict[int, float] = defaultdict(float)
        for mention in named:
            beside[mention.passage.document] = max(beside[mention.passage.document], mention.weight)
        for document, weight in beside.items():
            shared[document] += BESIDE_NAMED * weight
        own_scores = {one: matches.passages[matches.numbers[one].start : matches.numbers[one].stop] for one in shared}
        most = self._highest({document: max(own) for document, own in own_scores.items()})
        is_question = len(self._query.terms) > _FEW_TERMS
        whole = {*nlargest(_WHOLE_DOCUMENTS * is_question, shared, key=shared.__getitem__), *named_documents}
        scores = {}
        for document in sorted(shared):
            self._catalogue.indexes.check_cancelled()
            own, base = own_scores[document], shared[document]
            is_whole = document in whole or document not in matches.documents
            scores[document] = {
                number: base + (score + NEIGHBOUR * max(before, after)) / most + NAMED * in_named.get(number, 0)
                for number, before, score, after in zip(
                    matches.numbers[document], [0, *own[:-1]], own, [*own[1:], 0], strict=True
                )
                if score or is_whole or number in in_named
            }
        return scores

    def _highest(self, scores: Mapping[int, float]) -> float:
        """Of the documents that do not rank last, if any of them matches."""
        best_first = sorted(scores, key=scores.__getitem__, reverse=True)
        usual = (scores[document] for document in best_first if not self._catalogue.role(document).ranks_last)
        return next(usual, 0) or max(scores.values(), default=0) or 1

    def _by_role(self, scores: Mapping[int, Mapping[int, float]]) -> dict[int, float]:
        """Those that rank last fall below zero."""
        weighted: dict[int, float] = {}
        sides: dict[Role, dict[int, float]] = defaultdict(dict)
        for document, own in scores.items():
            role = self._catalogue.role(document)
            if role is Role.SOURCE:
                weighted.update(own)
            elif role.ranks_last and role not in self._query.roles:
                weighted.update({number: -1 / (1 + score) for number, score in own.items()})
            else:
                sides[role].update(own)
        for role, own in sides.items():
            usual, best = (
                ASKED_ROLE if role in self._query.roles else CHANGELOG if role is Role.CHANGELOG else SIDE_ROLE
            )
            weighted.update({number: score * usual for number, score in own.items()})
            weighted.update({one: own[one] * best for one in nlargest(FEW, own, key=own.__getitem__)})
        return weighted

    def _spread(self, found: Iterable[Mention]) -> dict[int, float]:
        """The weight that falls on each passage. A long class keeps all of it only for its beginning."""
        weights: dict[int, float] = defaultdict(float)
        for passage, weight, _ in found:
            numbers, share = self._numbers(passage), min(1, (WHOLE_BYTES / passage.size) ** 0.5)
            for number in numbers:
                own = weight if number == numbers.start else weight * share
                weights[number] += own * (1 - weights[number])
        return weights

    def _first(
        self, named: Iterable[Mention], documents: Mapping[int, float], scores: Mapping[int, float]
    ) -> dict[int, None]:
        """What is surely named: a definition, or a long one's first and best passages, and a file's best."""
        groups: list[Sequence[int]] = []
        for passage, weight, is_sure in named:
            if is_sure and weight >= 0.5:
                numbers = self._numbers(passage)
                groups.append(
                    numbers if passage.size <= WHOLE_BYTES else (numbers[0], max(numbers, key=scores.__getitem__))
                )
        for document, weight in documents.items():
            if weight == 1:
                groups.append([max(self._matches.numbers[document], key=scores.__getitem__)])
        first: dict[int, None] = {}
        room = FIRST_BYTES
        for group in sorted(groups, key=lambda group: -max(map(scores.__getitem__, group))):
            if room > 0:
                room -= sum(self._passage(number).size for number in set(group) - first.keys())
                first |= dict.fromkeys(group)
        return first

    def _numbers(self, passage: Passage) -> range:
        """Of the ranked passages that it overlaps."""
        ends, first = self._catalogue.indexes[passage.document].ends, self._matches.numbers[passage.document].start
        return range(first + bisect_right(ends, passage.start), first + bisect_left(ends, passage.end) + 1)

    def _document_of(self, number: int) -> int:
        return self._documents[bisect_right(self._firsts, number) - 1]

    def _passage(self, number: int) -> Passage:
        document = self._document_of(number)
        return self._catalogue.indexes[document].passage(document, number - self._matches.numbers[document].start)
