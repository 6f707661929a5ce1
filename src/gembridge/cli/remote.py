"""`gembridge remote`."""

import json
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, plain, print_json, start
from gembridge.errors import GembridgeError

if TYPE_CHECKING:
    from gembridge.install.deploy.server import DeployedServer

_CHECK = "Check the server with `gembridge remote status`."
remote = Typer(help="Check on the server that `setup --backend router` deployed.", no_args_is_help=True)


def register(app: Typer) -> None:
    app.add_typer(remote, name="remote")


@remote.command()
def status(as_json: options.AsJson = False) -> None:
    """Say whether the service is running and answering. Spends nothing."""
    from gembridge import __version__

    with exit_on_error(as_json=as_json):
        found = _server().status()
    if as_json:
        print_json(found)
    else:
        print(plain(f"{found['unit']} on {found['host']} is {found['state']}."))
        if health := found.get("healthz"):
            print(plain(f"gembridge {health['version']} answers · backend={health['backend']}"))
            if health["version"] != __version__:
                print(f"This machine has {__version__}; running setup again installs it there.")
        else:
            print(plain(f"{found['message']}\n{found['fix']}"))
    if not found["ok"]:
        raise Exit(1)


@remote.command()
def logs(
    n: Annotated[int, Option("-n", min=1, help="How many lines.")] = 50,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing gembridge's own log.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Print the service's journal, and then gembridge's own log there."""
    with exit_on_error(as_json=as_json):
        server = _server()
        words = [server.paths.launcher, "logs", "-n", str(n), *["--json"] * as_json]
        if follow:
            ended = server.ssh.follow(*words, "--follow")
            raise GembridgeError("log_ended", f"The server's log ended. {ended.stderr_tail}".strip(), _CHECK)
        journal, own = server.journal(n), server.ssh.run(*words)
    if as_json:
        entries = [] if own.status else json.loads(own.output)
        print_json({"ok": not own.status, "journal": journal.splitlines(), "log": entries, "problem": own.stderr_tail})
    else:
        print(plain(f"journal:\n{journal}\n\ngembridge:\n{own.stderr_tail if own.status else own.output.rstrip()}"))
    if own.status:
        raise Exit(1)


@remote.command()
def smoke(as_json: options.AsJson = False) -> None:
    """Spend one request through the service, and check the answer."""
    with exit_on_error(as_json=as_json):
        found = _server().step("smoke")
    if as_json:
        print_json(found)
    else:
        print(plain(f"A model answered through the server.\n{found['report']}"))


def _server() -> "DeployedServer":
    from gembridge.install.deploy.server import DeployedServer

    return DeployedServer.remembered(start())
