"""Decide where chunks begin: at files, then at lines, and where they began last time if that still fits."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise, takewhile
from operator import attrgetter
from typing import NamedTuple

from gembridge.analysis.whole.remembered_cuts import Cut, relocated
from gembridge.corpus.texts import Stored, Texts
from gembridge.models.profile import MediaRules
from gembridge.models.tokens import Estimator, Tally
from gembridge.screening.spans import break_before, character_start

# New chunks leave this much room, so that a small edit changes one chunk rather than splitting it.
FILL = 0.995
# A last chunk that is less full than this is shared out among the others, if filling them to the brim saves it.
_SCRAP = 0.15
# A file that a chunk could hold is cut only if it is this share of one, and cutting such files saves enough requests.
LEAST_CUT_SHARE = 1 / 16
LEAST_SAVING = 0.025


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
    """A whole document, or a run of a large one's lines. Chunks are made of blocks."""

    document: int
    start: int
    end: int
    line: int
    tally: Tally
    # What a chunk pays to begin here, in the middle of a file: the file's tag and header once more.
    entry: Tally | None
    # A chunk began here in the remembered layout.
    was_cut: bool
    # It stays in the chunk of the block before it.
    joined: bool = False


class _Divisible(NamedTuple):
    """A document that a chunk may begin inside."""

    digest: str
    tag: Tally
    entry: Tally


