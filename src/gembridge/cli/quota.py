"""`gembridge quota` and `gembridge calls`."""

from collections import Counter
from typing import Annotated

from typer import Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, one_line, plain, print_json, with_backend
from gembridge.errors import JsonObject
from gembridge.progress import counted, duration

BAR_WIDTH = 20


def register(app: Typer) -> None:
    app.command()(quota)
    app.command()(calls)


def quota(as_json: options.AsJson = False) -> None:
    """Show what is left of today's quota."""
    from gembridge.cli.display import local_time, print_table

    with exit_on_error(as_json=as_json):
        found = with_backend(lambda backend: backend.quota())
    if as_json:
        print_json([*found["rows"], *found.get("providers", ())])
        return
    if found["rows"]:
        print_table(["Model", "Key", "Left today", "", "This minute", ""], [_quota_cells(row) for row in found["rows"]])
    for note in dict.fromkeys(row["note"] for row in found["rows"] if row["note"]):
        print(plain(note))
    for row in found.get("providers", ()):
        left = "no daily limit" if row["rpd_left"] is None else f"{row['rpd_left']:,} left"
        where = f"{row['model']} at {row['base_url']}{' (private)' * bool(row['private'])}"
        print(one_line(f"{where}: {counted(row['requests_today'], 'request')} today, {left}"))
    if everyone := found.get("people"):
        print_table(
            ["Person", "Requests today", "Spent today"], [[one["name"], *spending_cells(one)] for one in everyone]
        )
    if not found["recommended_model"]:
        print(plain(found["why"]))
    resets = f"Resets {local_time(found['reset_eta_pt'])} · " if found["reset_eta_pt"] else ""
    print(one_line(f"{resets}backend={found['backend']}"))


def calls(
    n: Annotated[int, Option("-n", help="How many, newest first.")] = 50,
    model: Annotated[str | None, Option(help="Only this model.")] = None,
    status: Annotated[str | None, Option(help="planned, ok, quota, http4xx, http5xx, network or blocked.")] = None,
    source: Annotated[str | None, Option(help="Only this caller: mcp, cli, script, ...")] = None,
    request_id: Annotated[str | None, Option(help="Only this job.")] = None,
    person: Annotated[str | None, Option(help="Only this token's name, or `owner`.")] = None,
    files: Annotated[bool, Option("--files", help="Show which files left the machine, and when.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Show the requests that were sent."""
    from gembridge.cli.display import local_time, print_table
    from gembridge.intake.arguments import CallQuery, parse

    with exit_on_error(as_json=as_json):
        wanted = {"n": n, "model": model, "status": status, "source": source, "request_id": request_id}
        query = parse(CallQuery, {**wanted, "person": person})
        found = with_backend(lambda backend: backend.calls(query, only_with_files=files))
    if as_json:
        print_json([call.to_json(with_files=True) for call in found])
    elif not found:
        print("No requests match.")
    elif files:
        for call in found:
            for path in call.files:
                print(one_line(f"{local_time(call.ts)}  {call.request_id}  {call.status}  {path}"))
    else:
        print_table(
            ["When", "Request", "Source", "Model", "Key", "Status", "Tokens", "Files"],
            [
                [local_time(c.ts), c.request_id, c.source, c.model, c.key_id, c.status, c.tokens_in, len(c.files)]
                for c in found
            ],
        )
        if (by_person := Counter(call.person for call in found)).keys() != {"owner"}:
            print(one_line("By person: " + ", ".join(f"{name} {count:,}" for name, count in by_person.most_common())))


def spending_cells(person: JsonObject) -> list[str]:
    most_requests, most_usd = person["daily_requests"], person["daily_usd"]
    return [
        f"{person['requests_today']:,}" + ("" if most_requests is None else f" of {most_requests:,}"),
        f"${person['usd_today']:,.2f}" + ("" if most_usd is None else f" of ${most_usd:,.2f}"),
    ]


def _quota_cells(row: JsonObject) -> list[str]:
    filled = -(-BAR_WIDTH * row["rpd_left"] // (row["rpd_limit"] or 1))
    state = f"{row['reason']}: {duration(row['wait_s'])}" if row["reason"] else "next" if row["recommended"] else ""
    return [
        row["model"],
        row["key_id"],
        "█" * filled + "░" * (BAR_WIDTH - filled),
        f"{row['rpd_left']}/{row['rpd_limit']}",
        f"{row['rpm_used']}/{row['rpm_limit']}",
        state or ("overflow" if row["overflow_tier"] else ""),
    ]
