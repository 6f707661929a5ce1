"""An analysis on its way to a shared gateway: the question, then each document as it was read and screened here.

Each record is a line of JSON followed by `size` bytes. Only labels travel, never a local path. These functions block.
"""

import codecs
import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import PurePosixPath
from typing import Annotated, Any, BinaryIO, Literal, TypeAlias

from pydantic import Discriminator, Field, Tag, TypeAdapter, ValidationError

from gembridge.analysis.earlier import Earlier
from gembridge.corpus.documents import Corpus, content_of
from gembridge.corpus.texts import Stored, Texts
from gembridge.errors import UsageError
from gembridge.intake.arguments import AnalysisArguments, InvestigationArguments, Name
from gembridge.screening import Screener
from gembridge.screening.credentials import is_credential_file
from gembridge.settings.config import MIB, Count
from gembridge.sources.documents import (
    Document,
    EncodingDoubt,
    FileChange,
    Landmark,
    MediaDocument,
    Piece,
    Skipped,
    TextDocument,
)
from gembridge.sources.extract import Extractor, Input
from gembridge.sources.formats.text import PIECE
from gembridge.sources.inputs import NO_FILE, check_total
from gembridge.sources.printable import printable
from gembridge.sources.read import ReadPolicy
from gembridge.sources.screened import TextScreener
from gembridge.sources.unreadable import Unreadable, too_large
from gembridge.sources.workers import IN_THIS_THREAD, Batches, Workers


def _way(given: Any) -> str:
    investigates = "max_tokens" in given if isinstance(given, dict) else isinstance(given, InvestigationArguments)
    return "investigate" if investigates else "analyse"


@dataclass(frozen=True, kw_only=True)
class Header:
    given: Annotated[
        Annotated[AnalysisArguments, Tag("analyse")] | Annotated[InvestigationArguments, Tag("investigate")],
        Discriminator(_way),
    ]
    source: Name
    # Stands for the names of the sources, so that the gateway finds its earlier cuts when their content changes.
    sources_digest: str
    upload_ids: tuple[str, ...] = ()
    named_pdfs: tuple[str, ...] = ()
    # The secrets that were masked in the question.
    redactions: Count = 0
    wait_for_reset: bool = False
    earlier: Earlier | None = None
    # 2 if the question is private, so that a gateway which would ignore that cannot read it.
    format: Literal[1, 2] = 1


@dataclass(frozen=True, kw_only=True)
class _Text:
    kind: Literal["text"] = "text"
    label: str
    size: Count
    landmarks: tuple[Landmark, ...]
    is_table: bool
    redactions: Count
    warnings: tuple[str, ...]
    partly_read: bool = False
    doubt: EncodingDoubt | None = None
    first_line: Annotated[int, Field(ge=1)] = 1
    # For one file's diff, the names of that file.
    diff_of: tuple[str, ...] = ()
    names: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Media:
    kind: Literal["media"] = "media"
    label: str
    size: Count
    # A PDF beyond Google's own limits comes in parts.
    pages_before: Count
    piece: Piece | None = None
    warnings: tuple[str, ...]
    partly_read: bool = False
    names: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class _Skip:
    kind: Literal["skip"] = "skip"
    skipped: Skipped


_Record: TypeAlias = Annotated[_Text | _Media | _Skip, Field(discriminator="kind")]
_RECORD: TypeAdapter[_Record] = TypeAdapter(_Record)
_HEADER = TypeAdapter(Header)
_LONGEST_CAPTION = 300
# A longer text is shared among the workers a window at a time.
_SMALL_TEXT_BYTES = 6 * MIB


@dataclass(frozen=True)
class Bundle:
    """Made of a corpus as it is sent, so that it takes neither memory nor disk."""

    corpus: Corpus
    texts: Texts
    # An upload has none.
    header: Header | None = None

    @property
    def size(self) -> int:
        return sum(len(line) + len(content or ()) for line, content in self._records())

    def pieces(self) -> Iterator[bytes]:
        for line, content in self._records():
            yield line
            if content:
                yield from self.texts.pieces(content.digest)

    def _records(self) -> Iterator[tuple[bytes, Stored | None]]:
        if self.header:
            yield _HEADER.dump_json(self.header) + b"\n", None
        for document in self.corpus.documents:
            yield _RECORD.dump_json(_record(document)) + b"\n", content_of(document)
        for skipped in self.corpus.skipped:
            yield _RECORD.dump_json(_Skip(skipped=skipped)) + b"\n", None


def read_header(file: BinaryIO) -> Header:
    try:
        return _HEADER.validate_json(file.readline())
    except ValidationError:
        raise _damaged() from None


