r"""JSON may write any character as `\u0041`, and some encoders do so for `=`, `&` and `+`. That must hide no secret."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable

from gembridge.screening.spans import Span

_ESCAPED_ASCII = re.compile(rb"\\u00([2-7][0-9A-Fa-f])")
_EXTRA_BYTES = 5


def found_behind_escapes(text: bytes, find: Callable[[bytes], Iterable[Span]]) -> list[Span]:
    """The spans in `text` of what `find` sees once it is unescaped."""
    starts = [found.start() - _EXTRA_BYTES * count for count, found in enumerate(_ESCAPED_ASCII.finditer(text))]
    if not starts:
        return []

    def in_text(offset: int) -> int:
        return offset + _EXTRA_BYTES * bisect_left(starts, offset)

    plain = _ESCAPED_ASCII.sub(lambda found: bytes.fromhex(found[1].decode()), text)
    return [(in_text(start), in_text(end)) for start, end in find(plain)]
