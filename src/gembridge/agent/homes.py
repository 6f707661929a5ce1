"""The folders that we keep for the CLI, under our own home, where the sub-agent cannot write."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

import anyio

from gembridge.agent.launch import API_KEY_LOGIN, Launch
from gembridge.errors import JsonObject
from gembridge.foreign_json import section
from gembridge.settings import Settings
from gembridge.settings.files import replace_file, try_lock

_SHARED = ("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", "installation_id", "GEMINI.md")
# Where the CLI keeps its sessions under macOS's sandbox. A container is given the same folder.
SANDBOX_SESSIONS = Path(".cache", ".gemini", "tmp")
# The CLI otherwise begins each session by sending the names of the folder's files.
_NO_TREE: JsonObject = {"context": {"includeDirectoryTree": False}}
# So that the turns of one process take a lock in the order in which they came.
_queues: WeakValueDictionary[Path, anyio.Lock] = WeakValueDictionary()


@contextmanager
def scratch_folder(settings: Settings) -> Iterator[Path]:
    """A folder for the life of one CLI process."""
    import psutil

    runs = settings.make_home("agent", "runs")
    for left in runs.iterdir():
        owner = left.name.partition("-")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{os.getpid()}-", dir=runs, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@asynccontextmanager
async def exclusively(settings: Settings, subject: str) -> AsyncIterator[None]:
    """Wait until no other turn, in any process, holds the lock of this name."""
    folder = settings.make_home("agent", "locks", hashlib.sha256(os.fsencode(subject)).hexdigest()[:16])
    os.utime(folder)
    async with _queues.setdefault(folder, anyio.Lock()):
        with ExitStack() as lock:
            while not try_lock(folder, lock):
                await anyio.sleep(0.05)
            yield


def drop_unused(settings: Settings) -> None:
    oldest = time.time() - max(settings.config.retention.conversation_days, 1) * 86_400
    for folder in (*(settings.home / "agent").glob("homes/*"), *(settings.home / "agent").glob("locks/*")):
        with suppress(OSError):
            if folder.stat().st_mtime < oldest:
                shutil.rmtree(folder)


def sandbox_home(settings: Settings, launch: Launch, sandboxed: Path, max_requests: int | None) -> Path:
    """A home with the user's login, but our settings, and only its own folder's sessions. One run uses it at a time.

    A one-shot run refuses an untrusted folder, and its `--skip-trust` loads the folder's `.env`. With the trust
    check off in the settings and trust denied in the environment, it runs and loads nothing.
    """
    name = hashlib.sha256(os.fsencode(f"{launch.folder}\n{sandboxed}")).hexdigest()[:16]
    folder = settings.make_home("agent", "homes", name, ".gemini")
    home = folder.parent
    home.touch()

    sessions = home / SANDBOX_SESSIONS
    sessions.mkdir(parents=True, exist_ok=True)
    for target in (sessions, *(launch.folder / name for name in _SHARED)):
        _link(folder / target.name, target)
    replace_file(
        folder / "settings.json",
        json.dumps(_merged(_settings(launch, max_requests), _NO_TREE if settings.config.private else {})).encode(),
    )
    return home


def carry_into_sandbox(launch: Launch, home: Path, session_id: str) -> None:
    """Copy in a session that began outside."""
    outside, inside = launch.folder / "tmp", home / SANDBOX_SESSIONS
    chats = f"*/chats/session-*-{session_id[:8]}.json*"
    for chat in () if any(inside.glob(chats)) else outside.glob(chats):
        marker = chat.parents[1] / ".project_root"
        # The CLI finds a project's folder by this marker, and may already have one in here.
        twins = (twin.parent for twin in inside.glob("*/.project_root") if twin.read_bytes() == marker.read_bytes())
        project = next(twins, inside / marker.parent.name)
        # The sandbox could write here, and may have left a link that leads out.
        for source, copy in ((marker, project / marker.name), (chat, project / "chats" / chat.name)):
            if copy.resolve().is_relative_to(inside.resolve()):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)


def _settings(launch: Launch, max_requests: int | None) -> JsonObject:
    ours: JsonObject = {
        "security": {"folderTrust": {"enabled": False}},
        "general": {"plan": {"enabled": False}},
        "advanced": {"ignoreLocalEnv": True},
        "context": {"includeDirectories": [], "fileFiltering": {"enableRecursiveFileSearch": False}},
        "tools": {"allowed": []},
    }
    if max_requests:
        ours["model"] = {"maxSessionTurns": max_requests}
    if "GEMINI_CLI_AUTH_OVERRIDE" in launch.env:
        ours["security"]["auth"] = {"selectedType": API_KEY_LOGIN}
    return _merged({name: value for name, value in launch.cli_settings.items() if name != "mcpServers"}, ours)


def _merged(below: JsonObject, above: JsonObject) -> JsonObject:
    return below | {
        name: _merged(section(below, name), value) if isinstance(value, dict) else value
        for name, value in above.items()
    }


def _link(link: Path, target: Path) -> None:
    if not target.exists():
        return
    with suppress(FileExistsError):
        if sys.platform != "win32":
            link.symlink_to(target)
        elif target.is_dir():  # Windows keeps symbolic links for administrators.
            import _winapi

            _winapi.CreateJunction(str(target), str(link))
        else:
            shutil.copyfile(target, link)
