"""A measured figure, its target, and its row in a table."""

from collections.abc import Callable
from dataclasses import dataclass

HEADINGS = ("Figure", "gembridge", "Peer", "Ratio", "Target", "Result")


@dataclass(frozen=True)
class Target:
    words: str
    holds: Callable[["Figure"], bool]


def at_most(limit):
    return Target(f"at most {limit:,}", lambda figure: figure.ours <= limit)


def under(limit):
    return Target(f"under {limit:,}", lambda figure: figure.ours < limit)


def at_least(limit):
    return Target(f"at least {limit:,}", lambda figure: figure.ours >= limit)


def ratio_at_most(limit):
    return Target(f"ratio at most {limit:.3g}", lambda figure: figure.ours <= limit * figure.peer)


def ratio_at_least(limit):
    return Target(f"ratio at least {limit:.3g}", lambda figure: figure.ours >= limit * figure.peer)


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
        ratio = f"{self.ours / self.peer:.2f}" if self.peer else ""
        words = self.target.words if self.target else ""
        return (self.name, self._show(self.ours), self._show(self.peer), ratio, words, self.verdict)

    def _show(self, value):
        if value is None:
            return ""
        places = 0 if isinstance(value, int) or value >= 100 else 1 if value >= 10 else 2
        return f"{value:,.{places}f} {self.unit}".strip()


def as_text(figures):
    rows = [HEADINGS, *(figure.row for figure in figures)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def as_markdown(figures):
    rows = [HEADINGS, ("---", "--:", "--:", "--:", "---", "---"), *(figure.row for figure in figures)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows).replace("MISSED", "**missed**")
