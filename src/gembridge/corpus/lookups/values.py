"""A lookup, and what it gives."""

from dataclasses import dataclass

from gembridge.corpus.passages import Passage
from gembridge.corpus.tables.values import Rows

KINDS = ("digest", "search", "grep", "read", "sql")


@dataclass(frozen=True)
class Lookup:
    """Its fields may be a model's own words, so none of them is known to be valid."""

    kind: str
    query: str = ""
    # Limits a search or a grep.
    path: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.query, self.path and f"in {self.path}")))


@dataclass(frozen=True)
class Excerpt:
    passage: Passage
    # The definition or heading that it lies in, if any.
    within: str = ""
    # The lines that a grep matched.
    hits: tuple[int, ...] = ()


@dataclass(frozen=True)
class LookupResult:
    # Our own words: a digest, a count of matches, and what was left out. For one that failed, why, and what to try.
    summary: str
    # Best first. They do not overlap.
    excerpts: tuple[Excerpt, ...] = ()
    # Something that was asked for is not in it.
    is_partial: bool = False
    failed: bool = False
    # Of a query: those that `summary` shows.
    rows: Rows | None = None
    # Of a digest: for each table with rows that did not parse, a sentence that says so.
    unparsed: tuple[str, ...] = ()

    def followed_by(self, other: "LookupResult") -> "LookupResult":
        summary, is_partial = f"{self.summary}\n\n{other.summary}", self.is_partial or other.is_partial
        return LookupResult(
            summary, self.excerpts + other.excerpts, is_partial, unparsed=self.unparsed + other.unparsed
        )
