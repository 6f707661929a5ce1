"""Run a lookup. Whatever it names, it reaches only the corpus, and so only screened text. It blocks."""

from gembridge.corpus.lookups.best import best
from gembridge.corpus.lookups.digest import digest
from gembridge.corpus.lookups.finder import BadLookup, Finder
from gembridge.corpus.lookups.grep import grep
from gembridge.corpus.lookups.read import read
from gembridge.corpus.lookups.values import KINDS, Lookup, LookupResult


def look_up(finder: Finder, lookup: Lookup, max_tokens: int) -> LookupResult:
    try:
        match lookup.kind:
            case "digest":
                # A model may write these for no query at all.
                path = "" if lookup.query.lower() in ("null", "none") else lookup.query
                return digest(finder, finder.under(path or lookup.path), max_tokens)
            case "search":
                return best(finder, lookup.query, finder.under(lookup.path) if lookup.path else None, max_tokens)
            case "grep":
                return grep(finder, lookup.query, finder.under(lookup.path), max_tokens)
            case "read":
                return read(finder, lookup.query, lookup.path, max_tokens)
            case "sql":
                from gembridge.corpus.lookups.sql import sql

                return sql(finder, lookup.query, max_tokens)
        raise BadLookup(f"There is no lookup {lookup.kind!r}. Use one of {', '.join(KINDS)}.")
    except BadLookup as problem:
        return LookupResult(str(problem), failed=True)
