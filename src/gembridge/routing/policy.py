"""One policy for each kind of failure: what it rules out, for how long, and whether it used quota."""

import random
from dataclasses import dataclass
from typing import Literal

from gembridge.errors import GembridgeError
from gembridge.models.destination import Destination
from gembridge.models.failures import Failure, FailureKind
from gembridge.routing import days
from gembridge.routing.slots import Slot
from gembridge.settings.config import provider_of
from gembridge.settings.keys import KEY_PAGE
from gembridge.store.usage import Hold

HOUR = 3600
DAY = 24 * HOUR


@dataclass(frozen=True, kw_only=True)
class Policy:
    # What the failure rules out. `pool` is one model in one project; `model` is that model for everyone.
    scope: Literal["key", "project", "pool", "model", "file", "request"]
    # The length of a hold, which is too long to wait for.
    seconds: float = 0
    # The length of a cooldown, in quota minutes. A request waits for its end if no other slot has room.
    windows: float = 0
    uses_quota: bool = False
    # How often one request may fail this way. None if each failure rules out a slot, as the slots then run out.
    tries: int | None = None
    # The job's other requests would fail in the same way, so they are not sent.
    ends_job: bool = False
    code: str
    fix: str


_QUOTA_FIX = "Wait for the reset, allow a weaker model with overflow=lite, or use a paid key."
_BUSY_FIX = "Another program may be using this key. Try again in a minute."
_KEY_FIX = f"Make a new key at {KEY_PAGE} and add it with `gembridge keys add`."
_MODEL_FIX = "Choose another model, or leave `model` out to use the chain; `gembridge doctor` lists what the key sees."
_LATER_FIX = "Ask again later; finished chunks are cached."
_NETWORK_FIX = "Check the network, HTTPS_PROXY and GOOGLE_GEMINI_BASE_URL, then ask again."

POLICIES = {
    FailureKind.DAILY_QUOTA: Policy(scope="pool", seconds=DAY, code="quota_exhausted", fix=_QUOTA_FIX),
    FailureKind.MINUTE_QUOTA: Policy(scope="pool", windows=1, tries=8, code="rate_limited", fix=_BUSY_FIX),
    FailureKind.TOKEN_QUOTA: Policy(scope="pool", windows=1, tries=8, code="rate_limited", fix=_BUSY_FIX),
    FailureKind.THROTTLED: Policy(scope="pool", windows=0.5, tries=5, code="rate_limited", fix=_BUSY_FIX),
    FailureKind.NOT_ON_TIER: Policy(scope="pool", seconds=DAY, code="model_unavailable", fix=_MODEL_FIX),
    FailureKind.NO_MODEL: Policy(scope="pool", seconds=DAY, code="model_unavailable", fix=_MODEL_FIX),
    FailureKind.BAD_KEY: Policy(scope="key", seconds=DAY, code="invalid_api_key", fix=_KEY_FIX),
    FailureKind.LEAKED_KEY: Policy(scope="key", seconds=3650 * DAY, code="invalid_api_key", fix=_KEY_FIX),
    FailureKind.BILLING: Policy(
        scope="project",
        seconds=HOUR / 6,
        code="billing_stopped",
        fix="Add credit or raise the spend cap in AI Studio, then run `gembridge doctor`.",
    ),
    FailureKind.PROJECT_DENIED: Policy(
        scope="project",
        seconds=HOUR,
        code="project_denied",
        fix="Enable the Gemini API for this project, or use another project's key, then run `gembridge doctor`.",
    ),
    FailureKind.LOCATION: Policy(
        scope="request",
        uses_quota=True,
        tries=1,
        ends_job=True,
        code="location_unsupported",
        fix="Google does not serve this tier where the request came from. Check HTTPS_PROXY, or enable billing.",
    ),
    FailureKind.FILE_GONE: Policy(scope="file", tries=2, code="file_upload_failed", fix=_LATER_FIX),
    FailureKind.TOO_LARGE: Policy(
        scope="request", uses_quota=True, tries=1, code="too_large", fix="Send less at once."
    ),
    FailureKind.BAD_REQUEST: Policy(
        scope="request",
        uses_quota=True,
        tries=1,
        code="bad_request",
        fix="Check `model`, `json_schema`, `max_output_tokens` and the files' types against that message.",
    ),
    FailureKind.OVERLOADED: Policy(
        scope="model", windows=2, uses_quota=True, tries=4, code="overloaded", fix=_LATER_FIX
    ),
    FailureKind.INTERNAL: Policy(scope="request", uses_quota=True, tries=2, code="provider_error", fix=_LATER_FIX),
    FailureKind.TIMEOUT: Policy(
        scope="request",
        uses_quota=True,
        tries=2,
        code="timeout",
        fix="Ask again with a lower thinking_level, or raise silence_timeout_seconds or the deadline that you set.",
    ),
    FailureKind.DROPPED: Policy(scope="request", uses_quota=True, tries=3, code="network_error", fix=_NETWORK_FIX),
    FailureKind.UNREACHABLE: Policy(scope="request", tries=3, ends_job=True, code="network_error", fix=_NETWORK_FIX),
    FailureKind.BLOCKED: Policy(
        scope="request", uses_quota=True, tries=1, code="blocked", fix="Reword the task, or leave that content out."
    ),
    FailureKind.EMPTY: Policy(
        scope="request",
        uses_quota=True,
        tries=1,
        code="empty_answer",
        fix="Ask again. Thinking counts against max_output_tokens, so raise that or lower thinking_level.",
    ),
    FailureKind.LOADING: Policy(scope="request", tries=20, ends_job=True, code="overloaded", fix=_LATER_FIX),
    FailureKind.CROWDED: Policy(scope="request", tries=6, code="overloaded", fix=_LATER_FIX),
    FailureKind.MAYBE_TRUNCATED: Policy(scope="request", uses_quota=True, tries=2, code="too_large", fix=_LATER_FIX),
    FailureKind.FORWARDED: Policy(
        scope="request",
        tries=1,
        ends_job=True,
        code="no_private_provider",
        fix="Name a model that runs on that server itself. Nothing was sent.",
    ),
}
_SERVER_KEY_FIX = "Check `providers.{}.api_key_env` in config.yaml, and the key in that variable."
_SERVER_FIX = (
    "Check that the server is running, and `providers.{}.base_url` in config.yaml; `gembridge doctor` tries it."
)
# For a provider of config.yaml, whose name is filled in.
_SERVER_FIXES = {
    FailureKind.BAD_KEY: _SERVER_KEY_FIX,
    FailureKind.PROJECT_DENIED: _SERVER_KEY_FIX,
    FailureKind.BILLING: "Add credit to the account of the provider {}.",
    FailureKind.NO_MODEL: "Correct the name after `{}/`, or install the model on that server.",
    FailureKind.UNREACHABLE: _SERVER_FIX,
    FailureKind.DROPPED: _SERVER_FIX,
}


