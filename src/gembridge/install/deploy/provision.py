"""Bring a server to this version of gembridge. Each step looks before it acts, so a repeat changes nothing."""

import hashlib
import posixpath
import shlex
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gembridge import __version__
from gembridge.errors import GembridgeError, JsonObject
from gembridge.install.deploy import scripts
from gembridge.install.deploy.on_server import Configured
from gembridge.install.deploy.server import DeployedServer
from gembridge.install.deploy.ssh import Ssh
from gembridge.install.deploy.target import SAFE_PATH, Target
from gembridge.install.deploy.unit import UNIT_NAME, ServicePaths
from gembridge.install.wheel import build_wheel
from gembridge.progress import counted
from gembridge.screening import scrub
from gembridge.settings import Settings, read_dotenv
from gembridge.settings.keys import ApiKey
from gembridge.settings.saving import save_variables

INSTALL_SECONDS = 1200
START_SECONDS = 60
JOURNAL_LINES = 15


@dataclass(frozen=True, kw_only=True)
class Deployment:
    log: tuple[str, ...]
    healthz: JsonObject
    changed: bool
    key_ids: tuple[str, ...]
    ssh_entry: JsonObject
    http_entry: JsonObject
    tunnel_command: str
    url: str
    # What the person does next.
    steps: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class _ServerFacts:
    user: str
    home: str
    units: str
    uv: str = ""
    python: str = ""
    venv: str = ""
    systemd: str = ""
    admin: str = ""
    # Empty unless the service is already installed.
    service_user: str = ""
    service_home: str = ""


def deploy(
    settings: Settings, target: Target, keys: Sequence[ApiKey], *, on_step: Callable[[str], None] = lambda step: None
) -> Deployment:
    """Blocks. It also saves the server's token, and its address for `gembridge remote`, in this machine's home."""
    log: list[str] = []

    def done(step: str) -> None:
        log.append(step)
        on_step(step)

    try:
        ssh = Ssh(settings, target, (key.secret for key in keys))
        facts = _inspect_server(ssh)
        done(f"Checked {target.login}: systemd {facts.systemd}, installing with {facts.uv or facts.python}")
        server = DeployedServer(ssh, _service_paths(target, facts))
        installed = _install(server, facts)
        done(f"{'Installed' if installed else 'Found'} gembridge {__version__} in {server.paths.folder}")
        given = {"keys": [key.secret for key in keys], "token": settings.token, "base_url": settings.base_url}
        configured = Configured(**server.step("configure", user=facts.user, on_vertex=bool(settings.vertex), **given))
        server.remember(settings)
        done(f"{server.paths.home}/.env holds {counted(len(configured.key_ids), 'key')} and the token")
        restarted = _start(server, facts, configured)
        done(f"Started {UNIT_NAME}" if restarted else f"{UNIT_NAME} is already running this")
        healthz = _await_health(server, (configured.token, *(key.secret for key in keys)))
        done(f"It answers on port {configured.port}")
        if read_dotenv(settings.home / ".env").get("GEMINI_MCP_TOKEN") != configured.token:
            save_variables(settings.home / ".env", {"GEMINI_MCP_TOKEN": configured.token})
            done(f"Saved its token in {settings.home / '.env'}")
    except GembridgeError as error:
        error.details["log"] = log
        raise
    url, forward = f"http://127.0.0.1:{configured.port}", f"{configured.port}:127.0.0.1:{configured.port}"
    tunnel = shlex.join(["ssh", "-N", "-L", forward, *target.ssh_words])
    stdio = [server.paths.launcher, "stdio", "--remote", "--scp-target", target.scp_target]
    return Deployment(
        log=tuple(log),
        healthz=healthz,
        changed=installed or restarted,
        key_ids=tuple(configured.key_ids),
        ssh_entry={"command": ssh.program, "args": ssh.arguments(stdio)},
        http_entry={"type": "http", "url": f"{url}/mcp", "headers": {"Authorization": "Bearer ${GEMINI_MCP_TOKEN}"}},
        tunnel_command=tunnel,
        url=url,
        steps=_next_steps(settings, configured, tunnel, url),
    )


def _inspect_server(ssh: Ssh) -> _ServerFacts:
    ran, host = ssh.script(scripts.SURVEY, UNIT_NAME), ssh.target.login
    greeting, found, lines = ran.output.partition(f"{scripts.FIRST_FACT}\n")
    if ran.status or not found:
        message = f"{host} did not run a shell command: {ran.stderr_tail or 'it gave no reason'}"
        raise GembridgeError("no_shell", message, "Use a Linux server, and an account that may log in.")
    if greeting:
        fix = "Make its start-up files (~/.bashrc, say) print nothing when there is no terminal."
        raise GembridgeError("noisy_shell", f"Logging in to {host} prints text, which would corrupt MCP and scp.", fix)
    facts = _ServerFacts(**dict(line.split("=", 1) for line in lines.splitlines()))
    if not facts.systemd:
        fix = "Use a server that runs systemd, or install gembridge there and run `gembridge serve` yourself."
        raise GembridgeError("no_systemd", f"systemd is not running on {host}.", fix)
    if not facts.admin:
        fix = "Give that user sudo without a password, or name another with --vps-user."
        raise GembridgeError("no_sudo", f"{facts.user} may not install a service on {host}.", fix)
    if not (facts.uv or facts.venv):
        lack = "Python cannot make a virtual environment" if facts.python else "there is no Python 3.11 or newer"
        fix = "Install uv there, or Python 3.11 or newer with venv (`apt-get install python3 python3-venv`)."
        raise GembridgeError("no_python", f"On {host}, {lack}.", fix)
    return facts


