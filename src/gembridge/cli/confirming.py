"""On a terminal, ask before a job takes much of what is left of today's quota, or costs much."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

import anyio
from anyio import to_thread

from gembridge.analysis.forecast import Forecast
from gembridge.errors import GembridgeError
from gembridge.progress import counted, duration

_SHARE = 0.25
_MUCH_USD = 1


def is_costly(forecast: Forecast, *, waits: bool) -> bool:
    """What does not fit today is refused anyway, unless the job `waits` for the resets."""
    left = forecast.requests_left_today
    usd, usd_left = forecast.estimate.usd, forecast.estimate.usd_left_today
    is_dear = isinstance(usd, float) and (usd > _MUCH_USD or (usd_left is not None and usd > _SHARE * usd_left))
    return (is_dear or (left is not None and forecast.requests > _SHARE * left)) and (forecast.fits_today or waits)


async def confirm(forecast: Forecast) -> None:
    """Return only on a yes, or if there is no keyboard."""
    with _keyboard() as keyboard:
        if keyboard is None:
            return
        requests = "up to " * bool(forecast.most_tokens_sent) + counted(forecast.requests, "request")
        left = forecast.requests_left_today
        question = f"This takes {requests}" + ("" if left is None else f", of {left:,} left today")
        lines = (
            forecast.suggestion,
            forecast.estimate.sentence,
            f"{question}, and about {duration(forecast.expected_seconds)}. Go on? [y/N] ",
        )
        print("\n".join(filter(None, lines)), end="", file=sys.stderr, flush=True)
        if not await _is_yes(keyboard):
            raise GembridgeError(
                "cancelled", "Nothing was sent.", "--plan shows the cost, and --yes skips the question."
            )


async def _is_yes(keyboard: TextIO) -> bool:
    if sys.platform != "win32":
        # A thread that waits for a line would keep the process alive after Ctrl-C.
        await anyio.wait_readable(keyboard)
    return (await to_thread.run_sync(keyboard.readline)).strip().lower() in ("y", "yes")


@contextmanager
def _keyboard() -> Iterator[TextIO | None]:
    """Stdin may be the input."""
    if sys.stdin and sys.stdin.isatty():
        yield sys.stdin
        return
    terminal = None
    with suppress(OSError):
        terminal = open("CONIN$" if sys.platform == "win32" else os.ctermid())  # noqa: SIM115
    try:
        yield terminal
    finally:
        if terminal:
            terminal.close()
