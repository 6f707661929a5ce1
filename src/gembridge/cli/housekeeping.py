"""`gembridge logs` and `gembridge prune`."""

import json
import time
from collections import deque
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from gembridge.cli import options
from gembridge.cli.launch import exit_on_error, plain, print_json, start
from gembridge.errors import JsonObject
from gembridge.progress import counted


def register(app: Typer) -> None:
    app.command()(logs)
    app.command()(prune)


def logs(
    n: Annotated[int, Option("-n", min=0, help="How many entries.")] = 100,
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing new entries.")] = False,
    date: Annotated[str, Option(help="Only this day, as YYYY-MM-DD in UTC.", show_default=False)] = "",
    as_json: options.AsJson = False,
) -> None:
    """Show the log. It holds no keys and no content."""
    from gembridge.logs import BACKUPS, log_path

    with exit_on_error(as_json=as_json):
        path = log_path(start())
        older = [entry for number in range(BACKUPS, 0, -1) for entry in _read(Path(f"{path}.{number}"), 0)[0]]
        newest, position = _read(path, 0)
        entries = list(deque((entry for entry in older + newest if entry["ts"].startswith(date)), maxlen=n))
        if as_json and not follow:
            print_json(entries)
            return
        while True:
            for entry in entries:
                print(json.dumps(entry) if as_json else _line(entry), flush=True)
            if not follow:
                return
            time.sleep(0.25)
            entries, position = _read(path, position)


def prune(
    dry: Annotated[bool, Option("--dry", help="Count what would go, and remove nothing.")] = False,
    everything: Annotated[
        bool,
        Option(
            "--all", help="Also empty the cache, and remove ended jobs, conversations, stored text and undo records."
        ),
    ] = False,
    audit_days: Annotated[float | None, Option(min=0, help="Keep the record of requests this many days.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Apply the age and size caps now. They also apply by themselves."""
    from gembridge.agent.undo.journal import prune_journals
    from gembridge.corpus.folder import CorpusFolder
    from gembridge.corpus.prune import prune_corpus
    from gembridge.store.database import Store
    from gembridge.store.prune import prune as apply_caps

    with exit_on_error(as_json=as_json):
        settings = start()
        ages = (
            dict.fromkeys(("cache_days", "job_days", "conversation_days", "text_days", "blob_mb"), 0.0)
            if everything
            else {}
        )
        ages |= {} if audit_days is None else {"call_days": audit_days}
        keep = settings.config.retention.model_copy(update=ages)
        store = Store.open(settings)
        removed = asdict(apply_caps(store, keep, dry=dry, spare_recent=not everything, may_lock=True))
        removed["texts"] = prune_corpus(CorpusFolder(settings), store, keep, dry=dry)
        removed["undo_records"] = prune_journals(settings, keep.job_days, dry=dry)
    if as_json:
        print_json({**removed, "dry": dry, "backend": settings.backend})
    else:
        counts = ", ".join(counted(count, name.removesuffix("s").replace("_", " ")) for name, count in removed.items())
        print(f"{'Would remove' if dry else 'Removed'} {counts}.")


def _read(path: Path, position: int) -> tuple[list[JsonObject], int]:
    """The whole lines after a position, and the next position. A file that has shrunk was rotated."""
    entries = []
    try:
        with path.open("rb") as file:
            position = file.seek(position if position <= path.stat().st_size else 0)
            data = file.read()
    except FileNotFoundError:
        return [], 0
    whole = data[: data.rfind(b"\n") + 1]
    for line in whole.splitlines():
        with suppress(ValueError):
            entries.append(json.loads(line))
    return entries, position + len(whole)


def _line(entry: JsonObject) -> str:
    message = entry["message"].replace("\n", "\\n")
    return plain(f"{entry['ts']} {entry['level']:<7} {message}\n{entry.get('traceback', '')}".rstrip())
