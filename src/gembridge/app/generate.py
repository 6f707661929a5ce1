"""Send one prompt, alone or as a turn of a conversation."""

from dataclasses import replace
from functools import partial

from anyio import to_thread

from gembridge.analysis.single.generate import Generation
from gembridge.analysis.unsupported_media import media_not_supported
from gembridge.intake.arguments import Generate
from gembridge.intake.caller import Caller
from gembridge.intake.options import ArgumentScreener
from gembridge.jobs.bodies import JobKind
from gembridge.jobs.job import NewJob, new_id
from gembridge.routing.choosing import Chooser, require_provider
from gembridge.routing.estimates import estimate
from gembridge.routing.slots import Routing
from gembridge.services.shared import Services
from gembridge.services.work import dump_spec

# Screening this much takes less time than handing it to a thread.
_INLINE_CHARS = 20_000


async def generate(services: Services, given: Generate, caller: Caller, *, redactions: int = 0) -> str:
    """Returns the job's id. `redactions` counts the secrets that another machine has already masked."""

    def screened() -> Generation:
        screen = ArgumentScreener(services.settings)
        return Generation(
            prompt=screen.text("prompt", given.prompt),
            system=screen.text("system", given.system) if given.system and given.system.strip() else None,
            session_id=given.session_id,
            options=screen.options(given),
            redactions=screen.redactions + redactions,
        )

    small = len(given.prompt) + len(given.system or "") < _INLINE_CHARS
    generation = screened() if small else await to_thread.run_sync(screened)
    routing = await choose_for_one_request(services, generation.options.routing)
    generation = replace(generation, options=replace(generation.options, routing=routing))
    return await submit_generation(
        services, generation, caller, JobKind.GENERATION, given.request_id or new_id("generate")
    )


async def choose_for_one_request(services: Services, wanted: Routing, *, has_images: bool = False) -> Routing:
    async def if_suited(routing: Routing) -> Routing:
        if has_images and routing.destination and not routing.destination.takes_images:
            raise media_not_supported(f"{routing.name} cannot take images")
        return routing

    require_provider(services.settings, wanted)
    chooser = Chooser(services.settings, services.store.clock, wanted)
    return await chooser.first(if_suited, partial(has_requests_left, services))


async def has_requests_left(services: Services, routing: Routing) -> bool:
    budget = await services.store.read(services.router.budget, routing)
    return routing.wait_for_reset or bool(budget.left_today and not (budget.caps and estimate(budget, 1, 1).refusal))


async def submit_generation(
    services: Services, generation: Generation, caller: Caller, kind: JobKind, job_id: str
) -> str:
    job = NewJob(
        id=job_id,
        kind=kind,
        title=generation.prompt,
        source=caller.source,
        fingerprint=generation.fingerprint,
        spec=dump_spec(generation),
        blobs=tuple(part.media.blob for part in generation.media),
    )
    await services.jobs.submit(job, partial(services.executor.run, generation))
    return job.id
