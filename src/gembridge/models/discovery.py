"""Find out which protocol a provider speaks, and what one of its models takes. No input is sent."""

from contextlib import aclosing

from gembridge.models.connection import Connection
from gembridge.models.destination import Destination
from gembridge.models.ollama import discovery as ollama
from gembridge.models.openai import discovery as openai
from gembridge.settings import Settings
from gembridge.settings.config import ProviderConfig


async def describe(settings: Settings, model_id: str) -> Destination:
    """Raises a `Failure`. On an Ollama, this loads the model."""
    provider, _, name = model_id.partition("/")
    async with aclosing(Connection(settings, provider, settings.config.providers[provider])) as connection:
        # By its name alone first, since an Ollama may be hidden behind another server.
        ollama.refuse_cloud(connection, name, {})
        if await _is_ollama(connection):
            return await ollama.describe(connection, name, settings.config.silence_timeout_seconds)
        return await openai.describe(connection, name)


async def list_models(settings: Settings, provider: str, config: ProviderConfig) -> list[str]:
    """The names of those that the server runs itself. Raises a `Failure`."""
    async with aclosing(Connection(settings, provider, config)) as connection:
        if not await _is_ollama(connection):
            return [str(one.get("id")) for one in await openai.list_models(connection)]
        listed = {str(one.get("name")): one for one in await ollama.list_models(connection)}
        return [name for name, about in listed.items() if not ollama.cloud_host(name, about)]


async def _is_ollama(connection: Connection) -> bool:
    """Even under `api: openai`, since that route of an Ollama loses text."""
    return connection.config.api == "ollama" or await ollama.is_ollama(connection)
