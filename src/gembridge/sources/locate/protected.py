"""Places that no tool may write to, because other programs run what they find there."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from gembridge.settings import Settings

_CLIENT = "configures an MCP client, which runs the commands named there"
_TOOLS = "declares commands that gembridge runs"
_SHELL = "is run when a shell starts"
# Coding agents keep ordinary checkouts inside their own folders.
_WORKTREE = re.compile(r"/\.(claude|codex|cursor|gemini)/worktrees/")

# A run of names that is protected wherever it appears in a path, with all that lies beneath it.
PROTECTED_NAMES: dict[str, str] = {
    ".gemini": "configures the Gemini CLI, which runs the hooks and servers named there",
    **dict.fromkeys(
        (".git", ".gitconfig", ".config/git", ".husky", ".githooks"), "belongs to Git, which runs the hooks named there"
    ),
    **dict.fromkeys(
        (
            *(".mcp.json", "mcp.json", "mcp_config.json", "mcp-config.json", "mcp_settings.json"),
            *("cline_mcp_settings.json", "claude_desktop_config.json", "gemini-extension.json"),
            *("opencode.json", "opencode.jsonc", ".opencode", ".claude", ".claude.json", ".codex", ".cursor"),
            *(
                ".vscode",
                ".zed",
                ".config/zed",
                ".windsurf",
                ".codeium",
                ".devin",
                ".config/devin",
                ".continue",
                ".roo",
                ".kiro",
                ".qwen",
            ),
            "code/user/settings.json",
        ),
        _CLIENT,
    ),
    ".ssh": "configures SSH, which runs the commands and admits the keys named there",
    **dict.fromkeys((".config/autostart", ".config/systemd", "library/launchagents"), "is run when the user logs in"),
    **dict.fromkeys((".bash_login", ".bash_logout", ".bash_aliases", ".zlogin"), _SHELL),
    **dict.fromkeys(("tools.yaml", "tools.yml", ".config/gamecode-mcp"), _TOOLS),
    **dict.fromkeys(
        (".envrc", ".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish"), _SHELL
    ),
}


def why_protected(path: Path, settings: Settings, tools_files: Iterable[Path] = ()) -> str | None:
    """Why `path` must not be written, as the end of a sentence that starts with it; None if it may be.

    `tools_files` are the loaded tools file and those that it includes, whatever their names.
    """
    # A link can lead into a protected place, and a protected name can itself be a link.
    forms = {folded(os.path.abspath(path)), folded(os.path.realpath(path))}
    for place, reason in protected_places(settings, tools_files).items():
        if any(form.startswith(folded(os.path.realpath(place))) for form in forms):
            return reason
    forms = {_WORKTREE.sub("/", form) for form in forms}
    return next((why for name, why in PROTECTED_NAMES.items() if any(f"/{name}/" in form for form in forms)), None)


def protected_places(settings: Settings, tools_files: Iterable[Path] = ()) -> dict[Path, str]:
    """The files and folders that are protected for where they are, rather than for their names."""
    places = {settings.home: "holds gembridge's own settings and keys"}
    if settings.keys_file:
        places[settings.keys_file] = "holds gembridge's keys"
    if settings.config.vertex and settings.config.vertex.credentials_file:
        places[settings.config.vertex.credentials_file] = "holds the credentials for Vertex AI"
    for variable in ("CODEX_HOME", "CLAUDE_CONFIG_DIR"):
        if settings.environ.get(variable):
            places[Path(settings.environ[variable])] = _CLIENT
    return places | {file: _TOOLS for file in (settings.tools_file, *tools_files) if file}


def folded(path: str) -> str:
    """One spelling for all that some file system takes as the same: Windows ignores `name.` and `name:stream`."""
    names = unicodedata.normalize("NFKC", path).casefold().replace("\\", "/").split("/")
    return "/".join(name.partition(":")[0].rstrip(". ") for name in names).rstrip("/") + "/"
