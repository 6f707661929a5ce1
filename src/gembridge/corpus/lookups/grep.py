"""Count the lines that match a regular expression, and show the first. RE2 takes linear time, whatever the pattern."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from gembridge.corpus.lookups.finder import BadLookup, Finder, Gathered, tokens_in
from gembridge.corpus.lookups.scans import unsearched
from gembridge.corpus.lookups.values import Excerpt, LookupResult
from gembridge.corpus.passages import Passage
from gembridge.corpus.search.roles import Role
from gembridge.progress import counted, listed
from gembridge.screening.spans import character_start

_CONTEXT_LINES = 2
# So few hits are shown as whole definitions.
_FEW_HITS = 5
_MOST_HITS_KEPT = 2000
# Of a longer line, only this much around the match is shown.
_LONGEST_LINE_BYTES = 600
_MOST_SECONDS = 120
# A line of over a megabyte lies in several blocks. A match up to this long is found across them.
_OVERLAP_BYTES = 1 << 16
_ESCAPE = re.compile(r"\\(.)")


def grep(finder: Finder, pattern: str, documents: Sequence[int], max_tokens: int) -> LookupResult:
    compiled, deadline = _compiled(pattern), time.monotonic() + _MOST_SECONDS
    roles = {number: finder.search.role(number) for number in documents if finder.text_of(number)}
    waiting = sorted(roles, key=lambda number: (roles[number].ranks_last, roles[number] is not Role.SOURCE))
    hits, counts, stopped = list[Passage](), Counter[str](), ""
    for done, document in enumerate(waiting):
        for block_hits in _hits_by_block(finder, compiled, document):
            finder.workers.check_cancelled()
            counts[finder.labels[document]] += len(block_hits)
            hits += block_hits[: _MOST_HITS_KEPT - len(hits)]
            if time.monotonic() > deadline:
                stopped = f" It was stopped after {_MOST_SECONDS} s, with {len(waiting) - done:,} files not finished."
                break
        if stopped:
            break
    counts = +counts
    gaps = stopped + unsearched(finder, documents)
    searched = f"{counted(len({finder.labels[one] for one in waiting}), 'file')} searched.{gaps}"
    if not hits:
        return LookupResult(f"No line matches; {searched}{_pitfalls(pattern)}", is_partial=bool(gaps))
    summary = f"{counted(counts.total(), 'line')} in {counted(len(counts), 'file')}; {searched}"
    for_the_rest = min(max_tokens // 5, 300) + 30
    gathered = Gathered(finder, max_tokens - tokens_in(summary) - for_the_rest)
    for hit in hits:
        if not any(
            map(gathered.add, _ways_to_show(finder, hit, max_tokens // len(hits) if len(hits) <= _FEW_HITS else 0))
        ):
            break
        counts[finder.labels[hit.document]] -= 1
    if counts := +counts:
        rest = [f"{label} ({count:,})" for label, count in counts.most_common()]
        most = max((n for n in range(1, 21) if tokens_in(listed(rest, n)) <= for_the_rest - 30), default=0)
        where = f": {listed(rest, most)}" if most else ""
        summary += f" Left out are {counted(counts.total(), 'line')}{where}. Narrow the pattern or the path."
    return LookupResult(summary, gathered.excerpts, is_partial=bool(counts or gaps))


def _pitfalls(pattern: str) -> str:
    """Why a pattern may have found nothing though the text is there."""
    escapes = set(_ESCAPE.findall(pattern))
    if "n" in escapes or "\n" in pattern:
        return " A match cannot span lines."
    if escapes & {"w", "b"} and not pattern.isascii():
        return r" \w and \b know only ASCII letters: use \pL."
    return ""


def _compiled(pattern: str) -> Any:
    import re2

    if not pattern:
        raise BadLookup("A grep needs a regular expression as its query.")
    options = re2.Options()
    options.never_nl, options.never_capture, options.log_errors = True, True, False
    try:
        return re2.compile(b"(?m)" + pattern.encode(errors="replace"), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        advice = r"Write \( for a bracket itself. There are no lookarounds or backreferences."
        raise BadLookup(f"The regular expression is not valid: {reason[:200]}. {advice}") from None


def _hits_by_block(finder: Finder, compiled: Any, document: int) -> Iterator[list[Passage]]:
    """Each matching line, or the part of a long one around its first match."""
    text, offset, line, last_hit, carried = finder.text_of(document), 0, 1, 0, b""
    assert text
    for piece in finder.texts.pieces(text.digest):
        block = carried + piece
        is_cut = not block.endswith(b"\n") and offset + len(block) < text.size
        # Where a line is cut, a byte is left on the far side, so that `^`, `$` and `\b` do not match at the cut.
        position = int(len(carried) == _OVERLAP_BYTES)
        hits, stop, counted_to = [], len(block) - is_cut, 0
        while position < stop and (match := compiled.search(block, position, stop)):
            if (at := match.start()) == len(block) and block.endswith(b"\n"):
                break
            start, position = block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at) + 1 or len(block)
            line, counted_to, end = line + block.count(b"\n", counted_to, start), start, position
            if end - start > _LONGEST_LINE_BYTES:
                start = character_start(block, max(at - _LONGEST_LINE_BYTES // 3, start), 1)
                end = character_start(block, min(start + _LONGEST_LINE_BYTES, end))
            if line != last_hit:
                hits.append(Passage(document, offset + start, offset + end, line, last_hit := line))
        carried = block[max(block.rfind(b"\n") + 1, len(block) - _OVERLAP_BYTES) :]
        offset, line = offset + len(block) - len(carried), line + block.count(b"\n", counted_to)
        yield hits


def _ways_to_show(finder: Finder, hit: Passage, tokens_for_definition: int) -> Iterator[Excerpt]:
    """The fullest first."""
    definition = finder.around(hit)
    within, lines = definition.name if definition else "", (hit.line,)
    if definition and finder.fits(whole := Excerpt(definition.passage, within, lines), tokens_for_definition):
        yield whole
    context = finder.lines(hit.document, hit.line - _CONTEXT_LINES, hit.line + _CONTEXT_LINES)
    if context.size <= 2 * _LONGEST_LINE_BYTES:
        yield Excerpt(context, within, lines)
    yield Excerpt(hit, within, lines)