class RequestFailed(GembridgeError):
    def __init__(
        self,
        kind: FailureKind,
        message: str,
        *,
        fix: str = "",
        code: str = "",
        ends_job: bool = False,
        **details: object,
    ) -> None:
        policy = POLICIES[kind]
        super().__init__(code or policy.code, message, fix or policy.fix, **details)
        self.ends_job = ends_job or policy.ends_job


def ends_job(error: GembridgeError) -> bool:
    """Whether the job's other requests would meet it too."""
    return error.code == "cancelled" or (isinstance(error, RequestFailed) and error.ends_job)


class TooLarge(RequestFailed):
    """The request must be split into `pieces`, and never sent again as it is."""

    def __init__(self, tokens: int, limit: int | None, *, by_provider: bool, to: Destination | None = None) -> None:
        name = to.id if to else "Google"
        most = f"; a request may hold {limit:,}" if limit and limit < tokens else f", which {name} found too many"
        fix = f"Send less at once, or give {to.shown} a larger context." if to else ""
        super().__init__(FailureKind.TOO_LARGE, f"The request is about {tokens:,} tokens{most}.", fix=fix)
        self.by_provider = by_provider
        self.pieces = max(2, -(-tokens * 10 // (limit * 9))) if limit else 2


def failed_at_server(failure: Failure, model_id: str) -> RequestFailed:
    """At a provider of config.yaml. Nothing is set aside there, since its owner can mend it at once."""
    provider = provider_of(model_id)
    fix = _SERVER_FIXES.get(failure.kind, "").format(provider)
    ends_job = bool(POLICIES[failure.kind].seconds)
    return RequestFailed(failure.kind, f"{model_id}: {failure.message}", fix=fix, ends_job=ends_job, provider=provider)


def is_cooldown(hold: Hold) -> bool:
    return POLICIES[FailureKind(hold.kind)].windows > 0


def hold_for(failure: Failure, slot: Slot, now: float, window_seconds: float) -> Hold | None:
    policy = POLICIES[failure.kind]
    project, model = slot.pool
    if (slot.destination and policy.seconds) or (slot.vertex and policy.scope in ("key", "project")):
        return None
    if failure.kind is FailureKind.DAILY_QUOTA:
        until = _daily_reset(failure, now)
    elif policy.windows:
        delay = policy.windows * window_seconds if failure.retry_after is None else min(failure.retry_after, HOUR)
        until = now + jittered(delay)
    else:
        until = now + policy.seconds
    scope = {
        "key": {"key_id": slot.key_id},
        "project": {"project": project},
        "pool": {"project": project, "model": model, "limits_signature": slot.limits_signature},
        "model": {"model": model},
    }.get(policy.scope)
    return Hold(**scope, kind=failure.kind.value, until=until, reason=describe(failure, slot, now)) if scope else None


def describe(failure: Failure, slot: Slot, now: float) -> str:
    if slot.vertex:
        return f"{slot.model.id} on {slot.vertex}: {failure.message}"
    if failure.kind is FailureKind.DAILY_QUOTA:
        return f"{slot.model.id} has no quota on key {slot.key_id} until {days.iso(_daily_reset(failure, now))}."
    if failure.kind is FailureKind.NOT_ON_TIER:
        return f"{slot.model.id} is not on the tier of key {slot.key_id}."
    if POLICIES[failure.kind].scope in ("key", "project") and not slot.destination:
        return f"Key {slot.key_id} is set aside: {failure.message}"
    return f"{slot.model.id}: {failure.message}"


def jittered(seconds: float) -> float:
    return seconds * random.uniform(1, 1.2)


def _daily_reset(failure: Failure, now: float) -> float:
    # A delay of seconds on a daily 429 is misleading; one of hours may be the true reset.
    delay = failure.retry_after or 0
    return min(days.next_reset(now), now + delay) if delay >= HOUR else days.next_reset(now)
