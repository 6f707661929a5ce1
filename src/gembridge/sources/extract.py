"""One input becomes documents, by what its bytes say that it is. An archive gives those of its members."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import BinaryIO, TypeVarTuple

from gembridge.screening import Screener
from gembridge.screening.terminal import as_shown
from gembridge.settings.config import MIB, InputLimits
from gembridge.sources.containers import Allowance, Container, Nesting, ended_early, unopened
from gembridge.sources.documents import Document, Skipped, TextDocument, also_named
from gembridge.sources.formats.compression import Unpacked
from gembridge.sources.formats.diffs import LARGEST_BYTES, is_diff
from gembridge.sources.formats.expansion import unpacked_size
from gembridge.sources.formats.html.recognise import is_page
from gembridge.sources.formats.kinds import HEAD_BYTES, FileKind, is_named_as_text, kind_of, padded_text_start
from gembridge.sources.formats.mail.mailbox import is_mail
from gembridge.sources.formats.members import Member, Tar, zip_members
from gembridge.sources.formats.notebooks import is_notebook
from gembridge.sources.formats.parquet import parquet_as_csv
from gembridge.sources.formats.pdf import MAX_PAGES
from gembridge.sources.formats.random_access import random_access
from gembridge.sources.formats.text import PIECE, Attachment, Decoder, Extracted, GivenEncoding
from gembridge.sources.inputs import NO_FILE, QUICK_DOCUMENT_BYTES
from gembridge.sources.inputs import Input as Input
from gembridge.sources.labels import Labels
from gembridge.sources.locate.found import Reach
from gembridge.sources.parse import Parsed, Parser
from gembridge.sources.screened import labelled
from gembridge.sources.unreadable import (
    NOT_TEXT,
    Unreadable,
    already_decoded,
    binary,
    lfs_pointer,
    nested_too_deeply,
    too_large,
    wrong_encoding,
)
from gembridge.sources.workers import IN_THIS_THREAD, Workers

# Unless it unpacks to more than this.
_QUICK_UNPACKED_BYTES = 1 << 20
_DEEPEST_ARCHIVE = 3
_MOST_COMPRESSIONS = 2
_REFUSALS: dict[FileKind, Callable[[], Unreadable]] = {
    "binary": binary,
    "unknown": binary,
    "lfs": lfs_pointer,
}
Ts = TypeVarTuple("Ts")


class Extractor:
    def __init__(
        self,
        limits: InputLimits,
        screener: Screener,
        max_pdf_pages: int,
        encoding: GivenEncoding | None = None,
        workers: Workers = IN_THIS_THREAD,
    ) -> None:
        self._limits = limits
        self._max_file = int(limits.max_file_mb * MIB)
        self._screener = screener
        self._parser = Parser(limits, screener, max_pdf_pages)
        self._encoding = encoding
        self._workers = workers

    def documents(self, item: Input) -> Iterator[Document | Skipped]:
        """Raises `Unreadable` or `OSError`, possibly after the first parts of a long text."""
        if item.documents:
            yield from map(self._settled, item.documents(self._workers))
            return
        nesting = Nesting(item.path or NO_FILE, Allowance(self._limits, item.size), Labels(), item.reach != "walked")
        with item.open() as file:
            yield from self._read(item, file, nesting)

    def _settled(self, document: Document | Skipped) -> Document | Skipped:
        """An upload's bytes are not kept, so an `encoding` can only confirm the one that it was read in."""
        if not (self._encoding and isinstance(document, TextDocument) and (doubt := document.doubt)):
            return document
        if doubt.encoding.removesuffix("-sig") != self._encoding.name:
            raise already_decoded(doubt.encoding, self._encoding.name)
        return replace(document, doubt=replace(doubt, guessed=False) if doubt.undecoded else None)

    def _read(self, item: Input, file: BinaryIO, nesting: Nesting) -> Iterator[Document | Skipped]:
        for parsed in self._content(item, file, nesting):
            if isinstance(parsed, Attachment):
                member = Member(parsed.name, len(parsed.data), partial(iter, [parsed.data]))
                yield from self._members(item, [member], nesting, "walked" if item.reach == "walked" else "matched")
            else:
                yield parsed

    def _content(self, item: Input, file: BinaryIO, nesting: Nesting) -> Iterator[Parsed]:
        self._workers.check_cancelled()
        head = file.read(HEAD_BYTES)
        kind = "image" if item.image_only else kind_of(head, self._encoding.name if self._encoding else None)
        start = 0 if item.image_only else padded_text_start(head, file, self._max_file, self._workers.check_cancelled)
        if kind in _REFUSALS and not start:
            raise binary(NOT_TEXT) if kind == "unknown" and is_named_as_text(item.label) else _REFUSALS[kind]()
        if kind in ("image", "audio", "video") and item.reach == "walked":
            how = (
                "inside another file: save it, and name it"
                if nesting.containers
                else "in a folder: name it by path or glob"
            )
            yield Skipped(item.label, f"{kind} {how} to send it")
            return
        # No further than its size just now is read: a log may be growing.
        size = None if isinstance(file, Unpacked) else max(file.seek(0, io.SEEK_END), len(head))
        if kind == "tar" and not nesting.opens_archives:
            yield unopened(item, nesting)
        elif size and size - start > self._max_file:
            raise too_large(size, self._max_file)
        elif kind == "text" or start:
            yield from self._text(item, file, start, size)
        elif kind == "compressed":
            if nesting.compressions == _MOST_COMPRESSIONS:
                raise nested_too_deeply()
            inside = replace(nesting, compressions=nesting.compressions + 1)
            yield from self._unpacked(item, Unpacked.of(file, partial(self._watch, inside)), inside)
        elif kind == "parquet":
            rows = parquet_as_csv(file, self._max_file, self._workers.check_cancelled)
            yield from self._parser.text_screener(item, self._workers).streamed(rows)
        elif kind in ("zip", "tar"):
            yield from self._archive(item, file, kind, nesting)
        else:
            yield from self._document(item, file, kind, size)

    def _watch(self, nesting: Nesting, size: int, growth: int) -> None:
        self._workers.check_cancelled()
        if size > self._max_file:
            raise too_large(size, self._max_file)
        if nesting.containers and nesting.compressions:
            nesting.allowance.unpack(growth)

    def _unpacked(self, item: Input, content: Unpacked, nesting: Nesting) -> Iterator[Document | Skipped]:
        """Content that ends early is read as far as it goes, and says so."""
        is_said = False
        try:
            for one in self._read(item, content.file, nesting):
                if content.problem and isinstance(one, Skipped) and one.path == item.label and one.reason == "empty":
                    raise content.damage
                if content.problem and not isinstance(one, Skipped) and one.label == item.label and not is_said:
                    loss = labelled(item.label, (f"it is {content.problem}, and was read as far as it goes",))
                    one, is_said = replace(one, warnings=one.warnings + loss, partly_read=True), True
                is_said |= isinstance(one, Skipped) and one.path == item.label and (one.lost or one.withheld)
                yield one
        except Unreadable as error:
            if content.problem and error.code != "file_too_large":
                raise content.damage from error
            raise
        if content.problem and not is_said:
            yield ended_early(item, content.problem)

    def _archive(self, item: Input, packed: BinaryIO, kind: FileKind, nesting: Nesting) -> Iterator[Parsed]:
        # Inside an archive, whatever is unpacked has been counted already.
        with random_access(packed, None if nesting.containers else nesting.allowance.unpack) as file:
            members = Tar(file, self._workers.check_cancelled) if kind == "tar" else zip_members(file)
            if members is None:
                yield from self._document(item, file, kind, file.seek(0, io.SEEK_END))
            elif not nesting.opens_archives:
                yield unopened(item, nesting)
            else:
                yield from self._members(item, members, nesting, "walked")
                if isinstance(members, Tar) and members.problem:
                    yield ended_early(item, members.problem)

    def _members(
        self, item: Input, members: Iterable[Member], nesting: Nesting, reach: Reach
    ) -> Iterator[Document | Skipped]:
        if nesting.containers == _DEEPEST_ARCHIVE:
            raise nested_too_deeply()
        container = Container(item, nesting, self._limits, self._screener)
        # As in a folder, `encoding` yields to a member that tells its own.
        encoding = self._encoding and replace(self._encoding, forced=False)
        reader = Extractor(self._limits, self._screener, self._parser.max_pdf_pages, encoding, self._workers)
        for one in container.choose(members) or [Skipped(item.label, "no files", lost=True)]:
            if isinstance(one, Skipped):
                yield one
                continue
            member = replace(item, label=one.label, size=one.member.size, reach=reach, rule_files=one.rule_files)
            inside = replace(nesting, place=one.place, containers=nesting.containers + 1, compressions=0)
            try:
                content = Unpacked(one.member.pieces, partial(self._watch, inside))
                # A label may have been shortened or numbered.
                yield from map(partial(also_named, one.place), reader._unpacked(member, content, inside))
            except Unreadable as problem:
                if nesting.allowance.is_spent:
                    raise
                yield Skipped(one.label, problem.reason, lost=problem.lost)

    def _text(self, item: Input, file: BinaryIO, start: int, end: int | None) -> Iterator[Parsed]:
        size = self._max_file + 1 if end is None else end - start
        self._check_encoding(item, file, start, size)
        file.seek(start)
        decoder = Decoder(file, size, self._encoding)
        rest = iter(decoder)
        pieces = chain([first := next(rest)], rest)
        if is_notebook(first, item.label):
            return self._parsed(item, end, Parser.notebook, lambda: (self._joined(pieces), decoder.doubt))
        # In a folder, a patch is one more file of the project.
        if item.reach != "walked" and size <= LARGEST_BYTES and is_diff(as_shown(first[:HEAD_BYTES]), item.label):
            return self._parsed(item, end, Parser.patch, lambda: (self._joined(pieces), decoder.doubt))
        if is_mail(first, item.label):
            return self._mail(item, file, start, size, pieces)
        # In a folder or a repository, HTML is somebody's source code, and its tags and scripts matter.
        if item.reach != "walked" and not item.in_repository and is_page(first):
            return self._parsed(item, end, Parser.page, lambda: (self._joined(pieces), decoder.doubt))
        screener = self._parser.text_screener(item, self._workers)
        return screener.streamed(pieces, lambda: Extracted(b"", doubt=decoder.doubt))

    def _mail(self, item: Input, file: BinaryIO, start: int, size: int, decoded: Iterator[bytes]) -> Iterator[Parsed]:
        """Each part of a message names its own encoding, so the file is decoded first only if it is UTF-16."""
        head, position = next(decoded), file.tell()
        file.seek(start)
        if is_mail(raw := file.read(min(size, HEAD_BYTES)), item.label):
            rest = iter(lambda: file.read(min(PIECE, start + size - file.tell())), b"")
            return self._parser.mail(item, raw, chain([raw], rest), self._workers)
        file.seek(position)
        return self._parser.mail(item, head, chain([head], decoded), self._workers)

    def _document(self, item: Input, file: BinaryIO, kind: FileKind, size: int | None) -> Iterator[Parsed]:
        file.seek(0)
        pieces = iter(partial(file.read, PIECE), b"")
        return self._parsed(
            item, size, Parser.document, lambda: (kind, file.read(size) if size else self._joined(pieces))
        )

    def _joined(self, pieces: Iterable[bytes]) -> bytes:
        whole = io.BytesIO()
        for piece in pieces:
            whole.write(piece)
            self._check_document(whole.tell())
        return whole.getvalue()

    def _check_document(self, size: int) -> None:
        if size > self._limits.document_bytes:
            raise too_large(size, self._limits.document_bytes, f"{self._limits.document_setting} in config.yaml")

    def _parsed(
        self,
        item: Input,
        size: int | None,
        parse: "Callable[[Parser, Input, *Ts], Iterator[Parsed]]",
        load: Callable[[], tuple[*Ts]],
    ) -> Iterator[Parsed]:
        """What cannot stream. A parser cannot be interrupted, so one that may take long runs in another process."""
        # The size of what is compressed is known only once it has been loaded.
        loaded = load() if size is None else ()
        size = size or sum(len(one) for one in loaded if isinstance(one, bytes))
        self._check_document(size)
        if size <= QUICK_DOCUMENT_BYTES:
            loaded = loaded or load()
        if self._workers is IN_THIS_THREAD or (size <= QUICK_DOCUMENT_BYTES and _is_quick(loaded)):
            yield from parse(self._parser, item, *(loaded or load()))
            return
        with self._workers.memory_for(size):
            parsing = self._workers.submit(
                _all, parse, self._parser, replace(item, open=io.BytesIO), *(loaded or load())
            )
            yield from self._workers.result(parsing)

    def _check_encoding(self, item: Input, file: BinaryIO, start: int, size: int) -> None:
        """ASCII that is misread as UTF-16 or EBCDIC would pass screening, and could be turned back."""
        if not self._encoding or self._encoding.keeps_ascii or not self._screener.enabled:
            return
        file.seek(start)
        in_bytes = self._secrets_in(item, iter(lambda: file.read(min(PIECE, start + size - file.tell())), b""))
        file.seek(start)
        if in_bytes and in_bytes > self._secrets_in(item, Decoder(file, size, self._encoding)):
            raise wrong_encoding(self._encoding.name)

    def _secrets_in(self, item: Input, pieces: Iterable[bytes]) -> int:
        parts = self._parser.text_screener(item, self._workers).streamed(pieces)
        return sum(part.withheld if isinstance(part, Skipped) else part.redactions for part in parts)


def _is_quick(loaded: tuple[object, ...]) -> bool:
    return all(unpacked_size(one) <= _QUICK_UNPACKED_BYTES for one in loaded if isinstance(one, bytes))


def _all(parse: Callable[..., Iterator[Parsed]], *arguments: object) -> list[Parsed]:
    return list(parse(*arguments))


def clean_media(data: bytes, screener: Screener, limits: InputLimits) -> list[Document]:
    """A PDF, image, recording or video as it may leave. A PDF's pages that go as text come last."""
    if kind_of(data[:HEAD_BYTES]) not in ("pdf", "image", "audio", "video"):
        raise binary()
    item = Input("media", "media", lambda: io.BytesIO(data), len(data), "named")
    return [part for part in Extractor(limits, screener, MAX_PAGES).documents(item) if not isinstance(part, Skipped)]
