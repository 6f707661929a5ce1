"""Ask a server what it runs. The OpenAI protocol gives no context size, so each server has a place of its own."""

from gembridge.errors import JsonObject
from gembridge.models.connection import Connection, at, objects_at
from gembridge.models.destination import Destination
from gembridge.models.failures import Failure, FailureKind, no_such_model
from gembridge.models.tokens import token_count

# For servers that queue what they cannot run. llama.cpp's and LM Studio's slots may share one context, so get one.
_PARALLEL_WHERE_QUEUED = 4


async def list_models(connection: Connection) -> list[JsonObject]:
    try:
        return objects_at(await connection.json(f"{connection.base_url}/models"), "data")
    except Failure as failure:
        if failure.kind is not FailureKind.NO_MODEL:
            raise
        if connection.config.context_tokens:
            return []
        message = f"{connection.base_url}/models is not found. Most servers' base_url ends in /v1."
        raise Failure(FailureKind.UNREACHABLE, message, failure.http_status) from None


async def describe(connection: Connection, name: str) -> Destination:
    config, entry = connection.config, _entry(connection, await list_models(connection), name)
    if config.private and entry.get("owned_by") == "library":
        message = "It is an Ollama whose own routes do not answer, so its cloud models cannot be told from the others."
        raise Failure(FailureKind.UNREACHABLE, message)
    is_openrouter = "top_provider" in entry
    is_queued = is_openrouter or "max_model_len" in entry
    properties = {} if is_queued else await connection.json_if_offered(f"{connection.root}/props")
    slots = token_count(properties.get("total_slots"))
    studio = {} if is_queued or slots else await _in_lm_studio(connection, name)
    sizes = (
        at(entry, "meta", "n_ctx"),
        at(properties, "default_generation_settings", "n_ctx"),
        at(studio, "loaded_instances", 0, "config", "context_length"),
        entry.get("max_model_len"),
        entry.get("context_length"),
        at(entry, "top_provider", "context_length"),
        config.context_tokens,
    )
    inputs = at(entry, "architecture", "input_modalities")
    sees = (at(properties, "modalities", "vision"), at(studio, "capabilities", "vision"))
    parallel = config.parallel or (_PARALLEL_WHERE_QUEUED if is_queued else 1)
    return Destination(
        provider=connection.name,
        name=name,
        base_url=connection.base_url,
        api="openrouter" if is_openrouter else "openai",
        context_tokens=min(filter(None, map(token_count, sizes)), default=None),
        max_output=token_count(at(entry, "top_provider", "max_completion_tokens")),
        parallel=min(parallel, slots or parallel),
        takes_images="image" in inputs if isinstance(inputs, list) else False not in sees,
    )


def _entry(connection: Connection, listed: list[JsonObject], name: str) -> JsonObject:
    # OpenRouter takes suffixes that it does not list, such as `:nitro`.
    for wanted in (name, name.rpartition(":")[0]):
        if entry := next((one for one in listed if one.get("id") == wanted), None):
            return entry
    # llama.cpp runs one model, under any name.
    if len(listed) == 1 and "max_model_len" not in listed[0]:
        return listed[0]
    if listed and not connection.config.context_tokens:
        raise no_such_model([str(one.get("id")) for one in listed])
    return {}


async def _in_lm_studio(connection: Connection, name: str) -> JsonObject:
    models = objects_at(await connection.json_if_offered(f"{connection.root}/api/v1/models"), "models")
    return next((one for one in models if name in (one.get("key"), at(one, "loaded_instances", 0, "id"))), {})
