"""`gembridge extension`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, plain, print_json, start

Folder = Annotated[Path, Argument(help="The folder that holds gemini-extension.json.")]
extension = Typer(help="Make, check or pack a Gemini CLI extension around a tools file.", no_args_is_help=True)


def register(app: Typer) -> None:
    app.add_typer(extension, name="extension")


@extension.command()
def new(
    name: Annotated[Path, Argument(help="The folder to make. Its name is the extension's.")],
    as_json: options.AsJson = False,
) -> None:
    """Make a working extension, with one tool and a release workflow."""
    import shlex

    from gembridge.install.extension.new import create

    folder = Path(os.path.abspath(name))
    with exit_on_error(as_json=as_json):
        files = [file.relative_to(folder).as_posix() for file in create(folder)]
    if as_json:
        print_json({"name": folder.name, "folder": str(folder), "files": files})
        return
    print(plain("\n  ".join([f"Made {folder}:", *files])))
    print(plain(f"Edit tools.yaml, then try it: gemini extensions install {shlex.quote(str(folder))}"))


@extension.command()
def check(folder: Folder = Path(), as_json: options.AsJson = False) -> None:
    """Find what would break the extension on another machine. Exits 1 if anything would."""
    from gembridge.install.extension.check import check as check_folder
    from gembridge.progress import counted

    with exit_on_error(as_json=as_json):
        problems = check_folder(folder, start()).problems
    if as_json:
        print_json({"ok": not problems, "problems": [problem.to_json() for problem in problems]})
    else:
        print(plain("\n".join([*map(str, problems), f"{counted(len(problems), 'problem')}."])))
    raise Exit(1 if problems else 0)


@extension.command()
def pack(
    folder: Folder = Path(),
    output: Annotated[
        Path | None, Option("--output", "-o", help="A folder, or a .tar.gz or .zip file. Default: dist/NAME.tar.gz.")
    ] = None,
    refresh: Annotated[bool, Option("--refresh", help="Also put this gembridge's wheel in the folder.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Check the extension, build its archive with gembridge's wheel inside, and print the archive's path."""
    from gembridge.install.extension.pack import pack as pack_folder

    with exit_on_error(as_json=as_json):
        packed = pack_folder(folder, start(), output, refresh=refresh)
    if as_json:
        print_json({"archive": str(packed.archive), "files": packed.files, "withheld": packed.withheld})
        return
    for name in packed.withheld:
        print(plain(f"left out: {name} holds credentials"), file=sys.stderr)
    print(plain(packed.archive))
