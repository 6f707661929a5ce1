"""Screen a text that is too long to hold, a window at a time, with the result of screening it whole."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from gembridge.screening.screener import Screener
from gembridge.screening.spans import break_before, line_end, masked
from gembridge.screening.terminal import as_shown

WINDOW_BYTES = 1 << 20
# How much of its neighbours a window sees, for a secret that is some lines from its name.
MARGIN_BYTES = 1 << 16
# A Kubernetes Secret may be a megabyte long, and says what it is after its values.
_WIDE_MARGIN_BYTES, _NEEDS_WIDE_MARGIN = 1 << 20, b"kind: Secret"
_LETTER = re.compile(rb"[A-Za-z]")


@dataclass(frozen=True, repr=False)
class Window:
    text: bytes
    before: bytes = b""
    after: bytes = b""
    # How much of the end of `text` is the next window's `before`.
    shared: int = 0


@dataclass(frozen=True)
class Screened:
    text: bytes = field(repr=False)
    redactions: int
    # The credential files whose lines the text held.
    withheld: tuple[str, ...]
    # The header of a table or a diff that goes on into the next window, which must be screened with it.
    open_header: bytes = field(repr=False)


def windows(pieces: Iterable[bytes]) -> Iterator[Window]:
    """At least one. Only the last has no `after`."""
    parts = runs_of_lines(pieces, WINDOW_BYTES, 2 * WINDOW_BYTES)
    window = Window(next(parts, b""))
    for following in parts:
        text = window.text
        is_wide = _NEEDS_WIDE_MARGIN in text or _NEEDS_WIDE_MARGIN in following
        margin = _WIDE_MARGIN_BYTES if is_wide else MARGIN_BYTES
        start = max(len(text) - margin, 0)
        before = text[text.rfind(b"\n", max(start - _WIDE_MARGIN_BYTES, 0), start) + 1 or start :]
        after = following[: line_end(following, margin, margin + _WIDE_MARGIN_BYTES)]
        yield replace(window, after=after, shared=len(before))
        window = Window(following, before)
    yield window


def runs_of_lines(pieces: Iterable[bytes], size: int, most: int) -> Iterator[bytes]:
    """The same text in runs of about `size` bytes. Only a line of nearly `most` bytes is broken."""
    held = bytearray()
    for piece in pieces:
        held += piece
        while len(held) > size:
            end = held.find(b"\n", size, most) + 1
            if not end and len(held) <= most:
                break
            end = end or break_before(bytes(held[: most + 1]), 0, most, most + 1)
            yield bytes(memoryview(held)[:end])
            del held[:end]
    if held:
        yield bytes(held)


def screen(screener: Screener, name: str, window: Window, open_header: bytes) -> Screened:
    """`open_header` is what screening the window before gave."""
    # A window's first line must not pass for the header of a table, so it gets a row above it.
    above = open_header or _LETTER.sub(b"x", window.before[: window.before.find(b"\n") + 1])
    unshared = len(window.text) - window.shared
    parts = [above + as_shown(window.before), as_shown(window.text[:unshared]), as_shown(window.text[unshared:])]
    start, shared_from, end = len(parts[0]), len(parts[0]) + len(parts[1]), sum(map(len, parts))
    found = screener.find_in_shown(b"".join([*parts, as_shown(window.after)]), name)
    del parts
    inside = [(first, last) for first, last in found.secrets if last > start and first < end]
    clipped = ((max(first, start) - start, min(last, end) - start) for first, last in inside)
    headers = sorted(header for header in found.headers if header.start < shared_from < header.until)
    return Screened(
        masked(found.text[start:end], clipped),
        sum(first >= start for first, _ in inside),
        found.withheld,
        b"".join(found.text[header.start : min(header.end, shared_from)] for header in headers),
    )
