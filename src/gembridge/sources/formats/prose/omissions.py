"""The count of what one document's text leaves out."""

from collections import Counter
from dataclasses import replace

from gembridge.progress import counted
from gembridge.sources.formats.text import Extracted
from gembridge.sources.formats.wording import worded
from gembridge.sources.formats.xml_tree import too_intricate

# Characters that a document may call for without holding them, through spans and repeat counts.
_MOST_REPEATED = 16 << 20
_HIDDEN = "{were} left out; set `input.include_hidden` to include {them}"
_UNREAD = "{were} not read; export the file as a PDF to include {them}"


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

    def add(self, other: "Omissions") -> None:
        self.hidden += other.hidden
        self._unread += other._unread

    def repeat(self, characters: int) -> None:
        self._repeated += characters
        if self._repeated > _MOST_REPEATED:
            raise too_intricate()

    def reported(self, extracted: Extracted) -> Extracted:
        warnings, losses = extracted.warnings, extracted.losses
        if self.hidden:
            warnings += (_listed(_HIDDEN, self.hidden),)
        if self._unread:
            losses += (_listed(_UNREAD, self._unread),)
        return replace(extracted, warnings=warnings, losses=losses)


def _listed(ending: str, counts: Counter[str]) -> str:
    kinds = " and ".join(counted(number, kind) for kind, number in counts.items())
    return f"{kinds} {worded(ending, counts.total())}"
