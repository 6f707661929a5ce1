"""A PDF goes whole if one request can hold it, and otherwise in even runs of pages."""

import io
import math
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from gembridge.sources.documents import Landmark
from gembridge.sources.formats.text import encode
from gembridge.sources.unreadable import Unreadable, damaged, encrypted

# Google's limits for one PDF.
MAX_BYTES = 50_000_000
MAX_PAGES = 1000
# A scan may carry a little real text: the scanner's name, an envelope's id, a court's page number.
_LONGEST_STAMP = 200
# PDFium may not be called from two threads at once, even for different documents.
PDFIUM = threading.RLock()
# It stamps each copy with the time and a random id. Overwritten, the same pages give the same bytes and are cached.
_STAMPS = re.compile(rb"\(D:[^)]{1,30}(?=\)/Creator\(PDFium)|\[<\w{32}><\w{32}>(?=\]>>\s+startxref)")


@dataclass(frozen=True)
class PdfPart:
    data: bytes = field(repr=False)
    pages: tuple[int, int]
    text: bytes = field(repr=False)
    landmarks: tuple[Landmark, ...]
    scanned_pages: int


@contextmanager
def opened(data: bytes) -> Iterator[Any]:
    import pypdfium2
    from pypdfium2.raw import FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY

    try:
        with PDFIUM:
            pdf = pypdfium2.PdfDocument(data)
        try:
            yield pdf
        finally:
            with PDFIUM:
                pdf.close()
    except pypdfium2.PdfiumError as error:
        locked = error.err_code in (FPDF_ERR_PASSWORD, FPDF_ERR_SECURITY)
        raise (encrypted("PDF") if locked else damaged("PDF")) from error


def page_count(data: bytes) -> int:
    with opened(data) as pdf, PDFIUM:
        return len(pdf)


def pdf_parts(data: bytes, *, max_pages: int) -> Iterator[PdfPart]:
    with opened(data) as pdf:
        with PDFIUM:
            count = len(pdf)
        parts = math.ceil(count / max(1, min(max_pages, MAX_PAGES)))
        for part in range(parts):
            yield from _fitting(pdf, range(count * part // parts, count * (part + 1) // parts), count, data)


def _fitting(pdf: Any, pages: range, count: int, whole: bytes) -> Iterator[PdfPart]:
    data = whole if len(pages) == count else _copy(pdf, pages)
    if len(data) <= MAX_BYTES:
        yield _with_text(pdf, pages, data)
        return
    if len(pages) == 1:
        reason = f"page {pages.start + 1} alone is over Google's limit of {MAX_BYTES // 10**6} MB"
        fix = "Export the PDF with smaller images."
        raise Unreadable("pdf_too_large", reason, fix, bytes=len(data), max_bytes=MAX_BYTES)
    del data
    yield from _fitting(pdf, pages[: len(pages) // 2], count, whole)
    yield from _fitting(pdf, pages[len(pages) // 2 :], count, whole)


def _copy(pdf: Any, pages: range) -> bytes:
    import pypdfium2

    saved = io.BytesIO()
    with PDFIUM, pypdfium2.PdfDocument.new() as part:
        part.import_pages(pdf, list(pages))
        part.save(saved)
    return _STAMPS.sub(lambda stamp: stamp[0][:2] + re.sub(rb"[0-9A-F]", b"1", stamp[0][2:]), saved.getvalue())


def _with_text(pdf: Any, pages: range, data: bytes) -> PdfPart:
    texts = [_page_text(pdf, index) for index in pages]
    landmarks, line = [], 1
    for index, text in zip(pages, texts, strict=True):
        landmarks.append(Landmark(line, "page", index + 1))
        line += text.count(b"\n")
    if all(text.isspace() for text in texts):
        scanned = len(pages)
    else:
        scanned = sum(_is_scan(pdf, index, text) for index, text in zip(pages, texts, strict=True))
    return PdfPart(data, (pages.start + 1, pages.stop), b"".join(texts), tuple(landmarks), scanned)


def _is_scan(pdf: Any, index: int, text: bytes) -> bool:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE, FPDF_PAGEOBJ_TEXT, FPDFPage_GetAnnotCount

    if len(text) > _LONGEST_STAMP:
        return False
    with PDFIUM, closing(pdf[index]) as page:
        marks = [mark for mark in page.get_objects() if mark.type != FPDF_PAGEOBJ_TEXT]
        if text.isspace():
            # A page left blank among pages of text hides no quote, and must not excuse an invented one.
            return bool(marks or FPDFPage_GetAnnotCount(page))
        boxes = (mark.get_bounds() for mark in marks if mark.type == FPDF_PAGEOBJ_IMAGE)
        covered = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
        return bool(2 * covered > page.get_width() * page.get_height())


def _page_text(pdf: Any, index: int) -> bytes:
    with PDFIUM, closing(pdf[index]) as page:
        text = page.get_textpage().get_text_range()
    # PDFium's mark for a hyphen that breaks a word at the end of a line.
    return encode(text.replace("\ufffe", "") + "\n")
