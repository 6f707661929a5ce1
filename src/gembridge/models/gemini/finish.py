"""What Google's finish reasons mean."""

from gembridge.models.messages import StopReason

_KNOWN = {
    "STOP": StopReason.COMPLETE,
    "MAX_TOKENS": StopReason.OUTPUT_LIMIT,
    "CONTINUATION": StopReason.PAUSED,
    "OTHER": StopReason.MALFORMED,
    "UNEXPECTED_TOOL_CALL": StopReason.MALFORMED,
}


def stop_reason_of(finish: str) -> StopReason:
    if "RECITATION" in finish:
        return StopReason.RECITED
    if finish.startswith("MALFORMED_"):
        return StopReason.MALFORMED
    # Google adds reasons, and one that we do not know may be a new safety block.
    return _KNOWN.get(finish, StopReason.BLOCKED)
