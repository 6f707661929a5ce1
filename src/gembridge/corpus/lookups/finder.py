"""What every lookup needs: documents by path, passages by line, and what a result costs. It blocks."""

import posixpath
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING

from gembridge.corpus.derived import Derived
from gembridge.corpus.documents import Corpus, change_of, first_line_of
from gembridge.corpus.lookups.values import Excerpt
from gembridge.corpus.passages import Passage, merged
from gembridge.corpus.search.catalogue import Definition
from gembridge.corpus.search.search import Search
from gembridge.corpus.texts import Stored, Texts
from gembridge.corpus.workers import ProcessWorkers
from gembridge.models.tokens import Estimator, Tally
from gembridge.progress import Progress, listed
from gembridge.sources.documents import line_in_diff

if TYPE_CHECKING:
    from gembridge.corpus.logs.templates import Fold
    from gembridge.corpus.tables.database import Database
    from gembridge.corpus.tables.values import Rows

_FEW_FILES, _SMALL_BYTES = 50, 1 << 18
_ESTIMATOR = Estimator()
# The tags, or the heading, around an excerpt.
_FRAME_TOKENS = 24
# `fnmatch` takes quadratic time over some patterns.
_LONGEST_GLOB = 200


class BadLookup(Exception):
    """Its message says what is wrong, and what to try."""


def tokens_in(text: str | bytes) -> int:
    return _ESTIMATOR.at_most(Tally.of(text))


@dataclass
class Finder:
    corpus: Corpus
    derived: Derived
    search: Search
    workers: ProcessWorkers
    report: Callable[[Progress], None]
    # Excerpts will be shown with the number of each line, which takes tokens too.
    numbered: bool = False
    # For a terminal. A model does better with words.
    draws_timelines: bool = False
    # By query: its rows, or why it failed.
    queried: "dict[str, Rows | str]" = field(default_factory=dict)
    _folds: "dict[tuple[int, ...], Fold]" = field(default_factory=dict)
    _outlines: dict[int, Sequence[Definition]] = field(default_factory=dict)

    @property
    def texts(self) -> Texts:
        return self.derived.texts

    @cached_property
    def labels(self) -> list[str]:
        """By document."""
        return [document.label for document in self.corpus.documents]

    @cached_property
    def database(self) -> "Database":
        from gembridge.corpus.tables.catalogue import catalogue_of
        from gembridge.corpus.tables.database import Database

        return Database(catalogue_of(self.corpus, self.texts), self.derived, self.workers.check_cancelled, self.report)

    @cached_property
    def _paths(self) -> list[str]:
        """The labels, spelt as a path that is looked for is."""
        return list(map(_comparable, self.labels))

    def text_of(self, document: int) -> Stored | None:
        return self.corpus.documents[document].text or None

    def true_line(self, document: int, line: int) -> int:
        """In the file, for a line of the document's text."""
        own = self.corpus.documents[document]
        return line_in_diff(own.landmarks, line)[0] if change_of(own) else first_line_of(own) - 1 + line

    def place(self, passage: Passage) -> str:
        first, last = (self.true_line(passage.document, line) for line in (passage.line, passage.last_line))
        diff = " (diff)" if change_of(self.corpus.documents[passage.document]) else ""
        return f"{self.labels[passage.document]}:{first}" + (f"-{last}" if last > first else "") + diff

    def logs(self, documents: Sequence[int]) -> list[int]:
        """Among many files, a small one is not opened to see whether it is a log."""
        from gembridge.corpus.logs.recognise import is_log, is_named_as_log

        each = ((number, self.corpus.documents[number]) for number in documents)
        return [
            number
            for number, one in each
            if (len(documents) <= _FEW_FILES or is_named_as_log(one.label) or len(one.text or ()) > _SMALL_BYTES)
            and is_log(one, self.texts)
        ]

    def fold(self, logs: Sequence[int]) -> "Fold":
        from gembridge.corpus.logs.folding import fold

        if (key := tuple(logs)) not in self._folds:
            self._folds[key] = fold(
                list(filter(None, map(self.text_of, logs))), self.derived, self.workers, self.report
            )
        return self._folds[key]

    def files(self, path: str) -> list[int]:
        """The documents of the files that have this path, or end in it."""
        if exact := [number for number, label in enumerate(self.labels) if label == path]:
            return exact
        path, numbered = _cleaned(path), list(enumerate(self._paths))
        found = [number for number, label in numbered if label == path]
        found = found or [number for number, label in numbered if label.endswith(f"/{path}")]
        # As a traceback names it.
        return found or [number for number, label in numbered if "/" in label and path.endswith(f"/{label}")]

    def under(self, path: str) -> list[int]:
        """The documents of a file, a folder or a glob. With no path, all."""
        if path in self.labels:
            return self.files(path)
        path, numbered = _cleaned(path), list(enumerate(self._paths))
        if path == ".":
            return [number for number, _ in numbered]
        found = [number for number, label in numbered if label == path or label.startswith(f"{path}/")]
        found = found or [number for number, label in numbered if f"/{path}/" in f"{label}/"]
        if not found and len(path) <= _LONGEST_GLOB:
            patterns = (path, f"*/{path}", path.replace("**/", ""))
            found = [number for number, label in numbered if any(fnmatchcase(label, one) for one in patterns)]
        if found := found or self.files(path):
            return found
        raise self.not_found(path)

    def not_found(self, path: str) -> BadLookup:
        by_name = {posixpath.basename(label): label for label in self.labels}
        close = [by_name[name] for name in get_close_matches(posixpath.basename(path)[:100], by_name, n=3)]
        return BadLookup(f"{path[:200]} is not in the input." + (f" Did you mean {listed(close)}?" if close else ""))

    def read(self, passage: Passage) -> bytes:
        text = self.text_of(passage.document)
        return self.texts.read(text.digest, passage.start, passage.end) if text else b""

    def lines(self, document: int, first: int, last: int) -> Passage:
        """As many of them as there are."""
        text = self.text_of(document)
        assert text
        first, last = min(max(first, 1), text.lines), min(last, text.lines)
        start, end = (self.texts.start_of_line(text, line) for line in (first, last + 1))
        return Passage(document, start, end, first, last)

    def outline(self, document: int) -> Sequence[Definition]:
        if document not in self._outlines:
            self._outlines[document] = self.search.outline(document)
        return self._outlines[document]

    def around(self, passage: Passage) -> Definition | None:
        """The innermost definition that holds all of it."""
        outline = self.outline(passage.document)
        holding = (one for one in outline if one.passage.start <= passage.start and passage.end <= one.passage.end)
        return max(holding, key=lambda one: one.depth, default=None)

    def excerpt(self, passage: Passage, hits: Iterable[int] = ()) -> Excerpt:
        """It is named by what holds it, or else by the first definition in it."""
        inside = (one for one in self.outline(passage.document) if passage.start <= one.passage.start < passage.end)
        definition = self.around(passage) or next(inside, None)
        return Excerpt(passage, definition.name if definition else "", tuple(hits))

    def cost(self, excerpt: Excerpt) -> int:
        passage = excerpt.passage
        numbers = (passage.last_line - passage.line + 1) * (len(str(passage.last_line)) + 2) if self.numbered else 0
        about = tokens_in(self.labels[passage.document] + excerpt.within)
        return tokens_in(self.read(passage)) + numbers + about + _FRAME_TOKENS

    def fits(self, excerpt: Excerpt, tokens: int) -> bool:
        # No text has fewer than a token in twenty bytes, so a huge one need not be read.
        return excerpt.passage.size <= 20 * tokens and self.cost(excerpt) <= tokens


