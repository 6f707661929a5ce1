"""Find each quote in the source ourselves. That proves the quote exists, not that the claim follows from it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from gembridge.analysis.answer import Citation
from gembridge.analysis.chunks import Chunk
from gembridge.sources.documents import Landmark

# Between words any white space matches; between Chinese or Japanese characters a line may wrap or not.
_SPACE = rb"(?:\s|\xc2\xa0|\xe2\x80[\x80-\x8a\xaf]|\xe3\x80\x80)"
_UNSPACED = "\u3001-\u9fff\uff00-\uffef"
_PIECES = re.compile(f"[{_UNSPACED}]|[^\\s{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match


@dataclass(frozen=True)
class _Passage:
    label: str
    text: bytes
    start: int
    end: int
    line: int
    landmarks: tuple[Landmark, ...]


class Evidence:
    """The quotes of one job. Its methods block; call them in a thread."""

    def __init__(self, chunks: Sequence[Chunk], load: Callable[[str], bytes]) -> None:
        self._chunks = chunks
        self._load = load
        self._found: dict[str, dict[str, Citation]] = {}
        self._labels = {part.label for chunk in chunks for part in chunk.parts}
        self._opaque = {part.label for chunk in chunks for part in chunk.media if not part.checkable}

    def check_in(self, chunk: Chunk, text: bytes, claimed: Sequence[Citation]) -> tuple[Citation, ...]:
        """Look in the chunk that the model read, so that a line that occurs twice is placed where it saw it."""
        passages = list(self._passages(chunk, text)) if claimed else []
        for citation in claimed:
            self._search(citation, sorted(passages, key=lambda passage: passage.label != citation.path))
        return tuple(map(self._verdict, claimed))

    def check_anywhere(self, claimed: Sequence[Citation]) -> tuple[Citation, ...]:
        """In the file that each names first, since the same line may be in many."""
        for chunk in self._chunks:
            labels = {part.label for part in chunk.parts}
            if here := [cited for cited in claimed if cited.path in labels and cited.path not in self._places(cited)]:
                passages = list(self._passages(chunk, self._load(chunk.blob)))
                for cited in here:
                    self._search(cited, [passage for passage in passages if passage.label == cited.path])
        missing = [citation for citation in claimed if not self._places(citation)]
        for chunk in self._chunks:
            if not missing:
                break
            passages = list(self._passages(chunk, self._load(chunk.blob)))
            missing = [citation for citation in missing if not self._search(citation, passages)]
        return tuple(map(self._verdict, claimed))

    def _places(self, claimed: Citation) -> dict[str, Citation]:
        return self._found.get(_squeezed(claimed.quote), {})

    def _passages(self, chunk: Chunk, text: bytes) -> Iterator[_Passage]:
        for part in chunk.texts:
            yield _Passage(part.label, text, part.start, part.end, part.line, part.landmarks)
        for media in chunk.media:
            if media.text_blob:
                own = self._load(media.text_blob)
                yield _Passage(media.label, own, 0, len(own), 1, media.landmarks)

    def _search(self, claimed: Citation, passages: Sequence[_Passage]) -> bool:
        pieces = _PIECES.findall(claimed.quote)
        if not pieces:
            return False
        exact, longest = claimed.quote.encode(), max(pieces, key=len).encode()
        for passage in passages:
            at = passage.text.find(exact, passage.start, passage.end)
            if at < 0 and passage.text.find(longest, passage.start, passage.end) >= 0:
                loose = _loosely(pieces).search(passage.text, passage.start, passage.end)
                at = loose.start() if loose else -1
            if at >= 0:
                places = self._found.setdefault(_squeezed(claimed.quote), {})
                found = _cite(passage, at, claimed.quote)
                # Chunks finish in any order, and the earliest place should win every time.
                places[passage.label] = min(places.get(passage.label, found), found, key=_order)
                return True
        return False

    def _verdict(self, claimed: Citation) -> Citation:
        if places := self._places(claimed):
            return places.get(claimed.path, places[min(places)]).model_copy(update={"quote": claimed.quote})
        known = claimed.path in self._labels
        if claimed.path in self._opaque or (self._opaque and not known):
            path = claimed.path if known or len(self._opaque) > 1 else min(self._opaque)
            return Citation(path=path, quote=claimed.quote, verified=None, note="cannot be checked: it has no text")
        return Citation(path=claimed.path, quote=claimed.quote, verified=False, note="not found in the source")


def _cite(passage: _Passage, at: int, quote: str) -> Citation:
    line = passage.line + passage.text.count(b"\n", passage.start, at)
    index = bisect_right(passage.landmarks, line, key=lambda landmark: landmark.line)
    place: dict[str, int | str] = {"line": line}
    if index:
        landmark = passage.landmarks[index - 1]
        place = {landmark.kind: str(landmark.name) if landmark.kind == "sheet" else landmark.name}
    return Citation.model_validate({"path": passage.label, "quote": quote, "verified": True, **place})


def _order(citation: Citation) -> int:
    return citation.line or citation.page or citation.slide or 0


def _loosely(pieces: Sequence[str]) -> re.Pattern[bytes]:
    pattern = re.escape(pieces[0].encode())
    for before, piece in pairwise(pieces):
        gap = b"*+" if _IS_UNSPACED(before) or _IS_UNSPACED(piece) else b"++"
        pattern += _SPACE + gap + re.escape(piece.encode())
    return re.compile(pattern)


def _squeezed(quote: str) -> str:
    return " ".join(quote.split())
