"""Read and screen here, and let a shared gateway answer. Its parts are imported on first use."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from gembridge.bridge.backend import Backend, Prepared
from gembridge.bridge.local import LocalBackend
from gembridge.errors import JsonObject, UsageError
from gembridge.intake.arguments import CallQuery, Generate, QuestionArguments, TicketRequest
from gembridge.intake.caller import Caller
from gembridge.intake.tickets import UploadAddress
from gembridge.settings.config import provider_of

if TYPE_CHECKING:
    from gembridge.app.preview import Preview, ShowRequests
    from gembridge.intake.inputs import Inputs
    from gembridge.remote.forward import Forwarder
    from gembridge.remote.gateway import Gateway
    from gembridge.remote.jobs import GatewayJobs
    from gembridge.routing.slots import Routing
    from gembridge.store.calls import CallRecord

_ESTIMATED_HERE = (
    "The quota is the gateway's. Chunks and requests are estimated here, without its limits and its cache."
)


class RemoteBackend(Backend):
    @cached_property
    def jobs(self) -> "GatewayJobs":
        from gembridge.remote.jobs import GatewayJobs

        return GatewayJobs(self.services.jobs, self.services.settings)

    def lacks_key(self, model: str | None) -> bool:
        return False

    def how_to_resume(self, job_id: str) -> str:
        # `jobs resume` would find the gateway only if it is in the settings, and not just a `--server` flag.
        return "asking again"

    async def _plan(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, wait: bool, show: "ShowRequests | None"
    ) -> "Preview":
        from gembridge.app.preview import preview

        if inputs.upload_ids:
            fix = "Name the files in `paths`, or give max_requests, which refuses before it spends."
            raise UsageError("invalid_argument", "An upload is at the gateway, and cannot be planned here.", fix)
        here = await preview(
            self.services, given, inputs, caller, wait_for_reset=wait, show=show, chosen=self._as_gemini(given, wait)
        )
        if given.private or here.corpus.has_private:
            await self._forwarder().require_private_provider(given, here.corpus, caller)
        return await self._with_gateways_quota(here, given)

    @asynccontextmanager
    async def _prepare(
        self, given: QuestionArguments, inputs: "Inputs", caller: Caller, wait: bool
    ) -> AsyncIterator[Prepared]:
        from gembridge.intake.reading import using_corpus

        async def preview() -> "Preview":
            from gembridge.app import ask
            from gembridge.app.asking import Asking
            from gembridge.app.preview import preview_of

            asking = await Asking.of(self.services, given, chosen=self._as_gemini(given, wait), is_estimate=True)
            planned = await ask.plan(asking, inputs, packed.corpus, caller)
            return await self._with_gateways_quota(await preview_of(planned, caller), given)

        forwarder = self._forwarder()
        async with using_corpus(self.services):
            packed = await forwarder.prepare(given, inputs, caller, wait_for_reset=wait)
            submit, private = (
                partial(forwarder.submit, packed, inputs, caller),
                bool(packed.header and packed.header.given.private),
            )
            yield Prepared(packed.corpus, preview, submit, private, private)

    def _as_gemini(self, given: QuestionArguments, wait: bool) -> "Routing":
        """What a plan here is estimated for. This machine's own providers are not the gateway's."""
        from gembridge.routing.slots import Routing

        model = None if provider_of(given.model or "") else given.model
        return Routing(model=model, overflow=given.overflow, wait_for_reset=wait)

    async def _with_gateways_quota(self, here: "Preview", given: QuestionArguments) -> "Preview":
        quota = await self.quota()
        left = sum(row["rpd_left"] for row in quota["rows"] if not row["overflow_tier"])
        others = [row for row in quota.get("providers", ()) if row["rpd_left"] != 0]
        fits = bool(others) or here.forecast.requests <= left
        forecast = replace(here.forecast, requests_left_today=left, fits_today=fits, destination=None)
        if others and not quota["rows"]:
            forecast = replace(forecast, requests_left_today=None, reset_eta_pt=None)
        # The owner's own row comes first, and has no limit.
        if (own := next(iter(quota.get("people", ())), None)) and own["daily_requests"] is not None:
            share = max(own["daily_requests"] - own["requests_today"], 0)
            left = share if others else min(left, share)
            forecast = replace(forecast, requests_left_today=left, fits_today=forecast.requests <= left)
        tokens, is_private = forecast.most_tokens_sent or forecast.tokens, given.private or here.corpus.has_private
        cost = await self._forwarder().gateway.estimate(forecast.requests, tokens, given.model, private=is_private)
        # This machine's own prices and limits do not apply.
        own_warnings = (one for one in here.warnings if one not in forecast.estimate.notes)
        warnings = (_ESTIMATED_HERE, *cost.warnings, *own_warnings)
        return replace(here, forecast=replace(forecast, estimate=cost), warnings=warnings)

    async def generate(self, given: Generate, caller: Caller, *, redactions: int = 0) -> str:
        return await self._forwarder().generate(given, caller, redactions=redactions)

    async def delete_job(self, job_id: str) -> None:
        from gembridge.jobs.board import UnknownJob

        try:
            await self.services.jobs.find(job_id)
        except UnknownJob:
            await self._gateway().delete(job_id)
        # This machine keeps the question and the text of a job that it forwarded.
        with suppress(UnknownJob):
            await LocalBackend(self.services).delete_job(job_id)

    async def quota(self) -> JsonObject:
        return await self._gateway().quota()

    async def calls(self, query: CallQuery, *, only_with_files: bool = False) -> "list[CallRecord]":
        return await self._gateway().calls(query, only_with_files=only_with_files)

    async def upload_ticket(self, given: TicketRequest, own_address: Callable[[], UploadAddress]) -> JsonObject:
        from gembridge.intake.private import refuse_private_upload

        refuse_private_upload(self.services.settings, given.filename)
        return await self._gateway().ticket(given.model_dump())

    def _gateway(self) -> "Gateway":
        """Raises if its address or token cannot be used."""
        from gembridge.remote.gateway import Gateway

        return Gateway(self.services.settings)

    def _forwarder(self) -> "Forwarder":
        from gembridge.remote.forward import Forwarder

        return Forwarder(self.services, self._gateway(), self.jobs)
