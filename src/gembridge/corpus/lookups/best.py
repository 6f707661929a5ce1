"""The passages that search ranks best, within a budget."""

from collections.abc import Sequence
from dataclasses import replace

from gembridge.corpus.lookups.finder import BadLookup, Finder, Gathered, tokens_in
from gembridge.corpus.lookups.read import beginning
from gembridge.corpus.lookups.scans import unsearched
from gembridge.corpus.lookups.values import Excerpt, LookupResult
from gembridge.corpus.passages import Passage
from gembridge.corpus.search.terms import words_of
from gembridge.progress import counted, listed

# The first few are shown as whole definitions, each if it takes no more than this share.
_FEW_HITS, _DEFINITION_SHARE = 3, 0.3
_MOST_MISFITS = 5
_SUMMARY_TOKENS = 60


def best(finder: Finder, words: str, documents: Sequence[int] | None, max_tokens: int) -> LookupResult:
    if not words.strip():
        raise BadLookup("A search needs words as its query.")
    large = [one for one in finder.search.unindexed if documents is None or one in documents]
    if not (logs := finder.logs(large)):
        return _indexed(finder, words, documents, max_tokens, large)
    from gembridge.corpus.lookups.folded import matching

    if len(logs) == len(finder.labels if documents is None else documents):
        return matching(finder, logs, words, max_tokens)
    rest = _indexed(finder, words, documents, max_tokens // 2, [one for one in large if one not in logs])
    return rest.followed_by(matching(finder, logs, words, max_tokens // 2))


def _indexed(
    finder: Finder, words: str, documents: Sequence[int] | None, max_tokens: int, large: Sequence[int]
) -> LookupResult:
    unindexed = [finder.labels[one] for one in large]
    gap = f" Too large to index, so use grep: {listed(unindexed, 2)}." if unindexed else ""
    gap += unsearched(finder, documents)
    gathered, misfits, first_misfit = Gathered(finder, max_tokens - _SUMMARY_TOKENS - tokens_in(gap)), 0, ""
    for rank, passage in enumerate(finder.search.ranked(words, documents and set(documents))):
        definition = finder.around(passage) if rank < _FEW_HITS else None
        whole = definition and Excerpt(definition.passage, definition.name)
        if whole and finder.fits(whole, int(_DEFINITION_SHARE * max_tokens)) and gathered.add(whole):
            continue
        if not gathered.add(finder.excerpt(passage)):
            first_misfit = first_misfit or finder.place(passage)
            # Part of the best is worth more than all of a weaker one.
            if not gathered.excerpts and (
                part := beginning(finder, _from_best_line(finder, passage, words), gathered.left)
            ):
                gathered.add(part)
            if (misfits := misfits + 1) == _MOST_MISFITS:
                break
    if not (gathered.excerpts or misfits):
        return LookupResult(
            f"No passage matches; the commonest words are not indexed. Try others, or grep.{gap}", is_partial=bool(gap)
        )
    files = len({excerpt.passage.document for excerpt in gathered.excerpts})
    rest = f" More was left out, the best of it at {first_misfit}." if misfits else ""
    summary = f"The best {counted(len(gathered.excerpts), 'passage')}, in {counted(files, 'file')}.{rest}{gap}"
    return LookupResult(summary, gathered.excerpts, is_partial=bool(rest or gap))


def _from_best_line(finder: Finder, passage: Passage, words: str) -> Excerpt:
    """The passage, from the first line that has most of the words."""
    wanted, lines = set(words_of(words, is_query=True)), finder.read(passage).split(b"\n")
    shared = [len(wanted.intersection(words_of(line.decode(errors="ignore")))) for line in lines]
    above = shared.index(max(shared))
    start = passage.start + sum(map(len, lines[:above])) + above
    return finder.excerpt(replace(passage, start=start, line=passage.line + above))
