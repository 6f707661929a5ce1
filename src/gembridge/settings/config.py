"""What `config.yaml` may hold."""

import re
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from gembridge.settings.sections import AbsolutePath, BaseUrl, ConfigSection, KeyVariable
from gembridge.settings.vertex import VertexConfig

Tier: TypeAlias = Literal["free", "paid"]
Approval: TypeAlias = Literal["read_only", "edit", "all"]
Language: TypeAlias = Literal["en", "zh"]
Count: TypeAlias = Annotated[int, Field(ge=0)]
Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(lambda given: _amount(given))]
# Gemini's own, or `provider/` and that server's name for a model. `Config.problem_with_model` has the rest.
MODEL_ID = r"^[A-Za-z0-9][A-Za-z0-9._:@+/-]*$"
_GEMINI_ID = r"^[A-Za-z0-9][A-Za-z0-9._-]*$"
GeminiId: TypeAlias = Annotated[str, Field(pattern=_GEMINI_ID)]
ModelId: TypeAlias = Annotated[str, Field(pattern=MODEL_ID)]
OneOrMany = BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
MIB = 1 << 20
# How long a yes holds.
CONSENT_SECONDS = 3600
# No system takes a longer path, and resolving one takes quadratic time.
MAX_PATH_CHARS = 4096


def _amount(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError("give a number of dollars, or leave it out")
    return given.strip().removeprefix("$") if isinstance(given, str) else given


class LimitOverride(ConfigSection):
    rpm: Count | None = None
    tpm: Count | None = None
    rpd: Count | None = None


class ModelOverride(ConfigSection):
    window: Annotated[int, Field(ge=2048)] | None = None
    max_output: Annotated[int, Field(ge=1)] | None = None
    continues: bool | None = None
    thinking_levels: tuple[Literal["minimal", "low", "medium", "high", "xhigh"], ...] | None = None


class Price(ConfigSection):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cached: Dollars | None = None


class OverflowModels(ConfigSection):
    lite: tuple[GeminiId, ...] = ("gemini-3.5-flash-lite", "gemini-3.1-flash-lite")
    gemma: tuple[GeminiId, ...] = ("gemma-4-31b-it",)


def _fingerprint(value: object) -> str:
    """Any other text would match no key, and the keys would then overspend their project without a word."""
    if not re.fullmatch("[0-9a-f]{8}", str(value)):
        raise ValueError('give the fingerprint that `gembridge keys list` shows, in quotes, like "3f2a9c1d"')
    return str(value)


class Project(ConfigSection):
    """Keys that share one Google project, and so one quota."""

    keys: tuple[Annotated[str, BeforeValidator(_fingerprint)], ...]
    tier: Tier | None = None


def _provider_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,39}", name) or name.lower() in ("gemini", "models"):
        raise ValueError("a provider's name has letters, digits and dashes, and is not `gemini` or `models`")
    return name


class ProviderConfig(ConfigSection):
    """A server other than Google's."""

    base_url: BaseUrl
    api: Literal["openai", "ollama"] | None = None
    api_key_env: KeyVariable | None = None
    context_tokens: Annotated[int, Field(ge=2048, le=100_000_000)] | None = None
    parallel: Annotated[int, Field(ge=1, le=256)] | None = None
    private: bool = False


def provider_of(model_id: str) -> str | None:
    """None for Gemini."""
    provider, slash, _ = model_id.partition("/")
    return provider if slash else None


class InputLimits(ConfigSection):
    max_file_mb: Positive = 4096
    max_total_mb: Positive = 16384
    max_document_mb: Positive = 256
    max_unpacked_mb: Positive = 512
    max_files: Annotated[int, Field(ge=1)] = 100_000
    include_hidden: bool = False

    @property
    def document_bytes(self) -> int:
        """The limit for what cannot stream."""
        return int(min(self.max_file_mb, self.max_document_mb) * MIB)

    @property
    def document_setting(self) -> str:
        """The setting that decides `document_bytes`."""
        return "`input.max_file_mb`" if self.max_file_mb <= self.max_document_mb else "`input.max_document_mb`"


class Retention(ConfigSection):
    cache_days: Positive = 7
    cache_mb: Positive = 256
    job_days: Positive = 7
    job_mb: Positive = 256
    text_days: Positive = 7
    blob_mb: Positive = 2048
    call_days: Positive = 30
    conversation_days: Positive = 30


class AgentConfig(ConfigSection):
    approval: Approval = "edit"
    idle_seconds: Positive = 600
    max_memory_mb: Positive = 700
    commands: tuple[Annotated[str, Field(pattern=r"^[\w./+:=@-]+( [\w./+:=@-]+)*$")], ...] = ()


