"""A chunk: the parts of documents that share one request. Its text stays in the corpus."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from gembridge.analysis.locating import SearchedText
from gembridge.analysis.media import MediaPart
from gembridge.analysis.options import digest_of
from gembridge.corpus.texts import Span
from gembridge.models.tokens import Tally
from gembridge.screening.spans import break_before
from gembridge.sources.documents import Landmark

SMALLEST_SPLIT_BYTES = 256


@dataclass(frozen=True, kw_only=True, slots=True)
class TextPart:
    kind: Literal["text"] = "text"
    label: str
    origin: str
    # Offsets in the chunk's text.
    start: int
    end: int
    # The document's line at `start`, and its last line in this part.
    line: int
    last_line: int
    continued: bool = False
    # The bytes at the start that the chunk before also holds.
    repeated: int = 0
    # A table's header; with sheets or slides, the longest of theirs. Empty if it is too long to repeat.
    header: str = ""
    landmarks: tuple[Landmark, ...] = ()

    @property
    def heading(self) -> str:
        """What a part that begins inside a table, a sheet or a slide needs repeated before it."""
        if not (self.continued and self.header):
            return ""
        begun = [mark for mark in self.landmarks if mark.line <= self.line]
        if not begun:
            return self.header
        return begun[-1].header if begun[-1].line < self.line else ""


@dataclass(frozen=True, kw_only=True)
class Chunk:
    # Its text is these, joined: one for each text part. The pieces of a split chunk keep all of them.
    spans: tuple[Span, ...]
    # A digest of that text.
    content: str
    parts: tuple[TextPart | MediaPart, ...]
    tally: Tally

    @property
    def texts(self) -> list[TextPart]:
        return [part for part in self.parts if isinstance(part, TextPart)]

    @property
    def media(self) -> list[MediaPart]:
        return [part for part in self.parts if isinstance(part, MediaPart)]

    @property
    def labels(self) -> set[str]:
        return {part.label for part in self.parts}

    @property
    def uncheckable_labels(self) -> set[str]:
        return {part.label for part in self.media if not part.checkable}

    @property
    def digest(self) -> str:
        """Changes with what the model would read, but not with where the chunk lies in the input."""
        texts = [(p.label, p.start, p.end, p.repeated, p.continued, p.heading) for p in self.texts]
        media = [(p.label, p.media.blob, *([p.piece.caption] if p.piece else [])) for p in self.media]
        return digest_of(self.content, texts, media)

    @property
    def weight(self) -> float:
        return self.tally.text_tokens + self.tally.media

    def searched_texts(self, text: bytes, load: Callable[[str], bytes]) -> Iterator[SearchedText]:
        for part in self.texts:
            yield SearchedText(part.label, text, part.start, part.end, part.line, part.landmarks)
        for media in self.media:
            if media.text_blob:
                own = load(media.text_blob)
                yield SearchedText(media.label, own, 0, len(own), 1, media.landmarks)

    def split(self, text: bytes, pieces: int, overlap_ratio: float) -> list["Chunk"]:
        """About `pieces` chunks of even weight, or just this one if it cannot be split."""
        units = [unit for part in self.parts for unit in _units(part, text, 8 * pieces)]
        share = sum(weight.text_tokens + weight.media for _, weight in units) / pieces
        groups: list[list[tuple[TextPart | MediaPart, Tally]]] = [[]]
        filled = 0.0
        for part, tally in units:
            weight = tally.text_tokens + tally.media
            if groups[-1] and filled + weight / 2 > share * len(groups):
                groups.append([])
            groups[-1].append((part, tally))
            filled += weight
        return [self._piece([part for part, _ in group], text, overlap_ratio) for group in groups]

    def _piece(self, units: list[TextPart | MediaPart], text: bytes, overlap_ratio: float) -> "Chunk":
        parts: list[TextPart | MediaPart] = []
        for unit in units:
            last = parts[-1] if parts else None
            if (
                isinstance(unit, TextPart)
                and isinstance(last, TextPart)
                and (last.label, last.landmarks) == (unit.label, unit.landmarks)
                and last.line <= unit.line <= last.last_line + 1
            ):
                parts[-1] = replace(last, end=unit.end, last_line=unit.last_line)
            else:
                parts.append(unit)
        if isinstance(first := parts[0], TextPart) and overlap_ratio:
            whole = next(part for part in self.texts if part.start <= first.start < part.end)
            reach = max(first.start - int(overlap_ratio * (first.end - first.start)) - 80, whole.start)
            if (start := break_before(text, whole.start, reach, first.start)) > max(whole.start, reach - 400):
                line = first.line - text.count(b"\n", start, first.start)
                parts[0] = replace(first, start=start, line=line, repeated=first.start - start)
        tally = Tally(media=sum(part.media.tokens for part in parts if isinstance(part, MediaPart)))
        for part in parts:
            tally = tally.plus(Tally.of(text[part.start : part.end])) if isinstance(part, TextPart) else tally
        return replace(self, parts=tuple(parts), tally=tally)


def _last_line(first: int, text: bytes, start: int, end: int) -> int:
    return first + text.count(b"\n", start, max(end - 1, start))


def _units(part: TextPart | MediaPart, text: bytes, count: int) -> list[tuple[TextPart | MediaPart, Tally]]:
    if isinstance(part, MediaPart):
        return [(part, Tally(media=part.media.tokens))]
    units: list[tuple[TextPart | MediaPart, Tally]] = []
    size, start, line = max((part.end - part.start) // count, SMALLEST_SPLIT_BYTES), part.start, part.line
    while start < part.end:
        # The repeated lines stay with the text that they lead into.
        fresh = max(start, part.start + part.repeated)
        end = break_before(text, fresh, fresh + size, part.end)
        unit = replace(part, start=start, end=end, line=line, last_line=_last_line(line, text, start, end))
        units.append(
            (replace(unit, continued=True, repeated=0) if start > part.start else unit, Tally.of(text[start:end]))
        )
        start, line = end, line + text.count(b"\n", start, end)
    return units
