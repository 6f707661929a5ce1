"""One input becomes documents, by what its bytes say that it is."""

import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import BinaryIO, TypeVarTuple

from gembridge.screening import Screener
from gembridge.settings.config import MIB, InputLimits
from gembridge.sources.documents import Document, EncodingDoubt, MediaDocument, Skipped, TextDocument
from gembridge.sources.formats import office, tables
from gembridge.sources.formats.archives import gunzip
from gembridge.sources.formats.cleaning.pdf import clean_pdf
from gembridge.sources.formats.cleaning.recordings import clean_recording
from gembridge.sources.formats.html import is_page, read_page
from gembridge.sources.formats.images import clean_image
from gembridge.sources.formats.kinds import HEAD_BYTES, FileKind, kind_of, media_type
from gembridge.sources.formats.pdf import MAX_PAGES, pdf_parts
from gembridge.sources.formats.rtf import read_rtf
from gembridge.sources.formats.text import PIECE, Decoder, Extracted, GivenEncoding, Lines
from gembridge.sources.locate.found import Reach
from gembridge.sources.screened import TextScreener, labelled
from gembridge.sources.unreadable import already_decoded, binary, too_large, wrong_encoding
from gembridge.sources.workers import IN_THIS_THREAD, Workers

# A document up to this size is parsed in less time than another process takes to start.
QUICK_DOCUMENT_BYTES = 1 << 16
Ts = TypeVarTuple("Ts")


