"""The commands that serve MCP."""

from typing import Annotated

from typer import Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import launch_stdio, roots_flag


def register(app: Typer) -> None:
    app.command()(stdio)


def stdio(
    toolsets: options.Toolsets = None,
    root: options.RootFolders = None,
    tools_file: options.ToolsFile = None,
    inject: options.Inject = None,
    keys_file: options.KeysFile = None,
    no_screen_secrets: options.NoScreening = False,
    remote: Annotated[bool, Option("--remote", help="The caller is on another machine, as over SSH.")] = False,
) -> None:
    """Serve MCP on stdin and stdout. This is what a client starts."""
    launch_stdio(
        keys_file=keys_file,
        flags={"roots": roots_flag(root), "screen_secrets": False if no_screen_secrets else None},
        toolsets=options.toolset_names(toolsets),
        remote=remote,
        tools_file=tools_file,
        inject=tuple(inject or ()),
    )
