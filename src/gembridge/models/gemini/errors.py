"""Classify a failure by the structure of Google's error."""

import math
import re
from typing import Any

from gembridge.foreign_json import objects_in
from gembridge.models.failures import Failure, FailureKind


def classify(status: int, body: Any) -> Failure:
    """`body` is the parsed JSON of an error reply, or anything at all from a proxy."""
    if isinstance(body, list) and body:
        body = body[0]
    error = body.get("error") if isinstance(body, dict) else None
    if not isinstance(error, dict):
        kind = (
            FailureKind.THROTTLED
            if status == 429
            else FailureKind.DROPPED
            if status >= 500
            else FailureKind.UNREACHABLE
        )
        return Failure(kind, f"HTTP {status} came from something that is not the Gemini API, such as a proxy.", status)

    message = str(error.get("message") or f"HTTP {status}")[:4000]
    details = objects_in(error.get("details"))
    violations = [violation for detail in details for violation in objects_in(detail.get("violations"))]
    limits = {_limit_name(violation): _limit(violation) for violation in violations}
    delays = (_number(str(detail.get("retryDelay")).removesuffix("s")) for detail in details)
    reasons = {str(detail.get("reason")) for detail in details} | {str(error.get("status"))}
    return Failure(
        _kind(status, message.lower(), reasons, limits),
        message,
        status,
        retry_after=next((delay for delay in delays if delay is not None), None),
        limits={name: value for name, value in limits.items() if name in ("rpm", "tpm", "rpd") and value},
    )


def foreign_reply() -> Failure:
    return Failure(FailureKind.DROPPED, "The reply was not in the Gemini API's format; a proxy may have sent it.")


def _kind(status: int, message: str, reasons: set[str], limits: dict[str, int | None]) -> FailureKind:
    if status == 402 or (status in (400, 429) and re.search(r"spend(ing)? cap|prepayment credits", message)):
        return FailureKind.BILLING
    if status == 429:
        if re.search(r"limit: 0(?![\d.]*\d)", message) or 0 in limits.values():
            return FailureKind.NOT_ON_TIER
        if "rpd" in limits or "tpd" in limits:
            return FailureKind.DAILY_QUOTA
        return (
            FailureKind.TOKEN_QUOTA
            if "tpm" in limits
            else FailureKind.MINUTE_QUOTA
            if "rpm" in limits
            else FailureKind.THROTTLED
        )
    if status == 401 or "API_KEY_INVALID" in reasons or message.startswith(("api key not valid", "api key expired")):
        return FailureKind.BAD_KEY
    if status == 403:
        return _denied(message, reasons)
    if status == 404 or "only supports interactions" in message:
        return FailureKind.NO_MODEL
    if "FAILED_PRECONDITION" in reasons and re.search(r"location|country|region", message):
        return FailureKind.LOCATION
    if status == 413 or (status == 400 and re.search(r"exceeds the maximum number of tokens|payload size", message)):
        return FailureKind.TOO_LARGE
    if status in (408, 504):
        return FailureKind.TIMEOUT
    return (
        FailureKind.OVERLOADED if status == 503 else FailureKind.INTERNAL if status >= 500 else FailureKind.BAD_REQUEST
    )


def _denied(message: str, reasons: set[str]) -> FailureKind:
    if "access the file" in message:
        return FailureKind.FILE_GONE
    if "leaked" in message:
        return FailureKind.LEAKED_KEY
    if reasons & {"SERVICE_DISABLED", "BILLING_DISABLED"}:
        return FailureKind.PROJECT_DENIED
    if "CONSUMER_SUSPENDED" in reasons or any(reason.startswith("API_KEY_") for reason in reasons):
        return FailureKind.BAD_KEY
    if re.search(r"\bmodels?\b|\bgem(ini|ma)-\w", message):
        return FailureKind.NO_MODEL
    if re.search(r"api[ _]key|are blocked", message):
        return FailureKind.BAD_KEY
    # A single closed model gives a bare "The caller does not have permission". Trying the others uses no quota.
    return FailureKind.PROJECT_DENIED if "project" in message else FailureKind.NO_MODEL


def _limit_name(violation: dict[str, Any]) -> str:
    quota_id = str(violation.get("quotaId"))
    period = "d" if "PerDay" in quota_id else "m" if "PerMinute" in quota_id else "?"
    return f"{'t' if 'Token' in quota_id else 'r'}p{period}"


def _limit(violation: dict[str, Any]) -> int | None:
    value = _number(violation.get("quotaValue"))
    return None if value is None else math.ceil(value)


def _number(value: Any) -> float | None:
    return float(str(value)) if re.fullmatch(r"[0-9]{1,12}(\.[0-9]{1,12})?", str(value)) else None
