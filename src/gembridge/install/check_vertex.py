"""Whether Vertex AI accepts the credentials. Counting tokens costs nothing."""

from gembridge.errors import GembridgeError
from gembridge.install.finding import Finding
from gembridge.models.failures import Failure, FailureKind
from gembridge.settings import Settings
from gembridge.settings.keys import ApiKey


async def vertex_models(settings: Settings) -> list[str]:
    """Those of the chain that it serves. Raises if there is none."""
    from gembridge.models.registry import profile_of
    from gembridge.routing.vertex_errors import failed_at_vertex

    api = profile_of(None, on_vertex=True).open(settings)
    try:
        if found := await api.list_models(ApiKey("")):
            return found
        raise Failure(FailureKind.NO_MODEL, "It has no model of `chain` in this location.")
    except Failure as failure:
        raise failed_at_vertex(failure, settings.vertex) from None
    finally:
        await api.close()


async def vertex_problem(settings: Settings) -> GembridgeError | None:
    try:
        await vertex_models(settings)
    except GembridgeError as error:
        return error
    return None


async def check_vertex(settings: Settings, *, offline: bool) -> Finding:
    from gembridge.routing.slots import gemini_chain

    if offline:
        return Finding("vertex", "skip", f"{settings.vertex}, not contacted")
    try:
        found = await vertex_models(settings)
    except GembridgeError as error:
        return Finding.of("vertex", error)
    if missing := [model for model in gemini_chain(settings.config) if model not in found]:
        fix = "Correct `chain` or `vertex.location` in config.yaml."
        return Finding("vertex", "warn", f"{settings.vertex} does not serve {', '.join(missing)}.", fix)
    return Finding("vertex", "ok", f"{settings.vertex} serves {', '.join(found)}")
