"""Costs, as `quota` and `calls` total them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from gembridge.cli.display import print_table
from gembridge.errors import JsonObject
from gembridge.progress import dollars

_TOKENS = ("tokens_in", "tokens_cached", "tokens_out", "tokens_thinking")


def total(rows: Sequence[JsonObject]) -> str:
    if any(row["usd"] == "unknown" for row in rows):
        return "unknown"
    return dollars(sum(row["usd"] or 0 for row in rows), any(row["usd_is_upper_bound"] for row in rows))


def grouped(rows: Sequence[JsonObject], name: str) -> dict[Any, list[JsonObject]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[name]].append(row)
    return groups


def print_spending(rows: Sequence[JsonObject]) -> None:
    """By day and model. A row is one request, unless it has a count of `requests`."""
    table = []
    for day, of_day in grouped(rows, "day").items():
        by_model = grouped(of_day, "model")
        for model, some in (by_model | ({"all": of_day} if len(by_model) > 1 else {})).items():
            tokens = (f"{sum(row[name] or 0 for row in some):,}" for name in _TOKENS)
            table.append([day, model, f"{sum(row.get('requests', 1) for row in some):,}", *tokens, total(some)])
    print_table(["Day (PT)", "Model", "Requests", "In", "Cached", "Out", "Thinking", "Cost"], table)
