"""`gembridge allow`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, one_line, print_json, start

if TYPE_CHECKING:
    from gembridge.settings import Settings


def register(app: Typer) -> None:
    app.command()(allow)


def allow(
    folders: Annotated[list[Path] | None, Argument(metavar="[DIR]...", help="The folders.")] = None,
    only_list: Annotated[bool, Option("--list", help="Show the allowed folders.")] = False,
    remove: Annotated[bool, Option("--remove", help="Stop allowing these folders.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Let agents on this machine send a folder's files to Google without asking."""
    if only_list == bool(folders) or (only_list and remove):
        raise BadParameter("Name a folder, or give --list alone.")
    from gembridge.sources.locate.allowed import allowed_folders

    with exit_on_error(as_json=as_json):
        settings = start()
        lines = (
            _change(settings, [Path(os.path.expanduser(name)).absolute() for name in folders], remove)
            if folders
            else []
        )
        allowed = allowed_folders(settings)
    if as_json:
        print_json({"allowed": list(map(str, allowed))})
    else:
        print(*map(one_line, lines or allowed or ["No folder is allowed."]), sep="\n")


def _change(settings: "Settings", folders: list[Path], remove: bool) -> list[str]:
    from gembridge.app import allow as allowing
    from gembridge.intake.consent import TRAINING_NOTICE
    from gembridge.sources.locate.allowed import allowed_folders

    if not remove:
        added = allowing.allow(settings, folders)
        return [
            *(f"Agents may now send the files in {folder} to Google without asking." for folder in added),
            TRAINING_NOTICE,
            *([f"That is for the Gemini API. {settings.vertex} is still asked about."] if settings.vertex else []),
        ]
    removed, left = allowing.disallow(settings, folders), allowed_folders(settings)
    wider = {folder: next(filter(folder.is_relative_to, left), None) for folder in removed}
    return [
        f"Removed {folder}." + (f" It is still allowed as part of {by}." if by else "") for folder, by in wider.items()
    ]
