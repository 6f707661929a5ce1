"""The commands that serve MCP."""

from typing import Annotated

from typer import BadParameter, Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, roots_flag, run, start, with_serve_flags
from gembridge.cli.stdio import start_stdio

Server = Annotated[
    str | None,
    Option("--server", metavar="URL", help="Read and screen files here, and let this shared gateway do the rest."),
]


def register(app: Typer) -> None:
    app.command()(stdio)
    app.command()(serve)


def stdio(
    toolsets: options.Toolsets = None,
    root: options.RootFolders = None,
    tools_file: options.ToolsFile = None,
    inject: options.Inject = None,
    keys_file: options.KeysFile = None,
    no_screen_secrets: options.NoScreening = False,
    server: Server = None,
    remote: Annotated[bool, Option("--remote", help="The caller is on another machine, as over SSH.")] = False,
    name: Annotated[str | None, Option(help="With --remote: the person, as `tokens add` named them.")] = None,
    scp_target: Annotated[
        str | None, Option(metavar="USER@HOST", help="How the caller's scp reaches this machine, for uploads.")
    ] = None,
) -> None:
    """Serve MCP on stdin and stdout. This is what a client starts."""
    if server and remote:
        raise BadParameter("--server is for the caller's own machine, and --remote for the gateway's. Give one.")
    # An empty name, as from a variable that is not set, must not mean the owner.
    if name is not None and not (remote and name):
        raise BadParameter("--name needs a name, and --remote.")
    start_stdio(
        toolsets=options.toolset_names(toolsets),
        roots=root,
        tools_file=tools_file,
        inject=inject or (),
        keys_file=keys_file,
        screen_secrets=False if no_screen_secrets else None,
        server=server,
        remote=remote,
        person=name or "",
        scp_target=scp_target,
    )


def serve(
    bind: Annotated[str | None, Option(help="The address to listen on.  [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, Option(min=0, max=65535, help="0 takes any free one.  [default: 8790]")] = None,
    toolsets: options.Toolsets = None,
    root: options.RootFolders = None,
    tools_file: options.ToolsFile = None,
    inject: options.Inject = None,
    keys_file: options.KeysFile = None,
    no_screen_secrets: options.NoScreening = False,
) -> None:
    """Serve MCP over HTTP, as one gateway for many machines. Needs GEMINI_MCP_TOKEN."""
    with exit_on_error():
        screening = False if no_screen_secrets else None
        settings = start(keys_file=keys_file, roots=roots_flag(root), screen_secrets=screening)
        from gembridge.server.gateway.daemon import serve_http
        from gembridge.server.tool import ServerOptions

        serving = ServerOptions(
            toolsets=options.toolset_names(toolsets), tools_file=tools_file, inject=tuple(inject or ())
        )
        run(lambda: serve_http(with_serve_flags(settings, bind=bind and bind.strip("[]"), port=port), serving))
