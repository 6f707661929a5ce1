"""A PDF as it may leave. A page that cannot go as it is keeps its number, and its text goes separately."""

import io
import re
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

from gembridge.screening import Screener
from gembridge.screening.known import secret_values
from gembridge.screening.spans import Span, masked, merged
from gembridge.screening.terminal import as_shown
from gembridge.screening.values import looks_generated
from gembridge.sources.formats.cleaning.pdf_pages import flatten, photograph, read_page
from gembridge.sources.formats.cleaning.pdf_writing import PdfSource
from gembridge.sources.formats.pdf import PDFIUM, opened
from gembridge.sources.formats.text import encode
from gembridge.sources.formats.wording import worded

_LINE_BREAK_IN_A_WORD = re.compile(rb"(?<=[\w+/=-])\r\n(?=([\w+/=-]{4,}+))")
# As long as the line end that it stands for, and unseen by the screening.
_SOFT_HYPHEN = "\N{SOFT HYPHEN}".encode()


@dataclass(frozen=True)
class CleanPdf:
    # None if every page goes as text.
    data: bytes | None = field(repr=False)
    # The screened text of the pages that go as text, by their numbers from 1.
    texts: dict[int, bytes] = field(repr=False)
    redactions: int
    warnings: tuple[str, ...]
    # A page that was replaced by its text had pictures or drawings too.
    losses: tuple[str, ...]


def clean_pdf(data: bytes, screener: Screener, wanted: range | None = None) -> CleanPdf:
    """`wanted` has the indexes of the only pages to keep."""
    with opened(data) as pdf:
        with PDFIUM:
            pdf.init_forms()
            count = len(pdf)
        wanted = wanted or range(count)
        # A secret may begin on the page before, or end on the next.
        seen = range(max(wanted.start - 1, 0), min(wanted.stop + 1, count))
        pages = {index: read_page(pdf, index, flatten(pdf, index)) for index in seen}
        source = PdfSource(_saved(pdf))
        with PDFIUM:
            attachments = pdf.count_attachments()
        fields = (field for page in pages.values() for field in page.annotations.fields)
        texts = {index: as_shown(page.text.encode(errors="replace")) + b"\r\n" for index, page in pages.items()}
        found = _secrets_by_page([*texts.values()], screener.knowing(secret_values(fields) if screener.enabled else ()))
        secrets = {seen[at]: spans for at, spans in found.items() if seen[at] in wanted}
        layered = source.pages_with_hidden_layers()
        hiding = {index for index in wanted if pages[index].hides_content or index in layered}
        pictures = {index: photograph(pdf, index) for index in sorted(hiding - secrets.keys())}
        illustrated = [index for index in secrets if pages[index].has_drawings]
    as_text = sorted({*secrets, *hiding, *(index for index in wanted if pages[index].has_undrawn_fields)})
    warnings = (
        _page_warning(sorted(secrets), "held a secret, and went as masked text"),
        _page_warning(sorted(hiding), "held more than it shows, and only what it shows was sent"),
        _page_warning(
            [index for index in wanted if pages[index].annotations.has_notes], "had notes, which were not sent"
        ),
        worded("{n} attached file{s} {were} not sent", attachments) if attachments else "",
    )
    return CleanPdf(
        data=source.rewritten(wanted, left_out=set(secrets), pictures=pictures) if len(secrets) < len(wanted) else None,
        texts={
            index + 1: encode(masked(texts[index], secrets.get(index, ())).decode(errors="replace"))
            for index in as_text
        },
        redactions=sum(map(len, secrets.values())),
        warnings=tuple(filter(None, warnings)),
        losses=(_page_warning(illustrated, "went without its pictures and drawings"),) if illustrated else (),
    )


def _saved(pdf: Any) -> bytes:
    """PDFium repairs what it reads, and writes only the latest revision."""
    from pypdfium2.raw import FPDF_REMOVE_SECURITY

    saved = io.BytesIO()
    with PDFIUM:
        pdf.save(saved, flags=FPDF_REMOVE_SECURITY)
    return saved.getvalue()


def _secrets_by_page(texts: list[bytes], screener: Screener) -> dict[int, list[Span]]:
    """The pages are screened together, since a key may wrap onto the next line or page."""
    whole = b"".join(texts)
    spans = screener.find(whole).secrets
    unwrapped = _LINE_BREAK_IN_A_WORD.sub(lambda end: _SOFT_HYPHEN if looks_generated(end[1]) else end[0], whole)
    spans += screener.find(unwrapped).secrets if unwrapped != whole else ()
    starts, index = [0, *accumulate(map(len, texts))], 0
    by_page: dict[int, list[Span]] = {}
    for start, end in merged(spans):
        while starts[index + 1] <= start:
            index += 1
        page = index
        while starts[page] < end:
            by_page.setdefault(page, []).append(
                (max(start - starts[page], 0), min(end, starts[page + 1]) - starts[page])
            )
            page += 1
    return by_page


def _page_warning(indexes: list[int], what: str) -> str:
    if len(indexes) < 2:
        return f"page {indexes[0] + 1} {what}" if indexes else ""
    more = f" and {len(indexes) - 10:,} more" if len(indexes) > 10 else ""
    return f"each of pages {', '.join(str(index + 1) for index in indexes[:10])}{more} {what}"
