"""The only code that reads the environment and `config.yaml`."""

import io
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import ValidationError

from gembridge.errors import UsageError
from gembridge.settings.config import Config, provider_of
from gembridge.settings.keys import KEY_PAGE, ApiKey, keys_in, parse_keys, provider_key_variables
from gembridge.settings.variables import (
    AgentVariables,
    Proxies,
    VisionVariables,
    read_agent,
    read_local_ports,
    read_proxies,
    read_vision,
)
from gembridge.settings.vertex import VERTEX_KEY

GOOGLE = "https://generativelanguage.googleapis.com"
# Not `urlsplit`, which refuses a bracket in a password, and finds none where a proxy's scheme is left out.
_URL_PASSWORD = re.compile(r"^(?:[^:]*://)?+[^:]*:([^/]*)@")
_CONFIG_VARIABLES = {
    "GEMINI_MCP_BACKEND": "backend",
    "GEMBRIDGE_LANG": "language",
    "GEMBRIDGE_LOG_LEVEL": "log_level",
    "GEMBRIDGE_DATABASE_URL": "database_url",
    "GEMBRIDGE_SERVER_URL": "server_url",
}


@dataclass(frozen=True, kw_only=True)
class Settings:
    home: Path
    user_home: Path
    cwd: Path
    project_dir: Path
    config: Config
    keys: tuple[ApiKey, ...]
    keys_file: Path | None
    # By provider, for those of config.yaml whose `api_key_env` is set. Vertex AI's is under `VERTEX_KEY`.
    provider_keys: Mapping[str, ApiKey]
    base_url: str
    token: str | None = field(repr=False)
    tools_file: Path | None
    proxies: Proxies
    # Where to look for a model on this machine when there is no key.
    local_ports: tuple[int, ...]
    vision: VisionVariables
    agent: AgentVariables
    # The process's own environment, without `.env`: the start of a child's, and the place of other programs' files.
    environ: Mapping[str, str] = field(repr=False)

    @property
    def backend(self) -> Literal["direct", "router"]:
        """`router` where the ledger that this process spends from is shared with other machines."""
        if self.config.backend == "direct":
            return "direct"
        is_the_gateway = self.config.backend == "router" and not self.config.server_url
        return "router" if self.config.database_url or is_the_gateway else "direct"

    @property
    def gateway_url(self) -> str | None:
        """The shared gateway that analyses are handed to."""
        return None if self.config.backend == "direct" else self.config.server_url

    @property
    def vertex(self) -> str:
        """Where on Vertex AI Gemini's models are asked. Empty for the Gemini API."""
        return self.config.vertex.shown if self.config.vertex else ""

    def as_gateway(self) -> "Settings":
        """A server for other machines answers for itself, even where this home's other commands are its clients."""
        return replace(self, config=self.config.model_copy(update={"server_url": None}))

    @property
    def database_url(self) -> str | None:
        return self.config.database_url if self.backend == "router" else None

    @property
    def secrets(self) -> tuple[str, ...]:
        """Values that must never be shown, whatever their shape."""
        urls = (self.config.database_url or "", *self.proxies.by_scheme.values())
        passwords = [found[1] for found in map(_URL_PASSWORD.search, urls) if found]
        keys = (*self.keys, *self.provider_keys.values())
        values = (*(key.secret for key in keys), self.token or "", *passwords, *map(unquote, passwords))
        # A very short value would mask ordinary words.
        return tuple(value for value in values if len(value) >= 6)

    def make_home(self, *folders: str) -> Path:
        """Create the home, or a folder in it, for the owner only."""
        path = self.home
        try:
            path.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in folders:
                path /= folder
                path.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise UsageError(
                "home_unusable", f"Cannot create {path}: {error.strerror}.", "Set GEMBRIDGE_HOME to a writable folder."
            ) from error
        return path

    def lacks_key(self, model: str | None = None) -> bool:
        """Whether only Gemini could answer, and there is no key for it."""
        return not (self.keys or self.vertex or any(map(provider_of, [model] if model else self.config.chain)))

    def require_keys(self) -> None:
        """For Gemini."""
        if not self.keys:
            other = f" Or add {next(iter(self.config.providers))}/MODEL to `chain`." if self.config.providers else ""
            raise UsageError(
                "no_api_key",
                "There is no Gemini API key.",
                f"Get a free one at {KEY_PAGE}, then run `gembridge keys add` or set GEMINI_API_KEY.{other}",
            )

    def provider_key(self, provider: str) -> ApiKey:
        """Empty for a provider that needs none."""
        configured = self.config.providers.get(provider)
        return self._key_in(configured.api_key_env if configured else None, provider, f"the provider {provider}")

    def vertex_key(self) -> ApiKey:
        """Empty unless it is in express mode."""
        return self._key_in(self.config.vertex.api_key_env if self.config.vertex else None, VERTEX_KEY, "Vertex AI")

    def _key_in(self, variable: str | None, provider: str, whose: str) -> ApiKey:
        if not variable:
            return ApiKey("")
        key = self.provider_keys.get(provider)
        if not (key and key.secret.isascii() and key.secret.isprintable()):
            problem = "holds characters that no key has" if key else "is not set"
            message = f"{variable}, the key of {whose}, {problem}."
            fix = f"Set it in the environment, or in {self.home / '.env'}."
            raise UsageError("no_api_key", message, fix, provider=provider.removesuffix(":"))
        return key


