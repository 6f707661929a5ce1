"""What `internal_handler` can name."""

import math
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from gembridge.errors import GembridgeError, JsonObject, UsageError
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.user_tools.call import CommandCall
from gembridge.user_tools.diagrams import Rendering, plan_graphviz, plan_plantuml
from gembridge.user_tools.format import Argument
from gembridge.user_tools.paths import resolved
from gembridge.user_tools.problems import quoted
from gembridge.user_tools.writing import check_size, writable, write

MAX_LISTED = 10_000


@dataclass(frozen=True, kw_only=True)
class Handler:
    # Returns the result, or a diagram that is still to be rendered. Blocks on the disk.
    act: Callable[[CommandCall], JsonObject | Rendering]
    # Refuses what `act` would refuse, and changes nothing.
    dry_run: Callable[[CommandCall], Rendering | None] = lambda call: None
    arguments: tuple[Argument, ...] = ()
    path_argument: str | None = None
    read_only: bool = False


def _calculate(operation: str, combine: Callable[[float, float], float], call: CommandCall) -> JsonObject:
    result = combine(*(float(str(call.values[name])) for name in "ab"))
    if not math.isfinite(result):
        raise UsageError("invalid_argument", "The result is too large for a number.", "Give smaller numbers.")
    return {"result": result, "operation": operation}


def _current_time(call: CommandCall) -> JsonObject:
    now = datetime.now(UTC).replace(microsecond=0)
    local = now.astimezone()
    return {"local": local.isoformat(), "utc": now.isoformat(), "timezone": local.tzname()}


def _list_files(call: CommandCall) -> JsonObject:
    path = str(call.values["path"])
    try:
        with os.scandir(resolved(call.tool, path)) as found:
            every = sorted(found, key=lambda entry: entry.name)
    except OSError as error:
        fix = "Give a folder that exists."
        raise GembridgeError("read_failed", f"Cannot list {quoted(path)}: {error.strerror}.", fix) from error
    private = PrivatePatterns.of(call.host.settings).through([str(call.tool.cwd / path)])
    entries = [entry for entry in every if not private.covers(Path(entry))]
    hidden = {"private": len(every) - len(entries)} if len(entries) < len(every) else {}
    cut = {"truncated": True, "total": len(entries)} if len(entries) > MAX_LISTED else {}
    return {"path": path, "files": [_described(entry) for entry in entries[:MAX_LISTED]], **cut, **hidden}


def _described(entry: os.DirEntry[str]) -> JsonObject:
    size = 0
    with suppress(OSError):  # It may have gone since the listing.
        size = entry.stat(follow_symlinks=False).st_size
    return {"name": os.fsencode(entry.name).decode(errors="replace"), "is_dir": os.path.isdir(entry), "size": size}


def _write_file(call: CommandCall) -> JsonObject:
    path, content = str(call.values["path"]), str(call.values["content"]).encode()
    write(call, path, content)
    return {"status": "success", "path": path, "bytes_written": len(content)}


def _dry_run_write(call: CommandCall) -> None:
    writable(call, str(call.values["path"]))
    check_size(call, str(call.values["path"]), len(str(call.values["content"]).encode()))


def _required(kind: str, *names: str) -> tuple[Argument, ...]:
    return tuple(Argument(name=name, type=kind, required=True) for name in names)


_NUMBERS = _required("number", "a", "b")
_DIAGRAM = _required("string", "filename", "format", "content")

HANDLERS = {
    "add": Handler(act=partial(_calculate, "addition", operator.add), arguments=_NUMBERS, read_only=True),
    "multiply": Handler(act=partial(_calculate, "multiplication", operator.mul), arguments=_NUMBERS, read_only=True),
    "current_time": Handler(act=_current_time, read_only=True),
    "list_files": Handler(
        act=_list_files, arguments=(Argument(name="path", default="."),), path_argument="path", read_only=True
    ),
    "write_file": Handler(
        act=_write_file,
        dry_run=_dry_run_write,
        arguments=_required("string", "path", "content"),
        path_argument="path",
    ),
    "create_graphviz_diagram": Handler(
        act=plan_graphviz, dry_run=plan_graphviz, arguments=_DIAGRAM, path_argument="filename"
    ),
    "create_plantuml_diagram": Handler(
        act=plan_plantuml, dry_run=plan_plantuml, arguments=_DIAGRAM, path_argument="filename"
    ),
}
