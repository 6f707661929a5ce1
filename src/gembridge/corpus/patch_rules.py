"""A patch does not say whose files it changes, so the rules hold for them as if they were this project's. It blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from gembridge.corpus.documents import Item
from gembridge.corpus.texts import Stored, Texts
from gembridge.screening.diffs import sections
from gembridge.sources.documents import Skipped, TextDocument
from gembridge.sources.formats.diff_names import names_in_diffs, places_of
from gembridge.sources.formats.diffs import PREFIX
from gembridge.sources.locate.exclude import summary_of
from gembridge.sources.locate.exclusions import EXCLUDED, Exclusions
from gembridge.sources.printable import printable
from gembridge.sources.read import ReadPolicy


class PatchRules:
    def __init__(self, policy: ReadPolicy, texts: Texts) -> None:
        self._policy = policy
        self._texts = texts

    @cached_property
    def _exclusions(self) -> Exclusions:
        return Exclusions()

    def applied(self, gave: Sequence[Item], *, is_walked: bool) -> Iterator[Item]:
        """In a folder, a patch is one more file of the project."""
        for one in gave:
            if not isinstance(one, TextDocument):
                yield one
            elif one.change and not one.change.paths and any(map(self._is_listed, one.change.names)):
                yield Skipped(one.label, EXCLUDED, private=one.private)
            elif one.names and not (one.change or is_walked):
                yield from self._without_hunks(one)
            else:
                yield one

    def _is_listed(self, name: str) -> bool:
        return any(self._exclusions.lists(Path(place)) for place in places_of([name], self._policy.cwd))

    def _without_hunks(self, document: TextDocument[Stored]) -> Iterator[Item]:
        """For a text whose diffs could not be split by file, as a word diff's cannot. Lines keep their numbers."""
        is_listed, is_excluded = cache(self._is_listed), cache(self._policy.exclude.drops_path)
        if not any(is_listed(name) or is_excluded(name) for name in _relative(document.names)):
            yield document
            return
        text, kept, done = self._texts.read(document.text.digest), list[bytes](), 0
        listed, excluded = dict[str, None](), dict[str, None]()
        for section in sections(text):
            names = _relative([*names_in_diffs(text[slice(*section.header)]), section.name])
            if name := next(filter(is_listed, names), None):
                listed[printable(name)] = None
            elif names and is_excluded(names[0]):
                excluded[printable(names[0])] = None
            else:
                continue
            start, end = section.span
            kept += [text[done:start], b"\n" * text.count(b"\n", start, end)]
            done = end
        yield replace(document, text=self._texts.put(b"".join([*kept, text[done:]]))) if kept else document
        yield from (Skipped(f"{document.label}: {name}", EXCLUDED, private=document.private) for name in listed)
        yield from summary_of([f"{document.label}: {name}" for name in excluded], private=document.private)


def _relative(names: Sequence[str]) -> list[str]:
    return [PREFIX.sub("", name) for name in names if name and not name.startswith("/")]
