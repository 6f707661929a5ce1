"""A file, some of its lines, or a definition by its name."""

import re
from collections.abc import Sequence
from dataclasses import replace

from gembridge.corpus.documents import change_of
from gembridge.corpus.lookups.finder import BadLookup, Finder, Gathered, tokens_in
from gembridge.corpus.lookups.values import Excerpt, LookupResult
from gembridge.progress import counted, listed
from gembridge.screening.spans import break_before

_LINES = re.compile(r"(?:[:#] ?L?)(\d{1,12})(?:(\s?[-–:,]\s?)L?(\d{1,12})?)?\Z")
_NAME = re.compile(r"(?:(?:async |def |class |func |fn |function )*)(.*?)(?:\(\))?", re.DOTALL)
_SUMMARY_TOKENS = 100
_ALL = 1 << 62


def read(finder: Finder, query: str, path: str, max_tokens: int) -> LookupResult:
    wanted = _wanted(finder, query if query in finder.labels else query.strip().strip("`"), path)
    for_summary = min(_SUMMARY_TOKENS, max_tokens // 2)
    gathered, left_out = Gathered(finder, max_tokens - for_summary), list[str]()
    for excerpt in wanted:
        passage, is_mid_line = excerpt.passage, False
        if left_out or not gathered.add(excerpt):
            part = None if gathered.excerpts else beginning(finder, excerpt, gathered.left)
            if part and gathered.add(part):
                is_mid_line = not finder.read(part.passage).endswith(b"\n")
                passage = replace(passage, line=part.passage.last_line + (not is_mid_line))
            left_out.append("the rest of " * is_mid_line + finder.place(passage))
    shown = [finder.place(excerpt.passage) for excerpt in gathered.excerpts]
    summaries = (_summary(shown, left_out, most_named) for most_named in (3, 1))
    fitting = (summary for summary in summaries if tokens_in(summary) <= for_summary + gathered.left)
    brief = f"{counted(len(shown), 'part')} shown, and {len(left_out):,} left out."
    return LookupResult(next(fitting, brief), gathered.excerpts, is_partial=bool(left_out))


def _summary(shown: Sequence[str], left_out: Sequence[str], most_named: int) -> str:
    rest = f" Left out: {listed(left_out, most_named)}." if left_out else ""
    return f"{listed(shown, most_named) or 'Nothing fits'}.{rest}"


def _wanted(finder: Finder, query: str, path: str) -> list[Excerpt]:
    # Of an input that is one file, the file need not be named again.
    path = path or (finder.labels[0] if len(set(finder.labels)) == 1 else "")
    if not (query := query or path):
        raise BadLookup("A read needs a query: `path`, `path:10-90`, `Class.method` or `path::name`.")
    if path and (lines := _LINES.fullmatch(f":{query}")):
        return _lines(finder, _texts_of(finder, path), lines)
    # A file's name may hold anything, so it is tried first.
    if query in finder.labels:
        return _whole(finder, _texts_of(finder, query))
    # In `a:12:1` the file may be `a:12`.
    name = query[: max(query.rfind(":"), 0)]
    if lines := _LINES.search(query, len(name) if name in finder.labels else 0):
        return _lines(finder, _texts_of(finder, query[: lines.start()], path), lines)
    file, colon, name = query.partition(":")
    if colon and finder.files(file):
        return _definitions(finder, name.removeprefix(":"), finder.files(file))
    if not colon and finder.files(query):
        return _whole(finder, _texts_of(finder, query, path))
    if "/" in file:
        folder = finder.under(file)
        if not colon:
            raise BadLookup(f"{query} is not one file. Use digest to see what it holds.")
        return _definitions(finder, name.removeprefix(":"), folder)
    return _definitions(finder, query, finder.under(path) if path else None)


def _texts_of(finder: Finder, path: str, within: str = "") -> list[int]:
    if not (documents := finder.files(path)):
        raise finder.not_found(path)
    if within and len(documents) > 1:
        documents = sorted(set(documents).intersection(finder.under(within))) or documents
    if len(names := list(dict.fromkeys(finder.labels[number] for number in documents))) > 1:
        raise BadLookup(f"{path} may be {listed(names)}. Give the whole path.")
    if not (with_text := list(filter(finder.text_of, documents))):
        raise BadLookup(f"{finder.labels[documents[0]]} has no text.")
    return with_text


def _whole(finder: Finder, documents: Sequence[int]) -> list[Excerpt]:
    return [Excerpt(finder.lines(document, 1, _ALL)) for document in documents]


def _lines(finder: Finder, documents: Sequence[int], lines: re.Match[str]) -> list[Excerpt]:
    first = max(int(lines[1]), 1)
    # In `a.py:10:5`, as a compiler writes it, 5 is a column.
    last = first if (lines[2] or ":").strip() == ":" and int(lines[3] or 0) < first else int(lines[3] or _ALL)
    if last < first:
        raise BadLookup(f"The range ends at line {last}, before it begins at {first}.")
    found, there = list[Excerpt](), []
    files = [one for one in documents if not change_of(finder.corpus.documents[one])]
    for whole in _whole(finder, () if files else documents):
        document, count = whole.passage.document, whole.passage.last_line
        there.append(f"{finder.true_line(document, 1)} to {finder.true_line(document, count)}, as far as they changed")
        if inside := [line for line in range(1, count + 1) if first <= finder.true_line(document, line) <= last]:
            found.append(finder.excerpt(finder.lines(document, inside[0], inside[-1])))
    for whole in _whole(finder, files):
        document, count = whole.passage.document, whole.passage.last_line
        above = finder.true_line(document, 0)
        there.append(f"{above + 1} to {above + count}")
        if last > above and first <= above + count:
            found.append(finder.excerpt(finder.lines(document, first - above, last - above)))
    if not found:
        raise BadLookup(f"{finder.labels[documents[0]]} has lines {listed(there)}.")
    return found


def _definitions(finder: Finder, written: str, documents: Sequence[int] | None) -> list[Excerpt]:
    match = _NAME.fullmatch(written.strip())
    name = match[1] if match else written
    found = [one for one in finder.search.definitions(name) if documents is None or one.passage.document in documents]
    if found:
        return [Excerpt(one.passage, one.name) for one in found]
    where = "" if documents is None else f" in {listed([finder.labels[one] for one in documents], 1)}"
    last = re.split(r"\.|::|#", name)[-1]
    others = [f"{finder.labels[one.passage.document]}::{one.name}" for one in finder.search.definitions(last)]
    advice = f"There is {listed(others)}." if others else "Try grep or search, or digest for a folder."
    raise BadLookup(f"The input has no file or definition {name[:200]}{where}. {advice}")


def beginning(finder: Finder, excerpt: Excerpt, tokens: int) -> Excerpt | None:
    """As much as fits, in whole lines unless the first is too long."""
    passage = excerpt.passage
    text = finder.read(replace(passage, end=min(passage.end, passage.start + 20 * tokens)))

    def first(size: int) -> Excerpt:
        end = break_before(text, 0, size, len(text))
        last_line = passage.line + text.count(b"\n", 0, max(end - 1, 0))
        part = replace(passage, end=passage.start + end, last_line=last_line)
        # The definition that named the whole may lie in what was cut off.
        return finder.excerpt(part, excerpt.hits) if excerpt.within else replace(excerpt, passage=part)

    low, high = 0, len(text) - 1
    while high - low > max(low // 100, 1):
        middle = (low + high) // 2
        low, high = (middle, high) if finder.cost(first(middle)) <= tokens else (low, middle)
    return part if (part := first(low)).passage.size else None
