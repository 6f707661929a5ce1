"""The count of what one document's text leaves out."""

from collections import Counter
from dataclasses import replace

from gembridge.sources.formats.text import Extracted
from gembridge.sources.formats.xml_tree import too_intricate

# Characters that a document may call for without holding them, through spans and repeat counts.
_MOST_REPEATED = 16 << 20


class Omissions:
    def __init__(self, include_hidden: bool) -> None:
        self.include_hidden = include_hidden
        # What the file hides, by its kind: "hidden slide", "deleted passage".
        self.hidden: Counter[str] = Counter()
        # What a person sees and the text lacks: "picture", "embedded object".
        self._unread: Counter[str] = Counter()
        self._repeated = 0

    def unread(self, kind: str, hidden: str = "") -> None:
        if hidden and not self.include_hidden:
            self.hidden[f"{hidden} {kind}"] += 1
        else:
            self._unread[kind] += 1

    def repeat(self, characters: int) -> None:
        self._repeated += characters
        if self._repeated > _MOST_REPEATED:
            raise too_intricate()

    def reported(self, extracted: Extracted) -> Extracted:
        warnings, losses = extracted.warnings, extracted.losses
        if self.hidden:
            warnings += (f"{_listed(self.hidden)} were left out; set `input.include_hidden` to include them",)
        if self._unread:
            losses += (f"its {_listed(self._unread)} were not read; export it as a PDF to include them",)
        return replace(extracted, warnings=warnings, losses=losses)


def _listed(counts: Counter[str]) -> str:
    return " and ".join(f"{number} {kind}(s)" for kind, number in counts.items())