def read_documents(file: BinaryIO, policy: ReadPolicy, workers: Workers) -> Iterator[Document | Skipped]:
    """The gateway does not trust the sender: it screens everything again, and cuts PDFs to its own limits."""
    screener, limits = policy.screener, policy.limits
    extractor = Extractor(limits, screener, policy.max_pdf_pages, workers=workers)
    small = Batches(workers, partial(_small_texts, screener))
    for line in file:
        try:
            record = _RECORD.validate_json(line)
        except ValidationError:
            raise _damaged() from None
        if isinstance(record, _Skip):
            yield from (*small.rest(), record.skipped)
            continue
        check_total(file.tell() + record.size, limits)
        label, content = printable(record.label), _content(file, record.size)
        if screener.enabled and is_credential_file(PurePosixPath(label)):
            deque(content, maxlen=0)
            yield from (*small.rest(), Skipped(label, "credential file", withheld=True))
        elif isinstance(record, _Text):
            if record.size > (most := int(limits.max_file_mb * MIB)):
                raise too_large(record.size, most).about(label)
            if record.size <= _SMALL_TEXT_BYTES:
                yield from small.add((record, label, b"".join(content)), record.size)
            else:
                yield from chain(small.rest(), _text(record, label, content, screener, workers))
        elif record.size > limits.document_bytes:
            raise too_large(record.size, limits.document_bytes, limits.document_setting).about(label)
        else:
            piece = record.piece and _screened_piece(record.piece, screener)
            yield from chain(small.rest(), _media(replace(record, piece=piece), label, b"".join(content), extractor))
    yield from small.rest()


def _small_texts(screener: Screener, texts: list[tuple[_Text, str, bytes]]) -> list[Document | Skipped]:
    return [
        part for record, label, data in texts for part in _text(record, label, iter([data]), screener, IN_THIS_THREAD)
    ]


def _content(file: BinaryIO, size: int) -> Iterator[bytes]:
    while size:
        if not (piece := file.read(min(size, PIECE))):
            raise _damaged()
        size -= len(piece)
        yield piece


def _record(item: Document[Stored]) -> _Record:
    # Only the places inside an archive that came from no file, since the rest are paths on this machine.
    names = tuple(name for name in item.names if name.startswith(f"{NO_FILE}/"))
    if isinstance(item, MediaDocument):
        return _Media(
            label=item.label,
            size=len(item.data),
            pages_before=item.pages[0] - 1 if item.pages else 0,
            piece=item.piece,
            warnings=item.warnings,
            partly_read=item.partly_read,
            names=names,
        )
    return _Text(
        label=item.label,
        size=len(item.text),
        landmarks=item.landmarks,
        is_table=bool(item.header),
        redactions=item.redactions,
        warnings=item.warnings,
        partly_read=item.partly_read,
        doubt=item.doubt,
        first_line=item.first_line,
        diff_of=item.change.names if item.change else (),
        names=names,
    )


def _text(
    record: _Text, label: str, content: Iterator[bytes], screener: Screener, workers: Workers
) -> Iterator[Document | Skipped]:
    again = TextScreener(screener=screener, label=label, origin=label, maybe_table=record.is_table, workers=workers)
    for part in again.streamed(_checked_as_utf8(content)):
        if isinstance(part, Skipped):
            yield part
        elif part.more:
            yield replace(part, landmarks=())
        else:
            yield replace(
                part,
                landmarks=tuple(_screened(mark, label, screener) for mark in record.landmarks),
                redactions=part.redactions + record.redactions,
                warnings=record.warnings,
                partly_read=record.partly_read,
                doubt=record.doubt,
                first_line=record.first_line,
                names=record.names,
                change=FileChange(record.diff_of) if record.diff_of and record.landmarks else None,
            )


def _screened(mark: Landmark, label: str, screener: Screener) -> Landmark:
    name = mark.name if isinstance(mark.name, int) else screener.mask_text(mark.name, label)[0]
    return replace(mark, name=name, header=screener.mask_text(mark.header, label)[0])


def _screened_piece(piece: Piece, screener: Screener) -> Piece:
    return replace(piece, caption=screener.mask_text(printable(piece.caption))[0][:_LONGEST_CAPTION])


def _checked_as_utf8(pieces: Iterator[bytes]) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for piece in pieces:
            decoder.decode(piece)
            yield piece
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise _damaged() from None


def _media(record: _Media, label: str, data: bytes, extractor: Extractor) -> Iterator[Document | Skipped]:
    before = record.pages_before
    try:
        for part in extractor.documents(Input(label, label, lambda: io.BytesIO(data), len(data), "named")):
            if isinstance(part, MediaDocument):
                yield replace(
                    part,
                    pages=part.pages and (part.pages[0] + before, part.pages[1] + before),
                    landmarks=tuple(replace(mark, name=int(mark.name) + before) for mark in part.landmarks),
                    piece=part.piece or record.piece,
                    warnings=record.warnings or part.warnings,
                    partly_read=record.partly_read or part.partly_read,
                    names=record.names,
                )
            elif isinstance(part, TextDocument):
                yield replace(
                    part, landmarks=tuple(replace(mark, name=int(mark.name) + before) for mark in part.landmarks)
                )
            else:
                yield part
    except Unreadable as problem:
        raise problem.about(label) from problem


def _damaged() -> UsageError:
    fix = "Send it with `gembridge ask --server`, using the same version of gembridge on both machines."
    return UsageError("bad_bundle", "The gateway cannot read this request.", fix)
