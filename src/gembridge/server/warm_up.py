"""Load what a first call needs while the client is idle. An agent lists the tools long before it calls one."""

import logging
from importlib import import_module

import anyio

from gembridge.errors import GembridgeError
from gembridge.models.failures import Failure
from gembridge.screening import Screener
from gembridge.services.shared import Services

log = logging.getLogger(__name__)

# So that the client's other opening requests are answered first.
_PAUSE_SECONDS = 0.1
_MODULES = (
    "sqlalchemy",
    "gembridge.jobs.board",
    "gembridge.routing.router",
    "gembridge.app.generate",
    "gembridge.app.ask",
    "gembridge.sources.extract",
    "gembridge.analysis.whole.analyse",
)


async def warm_up(services: Services) -> None:
    """Nothing is sent. A server that could not ask Gemini itself stays as small as it started."""
    settings = services.settings
    if not (settings.keys or settings.vertex) or settings.gateway_url:
        return
    await anyio.sleep(_PAUSE_SECONDS)
    for name in _MODULES:
        # Not in a thread: a call that imports the same package meanwhile could find it half loaded.
        import_module(name)
        await anyio.lowlevel.checkpoint()
    from gembridge.routing.slots import Routing

    Screener.from_settings(settings).mask_text("The rules are compiled as they are first used.")
    routing = Routing(vertex=settings.vertex)
    try:
        await services.router.provider(routing)
        # A fleet's database is not connected to until there is work for it.
        if services.store.is_local:
            await services.store.read(services.router.budget, routing)
            await services.prune_if_due()
    except (GembridgeError, Failure) as error:
        log.info("The first call will meet this too: %s", error.message)
