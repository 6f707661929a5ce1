"""What is left of a corpus for a model that takes no PDF or recording, and perhaps no image."""

from gembridge.corpus.documents import Corpus
from gembridge.corpus.private import unnamed
from gembridge.corpus.texts import Stored
from gembridge.errors import UsageError
from gembridge.models.destination import Destination
from gembridge.progress import counted
from gembridge.sources.documents import Document, MediaDocument, Skipped, TextDocument


def taken_by(destination: Destination | None, corpus: Corpus) -> Corpus:
    """A PDF becomes its text, and other media is listed as skipped. It raises if nothing is left."""
    if destination is None:
        return corpus
    documents: list[Document[Stored]] = []
    skipped: dict[Skipped, None] = {}
    for one in corpus.documents:
        if not isinstance(one, MediaDocument) or (one.mime_type.startswith("image/") and destination.takes_images):
            documents.append(one)
        elif one.pages and one.text and one.scanned_pages <= one.pages[1] - one.pages[0]:
            documents.append(_as_text(one, one.text, destination))
        else:
            kind = f"scanned pages {one.pages[0]}-{one.pages[1]}" if one.pages else one.mime_type.partition("/")[0]
            reason = f"{destination.id} cannot take {'images' if kind == 'image' else kind}"
            skipped[Skipped(one.label, reason, lost=True, private=one.private)] = None
    if skipped and not documents:
        raise media_not_supported("; ".join(f"{skip.path}: {skip.reason}" for skip in unnamed(skipped)[:5]))
    return Corpus(tuple(documents), (*corpus.skipped, *skipped))


def media_not_supported(problem: str, fix: str = "") -> UsageError:
    fix = fix or "Name a model that can with `model`, or add one to `chain`. Nothing was sent."
    return UsageError("media_not_supported", f"{problem}.", fix)


def _as_text(pdf: MediaDocument[Stored], text: Stored, destination: Destination) -> TextDocument[Stored]:
    scans = f", and not its {counted(pdf.scanned_pages, 'scanned page')}" if pdf.scanned_pages else ""
    return TextDocument(
        label=pdf.label,
        origin=pdf.origin,
        names=pdf.names,
        private=pdf.private,
        text=text,
        landmarks=pdf.landmarks,
        warnings=(*pdf.warnings, f"{pdf.label}: {destination.id} takes no PDF, so only its text was read{scans}."),
        partly_read=pdf.partly_read or bool(pdf.scanned_pages),
    )
