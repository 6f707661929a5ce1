"""The formats that cannot stream, parsed in memory. This may run in another process."""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

from gembridge.screening import Screener
from gembridge.settings.config import MIB, InputLimits
from gembridge.sources.documents import Document, EncodingDoubt, MediaDocument, Skipped, TextDocument
from gembridge.sources.formats import tables
from gembridge.sources.formats.cleaning.recordings import clean_recording
from gembridge.sources.formats.images import clean_image
from gembridge.sources.formats.kinds import HEAD_BYTES, FileKind, media_type, pdf_start
from gembridge.sources.formats.mail.mailbox import Mailbox
from gembridge.sources.formats.notebooks import read_notebook
from gembridge.sources.formats.pdf import page_count, pdf_parts
from gembridge.sources.formats.text import Attachment, Extracted, Lines
from gembridge.sources.inputs import Input
from gembridge.sources.locate.parts import within
from gembridge.sources.patches import read_patch
from gembridge.sources.screened import TextScreener, labelled
from gembridge.sources.workers import IN_THIS_THREAD, Workers

if TYPE_CHECKING:
    from gembridge.sources.formats.cleaning.pdf import CleanPdf

# The extractor reads each `Attachment` as it does an archive's member.
Parsed: TypeAlias = Document | Skipped | Attachment
_ATTACHMENTS_IN_MEMORY = 8 << 20


@dataclass(frozen=True)
class Parser:
    limits: InputLimits
    screener: Screener
    max_pdf_pages: int

    @property
    def _max_unpacked(self) -> int:
        return int(self.limits.max_unpacked_mb * MIB)

    def text_screener(self, item: Input, workers: Workers = IN_THIS_THREAD) -> TextScreener:
        return TextScreener(
            screener=self.screener.knowing(item.secrets) if item.secrets else self.screener,
            label=item.label,
            origin=item.origin,
            maybe_table=item.reach == "named",
            workers=workers,
        )

    def whole(self, item: Input, extracted: Extracted) -> Iterator[Parsed]:
        return self.text_screener(item).whole(extracted)

    def notebook(self, item: Input, text: bytes, doubt: EncodingDoubt | None) -> Iterator[Parsed]:
        source = Extracted(text, doubt=doubt)
        return self.whole(item, read_notebook(source, self._max_unpacked, include_hidden=self.limits.include_hidden))

    def mail(self, item: Input, head: bytes, pieces: Iterable[bytes], workers: Workers) -> Iterator[Parsed]:
        """A mailbox may be of any size, so this streams, in the caller's process."""
        with tempfile.SpooledTemporaryFile(_ATTACHMENTS_IN_MEMORY) as spool:
            largest, include_hidden = self.limits.document_bytes, self.limits.include_hidden
            box = Mailbox(head, spool, largest=largest, include_hidden=include_hidden)
            text = box.text(pieces, with_pictures=item.reach != "walked" and not box.is_mbox)
            yield from self.text_screener(item, workers).streamed(text, box.ending)
            yield from box.attachments()

    def patch(self, item: Input, text: bytes, doubt: EncodingDoubt | None) -> Iterator[Parsed]:
        return read_patch(Extracted(text, doubt=doubt), self.text_screener(item))

    def page(self, item: Input, text: bytes, doubt: EncodingDoubt | None) -> Iterator[Parsed]:
        from gembridge.sources.formats.html.page import read_page

        return self.whole(item, read_page(Extracted(text, doubt=doubt), include_hidden=self.limits.include_hidden))

    def document(self, item: Input, kind: FileKind, data: bytes) -> Iterator[Parsed]:
        if kind == "pdf":
            return self._pdf(item, data[pdf_start(data) :])
        if kind == "image":
            return clean_image(data, max_unpacked=self._max_unpacked).documents(item.label, item.origin)
        if kind in ("audio", "video"):
            mime_type = media_type(data[:HEAD_BYTES])
            data = clean_recording(data, mime_type)
            return iter([MediaDocument(label=item.label, origin=item.origin, mime_type=mime_type, data=data)])
        return self.whole(item, self._extract(kind, data))

    def _extract(self, kind: FileKind, data: bytes) -> Extracted:
        from gembridge.sources.formats import office
        from gembridge.sources.formats.rtf import read_rtf

        if kind == "zip":
            return office.read_zip(data, self._max_unpacked, include_hidden=self.limits.include_hidden)
        if kind == "ole":
            return office.read_ole(data, self._max_unpacked, include_hidden=self.limits.include_hidden)
        return read_rtf(data, include_hidden=self.limits.include_hidden)

    def _pdf(self, item: Input, data: bytes) -> Iterator[Document]:
        from gembridge.sources.formats.cleaning.pdf import clean_pdf

        screener = self.screener.knowing(item.secrets)
        if not item.pages:
            return self._pages(item, clean_pdf(data, screener), 0, ())
        count = page_count(data)
        return chain.from_iterable(
            self._pages(item, clean_pdf(data, screener, range(part.first - 1, part.last)), part.first - 1, warnings)
            for part, warnings in [within(item.label, part, count) for part in item.pages]
        )

    def _pages(self, item: Input, clean: "CleanPdf", before: int, warnings: tuple[str, ...]) -> Iterator[Document]:
        """`before` is the number of the file's pages that come before these."""
        warnings += labelled(item.label, clean.warnings + clean.losses)
        for part in pdf_parts(clean.data, max_pages=self.max_pdf_pages) if clean.data else ():
            yield MediaDocument(
                label=item.label,
                origin=item.origin,
                mime_type="application/pdf",
                data=part.data,
                pages=(before + part.pages[0], before + part.pages[1]),
                text=part.text,
                landmarks=tuple(replace(mark, name=before + int(mark.name)) for mark in part.landmarks),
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
