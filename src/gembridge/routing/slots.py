"""The keys and models that a request may use, in order of preference."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal, TypeAlias

from gembridge.models.profile import Profile
from gembridge.models.registry import default_profile
from gembridge.models.table import Limits, Model
from gembridge.settings import Settings
from gembridge.settings.config import Tier
from gembridge.settings.keys import ApiKey
from gembridge.store.usage import Pool

Overflow: TypeAlias = Literal["off", "lite", "lite+gemma"]
Route: TypeAlias = Literal["best_available", "optimal"]


class Strength(IntEnum):
    """The group of models that one belongs to. A higher number is a weaker group."""

    CHAIN = 0
    LITE = 1
    GEMMA = 2


WEAKEST: dict[Overflow, Strength] = {"off": Strength.CHAIN, "lite": Strength.LITE, "lite+gemma": Strength.GEMMA}


@dataclass(frozen=True, kw_only=True)
class Routing:
    """A caller's choice of models, and of what to wait for."""

    model: str | None = None
    overflow: Overflow = "off"
    route: Route = "best_available"
    wait_for_minute_limits: bool = True
    wait_for_reset: bool = False
    # For a whole request, and for a pause in its reply. None leaves each to config.yaml.
    timeout_seconds: float | None = None
    silence_seconds: float | None = None

    @property
    def weakest(self) -> Strength:
        return Strength.CHAIN if self.model else WEAKEST[self.overflow]


@dataclass(frozen=True, kw_only=True)
class Slot:
    """One key with one model."""

    profile: Profile
    key: ApiKey
    key_id: str
    # Whose quota the request uses. The model differs from `model.id` for a pinned id that the provider redirects.
    pool: Pool
    model: Model
    strength: Strength
    limits: Limits

    @property
    def limits_signature(self) -> str:
        """Stored with each hold and learned limit, so that they lapse when the user changes the limits."""
        return f"{self.limits.rpm}/{self.limits.tpm}/{self.limits.rpd}"


def slots_for(settings: Settings, routing: Routing) -> list[Slot]:
    """Model by model, and key by key within each. With no key, what one new key would have."""
    config, profile = settings.config, default_profile()
    table = profile.models(config)
    models: dict[str, Strength] = {table.id_of(routing.model): Strength.CHAIN} if routing.model else {}
    if not routing.model:
        tiers = (config.chain, config.overflow_models.lite, config.overflow_models.gemma)
        for strength, ids in zip(Strength, tiers[: routing.weakest + 1], strict=False):
            for model_id in ids:
                models.setdefault(table.serving(model_id), strength)
    keys = [(key, *project_of(settings, key)) for key in settings.keys or (ApiKey(""),)]
    return [
        Slot(
            profile=profile,
            key=key,
            key_id=key.fingerprint,
            pool=(project, table.serving(model_id)),
            model=table.model(model_id),
            strength=strength,
            limits=table.limits(model_id, tier),
        )
        for model_id, strength in models.items()
        for key, project, tier in keys
    ]


def project_of(settings: Settings, key: ApiKey) -> tuple[str, Tier]:
    """A key is its own project unless the user has grouped it."""
    for name, project in settings.config.projects.items():
        if key.fingerprint in project.keys:
            return f"project:{name}", project.tier or settings.config.tier
    return key.fingerprint, settings.config.tier
