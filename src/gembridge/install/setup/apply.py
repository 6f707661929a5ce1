"""Carry out a person's or an agent's choices: save the settings and keys, and write the clients' entries."""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from anyio import to_thread

from gembridge.errors import GembridgeError, UsageError
from gembridge.install.check_vertex import vertex_problem
from gembridge.install.clients.entry import ClientEntry
from gembridge.install.clients.known import KnownClient
from gembridge.install.clients.register import ClientFailed, ClientWritten, register
from gembridge.install.deploy.target import Target
from gembridge.install.keys.check import Probe, check_shapes, probe_keys
from gembridge.install.keys.file import KeyFile, old_gateway_keys
from gembridge.install.local_models import LocalModel, find_local_models, offer_of, save_local_model
from gembridge.install.setup.runtime import permanent_python
from gembridge.progress import counted
from gembridge.remote.gateway import Gateway
from gembridge.settings import Settings, load_settings, read_dotenv
from gembridge.settings.config import Config, Language
from gembridge.settings.keys import KEY_PAGE, ApiKey
from gembridge.settings.saving import change_settings, save_variables

if TYPE_CHECKING:
    from gembridge.install.deploy.provision import Deployment

# Clients do not pass the shell's environment on, so what this shell needs to reach Gemini is saved.
CARRIED_VARIABLES = (
    *("GOOGLE_GEMINI_BASE_URL", "HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("GEMINI_BIN", "GEMINI_MCP_KEYS_FILE", "GEMINI_MCP_TOKEN", "GEMBRIDGE_SERVER_URL", "GEMBRIDGE_DATABASE_URL"),
)
_SETTING_OF = {"GEMINI_MCP_BACKEND": "backend", "GEMBRIDGE_SERVER_URL": "server_url", "GEMBRIDGE_LANG": "language"}


@dataclass(frozen=True, kw_only=True)
class SetupChoices:
    """What the user asked setup for. A setting that is not given keeps its saved value."""

    backend: Literal["direct", "router"] | None = None
    keys: tuple[ApiKey, ...] = ()
    replace_keys: bool = False
    local_model: LocalModel | None = None
    clients: tuple[KnownClient, ...] = ()
    roots: tuple[Path, ...] = ()
    language: Language | None = None
    offline: bool = False
    # An empty string means: stop using the saved gateway.
    server_url: str | None = None
    vps_host: str | None = None
    vps_user: str | None = None
    projects_dir: str | None = None
    # Secrets that a person typed, by the name of their variable.
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def by_variable(self) -> dict[str, str]:
        """The settings chosen, under the names of the variables that would outrank them in config.yaml."""
        # A gateway that is reached over SSH changes nothing about this machine's own ledger.
        backend = None if self.vps_host else "router" if self.server_url else self.backend
        chosen = {
            "GEMINI_MCP_BACKEND": backend,
            "GEMBRIDGE_SERVER_URL": self.server_url,
            "GEMBRIDGE_LANG": self.language,
        }
        return {name: value for name, value in chosen.items() if value is not None}


@dataclass(kw_only=True)
class SetupResult:
    settings: Settings
    entry: ClientEntry
    files: dict[Path, Literal["created", "kept", "overwritten"]] = field(default_factory=dict)
    variables_saved: list[str] = field(default_factory=list)
    # Variables in this shell that override a chosen setting.
    overruled: list[str] = field(default_factory=list)
    probes: list[Probe] = field(default_factory=list)
    clients_written: list[ClientWritten] = field(default_factory=list)
    clients_failed: list[ClientFailed] = field(default_factory=list)
    error: GembridgeError | None = None
    deployment: "Deployment | None" = None
    deploy_error: GembridgeError | None = None

    @property
    def backend(self) -> str:
        return "router" if self.deployment or self.deploy_error or self.settings.gateway_url else self.settings.backend

    @property
    def ok(self) -> bool:
        return not (self.error or self.deploy_error or self.clients_failed)


async def set_up(settings: Settings, choices: SetupChoices, on_step: Callable[[str], None]) -> SetupResult:
    """Wrong choices raise before anything is written. After that, each part that can work does."""
    _check(settings, choices)
    target = _target(choices)
    settings.make_home()
    python = await permanent_python(settings, offline=choices.offline)
    outcome = SetupResult(settings=settings, entry=ClientEntry.local(python, settings.home))
    file = KeyFile.of(settings)
    saved = file.read()
    wanted = choices.keys if choices.replace_keys and choices.keys else (*saved, *(choices.keys or settings.keys))
    keys = tuple(dict.fromkeys(wanted))
    check_shapes([key for key in keys if key not in saved], any_length=True)
    if keys and not choices.offline:
        outcome.probes = await probe_keys(settings, keys)
    refused = {probe.key for probe in outcome.probes if probe.rejected}
    with _noting_changes(outcome, settings.home / "config.yaml", settings.home / ".env", file.path):
        _save_config(settings, choices)
        if choices.local_model:
            save_local_model(settings, choices.local_model)
        outcome.variables_saved = _save_variables(settings, choices)
        if accepted := [key for key in keys if key not in refused]:
            file.add(accepted)
            # Drop only keys that were saved when setup began. Another process may have added one since.
            if dropped := [key for key in saved if key not in keys]:
                file.remove(dropped)
    chosen = choices.by_variable
    outcome.overruled = [name for name in chosen if settings.environ.get(name, "").strip() not in ("", chosen[name])]
    environ = {name: value for name, value in settings.environ.items() if name not in {*chosen, *choices.variables}}
    outcome.settings = replace(load_settings(environ, cwd=settings.cwd), keys=file.read())
    if target:
        await to_thread.run_sync(_deploy, outcome, target, on_step)
    forwarding = outcome.settings.gateway_url
    outcome.error = await _gateway_problem(outcome, offline=choices.offline) if forwarding else _key_problem(outcome)
    if outcome.settings.vertex and not forwarding:
        outcome.error = None if choices.offline else await vertex_problem(settings)
    elif (error := outcome.error) and error.code == "no_api_key" and not forwarding:
        outcome.error = UsageError(error.code, error.message, error.fix + offer_of(await find_local_models(settings)))
    if outcome.deploy_error:
        return outcome
    for client in choices.clients:
        try:
            outcome.clients_written.append(register(client, outcome.entry))
        except GembridgeError as error:
            outcome.clients_failed.append(
                ClientFailed(client=client.name, path=client.path, error=error.message, fix=error.fix)
            )
    return outcome


def _check(settings: Settings, choices: SetupChoices) -> None:
    check_shapes(choices.keys, any_length=True)
    for root in choices.roots:
        if not os.path.isdir(root):
            raise UsageError("bad_root", f"{root} is not a folder.", "Name a folder that exists.")
    if choices.server_url:
        # Raises for an address that cannot be used.
        Gateway(
            replace(
                settings, token="unused", config=settings.config.model_copy(update={"server_url": choices.server_url})
            )
        )
    if choices.backend == "direct" and (choices.server_url or choices.vps_host):
        raise UsageError("invalid_argument", "The direct backend uses no gateway.", "Use --backend router.")


def _target(choices: SetupChoices) -> Target | None:
    if not choices.vps_host:
        return None
    return Target.parse(choices.vps_host, choices.vps_user or None, choices.projects_dir)


def _deploy(outcome: SetupResult, target: Target, on_step: Callable[[str], None]) -> None:
    from gembridge.install.deploy.provision import deploy

    try:
        outcome.deployment = deploy(outcome.settings, target, outcome.settings.keys, on_step=on_step)
    except GembridgeError as error:
        outcome.deploy_error = error
    else:
        ssh = outcome.deployment.ssh_entry
        outcome.entry = ClientEntry((ssh["command"], *ssh["args"]), outcome.settings.home)


@contextmanager
def _noting_changes(outcome: SetupResult, *paths: Path) -> Iterator[None]:
    before = {path: path.read_bytes() for path in paths if path.exists()}
    yield
    for path in filter(Path.exists, paths):
        same = before.get(path) == path.read_bytes()
        outcome.files[path] = "kept" if same else "overwritten" if path in before else "created"


def _save_config(settings: Settings, choices: SetupChoices) -> None:
    def changes(written: dict[Any, Any]) -> dict[str, Any]:
        chosen: dict[str, Any] = {_SETTING_OF[name]: value or None for name, value in choices.by_variable.items()}
        roots = Config.model_validate({"roots": written["roots"]}).roots if written.get("roots") else ()
        if added := [root for root in dict.fromkeys(choices.roots) if root not in roots]:
            chosen["roots"] = [str(root) for root in (*roots, *added)]
        return chosen

    change_settings(settings.home / "config.yaml", changes)


def _save_variables(settings: Settings, choices: SetupChoices) -> list[str]:
    path, environ = settings.home / ".env", settings.environ
    given = {name: (environ.get(name) or environ.get(name.lower(), "")).strip() for name in CARRIED_VARIABLES}
    given |= {
        name: environ.get(name, "").strip() for one in settings.config.providers.values() if (name := one.api_key_env)
    }
    if given["GEMINI_MCP_KEYS_FILE"]:
        given["GEMINI_MCP_KEYS_FILE"] = str(settings.keys_file)
    if os.path.dirname(program := given["GEMINI_BIN"]):
        # A relative path would name a program in whichever project a client opens.
        given["GEMINI_BIN"] = os.path.normpath(settings.cwd / os.path.expanduser(program))
    if not (given["HTTPS_PROXY"] or given["HTTP_PROXY"] or given["ALL_PROXY"]):
        del given["NO_PROXY"]
    given |= {**choices.variables, **dict.fromkeys(choices.by_variable, "")}
    elsewhere = choices.vps_host or (settings.config.server_url if choices.server_url is None else choices.server_url)
    if choices.backend == "router" and not (elsewhere or settings.token or given["GEMINI_MCP_TOKEN"]):
        given["GEMINI_MCP_TOKEN"] = secrets.token_urlsafe(32)
    saved = read_dotenv(path)
    changes = {name: value for name, value in given.items() if value and value != saved.get(name)}
    outranking = dict.fromkeys(choices.by_variable.keys() & saved)
    if changes or outranking:
        save_variables(path, {**changes, **outranking})
    return list(changes)


async def _gateway_problem(outcome: SetupResult, *, offline: bool) -> GembridgeError | None:
    try:
        gateway = Gateway(outcome.settings)
        if not offline:
            await gateway.quota()
    except GembridgeError as error:
        return error
    return None


def _key_problem(outcome: SetupResult) -> GembridgeError | None:
    settings = outcome.settings
    failed: Sequence[Probe] = sorted(outcome.probes, key=lambda probe: (not probe.error, not probe.rejected))
    if failed and (error := failed[0].error):
        if not failed[0].rejected:
            return GembridgeError(
                error.code, f"{error.message} It was saved.", f"{error.fix} --offline skips the check."
            )
        if failed[0].key in settings.keys:
            drop = f"`gembridge keys remove {failed[0].key.fingerprint}` drops this one."
            return UsageError(error.code, error.message, f"{error.fix} {drop}")
        return UsageError(error.code, f"{error.message} It was not saved.", error.fix)
    if outcome.deployment or not settings.lacks_key():
        return None
    fix = f"Get a free one at {KEY_PAGE}, then run `gembridge keys add` or `gembridge setup --keys-file FILE`."
    if former := importable_keys(settings)[1]:
        fix = f"`gembridge setup --import-keys` takes over {counted(len(former), 'key')} from gemini-mcp-gateway."
    return UsageError("no_api_key", "There is no Gemini API key.", fix)


def importable_keys(settings: Settings) -> tuple[Path | None, tuple[ApiKey, ...]]:
    """The keys of gemini-mcp-gateway. Importing them is optional, so an unreadable file must not stop setup."""
    try:
        return old_gateway_keys(settings)
    except GembridgeError:
        return None, ()
