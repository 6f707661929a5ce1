"""Send one reserved request, and time it for the ledger."""

import math
import time
from dataclasses import replace

from gembridge.models.failures import Failure
from gembridge.models.messages import Reply, Request, StopReason, Timeout
from gembridge.models.provider import Attachments, Provider
from gembridge.models.table import Model
from gembridge.routing.context import RequestContext
from gembridge.routing.ledger import BRIEF_TRIAL_SECONDS, Reservation, Timing
from gembridge.routing.slots import Routing
from gembridge.settings.config import Config

# The longest that a job's other requests wait for a trial request to leave this machine.
TRIAL_SENDING_SECONDS = 2
# A flex request may queue in silence for a quarter of an hour.
FLEX_SILENCE_SECONDS = 1200


def timeout_for(routing: Routing, config: Config, *, flex: bool = False) -> Timeout:
    """A deadline that the user set replaces the limit on silence."""
    if total := routing.timeout_seconds or config.request_timeout_seconds:
        return Timeout(total, total=True)
    if flex:
        return Timeout(max(config.silence_timeout_seconds, FLEX_SILENCE_SECONDS))
    # A tool's shorter limit suits Gemini. A local model is silent for as long as it loads and reads.
    shorter = None if routing.destination else routing.silence_seconds
    return Timeout(min(config.silence_timeout_seconds, shorter or math.inf))


async def exchange(
    provider: Provider,
    reservation: Reservation,
    request: Request,
    files: Attachments,
    context: RequestContext,
    timeout: Timeout,
) -> tuple[Reply | Failure, Timing]:
    slot, sent = reservation.slot, None

    def on_sent() -> None:
        nonlocal sent
        sent = time.monotonic()
        if reservation.is_trial:
            context.paused_until = sent + BRIEF_TRIAL_SECONDS

    if reservation.is_trial:
        context.paused_until = time.monotonic() + TRIAL_SENDING_SECONDS
    limit = reservation.charge.max_output if reservation.charge else None
    if limit or slot.flex:
        request = replace(request, max_output_tokens=limit or request.max_output_tokens, flex=slot.flex)
    outcome: Reply | Failure
    try:
        outcome = await provider.generate(slot.key, slot.model, request, files, timeout=timeout, on_sent=on_sent)
    except Failure as failure:
        outcome = failure
    ended = time.monotonic()
    if isinstance(outcome, Reply) and outcome.tokens_in and not _is_possible(outcome.tokens_in, request, slot.model):
        # It would be counted against the minute and the day's spending.
        stated = outcome.usage and replace(outcome.usage, tokens_in=None, cached=0)
        outcome = replace(outcome, tokens_in=None, usage=stated)
    if limit and isinstance(outcome, Reply) and outcome.stop_reason is StopReason.OUTPUT_LIMIT:
        context.warnings[f"The daily limit in dollars left room for a reply of only {limit:,} tokens."] = None
    return outcome, Timing((sent or ended) - reservation.monotonic, ended - reservation.monotonic)


def _is_possible(tokens: int, request: Request, model: Model) -> bool:
    # A model's limit may be larger than we know, but not by this much.
    return request.tally.could_take(max(tokens - request.continued_tokens, 1)) and tokens <= 2 * max(
        model.input_room, 1 << 20
    )
