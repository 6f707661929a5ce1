"""Read and screen here, and let a shared gateway answer. Its parts are imported on first use."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from gembridge.bridge.backend import Backend, Submit
from gembridge.bridge.local import LocalBackend
from gembridge.errors import JsonObject
from gembridge.intake.arguments import CallQuery, Generate, QuestionArguments, TicketRequest
from gembridge.intake.caller import Caller
from gembridge.intake.tickets import UploadAddress

if TYPE_CHECKING:
    from gembridge.app.ask import Preview
    from gembridge.intake.inputs import Inputs
    from gembridge.remote.forward import Forwarder
    from gembridge.remote.gateway import Gateway
    from gembridge.remote.jobs import GatewayJobs
    from gembridge.store.calls import CallRecord

_ESTIMATED_HERE = (
    "The quota is the gateway's. Chunks and requests are estimated here, without its limits and its cache."
)


class RemoteBackend(Backend):
    @cached_property
    def jobs(self) -> "GatewayJobs":
        from gembridge.remote.jobs import GatewayJobs

        return GatewayJobs(self.services.jobs, self.services.settings)

    @property
    def lacks_key(self) -> bool:
        return False

    def how_to_resume(self, job_id: str) -> str:
        # `jobs resume` would find the gateway only if it is in the settings, and not just a `--server` flag.
        return "asking again"

    async def plan(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, *, wait_for_reset: bool = False
    ) -> "Preview":
        here = await LocalBackend(self.services).plan(given, inputs, caller, wait_for_reset=wait_for_reset)
        left = sum(row["rpd_left"] for row in (await self.quota())["rows"] if not row["overflow_tier"])
        forecast = replace(here.forecast, requests_left_today=left, fits_today=here.forecast.requests <= left)
        return replace(here, forecast=forecast, warnings=(_ESTIMATED_HERE, *here.warnings))

    @asynccontextmanager
    async def prepare(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, *, wait_for_reset: bool = False
    ) -> AsyncIterator[Submit]:
        from gembridge.intake.reading import using_corpus

        forwarder = self._forwarder()
        async with using_corpus(self.services):
            packed = await forwarder.prepare(given, inputs, caller, wait_for_reset=wait_for_reset)
            yield partial(forwarder.submit, packed, caller)

    async def generate(self, given: Generate, caller: Caller, *, redactions: int = 0) -> str:
        return await self._forwarder().generate(given, caller, redactions=redactions)

    async def quota(self) -> JsonObject:
        return await self._gateway().quota()

    async def calls(self, query: CallQuery, *, only_with_files: bool = False) -> "list[CallRecord]":
        return await self._gateway().calls(query, only_with_files=only_with_files)

    async def upload_ticket(self, given: TicketRequest, own_address: Callable[[], UploadAddress]) -> JsonObject:
        return await self._gateway().ticket(given.model_dump())

    def _gateway(self) -> "Gateway":
        """Raises if its address or token cannot be used."""
        from gembridge.remote.gateway import Gateway

        return Gateway(self.services.settings)

    def _forwarder(self) -> "Forwarder":
        from gembridge.remote.forward import Forwarder

        return Forwarder(self.services, self._gateway(), self.jobs)
