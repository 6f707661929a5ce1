"""Sort the errors of llama.cpp, Ollama, vLLM, LM Studio and OpenRouter. Only their words tell some apart."""

import re
from typing import Any

from gembridge.models.failures import Failure, FailureKind
from gembridge.models.tokens import token_count

_BY_WORDS = (
    # llama.cpp, when requests that each fit have filled the context that they share.
    (r"context size has been exceeded", FailureKind.CROWDED),
    (
        r"exceed_context_size|context_length_exceeded|maximum context length|maximum model length|prompt is too long"
        r"|exceeds? (the )?(\w+ ){0,2}context|context (length|size|window) of only"
        r"|greater than the context|context overflow",
        FailureKind.TOO_LARGE,
    ),
    (r"loading model|model is (still |currently )?loading", FailureKind.LOADING),
    # llama.cpp gives these a 500, though another try would end the same way.
    (r"image input is not supported|schema conversion failed|failed to parse grammar", FailureKind.BAD_REQUEST),
    (r"insufficient_quota", FailureKind.BILLING),
)
_BY_STATUS = {
    401: FailureKind.BAD_KEY,
    402: FailureKind.BILLING,
    403: FailureKind.PROJECT_DENIED,
    404: FailureKind.NO_MODEL,
    408: FailureKind.TIMEOUT,
    413: FailureKind.TOO_LARGE,
    429: FailureKind.THROTTLED,
    503: FailureKind.CROWDED,
    504: FailureKind.TIMEOUT,
}
_CONTEXT = re.compile(r"(?:maximum context length is|context length of only) (\d{3,8})\b")


def classify(status: int, body: Any, retry_after: str | None) -> Failure:
    error = body.get("error", body) if isinstance(body, dict) else None
    fields = error if isinstance(error, dict) else {"message": error}
    if status == 200:
        # An error inside a reply has its real status, if any, in its body.
        code = fields.get("code")
        status = code if isinstance(code, int) and 400 <= code < 600 else 500
    message = str(fields.get("message") or fields.get("detail") or f"HTTP {status}")
    words = f"{fields.get('type')} {fields.get('code')} {message[:2000]}".lower()
    by_status = _BY_STATUS.get(status, FailureKind.INTERNAL if status >= 500 else FailureKind.BAD_REQUEST)
    kind = next((kind for pattern, kind in _BY_WORDS if re.search(pattern, words)), by_status)
    stated = _CONTEXT.search(words)
    context = token_count(fields.get("n_ctx")) or (int(stated[1]) if stated else 0)
    return Failure(
        kind,
        message if message.endswith((".", "!", "?")) else f"{message}.",
        status,
        retry_after=float(retry_after) if re.fullmatch("[0-9]{1,6}", retry_after := retry_after or "") else None,
        tokens_in=token_count(fields.get("n_prompt_tokens")),
        most_tokens=context * 3 // 4 or None,
    )
