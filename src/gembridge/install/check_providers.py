"""`doctor`'s check of the providers in config.yaml. It sends no prompt, though an Ollama loads the model."""

from collections.abc import AsyncIterator

from gembridge.errors import GembridgeError
from gembridge.install.finding import Finding
from gembridge.models.destination import ASSUMED_CONTEXT
from gembridge.models.discovery import describe, list_models
from gembridge.models.failures import Failure, short_line
from gembridge.routing.policy import failed_at_server
from gembridge.settings import Settings, read_dotenv
from gembridge.settings.config import provider_of


async def check_providers(settings: Settings, *, offline: bool) -> AsyncIterator[Finding]:
    config = settings.config
    for name, provider in config.providers.items():
        if offline:
            yield Finding("provider", "skip", f"{name} at {provider.base_url}, not contacted")
            continue
        for model_id in [one for one in config.chain if provider_of(one) == name] or [name]:
            try:
                yield await (_model(settings, model_id) if provider_of(model_id) else _unused(settings, name))
            except Failure as failure:
                yield Finding.of("provider", failed_at_server(failure, model_id))
            except GembridgeError as error:
                yield Finding.of("provider", error)
        if name in settings.provider_keys and provider.api_key_env not in read_dotenv(settings.home / ".env"):
            message = f"{provider.api_key_env} is only in this shell's environment, which most clients do not pass on."
            yield Finding("provider", "warn", message, "`gembridge setup` saves it.")
    if settings.keys and all(map(provider_of, config.chain)):
        yield Finding(
            "chain", "warn", "There is a Gemini key, and no Gemini model in `chain`.", "Add one to use the key."
        )


async def _model(settings: Settings, model_id: str) -> Finding:
    found = await describe(settings, model_id)
    if not found.context_tokens:
        message = f"{found.shown} does not tell its context size, so {ASSUMED_CONTEXT:,} tokens are assumed."
        return Finding("provider", "warn", message, f"Set `providers.{found.provider}.context_tokens`.")
    facts = [found.api, f"context {found.context_tokens:,}", f"{found.parallel} at once"]
    facts += ["private"] * settings.config.is_private(found.provider) + ["no images"] * (not found.takes_images)
    return Finding("provider", "ok", f"{found.shown}: {', '.join(facts)}")


async def _unused(settings: Settings, name: str) -> Finding:
    provider = settings.config.providers[name]
    listed = short_line(", ".join((await list_models(settings, name, provider))[:8])) or "no model"
    return Finding("provider", "ok", f"{name} at {provider.base_url} is not in `chain`; it has {listed}")
