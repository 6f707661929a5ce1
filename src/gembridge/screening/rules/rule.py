"""A rule, and the passage of text that it looks at."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property

from gembridge.screening.names import Syntax
from gembridge.screening.spans import Header, Span

# Judging a candidate takes some microseconds. Few real files are fuller of them than this.
_SPARE_CANDIDATES, _BYTES_A_CANDIDATE = 2000, 50


class WorkLimit:
    """How many candidates of one text are judged. A rougher test masks the rest, so that crafted text stays fast."""

    def __init__(self, size: int) -> None:
        self._left = _SPARE_CANDIDATES + size // _BYTES_A_CANDIDATE

    def spend(self) -> bool:
        self._left -= 1
        return self._left >= 0


@dataclass(frozen=True)
class Passage:
    text: bytes
    syntax: Syntax
    budget: WorkLimit
    # A rule that gets the whole text adds the headers that it relied on.
    headers: list[Header] = field(default_factory=list)

    @cached_property
    def lower(self) -> bytes:
        """To search in: `re` skips quickly to a pattern's first letters only when it need not ignore their case."""
        return self.text.lower()


@dataclass(frozen=True)
class Rule:
    # An RE2 pattern, in any case. `find` is spared the passages that do not hold it, which are nearly all.
    trigger: bytes
    # It must take linear time: every repeat in its patterns is bounded, or is consumed and never tried again.
    find: Callable[[Passage], Iterable[Span]]
    # Its secrets can run on for any number of lines, so it gets the whole text.
    whole: bool = False


@cache
def compiled(pattern: bytes) -> re.Pattern[bytes]:
    """On first use, since most rules never run."""
    return re.compile(pattern, re.VERBOSE)


def matching(trigger: bytes, pattern: bytes, is_secret: Callable[[bytes], object]) -> Rule:
    """The last group that `pattern` matches in the lowered text is a candidate."""

    def find(passage: Passage) -> Iterator[Span]:
        for found in compiled(pattern).finditer(passage.lower):
            start, end = found.span(found.lastindex or 0)
            if is_secret(passage.text[start:end]):
                yield start, end

    return Rule(trigger, find)
