"""Decide where chunks begin: at files, then at lines, and where they began last time if that still fits. No I/O."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from gembridge.models.profile import MediaRules
from gembridge.models.tokens import Estimator, Tally
from gembridge.screening.spans import break_before, character_start

ANCHOR_BYTES = 96
# New chunks leave this much room, so that a small edit changes one chunk rather than splitting it.
FILL = 0.995
# A file that a chunk could hold is cut only if it is this share of one, and cutting such files saves enough requests.
LEAST_CUT_SHARE = 1 / 16
LEAST_SAVING = 0.05


@dataclass(frozen=True)
class Cut:
    """Where a chunk began. Inside a file, the bytes around it find it again after an edit."""

    label: str
    offset: int = 0
    file_size: int = 0
    before: str = ""
    after: str = ""


@dataclass(frozen=True)
class ChunkLayout:
    """What is remembered of an input's chunks."""

    cuts: tuple[Cut, ...] = ()
    tallies: tuple[Tally, ...] = ()
    # The overlap is part of a chunk's text, so it must not drift with the limits.
    overlap_tokens: int | None = None
    # How many chunks were kept when the rest were cut again by measured token counts. 0 before that.
    recut: int = 0

    def beginning(self, chunks: int) -> "ChunkLayout":
        return replace(self, cuts=self.cuts[:chunks], tallies=self.tallies[:chunks])


class Block(NamedTuple):
    """A whole document, or a run of a large one's lines. Chunks are made of whole blocks."""

    document: int
    start: int
    end: int
    line: int
    tally: Tally
    # What a chunk pays to begin here, in the middle of a file: the file's tag and header once more.
    entry: Tally | None
    # A chunk began here in the remembered layout.
    was_cut: bool


