"""An image, a PDF or a recording, as a job carries it."""

from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Literal, TypeVar

from gembridge.models.messages import Media
from gembridge.models.profile import MediaRules
from gembridge.models.registry import default_profile
from gembridge.sources.documents import Landmark, MediaDocument, Piece

C = TypeVar("C", bound=Sized)


@dataclass(frozen=True, kw_only=True)
class MediaPart:
    kind: Literal["media"] = "media"
    label: str
    origin: str
    media: Media
    # False while `media.tokens` is only a guess from the file's size.
    measured: bool
    pages: tuple[int, int] | None = None
    # A PDF's own text, for checking quotes.
    text_blob: str | None = None
    landmarks: tuple[Landmark, ...] = ()
    checkable: bool = False
    piece: Piece | None = None


def media_tokens(document: MediaDocument[C], rules: MediaRules) -> int:
    """For a recording, a guess from its size."""
    if document.pages:
        return (document.pages[1] - document.pages[0] + 1) * rules.pdf_page_tokens
    if density := rules.bytes_per_token.get(document.mime_type.partition("/")[0]):
        return len(document.data) // rules.bytes_per_token.get(document.mime_type, density) + 1
    return rules.image_tokens


def store_media(
    store_blob: Callable[[C], str], document: MediaDocument[C], rules: MediaRules | None = None, *, guess_limit: int = 1
) -> MediaPart:
    """`store_blob` gives a digest. `guess_limit` caps the tokens guessed for a recording, which are counted later."""
    rules = rules or default_profile().media
    family = document.mime_type.partition("/")[0]
    tokens = media_tokens(document, rules)
    tokens = min(tokens, guess_limit) if family in rules.bytes_per_token else tokens
    blob = store_blob(document.data)
    return MediaPart(
        label=document.label,
        origin=document.origin,
        media=Media(blob=blob, mime_type=document.mime_type, size=len(document.data), tokens=tokens),
        measured=family not in rules.bytes_per_token,
        pages=document.pages,
        text_blob=store_blob(document.text) if document.text else None,
        landmarks=document.landmarks,
        checkable=bool(document.text) and not document.scanned_pages,
        piece=document.piece,
    )
