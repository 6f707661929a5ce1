"""A piped diff or a patch file becomes a document for each file in it, as a change from git does."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PureWindowsPath

from gembridge.screening import scrub
from gembridge.screening.credentials import is_credential_path
from gembridge.screening.spans import MASK
from gembridge.screening.terminal import as_shown
from gembridge.screening.windows import Window, screen
from gembridge.sources.documents import FileChange, Skipped, TextDocument
from gembridge.sources.formats.diffs import NotUnified, sections_of
from gembridge.sources.formats.text import Extracted
from gembridge.sources.labels import LONGEST_LABEL
from gembridge.sources.printable import printable
from gembridge.sources.screened import TextScreener


def read_patch(source: Extracted, reader: TextScreener) -> Iterator[TextDocument | Skipped]:
    """What lies between the files, such as a commit's message, keeps the patch's own label and line numbers."""
    text, screener = as_shown(source.text), reader.screener
    lines = text.removesuffix(b"\n").split(b"\n")
    try:
        sections = list(sections_of(lines))
    except NotUnified:
        sections = []
    if not sections:
        yield from reader.whole(source)
        return
    # All of it together, since masking a secret may take the marks by which the lines were told apart.
    masked, done = screen(screener, reader.label, Window(text), b"").text.removesuffix(b"\n").split(b"\n"), 0
    credentials = {one: name for one in sections for name in one.names if screener.enabled and is_credential_path(name)}
    yield from reader.withheld(credentials.values())

    def document(start: int, end: int, label: str) -> TextDocument:
        own = b"\n".join(masked[start:end]) + b"\n"
        redactions = max(own.count(MASK) - sum(line.count(MASK) for line in lines[start:end]), 0)
        return replace(replace(reader, label=label).document(replace(source, text=own), redactions), header=b"")

    def between(start: int, end: int) -> Iterator[TextDocument]:
        if any(line.strip() for line in masked[start:end]):
            yield replace(document(start, end, reader.label), first_line=start + 1, landmarks=())

    for section in sections:
        yield from between(done, section.lines.start)
        done = section.lines.stop
        names = tuple(scrub(_label(name), screener.known) for name in section.names)
        if section not in credentials:
            own = document(section.lines.start, done, names[0])
            yield replace(own, landmarks=section.landmarks, change=FileChange(names))
    yield from between(done, len(lines))


def _label(name: str) -> str:
    """A label is never an absolute path."""
    path = PureWindowsPath(name)
    label = path.name if path.anchor or ".." in path.parts else posixpath.normpath(name)
    return printable(label)[-LONGEST_LABEL:].lstrip("/") or "file"
