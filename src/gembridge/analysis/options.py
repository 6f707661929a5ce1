"""The options that shape or route an answer, and the digest that cache keys are made with."""

import hashlib
import json
from dataclasses import dataclass, field

from gembridge.analysis.earlier import Earlier
from gembridge.errors import JsonObject
from gembridge.models.messages import ThinkingLevel
from gembridge.routing.slots import Routing
from gembridge.settings import Settings
from gembridge.store.prune import DAY


@dataclass(frozen=True, kw_only=True)
class Options:
    thinking_level: ThinkingLevel = "medium"
    wants_json: bool = False
    json_schema: JsonObject | None = None
    max_output_tokens: int | None = None
    routing: Routing = field(default_factory=Routing)
    # Held at each reservation, so that retries count too.
    max_requests: int | None = None
    # Whether replies that other jobs have paid for may be used.
    uses_cache: bool = True
    earlier: Earlier | None = None

    @property
    def earlier_text(self) -> str:
        """It stands before the task."""
        return self.earlier.text if self.earlier else ""

    def cache_seconds(self, settings: Settings) -> float:
        """How old another job's reply may be."""
        return settings.config.retention.cache_days * DAY if self.uses_cache else 0

    @property
    def asked(self) -> tuple[object, ...]:
        """What tells a repeated call from another. The provider is left out, since it changes with the quota."""
        own = (self.thinking_level, self.wants_json, self.json_schema, self.max_output_tokens, self.routing.model)
        return (*own, *filter(None, [self.earlier_text, self.routing.private]))

    @property
    def shape(self) -> tuple[object, ...]:
        """The options that change an answer, for cache keys. Gemini's model counts only if the caller named one."""
        return (*self.asked, self.routing.name) if self.routing.destination else self.asked


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
