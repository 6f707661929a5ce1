"""Why a request failed. Each provider sorts its own errors into these kinds."""

from dataclasses import dataclass, field
from enum import StrEnum

from gembridge.models.usage import Usage

MESSAGE_CHARS = 300


class FailureKind(StrEnum):
    DAILY_QUOTA = "daily_quota"
    MINUTE_QUOTA = "minute_quota"
    TOKEN_QUOTA = "token_quota"
    THROTTLED = "throttled"
    NOT_ON_TIER = "not_on_tier"
    BILLING = "billing"
    BAD_KEY = "bad_key"
    LEAKED_KEY = "leaked_key"
    PROJECT_DENIED = "project_denied"
    LOCATION = "location"
    NO_MODEL = "no_model"
    FILE_GONE = "file_gone"
    TOO_LARGE = "too_large"
    BAD_REQUEST = "bad_request"
    OVERLOADED = "overloaded"
    INTERNAL = "internal"
    TIMEOUT = "timeout"
    DROPPED = "dropped"
    UNREACHABLE = "unreachable"
    BLOCKED = "blocked"
    EMPTY = "empty"
    # The server is still loading its model.
    LOADING = "loading"
    # The server has no room for this request beside the others that it is running.
    CROWDED = "crowded"
    # The server's count of the prompt's tokens is one at which servers cut.
    MAYBE_TRUNCATED = "maybe_truncated"
    # A provider that is marked private would pass the request on.
    FORWARDED = "forwarded"


@dataclass(eq=False)
class Failure(Exception):
    kind: FailureKind
    message: str
    http_status: int | None = None
    retry_after: float | None = None
    # The real limits that the provider named, by `rpm`, `tpm` or `rpd`.
    limits: dict[str, int] = field(default_factory=dict)
    tokens_in: int | None = None
    # For a prompt that was too large: how much the server has shown that it takes.
    most_tokens: int | None = None
    # For a reply that was whole, and so billed, but of no use.
    usage: Usage | None = None


def no_such_model(offered: list[str]) -> Failure:
    more = f" and {len(offered) - 8:,} more" if len(offered) > 8 else ""
    message = f"The server has no such model. It has {', '.join(offered[:8]) or 'none'}{more}."
    return Failure(FailureKind.NO_MODEL, short_line(message), 404)


def short_line(text: str) -> str:
    """A provider's own words, made short and fit to print."""
    return "".join(filter(str.isprintable, " ".join(text.split())[:MESSAGE_CHARS]))
