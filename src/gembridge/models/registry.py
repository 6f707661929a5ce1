"""The one place that names a provider. The layers above know only its `Profile` and the `Provider` protocol."""

from functools import partial

from gembridge.models.destination import Destination
from gembridge.models.gemini.profile import GEMINI, VERTEX
from gembridge.models.profile import MediaRules, Profile
from gembridge.models.provider import Provider
from gembridge.models.table import ModelTable
from gembridge.settings import Settings
from gembridge.settings.config import Config

# Images go inline, at a cost that differs by model. A PDF goes as its text, and a recording not at all.
_CHAT_MEDIA = MediaRules(
    image_tokens=1024, pdf_page_tokens=560, bytes_per_token={}, most_pdf_pages=1000, most_videos=1, inline_bytes=1 << 40
)


def default_profile() -> Profile:
    return GEMINI


def default_models(config: Config) -> ModelTable:
    """Gemini's models and their limits, under the user's overrides."""
    return ModelTable(config, "gembridge.models.gemini")


def profile_of(destination: Destination | None, *, on_vertex: bool) -> Profile:
    if destination:
        return Profile(media=_CHAT_MEDIA, open=partial(_open, destination))
    return VERTEX if on_vertex else GEMINI


def _open(destination: Destination, settings: Settings) -> Provider:
    from gembridge.models.connection import Connection
    from gembridge.models.ollama.provider import OllamaProvider
    from gembridge.models.openai.provider import OpenAiProvider

    connection = Connection(settings, destination.provider, settings.config.providers[destination.provider])
    return (OllamaProvider if destination.api == "ollama" else OpenAiProvider)(connection, destination)
