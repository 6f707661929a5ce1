"""A measured figure, its target, and its row in a table."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    words: str
    holds: Callable[["Figure"], bool]
    is_ratio: bool = False


def at_most(limit):
    return Target(f"at most {limit:,}", lambda figure: figure.ours <= limit)


def under(limit):
    return Target(f"under {limit:,}", lambda figure: figure.ours < limit)


def at_least(limit):
    return Target(f"at least {limit:,}", lambda figure: figure.ours >= limit)


def ratio_at_most(limit):
    return Target(f"ratio at most {limit:.3g}", lambda figure: figure.ours <= limit * figure.peer, True)


def ratio_at_least(limit):
    return Target(f"ratio at least {limit:.3g}", lambda figure: figure.ours >= limit * figure.peer, True)


@dataclass(frozen=True, kw_only=True)
class Figure:
    name: str
    unit: str = ""
    ours: float
    peer: float | None = None
    target: Target | None = None

    @property
    def verdict(self):
        return "" if self.target is None else "met" if self.target.holds(self) else "MISSED"

    @property
    def row(self):
        target = self.target.words if self.target else ""
        if self.target and self.target.is_ratio:
            target += f" (is {self.ours / self.peer:.2f})"
        missed = ": MISSED" * (self.verdict == "MISSED")
        return (self.name, self._show(self.ours), self._show(self.peer), target + missed)

    def _show(self, value):
        if value is None:
            return ""
        places = 0 if isinstance(value, int) or value >= 100 else 1 if value >= 10 else 2
        return f"{value:,.{places}f} {self.unit}".strip()


def _rows(figures):
    """With headings, and without the columns that no figure fills."""
    rows = [("Figure", "gembridge", "Peer", "Target"), *(figure.row for figure in figures)]
    return list(zip(*(column for column in zip(*rows, strict=True) if any(column[1:])), strict=True))


def as_text(figures):
    rows = _rows(figures)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_markdown(figures):
    headings, *rows = _rows(figures)
    rule = "|".join("---" if heading in ("Figure", "Target") else "--:" for heading in headings)
    first, *rest = (f"| {' | '.join(row)} |" for row in (headings, *rows))
    return "\n".join([first, f"|{rule}|", *rest]).replace("MISSED", "**missed**")
