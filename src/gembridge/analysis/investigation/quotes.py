"""Check an investigation's quotes, and find the passages that they rest on. It blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gembridge.analysis.answer import Citation
from gembridge.analysis.evidence import Evidence
from gembridge.analysis.investigation.view import Shown, View, span_of
from gembridge.analysis.locating import SearchedText, locate
from gembridge.corpus.documents import Corpus
from gembridge.corpus.passages import Passage
from gembridge.corpus.texts import Texts

# A larger file is not read through for a quote that the model cannot have seen.
_MOST_SEARCHED_BYTES = 8 << 20
# What is kept of a long passage around a quote.
_LINES_AROUND = 25
_FROM_DIGEST = {"verified": None, "note": "from gembridge's own digest or count, not from the source"}


@dataclass(frozen=True)
class Quotes:
    corpus: Corpus
    texts: Texts

    def checked(self, claimed: Sequence[Citation], views: Sequence[View]) -> tuple[Citation, ...]:
        """In what was shown. A line of an outline was shown too, so then in the rest of the file that is named."""
        shown = [Shown(self.corpus, tuple(view.all_passages), view.media) for view in views]
        first = Evidence(shown, self.texts, self.texts.read).check_anywhere(claimed)
        checked = (
            cited if cited.verified is not False and cited.path == claim.path else self._in_own_file(claim) or cited
            for claim, cited in zip(claimed, first, strict=True)
        )
        ours = " ".join(" ".join(view.own_words for view in views).split())
        return tuple(
            cited.model_copy(update=_FROM_DIGEST)
            if cited.verified is False and cited.quote.strip() and " ".join(cited.quote.split()) in ours
            else cited
            for cited in checked
        )

    def passages_behind(self, claimed: Sequence[Citation], view: View) -> Iterator[Passage]:
        passages = view.all_passages
        for claim in claimed:
            own = (one for one in passages if self.corpus.documents[one.document].label == claim.path)
            if found := next(filter(None, (self._around(claim, passage) for passage in own)), None):
                yield found

    def _around(self, claim: Citation, passage: Passage) -> Passage | None:
        text = self.texts.read(*span_of(self.corpus, passage))
        places = locate(claim, SearchedText(claim.path, text, 0, len(text), 0, ()))
        if not (best := max(places, key=lambda place: place[0], default=None)):
            return None
        starts = [0, *(at + 1 for at, byte in enumerate(text[:-1]) if byte == 10), len(text)]
        lines = list(pairwise(starts))
        first, last = max(best[1].order - _LINES_AROUND, 0), min(best[1].order + _LINES_AROUND, len(lines) - 1)
        start, end = passage.start + lines[first][0], passage.start + lines[last][1]
        return Passage(passage.document, start, end, passage.line + first, passage.line + last)

    def _in_own_file(self, claim: Citation) -> Citation | None:
        whole = tuple(
            Passage(number, 0, document.text.size, 1, document.text.lines)
            for number, document in enumerate(self.corpus.documents)
            if document.label == claim.path and document.text and document.text.size <= _MOST_SEARCHED_BYTES
        )
        if not whole:
            return None
        [cited] = Evidence([Shown(self.corpus, whole)], self.texts, self.texts.read).check_anywhere([claim])
        return cited if cited.verified else None
