"""A person's share of a gateway's day, and what each has spent of it."""

from dataclasses import dataclass, replace

from gembridge.models.failures import FailureKind
from gembridge.progress import Usd, counted, duration
from gembridge.routing import days
from gembridge.routing.policy import RequestFailed
from gembridge.store import calls, people, tokens
from gembridge.store.database import Transaction


@dataclass(frozen=True)
class Share:
    daily_requests: int
    used: int

    @property
    def left(self) -> int:
        return max(self.daily_requests - self.used, 0)

    def refusal(self, requests: int, now: float) -> RequestFailed:
        reset = days.next_reset(now)
        return RequestFailed(
            FailureKind.DAILY_QUOTA,
            f"This needs {counted(requests, 'request')}, and your share has {self.left:,} of its "
            f"{self.daily_requests:,} left today. It resets in {duration(reset - now)}.",
            fix="Ask for less, wait for the reset, or ask the gateway's owner for a larger share.",
            code="share_exhausted",
            ends_job=True,
            requests_needed=requests,
            requests_available=self.left,
            reset_eta_pt=days.iso(reset),
        )


@dataclass(frozen=True, kw_only=True)
class Spending:
    name: str
    # None for the owner, and False once it is revoked.
    has_token: bool | None = None
    last_used_at: float | None = None
    requests_today: int
    daily_requests: int | None = None
    usd_today: Usd
    usd_is_upper_bound: bool = False
    daily_usd: float | None = None


def share_of(tx: Transaction, person: str) -> Share | None:
    """None if they may send any number. Raises if their token has been revoked, which stops their jobs."""
    if person == people.OWNER:
        return None
    if not ((token := tokens.named(tx, person)) and token.digest):
        message, fix = f"The token of {person} has been revoked.", "Ask the gateway's owner for a new one."
        raise RequestFailed(FailureKind.BAD_KEY, message, fix=fix, code="unauthorized", ends_job=True)
    if token.daily_requests is None:
        return None
    return Share(token.daily_requests, _spent_by(tx, person).requests_today)


def spending(tx: Transaction) -> list[Spending]:
    """The caller's own. The owner sees everyone's, once there is anyone else."""
    seen = [token for token in tokens.every(tx) if people.current() in (people.OWNER, token.name)]
    rows = [
        replace(
            _spent_by(tx, token.name),
            has_token=bool(token.digest),
            last_used_at=token.used_at,
            daily_requests=token.daily_requests,
            daily_usd=token.daily_usd,
        )
        for token in seen
    ]
    return [_spent_by(tx, people.OWNER), *rows] if rows and people.current() == people.OWNER else rows


def _spent_by(tx: Transaction, person: str) -> Spending:
    cost = calls.cost_by(tx, person, days.midnight(tx.now, days_ahead=0))
    return Spending(
        name=person or people.OWNERS_NAME,
        requests_today=cost.requests,
        usd_today=cost.usd,
        usd_is_upper_bound=cost.usd_is_upper_bound,
    )
