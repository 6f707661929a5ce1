"""The SDK builds its types as they are first used, which takes longer than a small call. This uses them once."""

import httpx2

from gembridge.models.gemini.provider import GeminiProvider
from gembridge.models.messages import Message, Request, Timeout
from gembridge.models.table import Model
from gembridge.settings import Settings
from gembridge.settings.keys import ApiKey

_REPLY = (
    'data: {"candidates": [{"content": {"parts": [{"text": "."}]}, "finishReason": "STOP"}], "usageMetadata": {}}\n\n'
)
_MODEL = Model("rehearsal", window=1 << 20, max_output=1, thinking_levels=("medium",))


async def rehearse(settings: Settings) -> None:
    """One request, with no real key, which is answered in memory."""
    provider = GeminiProvider(settings, httpx2.MockTransport(lambda request: httpx2.Response(200, text=_REPLY)))
    try:
        request = Request(turns=(Message("user", (".",)),))
        await provider.generate(ApiKey("none"), _MODEL, request, {}, timeout=Timeout(60), on_sent=lambda: None)
    finally:
        await provider.close()
