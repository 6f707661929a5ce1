"""What a plan would cost in dollars, and whether the caps allow it."""

from dataclasses import dataclass

from gembridge.models.usage import Usage
from gembridge.progress import Usd, dollars
from gembridge.routing.billing import LEAST_OUTPUT
from gembridge.routing.budget import Budget
from gembridge.routing.caps import no_price, passed_over, tightest
from gembridge.routing.policy import RequestFailed
from gembridge.routing.slot_state import one_per_pool

# Taken for each reply, with its thinking.
TYPICAL_OUTPUT = 2000


@dataclass(frozen=True, kw_only=True)
class Estimate:
    usd: Usd = None
    # Of the tightest cap, if there is one.
    usd_left_today: float | None = None
    refusal: RequestFailed | None = None
    warnings: tuple[str, ...] = ()

    @property
    def shown(self) -> str:
        left = "" if self.usd_left_today is None else f", of {dollars(self.usd_left_today)} left today"
        return f"{'about ' * (self.usd != 'unknown')}{dollars(self.usd)}{left}"

    @property
    def notes(self) -> tuple[str, ...]:
        """For a plan that is only shown."""
        return (*self.warnings, *([f"{self.refusal.message} {self.refusal.fix}"] if self.refusal else ()))

    @property
    def sentence(self) -> str:
        """Empty for what is free."""
        return "" if self.usd is None else f"The cost is {self.shown}."


def estimate(budget: Budget, requests: int, tokens: int, max_output: int | None = None) -> Estimate:
    """For `tokens` of input in all, at the price of the first paid model that may serve."""
    states = one_per_pool(budget.slot_states)
    states = [state for state in states if state.left_today] or states
    tariffs = [(state.slot, state.slot.tariff) for state in states if state.slot.tariff]
    if not tariffs:
        return Estimate()
    cap, now = tightest(budget.caps) if budget.caps else None, budget.now
    left = round(cap.left, 6) if cap else None
    if not requests:
        return Estimate(usd=0, usd_left_today=left)
    paid_requests = max(requests - sum(state.left_today for state in states if not state.slot.tariff), 0)
    first = next((n for n, (_, tariff) in enumerate(tariffs) if not cap or tariff.is_known(now)), 0)
    slot, tariff = tariffs[first]

    def each(output: int) -> float | None:
        tokens_out = min(output, max_output or output, slot.model.max_output)
        return tariff.usd(Usage(tokens_in=tokens // requests, tokens_out=tokens_out, flex=slot.flex), now)

    if (typical := each(TYPICAL_OUTPUT)) is None:
        refusal = no_price(slot.model.id) if cap and paid_requests else None
        return Estimate(usd="unknown", usd_left_today=left, refusal=refusal)
    # One request can have its reply limited to fit. Several would be left half done.
    is_one = requests == 1
    needed = paid_requests * ((each(LEAST_OUTPUT) or 0) if is_one else typical)
    return Estimate(
        usd=round(requests * typical, 6),
        usd_left_today=left,
        refusal=cap.refusal(needed, now, "at least" if is_one else "about") if cap and needed > cap.left else None,
        warnings=tuple(dict.fromkeys(passed_over(one.model.id) for one, _ in tariffs[:first])),
    )
