"""What a question would cost, as the person sees it before agreeing."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial

from gembridge.corpus.documents import Corpus
from gembridge.corpus.texts import Texts
from gembridge.corpus.weights import Weights, weights_of
from gembridge.errors import JsonObject
from gembridge.routing import days
from gembridge.routing.budget import Budget
from gembridge.routing.estimates import Estimate
from gembridge.settings import Settings
from gembridge.sources.documents import MediaDocument
from gembridge.store import calls
from gembridge.store.database import Transaction
from gembridge.store.usage import DayUse


@dataclass(frozen=True, kw_only=True)
class Forecast:
    files: int
    media_files: int
    tokens: int
    chunks: int = 1
    cached_chunks: int = 0
    # With `each`, the files that need no request.
    cached_rows: int | None = None
    # For an investigation, at most.
    requests: int
    # Set if the merge of a whole read may ask for SQL, which takes one more request.
    most_requests: int | None = None
    expected_seconds: float
    # The model and its address, or where on Vertex AI. None for the Gemini API.
    destination: str | None = None
    # None with no key, or no daily quota.
    requests_left_today: int | None
    fits_today: bool
    # None with no daily quota.
    reset_eta_pt: str | None
    skipped: int
    withheld: int
    redactions: int
    # Set for an investigation that sends only a part of the input.
    most_tokens_sent: int | None = None
    # A cheaper way.
    suggestion: str | None = None
    estimate: Estimate = field(default_factory=Estimate)
    # Where the tokens lie. It looks at every file's name, so it is called only for a plan that is shown.
    weights: Callable[[], Weights] = field(default=Weights, compare=False, repr=False)

    @property
    def json(self) -> JsonObject:
        optional = ("destination", "reset_eta_pt", "cached_rows", "most_requests", "most_tokens_sent", "suggestion")
        own = {name: value for name, value in vars(self).items() if value is not None or name not in optional}
        del own["weights"], own["estimate"]
        money = {"estimated_usd": self.estimate.usd, "usd_left_today": self.estimate.usd_left_today}
        own |= {name: value for name, value in money.items() if value is not None}
        return own | self.weights().json


def seconds_across_resets(budget: Budget, requests: int, tokens: int, window_seconds: float) -> float:
    """Until the last request of a job that today's quota cannot cover. 0 if it can, or if waiting would not help."""
    later = requests - budget.requests_left(tokens)
    returning = (state for state in budget.slot_states if state.returns_at(budget.now))
    states = [replace(state, today=DayUse(), hold=None) for state in returning]
    new_day = replace(budget, slot_states=states, share=budget.share and replace(budget.share, used=0))
    if later <= 0 or not (daily := new_day.requests_left(tokens)):
        return 0
    whole_days, on_last_day = divmod(later - 1, daily)
    last_reset = days.midnight(budget.now, days_ahead=whole_days + 1)
    return last_reset - budget.now + new_day.seconds_waiting(on_last_day + 1, tokens, window_seconds)


def seconds_a_request(tx: Transaction, budget: Budget, window_seconds: float) -> float:
    destination = budget.routing.destination
    return calls.typical_seconds(tx, destination.id if destination else None) or window_seconds / 3


def about_input(corpus: Corpus, texts: Texts, redactions: int, settings: Settings, budget: Budget) -> JsonObject:
    """The fields that do not depend on how it is asked. `redactions` are those in the question."""
    destination = budget.routing.destination
    is_counted = budget.has_daily_quota and bool(destination or settings.keys)
    return {
        "destination": destination.shown if destination else budget.routing.vertex or None,
        "files": len(corpus.labels),
        "media_files": len({one.label for one in corpus.documents if isinstance(one, MediaDocument)}),
        "requests_left_today": budget.left_today if is_counted or budget.share else None,
        "reset_eta_pt": days.iso(days.next_reset(budget.now)) if budget.has_daily_quota or budget.share else None,
        "weights": cache(partial(weights_of, corpus, texts)),
        "skipped": len(corpus.skips_to_show),
        "withheld": sum(skip.withheld for skip in corpus.skipped),
        "redactions": redactions + corpus.redactions,
    }
