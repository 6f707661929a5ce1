"""The passages that a session's earlier answers quote, as the files are now. It blocks."""

from collections.abc import Iterator

from gembridge.analysis.answer import Citation
from gembridge.analysis.earlier import Earlier, Quote
from gembridge.analysis.locating import SearchedText, locate
from gembridge.corpus.documents import change_of
from gembridge.corpus.lookups.finder import Finder
from gembridge.corpus.passages import Passage

_LINES_ABOVE, _LINES_BELOW = 10, 20
# A quote is not looked for again in a larger file.
_MOST_SEARCHED_BYTES = 8 << 20


def cited_earlier(finder: Finder, earlier: Earlier | None) -> Iterator[Passage]:
    """The newest answer's first."""
    for quote in (quote for turn in reversed(earlier.turns if earlier else ()) for quote in turn.quotes):
        for document in (number for number, label in enumerate(finder.labels) if label == quote.path):
            # A diff is shown in any case.
            if change_of(finder.corpus.documents[document]):
                continue
            if line := _line_of(finder, document, quote):
                yield finder.lines(document, line - _LINES_ABOVE, line + _LINES_BELOW)


def _line_of(finder: Finder, document: int, quote: Quote) -> int | None:
    """In the document's text. If the words are gone, the place where they were."""
    if not (stored := finder.text_of(document)):
        return None
    was = quote.line - finder.true_line(document, 0) if quote.line else 0
    if (quote.is_stale or not quote.line) and stored.size <= _MOST_SEARCHED_BYTES:
        text, claim = finder.texts.read(stored.digest), Citation(path=quote.path, quote=quote.text, verified=True)
        places = locate(claim, SearchedText(quote.path, text, 0, len(text), 1, ()))
        if best := max(places, key=lambda place: (place[0], -abs(place[1].order - was)), default=None):
            return best[1].order
    return was if 1 <= was <= stored.lines else None
