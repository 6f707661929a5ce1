"""Ask an Ollama what it runs. Only a loaded model tells its real context, which depends on the machine's memory."""

import re

from gembridge.errors import JsonObject
from gembridge.models.connection import Connection, at, objects_at
from gembridge.models.destination import ASSUMED_CONTEXT, Destination
from gembridge.models.failures import Failure, FailureKind, no_such_model, short_line
from gembridge.models.tokens import token_count

_CLOUD_NAME = re.compile(r"[:-]cloud$", re.IGNORECASE)


async def is_ollama(connection: Connection) -> bool:
    """Other servers imitate some of its routes, but not the list of loaded models."""
    return "models" in await connection.json_if_offered(f"{connection.root}/api/ps")


async def list_models(connection: Connection) -> list[JsonObject]:
    return objects_at(await connection.json(f"{connection.root}/api/tags"), "models")


def cloud_host(name: str, about: JsonObject) -> str | None:
    """Where Ollama would forward this model's requests."""
    if host := about.get("remote_host"):
        return short_line(str(host))
    return "Ollama's cloud" if about.get("remote_model") or _CLOUD_NAME.search(name) else None


def refuse_cloud(connection: Connection, name: str, about: JsonObject) -> None:
    if connection.config.private and (host := cloud_host(name, about)):
        message = f"Ollama forwards this model's requests to {host}, and the provider is marked private."
        raise Failure(FailureKind.FORWARDED, message)


async def show(connection: Connection, name: str) -> JsonObject:
    """It refuses a cloud model on a private provider."""
    try:
        about = await connection.json(f"{connection.root}/api/show", {"model": name})
    except Failure as failure:
        if failure.kind is not FailureKind.NO_MODEL:
            raise
        raise no_such_model([str(one.get("name")) for one in await list_models(connection)]) from None
    refuse_cloud(connection, name, about)
    return about


async def describe(connection: Connection, name: str, load_seconds: float) -> Destination:
    config, about = connection.config, await show(connection, name)
    facts = about.get("model_info")
    lengths = (
        [size for key, size in facts.items() if key.endswith(".context_length")] if isinstance(facts, dict) else []
    )
    trained, host = token_count(at(lengths, 0)), cloud_host(name, about)
    # `context_tokens` is asked for with each request, so it holds.
    context = config.context_tokens or (trained if host else await _loaded_context(connection, name, load_seconds))
    context = context or ASSUMED_CONTEXT
    capabilities = found if isinstance(found := about.get("capabilities"), list) else []
    return Destination(
        provider=connection.name,
        name=name,
        base_url=connection.base_url,
        api="ollama",
        context_tokens=min(context, trained or context),
        parallel=config.parallel or 1,
        takes_images="vision" in capabilities,
        thinks="thinking" in capabilities,
        forwards_to=host,
    )


async def _loaded_context(connection: Connection, name: str, seconds: float) -> int | None:
    # A chat with no messages only loads the model.
    await connection.json(
        f"{connection.root}/api/chat", {"model": name, "messages": [], "stream": False}, seconds=seconds
    )
    loaded = objects_at(await connection.json(f"{connection.root}/api/ps"), "models")
    names = (name.lower(), f"{name.lower()}:latest")
    return next(
        (token_count(one.get("context_length")) for one in loaded if str(one.get("name")).lower() in names), None
    )