class Cutter:
    """Takes each document's text once, and keeps only its blocks."""

    def __init__(
        self,
        estimator: Estimator,
        media: MediaRules,
        capacity: int,
        overlap_ratio: float,
        remembered: ChunkLayout,
        *,
        may_cut_files: bool = True,
    ) -> None:
        """Unless `may_cut_files`, a file that a chunk could hold is never cut."""
        self.blocks: list[Block] = []
        wanted = int(max(overlap_ratio * capacity, min(64, capacity / 10))) if overlap_ratio else 0
        self.overlap_tokens = min(remembered.overlap_tokens or wanted, int(0.6 * capacity))
        self.media = media
        # The parts of a long PDF must not be packed back into one request, however large a request may be.
        self._most_media_tokens = media.most_pdf_pages * media.pdf_page_tokens
        self._estimator = estimator
        self._capacity = capacity
        self._block_bytes = min(max(capacity // 64, 16), 16_384)
        self._may_cut_files = may_cut_files
        self._always_whole = LEAST_CUT_SHARE * capacity if may_cut_files else capacity
        # By document: those that are in several blocks, though a chunk could hold them.
        self._better_whole: dict[int, Tally] = {}
        self._unchanged = {Tally(*tally) for tally in remembered.tallies}
        self._cuts: dict[str, list[Cut]] = defaultdict(list)
        for cut in remembered.cuts:
            self._cuts[cut.label].append(cut)

    def add_whole(self, document: int, label: str, tally: Tally, size: int = 0) -> None:
        was_cut = any(cut.offset == 0 for cut in self._cuts.get(label, ()))
        self.blocks.append(Block(document, 0, size, 1, tally, None, was_cut))

    def add_text(self, document: int, label: str, text: bytes, tag: Tally, header: Tally) -> None:
        offsets = set(_relocate(self._cuts.get(label, ()), text))
        # No text has fewer than a token in twenty bytes, so a huge file need not be counted whole.
        huge = len(text) > 20 * self._capacity
        if offsets - {0} or huge:
            self.blocks += self._blocks_of(document, text, offsets, tag, header, huge=huge)
            return
        # A file this long will most likely be cut into blocks, whose tallies then give its own.
        likely_cut = len(text) > 4 * self._always_whole
        blocks = self._blocks_of(document, text, offsets, tag, header) if likely_cut else []
        if blocks and all(text.endswith(b"\n", 0, block.start) for block in blocks[1:]):
            tally = self.tally(blocks)
        else:
            tally = Tally.of(text).plus(tag)
        if (tokens := self._estimator.at_most(tally)) <= self._always_whole:
            self.add_whole(document, label, tally, len(text))
            return
        if tokens <= self._capacity:
            self._better_whole[document] = tally
        self.blocks += blocks or self._blocks_of(document, text, offsets, tag, header)

    def chunks(self) -> list[Sequence[Block]]:
        blocks = self.blocks
        marks = [0, *(index for index, block in enumerate(blocks) if index and block.was_cut), len(blocks)]
        segments = [blocks[low:high] for low, high in pairwise(marks)]
        if all(self.tally(segment) in self._unchanged for segment in segments):
            return [*segments]
        fresh = self._refit(blocks, last=True)
        if len(fresh) == 1 or len(segments) == 1:
            return fresh
        kept = [chunk for segment in segments for chunk in self._refit(segment, last=segment is segments[-1])]
        # After many edits the old cuts cost more requests than the cache saves.
        return kept if len(kept) <= 2 * len(fresh) + 2 else fresh

    def tally(self, blocks: Sequence[Block]) -> Tally:
        total = Tally._make(map(sum, zip(*(block.tally for block in blocks), strict=True)))
        return total.plus(blocks[0].entry) if blocks[0].entry else total

    def overlap_start(self, text: bytes) -> int:
        """Where the overlap begins in the text just before a cut: whole lines, unless the cut is inside one."""
        # Learned densities are not used. They change, and a changed overlap would miss the cache.
        at_line = text.endswith(b"\n")
        low, high = 0, len(text)
        # The lines from `counted_from` on are known to fit, and are not counted again.
        counted_from, counted = len(text), Tally()
        while low < high:
            middle = (low + high) // 2
            next_line = text.find(b"\n", middle, counted_from) + 1 or counted_from
            lines = Tally.of(text[next_line:counted_from]).plus(counted)
            if Estimator().at_most(Tally.of(text[middle:next_line]).plus(lines)) <= self.overlap_tokens:
                high, counted_from, counted = middle, next_line, lines
            else:
                low = middle + 1
        newline = text.find(b"\n", max(low - 1, 0))
        return newline + 1 if at_line or newline >= 0 else character_start(text, low, step=1)

    def _blocks_of(
        self, document: int, text: bytes, cuts: set[int], tag: Tally, header: Tally, *, huge: bool = False
    ) -> list[Block]:
        blocks, entry, line = [], tag.plus(header), 1
        longest_line = FILL * self._capacity - self.overlap_tokens - self._estimator.at_most(entry)
        # Each cut wastes up to a block, which over many chunks adds up to a request.
        size = self._block_bytes // 2 if huge and self._may_cut_files else self._block_bytes
        for low, high in pairwise(sorted(cuts | {0, len(text)})):
            for start, end in self._runs(text, low, high, size, longest_line):
                run = text[start:end]
                tally = Tally.of(run) if start else Tally.of(run).plus(tag)
                blocks.append(Block(document, start, end, line, tally, entry if start else None, start in cuts))
                line += run.count(b"\n")
        return blocks

    def _tokens(self, tally: Tally, first: Block) -> int:
        tokens = self._estimator.at_most(tally) + (self.overlap_tokens if first.entry else 0)
        # Scale the media limits to the capacity, so that one number covers all. Half a video makes up for FILL.
        shares = (tally.media / self._most_media_tokens, tally.videos / (self.media.most_videos + 0.5))
        return max(tokens, int(max(shares) * self._capacity))

    def _refit(self, blocks: Sequence[Block], *, last: bool) -> list[Sequence[Block]]:
        tally = self.tally(blocks)
        tokens = self._tokens(tally, blocks[0])
        if tokens <= self._capacity or tally in self._unchanged:
            return [blocks]
        full = self._pack(blocks, FILL * self._capacity)
        if last:
            return full
        # A chunk that has outgrown its place becomes even ones, which both have room for the next edit.
        even = self._pack(blocks, min(1.15 * tokens / len(full), FILL * self._capacity))
        return even if len(even) <= len(full) else full

    def _pack(self, blocks: Sequence[Block], capacity: float) -> list[Sequence[Block]]:
        """Keep files whole unless cutting them saves requests: files of just over half a chunk would double them."""
        whole = self._fill(blocks, capacity, self._better_whole)
        tight = self._fill(blocks, capacity, {}) if self._better_whole else whole
        return tight if len(tight) < (1 - LEAST_SAVING) * len(whole) else whole

    def _fill(self, blocks: Sequence[Block], capacity: float, uncut: Mapping[int, Tally]) -> list[Sequence[Block]]:
        starts, total = [0], self.tally(blocks[:1])
        for index, block in enumerate(blocks[1:], 1):
            may_begin = not (block.start and block.document in uncut)
            needs = total.plus(uncut.get(block.document, block.tally))
            if may_begin and self._tokens(needs, blocks[starts[-1]]) > capacity:
                starts.append(index)
                total = self.tally([block])
            else:
                total = total.plus(block.tally)
        return [blocks[low:high] for low, high in pairwise([*starts, len(blocks)])]

    def _runs(self, text: bytes, start: int, stop: int, size: int, longest_line: float) -> Iterator[tuple[int, int]]:
        while start < stop:
            reach = start + size
            end = stop if reach >= stop else text.rfind(b"\n", start, reach) + 1
            if not end:
                end = text.find(b"\n", start, stop) + 1 or stop
                if end - start > 20 * longest_line or self._estimator.at_most(Tally.of(text[start:end])) > longest_line:
                    yield from self._words(text, start, end)
                    start = end
                    continue
            yield start, end
            start = end

    def _words(self, text: bytes, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """Runs of a line that no chunk could hold."""
        while start < stop:
            end = break_before(text, start, min(start + self._block_bytes, stop), stop)
            yield start, end
            start = end


def _relocate(cuts: Iterable[Cut], text: bytes) -> Iterator[int]:
    """Where each cut is now. Most have moved as far as the one before, or as far as the file has grown."""
    shift = 0
    for cut in cuts:
        if cut.offset == 0:
            yield 0
            continue
        before, after = bytes.fromhex(cut.before), bytes.fromhex(cut.after)
        guesses = [at for at in (cut.offset + shift, cut.offset + len(text) - cut.file_size) if 0 < at < len(text)]
        found = next((at for at in guesses if text.endswith(before, 0, at) and text.startswith(after, at)), None)
        if found is None and (start := _nearest(text, before + after, cut.offset + shift)) is not None:
            found = start + len(before)
        if found is None:
            found = next((at for at in guesses if text.endswith(before, 0, at) or text.startswith(after, at)), None)
        if found is not None:
            shift = found - cut.offset
            yield character_start(text, found)


def _nearest(text: bytes, anchor: bytes, near: int) -> int | None:
    # Bounded, so that a file that is wholly new does not cost a search of all of it for each cut.
    low, high = max(near - (1 << 20), 0), near + (1 << 20)
    found = [
        at for at in (text.find(anchor, max(near, 0), high), text.rfind(anchor, low, near + len(anchor))) if at >= 0
    ]
    return min(found, key=lambda at: abs(at - near), default=None)
