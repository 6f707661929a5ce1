"""A corpus: the documents of one input, each a label and the digest of its content."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from gembridge.corpus.texts import Stored
from gembridge.errors import UsageError
from gembridge.sources.documents import (
    Content,
    Document,
    EncodingDoubt,
    FileChange,
    MediaDocument,
    Skipped,
    TextDocument,
    condensed,
)

Item: TypeAlias = Document[Stored] | Skipped


@dataclass(frozen=True)
class Corpus:
    # In the order named. The parts of a split PDF share a label.
    documents: tuple[Document[Stored], ...]
    skipped: tuple[Skipped, ...]

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(document.label for document in self.documents))

    @property
    def has_private(self) -> bool:
        return any(document.private for document in self.documents)

    @property
    def redactions(self) -> int:
        return sum(document.redactions for document in self.documents if isinstance(document, TextDocument))

    @cached_property
    def content_digest(self) -> str:
        """Tells it from any other, wherever its files lie."""
        named = [(document.label, content_of(document).digest, first_line_of(document)) for document in self.documents]
        return hashlib.sha256(ascii(named).encode()).hexdigest()

    @property
    def skips_to_show(self) -> tuple[Skipped, ...]:
        """Those that matter first."""
        return tuple(sorted(condensed(self.skipped), key=lambda skip: not (skip.withheld or skip.lost)))

    @property
    def partly_read(self) -> int:
        return len({document.label for document in self.documents if document.partly_read})

    @property
    def guessed_encoding(self) -> tuple[str, ...]:
        return tuple(label for label, doubt in self.doubts.items() if doubt.guessed)

    @property
    def undecodable(self) -> tuple[str, ...]:
        return tuple(label for label, doubt in self.doubts.items() if doubt.undecoded)

    @property
    def doubts(self) -> dict[str, EncodingDoubt]:
        """By label."""
        return {one.label: one.doubt for one in self.documents if isinstance(one, TextDocument) and one.doubt}

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings = [warning for document in self.documents for warning in document.warnings]
        return tuple(dict.fromkeys(warnings + [f"{label}: {doubt.warning}." for label, doubt in self.doubts.items()]))

    @property
    def sizes(self) -> dict[str, int]:
        """Of all that it points to, by digest."""
        return {stored.digest: stored.size for stored in stored_in(self.documents)}

    def require_documents(self) -> None:
        if self.documents:
            return
        reasons = "; ".join(f"{skip.path}: {skip.reason}" for skip in self.skipped[:5])
        raise UsageError(
            "nothing_readable",
            "There is nothing to read in that input" + (f" ({reasons})." if reasons else "."),
            "Name a file or folder that holds text or documents. Ignored files and media are read only when named.",
            skipped=[{"path": skip.path, "reason": skip.reason} for skip in self.skipped[:20]],
        )

    def followed_by(self, other: "Corpus") -> "Corpus":
        return Corpus(self.documents + other.documents, self.skipped + other.skipped)


def first_line_of(document: Document[Stored]) -> int:
    return document.first_line if isinstance(document, TextDocument) else 1


def change_of(document: Document[Stored]) -> FileChange | None:
    return document.change if isinstance(document, TextDocument) else None


def content_of(document: Document[Stored]) -> Stored:
    """What is sent of it."""
    return document.data if isinstance(document, MediaDocument) else document.text


def stored_in(items: Iterable[Item]) -> Iterator[Stored]:
    for item in items:
        if isinstance(item, MediaDocument):
            yield item.data
        if not isinstance(item, Skipped) and item.text is not None:
            yield item.text


def relabelled(item: Document[Content] | Skipped, old: str, new: str) -> Document[Content] | Skipped:
    """What an input gave, for that input under another label. An archive's members keep their own names."""

    def swapped(text: str) -> str:
        return new + text.removeprefix(old) if text.startswith(old) else text

    if isinstance(item, TextDocument) and item.change:
        return item
    if isinstance(item, Skipped):
        return replace(item, path=swapped(item.path))
    return replace(item, label=swapped(item.label), warnings=tuple(map(swapped, item.warnings)))
