"""What a corpus holds, by name: its documents' roles, paths and definitions."""

import os
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import attrgetter

from gembridge.corpus.documents import Corpus
from gembridge.corpus.passages import Passage
from gembridge.corpus.search.indexes import Row, name_key
from gembridge.corpus.search.indexing import CorpusIndexes
from gembridge.corpus.search.languages import language_of
from gembridge.corpus.search.roles import Role, role_of
from gembridge.corpus.search.terms import Finder

# A file of one of these names stands for its folder.
_PACKAGE_FILE = re.compile(r"/(?:__init__|index|mod)$")
_OUTLINES_HELD = 512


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


class Catalogue:
    def __init__(self, corpus: Corpus, indexes: CorpusIndexes) -> None:
        self.indexes = indexes
        self.labels = [document.label for document in corpus.documents]
        # Someone who names `vendor/lib` asks about that library.
        self._shared = os.path.commonprefix(self.labels).rfind("/") + 1  # noqa: RUF071
        self._roles: dict[int, Role] = {}
        self._rows = lru_cache(_OUTLINES_HELD)(lambda document: indexes[document].outline())

    def role(self, document: int) -> Role:
        if document not in self._roles:
            label = self.labels[document]
            by_content = self.indexes[document].role if document in self.indexes.sources else None
            self._roles[document] = role_of(label[self._shared :], language_of(label), by_content)
        return self._roles[document]

    def outline(self, document: int) -> list[Definition]:
        return [_definition(document, row) for row in self._rows(document)] if document in self.indexes.sources else []

    def definition(self, document: int, number: int) -> Definition:
        return _definition(document, self._rows(document)[number])

    def names_in(self, passage: Passage) -> list[str]:
        """Of the definitions that begin in it."""
        rows = self._rows(passage.document)
        low, high = (bisect_left(rows, at, key=attrgetter("start")) for at in (passage.start, passage.end))
        return [row.name for row in rows[low:high] if row.kind != "heading"]

    def places(self, names: Iterable[str], within: Collection[int] | None = None) -> dict[int, list[tuple[int, int]]]:
        """By `name_key`: the document, and the place in its outline, of whatever may have that name."""
        found: dict[int, list[tuple[int, int]]] = defaultdict(list)
        if wanted := {key for name in names for key in (name_key(name), name_key(name, "heading"))}:
            finder = Finder(wanted)
            for document, index in self.indexes.each(within):
                if keys := index.names:
                    for number in finder.positions(keys):
                        found[keys[number]].append((document, number))
        return found

    def qualifies(self, definition: Definition, name: str) -> bool:
        """Whether a dotted name can stand for it. What comes before its own name must be in its path."""
        own, given = definition.name.split("."), name.split(".")
        if own[-len(given) :] == given:
            return True
        path = re.split(r"[/.]", self.labels[definition.passage.document].replace("-", "_"))
        return given[-len(own) :] == own and given[-len(own) - 1] in path

    def documents_at(self, path: str) -> list[int]:
        """Those whose paths share the longest end with it. It may be of another machine, and may lack its suffix."""
        parts = path.casefold().split("/")
        shared: dict[int, list[int]] = defaultdict(list)
        for document, own in self._by_file_name.get(parts[-1], ()):
            pairs = zip(reversed(own.split("/")), reversed(parts), strict=False)
            count = next((count for count, (one, other) in enumerate(pairs) if one != other), None)
            # A file name alone is too little, where both say more and disagree.
            if count is None or count > 1:
                shared[count or min(len(parts), own.count("/") + 1)].append(document)
            elif "." in parts[-1] and len(self._by_file_name[parts[-1]]) == 1:
                shared[0].append(document)
        return shared[max(shared)] if shared else []

    @cached_property
    def _by_file_name(self) -> dict[str, list[tuple[int, str]]]:
        found = defaultdict(list)
        for document in self.indexes.sources:
            label = self.labels[document].casefold()
            for path in {label, _PACKAGE_FILE.sub("", label.rpartition(".")[0])} - {""}:
                found[path.rpartition("/")[2]].append((document, path))
        return found


def _definition(document: int, row: Row) -> Definition:
    passage = Passage(document, row.start, row.end, row.line, row.last_line)
    return Definition(row.name, row.kind, row.signature, row.depth, passage)
