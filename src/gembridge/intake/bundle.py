"""An analysis on its way to a shared gateway: the question, then each document as it was read and screened here.

Each record is a line of JSON followed by `size` bytes. Only labels travel, never a local path. These functions block.
"""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Annotated, BinaryIO, Literal, TypeAlias

from pydantic import Field, TypeAdapter, ValidationError

from gembridge.errors import UsageError
from gembridge.intake.arguments import AnalysisArguments, Name
from gembridge.screening.credentials import is_credential_file, is_private_key
from gembridge.settings.config import Count
from gembridge.sources.documents import Document, EncodingDoubt, Landmark, MediaDocument, Skipped, TextDocument
from gembridge.sources.extract import Extractor, Input
from gembridge.sources.formats.text import Extracted
from gembridge.sources.locate.roots import printable
from gembridge.sources.read import ReadPolicy, check_total
from gembridge.sources.screened import TextScreener
from gembridge.sources.unreadable import Unreadable


@dataclass(frozen=True, kw_only=True)
class Header:
    given: AnalysisArguments
    source: Name
    # Stands for the names of the sources, so that the gateway finds its earlier cuts when their content changes.
    sources_digest: str
    upload_ids: tuple[str, ...] = ()
    # The secrets that were masked in the question.
    redactions: Count = 0
    wait_for_reset: bool = False
    format: Literal[1] = 1


@dataclass
class Contents:
    """What a bundle holds, for the person who is asked to agree to it."""

    labels: dict[str, None] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)
    size: int = 0
    redactions: int = 0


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


@dataclass(frozen=True, kw_only=True)
class _Media:
    kind: Literal["media"] = "media"
    label: str
    size: Count
    # A PDF beyond Google's own limits comes in parts.
    pages_before: Count
    warnings: tuple[str, ...]
    partly_read: bool = False


@dataclass(frozen=True, kw_only=True)
class _Skip:
    kind: Literal["skip"] = "skip"
    skipped: Skipped


_Record: TypeAlias = Annotated[_Text | _Media | _Skip, Field(discriminator="kind")]
_RECORD: TypeAdapter[_Record] = TypeAdapter(_Record)
_HEADER = TypeAdapter(Header)


def write(file: BinaryIO, header: Header, items: Iterable[Document | Skipped]) -> Contents:
    file.write(_HEADER.dump_json(header) + b"\n")
    return write_documents(file, items)


def write_documents(file: BinaryIO, items: Iterable[Document | Skipped]) -> Contents:
    contents = Contents()
    for item in items:
        record, data = _record(item)
        file.write(_RECORD.dump_json(record) + b"\n")
        file.write(data)
        contents.size += len(data)
        if isinstance(item, Skipped):
            contents.skipped.append(item)
        else:
            contents.labels[item.label] = None
            contents.redactions += item.redactions if isinstance(item, TextDocument) else 0
        del item, data
    return contents


def read_header(file: BinaryIO) -> Header:
    try:
        return _HEADER.validate_json(file.readline())
    except ValidationError:
        raise _damaged() from None


def read_documents(file: BinaryIO, policy: ReadPolicy) -> Iterator[Document | Skipped]:
    """The gateway does not trust the sender: it screens everything again, and cuts PDFs to its own limits."""
    extractor = Extractor(policy.limits, policy.screener, policy.max_pdf_pages)
    for line in file:
        try:
            record = _RECORD.validate_json(line)
        except ValidationError:
            raise _damaged() from None
        if isinstance(record, _Skip):
            yield record.skipped
            continue
        check_total(file.tell() + record.size, policy.limits)
        label, data = printable(record.label), file.read(record.size)
        if len(data) < record.size:
            raise _damaged()
        is_secret = is_credential_file(PurePosixPath(label)) or (record.kind == "text" and is_private_key(data))
        if policy.screener.enabled and is_secret:
            yield Skipped(label, "credential file", withheld=True)
        elif isinstance(record, _Text):
            yield _text(record, label, data, policy)
        else:
            yield from _media(record, label, data, extractor)
        del data


def _record(item: Document | Skipped) -> tuple[_Record, bytes]:
    if isinstance(item, Skipped):
        return _Skip(skipped=item), b""
    if isinstance(item, MediaDocument):
        before = item.pages[0] - 1 if item.pages else 0
        media = _Media(
            label=item.label,
            size=len(item.data),
            pages_before=before,
            warnings=item.warnings,
            partly_read=item.partly_read,
        )
        return media, item.data
    record = _Text(
        label=item.label,
        size=len(item.text),
        landmarks=item.landmarks,
        is_table=bool(item.header),
        redactions=item.redactions,
        warnings=item.warnings,
        partly_read=item.partly_read,
        doubt=item.doubt,
    )
    return record, item.text


def _text(record: _Text, label: str, data: bytes, policy: ReadPolicy) -> TextDocument:
    if not data.isascii():
        try:
            data.decode()
        except UnicodeDecodeError:
            raise _damaged() from None
    masked, found = policy.screener.mask(data, label)
    screener = TextScreener(screener=policy.screener, label=label, origin=label, maybe_table=record.is_table)
    document = screener.document(Extracted(masked, record.landmarks, doubt=record.doubt), found)
    redactions = document.redactions + record.redactions
    return replace(document, redactions=redactions, warnings=record.warnings, partly_read=record.partly_read)


def _media(record: _Media, label: str, data: bytes, extractor: Extractor) -> Iterator[Document | Skipped]:
    before = record.pages_before
    try:
        for part in extractor.documents(Input(label, label, lambda: io.BytesIO(data), len(data), "named")):
            if isinstance(part, MediaDocument):
                yield replace(
                    part,
                    pages=part.pages and (part.pages[0] + before, part.pages[1] + before),
                    landmarks=tuple(replace(mark, name=int(mark.name) + before) for mark in part.landmarks),
                    warnings=record.warnings or part.warnings,
                    partly_read=record.partly_read or part.partly_read,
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
