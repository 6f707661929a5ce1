"""Exact numbers for the last merge: the profile of each table and log, and the rows of the queries that it asks for."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from anyio import Lock, from_thread, sleep, to_thread

from gembridge.analysis.answer import QueryRun
from gembridge.analysis.notes import Note
from gembridge.analysis.queries import query_run
from gembridge.corpus.documents import Corpus
from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.lookups.values import LookupResult
from gembridge.corpus.tables.database import Database
from gembridge.corpus.tables.values import Catalogue
from gembridge.corpus.texts import Texts
from gembridge.errors import GembridgeError
from gembridge.sources.documents import TextDocument

_SHARE_OF_A_REQUEST, _LEAST_TOKENS, _MOST_TOKENS = 0.1, 300, 8000
# How long profiling the tables and logs leaves the processor to a job's first requests.
_SENDING_SECONDS = 0.5
_ASKS_FOR_TOTAL = re.compile(
    r"\b(?:how (?:many|often)|count|number of|total|sum(?! up)|average|tally)\b|多少|几[个次条行]|总[数计和]|平均",
    re.IGNORECASE,
)
# Not a pointer such as [2], a place in a list, or part of a name, a date or a time.
_NUMBER = re.compile(r"(?<![\w.,:/\[-])(?!(?m:^)\d+[.)] )\d+(?:,\d{3})*(?:\.\d+)?(?![\w:/-]|[.,]\d)", re.ASCII)
_ANY_NUMBER = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")


def tokens_for(request_limit: int) -> int:
    """What the profile may take of a request, and the results as much again."""
    return min(int(_SHARE_OF_A_REQUEST * request_limit), _MOST_TOKENS)


def countable_in(corpus: Corpus, texts: Texts, request_limit: int) -> Catalogue:
    """Empty if its tables and logs are only a few fixtures, or a request has no room for them. It blocks."""
    from gembridge.corpus.lookups.profiles import matter
    from gembridge.corpus.tables.catalogue import catalogue_of

    if tokens_for(request_limit) < _LEAST_TOKENS:
        return Catalogue()
    catalogue = catalogue_of(corpus, texts)
    labels = {one.label for one in catalogue.tables} | {one.label for one in catalogue.logs}
    sizes = [(one.label in labels, len(one.text or ())) for one in corpus.documents]
    own, total = sum(size for is_own, size in sizes if is_own), sum(size for _, size in sizes)
    return catalogue if matter(len(corpus.labels), own, total) else Catalogue()


@dataclass
class Counting:
    """For one run."""

    folder: CorpusFolder
    catalogue: Catalogue
    task: str
    tokens: int
    profile: str = ""
    results: dict[str, LookupResult] = field(default_factory=dict)
    _unparsed_in_profile: tuple[str, ...] = ()
    _profiling: Lock = field(default_factory=Lock)

    @property
    def queries(self) -> list[QueryRun]:
        return [query_run(sql, result.rows) for sql, result in self.results.items() if result.rows]

    @property
    def unparsed(self) -> list[str]:
        queried = (one for result in self.results.values() if result.rows for one in result.rows.unparsed)
        # Otherwise the answer rests on the chunks, which were read with those rows in them.
        return [
            *queried,
            *(self._unparsed_in_profile if _ASKS_FOR_TOTAL.search(self.task) and not self.queries else ()),
        ]

    async def make_profile(self) -> None:
        async with self._profiling:
            if self.catalogue and not self.profile:
                self.profile = await to_thread.run_sync(self._profile)

    async def make_profile_ahead(self) -> None:
        """While the chunks are read. The merge tries again after a failure, and reports it."""
        await sleep(_SENDING_SECONDS)
        with suppress(GembridgeError):
            await self.make_profile()

    async def run(self, queries: Sequence[str]) -> None:
        self.results = await to_thread.run_sync(self._run, queries)

    def is_total_from_notes(self, merged: Note, notes: Sequence[Note]) -> bool:
        """Whether the answer has a total that nothing counted. A model does not always say so itself."""
        stated = _numbers(_NUMBER, merged.answer)
        counted = (str(cell) for one in self.results.values() if one.rows for row in one.rows.rows for cell in row)
        # Beside the result of a query, other numbers are taken to follow from it, as a share does.
        if any(round(one, 1) in {round(own, 1) for own in stated} for one in _numbers(_ANY_NUMBER, " ".join(counted))):
            return False
        quotes = [cited.quote for note in notes for cited in note.citations if cited.verified]
        exact = _numbers(_ANY_NUMBER, "\n".join([self.task, self.profile, *quotes]))
        unsupported = stated - exact
        if _ASKS_FOR_TOTAL.search(self.task):
            return bool(unsupported)
        # A number that no note has was worked out from them.
        noted = _numbers(_ANY_NUMBER, "\n".join(note.answer for note in notes))
        return bool(self.catalogue) and any(number >= 10 for number in unsupported - noted)

    def _database(self) -> Database:
        return Database(self.catalogue, self.folder.derived, from_thread.check_cancelled, lambda _: None)

    def _profile(self) -> str:
        from gembridge.corpus.lookups.folded import folded
        from gembridge.corpus.lookups.profiles import profiles

        database, tables, logs = self._database(), self.catalogue.tables, self.catalogue.logs
        result, tokens = LookupResult(database.names), self.tokens // (2 if tables and logs else 1)
        with self.folder.in_use():
            if tables:
                result = result.followed_by(profiles(database, tables, tokens))
            if logs:
                described = self.folder.texts.describe
                documents = tuple(
                    TextDocument(
                        label=one.label, origin="", text=described(one.source.digest), first_line=one.first_line
                    )
                    for one in logs
                )
                # One worker is done long before the model has read the same log.
                corpus, options = Corpus(documents, ()), (database.check_cancelled, database.report)
                with self.folder.finding(corpus, *options, indexed=False, most_workers=1) as finder:
                    result = result.followed_by(folded(finder, range(len(logs)), tokens, self.task))
        self._unparsed_in_profile = result.unparsed
        # The notes stand for the lines themselves.
        return result.summary.removesuffix("\nThe rare and severe lines follow, as they are.")

    def _run(self, queries: Sequence[str]) -> dict[str, LookupResult]:
        from gembridge.corpus.lookups.sql import MOST_ROWS, rows_or_failure, within

        with self.folder.in_use():
            found = {query: rows_or_failure(self._database(), query, MOST_ROWS) for query in queries}
        return {
            query: LookupResult(rows, failed=True) if isinstance(rows, str) else within(rows, self.tokens // len(found))
            for query, rows in found.items()
        }


def _numbers(pattern: re.Pattern[str], text: str) -> set[float]:
    return {float(number.replace(",", "")) for number in pattern.findall(text)}
