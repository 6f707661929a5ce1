"""Turn a corpus's documents into chunks, which point into its texts. It blocks; call it in a thread."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from itertools import groupby
from operator import attrgetter

from gembridge.analysis.media import MediaPart, store_media
from gembridge.analysis.prompts import file_tags
from gembridge.analysis.whole.chunks import Chunk, TextPart
from gembridge.analysis.whole.cutting import Block, ChunkLayout, Cutter
from gembridge.analysis.whole.remembered_cuts import Cut, cut_at
from gembridge.corpus.texts import Span, Stored, Texts
from gembridge.models.profile import MediaRules
from gembridge.models.tokens import Tally
from gembridge.sources.documents import Document, Landmark, MediaDocument, TextDocument
from gembridge.sources.formats.pdf import pdf_parts
from gembridge.store import blobs
from gembridge.store.database import Store


@dataclass(frozen=True)
class Chunker:
    """For one use. Only the text around a cut is read, and that of the files which are cut, for their hashes."""

    texts: Texts
    cutter: Cutter

    def cut(self, documents: Sequence[Document[Stored]]) -> tuple[tuple[Chunk, ...], ChunkLayout]:
        added = [self._add(number, document) for number, document in enumerate(documents)]
        groups = self.cutter.chunks()
        cuts = tuple(self._cut_at(added[blocks[0].document], blocks[0].start) for blocks in groups[1:])
        layout = ChunkLayout(cuts, tuple(map(self.cutter.tally, groups)), self.cutter.overlap_tokens)
        return tuple(map(partial(self._chunk, added), groups, layout.tallies)), layout

    def _add(self, number: int, document: Document[Stored]) -> TextDocument[Stored] | MediaPart:
        tag = Tally.of(file_tags(document.label))
        if isinstance(document, TextDocument):
            header = self._header(document)
            self.cutter.add_text(
                number, _cut_label(document), document.text, tag, Tally.of(header) if header else Tally()
            )
            return document
        part = store_media(attrgetter("digest"), document, self.cutter.media, guess_limit=self.cutter.capacity)
        is_video = part.media.mime_type.startswith("video/")
        tally = tag.plus(Tally(media=part.media.tokens, videos=int(is_video)))
        tally = tally.plus(Tally.of(part.piece.caption)) if part.piece else tally
        self.cutter.add_whole(number, _cut_label(part), tally, joined=bool(part.piece and part.piece.number > 1))
        return part

    def _header(self, document: TextDocument[Stored]) -> str:
        if not (document.header or document.landmarks):
            return ""
        longest = max([document.header, *(mark.header.encode() for mark in document.landmarks)], key=len)
        return longest.decode() if len(longest) < self.cutter.capacity / 4 else ""

    def _chunk(
        self, documents: Sequence[TextDocument[Stored] | MediaPart], blocks: Sequence[Block], tally: Tally
    ) -> Chunk:
        self.cutter.check_cancelled()
        parts, spans, hashes, size = list[TextPart | MediaPart](), [], [], 0
        for number, grouped in groupby(blocks, key=attrgetter("document")):
            document, run = documents[number], list(grouped)
            if isinstance(document, MediaPart):
                parts.append(document)
                continue
            text, overlap = document.text, self._overlap(document.text, run[0].start)
            span = Span(text.digest, run[0].start - len(overlap), run[-1].end)
            line = document.first_line - 1 + run[0].line - overlap.count(b"\n")
            if span.end - span.start == text.size:
                digest, last = text.digest, line - 1 + text.lines
            else:
                # By content, so that an edit elsewhere in the file leaves this chunk's answer in the cache.
                body = self.texts.read(*span)
                digest, last = sha256(body).hexdigest(), line + body.count(b"\n", 0, len(body) - 1)
            part = TextPart(
                label=document.label,
                origin=document.origin,
                start=size,
                end=(size := size + span.end - span.start),
                line=line,
                last_line=last,
                continued=run[0].start > 0 or document.first_line > 1,
                repeated=len(overlap),
                header=self._header(document),
                landmarks=_between(document.landmarks, line, last),
            )
            parts.append(part)
            spans.append(span)
            hashes.append(digest)
            tally = tally.plus(Tally.of(overlap)) if overlap else tally
        content = sha256("".join(hashes).encode()).hexdigest()
        return Chunk(spans=tuple(spans), content=content, parts=tuple(parts), tally=tally)

    def _overlap(self, text: Stored, cut: int) -> bytes:
        if not (cut and self.cutter.overlap_tokens):
            return b""
        before = self.texts.read(text.digest, cut - 8 * self.cutter.overlap_tokens, cut)
        return before[self.cutter.overlap_start(before) :].decode(errors="ignore").encode()

    def _cut_at(self, document: TextDocument[Stored] | MediaPart, offset: int) -> Cut:
        self.cutter.check_cancelled()
        if isinstance(document, MediaPart):
            return Cut(_cut_label(document))
        return cut_at(self.texts, _cut_label(document), document.text, offset)


def split(store: Store, rules: MediaRules, chunk: Chunk, text: bytes, pieces: int, overlap_ratio: float) -> list[Chunk]:
    """Smaller chunks in place of one that no model will take. A PDF that is alone in it is split by pages."""
    part = chunk.parts[0]
    if len(chunk.parts) > 1 or isinstance(part, TextPart) or not part.pages:
        return chunk.split(text, pieces, overlap_ratio)
    before, count = part.pages[0] - 1, part.pages[1] - part.pages[0] + 1
    documents = (
        MediaDocument(
            label=part.label,
            origin=part.origin,
            mime_type=part.media.mime_type,
            data=run.data,
            pages=(before + run.pages[0], before + run.pages[1]),
            text=run.text,
            landmarks=tuple(replace(mark, name=before + int(mark.name)) for mark in run.landmarks),
            scanned_pages=run.scanned_pages,
        )
        for run in pdf_parts(blobs.get(store, part.media.blob), max_pages=-(-count // pieces))
    )
    runs = (store_media(partial(blobs.put, store), document, rules) for document in documents)
    return [replace(chunk, parts=(run,), tally=Tally(media=run.media.tokens)) for run in runs]


def _cut_label(part: TextDocument[Stored] | MediaPart) -> str:
    if isinstance(part, TextDocument):
        # The parts of a narrowed log share a label.
        return f"{part.label}#{part.first_line}" if part.first_line > 1 else part.label
    # The parts of a split PDF share a label.
    return f"{part.label}#{part.pages[0]}" if part.pages else part.label


def _between(landmarks: tuple[Landmark, ...], first: int, last: int) -> tuple[Landmark, ...]:
    if not landmarks:
        return ()
    low, high = (bisect_right(landmarks, line, key=lambda landmark: landmark.line) for line in (first, last))
    return landmarks[max(low - 1, 0) : high]
