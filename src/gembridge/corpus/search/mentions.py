"""The definitions and places that a question names, and those that a passage uses."""

import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from gembridge.corpus.passages import Passage
from gembridge.corpus.search.catalogue import Catalogue, Definition
from gembridge.corpus.search.indexes import name_key
from gembridge.corpus.search.outlines import VALUES
from gembridge.corpus.search.query import Frame, Query
from gembridge.corpus.search.roles import Role
from gembridge.corpus.search.terms import Finder, packed_terms

FRAME_WEIGHT = 1.0
# A name that is defined more often than this says little by itself.
MOST_NAMESAKES = 12
_FEW_USERS, _OTHER_USER = 5, 0.3
_MOST_CANDIDATES = 400
_USED = re.compile(rb"[A-Za-z_]\w{2,80}+(?=[(!])|\b(?:[A-Z_]\w{2,80}+|[a-z]{1,40}+[_A-Z]\w{1,80}+)")


class Mention(NamedTuple):
    # A definition, or a line. One of several namesakes has its share of the weight.
    passage: Passage
    weight: float
    # There is little doubt that this is what was meant.
    is_sure: bool = False


def named_documents(catalogue: Catalogue, query: Query) -> dict[int, float]:
    """By their paths, or as modules."""
    weights: dict[int, float] = defaultdict(float)
    modules = (name.split(".") for name in query.names if "." in name)
    spellings = [["/".join(parts[:end]) for end in range(len(parts), 1, -1)] for parts in modules]
    for paths in (*([path] for path in query.paths), *spellings):
        documents = _preferred(catalogue, next(filter(None, map(catalogue.documents_at, paths)), []))
        for document in documents if len(documents) <= MOST_NAMESAKES else ():
            weights[document] = max(weights[document], 1 / len(documents))
    return weights


def named_definitions(catalogue: Catalogue, query: Query, within: Collection[int] | None) -> Iterator[Mention]:
    # In `Session.close`, the class is named too.
    names = dict(query.names)
    for name, weight in query.names.items():
        for part in name.split(".")[:-1]:
            if not part.islower() or "_" in part:
                names.setdefault(part, weight / 2)
    places = catalogue.places(names, within)
    for name, weight in names.items():
        last, candidates = name.rpartition(".")[2], places.get(name_key(name), [])
        if len(candidates) > _MOST_CANDIDATES:
            owners = {document for document, _ in places.get(name_key(name.rpartition(".")[0]), ())}
            candidates = [place for place in candidates if place[0] in owners][:_MOST_CANDIDATES]
        found = [catalogue.definition(*place) for place in candidates]
        found = [one for one in found if one.name.rpartition(".")[2] == last and one.kind != "heading"]
        if exact := [one for one in found if catalogue.qualifies(one, name)]:
            found = exact
        elif last.isalpha() and last.islower():
            weight /= 2
        found = _likeliest(catalogue, found)
        if len(found) <= MOST_NAMESAKES:
            yield from (Mention(one.passage, weight / len(found), bool(exact) and len(found) <= 2) for one in found)


def frames(catalogue: Catalogue, query: Query) -> Iterator[Mention]:
    found = [(frame, _preferred(catalogue, catalogue.documents_at(frame.path))) for frame in query.frames]
    for frame, documents in found:
        for document in documents if len(documents) <= MOST_NAMESAKES else ():
            for passage in _at_frame(catalogue, document, frame):
                yield Mention(passage, FRAME_WEIGHT / len(documents), len(documents) == 1)


def _at_frame(catalogue: Catalogue, document: int, frame: Frame) -> Iterator[Passage]:
    """The line may be that of another version, so the name comes first."""
    named = [one.passage for one in catalogue.outline(document) if one.name.rpartition(".")[2] == frame.name]
    nearest = min(named, key=lambda one: max(one.line - frame.line, frame.line - one.last_line), default=None)
    if nearest:
        yield nearest
    if not nearest or nearest.line <= frame.line <= nearest.last_line:
        index = catalogue.indexes[document]
        for number in range(index.passages):
            if (passage := index.passage(document, number)).line <= frame.line <= passage.last_line:
                yield passage
                return


