"""Choose what a round shows: the results of the lookups so far, and in the room that they leave, the best passages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from gembridge.analysis.investigation import leads
from gembridge.analysis.investigation.cited import cited_earlier
from gembridge.analysis.investigation.prompts import Prompter
from gembridge.analysis.investigation.room import Room, by_file, is_allowed, tally_of_media
from gembridge.analysis.investigation.tables import tables_digest
from gembridge.analysis.investigation.view import View
from gembridge.analysis.media import MediaPart
from gembridge.corpus.lookups.digest import digest_for_question, share_of
from gembridge.corpus.lookups.finder import Finder
from gembridge.corpus.lookups.running import look_up
from gembridge.corpus.lookups.values import Lookup, LookupResult
from gembridge.corpus.passages import Passage, merged
from gembridge.models.profile import MediaRules
from gembridge.models.tokens import Tally
from gembridge.screening.spans import break_before

_DIGEST_SHARE, _MOST_DIGEST_TOKENS = 0.05, 1500
# Of a request, what named media may take while there is text to show, and then what results may take of the rest.
_MEDIA_SHARE, _RESULTS_SHARE = 0.6, 0.85
# What a change, or a failure with its lines, may take of what results leave.
_LEADS_SHARE = 0.85
# Beyond this a search or a grep gives little more. A `read` gets all that it asks for, if there is room.
_MOST_FOUND_TOKENS = 8000
_LEAST_RESULT_TOKENS, _LEAST_LOG_TOKENS = 60, 200
# So many passages in a row that do not fit end the picking.
_MOST_MISFITS = 20
# When search finds little, files' beginnings are shown, up to this share of the request.
_BEGINNINGS_SHARE, _BEGINNING_BYTES = 0.25, 2000
_NO_ROOM = LookupResult("There was no room for this result. Ask for fewer, or narrower, lookups.", failed=True)


@dataclass
class Picker:
    """Its methods block."""

    prompter: Prompter
    finder: Finder
    rules: MediaRules
    # Each result so far, with the tokens that it was allowed. A grep of a large corpus is slow.
    known: dict[Lookup, tuple[int, LookupResult]] = field(default_factory=dict)

    def view(self, room: Room, named: Sequence[MediaPart], asked: Sequence[Lookup], quoted: Sequence[Passage]) -> View:
        """`asked` has the latest lookups last. `quoted` are the passages that earlier findings rest on."""
        corpus, task = self.prompter.corpus, self.prompter.inquiry.search_words
        media = self._media(room, named)
        digest = digest_for_question(self.finder, task, int(min(_DIGEST_SHARE * room.limit, _MOST_DIGEST_TOKENS)))
        digest = digest if room.take(Tally.of(self.prompter.digest(digest)), leaving=room.left // 2) else ""
        tables = tables_digest(self.prompter, self.finder, room)
        results = self._results(room, asked)
        taken = _Taken(excerpt.passage for _, result in results for excerpt in result.excerpts)
        first = self._leads(room, taken)
        folded, logs = self._logs(room)

        attached = {part.label for part in media}
        taken.add_all(excerpt.passage for excerpt in (logs.excerpts if logs else ()))
        cited = cited_earlier(self.finder, self.prompter.inquiry.options.earlier)
        wanted = (
            passage
            for passage in chain(quoted, cited, self.finder.search.ranked(task), self._beginnings(room))
            if corpus.documents[passage.document].label not in attached
        )
        unindexed = tuple(
            corpus.documents[number].label for number in self.finder.search.unindexed if number not in folded
        )
        passages = self._passages(room, wanted, taken, first)
        return View(
            digest=digest,
            passages=passages,
            media=media,
            logs=logs,
            folded=folded,
            tables=tables,
            results=results,
            unindexed=unindexed,
        )

    def with_results(self, whole: View, room: Room, asked: Sequence[Lookup]) -> View | None:
        """None if the input leaves too little room for them. It is all there, so they need no passages."""
        results = tuple((one, replace(self._run(room, one, _MOST_FOUND_TOKENS), excerpts=())) for one in asked)
        fits = room.take(Tally.total(Tally.of(self.prompter.result(*result)) for result in results))
        return replace(whole, results=results) if fits else None

    def _leads(self, room: Room, taken: "_Taken") -> tuple[Passage, ...]:
        """Before the logs, which would take all the room."""
        wanted = chain(leads.failures(self.finder), leads.changes(self.finder))
        return self._passages(room, wanted, taken, leaving=int((1 - _LEADS_SHARE) * room.left))

    def _media(self, room: Room, named: Sequence[MediaPart]) -> tuple[MediaPart, ...]:
        has_text = any(document.text for document in self.prompter.corpus.documents)
        leaving, chosen = int((1 - _MEDIA_SHARE) * room.left) if has_text else 0, list[MediaPart]()
        # Those with no text first, since nothing else could show them.
        for parts in sorted(by_file(named), key=lambda parts: parts[0].checkable):
            if is_allowed([*chosen, *parts], self.rules) and room.take(tally_of_media(parts), leaving=leaving):
                chosen += parts
        return tuple(part for part in named if part in chosen)

    def _logs(self, room: Room) -> tuple[tuple[int, ...], LookupResult | None]:
        """The documents that are folded, and their digest."""
        everything = range(len(self.finder.labels))
        if not (logs := self.finder.logs(everything)):
            return (), None
        from gembridge.corpus.lookups.folded import folded

        share = 1 if len(logs) == len(everything) else share_of(self.finder, logs, everything)
        tokens = int(share * room.left)
        while tokens >= _LEAST_LOG_TOKENS:
            result = folded(self.finder, logs, tokens, self.prompter.inquiry.search_words)
            if room.take(Tally.of(self.prompter.logs(result))):
                return tuple(logs), result
            tokens = int(0.9 * tokens)
        return (), None

    def _results(self, room: Room, asked: Sequence[Lookup]) -> tuple[tuple[Lookup, LookupResult], ...]:
        """Each gets an even share of the room, and what the small ones leave goes to the large."""
        leaving = int((1 - _RESULTS_SHARE) * room.left)
        spare, results, taken = room.left - leaving, {}, _Taken(())
        by_size = sorted(asked, key=lambda lookup: self._tokens(room, lookup, self._run(room, lookup, spare)))
        for number, lookup in enumerate(by_size):
            share = (room.left - leaving) // (len(by_size) - number)
            for result in (self._run(room, lookup, share), self._run(room, lookup, share // 2), _NO_ROOM):
                fresh = taken.without_repeats(result)
                if room.take(Tally.of(self.prompter.result(lookup, fresh)), leaving=leaving):
                    results[lookup] = fresh
                    taken.add_all(excerpt.passage for excerpt in fresh.excerpts)
                    break
        return tuple((lookup, results[lookup]) for lookup in asked if lookup in results)

    def _run(self, room: Room, lookup: Lookup, tokens: int) -> LookupResult:
        tokens = tokens if lookup.kind == "read" else min(tokens, _MOST_FOUND_TOKENS)
        if tokens < _LEAST_RESULT_TOKENS:
            return _NO_ROOM
        if lookup not in self.known:
            self.known[lookup] = (tokens, look_up(self.finder, lookup, tokens))
        allowed, result = self.known[lookup]
        return (
            result
            if allowed == tokens or self._tokens(room, lookup, result) <= tokens
            else look_up(self.finder, lookup, tokens)
        )

    def _tokens(self, room: Room, lookup: Lookup, result: LookupResult) -> int:
        return room.tokens(Tally.of(self.prompter.result(lookup, result)))

    def _passages(
        self, room: Room, wanted: Iterable[Passage], taken: "_Taken", first: Sequence[Passage] = (), *, leaving: int = 0
    ) -> tuple[Passage, ...]:
        """`first` have their room already."""
        chosen: dict[int, list[Passage]] = {}
        for passage in first:
            chosen.setdefault(passage.document, []).append(passage)
        misfits = 0
        for passage in wanted:
            if taken.holds(passage):
                continue
            before = chosen.get(passage.document, [])
            neighbours = [one for one in before if one.start <= passage.end and passage.start <= one.end]
            [joined] = merged([passage, *neighbours])
            # Joined to its neighbours, it needs no tags of its own.
            more = self._tally(joined).minus(Tally.total(map(self._tally, neighbours)))
            if room.take(more, leaving=leaving):
                chosen[passage.document], misfits = [*(one for one in before if one not in neighbours), joined], 0
            elif (misfits := misfits + 1) == _MOST_MISFITS:
                break
        return tuple(passage for passages in chosen.values() for passage in sorted(passages))

    def _tally(self, passage: Passage) -> Tally:
        return Tally.of(self.prompter.passage(passage))

    def _beginnings(self, room: Room) -> Iterator[Passage]:
        """For a task such as "What is this?". Files that could not be indexed come first, and then those at the top."""
        documents, unindexed = self.prompter.corpus.documents, set(self.finder.search.unindexed)
        for number in sorted(range(len(documents)), key=lambda n: (n not in unindexed, documents[n].label.count("/"))):
            if room.left < (1 - _BEGINNINGS_SHARE) * room.limit and number not in unindexed:
                return
            if text := documents[number].text:
                head = self.prompter.texts.read(text.digest, 0, _BEGINNING_BYTES + 1)
                end = break_before(head, 0, _BEGINNING_BYTES, len(head))
                yield Passage(number, 0, end, 1, 1 + head.count(b"\n", 0, end - 1))


class _Taken:
    """The passages that a request holds already."""

    def __init__(self, passages: Iterable[Passage]) -> None:
        self._by_document: dict[int, list[Passage]] = {}
        self.add_all(passages)

    def add_all(self, passages: Iterable[Passage]) -> None:
        for passage in passages:
            self._by_document[passage.document] = merged([*self._by_document.get(passage.document, ()), passage])

    def holds(self, passage: Passage) -> bool:
        own = self._by_document.get(passage.document, ())
        return any(one.start <= passage.start and passage.end <= one.end for one in own)

    def without_repeats(self, result: LookupResult) -> LookupResult:
        fresh = tuple(excerpt for excerpt in result.excerpts if not self.holds(excerpt.passage))
        if len(fresh) == len(result.excerpts):
            return result
        repeats = f"{len(result.excerpts) - len(fresh)} of its passages are shown with another lookup."
        return replace(result, summary=f"{result.summary}\n{repeats}", excerpts=fresh)
