"""Where a chunk began, in a form that finds the place again after the file is edited."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from gembridge.corpus.texts import Stored, Texts
from gembridge.screening.spans import character_start

_ANCHOR_BYTES = 96
# Bounded, so that a file that is wholly new does not cost a search of all of it for each cut.
_SEARCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Cut:
    label: str
    offset: int = 0
    file_size: int = 0
    # The bytes around it, in hex.
    before: str = ""
    after: str = ""


def cut_at(texts: Texts, label: str, text: Stored, offset: int) -> Cut:
    if not offset:
        return Cut(label)
    start = max(offset - _ANCHOR_BYTES, 0)
    around = texts.read(text.digest, start, offset + _ANCHOR_BYTES)
    return Cut(label, offset, text.size, around[: offset - start].hex(), around[offset - start :].hex())


def relocated(texts: Texts, cuts: Iterable[Cut], text: Stored, check_cancelled: Callable[[], None]) -> Iterator[int]:
    """Where each cut is now. Most have moved as far as the one before, or as far as the file has grown."""
    read, shift = partial(texts.read, text.digest), 0
    for cut in cuts:
        check_cancelled()
        if cut.offset == 0:
            yield 0
            continue
        before, after = bytes.fromhex(cut.before), bytes.fromhex(cut.after)
        guesses = dict.fromkeys((cut.offset + shift, cut.offset + text.size - cut.file_size))
        around = {at: read(at - len(before), at + len(after)) for at in guesses if len(before) <= at < text.size}
        found = next((at for at, there in around.items() if there == before + after), None)
        if found is None and (start := _nearest(read, before + after, cut.offset + shift)) is not None:
            found = start + len(before)
        if found is None:
            half = (at for at, there in around.items() if there.startswith(before) or there[len(before) :] == after)
            if (found := next(half, None)) is not None:
                found += character_start(around[found], len(before)) - len(before)
        if found is not None:
            shift = found - cut.offset
            yield found


def _nearest(read: Callable[[int, int], bytes], anchor: bytes, near: int) -> int | None:
    low = max(near - _SEARCH_BYTES, 0)
    text, middle = read(low, near + _SEARCH_BYTES), max(near - low, 0)
    found = [at for at in (text.find(anchor, middle), text.rfind(anchor, 0, middle + len(anchor))) if at >= 0]
    return min((low + at for at in found), key=lambda at: abs(at - near), default=None)
