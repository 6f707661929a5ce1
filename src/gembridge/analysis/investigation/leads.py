"""What a request shows before anything that search finds: a change, and a failure with the lines that it names."""

import re
from collections.abc import Iterator

from gembridge.corpus.documents import change_of
from gembridge.corpus.lookups.finder import Finder
from gembridge.corpus.passages import Passage
from gembridge.corpus.search.query import frames_in

# A program's output is piped in, or saved and named first.
_SAVED_OUTPUT = re.compile(r"\.(?:log|out|txt)$")
# Of longer output, the two ends are searched for frames. Most tools say last what failed.
_OUTPUT_BYTES = 200_000
_SHOWN_LINES, _PIECE_LINES = 300, 60
_LINES_AROUND, _LONGEST_DEFINITION = 12, 120
_MOST_FRAMES, _MOST_NAMESAKES = 400, 3


def changes(finder: Finder) -> Iterator[Passage]:
    """Those of generated and vendored files last."""
    numbers = [number for number, document in enumerate(finder.corpus.documents) if change_of(document)]
    for number in sorted(numbers, key=lambda number: finder.search.role(number).ranks_last):
        yield from _pieces(finder, number, 1)


def failures(finder: Finder) -> Iterator[Passage]:
    """The lines that tracebacks name, the last first, and then the output itself and the whole definitions."""
    for number, document in enumerate(finder.corpus.documents):
        is_piped = document.label == "stdin"
        is_output = is_piped or (not number and _SAVED_OUTPUT.search(document.label))
        if not (is_output and (text := document.text)) or change_of(document):
            continue
        half = _OUTPUT_BYTES // 2
        ends = [(0, text.size)] if text.size <= _OUTPUT_BYTES else [(0, half), (text.size - half, text.size)]
        output = "\n".join(finder.texts.read(text.digest, *end).decode(errors="ignore") for end in ends)
        named = list(_named_lines(finder, output, number))
        if not named and not (is_piped and text.lines <= _SHOWN_LINES):
            continue
        pieces = list(_pieces(finder, number, max(text.lines - _SHOWN_LINES + 1, 1)))[::-1]
        yield from pieces[:1]
        yield from (finder.lines(one, line - _LINES_AROUND, line + _LINES_AROUND) for one, line in named)
        yield from pieces[1:]
        for one, line in named:
            around = finder.around(finder.lines(one, line, line))
            if around and around.passage.last_line - around.passage.line < _LONGEST_DEFINITION:
                yield around.passage


def _named_lines(finder: Finder, output: str, own: int) -> Iterator[tuple[int, int]]:
    """Each as a document and a line of its text. A library's frames come last."""
    found: dict[tuple[int, int], bool] = {}
    for frame in frames_in(output)[::-1][:_MOST_FRAMES]:
        documents = [one for one in finder.search.documents_at(frame.path) if one != own]
        documents = [one for one in documents if not change_of(finder.corpus.documents[one])]
        is_library = "-packages/" in frame.path or "node_modules/" in frame.path
        for one in documents if len({finder.labels[one] for one in documents}) <= _MOST_NAMESAKES else ():
            line, text = frame.line - finder.true_line(one, 0), finder.text_of(one)
            if text and 1 <= line <= text.lines:
                found.setdefault((one, line), is_library)
    return iter(sorted(found, key=found.__getitem__))


def _pieces(finder: Finder, document: int, first: int) -> Iterator[Passage]:
    """Small enough that some fit where all would not."""
    text = finder.text_of(document)
    for line in range(first, text.lines + 1 if text else 0, _PIECE_LINES):
        yield finder.lines(document, line, line + _PIECE_LINES - 1)
