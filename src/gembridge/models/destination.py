"""A model of a provider in config.yaml, as its server described it when a job was planned."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from gembridge.models.table import Limits, Model
from gembridge.settings.config import Config

# OpenRouter speaks the OpenAI protocol, but must be told not to shorten prompts.
Api: TypeAlias = Literal["openai", "openrouter", "ollama"]
# Stands for a limit that nobody has set.
UNLIMITED = 10**9
# Taken where neither the server nor config.yaml gives a context size.
ASSUMED_CONTEXT = 4096
_MOST_OUTPUT = 16_384


@dataclass(frozen=True, kw_only=True)
class Destination:
    """It is stored with the job, so that a resumed job has the same server and sizes."""

    provider: str
    # The server's own name for the model.
    name: str
    base_url: str
    api: Api
    # None if unknown.
    context_tokens: int | None = None
    max_output: int | None = None
    parallel: int = 1
    # True also where the server does not say. It then refuses them itself.
    takes_images: bool = True
    thinks: bool = False
    # The host to which an Ollama passes the requests for a cloud model.
    forwards_to: str | None = None

    @property
    def id(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def address(self) -> str:
        """Where the input ends up. Consent is given for this."""
        return self.base_url + (f", which forwards it to {self.forwards_to}" if self.forwards_to else "")

    @property
    def shown(self) -> str:
        return f"{self.id} at {self.address}"

    def model(self, config: Config) -> Model:
        """Prompt and reply share the context, and a quarter of it is kept for the reply."""
        override = config.models.get(self.id)
        window = self.context_tokens or ASSUMED_CONTEXT
        window = min(window, (override and override.window) or window)
        wanted = (override and override.max_output) or min(window // 4, self.max_output or _MOST_OUTPUT, _MOST_OUTPUT)
        return Model(self.id, window, min(wanted, window // 2), ())


def limits_of(model_id: str, config: Config) -> Limits:
    """Only what config.yaml sets for this very model: `default` there describes Google's quota."""
    override = config.limits.get(model_id)
    given = override.model_dump(exclude_none=True) if override else {}
    return Limits(**{"rpm": UNLIMITED, "tpm": UNLIMITED, "rpd": UNLIMITED, **given})
