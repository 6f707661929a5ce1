"""What a caller wants to have read."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from gembridge.corpus.documents import Corpus
from gembridge.errors import UsageError
from gembridge.intake.sending import FilesRead, Sending, Subject
from gembridge.intake.session import Session
from gembridge.sources.documents import MediaDocument
from gembridge.sources.locate.resolve import Source
from gembridge.sources.read import Stream, refuse_raw_document


@dataclass(frozen=True, kw_only=True)
class Inputs:
    sources: Sequence[Source] = ()
    streams: Sequence[Stream] = ()
    # How many of the sources were named before the streams, if not all.
    streams_at: int | None = None
    # Text that the caller wrote out, and so has already chosen to send.
    body: str | None = None
    upload_ids: Sequence[str] = ()
    # What else needs consent, by a name that is safe to show.
    subjects: Sequence[str] = ()
    # The URLs among the sources that have been downloaded already, by name.
    fetched: Mapping[str, Stream] = field(default_factory=dict)
    session: Session | None = None
    # Set if a stream holds a change from git: the name by which it needs consent.
    change: str | None = None
    # Files on disk that are not as the change's end has them. Its stream gives them in their place.
    superseded: frozenset[str] = frozenset()

    @property
    def is_empty(self) -> bool:
        return not (self.sources or self.streams or self.body or self.upload_ids)

    @property
    def all_subjects(self) -> list[Subject]:
        names = filter(None, [self.change, *self.subjects])
        return [*map(Subject, names), *(self.session.subjects if self.session else ())]

    @property
    def urls(self) -> list[Source]:
        return [source for source in self.sources if source.kind == "url"]

    @property
    def without_urls(self) -> Self:
        return replace(self, sources=[source for source in self.sources if source.kind != "url"])

    @property
    def has_local_files(self) -> bool:
        return bool(self.without_urls.sources or self.streams)

    def named_pdfs(self, corpus: Corpus) -> list[str]:
        """The labels of the PDFs that were named or matched, and not just found in a folder."""
        files = {source.shown for source in self.sources if source.kind == "file"}
        folders = tuple(os.path.join(source.shown, "") for source in self.sources if source.kind == "folder")
        pdfs = (one for one in corpus.documents if isinstance(one, MediaDocument) and one.pages)
        return [pdf.label for pdf in pdfs if pdf.origin in files or not pdf.origin.startswith(folders)]

    def as_sending(self, files: FilesRead, to: str = "") -> Sending:
        subjects = [subject for subject in self.all_subjects if subject.name != self.change]
        # A follow-up has the diff that its first question read.
        diff = (
            [Subject(self.change or "an earlier diff", changed=files.changed)] if self.change or files.changed else []
        )
        return Sending(self.sources, [*diff, *subjects], files, to)

    def check(self) -> None:
        if self.is_empty and not (self.session and self.session.piped):
            fix = "Give analyze_files `paths` or `upload_ids`; analyze_file takes `path` or `upload_id` instead."
            raise UsageError("missing_input", "No input was named.", fix)
        if self.body:
            refuse_raw_document("body", self.body)