class Cutter:
    """Works from the tallies that the corpus keeps, and reads a block's text only to end a chunk inside it."""

    def __init__(
        self,
        texts: Texts,
        estimator: Estimator,
        media: MediaRules,
        capacity: int,
        overlap_ratio: float,
        remembered: ChunkLayout,
        *,
        may_cut_files: bool = True,
        check_cancelled: Callable[[], None] = lambda: None,
    ) -> None:
        """Unless `may_cut_files`, a file that a chunk could hold is never cut."""
        self.blocks: list[Block] = []
        wanted = int(max(overlap_ratio * capacity, min(64, capacity / 10))) if overlap_ratio else 0
        self.overlap_tokens = min(remembered.overlap_tokens or wanted, int(0.6 * capacity))
        self.media = media
        self.check_cancelled = check_cancelled
        # The parts of a long PDF must not be packed back into one request, however large a request may be.
        self._most_media_tokens = media.most_pdf_pages * media.pdf_page_tokens
        self._estimator = estimator
        self._texts = texts
        self.capacity = capacity
        # Each cut wastes up to this much, which over many chunks adds up to a request.
        self._run_bytes = min(max(capacity // 256, 16), 8192)
        self._divisible: dict[int, _Divisible] = {}
        self._always_whole = LEAST_CUT_SHARE * capacity if may_cut_files else capacity
        # By document: those that are in several blocks, though a chunk could hold them.
        self._better_whole: dict[int, Tally] = {}
        self._unchanged = {Tally(*tally) for tally in remembered.tallies}
        self._cuts: dict[str, list[Cut]] = defaultdict(list)
        for cut in remembered.cuts:
            self._cuts[cut.label].append(cut)

    def add_whole(self, document: int, label: str, tally: Tally, size: int = 0, *, joined: bool = False) -> None:
        was_cut = label in self._cuts and not joined and any(cut.offset == 0 for cut in self._cuts[label])
        self.blocks.append(Block(document, 0, size, 1, tally, None, was_cut, joined))

    def add_text(self, document: int, label: str, text: Stored, tag: Tally, header: Tally) -> None:
        self.check_cancelled()
        cuts = self._cuts.get(label)
        offsets = sorted(set(relocated(self._texts, cuts, text, self.check_cancelled))) if cuts else []
        if not any(offsets):
            tally = text.tally.plus(tag)
            if (tokens := self._estimator.at_most(tally)) <= self._always_whole:
                self.add_whole(document, label, tally, text.size)
                return
            if tokens <= self.capacity:
                self._better_whole[document] = tally
        entry, waiting = tag.plus(header), deque(offsets)
        self._divisible[document] = _Divisible(text.digest, tag, entry)
        for start, end, line, tally in self._texts.blocks(text.digest):
            block = Block(
                document, start, end, line, tally if start else tally.plus(tag), entry if start else None, False
            )
            while waiting and waiting[0] < end:
                if (offset := waiting.popleft()) > block.start:
                    self.check_cancelled()
                    head = self._texts.read(text.digest, block.start, offset)
                    head_tally = Tally.of(head) if block.start else Tally.of(head).plus(tag)
                    first, block = _halves(block, len(head), head.count(b"\n"), head_tally, entry)
                    self.blocks.append(first)
                block = block._replace(was_cut=True)
            self.blocks.append(block)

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
        total = Tally.total(block.tally for block in blocks)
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

    def _tokens(self, tally: Tally, first: Block) -> int:
        tokens = self._estimator.at_most(tally) + (self.overlap_tokens if first.entry else 0)
        # Scale the media limits to the capacity, so that one number covers all. Half a video makes up for FILL.
        shares = (tally.media / self._most_media_tokens, tally.videos / (self.media.most_videos + 0.5))
        return max(tokens, int(max(shares) * self.capacity))

    def _refit(self, blocks: Sequence[Block], *, last: bool) -> list[Sequence[Block]]:
        tally = self.tally(blocks)
        tokens = self._tokens(tally, blocks[0])
        if tokens <= self.capacity or tally in self._unchanged:
            return [blocks]
        full = self._pack(blocks, FILL * self.capacity)
        if last:
            # The room for edits is not worth a request that holds next to nothing.
            rest = self._tokens(self.tally(full[-1]), full[-1][0])
            is_scrap = rest < min((1 - FILL) * len(full), _SCRAP) * self.capacity
            return min(full, self._pack(blocks, self.capacity), key=len) if is_scrap else full
        # A chunk that has outgrown its place becomes even ones, which both have room for the next edit.
        even = self._pack(blocks, min(1.15 * tokens / len(full), FILL * self.capacity))
        return even if len(even) <= len(full) else full

    def _pack(self, blocks: Sequence[Block], capacity: float) -> list[Sequence[Block]]:
        """Keep files whole unless cutting them saves requests: files of just over half a chunk would double them."""
        whole = self._fill(blocks, capacity, self._better_whole)
        tight = self._fill(blocks, capacity, {}) if self._better_whole else whole
        return tight if len(tight) < (1 - LEAST_SAVING) * len(whole) else whole

    def _fill(self, blocks: Sequence[Block], capacity: float, uncut: Mapping[int, Tally]) -> list[Sequence[Block]]:
        chunks: list[list[Block]] = [[]]
        waiting, total = deque(blocks), Tally()
        while waiting:
            block, chunk = waiting.popleft(), chunks[-1]
            total = total if chunk else block.entry or Tally()
            first, whole = chunk[0] if chunk else block, uncut.get(block.document)
            may_begin = not (block.joined or (block.start and whole))
            needs = total.plus(whole or block.tally)
            if waiting and waiting[0].joined:
                needs = reduce(Tally.plus, (one.tally for one in takewhile(attrgetter("joined"), waiting)), needs)
            if not may_begin or self._tokens(needs, first) <= capacity:
                chunk.append(block)
                total = total.plus(block.tally)
                continue
            halves = None if whole else self._divide(block, total, first, capacity, at_least_one=not chunk)
            if halves:
                chunk.append(halves[0])
                waiting.appendleft(halves[1])
            elif chunk:
                waiting.appendleft(block)
            else:
                chunk.append(block)
                total = total.plus(block.tally)
                continue
            chunks.append([])
        return [*chunks]

    def _divide(
        self, block: Block, total: Tally, first: Block, capacity: float, *, at_least_one: bool
    ) -> tuple[Block, Block] | None:
        """The runs of its lines that still fit a chunk of `total`, and the rest. None if either would be empty."""
        if not (document := self._divisible.get(block.document)):
            return None
        self.check_cancelled()
        text = self._texts.read(document.digest, block.start, block.end)
        longest_line = FILL * self.capacity - self.overlap_tokens - self._estimator.at_most(document.entry)
        size, tally = 0, Tally() if block.start else document.tag
        for start, end in self._runs(text, longest_line):
            more = tally.plus(Tally.of(text[start:end]))
            is_needed = at_least_one and not size
            if end == len(text) or (self._tokens(total.plus(more), first) > capacity and not is_needed):
                break
            size, tally = end, more
        return _halves(block, size, text.count(b"\n", 0, size), tally, document.entry) if size else None

    def _runs(self, text: bytes, longest_line: float) -> Iterator[tuple[int, int]]:
        start, stop = 0, len(text)
        while start < stop:
            reach = start + self._run_bytes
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
            end = break_before(text, start, min(start + 2 * self._run_bytes, stop), stop)
            yield start, end
            start = end


def _halves(block: Block, size: int, line_ends: int, tally: Tally, entry: Tally) -> tuple[Block, Block]:
    """Its first `size` bytes, which have that tally, and the rest."""
    rest = block.tally.minus(tally)
    return (
        block._replace(end=block.start + size, tally=tally),
        Block(block.document, block.start + size, block.end, block.line + line_ends, rest, entry, False),
    )