def used_by(
    catalogue: Catalogue, passages: Mapping[Passage, float], within: Collection[int] | None
) -> Iterator[Mention]:
    """What they call, and the types and constants that they name."""
    used = {
        passage: dict.fromkeys(map(bytes.decode, _USED.findall(catalogue.indexes.text_of(passage))))
        for passage in passages
    }
    places = catalogue.places({name for names in used.values() for name in names}, within)
    for passage, names in used.items():
        for name in names:
            candidates = places.get(name_key(name), [])
            candidates = [place for place in candidates if place[0] == passage.document] or [
                place for place in candidates if catalogue.role(place[0]) is Role.SOURCE
            ]
            if len(candidates) <= MOST_NAMESAKES // 2:
                found = [catalogue.definition(*place) for place in candidates]
                found = [one for one in found if one.name.rpartition(".")[2] == name and one.kind != "heading"]
                for one in found:
                    if one.passage.document != passage.document or not _overlap(one.passage, passage):
                        yield Mention(one.passage, passages[passage] / len(found))


def users_of(
    catalogue: Catalogue, passages: Mapping[Passage, float], query: Query, documents: Collection[int]
) -> Iterator[Mention]:
    """What calls the functions in them whose names are made of the question's words."""
    weights: dict[int, float] = {}
    for passage, weight in passages.items():
        for terms, asked in _asked_names(catalogue, passage, query):
            if len(terms) > 1:
                weights[terms[-1]] = max(weights.get(terms[-1], 0), weight * asked)
    finder, users = Finder(weights), defaultdict[int, dict[Passage, None]](dict)
    for document, index in catalogue.indexes.each(documents if weights else ()):
        terms, ends = index.terms, index.term_ends
        for at in finder.positions(terms):
            if len(users[terms[at]]) <= 2 * MOST_NAMESAKES:
                users[terms[at]][index.passage(document, bisect_right(ends, at))] = None
    for term, found in users.items():
        for passage in found if len(found) <= 2 * MOST_NAMESAKES else ():
            # As `login` is, which calls `rotate_token`, in "Where is the token rotated on login?"
            is_asked = any(terms[-1] != term and asked == 1 for terms, asked in _asked_names(catalogue, passage, query))
            share = 1 if is_asked else _OTHER_USER
            yield Mention(passage, weights[term] * share * min(1, _FEW_USERS / len(found)))


def _asked_names(catalogue: Catalogue, passage: Passage, query: Query) -> Iterator[tuple[Sequence[int], float]]:
    """The terms of each name that it defines, if most of its parts are in the question, and the share that are."""
    for name in catalogue.names_in(passage):
        terms = array("I", packed_terms(name.rpartition(".")[2].encode()))
        if (parts := terms[:-1] or terms) and (asked := sum(map(query.terms.__contains__, parts)) / len(parts)) > 0.5:
            yield terms, asked


def _overlap(one: Passage, other: Passage) -> bool:
    return one.start < other.end and other.start < one.end


def standing(catalogue: Catalogue, definition: Definition) -> tuple[int, bool, bool]:
    """Among namesakes, the lowest is the likeliest to be meant."""
    role = catalogue.role(definition.passage.document)
    owner, _, name = definition.name.rpartition(".")
    is_constructor = owner.rpartition(".")[2] == name
    is_field = definition.kind in VALUES and definition.depth > 0
    is_minor = is_constructor or is_field or definition.kind in ("impl", "declaration")
    return 2 if role.ranks_last else int(role is not Role.SOURCE), definition.kind == "heading", is_minor


def _likeliest(catalogue: Catalogue, found: Sequence[Definition]) -> list[Definition]:
    best = min((standing(catalogue, one) for one in found), default=None)
    return [one for one in found if standing(catalogue, one) == best]


def _preferred(catalogue: Catalogue, documents: list[int]) -> list[int]:
    return [one for one in documents if not catalogue.role(one).ranks_last] or documents
