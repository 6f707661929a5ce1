"""What a follow-up takes from the earlier questions of its session, and how their input has changed since."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gembridge.analysis.earlier import Earlier, Turn
from gembridge.analysis.ending import first_named
from gembridge.corpus import manifest
from gembridge.corpus.documents import Corpus, change_of, content_of
from gembridge.corpus.texts import Texts
from gembridge.errors import UsageError
from gembridge.intake.sending import Subject
from gembridge.sources.locate.exclude import Exclude
from gembridge.sources.locate.resolve import Source
from gembridge.store.questions import Digests


@dataclass(frozen=True, kw_only=True)
class Piped:
    """Documents that came from no file, and so cannot be read again: a pipe, a download, an upload."""

    manifest: str
    labels: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Session:
    earlier: Earlier
    # The earlier questions' sources that still exist.
    sources: Sequence[Source] = ()
    piped: Piped | None = None
    # Whether those are part of this question's input. Otherwise only the answers about them go along.
    is_input: bool = True
    # For each turn, the texts that it had.
    seen: Sequence[Digests] = ()
    # The earlier citations' labels mean the same files now.
    has_same_labels: bool = True
    # All by which a `private` pattern may match the earlier questions' input.
    names: Sequence[str] = ()
    # It is private, and the person began some of it, so no agent has seen those answers.
    has_private_answers: bool = False

    @property
    def subjects(self) -> list[Subject]:
        """What needs consent, and is not among the sources that are read."""
        name = self.earlier.session_id
        unread = () if self.is_input or not self.earlier.turns else self.sources
        subjects = [Subject(f"earlier answers about {source.shown}", source.place) for source in unread]
        subjects += [Subject(f"the private answers of session {name}")] * self.has_private_answers
        return subjects + [Subject(f"{label} of session {name}") for label in (self.piped.labels if self.piped else ())]

    def with_piped(self, texts: Texts, corpus: Corpus, exclude: Exclude) -> Corpus:
        """New input takes the place of earlier input with its label. It blocks."""
        if not (self.piped and self.is_input):
            return corpus
        kept = manifest.load(texts, self.piped.manifest).documents if texts.touch(self.piped.manifest) else ()
        # A file does not take the place of its diff.
        taken = {(document.label, not change_of(document)) for document in corpus.documents}
        wanted = (one for one in kept if one.label == "stdin" or not exclude.drops_path(one.label))
        others = Corpus(tuple(one for one in wanted if (one.label, not change_of(one)) not in taken), ())
        if kept and all(map(texts.touch, others.sizes)):
            return others.followed_by(corpus)
        if not corpus.documents:
            message = f"The input of the earlier question ({first_named(self.piped.labels)}) is no longer kept."
            raise UsageError("missing_input", message, "Give it again, beside the follow-up.")
        return corpus

    def as_of(self, corpus: Corpus) -> Earlier:
        """The earlier turns, with what has changed between their input and `corpus`."""
        if not (self.is_input and self.earlier.turns):
            return self.earlier
        places = [str(source.place) for source in self.sources]
        folders = tuple(os.path.join(place, "") for place in places)
        known = (one for one in corpus.documents if one.origin in places or one.origin.startswith(folders))
        changed = dict.fromkeys(
            one.label for one in known if not any(content_of(one).digest in seen for seen in self.seen)
        )
        cited = [quote.path for turn in self.earlier.turns for quote in turn.quotes if self.has_same_labels]
        labels = set(corpus.labels)
        gone = dict.fromkeys(
            path for path in (*cited, *(self.piped.labels if self.piped else ())) if path not in labels
        )
        warnings = (
            *([f"Changed or new since the last answer: {first_named(list(changed))}."] if changed else ()),
            *([f"No longer in the input: {first_named(list(gone))}."] if gone else ()),
        )

        def marked(turn: Turn, seen: Digests) -> Turn:
            stale = {one.label for one in corpus.documents if content_of(one).digest not in seen}
            # A file may have left the input because it must no longer be sent.
            quotes = (replace(quote, is_stale=quote.path in stale) for quote in turn.quotes if quote.path not in gone)
            return replace(turn, quotes=tuple(quotes))

        turns = tuple(map(marked, self.earlier.turns, self.seen))
        return replace(self.earlier, turns=turns, warnings=self.earlier.warnings + warnings)
