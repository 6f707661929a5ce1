"""A run of one document's lines, as search gives it and a request shows it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace


@dataclass(frozen=True, slots=True, order=True)
class Passage:
    # Its place in `Corpus.documents`.
    document: int
    # Offsets in the document's text. They are at line ends, unless a line is very long.
    start: int
    end: int
    # Counted from the start of that text, which in a narrowed log is not the file's first line.
    line: int
    last_line: int

    @property
    def size(self) -> int:
        return self.end - self.start


def merged(passages: Iterable[Passage]) -> list[Passage]:
    """In the corpus's order, with those that touch or overlap joined."""
    result: list[Passage] = []
    for passage in sorted(passages):
        if not result or (last := result[-1]).document != passage.document or last.end < passage.start:
            result.append(passage)
        elif passage.end > last.end:
            result[-1] = replace(last, end=passage.end, last_line=passage.last_line)
    return result
