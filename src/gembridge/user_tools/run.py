"""Run a checked call, shape its result, and log it."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import anyio

from gembridge.errors import GembridgeError, JsonObject
from gembridge.foreign_json import is_shallow
from gembridge.processes import Finished
from gembridge.processes.output import CapturedOutput
from gembridge.screening import scrub_command
from gembridge.user_tools.call import CommandCall
from gembridge.user_tools.diagrams import Rendering, render
from gembridge.user_tools.handlers import HANDLERS
from gembridge.user_tools.questions import question_inputs

log = logging.getLogger(__name__)

_LOGGED_CHARACTERS = 2000


async def run(call: CommandCall) -> Any:
    """The result, as JSON values."""
    if not call.tool.handler:
        finished = await run_command(call)
        call.require_success(call.tool.name, finished)
        return await anyio.to_thread.run_sync(_result, call, finished)
    handler = HANDLERS[call.tool.handler]
    target = [str(call.values[handler.path_argument])] if handler.path_argument else []
    with _logged(call, [f"internal:{call.tool.handler}", *target]):
        outcome = await anyio.to_thread.run_sync(handler.act, call)
        return await render(call, outcome) if isinstance(outcome, Rendering) else outcome


async def run_command(call: CommandCall, merged: CapturedOutput | None = None) -> Finished:
    with _logged(call, call.argv) as entry:
        finished = await call.start(call.argv, merged=merged)
        entry["outcome"] = call.ending(finished)
        return finished


def dry_run(call: CommandCall) -> JsonObject:
    """What `run` would start, with nothing run or written. Blocks on the disk."""
    argv = call.argv
    if call.tool.handler and (rendering := HANDLERS[call.tool.handler].dry_run(call)):
        argv = rendering.argv
    plan = {"argv": list(argv), "handler": call.tool.handler, "cwd": str(call.tool.cwd), "timeout": call.tool.timeout}
    if not call.tool.ask:
        return plan
    wanted = question_inputs(call)
    return {**plan, "ask": wanted.question, "paths": [*wanted.fixed, *wanted.supplied]}


def _result(call: CommandCall, finished: Finished) -> Any:
    text = call.shown(finished.stdout)
    plain: JsonObject = {"output": text.strip(), "status": "success"}
    if finished.exit_code:
        plain["exit_code"] = finished.exit_code
    if finished.stdout.dropped:
        return {**plain, "truncated": True}
    try:
        value = json.loads(text)
        # Python reads NaN, 1e999 and half a surrogate pair, none of which a client could; nor deep nesting.
        json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
        if is_shallow(value, levels=50):
            return value
    except (ValueError, RecursionError):
        pass
    return plain


@contextmanager
def _logged(call: CommandCall, words: Sequence[str]) -> Iterator[dict[str, str]]:
    """The start is logged too, so that a run which takes the server down with it still leaves a trace."""
    # Masked before it is cut, or half of a secret would no longer be recognised.
    shown = json.dumps(scrub_command(words, call.secrets))[:_LOGGED_CHARACTERS]
    log.info("%s: running %s in %s", call.tool.name, shown, call.tool.cwd)
    started, entry = time.monotonic(), {"outcome": "done"}
    try:
        yield entry
    except BaseException as error:
        cancelled = isinstance(error, anyio.get_cancelled_exc_class())
        entry["outcome"] = "cancelled" if cancelled else error.code if isinstance(error, GembridgeError) else "crashed"
        raise
    finally:
        log.info("%s: %s (%.2f s)", call.tool.name, entry["outcome"], time.monotonic() - started)
