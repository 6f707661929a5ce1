"""Add our entry to a client's file and take it out again. `clients.json` in the home remembers how to undo it."""

import hashlib
import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, count, takewhile
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from gembridge.errors import GembridgeError
from gembridge.install.clients.config_file import ConfigFile
from gembridge.install.clients.entry import Entry, belongs_to, starts_gembridge
from gembridge.install.clients.known import Client
from gembridge.settings.saving import replace_file

RECORDS = "clients.json"


@dataclass(frozen=True, kw_only=True)
class Record:
    client: str
    path: Path
    section: str
    # The backup of the file as it was before we first wrote; None if we made it.
    original: Path | None = None
    backups: tuple[Path, ...] = ()
    folders_made: tuple[Path, ...] = ()
    # Of the file as we left it, for as long as nobody else has changed it.
    digest: str | None = None


@dataclass(frozen=True, kw_only=True)
class Written:
    client: str
    path: Path
    backup: Path | None = None
    changed: bool = True
    # Another program's entry had our name. Uninstalling brings it back.
    replaced_other: bool = False


@dataclass(frozen=True, kw_only=True)
class Failed:
    client: str
    path: Path
    error: str
    fix: str


_RECORDS = TypeAdapter(list[Record])


def read_records(home: Path) -> dict[Path, Record]:
    """Without them, uninstalling still finds our entries, and only leaves the backups."""
    try:
        return {record.path: record for record in _RECORDS.validate_json((home / RECORDS).read_bytes())}
    except (OSError, ValidationError):
        return {}


def register(client: Client, entry: Entry) -> Written:
    file = ConfigFile.read(client.path, client.section)
    wanted = entry.to_json(client, file.entry)
    if wanted == file.entry:
        return Written(client=client.name, path=client.path, changed=False)
    edited, records = file.edited(wanted), read_records(entry.home)
    missing = tuple(takewhile(lambda folder: not os.path.lexists(folder), client.path.parents))
    try:
        client.path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot create {client.path.parent}: {error.strerror}."
        raise GembridgeError("write_failed", message, "Check the owner of its folder.") from error
    backup = None if file.data is None else _back_up(client.path, file.data)

    record = Record(client=client.name, path=client.path, section=client.section, original=backup)
    earlier = records.get(client.path, record)
    still_ours = earlier is not record and belongs_to(file.entry, entry.home)
    records[client.path] = replace(
        earlier if still_ours else record,
        backups=(*earlier.backups, *filter(None, [backup])),
        folders_made=missing or earlier.folders_made,
        digest=None if still_ours and earlier.digest != _digest(file.data) else _digest(edited),
    )
    try:
        # The record first: one that describes no change does no harm.
        replace_file(entry.home / RECORDS, _RECORDS.dump_json(list(records.values()), indent=2))
        replace_file(client.path, edited)
    except GembridgeError:
        if backup:
            backup.unlink()
        raise
    other = file.entry is not None and not starts_gembridge(file.entry)
    return Written(client=client.name, path=client.path, backup=backup, replaced_other=other)


def unregister(record: Record, home: Path) -> list[Path]:
    """A file that nobody else has changed gets its old bytes back. Any other loses just our entry.

    Returns the backups that stay, because they hold the only copy of an entry that ours replaced.
    """
    file = ConfigFile.read(record.path, record.section)
    if belongs_to(file.entry, home):
        original = ConfigFile(record.path, record.section, None, {})
        if record.original:
            with suppress(GembridgeError):
                original = ConfigFile.read(record.path, record.section, copy=record.original)
        untouched = record.digest == _digest(file.data)
        displaced = None if belongs_to(original.entry, home) else original.entry
        if untouched and record.original is None:
            Path(os.path.realpath(record.path)).unlink()
        elif untouched and original.data is not None and (original.entry, original.others) == (displaced, file.others):
            replace_file(record.path, original.data)
        else:
            replace_file(record.path, file.edited(displaced))
    present, kept = ConfigFile.read(record.path, record.section).entry, []
    for backup in record.backups:
        saved = None
        with suppress(GembridgeError):
            saved = ConfigFile.read(record.path, record.section, copy=backup).entry
        if saved in (None, present) or belongs_to(saved, home):
            backup.unlink(missing_ok=True)
        else:
            kept.append(backup)
    return kept


def _back_up(path: Path, data: bytes) -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    endings = chain(["", f"-{stamp}"], (f"-{stamp}-{number}" for number in count(2)))
    backup = next(name for ending in endings if not os.path.lexists(name := Path(f"{path}.bak{ending}")))
    replace_file(backup, data)
    return backup


def _digest(data: bytes | None) -> str:
    return hashlib.sha256(data or b"").hexdigest()
