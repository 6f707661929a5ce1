"""Find each quote in the source ourselves. That proves the quote exists, not that the claim follows from it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gembridge.analysis.answer import Citation
from gembridge.analysis.locating import Fit, QuoteLocation, SearchedText, locate
from gembridge.corpus.texts import Span, Texts
from gembridge.progress import counted
from gembridge.sources.printable import printable

MOST_PLACES = 20


class Quotable(Protocol):
    """What one request showed the model."""

    @property
    def spans(self) -> Sequence[Span]:
        """Where its text lies."""

    @property
    def labels(self) -> set[str]: ...

    @property
    def uncheckable_labels(self) -> set[str]:
        """The files that have no text to look for a quote in, such as pictures."""

    def searched_texts(self, text: bytes, load: Callable[[str], bytes]) -> Iterator[SearchedText]:
        """`text` is its `spans`, joined. `load` gives the text of a PDF by its digest."""


@dataclass
class _Search:
    """One claim, and the places that fit it best so far, by file."""

    claimed: Citation
    fit: Fit = Fit.PART_OF_A_WORD
    places: dict[str, set[QuoteLocation]] = field(default_factory=dict)

    def look_in(self, texts: Iterable[SearchedText]) -> None:
        for searched in texts:
            for fit, place in locate(self.claimed, searched):
                if fit > self.fit:
                    self.fit, self.places = fit, {}
                if fit == self.fit and len(known := self.places.setdefault(searched.label, set())) <= MOST_PLACES:
                    known.add(place)


class Evidence:
    """The quotes of one job. Its methods block; call them in a thread."""

    def __init__(self, shown: Sequence[Quotable], texts: Texts, load: Callable[[str], bytes]) -> None:
        self._shown = shown
        self._texts = texts
        self._load = load
        # By quote: the searches that `check_in` has made for it.
        self._noted: dict[str, list[_Search]] = {}
        self._labels = {label for one in shown for label in one.labels}
        self._uncheckable = {label for one in shown for label in one.uncheckable_labels}

    def check_in(self, shown: Quotable, text: bytes, claimed: Sequence[Citation]) -> tuple[Citation, ...]:
        """Look only in what the request showed, so that a line that occurs twice is placed where the model saw it."""
        texts = list(shown.searched_texts(text, self._load)) if claimed else []
        searches = [_Search(citation) for citation in claimed]
        for search in searches:
            search.look_in(searched for searched in texts if searched.label == search.claimed.path)
            if not search.places:
                search.look_in(texts)
            self._noted.setdefault(_squeezed(search.claimed.quote), []).append(search)
        return tuple(map(self._verdict, searches))

    def check_anywhere(self, claimed: Sequence[Citation]) -> tuple[Citation, ...]:
        """Look in the file that a quote names, then in all. Each time, prefer where `check_in` has found it."""
        searches = [self._from_notes(citation, own_file=True) for citation in claimed]
        self._scan([search for search in searches if not search.places], own_file=True)
        searches = [one if one.places else self._from_notes(one.claimed, own_file=False) for one in searches]
        self._scan([search for search in searches if not search.places], own_file=False)
        return tuple(map(self._verdict, searches))

    def _from_notes(self, claimed: Citation, *, own_file: bool) -> _Search:
        noted, search = self._noted.get(_squeezed(claimed.quote), []), _Search(claimed)
        alike = [one for one in noted if claimed.near and _squeezed(one.claimed.near) == _squeezed(claimed.near)]
        for one in alike or noted:
            for label, places in one.places.items():
                if label == claimed.path or not own_file:
                    search.places.setdefault(label, set()).update(places)
        for label, places in search.places.items():
            search.places[label] = {place for place in places if place[1:] == ("line", claimed.line)} or places
        return search

    def _scan(self, searches: Sequence[_Search], *, own_file: bool) -> None:
        for shown in self._shown:
            labels = shown.labels
            if here := [search for search in searches if search.claimed.path in labels or not own_file]:
                texts = list(shown.searched_texts(self._texts.join(shown.spans), self._load))
                for search in here:
                    search.look_in(one for one in texts if one.label == search.claimed.path or not own_file)

    def _verdict(self, search: _Search) -> Citation:
        claimed = search.claimed
        known, quote = claimed.path in self._labels, claimed.quote
        # An unknown path is the model's own text. Keep it on one line, or it could pass for a second citation.
        path = claimed.path if known else printable(_squeezed(claimed.path))
        if not known and len(claimed.path.splitlines()) > 1:
            return Citation(path=path, quote=quote, verified=False, note="not found: no file has that name")
        if search.places:
            return _cite(claimed, search.places)
        # A quote counts as uncheckable, not as invented, only if it names a file with no text or no file has any.
        meant = {label for label in self._uncheckable if label.rpartition("/")[2] == path.rpartition("/")[2]}
        meant = meant or (self._uncheckable if self._uncheckable == self._labels else set())
        if claimed.path in self._uncheckable or (meant and not known):
            path = path if known or len(meant) > 1 else min(meant)
            return Citation(path=path, quote=quote, verified=None, note="cannot be checked: it has no text")
        return Citation(path=path, quote=quote, verified=False, note="not found in the source")


def _cite(claimed: Citation, by_file: dict[str, set[QuoteLocation]]) -> Citation:
    path = min(by_file)
    first, *others = sorted(by_file[path])
    removed = [str(other.name) for other in others if other.unit == "removed" != first.unit]
    others = [other for other in others if (other.unit == "removed") == (first.unit == "removed")]
    many = f"over {MOST_PLACES}" if len(others) >= MOST_PLACES else len(others) + 1
    notes = [f"occurs in {many} places"] if others else []
    if first.unit == "removed":
        notes.insert(0, "removed line")
    elif removed:
        notes.append(f"also on removed line {', '.join(removed[:3])}")
    if more := sorted(by_file.keys() - {path}):
        notes.append(f"also in {', '.join(more) if len(more) <= 3 else counted(len(more), 'other file')}")
    return Citation.model_validate(
        {
            "path": path,
            **({"line": first.name, "removed": True} if first.unit == "removed" else {first.unit: first.name}),
            "also": [other.name for other in others[: MOST_PLACES - 1]] or None,
            "quote": claimed.quote,
            "near": claimed.near,
            "verified": True,
            "note": "; ".join(notes) or None,
        }
    )


def _squeezed(quote: str) -> str:
    return " ".join(quote.split())
