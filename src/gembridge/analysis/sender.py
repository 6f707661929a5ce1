"""One job's way to the router."""

from collections.abc import Sequence
from dataclasses import replace

from gembridge.analysis.job import Job, Step
from gembridge.models.messages import Media, Request
from gembridge.progress import Reporter
from gembridge.routing.context import RequestContext
from gembridge.routing.router import Router, SaveReply
from gembridge.routing.slots import Routing
from gembridge.settings import Settings


class Sender:
    def __init__(self, settings: Settings, router: Router, job: Job, routing: Routing, report_wait: Reporter) -> None:
        self._settings = settings
        self._router = router
        self._job = job
        self._context = RequestContext(routing=routing, fence=job.fence, report=report_wait)

    @property
    def warnings(self) -> list[str]:
        """About keys and models that were set aside along the way."""
        return list(self._context.warnings)

    def allow_no_continuations(self) -> None:
        """For a job that counts its requests."""
        self._context.may_continue = False

    async def send(self, request: Request, step: Step, save: SaveReply, avoiding: Sequence[str]) -> None:
        # Only now, since an answer that is all in the cache needs no key.
        self._settings.require_keys()
        await self._router.generate(request, step.purpose(self._job), self._context, save, avoiding)

    async def count_tokens(self, media: Media, step: Step) -> int:
        return await self._router.measure(media, replace(step.purpose(self._job), bytes=media.size), self._context)
