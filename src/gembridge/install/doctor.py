"""Check an installation without spending quota. Every problem comes with its fix."""

import os
import shutil
import stat
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import anyio

from gembridge.errors import GembridgeError
from gembridge.install.check_vertex import check_vertex
from gembridge.install.clients.config_file import ConfigFile
from gembridge.install.clients.entry import starts_gembridge, variables_of
from gembridge.install.clients.known import KnownClient, known_clients
from gembridge.install.clients.register import read_records, without_our_limits
from gembridge.install.finding import Finding
from gembridge.install.keys.check import Probe, probe_keys
from gembridge.install.keys.file import KeyFile
from gembridge.models.registry import default_models
from gembridge.processes import run
from gembridge.progress import counted
from gembridge.routing.slots import gemini_chain
from gembridge.screening import scrub
from gembridge.services.shared import Services
from gembridge.settings import GOOGLE, Settings
from gembridge.settings.config import provider_of
from gembridge.settings.keys import KEY_VARIABLES

CONNECT_SECONDS = 5
PROGRAM_SECONDS = 60


async def diagnose(settings: Settings, *, offline: bool) -> list[Finding]:
    findings = [*_home(settings), await _proxy(settings, offline=offline)]
    if url := settings.gateway_url:
        findings.append(await _gateway(settings, url, offline=offline))
    else:
        probes: list[Probe] = []
        try:
            if settings.lacks_key():
                settings.require_keys()
            if settings.vertex:
                findings.append(await check_vertex(settings, offline=offline))
            elif settings.keys:
                probes = [] if offline else await probe_keys(settings, settings.keys)
                findings += _keys(settings, probes)
        except GembridgeError as error:
            findings.append(Finding.of("keys", error))
        if not (settings.vertex or all(map(provider_of, settings.config.chain))):
            findings += _chain(settings, probes)
        if settings.config.providers:
            from gembridge.install.check_providers import check_providers

            findings += [finding async for finding in check_providers(settings, offline=offline)]
        findings += [finding async for finding in _store_and_limits(settings)]
    findings += [*_roots(settings), await _gemini_cli(settings), *_tools(settings), *_clients(settings)]
    return findings


def _home(settings: Settings) -> Iterator[Finding]:
    try:
        logs = settings.make_home("logs")
    except GembridgeError as error:
        yield Finding.of("home", error)
        return
    if os.access(logs, os.W_OK):
        yield Finding("home", "ok", str(settings.home))
    else:
        yield Finding("home", "fail", f"Cannot write in {logs}.", "Make it yours, or set GEMBRIDGE_HOME.")
    for path in filter(None, (settings.home / ".env", settings.keys_file)):
        if sys.platform != "win32" and path.exists() and path.stat().st_mode & (stat.S_IROTH | stat.S_IRGRP):
            yield Finding("home", "warn", f"Other users can read {path}.", "Run `chmod 600` on it.")


async def _proxy(settings: Settings, *, offline: bool) -> Finding:
    moved = "" if settings.base_url == GOOGLE else f"; GOOGLE_GEMINI_BASE_URL leads to {_host(settings.base_url)}"
    proxy = settings.proxies.for_url(settings.base_url)
    if not proxy:
        return Finding("proxy", "ok", f"none{moved}")
    fix = "Start the proxy, or correct HTTPS_PROXY: http://HOST:PORT or socks5://HOST:PORT."
    try:
        parts = urlsplit(proxy)
        usual = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}[parts.scheme]
        if not offline:
            with anyio.fail_after(CONNECT_SECONDS):
                await (await anyio.connect_tcp(parts.hostname or "", parts.port or usual)).aclose()
    except (ValueError, KeyError):
        return Finding("proxy", "fail", "The proxy's address is not usable.", fix)
    except OSError:
        return Finding("proxy", "fail", f"Nothing answers at the proxy {_host(proxy)}.", fix)
    return Finding("proxy", "ok", f"{_host(proxy)}{moved}")


def _host(url: str) -> str:
    return url.rpartition("@")[2].rpartition("://")[2].partition("/")[0]


