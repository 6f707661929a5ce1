"""The most that one request can cost, whether the caps leave room for that, and what it did cost."""

import json
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.messages import Reply, Request
from gembridge.models.usage import Usage
from gembridge.routing.caps import Cap, no_price, passed_over, tightest
from gembridge.routing.policy import RequestFailed
from gembridge.routing.slots import Slot
from gembridge.store.spending import Billing

# With less room than this for its reply, a request would be paid for and answer nothing.
LEAST_OUTPUT = 256
# For the roles and separators that a provider adds.
_FRAMING_TOKENS = 64


@dataclass(frozen=True, kw_only=True)
class Demand:
    """What a request may use."""

    # The estimate with its margin, and the count that no tokenizer exceeds: a token for each byte.
    tokens_in: int
    most_tokens_in: int
    audio: int = 0
    max_output: int | None = None
    # A continuation must repeat its request, so its output cannot be lowered.
    is_fixed: bool = False

    @classmethod
    def of(cls, request: Request, tokens_in: int) -> "Demand":
        media = request.media
        text_bytes = request.size - sum(part.size for part in media) + len(json.dumps(request.json_schema))
        others = 2 * sum(part.tokens for part in media) + request.continued_tokens + _FRAMING_TOKENS
        return cls(
            tokens_in=tokens_in,
            most_tokens_in=max(text_bytes + others, tokens_in),
            audio=sum(part.tokens for part in media if part.mime_type.startswith(("audio/", "video/"))),
            max_output=request.max_output_tokens,
            is_fixed=bool(request.continuation),
        )

    def output(self, slot: Slot) -> int:
        return min(self.max_output or slot.model.max_output, slot.model.max_output)

    def usd(self, slot: Slot, tokens_in: int, tokens_out: int, now: float) -> float | None:
        """At the standard tier, which may serve a request for flex."""
        usage = Usage(tokens_in=tokens_in, tokens_out=tokens_out, audio=min(self.audio, tokens_in))
        return slot.tariff.usd(usage, now) if slot.tariff else 0

    def least_usd(self, slot: Slot, now: float) -> float | None:
        output = self.output(slot)
        return self.usd(slot, self.tokens_in, output if self.is_fixed else min(output, LEAST_OUTPUT), now)


@dataclass(frozen=True, kw_only=True)
class Charge:
    """The money reserved for a request to a paid slot."""

    # None if the price is unknown.
    usd: float | None
    # What it counts as if it ends with no word of what it used.
    usd_if_lost: float | None
    # Set if the reply must be limited to fit a cap.
    max_output: int | None = None

    @property
    def columns(self) -> dict[str, object]:
        return _columns(Billing.RESERVED, self.usd)


@dataclass(frozen=True)
class Settling:
    """There may be room once the requests in flight have settled."""


def refusal_at(slot: Slot, demand: Demand, caps: Sequence[Cap], now: float) -> RequestFailed | None:
    """Why the caps rule out this slot, even once nothing is in flight."""
    if (least := demand.least_usd(slot, now)) is None:
        return no_price(slot.model.id)
    return tightest(caps).refusal(least, now) if least > tightest(caps).left else None


def charge_for(slot: Slot, demand: Demand, caps: Sequence[Cap], now: float) -> Charge | Settling:
    """For a slot with no `refusal_at`. A reply is limited only when waiting would make no more room."""
    output = demand.output(slot)
    most = demand.usd(slot, demand.most_tokens_in, output, now)
    short = [cap for cap in caps if most and most > cap.unreserved]
    if not short:
        return Charge(usd=most, usd_if_lost=demand.usd(slot, demand.tokens_in, output, now))
    if any(cap.in_flight for cap in short):
        return Settling()
    room = min(cap.unreserved for cap in caps)
    if room < tightest(caps).left:
        return Settling()

    def fitting(tokens_in: int) -> int:
        return bisect_right(range(1, output + 1), room, key=lambda out: demand.usd(slot, tokens_in, out, now) or 0)

    # The sure bound on the input is kept unless it would take more than half of the reply's room.
    sure, likely = fitting(demand.most_tokens_in), fitting(demand.tokens_in)
    bound = sure if sure >= max(likely // 2, LEAST_OUTPUT) and not demand.is_fixed else likely
    lost = demand.usd(slot, demand.tokens_in, bound, now)
    return Charge(usd=room, usd_if_lost=lost, max_output=bound if bound < output else None)


def unpriced_before(chosen: Slot, slots: Sequence[Slot], now: float) -> tuple[str, ...]:
    """Warnings of the models that would have been preferred."""
    earlier = slots[: slots.index(chosen)]
    return tuple(passed_over(one.model.id) for one in earlier if one.tariff and not one.tariff.is_known(now))


def settled(slot: Slot, charge: Charge | None, outcome: Reply | Failure, at: float, *, flex: bool) -> dict[str, object]:
    """The call's columns. `flex` is what was asked for, and holds if the reply names no tier."""
    usage = outcome.usage
    tokens = {"tokens_cached": usage.cached, "tokens_thinking": usage.thinking} if usage else {}
    if usage and usage.usd is not None and (usage.usd or slot.tariff):
        return {**tokens, **_columns(Billing.EXACT, usage.usd)}
    if not slot.tariff:
        return dict(tokens)
    if usage and usage.tokens_in:
        served = replace(usage, flex=flex) if usage.flex is None else usage
        return {**tokens, **_columns(Billing.EXACT, slot.tariff.usd(served, at))}
    if isinstance(outcome, Failure) and not _may_be_billed(outcome):
        return {"billing": None, "usd": None}
    return lost(charge)


def lost(charge: Charge | None) -> dict[str, object]:
    return _columns(Billing.AT_MOST, charge.usd_if_lost if charge else None)


def _may_be_billed(failure: Failure) -> bool:
    """A refusal is free. After silence or a broken connection, the model may have done all its work."""
    return failure.http_status == 200 or failure.kind in (FailureKind.TIMEOUT, FailureKind.DROPPED)


def _columns(billing: Billing, usd: float | None) -> dict[str, object]:
    return {"billing": (Billing.UNKNOWN if usd is None else billing).value, "usd": usd}
