"""The command tree. Its modules import their work when it runs, so that help and the version come at once."""

import sys
from importlib import import_module
from typing import Annotated

from typer import BadParameter, Context, Exit, Option, Typer

from gembridge import __version__
from gembridge.cli import options, serve
from gembridge.cli.help import EPILOG

_GROUPS = (
    "ask",
    "look_up",
    "sql",
    "serve",
    "worker",
    "setup",
    "keys",
    "tokens",
    "allow",
    "undo",
    "quota",
    "housekeeping",
    "jobs",
    "remote",
    "tools",
    "extension",
)

app = Typer(
    help="Hand work to Google Gemini: huge files and folders, images, tasks for the Gemini CLI, and your own commands.",
    epilog=EPILOG,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


@app.callback(invoke_without_command=True)
def _root(
    context: Context,
    version: Annotated[bool, Option("--version", "-V", help="Print the version.")] = False,
    toolsets: options.Toolsets = None,
    root: options.RootFolders = None,
    tools_file: options.ToolsFile = None,
    inject: options.Inject = None,
) -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if version:
        print(f"gembridge {__version__}")
        raise Exit
    serving_flags = bool(toolsets or root or tools_file or inject)
    if context.invoked_subcommand:
        if serving_flags:
            raise BadParameter(f"Put the options after `{context.invoked_subcommand}`.")
    elif serving_flags or not sys.stdin.isatty():
        serve.stdio(toolsets=toolsets, root=root, tools_file=tools_file, inject=inject)
    else:
        print(context.get_help())


for _group in _GROUPS:
    import_module(f"gembridge.cli.{_group}").register(app)
