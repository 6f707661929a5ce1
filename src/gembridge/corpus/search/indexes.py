"""The index of one text, in a file of its own that is named after the text. Everything here blocks.

It lists the terms of each passage, and a query scans those lists. An inverted index would be shared between corpora,
and with it the statistics that rank. It would also need locks, and would keep the words of a pruned text.
"""

import hashlib
import marshal
import os
import struct
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, pairwise, starmap
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from gembridge.compression import zstd
from gembridge.corpus.passages import Passage
from gembridge.corpus.search.cutting import cut
from gembridge.corpus.search.outlines import VALUES, Entry, outline_of
from gembridge.corpus.search.roles import Role, role_by_content
from gembridge.corpus.search.terms import packed_terms, term
from gembridge.corpus.texts import Texts, no_room

# A word in the name of a definition counts as this many more in its body.
NAME_WEIGHT = 2
# A checksum of the rest; the role that the content tells; and the numbers of passages, definitions and terms.
_HEAD = struct.Struct("=5I")
_ROLES = (None, *Role)
# The last that writes the same bytes for the same values. It is five times as fast as JSON.
_MARSHAL_VERSION = 2


class Indexable(NamedTuple):
    """All that decides an index."""

    digest: str
    size: int
    language: str
    # The line, kind and name of each page, slide, sheet, cell or message.
    landmarks: tuple[tuple[int, str, str], ...]

    @property
    def file_name(self) -> str:
        return f"{self.digest}-{_variant(self.language, self.landmarks)}"


@dataclass(slots=True)
class Row(Entry):
    """A definition, as it is stored: with the lines of its offsets."""

    line: int
    last_line: int


class Index:
    """Its arrays are views of the file's bytes."""

    __slots__ = ("_data", "_definitions", "_terms", "passages", "role")

    def __init__(self, data: bytes) -> None:
        head: tuple[int, ...] = _HEAD.unpack_from(data)
        _, role, self.passages, self._definitions, self._terms = head
        self.role: Role | None = _ROLES[role]
        self._data = data

    @property
    def size(self) -> int:
        return len(self._data)

    def _numbers(self, before: int, count: int) -> memoryview:
        start = _HEAD.size + 4 * before
        return memoryview(self._data)[start : start + 4 * count].cast("I")

    @property
    def ends(self) -> Sequence[int]:
        return self._numbers(0, self.passages)

    @property
    def lines(self) -> Sequence[int]:
        """Each passage's first and last."""
        return self._numbers(self.passages, 2 * self.passages)

    @property
    def term_ends(self) -> Sequence[int]:
        """Where each passage's part of `terms` ends."""
        return self._numbers(3 * self.passages, self.passages)

    @property
    def names(self) -> memoryview:
        """The `name_key` of each definition."""
        return self._numbers(4 * self.passages, self._definitions)

    @property
    def terms(self) -> memoryview:
        return self._numbers(4 * self.passages + self._definitions, self._terms)

    def passage(self, document: int, number: int) -> Passage:
        ends, lines = self.ends, self.lines
        return Passage(document, ends[number - 1] if number else 0, ends[number], *lines[2 * number : 2 * number + 2])

    def outline(self) -> list[Row]:
        if not self._definitions:
            return []
        start = _HEAD.size + 4 * (4 * self.passages + self._definitions + self._terms)
        return list(starmap(Row, marshal.loads(zstd.decompress(self._data[start:]))))


def name_key(name: str, kind: str = "") -> int:
    """Of a qualified name's last part, whatever its case."""
    return term((name if kind == "heading" else name.rpartition(".")[2]).casefold())


@dataclass(frozen=True)
class Indexes:
    folder: str
    texts: Texts

    def load(self, source: Indexable) -> Index | None:
        """None if it is missing, damaged or half written."""
        try:
            with open(f"{self.folder}{os.sep}{source.file_name}", "rb", buffering=0) as file:
                data = file.readall()
        except OSError:
            return None
        is_whole = len(data) >= _HEAD.size and _HEAD.unpack_from(data)[0] == crc32(memoryview(data)[4:])
        return Index(data) if is_whole else None

    def build(self, source: Indexable) -> Index:
        """In place, and without emptying the file first: two processes that meet here write the same bytes."""
        data = _packed(self.texts.read(source.digest), source)
        try:
            with open(f"{self.folder}{os.sep}{source.file_name}", "wb", opener=_private) as file:
                is_longer = os.fstat(file.fileno()).st_size > len(data)
                file.write(data)
                if is_longer:
                    file.truncate()
        except OSError as error:
            raise no_room(f"Cannot write in {self.folder}: {error.strerror}.") from error
        return Index(data)

    def build_all(self, sources: Iterable[Indexable]) -> None:
        for source in sources:
            self.build(source)


