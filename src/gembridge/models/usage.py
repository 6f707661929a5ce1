"""What a request is billed for."""

from dataclasses import dataclass
from typing import Any

from gembridge.foreign_json import objects_in
from gembridge.models.tokens import token_count


@dataclass(frozen=True, kw_only=True)
class Usage:
    # Both None if the provider stated only the cost.
    tokens_in: int | None
    tokens_out: int | None
    # Parts of `tokens_in`.
    cached: int = 0
    audio: int = 0
    # A part of `tokens_out`.
    thinking: int = 0
    # Whether the flex tier served it. None if the reply does not say.
    flex: bool | None = None
    # The cost, if the reply states it.
    usd: float | None = None


def gemini_usage(metadata: dict[str, Any]) -> Usage | None:
    """From a reply's `usageMetadata`."""

    def count(name: str) -> int:
        return token_count(metadata.get(name)) or 0

    if not (prompt := count("promptTokenCount")):
        return None
    details = objects_in(metadata.get("promptTokensDetails"))
    audio = sum(token_count(one.get("tokenCount")) or 0 for one in details if one.get("modality") == "AUDIO")
    tier = str(metadata.get("trafficType") or metadata.get("serviceTier") or "").lower()
    return Usage(
        tokens_in=prompt + count("toolUsePromptTokenCount"),
        tokens_out=count("candidatesTokenCount") + count("thoughtsTokenCount"),
        cached=min(count("cachedContentTokenCount"), prompt),
        audio=min(audio, prompt),
        thinking=count("thoughtsTokenCount"),
        flex="flex" in tier if tier else None,
    )


def stated_usd(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e6 else None
