"""Start the server on stdin and stdout. This module does without the argument parser, so that a client waits less."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gembridge.cli.launch import exit_on_error, roots_flag, run, server_flags, start, with_serve_flags
from gembridge.errors import GembridgeError


def start_stdio(
    *,
    toolsets: tuple[str, ...] | None = None,
    roots: Sequence[Path] | None = None,
    tools_file: Path | None = None,
    inject: Sequence[str] = (),
    keys_file: Path | None = None,
    screen_secrets: bool | None = None,
    server: str | None = None,
    remote: bool = False,
    person: str = "",
    scp_target: str | None = None,
) -> None:
    with exit_on_error():
        settings = start(
            keys_file=keys_file, roots=roots_flag(roots), screen_secrets=screen_secrets, **server_flags(server)
        )
        settings = with_serve_flags(settings.as_gateway() if remote else settings, scp_target=scp_target)
        with _models_built_on_first_use():
            from gembridge.server.stdio import serve_stdio
        from gembridge.server.tool import ServerOptions

        serving = ServerOptions(
            toolsets=toolsets, remote=remote, person=person, tools_file=tools_file, inject=tuple(inject), warms_up=True
        )
        try:
            run(lambda: serve_stdio(settings, serving))
        except ExceptionGroup as group:
            # The SDK reads and writes through descriptors of its own.
            if not isinstance(error := group.exceptions[0], OSError):
                raise
            fix = "Start it from an MCP client, which gives it pipes and keeps them open."
            raise GembridgeError("output_failed", f"Cannot use stdin or stdout: {error.strerror}.", fix) from None


@contextmanager
def _models_built_on_first_use() -> Iterator[None]:
    """The MCP SDK defines hundreds of pydantic models, of which a server uses a few. They inherit this setting."""
    from pydantic import BaseModel

    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]
