"""The clients that setup can write to."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gembridge.errors import JsonObject, UsageError
from gembridge.processes import find_program

_ALIASES = {"claude-desktop": "claude", "gemini": "gemini-cli", "vs-code": "vscode"}


@dataclass(frozen=True)
class Client:
    name: str
    title: str
    path: Path
    # The top-level key that holds its servers.
    section: str = "mcpServers"
    # What its entry needs beside `command`, `args` and `env`.
    extras: JsonObject = field(default_factory=dict)
    # Its command, where that is the better sign that it is installed.
    program: str | None = None

    def is_installed(self, environ: Mapping[str, str]) -> bool:
        has_own_folder = self.name != "claude-code" and os.path.isdir(self.path.parent)
        return has_own_folder or os.path.exists(self.path) or bool(self.program and find_program(self.program, environ))


def user_home(environ: Mapping[str, str], platform: str = sys.platform) -> Path:
    return Path(environ.get("USERPROFILE" if platform == "win32" else "HOME") or Path.home())


def known_clients(environ: Mapping[str, str], platform: str = sys.platform) -> tuple[Client, ...]:
    home = user_home(environ, platform)

    def folder(variable: str, otherwise: Path) -> Path:
        return Path(environ.get(variable, "").strip() or otherwise).absolute()

    apps = {
        "darwin": home / "Library" / "Application Support",
        "win32": folder("APPDATA", home / "AppData" / "Roaming"),
    }.get(platform, folder("XDG_CONFIG_HOME", home / ".config"))
    stdio = {"type": "stdio"}
    # Codex's own limits would end the `gemini` tool long before its default of 600 s.
    patient = {"startup_timeout_sec": 60, "tool_timeout_sec": 660}
    claude_code = folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"
    codex = folder("CODEX_HOME", home / ".codex") / "config.toml"
    gemini = folder("GEMINI_CLI_HOME", home) / ".gemini" / "settings.json"
    return (
        Client("claude-code", "Claude Code", claude_code, extras=stdio, program="claude"),
        Client("claude", "Claude Desktop", apps / "Claude" / "claude_desktop_config.json"),
        Client("cursor", "Cursor", home / ".cursor" / "mcp.json"),
        Client("codex", "Codex", codex, "mcp_servers", patient, program="codex"),
        Client("vscode", "VS Code", apps / "Code" / "User" / "mcp.json", "servers", stdio),
        Client("gemini-cli", "Gemini CLI", gemini, extras={"timeout": 600_000}, program="gemini"),
        Client("windsurf", "Windsurf", home / ".codeium" / "windsurf" / "mcp_config.json"),
        Client("freebuff", "Freebuff", home / ".agents" / "mcp.json", program="freebuff"),
    )


def named_clients(names: Sequence[str], environ: Mapping[str, str]) -> tuple[Client, ...]:
    """Each of `names` may list several, with commas."""
    known = {client.name: client for client in known_clients(environ)}
    words = ",".join(names).lower().replace("_", "-").replace(",", " ").split()
    wanted = dict.fromkeys(_ALIASES.get(word, word) for word in words)
    if unknown := [name for name in wanted if name not in known]:
        raise UsageError("unknown_client", f"There is no client {unknown[0]!r}.", f"Choose from {', '.join(known)}.")
    return tuple(known[name] for name in wanted)