class RemoteAccess(ConfigSection):
    """What callers from other machines may do on this one."""

    paths: bool = False
    images: bool = False
    urls: bool = False
    agent: bool = False
    commands: bool = False


class ServeConfig(ConfigSection):
    bind: str = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8790
    allowed_hosts: tuple[str, ...] = ()
    allowed_origins: tuple[str, ...] = ()
    public_url: str | None = None
    scp_target: str | None = None
    max_body_mb: Positive = 32
    drain_seconds: Positive = 20
    ticket_seconds: Positive = 900
    upload_hours: Positive = 24


class Config(ConfigSection):
    chain: Annotated[tuple[ModelId, ...], Field(min_length=1), OneOrMany] = (
        "gemini-helium",
        "gemini-4-hydrogen",
        "gemini-3.8-flash",
        "gemini-3.6-flash",
    )
    providers: dict[Annotated[str, AfterValidator(_provider_name)], ProviderConfig] = Field(default_factory=dict)
    vertex: VertexConfig | None = None
    overflow_models: OverflowModels = Field(default_factory=OverflowModels)
    limits: dict[str, LimitOverride] = Field(default_factory=dict)
    models: dict[str, ModelOverride] = Field(default_factory=dict)
    tier: Tier = "free"
    projects: dict[str, Project] = Field(default_factory=dict)
    prices: dict[ModelId, Price] = Field(default_factory=dict)
    max_daily_usd: Dollars | None = None
    service_tier: Literal["standard", "flex"] = "standard"
    window_seconds: Positive = 60
    silence_timeout_seconds: Positive = 300
    request_timeout_seconds: Positive | None = None
    roots: tuple[AbsolutePath, ...] = ()
    exclude: Annotated[tuple[str, ...], OneOrMany] = ()
    private: Annotated[
        tuple[Annotated[str, Field(pattern=r"^[^\x00\n]*[^\s\x00][^\x00\n]*$", max_length=1000)], ...],
        OneOrMany,
    ] = ()
    consent: Literal["handshake", "human", "off"] = "handshake"
    screen_secrets: bool = True
    language: Language = "en"
    input: InputLimits = Field(default_factory=InputLimits)
    retention: Retention = Field(default_factory=Retention)
    agent: AgentConfig = Field(default_factory=AgentConfig)
    backend: Literal["auto", "direct", "router"] = "auto"
    server_url: str | None = None
    server_network_is_private: bool = False
    database_url: Annotated[str | None, Field(repr=False)] = None
    max_requests: Annotated[int, Field(ge=1)] | None = None
    max_jobs: Annotated[int, Field(ge=1)] = 200
    serve: ServeConfig = Field(default_factory=ServeConfig)
    remote: RemoteAccess = Field(default_factory=RemoteAccess)
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @model_validator(mode="before")
    @classmethod
    def _off_is_a_word(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("vertex", {}) is None:
            # Or a half-written section would send the input to a Gemini key.
            given = {**given, "vertex": {}}
        # YAML reads a bare `off` as false.
        return {**given, "consent": "off"} if isinstance(given, dict) and given.get("consent") is False else given

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        for problem in filter(None, map(self.problem_with_model, self.chain)):
            raise ValueError(f"chain: {problem}")
        for problem in filter(None, map(self.problem_with_model, self.prices)):
            raise ValueError(f"prices: {problem}")
        if self.vertex and self.service_tier == "flex" and self.vertex.location != "global":
            raise ValueError("service_tier: Vertex AI has flex only in the location `global`")
        if self.max_daily_usd is not None and self._has_paid_limits_and_no_tier():
            raise ValueError(
                "max_daily_usd counts only paid keys, and `limits` suggests that yours is one: "
                "add `tier: paid`, or `tier: free` if it is not"
            )
        return self

    def _has_paid_limits_and_no_tier(self) -> bool:
        is_stated = self.vertex or "tier" in self.model_fields_set or any(one.tier for one in self.projects.values())
        return not is_stated and any(one.rpd for model, one in self.limits.items() if not provider_of(model))

    def problem_with_model(self, model_id: str) -> str | None:
        provider, _, name = model_id.partition("/")
        if re.fullmatch(_GEMINI_ID, model_id) or (name and provider in self.providers):
            return None
        if not self.providers:
            return f"{model_id} is not a Gemini model, and config.yaml has no `providers`"
        example = f"{next(iter(self.providers))}/{'MODEL' if provider in self.providers else model_id}"
        return f"{model_id} is not a provider's name and then a model's, as in {example}"

    def is_private(self, provider: str | None) -> bool:
        return provider in self.providers and self.providers[provider].private
