"""The digest of tables: each one's rows, columns, types, ranges and common values, within a budget."""

from collections.abc import Iterator, Sequence

from gembridge.corpus.lookups.finder import Finder, tokens_in
from gembridge.corpus.lookups.values import LookupResult
from gembridge.corpus.tables.database import Database, unparsed_in
from gembridge.corpus.tables.quoting import as_typed, csv_line
from gembridge.corpus.tables.values import Profile, Table
from gembridge.progress import counted, listed

_LEAST_TOKENS_A_TABLE, _MOST_TABLES = 150, 40
_LEFT_OUT_TOKENS = 60
_LARGEST_PROFILED_LOG = 16 << 20
# Among many files, tables that are less than this share are fixtures, and are not loaded unless they are asked for.
_FEW_FILES, _LEAST_SHARE = 20, 0.2


def matter(files: int, size: int, total_size: int) -> bool:
    return size > 0 and (files <= _FEW_FILES or size >= _LEAST_SHARE * total_size)


def tables_among(finder: Finder, documents: Sequence[int]) -> list[Table]:
    """Those that are worth a profile. A log in JSON has its templates instead."""
    labels = {finder.labels[one] for one in documents}
    tables = [one for one in finder.database.catalogue.tables if one.label in labels]
    own = {table.label for table in tables}
    logs = {finder.labels[one] for one in finder.logs([one for one in documents if finder.labels[one] in own])}
    tables = [one for one in tables if one.label not in logs or one.size <= _LARGEST_PROFILED_LOG]
    total = sum(len(finder.text_of(one) or ()) for one in documents)
    return tables if matter(len(labels), sum(one.size for one in tables), total) else []


def profiles(database: Database, tables: Sequence[Table], max_tokens: int) -> LookupResult:
    left = max_tokens - _LEFT_OUT_TOKENS
    largest = sorted(tables, key=lambda one: -one.size)[: min(max(left // _LEAST_TOKENS_A_TABLE, 1), _MOST_TABLES)]
    chosen = [one for one in tables if one in largest]
    parts, unparsed, is_partial = [], [], False
    for number, (table, profile) in enumerate(zip(chosen, database.profiles(chosen), strict=True)):
        if isinstance(profile, str):
            text, is_whole = f"{table.label} cannot be read as a table: {profile[:200]}", False
        else:
            text, is_whole = _fitted(table, profile, left // (len(chosen) - number))
            unparsed += [unparsed_in(table, profile)] if profile.unparsed else []
        parts.append(text)
        left, is_partial = left - tokens_in(text) - 1, is_partial or not is_whole
    if rest := [as_typed(one.names[0]) for one in tables if one not in chosen]:
        parts.append(f"More tables, which a digest of their path describes: {listed(rest)}.")
    return LookupResult("\n\n".join(parts), is_partial=is_partial or bool(rest), unparsed=tuple(unparsed))


def _fitted(table: Table, profile: Profile, tokens: int) -> tuple[str, bool]:
    """With whether it is all there."""
    size = f"{counted(profile.rows, 'row')}, {counted(len(profile.columns), 'column')}"
    heading = [f"Table {as_typed(table.names[0])} ({table.label}): {size}."]
    heading += [unparsed_in(table, profile)] if profile.unparsed else []
    for number, lines in enumerate(_ever_shorter(profile)):
        if tokens_in(text := "\n".join([*heading, *lines])) <= tokens:
            return text, number == 0
    return "\n".join(heading), False


def _ever_shorter(profile: Profile) -> Iterator[list[str]]:
    notes = [f"Note: {note}." for note in profile.notes]
    columns = [f"  {name}" + (f": {facts}" if facts else "") for name, facts in profile.columns]
    yield [*notes, *columns, *(["First rows:", *map(csv_line, profile.first_rows)] if profile.first_rows else [])]
    yield [*notes, *columns]
    names = [name for name, _ in profile.columns]
    count = len(names)
    while count:
        yield [*notes[:count], f"  {listed(names, count)}"]
        count = count * 2 // 3
