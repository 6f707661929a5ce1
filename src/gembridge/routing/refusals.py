"""Failures that are judged by more than their kind."""

from dataclasses import replace

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Request
from gembridge.models.profile import MediaRules
from gembridge.progress import duration
from gembridge.routing.ledger import Reservation
from gembridge.routing.policy import RequestFailed, TooLarge
from gembridge.routing.slots import Slot
from gembridge.routing.vertex_errors import failed_at_vertex
from gembridge.settings.config import MIB


def as_too_large(failure: Failure, reservation: Reservation, earlier_refusals: int) -> Failure:
    """A TPM 429 may mean "wait", or that this one request can never fit."""
    limit = failure.limits.get("tpm", reservation.slot.limits.tpm)
    # With nothing else of ours in the minute, the estimate was low, unless another program shares the key.
    suspect = reservation.alone and (reservation.tokens > limit / 2 or earlier_refusals > 0)
    if failure.kind is FailureKind.TOKEN_QUOTA and (
        reservation.tokens > limit or (suspect and reservation.tokens > limit / 8)
    ):
        return replace(failure, kind=FailureKind.TOO_LARGE)
    return failure


def not_waiting(seconds: float, model: str) -> RequestFailed:
    return RequestFailed(
        FailureKind.MINUTE_QUOTA,
        f"Every model is at its per-minute limit; {model} has room in {duration(seconds)}.",
        fix="Ask again after that wait, or leave wait_for_minute_limits on.",
        ends_job=True,
        retry_after_s=round(seconds + 0.05, 1),
    )


def out_of_tries(failure: Failure, what: str, slot: Slot) -> RequestFailed:
    is_full = slot.flex and failure.kind in (FailureKind.OVERLOADED, FailureKind.THROTTLED)
    if slot.vertex and not is_full:
        return failed_at_vertex(failure, f"{slot.model.id} on {slot.vertex}")
    fix = "The flex tier is full. Ask again later, or remove `service_tier: flex` and pay the standard price."
    return RequestFailed(failure.kind, what, fix=fix if is_full else "")


def require_inline(request: Request, rules: MediaRules) -> None:
    """Where nothing can be uploaded, a request with too much media is split as one with too many tokens is."""
    if not rules.takes(size := sum(part.size for part in request.media)):
        refusal = TooLarge(size, rules.inline_bytes, by_provider=False)
        refusal.message = (
            f"The request has {size / MIB:,.0f} MiB of media, and Vertex AI takes {rules.inline_bytes // MIB} MiB."
        )
        raise refusal