@dataclass(frozen=True, slots=True)
class Input:
    label: str
    origin: str
    open: Callable[[], BinaryIO]
    size: int
    reach: Reach
    # The file lies outside the roots, or was given to a vision tool.
    image_only: bool = False
    # The bytes came out of a gzip file.
    packed: bool = False
    secrets: tuple[str, ...] = field(default=(), repr=False)
    # Set for an input that was read earlier, and need not be read again.
    documents: Callable[[], Iterator[Document | Skipped]] | None = None
    # Either of these lets the corpus know the input again: the file that `open` opens, or a digest of its content.
    path: str | None = None
    digest: str | None = None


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
        self._max_unpacked = int(limits.max_unpacked_mb * MIB)
        self._screener = screener
        self._max_pdf_pages = max_pdf_pages
        self._encoding = encoding
        self._workers = workers

    def documents(self, item: Input) -> Iterator[Document | Skipped]:
        """Raises `Unreadable` or `OSError`, possibly after the first parts of a long text."""
        if item.documents:
            yield from map(self._settled, item.documents())
            return
        with item.open() as file:
            yield from self._read(item, file, self._max_file)

    def _settled(self, document: Document | Skipped) -> Document | Skipped:
        """An upload's bytes are not kept, so an `encoding` can only confirm the one that it was read in."""
        if not (self._encoding and isinstance(document, TextDocument) and (doubt := document.doubt)):
            return document
        if doubt.encoding.removesuffix("-sig") != self._encoding.name:
            raise already_decoded(doubt.encoding, self._encoding.name)
        return replace(document, doubt=replace(doubt, guessed=False) if doubt.undecoded else None)

    def _read(self, item: Input, file: BinaryIO, limit: int) -> Iterator[Document | Skipped]:
        self._workers.check_cancelled()
        head = file.read(HEAD_BYTES)
        kind = "image" if item.image_only else kind_of(head, self._encoding.name if self._encoding else None)
        if kind in ("binary", "unknown"):
            raise binary()
        if kind in ("image", "audio", "video") and item.reach == "walked":
            yield Skipped(item.label, f"{kind} in a folder: name it by path or glob to send it")
            return
        # No further than its size just now is read: a log may be growing.
        size = max(file.seek(0, io.SEEK_END), len(head))
        if size > limit:
            raise too_large(size, limit)
        file.seek(0)
        if kind == "gzip":
            if item.packed:
                raise binary("gzip file inside a gzip file")
            with gunzip(file, self._max_file) as unpacked:
                yield from self._read(replace(item, packed=True), unpacked, self._max_file)
        elif kind == "text":
            yield from self._text(item, file, size)
        else:
            yield from self._document(item, size, Extractor._parse, lambda: (kind, file.read(size)))

    def _text(self, item: Input, file: BinaryIO, size: int) -> Iterator[Document | Skipped]:
        self._check_encoding(item, file, size)
        decoder = Decoder(file, size, self._encoding)
        rest = iter(decoder)
        pieces = chain([first := next(rest)], rest)
        # In a folder, HTML is somebody's source code, and its tags and scripts matter.
        if item.reach != "walked" and is_page(first):
            return self._document(item, size, Extractor._page, lambda: (b"".join(pieces), decoder.doubt))
        return self._text_screener(item).streamed(pieces, lambda: Extracted(b"", doubt=decoder.doubt))

    def _document(
        self,
        item: Input,
        size: int,
        parse: "Callable[[Extractor, Input, *Ts], Iterator[Document | Skipped]]",
        load: Callable[[], tuple[*Ts]],
    ) -> Iterator[Document | Skipped]:
        """What cannot stream. A parser cannot be interrupted, so one that may take long runs in another process."""
        if size > self._limits.document_bytes:
            raise too_large(size, self._limits.document_bytes, f"{self._limits.document_setting} in config.yaml")
        if size <= QUICK_DOCUMENT_BYTES or self._workers is IN_THIS_THREAD:
            yield from parse(self, item, *load())
            return
        there = Extractor(self._limits, self._screener, self._max_pdf_pages, self._encoding)
        with self._workers.memory_for(size):
            parsing = self._workers.submit(_all, parse, there, replace(item, open=io.BytesIO), *load())
            yield from self._workers.result(parsing)

    def _page(self, item: Input, text: bytes, doubt: EncodingDoubt | None) -> Iterator[Document | Skipped]:
        return self._text_screener(item).whole(read_page(Extracted(text, doubt=doubt)))

    def _parse(self, item: Input, kind: FileKind, data: bytes) -> Iterator[Document | Skipped]:
        if kind == "pdf":
            return self._pdf(item, data)
        if kind == "image":
            image = clean_image(data, max_unpacked=self._max_unpacked)
            picture = MediaDocument(
                label=item.label,
                origin=item.origin,
                mime_type=image.mime_type,
                data=image.data,
                warnings=labelled(item.label, image.losses),
                partly_read=bool(image.losses),
            )
            return iter([picture])
        if kind in ("audio", "video"):
            mime_type = media_type(data[:HEAD_BYTES])
            data = clean_recording(data, mime_type)
            return iter([MediaDocument(label=item.label, origin=item.origin, mime_type=mime_type, data=data)])
        return self._text_screener(item).whole(self._extract(kind, data))

    def _extract(self, kind: FileKind, data: bytes) -> Extracted:
        if kind == "zip":
            return office.read_zip(data, self._max_unpacked)
        if kind == "ole":
            return office.read_ole(data, self._max_unpacked)
        return read_rtf(data)

    def _check_encoding(self, item: Input, file: BinaryIO, size: int) -> None:
        """ASCII that is misread as UTF-16 or EBCDIC would pass screening, and could be turned back."""
        if not self._encoding or self._encoding.keeps_ascii or not self._screener.enabled:
            return
        in_bytes = self._secrets_in(item, iter(lambda: file.read(min(PIECE, size - file.tell())), b""))
        file.seek(0)
        if in_bytes and in_bytes > self._secrets_in(item, Decoder(file, size, self._encoding)):
            raise wrong_encoding(self._encoding.name)
        file.seek(0)

    def _secrets_in(self, item: Input, pieces: Iterable[bytes]) -> int:
        parts = self._text_screener(item).streamed(pieces)
        return sum(part.withheld if isinstance(part, Skipped) else part.redactions for part in parts)

    def _text_screener(self, item: Input) -> TextScreener:
        return TextScreener(
            screener=self._screener.knowing(item.secrets) if item.secrets else self._screener,
            label=item.label,
            origin=item.origin,
            maybe_table=item.reach == "named",
            workers=self._workers,
        )

    def _pdf(self, item: Input, data: bytes) -> Iterator[Document]:
        clean = clean_pdf(data, self._screener.knowing(item.secrets))
        del data
        warnings = labelled(item.label, clean.warnings + clean.losses)
        for part in pdf_parts(clean.data, max_pages=self._max_pdf_pages) if clean.data else ():
            yield MediaDocument(
                label=item.label,
                origin=item.origin,
                mime_type="application/pdf",
                data=part.data,
                pages=part.pages,
                text=part.text,
                landmarks=part.landmarks,
                scanned_pages=part.scanned_pages,
                warnings=warnings,
            )
        if clean.texts:
            lines = Lines(self._max_unpacked)
            for number, text in clean.texts.items():
                lines.begin("page", number)
                lines.add(text.removesuffix(b"\n"))
            pages = lines.done()
            yield TextDocument(
                label=item.label,
                origin=item.origin,
                text=pages.text,
                landmarks=tuple(tables.with_headers(pages.landmarks, pages.text)),
                redactions=clean.redactions,
                warnings=warnings,
                partly_read=bool(clean.losses),
            )


def _all(parse: Callable[..., Iterator[Document | Skipped]], *arguments: object) -> list[Document | Skipped]:
    return list(parse(*arguments))


def clean_media(data: bytes, screener: Screener, limits: InputLimits) -> list[Document]:
    """A PDF, image, recording or video as it may leave. A PDF's pages that go as text come last."""
    if kind_of(data[:HEAD_BYTES]) not in ("pdf", "image", "audio", "video"):
        raise binary()
    item = Input("media", "media", lambda: io.BytesIO(data), len(data), "named")
    return [part for part in Extractor(limits, screener, MAX_PAGES).documents(item) if not isinstance(part, Skipped)]
