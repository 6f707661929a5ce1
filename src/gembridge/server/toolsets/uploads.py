"""Hand out tickets for files that are not on this machine."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, partial

from gembridge.intake.arguments import TicketRequest
from gembridge.intake.tickets import UploadAddress, is_loopback
from gembridge.server.tool import ServerOptions, Tool, ToolCall, ToolResult, Toolset, flat_schema, typed
from gembridge.services.shared import Services
from gembridge.settings import Settings

# The daemon's address as the current caller wrote it, which is the one that works through their tunnel.
reached_at: ContextVar[str | None] = ContextVar("reached_at", default=None)


def build(services: Services, serving: ServerOptions) -> Toolset:
    @cache
    def own_port() -> str:
        from gembridge.server.http.loopback import open_upload_port

        return open_upload_port(services)

    tool = Tool(
        name="file_upload_ticket",
        description="For a file that `paths` cannot reach: PUT it to upload_url, then give analyze_file upload_id.",
        schema=flat_schema(TicketRequest),
        handler=typed(TicketRequest, partial(_file_upload_ticket, own_port)),
        read_only=False,
        open_world=False,
        defers=False,
    )
    return Toolset(tools=lambda: [tool])


def daemon_address(settings: Settings, asked: str) -> str:
    public = settings.config.serve.public_url
    # A `public_url` on loopback is only a guess at the caller's tunnel. The address that they used is certain.
    return public if public and not is_loopback(public) else asked


async def _file_upload_ticket(own_port: Callable[[], str], call: ToolCall, given: TicketRequest) -> ToolResult:
    return ToolResult.of_json(await call.backend.upload_ticket(given, partial(_address, own_port, call)))


def _address(own_port: Callable[[], str], call: ToolCall) -> UploadAddress:
    settings, remote = call.services.settings, call.caller.remote
    serve = settings.config.serve
    if asked := reached_at.get():
        return UploadAddress(daemon_address(settings, asked), serve.scp_target)
    base_url = serve.public_url if remote and serve.public_url and settings.token else own_port()
    return UploadAddress(base_url, serve.scp_target or (_ssh_address(settings) if remote else None))


def _ssh_address(settings: Settings) -> str | None:
    """This machine, as sshd says that it was reached."""
    match settings.environ.get("SSH_CONNECTION", "").split(), settings.environ.get("USER"):
        case [_, _, address, port], str(user):
            host = f"[{address}]" if ":" in address else address
            return f"{user}@{host}" if port == "22" else f"scp://{user}@{host}:{port}"
    return None
