"""`gembridge tokens`."""

import math
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, BadParameter, Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, plain, print_json, start, with_services
from gembridge.errors import UsageError

if TYPE_CHECKING:
    from gembridge.store.database import Transaction

T = TypeVar("T")


def _finite(dollars: float | None) -> float | None:
    if dollars is not None and not math.isfinite(dollars):
        raise BadParameter("Give a number of dollars.")
    return dollars


Name = Annotated[str, Argument(help="The person's name, in lower case.")]
DailyRequests = Annotated[int | None, Option(min=0, max=10**9, help="The most requests that they may send in a day.")]
DailyUsd = Annotated[
    float | None, Option(min=0, callback=_finite, help="The most dollars that they may spend in a day.")
]
tokens = Typer(help="On a gateway: give each person a token, their own work and a share.", no_args_is_help=True)


def register(app: Typer) -> None:
    app.add_typer(tokens, name="tokens")


@tokens.command()
def add(name: Name, daily_requests: DailyRequests = None, daily_usd: DailyUsd = None) -> None:
    """Print a new token, once. Only its hash is stored."""
    from gembridge.app import tokens

    with exit_on_error():
        print(_in_store(lambda tx: tokens.add(tx, name, daily_requests, daily_usd)), flush=True)
    how = "set it as GEMINI_MCP_TOKEN, and run `gembridge setup --server-url URL`"
    print(f"It is not shown again. On their own machine, {name} should {how}.", file=sys.stderr)


@tokens.command("set")
def set_share(
    name: Name,
    daily_requests: DailyRequests = None,
    daily_usd: DailyUsd = None,
    unlimited: Annotated[bool, Option("--unlimited", help="Lift the limits that are not given.")] = False,
) -> None:
    """Change a person's share. Their token stays."""
    from gembridge.app import tokens

    if daily_requests is None and daily_usd is None and not unlimited:
        raise BadParameter("Give --daily-requests, --daily-usd or --unlimited.")
    with exit_on_error():
        _in_store(lambda tx: tokens.set_share(tx, name, daily_requests, daily_usd, clear=unlimited))
    print(plain(f"Changed the share of {name}."))


@tokens.command("list")
def list_tokens(as_json: options.AsJson = False) -> None:
    """Show each name, its last use, and what it has spent today."""
    from gembridge.cli.display import local_time, print_table
    from gembridge.cli.quota import spending_cells
    from gembridge.routing.shares import spending

    with exit_on_error(as_json=as_json):
        found = [vars(one) for one in _in_store(spending, write=False) if one.has_token is not None]
    if as_json:
        print_json(found)
    elif found:
        rows = [
            [
                one["name"],
                "active" if one["has_token"] else "revoked",
                local_time(one["last_used_at"]) if one["last_used_at"] else "never",
                *spending_cells(one),
            ]
            for one in found
        ]
        print_table(["Name", "Token", "Last used", "Requests today", "Spent today"], rows)
    else:
        print("There are no tokens. `gembridge tokens add NAME` makes one.")


@tokens.command()
def revoke(name: Name) -> None:
    """Shut a person out at once, and stop their jobs. Their work stays, for the owner or for a new token."""
    from gembridge.app import tokens

    with exit_on_error():
        _in_store(lambda tx: tokens.revoke(tx, name))
    print(plain(f"Revoked the token of {name}."))


def _in_store(query: "Callable[[Transaction], T]", *, write: bool = True) -> T:
    settings = start()
    if settings.gateway_url:
        fix = "Run it on the gateway. If this home is the gateway's own too, set GEMINI_MCP_BACKEND=direct."
        raise UsageError("remote_not_allowed", "Tokens are kept by the gateway, and this machine is its client.", fix)
    return with_services(lambda services: (services.store.write if write else services.store.read)(query), settings)