def _service_paths(target: Target, facts: _ServerFacts) -> ServicePaths:
    projects = "" if target.projects_dir == "~" else target.projects_dir
    folder = posixpath.normpath(posixpath.join(facts.home, projects.removeprefix("~/"), "gembridge"))
    if not SAFE_PATH.fullmatch(folder):
        fix = "Name another folder with --projects-dir."
        raise GembridgeError("bad_path", f"A systemd unit cannot safely name {folder!r}.", fix)
    paths = ServicePaths(folder)
    if (facts.service_user or facts.user, facts.service_home or paths.home) != (facts.user, paths.home):
        # Replacing the unit would leave its users with a new token and an empty ledger.
        there = posixpath.dirname(posixpath.dirname(facts.service_home))
        raise GembridgeError(
            "already_deployed",
            f"{UNIT_NAME} on the server runs as {facts.service_user}, from {facts.service_home or 'elsewhere'}.",
            f"To update it, add `{shlex.join(['--vps-user', facts.service_user, '--projects-dir', there])}`. "
            f"To replace it, stop it and remove {facts.units}/{UNIT_NAME} first.",
        )
    return paths


def _install(server: DeployedServer, facts: _ServerFacts) -> bool:
    ssh, folder = server.ssh, server.paths.folder
    with tempfile.TemporaryDirectory() as scratch:
        wheel = build_wheel(Path(scratch))
        content = wheel.read_bytes()
    digest = hashlib.sha256(content).hexdigest()
    if ssh.script(scripts.IS_INSTALLED, folder, digest).status == 0:
        return False
    if ssh.script(scripts.HOLDS_OTHER_WORK, folder).status == 0:
        fix = "Choose another place with --projects-dir."
        raise GembridgeError("folder_taken", f"{folder} on the server holds files that setup did not put there.", fix)
    copied = ssh.run("sh", "-c", scripts.RECEIVE, "sh", folder, wheel.name, stdin=content)
    if copied.status:
        fix = "Choose a folder that this user may write with --projects-dir, or free some space."
        raise GembridgeError("copy_failed", f"Cannot write {folder} on the server: {copied.stderr_tail}", fix)
    ran = ssh.script(scripts.INSTALL, folder, wheel.name, digest, facts.uv, facts.python, seconds=INSTALL_SECONDS)
    if ran.status:
        fix = "Check that the server can reach its Python package index and has free space, then run setup again."
        raise GembridgeError("install_failed", f"Installing the wheel failed:\n{ran.stderr_tail}", fix)
    return True


def _start(server: DeployedServer, facts: _ServerFacts, configured: Configured) -> bool:
    sudo = "yes" if facts.admin == "sudo" else ""
    ran = server.ssh.script(scripts.START, server.paths.folder, UNIT_NAME, facts.units, configured.digest, sudo)
    if ran.status:
        fix = "`gembridge remote logs` says why; then run setup again."
        raise GembridgeError("start_failed", f"{UNIT_NAME} could not be started:\n{ran.stderr_tail}", fix)
    return "restarted" in ran.output


def _await_health(server: DeployedServer, secrets: Sequence[str]) -> JsonObject:
    try:
        return server.step("health", seconds=START_SECONDS)
    except GembridgeError as error:
        error.details["journal"] = scrub(server.journal(JOURNAL_LINES), secrets)
        raise


def _next_steps(settings: Settings, configured: Configured, tunnel: str, url: str) -> tuple[str, ...]:
    steps = [
        "Over SSH: add the ssh entry to your client. It needs no token and no tunnel.",
        f"Over HTTP: keep `{tunnel}` running, and add the http entry, with GEMINI_MCP_TOKEN from "
        f"{settings.home / '.env'} in the client's environment.",
        f"To keep using local paths: with the tunnel up, start `gembridge stdio --server {url}`.",
        "For a second person: on the server, run `gembridge tokens add NAME`, and give them that token, not yours.",
        "Check it with `gembridge remote status`, and `gembridge remote smoke`, which spends one request.",
    ]
    if settings.environ.get("GEMINI_MCP_TOKEN", "").strip() not in ("", configured.token):
        steps.insert(0, "Unset GEMINI_MCP_TOKEN in your shell: the server kept its own token, which that one hides.")
    return tuple(steps)
