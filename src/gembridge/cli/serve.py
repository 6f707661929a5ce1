"""The commands that serve MCP."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import BadParameter, Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, roots_flag, run, start

if TYPE_CHECKING:
    from gembridge.settings import Settings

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
    scp_target: Annotated[
        str | None, Option(metavar="USER@HOST", help="How the caller's scp reaches this machine, for uploads.")
    ] = None,
) -> None:
    """Serve MCP on stdin and stdout. This is what a client starts."""
    if server and remote:
        raise BadParameter("--server is for the caller's own machine, and --remote for the gateway's. Give one.")
    with exit_on_error():
        screening = False if no_screen_secrets else None
        settings = start(keys_file=keys_file, roots=roots_flag(root), screen_secrets=screening, **server_flags(server))
        if remote:
            settings = settings.as_gateway()
        from gembridge.server.stdio import serve_stdio
        from gembridge.server.tool import Serving

        names = options.toolset_names(toolsets)
        serving = Serving(toolsets=names, remote=remote, tools_file=tools_file, inject=tuple(inject or ()))
        run(lambda: serve_stdio(_with_serve_flags(settings, scp_target=scp_target), serving))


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
        from gembridge.server.http.daemon import serve_http
        from gembridge.server.tool import Serving

        serving = Serving(toolsets=options.toolset_names(toolsets), tools_file=tools_file, inject=tuple(inject or ()))
        run(lambda: serve_http(_with_serve_flags(settings, bind=bind and bind.strip("[]"), port=port), serving))


def server_flags(server: str | None) -> dict[str, str]:
    """The flag outranks a `backend: direct` from elsewhere."""
    return {"server_url": server, "backend": "router"} if server else {}


def _with_serve_flags(settings: "Settings", **flags: object) -> "Settings":
    given = {name: value for name, value in flags.items() if value not in (None, "")}
    serve = settings.config.serve.model_copy(update=given)
    return replace(settings, config=settings.config.model_copy(update={"serve": serve}))
