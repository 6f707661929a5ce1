"""Expected failures. Each has a stable code, says what happened, and says what to do next."""

from typing import Any, TypeAlias

JsonObject: TypeAlias = dict[str, Any]
JsonValue: TypeAlias = JsonObject | list[Any] | str | float | bool | None

# An error that was stored with a job, or sent by a server, has lost its class. These codes come back as `UsageError`.
_USAGE_CODES = (
    *("bad_config", "no_api_key", "invalid_argument", "missing_input", "prompt_too_large", "session_expired"),
    *("path_not_found", "path_not_allowed", "path_protected", "outside_roots", "credential_file", "file_too_large"),
    *("program_not_found", "no_private_provider", "media_not_supported"),
)


class GembridgeError(Exception):
    """Work could not be done. The command exits 1; a tool returns `isError`."""

    def __init__(self, code: str, message: str, fix: str, **details: Any) -> None:
        super().__init__(f"{message} {fix}")
        self.code = code
        self.message = message
        self.fix = fix
        self.details = details

    def __reduce__(self) -> tuple[Any, ...]:
        """It may be raised in a worker process."""
        return type(self), (self.code, self.message, self.fix), {"details": self.details}

    def to_json(self) -> JsonObject:
        return {"error": self.code, "message": self.message, "fix": self.fix, **self.details}


class UsageError(GembridgeError):
    """The arguments or the configuration are wrong, and nothing was spent. The command exits 2."""


def error_from_json(json: JsonObject) -> GembridgeError:
    """The reverse of `to_json`."""
    details = dict(json)
    code, message, fix = (str(details.pop(name, "")) for name in ("error", "message", "fix"))
    error = (UsageError if code in _USAGE_CODES else GembridgeError)(code, message, fix)
    error.details.update(details)
    return error


def error_from_agent_json(json: JsonObject) -> GembridgeError:
    """The `gemini` tool puts the message in `error`, and the code in `code`."""
    details = dict(json)
    code, message = details.pop("code", ""), details.pop("error", "")
    return error_from_json({**details, "error": code, "message": message})


def request_id_reused(job_id: str) -> UsageError:
    fix = "Choose a new request_id or leave it out; analyze_result returns the earlier job."
    return UsageError("request_id_reused", f"request_id {job_id!r} belongs to a job with other input.", fix)


def snapshot_gone() -> GembridgeError:
    message = "The saved copy of this input has been pruned or damaged."
    return GembridgeError("snapshot_gone", message, "Ask again with the same input; finished chunks are cached.")


CRASHED = GembridgeError("internal", "gembridge hit a bug.", "`gembridge logs` has the traceback; please report it.")
