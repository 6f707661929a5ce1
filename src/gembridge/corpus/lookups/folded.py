"""The digest of logs: their templates, and the lines that stand out, most important first and within a budget."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gembridge.corpus.logs.columns import RARE, Column
from gembridge.corpus.logs.recognise import oldest_first, stamp_in_first_lines
from gembridge.corpus.logs.records import Place
from gembridge.corpus.logs.templates import Template
from gembridge.corpus.logs.timeline import Timeline
from gembridge.corpus.lookups.finder import Finder, tokens_in
from gembridge.corpus.lookups.values import Excerpt, LookupResult
from gembridge.corpus.passages import Passage, merged
from gembridge.corpus.search.terms import words_of
from gembridge.progress import counted, listed, shortened
from gembridge.screening.spans import character_start
from gembridge.sources.documents import TextDocument

# The templates that come before any line, so that the lines have a background.
_FIRST_TEMPLATES_SHARE = 0.25
# Rare lines may be so many that they would crowd out all other templates.
_RARE_SHARE = 0.8
_LEFT_OUT_TOKENS = 85
_LONGEST_TEMPLATE, _LONGEST_LINE_BYTES = 700, 1500
_MOST_MISFITS = 10
_LEGEND = "Templates: count, lines, times | text. <a x3, b x1> counts values, <1..9> is their range, <*> varies."


def folded(finder: Finder, documents: Sequence[int], max_tokens: int, question: str = "") -> LookupResult:
    page = _Page(finder, documents, max_tokens, question)
    frequent = sorted((one for one in page.fold.templates if one.count > RARE), key=page.importance, reverse=True)
    largest = sorted(frequent, key=lambda one: -one.count)[:3]
    page.add_templates([*largest, *frequent], leaving=int((1 - _FIRST_TEMPLATES_SHARE) * page.left))
    rare = list(dict.fromkeys(place for _, place in sorted(_rare_lines(page), key=lambda one: one[0], reverse=True)))
    page.add_lines(rare, leaving=int((1 - _RARE_SHARE) * page.left) if len(page.shown) < len(frequent) else 0)
    page.add_templates([one for one in frequent if one.severity or page.relevance(one)], leaving=page.left // 2)
    few = sorted((one for one in frequent if len(one.places) == one.count), key=lambda one: one.count)
    urgent = [one for one in few if one.level == "error" or page.relevance(one) >= 0.5]
    page.add_lines(
        (place for one in urgent for place in one.places), leaving=page.left // 2 * (len(page.shown) < len(frequent))
    )
    page.add_templates(frequent)
    page.add_lines(rare)
    # A message that comes a hundred times in a million lines is rare too.
    seldom = [one.places for one in few if one.severity or 1000 * one.count <= page.fold.count]
    seldom += (places for one in frequent for places in one.seldom_lines())
    page.add_lines(place for places in [*(one.places for one in urgent), *sorted(seldom, key=len)] for place in places)
    others = {place for places in seldom for place in places}.union(*(one.places for one in urgent)).difference(rare)
    return page.result(len(frequent) - len(page.shown), rare, others)


def matching(finder: Finder, documents: Sequence[int], words: str, max_tokens: int) -> LookupResult:
    """A search of logs that are too large to index: the templates that have the words, with some of their lines."""
    page = _Page(finder, documents, max_tokens, words)
    found = sorted(filter(page.relevance, page.fold.templates), key=page.importance, reverse=True)
    frequent = [one for one in found if one.count > RARE]
    page.add_templates(frequent, leaving=page.left // 2)
    lines = [place for one in found for place in one.places[: 1 if one.count > RARE else RARE]]
    page.add_lines(lines)
    result = page.result(len(frequent) - len(page.shown), lines)
    none = "" if found else "No template has those words. "
    return LookupResult(
        f"{result.summary}\n{none}Values were not searched: use grep.", result.excerpts, is_partial=True
    )


def _rare_lines(page: "_Page") -> Iterator[tuple[tuple[float, ...], Place]]:
    """Each with its rank."""
    total = page.fold.count
    for template in page.fold.templates:
        weight = template.severity + 3 * page.relevance(template)
        if template.count <= RARE:
            yield from (((weight, total / template.count / 100), place) for place in template.places)
            continue
        if template.kind.trace:
            yield (weight - 1, 0), template.places[0]
        # One line in ten thousand is as telling as an error.
        yield from (((weight + min(odds / 5000, 2), odds), place) for odds, place in template.odd_lines())


class _Page:
    def __init__(self, finder: Finder, documents: Sequence[int], max_tokens: int, question: str) -> None:
        if len(documents) > 1:
            logs = list(filter(None, map(finder.text_of, documents)))
            documents = [documents[at] for at in oldest_first(logs, finder.texts)]
        self.fold = finder.fold(documents)
        self.shown: dict[int, tuple[Template, str]] = {}
        self.lines: dict[Place, Passage] = {}
        self._edges: set[tuple[str, int]] = set()
        self._finder = finder
        self._documents = {text.digest: one for one in reversed(documents) if (text := finder.text_of(one))}
        self._labels = list(dict.fromkeys(finder.labels[one] for one in documents))
        timed = [template.periods for template in self.fold.templates if template.periods]
        self._timeline = Timeline.of(timed) if timed else None
        self._relevance = self._matches(question)
        self._heading = self._headed(documents)
        self.left = max_tokens - tokens_in(self._heading + _LEGEND) - _LEFT_OUT_TOKENS

    def relevance(self, template: Template) -> float:
        """To the question, from 0 to 1."""
        return self._relevance.get(id(template), 0)

    def importance(self, template: Template) -> tuple[float, int]:
        return template.severity + 3 * self.relevance(template), template.count

    def add_templates(self, templates: Iterable[Template], leaving: int = 0) -> None:
        for template in templates:
            if id(template) not in self.shown:
                if (tokens := tokens_in(line := self._line(template)) + 1) > self.left - leaving:
                    return
                self.shown[id(template)], self.left = (template, line), self.left - tokens

    def add_lines(self, places: Iterable[Place], leaving: int = 0) -> None:
        misfits = 0
        for place in places:
            if place not in self.lines:
                edges = {(place.digest, place.start), (place.digest, (passage := self._passage(place)).end)}
                tokens = self._finder.cost(Excerpt(passage))
                # Lines that touch are shown under one heading.
                if edges & self._edges:
                    tokens -= self._finder.cost(
                        Excerpt(replace(passage, end=passage.start, last_line=passage.line - 1))
                    )
                if tokens <= self.left - leaving:
                    self.lines[place], self.left = passage, self.left - tokens
                    self._edges |= edges
                elif (misfits := misfits + 1) == _MOST_MISFITS:
                    return

    def result(self, templates_left_out: int, rare: Iterable[Place], others: Iterable[Place] = ()) -> LookupResult:
        """`rare` and `others` are the lines that were wanted."""
        ordered = sorted(self.shown.values(), key=lambda one: (-one[0].severity, -one[0].count))
        counts = {
            "template": templates_left_out,
            "rare line": sum(place not in self.lines for place in rare),
            "repeated line": sum(place not in self.lines for place in others),
        }
        cut = sum(passage.end < place.end - 1 for place, passage in self.lines.items())
        gaps = [
            *(counted(count, what) for what, count in counts.items() if count),
            f"the end of {counted(cut, 'long line')}" if cut else "",
            f"{sum(self.fold.unfolded.values()):,} lines too varied to fold" if self.fold.unfolded else "",
        ]
        left_out = f"Left out: {', '.join(filter(None, gaps))}; use grep or sql." if any(gaps) else ""
        rest = "The rare and severe lines follow, as they are." if self.lines else ""
        parts = [self._heading, _LEGEND if ordered else "", *(line for _, line in ordered), left_out, rest]
        passages = merged(self.lines.values())
        excerpts = tuple(map(Excerpt, sorted(passages, key=self._time_of) if len(self._labels) > 1 else passages))
        return LookupResult("\n".join(filter(None, parts)), excerpts, is_partial=bool(left_out))

    def _time_of(self, passage: Passage) -> float:
        stamp = stamp_in_first_lines(self._finder.read(passage))
        return self._timeline.clock.time(stamp) if self._timeline and stamp else math.inf

    def _headed(self, documents: Sequence[int]) -> str:
        own = [one for number in documents if isinstance(one := self._finder.corpus.documents[number], TextDocument)]
        # A window's text has empty lines in place of those that lie outside it.
        lines = sum(one.text.lines for one in own)
        size = counted(self.fold.count, "record") if any(one.is_narrowed for one in own) else counted(lines, "line")
        levels = Counter(self.fold.unfolded)
        for template in self.fold.templates:
            levels[template.level] += template.count
        counts = "".join(f", {counted(levels[level], level)}" for level in ("error", "warning") if levels[level])
        templates = counted(len(self.fold.templates), "template")
        heading = f"{listed(self._labels, 3)}: {size}, {templates}{counts}."
        if not (timeline := self._timeline):
            return f"{heading} No line has a time."
        clock = timeline.clock
        strays = sum(timeline.lacks(one.periods) for one in self.fold.templates if one.periods)
        but = f", but for far-off times in {counted(strays, 'template')}" if strays else ""
        return f"{heading} From {clock.shown(timeline.start)} to {clock.shown(timeline.end)}{but}. {clock.assumed}"

    def _matches(self, question: str) -> dict[int, float]:
        """A word that few templates have counts for more."""
        if not (wanted := set(words_of(question, is_query=True))):
            return {}
        found = {id(one): wanted.intersection(words_of(_searched(one))) for one in self.fold.templates}
        having = Counter(word for words in found.values() for word in words)
        scores = {key: sum(having[word] ** -0.5 for word in words) for key, words in found.items() if words}
        best = max([*scores.values(), 0.5])
        return {key: score / best for key, score in scores.items()}

    def _line(self, template: Template) -> str:
        facts = [f"x{template.count}", f"{self._where(template.places[0])} to {self._where(template.last)}"]
        if (timeline := self._timeline) and template.periods:
            facts += [timeline.between(*timeline.span(template.periods)), *timeline.events(template.periods)]
        if self._finder.draws_timelines and timeline:
            facts[0] = f"{timeline.bar(template.periods)} {facts[0]}"
        trace = " (with a stack trace)" if template.kind.trace else ""
        return f"{', '.join(facts)} | {_text(template)}{trace}"

    def _where(self, place: Place) -> str:
        document = self._documents[place.digest]
        line = self._finder.true_line(document, place.line)
        return f"L{line}" if len(self._labels) == 1 else f"{self._finder.labels[document].rpartition('/')[2]}:{line}"

    def _passage(self, place: Place) -> Passage:
        passage = Passage(self._documents[place.digest], *place[1:])
        if place.line < place.last_line or passage.size <= _LONGEST_LINE_BYTES:
            return passage
        head = self._finder.texts.read(place.digest, place.start, place.start + _LONGEST_LINE_BYTES + 1)
        end = place.start + character_start(head, _LONGEST_LINE_BYTES)
        return Passage(passage.document, place.start, end, place.line, place.line)


def _searched(template: Template) -> str:
    columns = (one for one in template.columns if isinstance(one, Column) and one.unit is None and not one.by_shape)
    values = (value for column in columns for value in list(column.counts or ())[:20])
    return b" ".join([template.example, *values]).decode(errors="replace") + " error" * (template.level == "error")


def _text(template: Template) -> str:
    return shortened(template.text(lambda column: column.shown(template.count)), _LONGEST_TEMPLATE)
