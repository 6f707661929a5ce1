"""Unified diffs: the files in one, and which line of its file each of their lines is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gembridge.sources.documents import Landmark, LandmarkKind

# A larger diff is read as plain text, and a larger file is not compared.
LARGEST_BYTES = 16 << 20
_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_BEGINS = re.compile(
    rb"\s*(?:diff |--- |Index: |Only in |commit [0-9a-f]{7}|[0-9a-f]{7,40} |From [0-9a-f]{40}|\S[^\n]* \| +\d+ [-+]*\n)"
)
_HAS_FILE = re.compile(rb"^diff --git |^--- .*\n\+\+\+ .*\n@@ -", re.MULTILINE)
_NAMED = re.compile(r"\.(?:diff|patch)(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)
_ABOUT = re.compile(rb"(?:index|old mode|new|deleted|(?:dis)?similarity|rename|copy|Binary files) ")
_BINARY = re.compile(rb"GIT binary patch|(?:literal|delta) \d+|[A-Za-z][!-~]{5,}$|$")
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_ESCAPES = {b"t": b"\t", b"n": b"\n", b"r": b"\r"}
# Git's `a/` and `b/`, and those of `diff.mnemonicPrefix`.
PREFIX = re.compile(r"^[abciow12]/")


class NotUnified(Exception):
    """As a word diff or a merge's is not."""


@dataclass(frozen=True)
class Section:
    """One file's part of a diff."""

    # As the diff gives them: the file's name, and for a rename or a copy its earlier one.
    names: tuple[str, ...]
    # By index.
    lines: range
    landmarks: tuple[Landmark, ...]


def is_diff(head: bytes, label: str) -> bool:
    return bool((_NAMED.search(label) or _BEGINS.match(head)) and _HAS_FILE.search(head))


def sections_of(lines: Sequence[bytes]) -> Iterator[Section]:
    """The lines have no line ends. Raises `NotUnified`."""
    at = 0
    while at < len(lines):
        start, is_git = at, lines[at].startswith(b"diff --git ")
        if lines[at].startswith((b"diff --cc ", b"diff --combined ")):
            raise NotUnified
        at += is_git or (lines[at].startswith(b"diff ") and _names_at(lines, at + 1))
        while is_git and at < len(lines) and _ABOUT.match(lines[at]):
            at += 1
        if not (is_git or _names_at(lines, at)):
            at += 1
            continue
        at += 2 * _names_at(lines, at)
        names = _names(lines[start:at])
        if at < len(lines) and lines[at].startswith(b"GIT binary patch"):
            while at < len(lines) and _BINARY.match(lines[at]):
                at += 1
        marks, at = _landmarks(lines, start, at)
        yield Section(names, range(start, at), marks)


def landmarks_of(lines: Sequence[bytes], header: int) -> tuple[Landmark, ...]:
    """For one file's diff, whose first hunk follows `header` lines."""
    return _landmarks(lines, 0, header)[0]


def _landmarks(lines: Sequence[bytes], start: int, at: int) -> tuple[tuple[Landmark, ...], int]:
    """And where the hunks that begin at `at` end."""
    marks: list[Landmark] = []

    def mark(kind: LandmarkKind, number: int) -> None:
        line = at - start + 1
        if not (marks and marks[-1].kind == kind != "hunk"):
            marks.append(Landmark(line, kind, number) if marks else Landmark(1, kind, number))

    while at < len(lines) and (hunk := _HUNK.match(lines[at])):
        old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
        mark("hunk", max(new, 1))
        at += 1
        while at < len(lines) and (old_left > 0 or new_left > 0 or lines[at].startswith(b"\\")):
            # A mailer or an editor may have trimmed the blank that marks a line of context.
            sign = lines[at][:1] or b" "
            if sign not in b"+- \\":
                raise NotUnified
            if sign == b"\\":
                mark("hunk", max(new - 1, 1))
            else:
                mark(*(("removed", old) if sign == b"-" else ("line", new)))
                old, old_left = (old, old_left) if sign == b"+" else (old + 1, old_left - 1)
                new, new_left = (new, new_left) if sign == b"-" else (new + 1, new_left - 1)
            at += 1
    # Hunks that were edited by hand, so that their counts are wrong, would leave lines outside their file.
    after = lines[at].rstrip() if at < len(lines) and not _names_at(lines, at) else b""
    if after.startswith((b"+", b"-", b"@@")) and after not in (b"--", b"---"):
        raise NotUnified
    return tuple(marks) or (Landmark(1, "hunk", 1),), at


def _names_at(lines: Sequence[bytes], at: int) -> bool:
    return at + 1 < len(lines) and lines[at].startswith(b"--- ") and lines[at + 1].startswith(b"+++ ")


def _names(header: Sequence[bytes]) -> tuple[str, ...]:
    def after(*words: bytes) -> list[str]:
        return [unquoted(line[len(word) :]) for word in words for line in header if line.startswith(word)]

    if names := after(b"rename to ", b"copy to ", b"rename from ", b"copy from "):
        return tuple(names)
    if not (names := [name for name in after(b"+++ ", b"--- ") if name != "/dev/null"]):
        # The same name twice, which may hold blanks.
        both = header[0].removeprefix(b"diff --git ").rstrip(b" ")
        names = [unquoted(both[len(both) // 2 + 1 :])]
    has_prefixes = all(map(PREFIX.match, names)) and len(set(names)) == len(names)
    return tuple(dict.fromkeys(name[2:] if has_prefixes else name for name in names))


def unquoted(written: bytes) -> str:
    """Without the time that may follow it."""
    name = written.partition(b"\t")[0].rstrip(b" ")
    if name.startswith(b'"') and name.endswith(b'"'):
        name = _ESCAPE.sub(lambda one: bytes([int(one[1], 8)]) if one[1] else _ESCAPES.get(one[2], one[2]), name[1:-1])
    return name.decode(errors="replace")
