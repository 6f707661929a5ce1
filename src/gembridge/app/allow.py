"""Give or withdraw standing consent for folders."""

import os
from collections.abc import Sequence
from pathlib import Path

from gembridge.errors import UsageError
from gembridge.intake.consent import require_terminal
from gembridge.processes import is_our_child
from gembridge.settings import Settings
from gembridge.sources.locate.allowed import allow_command, allowed_folders, change_allowed, is_too_wide
from gembridge.sources.locate.roots import real_path
from gembridge.sources.printable import printable
from gembridge.store import consents
from gembridge.store.database import Store


def allow(settings: Settings, names: Sequence[Path]) -> list[Path]:
    if is_our_child(settings.environ):
        message = "A command that one of gembridge's tools started cannot allow a folder."
        raise UsageError("consent_unavailable", message, "The user must run it themselves, in a terminal.")
    require_terminal(settings, to="a folder be allowed")
    folders = [real_path(name) for name in names]
    for folder in folders:
        if not os.path.isdir(folder):
            raise UsageError("not_a_folder", f"{printable(folder)} is not a folder.", "Name a folder that exists.")
        if is_too_wide(folder, settings):
            message = f"{printable(folder)} is too wide: it is the whole home folder, or the top of a disk."
            raise UsageError("folder_too_wide", message, "Name a project's folder.")
    store = Store.open(settings)
    try:
        with store.transaction(write=True) as tx:
            for folder in folders:
                consents.forget_refusals(tx, consents.key_of(printable(folder)))
    finally:
        store.close()
    change_allowed(settings, lambda allowed: [*allowed, *folders])
    return folders


def disallow(settings: Settings, names: Sequence[Path]) -> list[Path]:
    allowed = allowed_folders(settings)
    # A listed name is taken as written: if a link has replaced the folder, its real path would match nothing.
    folders = [name if name in allowed else real_path(name) for name in names]
    for folder in folders:
        if folder not in allowed:
            wider = next(filter(folder.is_relative_to, allowed), None)
            fix = f"It is part of a wider one: run `{allow_command([wider])} --remove`." if wider else ""
            message = f"{printable(folder)} is not one of the allowed folders."
            raise UsageError("not_allowed", message, printable(fix) or "`gembridge allow --list` shows them.")
    change_allowed(settings, lambda current: [folder for folder in current if folder not in folders])
    return folders
