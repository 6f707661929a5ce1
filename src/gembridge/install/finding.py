"""One line of `gembridge doctor`."""

from dataclasses import dataclass
from typing import Literal, Self

from gembridge.errors import GembridgeError


@dataclass(frozen=True)
class Finding:
    check: str
    # `fail` stops gembridge from answering, or breaks something that was set up. `warn` does not.
    status: Literal["ok", "warn", "fail", "skip"]
    message: str
    fix: str | None = None

    @classmethod
    def of(cls, check: str, error: GembridgeError, status: Literal["warn", "fail"] = "fail") -> Self:
        return cls(check, status, error.message, error.fix)
