"""What a question would cost and send. Nothing is sent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

from anyio import to_thread

from gembridge.analysis.forecast import Forecast
from gembridge.app import ask
from gembridge.app.asking import Asking
from gembridge.app.planning import Planned
from gembridge.corpus.documents import Corpus
from gembridge.corpus.weights import weights_of
from gembridge.errors import JsonObject
from gembridge.intake.arguments import QuestionArguments
from gembridge.intake.caller import Caller
from gembridge.intake.consent import require_consent_to_fetch
from gembridge.intake.inputs import Inputs
from gembridge.intake.notices import first_files
from gembridge.intake.private import as_shown_to
from gembridge.intake.reading import using_corpus
from gembridge.intake.uploads import with_uploads
from gembridge.models.messages import Request
from gembridge.routing.slots import Routing
from gembridge.services.shared import Services
from gembridge.sources.documents import Skipped

# It is called in a thread.
ShowRequests: TypeAlias = Callable[[Iterator[Request]], None]
_WARNINGS_FOR_AGENTS = 10


@dataclass(frozen=True)
class Preview:
    forecast: Forecast
    labels: list[str]
    skipped: tuple[Skipped, ...]
    warnings: tuple[str, ...]
    corpus: Corpus

    @property
    def json(self) -> JsonObject:
        skipped = [{"path": skip.path, "reason": skip.reason} for skip in self.skipped]
        return {**self.forecast.json, "paths": self.labels, "skipped_paths": skipped, "warnings": list(self.warnings)}

    @property
    def brief_json(self) -> JsonObject:
        """For an agent, whose context a list of every file would fill."""
        warnings = self.warnings[:_WARNINGS_FOR_AGENTS]
        return {**self.forecast.json, **first_files(self.labels, self.skipped), "warnings": warnings}


async def preview(
    services: Services,
    given: QuestionArguments,
    inputs: Inputs,
    caller: Caller,
    *,
    wait_for_reset: bool,
    show: ShowRequests | None,
    chosen: Routing | None = None,
) -> Preview:
    """What was read is kept for the question that is likely to follow. `chosen` stands for a gateway's provider."""
    inputs.check()
    await require_consent_to_fetch(services, caller, inputs)
    async with using_corpus(services):
        inputs = await with_uploads(services, inputs)
        asking = await Asking.of(
            services, given, wait_for_reset=wait_for_reset, chosen=chosen, is_estimate=bool(chosen)
        )
        planned = await ask.read(asking, inputs, caller)
        await to_thread.run_sync(services.corpus.keep, planned.corpus)
        if show:
            from gembridge.app.show_requests import requests_of

            await to_thread.run_sync(show, requests_of(planned))
    if services.corpus.new_bytes:
        await services.prune_if_due()
    return await preview_of(planned, caller)


async def preview_of(planned: Planned, caller: Caller) -> Preview:
    forecast, corpus = await planned.services.store.read(planned.forecast), planned.corpus
    over_cap, earlier = planned.over_max_requests(forecast), planned.options.earlier
    warnings = (*planned.options.routing.warnings, *forecast.estimate.notes, *([over_cap.message] if over_cap else ()))
    # These name files.
    if not (caller.is_agent and (corpus.has_private or planned.options.routing.private)):
        warnings = (*warnings, *(earlier.warnings if earlier else ()), *corpus.warnings)
    seen = as_shown_to(caller, corpus)
    forecast = replace(forecast, weights=cache(partial(weights_of, seen, planned.services.corpus.texts)))
    return Preview(forecast, seen.labels, seen.skips_to_show, warnings, corpus)
