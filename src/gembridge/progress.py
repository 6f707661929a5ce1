"""How running work tells its caller what it is doing."""

import math
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

# The stage of a call that is reading or fetching an input large enough to wait for. It counts bytes.
READING_INPUT = "reading_input"

# A cost. None is for what is free.
Usd: TypeAlias = float | Literal["unknown"] | None


@dataclass(frozen=True)
class Progress:
    stage: str
    message: str
    done: int = 0
    total: int | None = None
    # The lookups so far, all of them, since whoever watches a job sees only its latest progress.
    steps: Sequence[str] = ()


Reporter: TypeAlias = Callable[[Progress], Coroutine[Any, Any, None]]


async def unreported(progress: Progress) -> None:
    """The reporter for a caller that does not listen."""


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.1f} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(names: Sequence[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def dollars(usd: Usd, is_upper_bound: bool = False) -> str:
    """To the cent, or to two significant digits, so that a small cost is never shown as nothing."""
    if usd is None or isinstance(usd, str):
        return usd or ""
    places = min(max(2, 1 - math.floor(math.log10(usd))), 8) if usd > 0 else 2
    return f"{'at most ' * is_upper_bound}${usd:,.{places}f}"
