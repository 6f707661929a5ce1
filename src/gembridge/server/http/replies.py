"""JSON replies, and the status that each failure has."""

import math
from typing import Any

from starlette.responses import Response

from gembridge.errors import GembridgeError, JsonObject, UsageError
from gembridge.server.paging import dump

_STATUS = {
    400: ("bad_ticket", "bad_signature", "bad_json"),
    401: ("unauthorized",),
    403: ("origin_not_allowed",),
    404: ("not_found", "unknown_job", "upload_not_found"),
    408: ("upload_stalled",),
    409: ("already_uploaded", "request_id_reused", "cancelled"),
    410: ("ticket_expired",),
    413: ("request_too_large", "size_mismatch", "file_too_large", "input_too_large", "prompt_too_large"),
    421: ("host_not_allowed",),
    429: ("too_many_jobs", "too_many_transfers", "quota_exhausted", "plan_budget_insufficient", "share_exhausted"),
    500: ("internal",),
    503: ("shutting_down", "no_api_key", "store_unavailable", "no_worker"),
    507: ("store_full",),
}
_STATUS_OF = {code: status for status, codes in _STATUS.items() for code in codes}


def json_reply(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(dump(body), status, {"Cache-Control": "no-store", **(headers or {})}, "application/json")


def refusal(error: GembridgeError) -> Response:
    return failure(error.to_json(), otherwise=400 if isinstance(error, UsageError) else 502)


def failure(body: JsonObject, *, otherwise: int = 502) -> Response:
    wait = body.get("retry_after_s")
    status = _STATUS_OF.get(body.get("error", ""), 429 if wait else otherwise)
    headers = {"Retry-After": str(math.ceil(wait))} if wait else {}
    if body.get("error") in ("upload_stalled", "too_many_transfers"):
        # Or the connection would stay open for the rest of the body.
        headers["Connection"] = "close"
    return json_reply(body, status, {**headers, **({"WWW-Authenticate": "Bearer"} if status == 401 else {})})
