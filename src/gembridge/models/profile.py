"""What is known of a provider without loading its libraries, which is slow. A plan needs no more than this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from gembridge.models.provider import Provider
from gembridge.settings import Settings


@dataclass(frozen=True, kw_only=True)
class MediaRules:
    """What media costs in tokens, and how much of it one request may hold."""

    image_tokens: int
    pdf_page_tokens: int
    # A guess for what only the provider can count. By MIME type, or by its first half such as `audio`.
    bytes_per_token: Mapping[str, int]
    most_pdf_pages: int
    most_videos: int
    # Media beyond this is uploaded first.
    inline_bytes: int
    # If not, `inline_bytes` is all that a request can hold.
    uploads: bool = True

    def takes(self, media_bytes: int) -> bool:
        return self.uploads or media_bytes <= self.inline_bytes


@dataclass(frozen=True, kw_only=True, eq=False)
class Profile:
    media: MediaRules
    # Loads the provider's libraries, and so blocks.
    open: Callable[[Settings], Provider]
