"""Score passages and documents by the words that they share with a question, with BM25."""

import math
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress, pairwise, repeat
from operator import sub

from gembridge.corpus.search.catalogue import Catalogue
from gembridge.corpus.search.query import Query
from gembridge.corpus.search.terms import Finder, packed_terms

SATURATION = 1.2
LENGTH_WEIGHT = 0.6
DOCUMENT_SATURATION = 2.0
DOCUMENT_LENGTH_WEIGHT = 0.6
FOLDER_WEIGHT = 0.5
PAIR_WEIGHT = 0.2

_Key = int | tuple[int, int]


@dataclass(frozen=True)
class Matches:
    """The passages are numbered through all the documents."""

    # The numbers of each document's passages.
    numbers: dict[int, range]
    passages: list[float]
    # Only those that match, by their words and by their paths.
    documents: dict[int, float]
    paths: dict[int, float]


def match(catalogue: Catalogue, query: Query, within: Collection[int] | None) -> Matches:
    weights: dict[_Key, float] = {pair: PAIR_WEIGHT * weight for pair, weight in query.pairs.items()}
    weights.update(query.terms.items())
    finder, numbers, lengths = Finder(query.terms), {}, array("I")
    # For each term: the passages that have it, how often each does, and how often each document does.
    found = {term: (array("I"), array("I"), defaultdict[int, int](int)) for term in weights}
    document_lengths = {}
    for document, index in catalogue.indexes.each(within):
        first, terms, ends = len(lengths), index.terms, list(index.term_ends)
        lengths.extend(map(sub, ends, [0, *ends]))
        numbers[document], document_lengths[document] = range(first, len(lengths)), len(terms)
        if positions := finder.positions(terms):
            for (term, number), count in _counted(terms, positions, ends, query).items():
                passages, times, documents = found[term]
                passages.append(first + number)
                times.append(count)
                documents[document] += count
    scores, by_document = [0.0] * len(lengths), defaultdict[int, float](float)
    total = sum(lengths) or 1
    least, slope = SATURATION * (1 - LENGTH_WEIGHT), SATURATION * LENGTH_WEIGHT * len(lengths) / total
    document_least = DOCUMENT_SATURATION * (1 - DOCUMENT_LENGTH_WEIGHT)
    document_slope = DOCUMENT_SATURATION * DOCUMENT_LENGTH_WEIGHT * len(numbers) / total
    for term, (passages, times, documents) in found.items():
        catalogue.indexes.check_cancelled()
        weight = weights[term] * _rarity(len(passages), len(lengths))
        for number, count in zip(passages, times, strict=True):
            scores[number] += weight * count / (count + least + slope * lengths[number])
        weight = weights[term] * _rarity(len(documents), len(numbers))
        for document, count in documents.items():
            by_document[document] += (
                weight * count / (count + document_least + document_slope * document_lengths[document])
            )
    return Matches(numbers, scores, by_document, _paths(catalogue, query.terms, numbers))


def _counted(terms: memoryview, positions: list[int], ends: list[int], query: Query) -> Counter[tuple[_Key, int]]:
    """How often each passage has each term, and each pair of terms with at most one other between them."""
    found, passages = list(map(terms.__getitem__, positions)), list(map(bisect_right, repeat(ends), positions))
    counted: Counter[tuple[_Key, int]] = Counter(zip(found, passages, strict=True))
    for at in compress(range(len(found)), map(query.pairs.__contains__, pairwise(found))):
        if positions[at + 1] - positions[at] <= 2:
            counted[(found[at], found[at + 1]), passages[at]] += 1
    return counted


def _paths(catalogue: Catalogue, weights: Mapping[int, float], documents: Collection[int]) -> dict[int, float]:
    found: dict[int, dict[int, float]] = defaultdict(dict)
    for document in documents:
        folder, _, name = catalogue.labels[document].rpartition("/")
        for part, weight in ((folder, FOLDER_WEIGHT), (name.rpartition(".")[0] or name, 1)):
            for term in _terms_of_path(part):
                if term in weights:
                    found[term][document] = weight
    scores: dict[int, float] = defaultdict(float)
    for term, having in found.items():
        rarity = weights[term] * _rarity(len(having), len(documents))
        for document, weight in having.items():
            scores[document] += weight * rarity
    return scores


@lru_cache(maxsize=1 << 14)
def _terms_of_path(part: str) -> tuple[int, ...]:
    return tuple(array("I", packed_terms(part.encode(errors="replace"))))


def _rarity(having: int, total: int) -> float:
    return math.log(1 + (total - having + 0.5) / (having + 0.5))
