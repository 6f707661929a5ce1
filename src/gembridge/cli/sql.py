"""`gembridge sql`."""

import sys
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option, Typer

from gembridge.cli import options
from gembridge.cli.ask import Diff, Encoding, Exclude, Since, Until
from gembridge.cli.launch import one_line, print_json
from gembridge.cli.look_up import Paths, looked_up
from gembridge.cli.rows import print_csv


def register(app: Typer) -> None:
    app.command()(sql)


def sql(
    query: Annotated[str, Argument(help="One SELECT, in DuckDB's SQL. `gembridge digest` shows the tables.")],
    paths: Paths = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    max_rows: Annotated[int, Option(min=1, max=1_000_000, help="The most to print.")] = 1000,
    exclude: Exclude = None,
    diff: Diff = None,
    since: Since = None,
    until: Until = None,
    encoding: Encoding = None,
    as_json: options.AsJson = False,
) -> None:
    """Query CSV, JSON, Parquet, workbooks and logs. It needs no key, and sends nothing."""
    from gembridge.analysis.ending import EXIT_INCOMPLETE
    from gembridge.cli.display import print_rows

    if as_csv and as_json:
        raise BadParameter("Give --csv or --json, not both.")
    arguments = {
        "kind": "sql",
        "query": query,
        "exclude": exclude,
        "diff": diff,
        "since": since,
        "until": until,
        "encoding": encoding,
    }
    reply = looked_up(paths, as_json, arguments, most_rows=max_rows)
    result, meta = reply["result"], reply["meta"]
    if as_json:
        print_json(reply)
    else:
        (print_csv if as_csv else print_rows)(result["columns"], result["rows"])
        sys.stdout.flush()
        for skip in meta["skipped"]:
            print(one_line(f"skipped: {skip['path']}: {skip['reason']}"), file=sys.stderr)
        for warning in meta["warnings"]:
            print(one_line(f"warning: {warning}"), file=sys.stderr)
        if meta["left_out"]:
            print(f"The first {len(result['rows']):,} of {meta['total_rows']:,} rows; see --max-rows.", file=sys.stderr)
        print(reply["report"], file=sys.stderr)
    if meta.get("incomplete"):
        raise Exit(EXIT_INCOMPLETE)