def find_home(environ: Mapping[str, str] | None = None) -> Path:
    named = (os.environ if environ is None else environ).get("GEMBRIDGE_HOME", "").strip()
    if named:
        return Path(os.path.expanduser(named)).absolute()
    import platformdirs

    return platformdirs.user_config_path("gembridge", appauthor=False)


def load_settings(
    environ: Mapping[str, str] | None = None, *, cwd: Path | None = None, keys_file: Path | None = None, **flags: Any
) -> Settings:
    """Flags outrank the environment, which outranks `.env` and `config.yaml`. `flags` are keys of `config.yaml`."""
    environ = dict(os.environ if environ is None else environ)
    home = find_home(environ)
    given, saved = _without_blanks(environ), read_dotenv(home / ".env")
    variables = {**saved, **given}
    cwd = cwd or Path.cwd()

    def path_in(name: str) -> Path | None:
        return cwd / os.path.expanduser(variables[name]) if name in variables else None

    keys_file = keys_file or path_in("GEMINI_MCP_KEYS_FILE")
    overrides = {key: variables[name] for name, key in _CONFIG_VARIABLES.items() if name in variables}
    overrides |= {key: value for key, value in flags.items() if value is not None}
    config = _read_config(home / "config.yaml", overrides)
    key_variables = {name: one.api_key_env for name, one in config.providers.items() if one.api_key_env}
    if config.vertex and config.vertex.api_key_env:
        key_variables[VERTEX_KEY] = config.vertex.api_key_env
    provider_key_variables.update(map(str.upper, key_variables.values()))
    return Settings(
        home=home,
        user_home=path_in("USERPROFILE" if os.name == "nt" else "HOME") or Path.home(),
        cwd=cwd,
        project_dir=path_in("CLAUDE_PROJECT_DIR") or cwd,
        config=config,
        keys=_keys_in_file(keys_file) if keys_file else keys_in(given, saved),
        keys_file=keys_file,
        provider_keys={name: ApiKey(variables[held]) for name, held in key_variables.items() if held in variables},
        base_url=variables.get("GOOGLE_GEMINI_BASE_URL", GOOGLE).rstrip("/"),
        token=variables.get("GEMINI_MCP_TOKEN"),
        tools_file=path_in("GAMECODE_TOOLS_FILE"),
        proxies=read_proxies(variables),
        local_ports=read_local_ports(variables),
        vision=read_vision(variables),
        agent=read_agent(variables),
        environ=environ,
    )


def read_dotenv(path: Path) -> dict[str, str]:
    return parse_dotenv(read_text(path)) if path.exists() else {}


def parse_dotenv(text: str) -> dict[str, str]:
    from dotenv import dotenv_values

    return _without_blanks(dotenv_values(stream=io.StringIO(text), interpolate=False))


def read_text(path: Path) -> str:
    """A file of settings or keys."""
    try:
        return text_of(path, path.read_bytes())
    except OSError as error:
        raise UsageError("bad_config", f"Cannot read {path}: {error.strerror}.", "Check its path and owner.") from error


def text_of(path: Path, data: bytes) -> str:
    try:
        return re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError("bad_config", f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error


def _keys_in_file(path: Path) -> tuple[ApiKey, ...]:
    try:
        return parse_keys(read_text(path))
    except UsageError as error:
        from gembridge.screening import scrub

        # A key is easily given where its file should be.
        fix = f"{error.fix} It is the file of keys named by --keys-file or GEMINI_MCP_KEYS_FILE, perhaps in `.env`."
        raise UsageError(error.code, scrub(error.message), fix) from None


def _without_blanks(variables: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value.strip() for name, value in variables.items() if value and value.strip()}


def _read_config(path: Path, overrides: Mapping[str, Any]) -> Config:
    written = parse_yaml(path, read_text(path)) if path.exists() else {}
    try:
        return Config.model_validate({**written, **overrides})
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        origin = "a flag or variable" if problem["loc"] and problem["loc"][0] in overrides else str(path)
        reason = problem["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list, such as [a, b]")
        raise UsageError(
            "bad_config",
            f"In {origin}: {f'{key}: ' if key else ''}{reason}{'' if reason.endswith('?') else '.'}",
            "Correct it; docs/configuration.md lists every setting.",
        ) from None


def parse_yaml(path: Path, text: str) -> dict[Any, Any]:
    import yaml

    try:
        written = yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        # The parser's own message quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        where = f"{path}:{mark.line + 1}" if mark else str(path)
        problem = getattr(error, "problem", "unreadable character")
        raise UsageError("bad_config", f"{where} is not valid YAML: {problem}.", "Correct that line.") from None
    except (ValueError, LookupError, AttributeError, RecursionError):
        # How PyYAML fails on what only looks like a date or a number, as 2026-13-45 does, and on endless nesting.
        raise UsageError("bad_config", f"{path} holds a value that cannot be read.", "Put it in quotes.") from None
    if not isinstance(written, dict):
        raise UsageError("bad_config", f"{path} does not hold settings.", "Write one `key: value` to a line.")
    return written