async def _gateway(settings: Settings, url: str, *, offline: bool) -> Finding:
    if offline:
        return Finding("gateway", "skip", f"{_host(url)}, not contacted")
    from gembridge.remote.gateway import Gateway

    try:
        quota = await Gateway(settings).quota()
    except GembridgeError as error:
        return Finding.of("gateway", error)
    if not quota.get("recommended_model"):
        return Finding("gateway", "warn", f"{_host(url)}: {quota.get('why')}", "Run `gembridge doctor` there.")
    return Finding("gateway", "ok", f"{_host(url)} answers; {quota['recommended_model']} is next")


def _keys(settings: Settings, probes: Sequence[Probe]) -> Iterator[Finding]:
    if not probes:
        yield Finding("keys", "skip", f"{', '.join(key.fingerprint for key in settings.keys)}, not checked")
    for probe in probes:
        if probe.error:
            drop = f" `gembridge keys remove {probe.key.fingerprint}` drops this one." if probe.rejected else ""
            yield Finding("keys", "fail", probe.error.message, probe.error.fix + drop)
        else:
            yield Finding("keys", "ok", f"{probe.key.fingerprint} sees {counted(len(probe.models), 'model')}")
    if not KeyFile.of(settings).read():
        message = "The keys are only in this shell's environment, which most clients do not pass on."
        yield Finding("keys", "warn", message, "`gembridge setup` saves them.")


def _chain(settings: Settings, probes: Sequence[Probe]) -> Iterator[Finding]:
    chain, table = gemini_chain(settings.config), default_models(settings.config)
    listed = sorted({model for probe in probes for model in probe.models})
    if all(probe.error for probe in probes):
        yield Finding("chain", "skip", f"{', '.join(chain)}, not checked")
        return
    if missing := [model for model in chain if model not in listed and table.serving(model) not in listed]:
        fix = f"Correct `chain` in config.yaml. The keys see: {', '.join(listed) or 'no model'}."
        status: Literal["warn", "fail"] = "fail" if len(missing) == len(chain) else "warn"
        yield Finding("chain", status, f"Google does not list {', '.join(missing)}.", fix)
    else:
        yield Finding("chain", "ok", ", ".join(chain))
    for name in settings.config.limits.keys() - {"default"}:
        if provider_of(name):
            continue
        if (serving := table.serving(name)) != name:
            yield Finding("limits", "warn", f"{name} uses the quota of {serving}.", f"Put its limits under {serving}.")
        elif name not in listed:
            yield Finding("limits", "warn", f"`limits` names {name}, which Google does not list.", "Correct the name.")


async def _store_and_limits(settings: Settings) -> AsyncIterator[Finding]:
    from gembridge.jobs.health import check_store
    from gembridge.routing.status import quota_status

    health = await anyio.to_thread.run_sync(check_store, settings)
    yield Finding.of("store", health.problem) if health.problem else Finding("store", "ok", health.name)
    if health.worker_problem:
        yield Finding.of("workers", health.worker_problem)
    elif health.workers is not None:
        waiting = counted(health.waiting_jobs, "job")
        yield Finding("workers", "ok", f"{counted(health.workers, 'worker')}, {waiting} waiting")
    if health.problem or not settings.keys or settings.vertex:
        yield Finding("limits", "skip", "not checked")
        return
    async with Services(settings) as services:
        quota = await services.store.read(quota_status, services.ledger, settings)
    if best := next((row for row in quota.rows if row.recommended), None):
        limits = f"{best.rpm_limit:,} requests and {best.tpm_limit:,} tokens a minute"
        yield Finding("limits", "ok", f"{best.model}: {best.rpd_left:,} of {best.rpd_limit:,} left today; {limits}")
    elif not quota.recommended_model:
        fix = f"Wait for the reset at {quota.reset_eta_pt}, or correct `limits` or `tier` in config.yaml."
        yield Finding("limits", "warn", "No model of the chain has quota left.", fix)
    known = {key.fingerprint for key in settings.keys}
    for name, project in settings.config.projects.items():
        if strangers := sorted(set(project.keys) - known):
            message = f"Project {name} lists {counted(len(strangers), 'fingerprint')} that no key has."
            yield Finding("limits", "warn", message, "Use those that `gembridge keys list` shows.")


