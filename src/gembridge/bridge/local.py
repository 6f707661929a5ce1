"""Answer on this machine. Each use case is imported when it is first called, to keep start-up fast."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from gembridge.bridge.backend import Backend, Prepared
from gembridge.bridge.jobs import Jobs
from gembridge.errors import JsonObject
from gembridge.intake.arguments import CallQuery, Generate, QuestionArguments, TicketRequest
from gembridge.intake.caller import Caller
from gembridge.intake.tickets import UploadAddress

if TYPE_CHECKING:
    from gembridge.app.preview import Preview, ShowRequests
    from gembridge.intake.inputs import Inputs
    from gembridge.store.calls import CallRecord


class LocalBackend(Backend):
    @property
    def jobs(self) -> Jobs:
        return self.services.jobs

    def lacks_key(self, model: str | None) -> bool:
        return self.services.settings.lacks_key(model)

    def how_to_resume(self, job_id: str) -> str:
        return f"`gembridge jobs resume {job_id}`"

    async def _plan(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, wait: bool, show: "ShowRequests | None"
    ) -> "Preview":
        from gembridge.app.preview import preview

        return await preview(self.services, given, inputs, caller, wait_for_reset=wait, show=show)

    @asynccontextmanager
    async def _prepare(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, wait: bool
    ) -> AsyncIterator[Prepared]:
        from gembridge.app import ask
        from gembridge.app.preview import preview_of
        from gembridge.intake.reading import using_corpus

        async with using_corpus(self.services):
            planned = await ask.prepare(self.services, given, inputs, caller, wait_for_reset=wait)
            submit = partial(ask.submit, self.services, planned, given, caller, inputs)
            routing, config = planned.options.routing, self.services.settings.config
            stays_private = config.is_private(routing.destination.provider if routing.destination else None)
            yield Prepared(planned.corpus, partial(preview_of, planned, caller), submit, routing.private, stays_private)

    async def generate(self, given: Generate, caller: Caller, *, redactions: int = 0) -> str:
        from gembridge.app.generate import generate

        return await generate(self.services, given, caller, redactions=redactions)

    async def delete_job(self, job_id: str) -> None:
        from gembridge.app.delete_job import delete_job

        await delete_job(self.services, job_id)

    async def quota(self) -> JsonObject:
        from gembridge.app.quota import status

        return await status(self.services)

    async def calls(self, query: CallQuery, *, only_with_files: bool = False) -> "list[CallRecord]":
        from gembridge.app.quota import recent_calls

        return await recent_calls(self.services, query, only_with_files=only_with_files)

    async def upload_ticket(self, given: TicketRequest, own_address: Callable[[], UploadAddress]) -> JsonObject:
        from gembridge.app.upload import issue_ticket

        return await issue_ticket(self.services, given, own_address())
