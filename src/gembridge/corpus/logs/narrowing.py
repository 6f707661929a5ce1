"""A corpus with only the lines of its logs that lie in a window of time. They keep their true numbers. It blocks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from gembridge.corpus.derived import Derived
from gembridge.corpus.documents import Corpus
from gembridge.corpus.logs.clock import Clock
from gembridge.corpus.logs.recognise import Sample
from gembridge.corpus.logs.stamps import IN_EACH_LINE, parsed
from gembridge.corpus.logs.stretches import Stretch, map_stretches, stretches_of
from gembridge.corpus.logs.window import Bound, Window
from gembridge.corpus.texts import Stored, Texts
from gembridge.corpus.workers import ProcessWorkers
from gembridge.errors import UsageError
from gembridge.progress import Progress, listed
from gembridge.sources.documents import Document, Skipped, TextDocument

# A shorter gap between two runs of lines becomes empty lines, and a longer one begins another document.
_LONGEST_BRIDGED_LINES = 30
_MOST_PARTS = 500
_FILES_NAMED = 3
_SUMMER_SECONDS = 3600


class _Run(NamedTuple):
    # None for the lines that begin a stretch and have no time: they go with the line above.
    is_inside: bool | None
    start: int
    end: int
    line: int
    lines: int


@dataclass(frozen=True)
class Narrower:
    derived: Derived
    workers: ProcessWorkers
    report: Callable[[Progress], None]

    def narrowed(self, corpus: Corpus, since: Bound | None, until: Bound | None) -> Corpus:
        texts = self.derived.texts
        timed, ends = {}, []
        for number, one in enumerate(corpus.documents):
            if isinstance(one, TextDocument) and (sample := Sample(one, texts)).is_timed:
                timed[number] = one
                ends.append((sample.first_stamps, sample.last_stamps[-1:]))
        if not timed:
            fix = "Leave out `since` and `until`."
            raise UsageError("no_times", f"No times were found in {listed(corpus.labels, _FILES_NAMED)}.", fix)
        firsts, lasts = ([stamp for stamps in side for stamp in stamps] for side in zip(*ends, strict=True))
        near = next((bound.seconds for bound in (since, until) if bound and bound.kind == "at"), None)
        clock = Clock.of([*firsts, *lasts], near=near)
        each = ({stamp.offset for stamp in first[:1] + last if stamp.offset is not None} for first, last in ends)
        offsets = next((own for own in each if clock.offset in own and max(own) - min(own) == _SUMMER_SECONDS), set())
        last = max(map(clock.time, lasts or firsts))
        window = Window.of(since, until, clock, last, tuple(sorted(offsets)))
        parts = {number: self._parts(document, window) for number, document in timed.items()}
        if not any(parts.values()):
            span = f"{clock.shown(min(map(clock.time, firsts)))} to {clock.shown(last)}"
            message = f"No line has a time {window}. The input runs from {span}. {clock.assumed}"
            raise UsageError("nothing_in_window", message, "Change `since` or `until`.")

        notes = [f"Only the lines {window} were read. {clock.assumed}"]
        if untimed := [one.label for number, one in enumerate(corpus.documents) if number not in timed]:
            named = listed(untimed, _FILES_NAMED)
            notes.append(f"No times were found in {named}, so `since` and `until` do not narrow that.")
        documents: list[Document[Stored]] = []
        for number, document in enumerate(corpus.documents):
            documents += parts.get(number, [document])
        documents[0] = replace(documents[0], warnings=(*notes, *documents[0].warnings))
        outside = (Skipped(timed[number].label, "no line in that time") for number, own in parts.items() if not own)
        return Corpus(tuple(documents), (*corpus.skipped, *outside))

    def _parts(self, document: TextDocument[Stored], window: Window) -> list[TextDocument[Stored]]:
        digest, header = document.text.digest, len(document.header) if document.first_line == 1 else 0
        runs = self.derived.get(digest, repr(window), lambda: list(self._runs_inside(document.text, window)))
        if runs and header and runs[0].start >= header:
            runs = [_Run(True, 0, header, 1, document.header.count(b"\n")), *runs]
        gaps = sorted(
            (after.line - before.line - before.lines for before, after in pairwise(runs)),
            reverse=True,
        )
        bridged = max([_LONGEST_BRIDGED_LINES, *gaps[_MOST_PARTS : _MOST_PARTS + 1]])
        groups: list[list[_Run]] = []
        for run in runs:
            if groups and run.line - groups[-1][-1].line - groups[-1][-1].lines <= bridged:
                groups[-1].append(run)
            else:
                groups.append([run])
        return [
            replace(
                document,
                text=self._text_of(document.text, group),
                first_line=document.first_line - 1 + group[0].line,
                is_narrowed=True,
                landmarks=(),
                redactions=0 if number else document.redactions,
            )
            for number, group in enumerate(groups)
        ]

    def _text_of(self, text: Stored, runs: Sequence[_Run]) -> Stored:
        def pieces() -> Iterator[bytes]:
            line = runs[0].line
            for run in runs:
                yield b"\n" * (run.line - line)
                for piece in self.derived.texts.pieces(text.digest, run.start, run.end):
                    self.workers.check_cancelled()
                    yield piece
                line = run.line + run.lines

        is_all = len(runs) == 1 and runs[0].end - runs[0].start == text.size
        return text if is_all else self.derived.texts.write(pieces(), self.workers)

    def _runs_inside(self, text: Stored, window: Window) -> Iterator[_Run]:
        task, stretches = partial(_runs, self.derived.texts, window), stretches_of(self.derived.texts, text)
        growing, is_inside = None, False
        for runs in map_stretches(task, stretches, self.workers, self.report, "Narrowing"):
            for run in runs:
                if is_inside := is_inside if run.is_inside is None else run.is_inside:
                    growing = growing._replace(end=run.end, lines=growing.lines + run.lines) if growing else run
                elif growing:
                    yield growing
                    growing = None
        if growing:
            yield growing


def _runs(texts: Texts, window: Window, stretch: Stretch) -> list[_Run]:
    text = texts.read(stretch.digest, stretch.start, stretch.end)
    found = IN_EACH_LINE.findall(text if text.endswith(b"\n") else text + b"\n")
    verdicts = {one: window.holds(stamp) for one in set(found) if (stamp := parsed(*one))}
    above: bool | None = None
    each = [above := verdicts.get(one, above) for one in found]
    ends, runs, done = [0, *accumulate(len(line) + 1 for line in text.split(b"\n"))], [], 0
    for is_inside, lines in groupby(each):
        count = sum(1 for _ in lines)
        start, end = stretch.start + ends[done], min(stretch.start + ends[done + count], stretch.end)
        # Where a stretch ends inside a very long line, that line is counted by the next.
        ended = count - (end == stretch.end and not text.endswith(b"\n"))
        runs.append(_Run(is_inside, start, end, stretch.line + done, ended))
        done += count
    return runs
