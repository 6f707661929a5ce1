"""How the CLI is started: its program, its login, and an environment in which no folder is trusted."""

import json
import os
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from gembridge.agent import failures
from gembridge.errors import JsonObject, UsageError
from gembridge.foreign_json import section
from gembridge.processes import find_program, without_secrets
from gembridge.settings import GOOGLE, Settings, read_dotenv, read_text
from gembridge.settings.keys import ApiKey

# The CLI passes variables with this prefix on to whatever it starts.
NESTED = "GEMINI_CLI_GEMBRIDGE_NESTED"
API_KEY_LOGIN = "gemini-api-key"

# An untrusted folder's `.env` may still fill these if they are unset.
_FILLABLE = ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
_OTHER_LOGINS = ("GOOGLE_GENAI_USE_GCA", "GOOGLE_GENAI_USE_VERTEXAI", "GEMINI_CLI_USE_COMPUTE_ADC", "CLOUD_SHELL")
# Left by a CLI or an editor that started us. They would widen the workspace, or pass for a sandbox.
_INHERITED = re.compile(r"SANDBOX|GEMINI_CLI_(IDE_.*|IN_SHELL|NESTED_SESSION|AUTH_OVERRIDE)|DEBUG(_MODE)?")
_STRING_OR_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


@dataclass(frozen=True, kw_only=True)
class Launch:
    program: Path
    env: dict[str, str] = field(repr=False)
    folder: Path  # The user's `.gemini`.
    cli_settings: JsonObject = field(repr=False)
    key: ApiKey | None = None  # The key that the CLI is given.
    # It calls the Gemini API with a key, and not with a Google or Vertex sign-in, so its traffic can be relayed.
    uses_key: bool = False
    # To lend if the CLI, which is set to use a key, turns out to have none in its keychain.
    spare_key: ApiKey | None = None

    def command(self, policy: Path, *more: str) -> list[str]:
        if "," in str(policy):
            raise UsageError(
                "home_unusable", "The Gemini CLI cannot take a path with a comma.", "Set GEMBRIDGE_HOME to one without."
            )
        # No extension or MCP server starts: one of them may be gembridge, and none obeys our policy.
        alone = ["--extensions", "none", "--allowed-mcp-server-names", "gembridge-allows-none"]
        return [str(self.program), *more, "--approval-mode", "default", "--policy", str(policy), *alone]

    def with_key(self, key: ApiKey) -> Self:
        # The override gets a CLI with no login started, and leaves the user's settings as they are.
        env = {**self.env, "GEMINI_API_KEY": key.secret, "GEMINI_CLI_AUTH_OVERRIDE": API_KEY_LOGIN}
        return replace(self, env=env, key=key, spare_key=None)

    @property
    def upstream(self) -> str:
        return self.env.get("GOOGLE_GEMINI_BASE_URL", GOOGLE).rstrip("/")

    def through(self, relay_url: str) -> dict[str, str]:
        """The environment of a CLI that is relayed. A proxy could not reach the relay, and must not see the key."""
        direct = ",".join(filter(None, [self.env.get("NO_PROXY") or self.env.get("no_proxy"), "127.0.0.1"]))
        return self.env | {"GOOGLE_GEMINI_BASE_URL": relay_url, "NO_PROXY": direct, "no_proxy": direct}

    @property
    def own_model(self) -> str | None:
        """The one that the user has chosen in the CLI."""
        return next(
            iter(_strings(self.env.get("GEMINI_MODEL") or section(self.cli_settings, "model").get("name"))), None
        )

    @property
    def secrets(self) -> set[str]:
        return {self.env["GEMINI_API_KEY"], self.env["GOOGLE_API_KEY"]}

    @property
    def always_sandboxed(self) -> bool:
        wanted = self.env.get("GEMINI_SANDBOX") or section(self.cli_settings, "tools").get("sandbox")
        wanted = wanted.get("enabled") if isinstance(wanted, dict) else wanted
        return bool(wanted) and str(wanted).strip().lower() not in ("0", "false")

    @property
    def users_policies(self) -> list[Path]:
        named = _strings(self.cli_settings.get("policyPaths"))
        return [self.folder / "policies", *(Path(os.path.expanduser(path)) for path in named)]

    @property
    def instruction_names(self) -> list[str]:
        return _strings(section(self.cli_settings, "context").get("fileName")) or ["GEMINI.md"]


def find_cli(settings: Settings) -> Path:
    name = settings.agent.executable or "gemini"
    if program := find_program(os.path.expanduser(name), settings.environ, settings.cwd):
        return program
    raise failures.not_installed(name)


def prepare_launch(settings: Settings) -> Launch:
    program = find_cli(settings)
    home = Path(settings.environ.get("GEMINI_CLI_HOME") or settings.user_home)
    cli_settings = _read_cli_settings(home / ".gemini" / "settings.json")
    env = _environment(settings, home)
    # A desktop client's PATH seldom has Node, which nvm and Homebrew keep beside the CLI.
    if not find_program("node", env) and find_program("./node", env, program.parent):
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(program.parent)])
    launch = Launch(program=program, env=env, folder=home / ".gemini", cli_settings=cli_settings)

    login = section(cli_settings, "security", "auth").get("selectedType")
    if login not in (None, "", API_KEY_LOGIN) or (not login and any(env.get(name) == "true" for name in _OTHER_LOGINS)):
        return launch
    launch = replace(launch, uses_key=True)
    if env["GEMINI_API_KEY"]:
        return launch.with_key(ApiKey(env["GEMINI_API_KEY"]))
    # Someone who chose Vertex AI must not have a key of ours send their files elsewhere.
    if not settings.keys or settings.vertex:
        return launch
    return replace(launch, spare_key=settings.keys[0]) if login else launch.with_key(settings.keys[0])


def _environment(settings: Settings, home: Path) -> dict[str, str]:
    # With no folder trusted, the CLI would skip the user's own file too.
    own_file = read_dotenv(home / ".gemini" / ".env")
    given = {
        **read_dotenv(home / ".env"),
        **own_file,
        **{name: text for name, text in settings.environ.items() if text},
    }
    env = without_secrets({**own_file, **settings.environ})
    env = {name: value for name, value in env.items() if not _INHERITED.fullmatch(name)}
    env |= {name: given.get(name, "").strip() for name in _FILLABLE}
    # These may have come from our own `.env`, or from the system's settings.
    env |= settings.proxies.as_variables(settings.base_url)
    if settings.base_url != GOOGLE:
        env["GOOGLE_GEMINI_BASE_URL"] = settings.base_url
    return env | {
        "GEMINI_CLI_TRUST_WORKSPACE": "false",
        "GEMINI_CLI_NO_RELAUNCH": "true",
        # With a terminal, a command that reads its input or opens a pager would wait for ever.
        "GEMINI_PTY_INFO": "child_process",
        "NO_BROWSER": "true",
        "NO_COLOR": "1",
        NESTED: "1",
    }


def _read_cli_settings(path: Path) -> JsonObject:
    if not path.exists():
        return {}
    try:
        return section(json.loads(_STRING_OR_COMMENT.sub(lambda found: found[1] or "", read_text(path))))
    except json.JSONDecodeError as error:
        raise UsageError("bad_config", f"{path} is not valid JSON: {error.msg}.", "Correct that file.") from None


def _strings(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
