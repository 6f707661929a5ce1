"""Remove what setup and use wrote. GEMBRIDGE_HOME may be any folder, so only files that we know are removed."""

import os
import re
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from dotenv import dotenv_values

from gembridge.errors import GembridgeError
from gembridge.install.clients.config_file import ConfigFile
from gembridge.install.clients.entry import belongs_to, starts_gembridge
from gembridge.install.clients.known import known_clients
from gembridge.install.clients.register import RECORDS, ClientFailed, ClientRecord, read_records, unregister
from gembridge.install.keys.file import KeyFile
from gembridge.install.setup.apply import CARRIED_VARIABLES
from gembridge.install.setup.runtime import RUNTIME
from gembridge.settings import read_text
from gembridge.settings.config import Config
from gembridge.settings.files import drafts_beside
from gembridge.settings.saving import CONFIG_HEADING, save_variables

_OWN = (
    "logs/gembridge.log*",
    "remote.json",
    "allowed.json",
    "undo",
    f"corpus/texts/{'[0-9a-f]' * 64}",
    "corpus/texts/draft-*",
    f"corpus/derived/{'[0-9a-f]' * 64}-*",
    f"corpus/calls/{'[0-9a-f]' * 16}",
    "corpus/index.db*",
    f"inbox/{'[0-9a-f]' * 32}*",
    "agent/runs",
    "agent/homes",
    f"trusted/{'[0-9a-f]' * 64}",
    f"{RUNTIME}/[0-9]*.[0-9]*.[0-9]*",
)
_OWN_VARIABLE = re.compile(r"GEMINI_\w+|GEMBRIDGE_\w+|GAMECODE_TOOLS_FILE")
# Errors that are ignored for a client's file that setup never wrote to.
_UNREAD = ("bad_client_file", "client_file_unreadable")


@dataclass
class Removal:
    removed: list[Path] = field(default_factory=list)
    clients: list[ClientRecord] = field(default_factory=list)
    clients_failed: list[ClientFailed] = field(default_factory=list)
    # What stays, and why.
    kept: dict[Path, str] = field(default_factory=dict)
    # What could not be removed, with the reason and the fix.
    errors: dict[Path, str] = field(default_factory=dict)


def uninstall(home: Path, environ: Mapping[str, str], *, dry: bool) -> Removal:
    removal = Removal()
    recorded = read_records(home)
    _unregister_clients(removal, home, environ, recorded, dry=dry)
    if (home / ".env").is_symlink() and (target := Path(os.path.realpath(home / ".env"))).exists():
        removal.kept[target] = "is what the home's .env links to, and may still hold keys"
    # clients.json stays if a client failed, so that a second run can finish.
    for path in (
        *_drafts(home, environ, recorded),
        *_own_files(home),
        *([] if removal.clients_failed else home.glob(RECORDS)),
    ):
        try:
            if not dry:
                _remove(path)
            if dry or not os.path.lexists(path):
                removal.removed.append(path)
        except OSError as error:
            fix = "Close the clients that use gembridge, and try again."
            removal.errors[path] = f"Cannot remove {path}: {error.strerror}. {fix}"
        except GembridgeError as error:
            removal.errors[path] = str(error)
    if dry:
        return removal
    made = [folder for record in recorded.values() for folder in record.folders_made]
    inner = [home / folder for pattern in _OWN for folder in Path(pattern).parents]
    for folder in sorted({*inner, home, *made}, reverse=True):
        with suppress(OSError):
            folder.rmdir()
    ours = {
        home / RECORDS,
        *(home / path.relative_to(home).parts[0] for path in removal.errors if home in path.parents),
    }
    removal.kept |= dict.fromkeys(sorted(set(home.glob("*")) - ours), "holds something that gembridge did not write")
    return removal


def _unregister_clients(
    removal: Removal, home: Path, environ: Mapping[str, str], recorded: dict[Path, ClientRecord], *, dry: bool
) -> None:
    pasted = {c.path: ClientRecord(client=c.name, path=c.path, section=c.section) for c in known_clients(environ)}
    for record in (pasted | recorded).values():
        try:
            entry = ConfigFile.read(record.path, record.section).entry
            if starts_gembridge(entry) and not belongs_to(entry, home):
                removal.kept[record.path] = "has a `gemini` entry that setup did not write for this home"
            if not dry:
                removal.kept |= dict.fromkeys(unregister(record, home), "holds a `gemini` entry that setup replaced")
            if belongs_to(entry, home):
                removal.clients.append(record)
        except (GembridgeError, OSError) as raised:
            if record.path in recorded or getattr(raised, "code", None) not in _UNREAD:
                error, fix = (raised.message, raised.fix) if isinstance(raised, GembridgeError) else _os_error(raised)
                removal.clients_failed.append(
                    ClientFailed(client=record.client, path=record.path, error=error, fix=fix)
                )


def _os_error(error: OSError) -> tuple[str, str]:
    return f"Cannot remove {error.filename}: {error.strerror}.", "Check the owner of its folder."


def _drafts(home: Path, environ: Mapping[str, str], recorded: Iterable[Path]) -> list[Path]:
    """The temporary files of commands that were killed while saving. Each lies beside the file that was being saved."""
    saved = [*(home / name for name in (".env", "config.yaml", RECORDS, "trusted/any")), *recorded]
    saved += [client.path for client in known_clients(environ)]
    with suppress(GembridgeError):
        saved.append(KeyFile.from_env_file(home / ".env").path)
    if named := environ.get("GEMINI_MCP_KEYS_FILE", "").strip():
        saved.append(Path(os.path.expanduser(named)))
    # Version 0.1 named a draft after its file, with eight random characters.
    older = (draft for name in (".env", "config.yaml", RECORDS) for draft in home.glob(f".{name}.{'[a-z0-9_]' * 8}"))
    return sorted({*older, *(draft for path in saved for draft in drafts_beside(path))})


def _own_files(home: Path) -> Iterator[Path]:
    for pattern in _OWN:
        yield from sorted(home.glob(pattern))
    if _is_our_config(home / "config.yaml"):
        yield home / "config.yaml"
    if _is_our_store(home / "state.db"):
        yield from (
            path for end in ("", "-wal", "-shm", "-journal", "-reserve") if (path := home / f"state.db{end}").exists()
        )
    yield from home.glob(".env")


def _is_our_config(path: Path) -> bool:
    try:
        text = read_text(path)
        return text.startswith(CONFIG_HEADING) or bool(Config.model_validate(yaml.safe_load(text) or {}))
    except (GembridgeError, ValueError, yaml.YAMLError):
        return False


def _is_our_store(path: Path) -> bool:
    """Read without the store's own code, which would change another program's database on opening it."""
    from gembridge.store.schema import schema_version

    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    except sqlite3.DatabaseError:
        return True  # Damaged, which is one reason to uninstall.
    return not tables or schema_version.name in tables


def _remove(path: Path) -> None:
    if path.name == ".env":
        read_text(path)  # For its clear error if the file cannot be read.
        names = dotenv_values(path, interpolate=False, encoding="utf-8-sig").keys()
        ours = {name for name in names if _OWN_VARIABLE.fullmatch(name) or name in CARRIED_VARIABLES}
        if ours != names:
            save_variables(path, dict.fromkeys(ours))
            return
    if os.path.isdir(path) and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