class Gathered:
    """Excerpts within a budget, in the order in which they came. Those that touch are joined."""

    def __init__(self, finder: Finder, tokens: int) -> None:
        self.left = tokens
        self._finder = finder
        self._costs: dict[Excerpt, int] = {}

    @property
    def excerpts(self) -> tuple[Excerpt, ...]:
        return tuple(self._costs)

    def add(self, excerpt: Excerpt) -> bool:
        """False if it does not fit."""
        new = excerpt.passage
        touching = [
            one
            for one in self._costs
            if one.passage.document == new.document and one.passage.start <= new.end and new.start <= one.passage.end
        ]
        if touching:
            [passage] = merged([new, *(one.passage for one in touching)])
            names = dict.fromkeys(name for one in (*touching, excerpt) for name in one.within.split(", ") if name)
            hits = sorted({hit for one in (*touching, excerpt) for hit in one.hits})
            excerpt = replace(excerpt, passage=passage, within=", ".join(names), hits=tuple(hits))
        room = self.left + sum(self._costs[one] for one in touching)
        if not self._finder.fits(excerpt, room):
            return False
        cost = self._finder.cost(excerpt)
        order = [excerpt if one in touching else one for one in (*self._costs, excerpt)]
        self._costs, self.left = {one: self._costs.get(one, cost) for one in order}, room - cost
        return True


def _cleaned(path: str) -> str:
    return posixpath.normpath(_comparable(path.strip().strip("`\"'")) or ".")


def _comparable(path: str) -> str:
    """A Mac may store an accent apart from its letter, and nobody types it so."""
    return unicodedata.normalize("NFC", path).replace("\\", "/")
