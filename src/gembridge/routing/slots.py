"""The keys and models that a request may use, in order of preference."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Literal, TypeAlias

from gembridge.errors import UsageError
from gembridge.models.destination import UNLIMITED, Destination, limits_of
from gembridge.models.prices import Tariff, gemini_tariff, tariff_at
from gembridge.models.profile import Profile
from gembridge.models.registry import default_models, default_profile, profile_of
from gembridge.models.table import Limits, Model
from gembridge.settings import Settings
from gembridge.settings.config import Config, Tier, provider_of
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
    # Only a provider that the person marked private may be used.
    private: bool = False
    # The one model of another provider that the job was planned for. None is Gemini.
    destination: Destination | None = None
    # With no `destination`: where on Vertex AI the job was planned for, as in `Settings.vertex`.
    vertex: str = ""
    # What the answer should say about how that was chosen.
    warnings: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """Of what answers, for messages."""
        return self.destination.id if self.destination else "Vertex AI" if self.vertex else "Gemini"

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
    # None is Gemini.
    destination: Destination | None = None
    # As in `Routing`.
    vertex: str = ""
    # None if it costs nothing.
    tariff: Tariff | None = None
    # Whether to ask for the flex tier.
    flex: bool = False

    @property
    def limits_signature(self) -> str:
        """Stored with each hold and learned limit, so that they lapse when the user changes the limits."""
        return f"{self.limits.rpm}/{self.limits.tpm}/{self.limits.rpd}"


def slots_for(settings: Settings, routing: Routing) -> list[Slot]:
    """Model by model, and key by key within each. With no key, what one new key would have."""
    config, profile, destination = settings.config, default_profile(), routing.destination
    if routing.private:
        require_private_destination(config, routing)
    if destination:
        return [_slot_at(settings, destination)]
    if routing.model and provider_of(routing.model):
        message = f"{routing.model} is another provider's model, and only Gemini's can be used here."
        raise UsageError("invalid_argument", message, "Name a Gemini model, or leave `model` out.")
    table = default_models(config)
    models: dict[str, Strength] = {table.id_of(routing.model): Strength.CHAIN} if routing.model else {}
    if not routing.model:
        tiers = (gemini_chain(config), config.overflow_models.lite, config.overflow_models.gemma)
        for strength, ids in zip(Strength, tiers[: routing.weakest + 1], strict=False):
            for model_id in ids:
                models.setdefault(table.serving(model_id), strength)
    if routing.vertex:
        return [_slot_on_vertex(settings, routing.vertex, *model) for model in models.items()]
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
            tariff=gemini_tariff(config, model_id, table.serving(model_id)) if tier == "paid" else None,
            flex=tier == "paid" and config.service_tier == "flex",
        )
        for model_id, strength in models.items()
        for key, project, tier in keys
    ]


def gemini_chain(config: Config) -> tuple[str, ...]:
    """The Gemini CLI needs one even where `chain` has only other providers' models."""
    return tuple(one for one in config.chain if not provider_of(one)) or Config.model_fields["chain"].default


def require_private_destination(config: Config, routing: Routing) -> None:
    destination = routing.destination
    if not (destination and config.is_private(destination.provider) and not destination.forwards_to):
        raise not_private(routing)


def not_private(routing: Routing) -> UsageError:
    named = routing.destination.id if routing.destination else routing.model
    problem = f"{named} is not a model of one" if named else "`chain` has no model of one"
    return UsageError(
        "no_private_provider",
        f"This may go only to a provider marked `private: true`, and {problem}. Nothing was sent.",
        "Leave `model` out, or name a private provider's."
        if routing.model
        else "Mark one under `providers` in config.yaml, and add its model to `chain`; see docs/providers.md.",
    )


def _slot_at(settings: Settings, destination: Destination) -> Slot:
    config = settings.config
    configured = config.providers.get(destination.provider)
    if not configured or configured.base_url != destination.base_url:
        message = f"This job was planned for {destination.shown}, and config.yaml no longer has that provider."
        raise UsageError("bad_config", message, "Ask again; finished chunks are cached.")
    key = settings.provider_keys.get(destination.provider, ApiKey(""))
    return Slot(
        profile=profile_of(destination, on_vertex=False),
        key=key,
        key_id=key.fingerprint if key.secret else "none",
        pool=(project_of_provider(destination.provider), destination.id),
        model=destination.model(config),
        strength=Strength.CHAIN,
        limits=limits_of(destination.id, config),
        destination=destination,
        tariff=tariff_at(config, destination),
    )


def _slot_on_vertex(settings: Settings, planned_for: str, model_id: str, strength: Strength) -> Slot:
    config, table = settings.config, default_models(settings.config)
    if planned_for != settings.vertex:
        message = f"This job was planned for {planned_for}, and config.yaml no longer has that."
        raise UsageError("bad_config", message, "Ask again; finished chunks are cached.")
    return Slot(
        profile=profile_of(None, on_vertex=True),
        key=ApiKey(""),
        key_id="vertex",
        pool=(planned_for, table.serving(model_id)),
        model=table.model(model_id),
        strength=strength,
        limits=replace(table.limits(model_id, "paid"), rpd=UNLIMITED),
        vertex=planned_for,
        tariff=gemini_tariff(config, model_id, table.serving(model_id), on_vertex=True),
        flex=config.service_tier == "flex",
    )


def project_of_provider(name: str) -> str:
    return f"provider:{name}"


def project_of(settings: Settings, key: ApiKey) -> tuple[str, Tier]:
    """A key is its own project unless the user has grouped it."""
    for name, project in settings.config.projects.items():
        if key.fingerprint in project.keys:
            return f"project:{name}", project.tier or settings.config.tier
    return key.fingerprint, settings.config.tier
