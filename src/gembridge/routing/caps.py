"""The day's limits in dollars: `max_daily_usd`, and a person's `daily_usd`."""

from collections.abc import Sequence
from dataclasses import dataclass

from gembridge.models.failures import FailureKind
from gembridge.progress import dollars, duration
from gembridge.routing import days
from gembridge.routing.policy import RequestFailed
from gembridge.settings.config import Config
from gembridge.store import spending, tokens
from gembridge.store.database import Transaction


@dataclass(frozen=True, kw_only=True)
class Cap:
    daily_usd: float
    spent: float
    # Reserved by requests in flight, which will give most of it back.
    in_flight: float = 0
    is_share: bool = False

    @property
    def left(self) -> float:
        return max(self.daily_usd - self.spent, 0)

    @property
    def unreserved(self) -> float:
        return self.left - self.in_flight

    def refusal(self, needed: float, now: float, how_much: str = "at least") -> RequestFailed:
        reset, name = days.next_reset(now), "your share" if self.is_share else "max_daily_usd"
        more = "ask the gateway's owner for a larger share" if self.is_share else "raise `max_daily_usd` in config.yaml"
        return RequestFailed(
            FailureKind.DAILY_QUOTA,
            f"This costs {how_much} {dollars(needed)}, and {name} has {dollars(self.left)} of its "
            f"{dollars(self.daily_usd)} left today. It resets in {duration(reset - now)}.",
            fix=f"Ask for less, wait for the reset, or {more}.",
            code="share_exhausted" if self.is_share else "max_daily_usd_exceeded",
            ends_job=True,
            usd_needed=round(needed, 6),
            usd_available=round(self.left, 6),
            reset_eta_pt=days.iso(reset),
        )


def caps_of(tx: Transaction, config: Config, person: str) -> list[Cap]:
    token = tokens.named(tx, person) if person else None
    caps, midnight = [], days.midnight(tx.now, days_ahead=0)
    for whose, most in ((person, token.daily_usd if token else None), (None, config.max_daily_usd)):
        if most is not None:
            spent, in_flight = spending.committed(tx, midnight, whose)
            caps.append(Cap(daily_usd=most, spent=spent, in_flight=in_flight, is_share=whose is not None))
    return caps


def tightest(caps: Sequence[Cap]) -> Cap:
    return min(caps, key=lambda cap: cap.left)


def no_price(model_id: str) -> RequestFailed:
    return RequestFailed(
        FailureKind.NOT_ON_TIER,
        f"The price of {model_id} is unknown, so the daily limit in dollars could not be kept. Nothing was sent.",
        fix=f'Choose another model, or add `prices: {{"{model_id}": {{input: X, output: Y}}}}` to config.yaml, '
        "in dollars for a million tokens.",
        code="price_unknown",
        ends_job=True,
    )


def passed_over(model_id: str) -> str:
    return f"{model_id} was passed over: its price is unknown, and spending is capped. Set it under `prices`."
