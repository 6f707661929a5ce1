"""What setup tells the person or the agent: what is done, and what is left to do."""

import json
import shlex
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from gembridge.errors import GembridgeError, JsonObject
from gembridge.install.clients.entry import SERVER_NAME
from gembridge.install.clients.known import known_clients
from gembridge.install.keys.check import looks_like_key
from gembridge.install.setup.apply import SetupResult, importable_keys
from gembridge.install.setup.runtime import is_in_cache
from gembridge.intake.consent import TRAINING_NOTICE
from gembridge.progress import counted
from gembridge.settings import Settings

VERIFY_PROMPTS = {
    "en": "Call the quota_status tool of the gemini MCP server, and tell me how many requests are left today.",
    "zh": "请调用 gemini MCP 服务器的 quota_status 工具，告诉我今天还剩多少次请求。",
}


def failure_json(error: GembridgeError) -> JsonObject:
    """`error` is whole by itself, remedy included, for an agent that reads nothing else."""
    return {"ok": False, "error": str(error), "code": error.code, "message": error.message, "fix": error.fix}


def may_use_google(settings: Settings) -> bool:
    """Through the Gemini API."""
    return bool((settings.keys and not settings.vertex) or settings.gateway_url) or settings.lacks_key()


def paste_block(outcome: SetupResult) -> str:
    return json.dumps({"mcpServers": {SERVER_NAME: outcome.entry.to_json()}}, indent=2, ensure_ascii=False)


def steps(outcome: SetupResult) -> list[str]:
    settings, titles = outcome.settings, {client.name: client.title for client in known_clients({})}
    todo = [error.fix for error in (outcome.error, outcome.deploy_error) if error]
    todo += [f"{titles[failed.client]}: {failed.error} {failed.fix}" for failed in outcome.clients_failed]
    if settings.backend == "router" and not (settings.config.server_url or outcome.deployment or outcome.deploy_error):
        if settings.database_url:
            todo.append("Start `gembridge worker` on at least one machine.")
        else:
            todo.append(
                "Start `gembridge serve` here, and run `gembridge tokens add NAME` for each person. On their machine, "
                "they set that token as GEMINI_MCP_TOKEN and run `gembridge setup --server-url URL`. The one in "
                f"{settings.home / '.env'} is the owner's, and sees everyone's work."
            )
    if outcome.deploy_error:
        return [*todo, "Run setup again. No client was changed."]
    if names := [titles[written.client] for written in outcome.clients_written]:
        todo.append(f"Restart {', '.join(names)}. For any other client, paste this block into its MCP settings:")
    else:
        todo.append("Paste this block into your client's MCP settings, then restart it:")
    todo.append(f"Ask your agent: {VERIFY_PROMPTS[settings.config.language]}")
    if may_use_google(settings):
        todo.append(
            "For unattended use, as with `claude -p` or `codex exec`, a person must run `gembridge allow FOLDER`."
        )
    return todo


def warnings(outcome: SetupResult) -> list[str]:
    found = [
        f"{written.path} had another `{SERVER_NAME}` entry. It is in the backup, and `uninstall` puts it back."
        for written in outcome.clients_written
        if written.replaced_other
    ]
    found += [f"This shell's {name} outranks the saved setting. Unset it." for name in outcome.overruled]
    checked = {probe.key for probe in outcome.probes if not probe.error}
    found += [
        f"{key.fingerprint} does not look like an API key; `gembridge keys remove {key.fingerprint}` drops it."
        for key in outcome.settings.keys
        if key not in checked and not looks_like_key(key)
    ]
    if not outcome.settings.config.roots and any(written.client == "claude" for written in outcome.clients_written):
        found.append(
            "Claude Desktop starts in no project, so it "
            "can send no file until `setup --root FOLDER` or `gembridge allow FOLDER`."
        )
    if is_in_cache(Path(outcome.entry.words[0]).parent.parent):
        found.append(
            "gembridge runs from a cache, and emptying that breaks its entries. Install it, and run setup again."
        )
    path, keys = importable_keys(outcome.settings)
    if keys and not outcome.error:
        found.append(f"{path} has {counted(len(keys), 'other key')}; `setup --import-keys` takes them over.")
    return found


def _deployed(outcome: SetupResult) -> JsonObject:
    if error := outcome.deploy_error:
        return {"deploy_error": str(error), "deploy": {"log": error.details.get("log", [])}}
    if done := outcome.deployment:
        facts = {"log": done.log, "healthz": done.healthz, "changed": done.changed, "key_ids": done.key_ids}
        return {"deploy": facts}
    return {}


def _deployed_snippets(outcome: SetupResult) -> JsonObject:
    if not (done := outcome.deployment):
        return {}
    return {"ssh": done.ssh_entry, "http": done.http_entry, "tunnel": done.tunnel_command, "deploy_steps": done.steps}


def to_json(outcome: SetupResult) -> JsonObject:
    settings = outcome.settings
    words = ["claude", "mcp", "add", "--scope", "user", SERVER_NAME, "--env", f"GEMBRIDGE_HOME={settings.home}", "--"]
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    files = {
        how: [str(p) for p, was in outcome.files.items() if was == how] for how in ("created", "kept", "overwritten")
    }
    return {
        "ok": outcome.ok,
        **(failure_json(outcome.error) if outcome.error else {}),
        "tool": "gembridge",
        "backend": outcome.backend,
        "config_home": str(settings.home),
        **files,
        "variables_saved": outcome.variables_saved,
        "key_ids": [key.fingerprint for key in settings.keys],
        "probe": [probe.to_json() for probe in outcome.probes],
        "roots": [str(root) for root in settings.config.roots],
        "clients_found": [c.name for c in known_clients(settings.environ) if c.is_installed(settings.environ)],
        "clients_written": [asdict(written) for written in outcome.clients_written],
        "clients_failed": [asdict(failed) for failed in outcome.clients_failed],
        **_deployed(outcome),
        "snippets": {
            "paste_now": paste_block(outcome),
            "paste_where": {client.name: str(client.path) for client in known_clients(settings.environ)},
            "claude_mcp_add": join([*words, *outcome.entry.words]),
            **_deployed_snippets(outcome),
        },
        "notice": TRAINING_NOTICE if may_use_google(settings) else None,
        "warnings": warnings(outcome),
        "steps": [step.replace("this block", "snippets.paste_now").rstrip(":") for step in steps(outcome)],
        "verify_prompt": VERIFY_PROMPTS[settings.config.language],
    }
