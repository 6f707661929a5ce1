"""Mark what a `private` pattern matches, and keep it or its name out of what others see."""

import base64
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gembridge.corpus.documents import Corpus, Item, change_of
from gembridge.corpus.texts import Stored
from gembridge.sources.documents import LEFT_OUT_AS_PRIVATE, Document, Skipped
from gembridge.sources.formats.diff_names import places_of
from gembridge.sources.inputs import Input
from gembridge.sources.read import ReadPolicy

_UNNAMED = "(private)"


def marked(item: Input, gave: Sequence[Item], policy: ReadPolicy) -> Iterator[Item]:
    """What an input gave. The mark is set on each reading and never recorded, since the patterns may change."""
    patterns = policy.private_patterns
    for one in gave:
        if isinstance(one, Skipped):
            is_private = patterns and patterns.match(
                item.origin, *item.aliases, one.path, *places_of([one.path], policy.cwd)
            )
            yield replace(one, private=True) if is_private else one
            continue
        if item.aliases or one.names:
            one = replace(
                one, names=tuple(dict.fromkeys([*item.aliases, *one.names, *places_of(one.names, policy.cwd)]))
            )
        yield replace(one, private=True) if patterns and patterns.match(*names_of(one)) else one


def names_of(document: Document[Stored]) -> tuple[str, ...]:
    """All by which a pattern may match it."""
    change = change_of(document)
    label = () if document.origin.endswith(f"/{document.label}") else (document.label,)
    origin = (document.origin,) if os.path.isabs(document.origin) or "://" in document.origin else ()
    return (*origin, *label, *document.names, *((*change.names, *change.paths) if change else ()))


def names_in(corpus: Corpus) -> Iterator[str]:
    return (name for document in corpus.documents for name in names_of(document))


def packed(names: Iterable[str]) -> str:
    """For a job or a session to keep, so that a pattern which is added later holds for it too."""
    joined = "\0".join(sorted(set(names))).encode(errors="replace")
    return base64.b64encode(zlib.compress(joined, 1)).decode() if joined else ""


def unpacked(names: str) -> list[str]:
    return zlib.decompress(base64.b64decode(names)).decode().split("\0") if names else []


def without_private(corpus: Corpus) -> Corpus:
    """Each private file is then a skip with no name."""
    # What lies between the files of a patch, such as a commit's message, may tell of them.
    patches = {one.origin for one in corpus.documents if one.private and change_of(one)}
    kept, labels = [], set()
    for one in corpus.documents:
        if one.private:
            labels.add(one.label)
        elif change_of(one) or one.origin not in patches:
            kept.append(one)
    left_out = [Skipped("", LEFT_OUT_AS_PRIVATE, private=True, count=len(labels))] if labels else []
    return Corpus(tuple(kept), unnamed([*corpus.skipped, *left_out]))


def unnamed(skips: Iterable[Skipped]) -> tuple[Skipped, ...]:
    """The private ones lose their names, and become one entry for each reason."""
    others, counts = [], dict[Skipped, int]()
    for skip in skips:
        if skip.private:
            # The reason for ignored files gives examples of them.
            like = replace(skip, path=_UNNAMED, count=1, reason=skip.reason.partition(" (")[0])
            counts[like] = counts.get(like, 0) + skip.count
        else:
            others.append(skip)
    return (*others, *(replace(like, count=count) for like, count in counts.items()))
