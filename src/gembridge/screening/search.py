"""Find the secrets in a text. One RE2 pass tells which rules could match at all, and only those are run."""

from collections.abc import Iterator
from typing import NamedTuple

from gembridge.screening import diffs
from gembridge.screening.known import occurrences
from gembridge.screening.names import Syntax, syntax_of
from gembridge.screening.rules import assignments, http, keys, programs, tables
from gembridge.screening.rules.rule import Passage, WorkLimit
from gembridge.screening.spans import Header, Span, blocks, line_end
from gembridge.screening.terminal import WRITTEN_CODES, WithoutWrittenCodes
from gembridge.screening.triggers import Triggers

_RULES = (*keys.RULES, *assignments.RULES, *http.RULES, *programs.RULES, *tables.RULES)
_TRIGGERS = (*(b"(?i)" + rule.trigger for rule in _RULES), WRITTEN_CODES, diffs.TRIGGER, diffs.AFTER_A_NAME)
_HAS_WRITTEN_CODES, _HAS_DIFF, _HAS_GREP_LINES = range(len(_RULES), len(_TRIGGERS))
_triggered = Triggers(*_TRIGGERS).found_in
_FOR_THE_WHOLE = {number for number, rule in enumerate(_RULES) if rule.whole}
_FOR_PASSAGES = {number for number, rule in enumerate(_RULES) if not rule.whole}
_PASSAGE_BYTES = 1 << 18
# A passage runs on into the next, for a value that is some lines below its name.
_OVERLAP_BYTES = 1 << 14
# A passage for each of so many tiny files would make a crafted diff slow.
_MANY_SECTIONS, _TINY_SECTION_BYTES = 500, 1000


class Found(NamedTuple):
    # In no order.
    secrets: list[Span]
    # The names of the credential files whose lines are among them.
    withheld: list[str]
    headers: list[Header]


def search(text: bytes, name: str, known: tuple[str, ...]) -> Found:
    triggered = _triggered(text)
    if _HAS_WRITTEN_CODES not in triggered:
        return _search(text, name, known, triggered)
    plain = WithoutWrittenCodes(text)
    spans, withheld, headers = _search(plain.text, name, known, _triggered(plain.text))
    headers = [
        Header(*plain.original((start, end)), plain.original((start, until))[1]) for start, end, until in headers
    ]
    return Found([*map(plain.original, spans), *occurrences(text, known)], withheld, headers)


def _search(text: bytes, name: str, known: tuple[str, ...], triggered: set[int]) -> Found:
    syntax, budget, spans = syntax_of(name), WorkLimit(len(text)), list(occurrences(text, known))
    sections = list(diffs.sections(text)) if _HAS_DIFF in triggered else []
    for start, end, own_syntax in _stretches(len(text), syntax, [] if syntax == "code" else sections):
        spans += (
            _in_passages(Passage(text, own_syntax, budget), start, end, triggered) if triggered & _FOR_PASSAGES else ()
        )
    headers: list[Header] = []
    for number in triggered & _FOR_THE_WHOLE:
        spans += _RULES[number].find(Passage(text, syntax, budget, headers))
    sections += diffs.credential_lines(text) if _HAS_DIFF in triggered else ()
    sections += diffs.grep_lines(text) if _HAS_GREP_LINES in triggered and syntax != "code" else ()
    withheld = [section for section in sections if section.is_credential and section.span[1] > section.span[0]]
    long = (one for one in sections if one.header[1] and one.span[1] - one.span[0] > _OVERLAP_BYTES)
    headers += (Header(*section.header, section.span[1]) for section in long)
    return Found([*spans, *(section.span for section in withheld)], [section.name for section in withheld], headers)


def _stretches(size: int, syntax: Syntax, sections: list[diffs.Section]) -> Iterator[tuple[int, int, Syntax]]:
    """Each file in a diff is read as what it is."""
    done = 0
    for section in sections:
        start, end = section.span
        own = syntax if section.is_credential else syntax_of(section.name)
        is_tiny = len(sections) > _MANY_SECTIONS and end - start < _TINY_SECTION_BYTES
        if own != syntax and end > start and not is_tiny:
            yield from ((done, start, syntax), (start, end, own))
            done = end
    yield done, size, syntax


def _in_passages(whole: Passage, start: int, end: int, triggered: set[int]) -> Iterator[Span]:
    text = whole.text
    for first, last in blocks(text, start, end, _PASSAGE_BYTES):
        passage = Passage(text[first : line_end(text, last + _OVERLAP_BYTES, end)], whole.syntax, whole.budget)
        for number in (triggered if len(passage.text) == len(text) else _triggered(passage.text)) & _FOR_PASSAGES:
            yield from ((first + left, first + right) for left, right in _RULES[number].find(passage))
