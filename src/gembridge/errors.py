"""Expected failures. Each has a stable code, says what happened, and says what to do next."""

from typing import Any, TypeAlias

JsonObject: TypeAlias = dict[str, Any]


class GembridgeError(Exception):
    """Work could not be done. The command exits 1; a tool returns `isError`."""

    def __init__(self, code: str, message: str, fix: str, **details: Any) -> None:
        super().__init__(f"{message} {fix}")
        self.code = code
        self.message = message
        self.fix = fix
        self.details = details

    def to_json(self) -> JsonObject:
        return {"error": self.code, "message": self.message, "fix": self.fix, **self.details}


class UsageError(GembridgeError):
    """The arguments or the configuration are wrong, and nothing was spent. The command exits 2."""


CRASHED = GembridgeError("internal", "gembridge hit a bug.", "`gembridge logs` has the traceback; please report it.")
