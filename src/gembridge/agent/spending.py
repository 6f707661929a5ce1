"""The requests that a turn cost. The CLI counts tokens but not requests, so those are told from its events."""

import re
from collections import Counter
from dataclasses import dataclass, field

from gembridge.errors import GembridgeError

# The ledger's words for a failed request, by what the CLI says when it retries one.
_STATUS_OF_NOTICE = {
    "quota": r"\b429\b|quota|rate.limit",
    "http5xx": r"\b5\d\d\b|\b5xx\b",
    "blocked": r"NO_FINISH_REASON|NO_RESPONSE_TEXT|SAFETY|BLOCKED",
}
_STATUS_OF_CODE = {
    "quota_exhausted": "quota",
    "blocked": "blocked",
    "no_answer": "blocked",
    "model_not_found": "http4xx",
}


@dataclass(frozen=True)
class Use:
    model: str
    requests: int
    tokens_in: int = 0
    tokens_out: int = 0
    status: str = "ok"


@dataclass
class Spending:
    model: str = "auto"  # As it was asked for. Only a turn that ends well says what an alias stood for.
    tokens: dict[str, tuple[int, int]] = field(default_factory=dict)  # In and out, by model.
    _statuses: Counter[str] = field(default_factory=Counter)
    _awaiting_reply: bool = False

    @property
    def requests(self) -> int:
        return self._statuses.total()

    def asked(self) -> None:
        self._awaiting_reply = True

    def answered(self) -> None:
        self._statuses["ok"] += self._awaiting_reply
        self._awaiting_reply = False

    def retried(self, notice: str) -> None:
        known = (status for status, words in _STATUS_OF_NOTICE.items() if re.search(words, notice, re.IGNORECASE))
        self._statuses[next(known, "network")] += 1

    def entries(self, error: GembridgeError | None) -> list[Use]:
        tokens = {model: counts for model, counts in self.tokens.items() if any(counts)}
        # Any model beside the busiest did its routing.
        main = max(tokens, key=tokens.__getitem__, default=next(iter(self.tokens), self.model))
        statuses = self._statuses.copy()
        if self._awaiting_reply and not (error and error.code == "prompt_too_large"):
            statuses[_status_of(error) if error else "ok"] += 1
        return [
            *(Use(model, 1, *counts) for model, counts in tokens.items() if model != main),
            *(
                Use(main, count, *(tokens.get(main, (0, 0)) if status == "ok" else (0, 0)), status=status)
                for status, count in (+statuses).items()
            ),
        ]


def _status_of(error: GembridgeError) -> str:
    if error.code in _STATUS_OF_CODE:
        return _STATUS_OF_CODE[error.code]
    return f"http{error.details['http_status'] // 100}xx" if "http_status" in error.details else "network"
