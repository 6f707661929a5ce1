"""One file's change as a document: a unified diff whose context is the definitions around each edit. It blocks."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

from gembridge.corpus.search.languages import language_of
from gembridge.corpus.search.outlines import outline_of
from gembridge.screening import Screener
from gembridge.screening.spans import MASK
from gembridge.screening.windows import Window, screen
from gembridge.sources.documents import Skipped, TextDocument
from gembridge.sources.formats.diffs import landmarks_of
from gembridge.sources.formats.text import Extracted
from gembridge.sources.git.change import FileDiff, Side, lines_of
from gembridge.sources.git.comparing import Edit
from gembridge.sources.screened import TextScreener

_CONTEXT_LINES = 3
# Of a longer definition, so many lines on either side of an edit are shown.
_MOST_LINES_AROUND = 100
_SHOWN_WHOLE = ("function", "method", "macro")
# A longer class or section is only named.
_SHORT_LINES = 60


class _Definition(NamedTuple):
    lines: range
    kind: str
    name: str


class _Hunk(NamedTuple):
    # Of the new side.
    lines: range
    edits: list[Edit]
    name: str


def document_of(diff: FileDiff, screener: Screener) -> TextDocument:
    """Each side is screened whole, as a file is, so that what marks a secret need not be near the edit."""
    old, new = (_screened(side, screener) for side in (diff.old, diff.new))
    label, header = diff.change.names[0], list(_header(diff))
    hunks = _hunks(diff.edits, len(new), _definitions(new, label) if old else [])
    text = b"".join([*header, *(line for hunk in hunks for line in _written(hunk, old, new))])
    was_masked = sum(side.text.count(MASK) for side in (diff.old, diff.new) if side)
    about = Extracted(text, doubt=next((side.doubt for side in (diff.new, diff.old) if side and side.doubt), None))
    reader = TextScreener(screener=screener, label=label, origin="diff")
    document = reader.document(about, max(text.count(MASK) - was_masked, 0))
    landmarks = landmarks_of(text.removesuffix(b"\n").split(b"\n"), len(header))
    return replace(document, landmarks=landmarks, header=b"", change=diff.change)


def as_committed(path: str, side: Side, screener: Screener) -> Iterator[TextDocument | Skipped]:
    """The whole file, under the path by which consent and `private` judge it."""
    return TextScreener(screener=screener, label=side.label, origin=path).whole(Extracted(side.text, doubt=side.doubt))


def _screened(side: Side | None, screener: Screener) -> list[bytes]:
    if not side:
        return []
    lines = lines_of(screen(screener, side.label, Window(side.text), b"").text)
    # A last line with no line end is left empty if it only ends a secret.
    return lines + [b""] * (len(lines_of(side.text)) - len(lines))


def _header(diff: FileDiff) -> Iterator[bytes]:
    old, new, names = diff.old, diff.new, diff.change.names
    lines = [f"diff --git a/{names[-1]} b/{names[0]}"]
    if not (old and new):
        lines += [f"{how} file mode {side.mode}" for how, side in (("new", new), ("deleted", old)) if side]
    elif old.mode != new.mode:
        lines += [f"old mode {old.mode}", f"new mode {new.mode}"]
    if len(names) > 1:
        lines += [f"rename from {names[1]}", f"rename to {names[0]}"]
    if diff.edits:
        lines += [f"--- a/{old.label}" if old else "--- /dev/null", f"+++ b/{new.label}" if new else "+++ /dev/null"]
    return (f"{line}\n".encode() for line in lines)


def _definitions(lines: Sequence[bytes], label: str) -> list[_Definition]:
    """The outer ones first."""
    starts = [0, *accumulate(map(len, lines))]
    return [
        _Definition(range(bisect_right(starts, one.start) - 1, bisect_right(starts, one.end - 1)), one.kind, one.name)
        for one in outline_of(b"".join(lines), language_of(label))
    ]


def _hunks(edits: Sequence[Edit], count: int, definitions: Sequence[_Definition]) -> list[_Hunk]:
    hunks: list[_Hunk] = []
    waiting, begun = list(reversed(definitions)), list[_Definition]()
    for edit in edits:
        # Lines that were only removed may have ended the definition above them.
        first, end = edit.new.start - (not edit.new), edit.new.stop
        while waiting and waiting[-1].lines.start < end:
            begun.append(waiting.pop())
        begun = [one for one in begun if one.lines.stop > first]
        whole = [one.lines for one in begun if one.kind in _SHOWN_WHOLE or len(one.lines) <= _SHORT_LINES]
        start = max(
            min([edit.new.start - _CONTEXT_LINES, *(one.start for one in whole)]), first - _MOST_LINES_AROUND, 0
        )
        stop = min(max([end + _CONTEXT_LINES, *(one.stop for one in whole)]), end + _MOST_LINES_AROUND, count)
        hunk = _Hunk(range(start, stop), [edit], next((one.name for one in reversed(begun) if first in one.lines), ""))
        while hunks and hunks[-1].lines.stop >= hunk.lines.start:
            last = hunks.pop()
            last.edits.extend(hunk.edits)
            lines = range(min(last.lines.start, hunk.lines.start), max(last.lines.stop, hunk.lines.stop))
            hunk = last._replace(lines=lines)
        hunks.append(hunk)
    return hunks


def _written(hunk: _Hunk, old: Sequence[bytes], new: Sequence[bytes]) -> Iterator[bytes]:
    first, last = hunk.edits[0], hunk.edits[-1]
    before = range(
        hunk.lines.start + first.old.start - first.new.start, hunk.lines.stop + last.old.stop - last.new.stop
    )
    yield f"@@ -{_span(before)} +{_span(hunk.lines)} @@ {hunk.name}".rstrip().encode() + b"\n"
    at_old, at_new = before.start, hunk.lines.start
    for edit in (*hunk.edits, Edit(range(before.stop, before.stop), range(hunk.lines.stop, hunk.lines.stop))):
        for earlier, later in zip(old[at_old : edit.old.start], new[at_new : edit.new.start], strict=True):
            # The edit may have taken away what marked a secret on a line that stays.
            yield _marked(b" ", max(later, earlier, key=lambda line: line.count(MASK)))
        yield from (_marked(b"-", old[index]) for index in edit.old)
        yield from (_marked(b"+", new[index]) for index in edit.new)
        at_old, at_new = edit.old.stop, edit.new.stop


def _marked(sign: bytes, line: bytes) -> bytes:
    return sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _span(lines: range) -> str:
    return f"{lines.start + bool(lines)},{len(lines)}"
