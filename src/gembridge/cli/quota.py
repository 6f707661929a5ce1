"""`gembridge quota` and `gembridge calls`."""

from collections import Counter
from typing import Annotated

from typer import Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, one_line, plain, print_json, with_backend
from gembridge.errors import JsonObject
from gembridge.progress import counted, dollars, duration

BAR_WIDTH = 20


def register(app: Typer) -> None:
    app.command()(quota)
    app.command()(calls)


def quota(as_json: options.AsJson = False) -> None:
    """Show what is left of today's quota."""
    from gembridge.cli.display import local_time, print_table
    from gembridge.cli.spending import print_spending

    with exit_on_error(as_json=as_json):
        found = with_backend(lambda backend: backend.quota())
    if as_json:
        print_json([*found["rows"], *found.get("providers", ()), *found.get("spending", ())])
        return
    if found["rows"]:
        print_table(["Model", "Key", "Left today", "", "This minute", ""], [_quota_cells(row) for row in found["rows"]])
    for note in dict.fromkeys(row["note"] for row in found["rows"] if row["note"]):
        print(plain(note))
    for row in found.get("providers", ()):
        left = "no daily limit" if row["rpd_left"] is None else f"{row['rpd_left']:,} left"
        where = f"{row['model']} at {row['base_url']}{' (private)' * bool(row['private'])}"
        print(one_line(f"{where}: {counted(row['requests_today'], 'request')} today, {left}"))
    if found.get("spending"):
        print_spending(found["spending"])
    if found.get("max_daily_usd") is not None:
        print(f"max_daily_usd is {dollars(found['max_daily_usd'])}.")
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
    from gembridge.cli.spending import grouped, print_spending, total
    from gembridge.intake.arguments import CallQuery, parse
    from gembridge.routing.days import day_of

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
        paid = [{**vars(call), "day": day_of(call.ts)} for call in found if call.usd is not None]
        print_table(
            ["When", "Request", "Source", "Model", "Key", "Status", "Tokens", "Files"] + ["Cost"] * bool(paid),
            [
                [local_time(c.ts), c.request_id, c.source, c.model, c.key_id, c.status, c.tokens_in, len(c.files)]
                + [dollars(c.usd, c.usd_is_upper_bound)] * bool(paid)
                for c in found
            ],
        )
        if paid:
            print_spending(paid)
        if (by_person := Counter(call.person for call in found)).keys() != {"owner"}:
            costs = {name: f" ({total(rows)})" for name, rows in grouped(paid, "person").items()}
            each = (f"{name} {count:,}{costs.get(name, '')}" for name, count in by_person.most_common())
            print(one_line(f"By person: {', '.join(each)}"))


def spending_cells(person: JsonObject) -> list[str]:
    most_requests, most_usd = person["daily_requests"], person["daily_usd"]
    spent = dollars(person["usd_today"], person.get("usd_is_upper_bound", False))
    return [
        f"{person['requests_today']:,}" + ("" if most_requests is None else f" of {most_requests:,}"),
        spent if most_usd is None else f"{spent or dollars(0)} of {dollars(most_usd)}",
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
