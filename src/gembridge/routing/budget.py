"""What today's quota allows: how large a request may be, how many are left, and how long they will take."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gembridge.errors import GembridgeError
from gembridge.models.destination import UNLIMITED
from gembridge.models.failures import FailureKind
from gembridge.models.profile import Profile
from gembridge.progress import counted, duration
from gembridge.routing import days
from gembridge.routing.caps import Cap
from gembridge.routing.policy import RequestFailed
from gembridge.routing.shares import Share
from gembridge.routing.slot_state import Exhausted, SlotState, one_per_pool
from gembridge.routing.slots import Routing, Strength


@dataclass(frozen=True)
class Budget:
    slot_states: Sequence[SlotState]
    now: float
    routing: Routing
    # The caller's, on a gateway that gives them one.
    share: Share | None = None
    # The requests that running jobs have yet to send.
    promised: int = 0
    # The limits in dollars that the caller is under.
    caps: Sequence[Cap] = ()

    @property
    def profile(self) -> Profile:
        """Of the provider that the requests would go to."""
        return self.slot_states[0].slot.profile

    @property
    def has_daily_quota(self) -> bool:
        """Another provider has one only if config.yaml sets it."""
        return self.slot_states[0].limits.rpd < UNLIMITED

    @property
    def most_output(self) -> int:
        return self.slot_states[0].slot.model.max_output

    @property
    def request_limit(self) -> int:
        """The request size that reads the most in a day. It ignores what is left today, so that cuts do not move."""
        chain = [state for state in self._pools if state.slot.strength is Strength.CHAIN]
        chain = [state for state in chain if state.returns_at(self.now)] or chain
        return max(
            {state.request_limit for state in chain},
            key=lambda size: (size * sum(other.limits.rpd for other in chain if other.request_limit >= size), size),
        )

    @property
    def configured_request_limits(self) -> list[int]:
        chain = (state.slot for state in self.slot_states if state.slot.strength is Strength.CHAIN)
        return sorted({min(slot.limits.tpm, slot.model.input_room) for slot in chain})

    @property
    def left_by_model(self) -> dict[str, int]:
        left: Counter[str] = Counter()
        for state in self._pools:
            left[state.slot.model.id] += state.left_today
        return dict(left)

    @property
    def left_today(self) -> int:
        return self.requests_left(1)

    def requests_left(self, tokens: int) -> int:
        """How many requests of this size can be served today; a smaller model takes several for each."""
        left = max(sum(s.left_today // _pieces(tokens, s) for s in self._pools if s.left_today) - self.promised, 0)
        return min(left, self.share.left) if self.share else left

    def requests_a_window(self, tokens: int) -> float:
        """A server of one's own is taken to answer in a window as many as it runs at once."""
        destination = self.routing.destination
        return min(self._allowed_a_window(tokens), destination.parallel if destination else math.inf)

    def _allowed_a_window(self, tokens: int) -> float:
        open_pools = [state for state in self._pools if state.left_today]
        strongest = min((state.slot.strength for state in open_pools), default=None)
        return sum(
            min(s.limits.rpm / _pieces(tokens, s), s.limits.tpm // tokens or s.limits.tpm / tokens)
            for s in open_pools
            if s.slot.strength == strongest
        )

    def seconds_waiting(self, requests: int, tokens: int, window_seconds: float) -> float:
        per_window = self._allowed_a_window(tokens)
        return max(math.ceil(requests / per_window) - 1, 0) * window_seconds if per_window else 0

    def check(self, requests: int, tokens: int) -> None:
        """Refuse, before anything is spent, what cannot finish today."""
        available = self.requests_left(tokens)
        if requests <= available:
            return
        if self.share and available == self.share.left:
            raise self.share.refusal(requests, self.now)
        if not any(state.left_today for state in self.slot_states):
            raise exhaustion(Exhausted(self.slot_states, self.now), self.routing)
        beyond = f" beyond the {self.promised} that running jobs need" if self.promised else ""
        raise GembridgeError(
            "plan_budget_insufficient",
            f"This needs {counted(requests, 'request')} and today's quota has {available}{beyond}. Nothing was sent.",
            f"Name fewer files, {_more_models(self.routing)}or run `gembridge ask --wait`, which sits out the resets.",
            requests_needed=requests,
            requests_available=available,
            per_model=self.left_by_model,
            reset_eta_pt=days.iso(days.next_reset(self.now)),
        )

    @property
    def _pools(self) -> list[SlotState]:
        return one_per_pool(self.slot_states)


def exhaustion(exhausted: Exhausted, routing: Routing) -> RequestFailed:
    """Why no slot can serve: the quota has ended, or every key or model is held for another reason."""
    per_model = Budget(exhausted.slot_states, exhausted.now, routing).left_by_model
    if returns_at := exhausted.returns_at:
        reset = days.iso(returns_at)
        named = routing.destination.id if routing.destination else routing.model
        quota = f"quota for {named}" if named else "quota"
        message = f"Today's {quota} is used up. It resets at {reset}, in {duration(returns_at - exhausted.now)}."
        more = "raise its `limits` in config.yaml" if routing.destination else "use a paid key"
        fix = f"Wait for the reset, {_more_models(routing)}or {more}."
        return RequestFailed(
            FailureKind.DAILY_QUOTA, message, fix=fix, ends_job=True, per_model=per_model, reset_eta_pt=reset
        )
    holds = [state.hold for state in exhausted.slot_states if state.hold]
    if not holds:
        return RequestFailed(
            FailureKind.NOT_ON_TIER, "`limits` in config.yaml allows these models nothing.", ends_job=True
        )
    reasons = list(dict.fromkeys(hold.reason for hold in holds))
    return RequestFailed(FailureKind(holds[0].kind), " ".join(reasons[:4]), ends_job=True)


def _more_models(routing: Routing) -> str:
    """Advice on a way to more quota that the request has not used. A pinned model ignores `overflow`."""
    if routing.model:
        return "leave `model` out to use the chain, "
    wider = {"off": "lite", "lite": "lite+gemma"}.get(routing.overflow)
    return f"allow a weaker model with overflow={wider}, " if wider and not routing.destination else ""


def _pieces(tokens: int, state: SlotState) -> int:
    return max(-(-tokens // state.request_limit), 1)
