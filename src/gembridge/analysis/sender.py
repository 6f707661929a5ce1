"""One job's way to the router."""

from collections.abc import Sequence
from dataclasses import replace

from gembridge.analysis.job import Job, Step
from gembridge.analysis.options import Options
from gembridge.analysis.small_output import fitted
from gembridge.models.failures import FailureKind
from gembridge.models.messages import Media, Request
from gembridge.progress import Reporter, counted
from gembridge.routing.context import RequestContext
from gembridge.routing.policy import RequestFailed
from gembridge.routing.router import RoutedReply, Router, SaveReply
from gembridge.settings import Settings
from gembridge.store import calls
from gembridge.store.database import Transaction


class Sender:
    def __init__(self, settings: Settings, router: Router, job: Job, options: Options, report_wait: Reporter) -> None:
        self._settings = settings
        self._router = router
        self._job = job
        self._options = options
        self._max_requests = options.max_requests
        self._context = RequestContext(routing=options.routing, fence=self._fence, owner=job.owner, report=report_wait)

    @property
    def warnings(self) -> list[str]:
        """About providers, keys and models that were passed over along the way."""
        return [*self._options.routing.warnings, *self._context.warnings]

    def may_send(self, tx: Transaction, requests: int) -> bool:
        """Whether `max_requests` leaves room for so many more."""
        return not self._max_requests or calls.spent(tx, self._job.id, self._job.run) + requests <= self._max_requests

    def allow_no_continuations(self) -> None:
        """For a job that counts its requests."""
        self._context.may_continue = False

    async def send(self, request: Request, step: Step, save: SaveReply, avoiding: Sequence[str]) -> RoutedReply:
        destination = self._options.routing.destination
        if not (destination or self._options.routing.vertex):
            # Only now, since an answer that is all in the cache needs no key.
            self._settings.require_keys()
        request = fitted(request, self._options, self._settings.config)
        routed = await self._router.generate(request, step.purpose(self._job), self._context, save, avoiding)
        if destination and not routed.reply.tokens_in:
            warning = f"{destination.id} does not say how many tokens it read, so a cut prompt would go unnoticed."
            self._context.warnings[warning] = None
        return routed

    async def count_tokens(self, media: Media, step: Step) -> int:
        return await self._router.measure(media, replace(step.purpose(self._job), bytes=media.size), self._context)

    def _fence(self, tx: Transaction) -> None:
        self._job.fence(tx)
        if not self.may_send(tx, 1):
            raise RequestFailed(
                FailureKind.DAILY_QUOTA,
                f"The job has used its {counted(self._max_requests or 0, 'request')}: some were repeated or split.",
                fix="Ask again, with a higher max_requests if need be. Finished work is kept.",
                code="max_requests_exceeded",
                ends_job=True,
                max_requests=self._max_requests,
            )
