"""Build the tables that are needed, and query them, each in a child process that is watched. It blocks."""

import os
import pickle
import re
import secrets
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gembridge.corpus.derived import Derived, load, save
from gembridge.corpus.tables.quoting import as_typed, literal
from gembridge.corpus.tables.values import LINES, Catalogue, LogSource, Profile, QueryFailed, Rows, Table, TableSource
from gembridge.corpus.texts import checksum_of
from gembridge.processes import without_secrets
from gembridge.progress import READING_INPUT, Progress, counted, listed
from gembridge.store.owners import process_tag

MOST_SECONDS = 30
MOST_MEMORY_MB = 2048
LINES_COLUMNS = "lines(path, line, time, level, template, text)"
_WATCH_SECONDS = 0.02
_NAMES_LISTED = 40
_LONGEST_MESSAGE = 1500
_NOTES_IN_A_FAILURE = 3
Source = TableSource | LogSource


@dataclass(frozen=True)
class Database:
    catalogue: Catalogue
    derived: Derived
    check_cancelled: Callable[[], None]
    report: Callable[[Progress], None]

    @property
    def names(self) -> str:
        """A sentence."""
        names = [LINES_COLUMNS] * bool(self.catalogue.logs) + [as_typed(one.names[0]) for one in self.catalogue.tables]
        return f"Tables: {listed(names, _NAMES_LISTED)}." if names else "The input has no table and no log."

    def profiles(self, tables: Sequence[Table]) -> list[Profile | str]:
        """For one that cannot be built, why not."""
        return self._built([table.source for table in tables])

    def query(self, query: str, most_rows: int) -> Rows:
        """Raises `QueryFailed`."""
        try:
            return self._query(query, most_rows)
        except QueryFailed as failure:
            message = str(failure).strip()
            for folder in (os.path.realpath(self.derived.folder), self.derived.folder):
                message = message.replace(folder, "")
            raise QueryFailed(f"{message[:_LONGEST_MESSAGE]}\n{self.names}") from None

    def _query(self, query: str, most_rows: int) -> Rows:
        tables = [one for one in self.catalogue.tables if any(_is_named(name, query) for name in one.names)]
        logs = self.catalogue.logs if _is_named(LINES, query) else ()
        sources: list[Source] = [*(one.source for one in tables), *(one.source for one in logs)]
        profiles = []
        for label, built in zip(
            [*(t.label for t in tables), *(g.label for g in logs)], self._built(sources), strict=True
        ):
            if isinstance(built, str):
                raise QueryFailed(f"{label} cannot be read as a table: {built}")
            profiles.append(built)
        files = {source: self._path(source).name for source in sources}
        views = {name: f"FROM read_parquet({literal(files[one.source])})" for one in tables for name in one.names}
        if logs:
            each = " UNION ALL ".join(
                f"SELECT {literal(one.label)} AS path, * REPLACE (line + {one.first_line - 1} AS line) "
                f"FROM read_parquet({literal(files[one.source])})" + " WHERE text <> ''" * one.is_narrowed
                for one in logs
            )
            views[LINES] = f"SELECT * REPLACE (level COLLATE NOCASE AS level) FROM ({each})"
        try:
            answer: tuple[Rows, set[str]] = self._in_child(
                "query", MOST_SECONDS, query, views, list(files.values()), most_rows
            )
        except QueryFailed as failure:
            # A note may give the cause, such as why a column of numbers is text.
            notes = _notes(dict(zip(tables, profiles, strict=False)))
            raise QueryFailed("\n".join([*notes[:_NOTES_IN_A_FAILURE], str(failure)])) from None
        rows, read = answer
        used = {one: its for one, its in zip(tables, profiles, strict=False) if read & set(map(str.lower, one.names))}
        unused = {one.label for one in self.catalogue.tables if one not in used}
        covered = ({one.label for one in used} - unused) | {one.label for one in logs if LINES in read}
        notes = _notes(used)
        notes += [self.catalogue.clock] if logs and LINES in read and _is_named("time", query) else []
        unparsed = tuple(unparsed_in(table, profile) for table, profile in used.items() if profile.unparsed)
        return replace(rows, covered=tuple(sorted(covered)), unparsed=unparsed, notes=tuple(notes))

    def _path(self, source: Source, what: str = "rows") -> Path:
        return self.derived.path(_digest(source), ascii((what, source)))

    def _built(self, sources: Sequence[Source]) -> list[Profile | str]:
        known: dict[Source, Profile | str] = {}
        for source in sources:
            checksum, profile = load(self._path(source, "profile")) or (None, None)
            with suppress(OSError):
                if profile and checksum_of(self._path(source)) == checksum:
                    known[source] = profile
        if missing := [source for source in dict.fromkeys(sources) if source not in known]:
            self.report(Progress(READING_INPUT, f"Loading {counted(len(missing), 'table')}", 0, 1))
            known |= self._build(missing)
        return [known[source] for source in sources]

    def _build(self, sources: Sequence[Source]) -> dict[Source, Profile | str]:
        mark, folder = f"{process_tag()}.{secrets.token_hex(4)}", Path(self.derived.folder)
        drafts = [f"{self._path(source).name}.{mark}" for source in sources]
        try:
            built = self._in_child("build", None, self.derived.texts.folder, list(zip(sources, drafts, strict=True)))
            for source, draft, profile in zip(sources, drafts, built, strict=True):
                if isinstance(profile, Profile):
                    checksum = checksum_of(folder / draft)
                    # Windows does not replace a file that another call has built and is reading.
                    with suppress(PermissionError):
                        os.replace(folder / draft, self._path(source))
                    save(self._path(source, "profile"), (checksum, profile))
        except (QueryFailed, OSError) as failure:
            built = [getattr(failure, "strerror", None) or str(failure)] * len(sources)
        finally:
            for left in folder.glob(f"*.{mark}*"):
                left.unlink(missing_ok=True)
        return dict(zip(sources, built, strict=True))

    def _in_child(self, task: str, seconds: float | None, *arguments: object) -> Any:
        import psutil

        command, folder = [sys.executable, "-P", "-m", "gembridge.corpus.tables.child"], self.derived.folder
        # Pipes and not files, so that a query works on a full disk.
        pipe, environment, began = subprocess.PIPE, without_secrets(os.environ), time.monotonic()
        with psutil.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, cwd=folder, env=environment
        ) as child:
            try:
                with suppress(OSError):
                    child.stdin.write(pickle.dumps((os.getpid(), task, MOST_MEMORY_MB, arguments)))
                while (answer := _output_if_ended(child)) is None:
                    self.check_cancelled()
                    if seconds and time.monotonic() - began > seconds:
                        raise QueryFailed(f"It was stopped after {seconds} s. Filter or aggregate sooner.")
                    with suppress(psutil.Error):
                        # On Windows, a virtual environment's Python is a launcher of the real one.
                        family = [child, *(child.children() if sys.platform == "win32" else ())]
                        if sum(one.memory_info().rss for one in family) > MOST_MEMORY_MB << 20:
                            raise QueryFailed(f"It was stopped at {MOST_MEMORY_MB:,} MB of memory.")
            finally:
                with suppress(psutil.Error):
                    child.kill()
        try:
            result = pickle.loads(answer)
        except (EOFError, pickle.UnpicklingError):
            raise QueryFailed("DuckDB ended without an answer. It may have run out of memory.") from None
        if isinstance(result, QueryFailed):
            raise result
        return result


def _output_if_ended(child: Any) -> bytes | None:
    with suppress(subprocess.TimeoutExpired):
        return bytes(child.communicate(timeout=_WATCH_SECONDS)[0])
    return None


def unparsed_in(table: Table, profile: Profile) -> str:
    where = f"{table.label}:{profile.first_unparsed_line}"
    return f"{table.names[0]} lacks {counted(profile.unparsed, 'row')} that did not parse, the first at {where}."


def _notes(profiles: dict[Table, Profile]) -> list[str]:
    return [f"{table.names[0]}: {note}." for table, profile in profiles.items() for note in profile.notes]


def _digest(source: Source) -> str:
    return source.digest if isinstance(source, LogSource) else source.parts[0].digest


def _is_named(name: str, query: str) -> bool:
    """Perhaps only in a string or as a column, which costs no more than a needless build."""
    written = re.escape(name.replace('"', '""'))
    return bool(re.search(rf"(?<!\w){written}(?!\w)", query, re.IGNORECASE))
