"""What a call would send, as consent is judged by it."""

import math
import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self, cast

from gembridge.analysis.media import media_tokens
from gembridge.corpus.documents import Corpus
from gembridge.corpus.texts import Stored
from gembridge.models.destination import Destination
from gembridge.models.registry import default_profile
from gembridge.settings import Settings
from gembridge.sources.documents import Document, MediaDocument, TextDocument
from gembridge.sources.locate.resolve import Source
from gembridge.sources.printable import printable


@dataclass(frozen=True)
class Subject:
    """What needs consent besides sources: an upload, a command's output about a path, or an agent's work there."""

    name: str
    place: Path | None = None
    # Declined files inside `place` are withheld one by one, so they do not block the whole.
    withholds: bool = False
    # For a diff, the tokens of each changed file, by path. No folder's consent covers them, but a no to one holds.
    changed: Mapping[str, int] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def folder(cls, place: Path) -> Self:
        """A folder that the Gemini CLI reads by itself. Consent to it is the same as for an analysis of it."""
        return cls(printable(place), place, withholds=True)

    @property
    def is_folder(self) -> bool:
        return self.place is not None and self.name == printable(self.place)


@dataclass(frozen=True)
class FilesRead:
    """The files on this machine that were really read. A file that appears later is not among them."""

    # By path.
    tokens: dict[str, int] = field(default_factory=dict)
    # The paths that are images, audio or video.
    media: set[str] = field(default_factory=set)
    # The tokens of each file's diff, by path.
    changed: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, corpus: Corpus) -> Self:
        files = cls()
        for document in corpus.documents:
            files.add(document)
        return files

    def add(self, document: Document[Stored] | MediaDocument) -> None:
        if isinstance(document, TextDocument) and document.change:
            self.changed.update(dict.fromkeys(document.change.paths, math.ceil(document.text.tally.text_tokens)))
        path = document.origin
        if not os.path.isabs(path):
            return
        if isinstance(document, TextDocument):
            tokens = math.ceil(document.text.tally.text_tokens)
        else:
            tokens = media_tokens(cast(MediaDocument[Sized], document), default_profile().media)
            if not document.pages:
                self.media.add(path)
        self.tokens[path] = self.tokens.get(path, 0) + tokens


@dataclass(frozen=True)
class Sending:
    sources: Sequence[Source] = ()
    subjects: Sequence[Subject] = ()
    files: FilesRead = field(default_factory=FilesRead)
    # Where it would go, if not to the Gemini API. Consent for one place does not cover another.
    to: str = ""


def place_of(settings: Settings, destination: Destination | None) -> str:
    """For `Sending.to`."""
    return destination.address if destination else settings.vertex
