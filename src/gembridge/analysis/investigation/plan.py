"""What an investigation is asked, and of which corpus. The passages are picked when it runs."""

from collections.abc import Collection
from dataclasses import dataclass, field

from gembridge.analysis.options import Options, digest_of
from gembridge.corpus.documents import Corpus
from gembridge.routing.budget import Budget
from gembridge.sources.documents import MediaDocument


@dataclass(frozen=True, kw_only=True)
class Inquiry:
    task: str
    options: Options = field(default_factory=Options)
    max_requests: int
    # For each request.
    max_tokens: int

    @property
    def search_words(self) -> str:
        """A follow-up such as "Why?" has none of its own."""
        turns = self.options.earlier.turns if self.options.earlier else ()
        return "\n".join([self.task, *(turn.task for turn in reversed(turns))])

    def is_todays_last(self, budget: Budget) -> bool:
        """Asking for lookups with the day's last request would waste it."""
        return not self.options.routing.wait_for_reset and budget.left_today <= 1


@dataclass(frozen=True, kw_only=True)
class Investigation:
    """All that a job needs, here or on another machine."""

    inquiry: Inquiry
    # The digest of the corpus's list of documents, and of all that it points to.
    corpus: str
    # The labels of the media that should go along. A PDF that a folder holds is only searched.
    named_media: tuple[str, ...]
    # The secrets that were masked in the question.
    redactions: int
    fingerprint: str
    page_chars: int | None = None
    # Of its files, packed, for a `private` pattern that is added before it runs.
    names: str = ""


def fingerprint_of(inquiry: Inquiry, corpus: Corpus, named_media: Collection[str]) -> str:
    limits = (inquiry.max_requests, inquiry.max_tokens)
    return digest_of(inquiry.task, inquiry.options.asked, limits, corpus.content_digest, sorted(named_media))


def named_media_of(corpus: Corpus, is_named: Collection[str]) -> tuple[str, ...]:
    """A walk takes no media but PDFs, so any other was named. `is_named` has the labels of the PDFs that were."""
    media = (document for document in corpus.documents if isinstance(document, MediaDocument))
    return tuple(dict.fromkeys(one.label for one in media if not one.pages or one.label in is_named))