def _roots(settings: Settings) -> Iterator[Finding]:
    roots = settings.config.roots
    for root in roots:
        if not os.path.isdir(root):
            yield Finding("roots", "warn", f"{root} is not a folder.", "Correct `roots` in config.yaml.")
    if present := [str(root) for root in roots if os.path.isdir(root)]:
        yield Finding("roots", "ok", ", ".join(present))
    elif not roots:
        yield Finding("roots", "ok", "the project that a client starts gembridge in")


async def _gemini_cli(settings: Settings) -> Finding:
    from gembridge.agent.launch import prepare_launch

    try:
        launch = prepare_launch(settings)
        argv = [str(launch.program), "--version"]
        done = await run(argv, cwd=settings.make_home(), env=launch.env, timeout=PROGRAM_SECONDS)
    except GembridgeError as error:
        status: Literal["warn", "fail"] = "fail" if settings.agent.executable else "warn"
        return Finding("gemini-cli", status, f"{error.message} Only the `gemini` tool needs it.", error.fix)
    if done.exit_code != 0:
        said = " ".join(scrub(done.stderr.text, settings.secrets).split())[:200] or "no output"
        fix = "Check Node.js, then run `npm install -g @google/gemini-cli`."
        return Finding("gemini-cli", "warn", f"{launch.program} --version failed: {said}", fix)
    return Finding("gemini-cli", "ok", f"{done.stdout.text.strip()[:40]} at {launch.program}")


def _tools(settings: Settings) -> Iterator[Finding]:
    from gembridge.user_tools.registry import Registry

    served = Registry(settings).refresh()
    for error in served.errors:
        yield Finding.of("tools", error, "warn" if error.code == "untrusted_tools_file" else "fail")
    for problem in served.warnings:
        yield Finding("tools", "warn", f"{problem.place}: {problem.message}", problem.fix)
    if served.file:
        yield Finding("tools", "ok", f"{counted(len(served.tools), 'tool')} in {served.file}")
    elif not served.errors:
        yield Finding("tools", "ok", "no tools file")


def _clients(settings: Settings) -> list[Finding]:
    found = [_client(client, settings) for client in known_clients(settings.environ)]
    fix = "Run `gembridge setup`, unless you added gembridge as a plugin, an extension or to one project."
    return list(filter(None, found)) or [Finding("clients", "warn", "No client has an entry for gembridge.", fix)]


def _client(client: KnownClient, settings: Settings) -> Finding | None:
    try:
        entry = ConfigFile.read(client.path, client.section).entry
    except GembridgeError as error:
        return Finding.of("clients", error, "warn")
    if entry is None:
        return None
    name, again = client.title, f"Run `gembridge setup --write-client {client.name}`."
    if not starts_gembridge(entry):
        return Finding("clients", "warn", f"{name}: the `gemini` entry does not start gembridge here.", again)
    command, variables = str(entry["command"]), variables_of(entry)
    if not shutil.which(command, path=settings.environ.get("PATH", "")):
        return Finding("clients", "fail", f"{name}: {command} is gone, or cannot be run.", again)
    if any(variables.get(key) and not str(variables[key]).startswith("$") for key in KEY_VARIABLES):
        fix = "Save it with `gembridge keys add`, then delete it from that file."
        return Finding("clients", "warn", f"{name}: {client.path} holds an API key.", fix)
    if Path(str(variables.get("GEMBRIDGE_HOME") or settings.home)) != settings.home:
        return Finding("clients", "warn", f"{name}: uses another home, {variables['GEMBRIDGE_HOME']}.", again)
    if not os.path.isabs(command):
        return Finding("clients", "warn", f"{name}: {command} is found only if the client has your PATH.", again)
    chosen = without_our_limits(entry, read_records(settings.home).get(client.path))
    if any(key not in chosen and entry.get(key) != limit for key, limit in client.limits.items()):
        return Finding("clients", "warn", f"{name}: its time limit would cut off a long `gemini` call.", again)
    return Finding("clients", "ok", f"{name}: {client.path}")
