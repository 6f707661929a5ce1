"""Google's error bodies."""

from dataclasses import dataclass

from .transport import Response

RPC = "type.googleapis.com/google.rpc."
METRICS = "generativelanguage.googleapis.com/generate_content_free_tier_"
OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."
HELP = {
    "@type": RPC + "Help",
    "links": [{"description": "Rate limits", "url": "https://ai.google.dev/gemini-api/docs"}],
}
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    402: "RESOURCE_EXHAUSTED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


@dataclass(frozen=True)
class Quota:
    id: str
    metric: str


RPD = Quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier", METRICS + "requests")
RPM = Quota("GenerateRequestsPerMinutePerProjectPerModel-FreeTier", METRICS + "requests")
TPM = Quota("GenerateContentInputTokensPerModelPerMinute-FreeTier", METRICS + "input_token_count")


class ApiError(Exception):
    def __init__(self, code, message, *, status=None, details=()):
        super().__init__(message)
        error = {"code": code, "message": message, "status": status or STATUSES[code]}
        self.response = Response(code, {"error": error | ({"details": list(details)} if details else {})})


def over_quota(model, quotas, value, delay):
    lines = [f"* Quota exceeded for metric: {quota.metric}, limit: {value}, model: {model}" for quota in quotas]
    violations = [
        {"quotaMetric": quota.metric, "quotaId": quota.id, "quotaDimensions": {"location": "global", "model": model}}
        | ({"quotaValue": str(value)} if value else {})
        for quota in quotas
    ]
    seconds = f"{delay:.3f}".rstrip("0").rstrip(".") + "s"
    details = [
        HELP,
        {"@type": RPC + "QuotaFailure", "violations": violations},
        {"@type": RPC + "RetryInfo", "retryDelay": seconds},
    ]
    return ApiError(429, "\n".join([OVER_QUOTA, *lines, f"Please retry in {seconds}."]), details=details)


def not_on_tier(model):
    return over_quota(model, [RPD, RPM, TPM], 0, delay=17)


def invalid_key():
    reason = {"@type": RPC + "ErrorInfo", "reason": "API_KEY_INVALID", "domain": "googleapis.com"}
    return ApiError(400, "API key not valid. Please pass a valid API key.", details=[reason])


def unknown_model(model, version="v1beta"):
    return ApiError(404, f"models/{model} is not found for API version {version}, or is not supported.")


def too_large(tokens, most):
    return ApiError(400, f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({most}).")
