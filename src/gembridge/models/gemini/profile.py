"""Gemini's tariffs and limits."""

from dataclasses import replace

from gembridge.models.profile import MediaRules, Profile
from gembridge.models.provider import Provider
from gembridge.settings import Settings

IMAGE_TOKENS = 1089
PDF_PAGE_TOKENS = 560


def _open(settings: Settings) -> Provider:
    from gembridge.models.gemini.provider import GeminiProvider

    return GeminiProvider(settings)


def _open_vertex(settings: Settings) -> Provider:
    from gembridge.models.gemini.vertex import VertexProvider

    return VertexProvider(settings)


GEMINI = Profile(
    media=MediaRules(
        image_tokens=IMAGE_TOKENS,
        pdf_page_tokens=PDF_PAGE_TOKENS,
        # Audio is 32 tokens a second, at 128 kbit/s or at a CD's rate. Video is 100 a second, at 2 Mbit/s.
        bytes_per_token={"audio": 500, "audio/wav": 5500, "audio/flac": 3000, "video": 2500},
        most_pdf_pages=1000,
        most_videos=10,
        # Base64 adds a third, and some of Google's pages still give 20 MB as the limit of a request.
        inline_bytes=14 << 20,
    ),
    open=_open,
)
VERTEX = replace(GEMINI, media=replace(GEMINI.media, uploads=False), open=_open_vertex)
