"""What is left of a corpus for a provider that takes no uploads."""

from collections.abc import Iterator
from dataclasses import replace

from gembridge.analysis.unsupported_media import media_not_supported
from gembridge.corpus.documents import Corpus
from gembridge.corpus.texts import Stored, Texts
from gembridge.models.profile import MediaRules
from gembridge.settings.config import MIB
from gembridge.sources.documents import Document, MediaDocument, Skipped


def fitting_inline(corpus: Corpus, texts: Texts, rules: MediaRules) -> Corpus:
    """A large PDF is split by pages, and what is still too large is listed as skipped. It blocks."""
    documents: list[Document[Stored]] = []
    skipped: list[Skipped] = []
    for document in corpus.documents:
        for one in _split(document, texts, rules) if isinstance(document, MediaDocument) else [document]:
            if isinstance(one, MediaDocument) and not rules.takes(one.data.size):
                what = f"page {one.pages[0]}" if one.pages else "it"
                reason = f"{what} is over the {rules.inline_bytes // MIB} MiB of media that Vertex AI takes at once"
                skipped.append(Skipped(one.label, reason, lost=True))
            else:
                documents.append(one)
    if skipped and not documents:
        problem = "; ".join(f"{skip.path}: {skip.reason}" for skip in skipped[:5])
        raise media_not_supported(problem, "Cut or compress it into smaller files. Nothing was sent.")
    return Corpus(tuple(documents), (*corpus.skipped, *skipped))


def _split(pdf: MediaDocument[Stored], texts: Texts, rules: MediaRules) -> Iterator[MediaDocument[Stored]]:
    if rules.takes(pdf.data.size) or not pdf.pages or pdf.pages[0] == pdf.pages[1]:
        yield pdf
        return
    from gembridge.sources.formats.pdf import pdf_parts

    before, count = pdf.pages[0] - 1, pdf.pages[1] - pdf.pages[0] + 1
    pieces = -(-pdf.data.size // rules.inline_bytes)
    for part in pdf_parts(texts.read(pdf.data.digest), max_pages=-(-count // pieces)):
        # Each keeps the screened text of the whole, against which quotes are checked.
        run = replace(
            pdf,
            data=texts.put(part.data, is_text=False),
            pages=(before + part.pages[0], before + part.pages[1]),
            scanned_pages=part.scanned_pages,
        )
        yield from _split(run, texts, rules)