def _private(name: str, flags: int) -> int:
    return os.open(name, flags & ~os.O_TRUNC, 0o600)


def _packed(text: bytes, source: Indexable) -> bytes:
    role = role_by_content(text, source.language)
    outline = [] if role is Role.MINIFIED else outline_of(text, source.language)
    if pages := _landmarks(text, source):
        outline = list(_within(pages, [entry for entry in outline if entry.kind != "heading"]))
    ends = cut(text, outline, [page.start for page in pages])
    terms = list(_terms(text, outline, ends))
    spans = [*pairwise([0, *ends]), *((entry.start, entry.end) for entry in outline)]
    line_at = _lines_at(text, {offset for start, end in spans for offset in (start, end - 1)})
    lines = [line_at[offset] for start, end in spans[: len(ends)] for offset in (start, end - 1)]
    rows = [
        (one.name, one.kind, one.signature, one.depth, one.start, one.end, line_at[one.start], line_at[one.end - 1])
        for one in outline
    ]
    keys = [name_key(entry.name, entry.kind) for entry in outline]
    term_ends = list(accumulate(len(packed) // 4 for packed in terms))
    head = (_ROLES.index(role), len(ends), len(rows), term_ends[-1])
    numbers = array("I", [*head, *ends, *lines, *term_ends, *keys])
    body = b"".join([numbers, *terms, zstd.compress(marshal.dumps(rows, _MARSHAL_VERSION), 1) if rows else b""])
    return struct.pack("=I", crc32(body)) + body


def _terms(text: bytes, outline: Sequence[Entry], ends: Sequence[int]) -> Iterator[bytes]:
    """Of each passage. A method is also about its class, and the rest of a long function about that function."""
    around, following = list[Entry](), 0
    for start, end in pairwise([0, *ends]):
        while around and around[-1].end <= start:
            around.pop()
        context, names = around[-1].name if around else "", set()
        while following < len(outline) and (entry := outline[following]).start < end:
            if entry.kind not in VALUES or not entry.depth:
                names.add(entry.name if entry.kind == "heading" else entry.name.rpartition(".")[2])
            if entry.end > end:
                around.append(entry)
            following += 1
        named = packed_terms(" ".join(sorted(names)).encode()) if names else b""
        yield packed_terms(b"%b %b" % (text[start:end], context.encode())) + NAME_WEIGHT * named


def _landmarks(text: bytes, source: Indexable) -> list[Entry]:
    starts, at, line = [], 0, 1
    for wanted, _, _ in source.landmarks:
        while line < wanted and at < len(text):
            at, line = text.find(b"\n", at) + 1 or len(text), line + 1
        starts.append(at)
    return [
        Entry(f"{kind} {name}", kind, f"{kind} {name}", 0, start, end)
        for (_, kind, name), (start, end) in zip(source.landmarks, pairwise([*starts, len(text)]), strict=True)
        if start < end
    ]


def _within(pages: Sequence[Entry], outline: Sequence[Entry]) -> Iterator[Entry]:
    """Each page, and then the definitions on it, as in a notebook's cells."""
    starts = [entry.start for entry in outline]
    for page in pages:
        yield page
        for entry in outline[bisect_left(starts, page.start) : bisect_left(starts, page.end)]:
            yield replace(entry, depth=entry.depth + 1, end=min(entry.end, page.end))


def _lines_at(text: bytes, offsets: Iterable[int]) -> dict[int, int]:
    ordered = sorted(offsets)
    between = (text.count(b"\n", start, end) for start, end in pairwise([0, *ordered]))
    return {offset: line + 1 for offset, line in zip(ordered, accumulate(between), strict=True)}


def _variant(language: str, landmarks: tuple[tuple[int, str, str], ...]) -> str:
    plain = _variant_of_language(language)
    return hashlib.sha256(ascii((plain, landmarks)).encode()).hexdigest()[:16] if landmarks else plain


@cache
def _variant_of_language(language: str) -> str:
    return hashlib.sha256(_code_digest() + language.encode()).hexdigest()[:16]


@cache
def _code_digest() -> bytes:
    """Of the code that builds an index, so that nobody has to remember to raise a number."""
    modules = ("cutting", "indexes", "languages", "outlines", "roles", "terms")
    code = b"".join(Path(__file__).with_name(f"{module}.py").read_bytes() for module in modules)
    # With the machine's byte order.
    return hashlib.sha256(code + struct.pack("=I", 1)).digest()
