"""What a question would cost on this gateway, for a sender that knows only its size."""

from gembridge.app.generate import choose_for_one_request
from gembridge.routing.estimates import Estimate, estimate
from gembridge.routing.slots import Routing
from gembridge.services.shared import Services


async def estimate_here(services: Services, wanted: Routing, requests: int, tokens: int) -> Estimate:
    routing = await choose_for_one_request(services, wanted)
    return estimate(await services.store.read(services.router.budget, routing), requests, tokens)
