"""The tokens of one request, and what of the input fits them without any picking."""

import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from gembridge.analysis.investigation import prompts
from gembridge.analysis.investigation.plan import Inquiry
from gembridge.analysis.media import MediaPart, store_media
from gembridge.analysis.prompts import file_tags
from gembridge.corpus.documents import Corpus
from gembridge.errors import UsageError
from gembridge.models.messages import Request
from gembridge.models.profile import MediaRules
from gembridge.models.tokens import Estimator, Tally
from gembridge.sources.documents import MediaDocument, TextDocument

_UNMEASURED = Estimator()
_LEAST_INPUT_TOKENS = 200
# Each of these is a token of its own: a digit, a word, a run of punctuation or of line ends, and an emoji.
_PIECE = re.compile(r"\d|[A-Za-z]+|[!-/:-@\[-`{-~]+|\n+|[\u2600-\u27bf\U0001f000-\U0001faff]")
# These spell no word, as in a DNA sequence, and so take a token for about every two letters.
_LONG_RUN = re.compile(r"[a-z]{24,}|[A-Z]{24,}")


@dataclass
class Room:
    limit: int
    estimator: Estimator
    used: Tally

    @property
    def left(self) -> int:
        return self.limit - self.tokens(self.used)

    def tokens(self, tally: Tally) -> int:
        # What was learned may only raise the estimate: it was measured on other text, and the limit is a promise.
        return max(_UNMEASURED.at_most(tally), self.estimator.at_most(tally))

    def take(self, tally: Tally, *, leaving: int = 0) -> bool:
        """False, and nothing is taken, unless that many tokens would still be left."""
        if fits := self.tokens(more := self.used.plus(tally)) <= self.limit - leaving:
            self.used = more
        return fits


def least_tokens(request: Request) -> int:
    """A floor for its text. The estimate counts classes of characters, and is too low for short words or long runs."""
    return sum(len(_PIECE.findall(text)) + len("".join(_LONG_RUN.findall(text))) // 2 for text in request.texts)


def tally_of_texts(corpus: Corpus) -> Tally:
    texts = [document for document in corpus.documents if isinstance(document, TextDocument)]
    tags = Tally.of("".join(file_tags(document.label) for document in texts))
    return Tally.total(document.text.tally for document in texts).plus(tags)


def tally_of_media(parts: Sequence[MediaPart]) -> Tally:
    tags = "".join(file_tags(part.label) + (part.piece.caption if part.piece else "") for part in parts)
    return Tally.of(tags).plus(Tally(media=sum(part.media.tokens for part in parts)))


def is_allowed(parts: Sequence[MediaPart], rules: MediaRules) -> bool:
    """Whether one request may hold them, whatever their tokens."""
    pages = sum(part.pages[1] - part.pages[0] + 1 for part in parts if part.pages)
    videos = sum(part.media.mime_type.startswith("video/") for part in parts)
    size = sum(part.media.size for part in parts)
    return pages <= rules.most_pdf_pages and videos <= rules.most_videos and rules.takes(size)


def by_file(parts: Sequence[MediaPart]) -> Iterator[list[MediaPart]]:
    """A picture's tiles, or a long PDF's parts, go together or not at all."""
    return (list(group) for _, group in groupby(parts, key=lambda part: part.label))


def require_room(inquiry: Inquiry, request_limit: int) -> None:
    needed = _UNMEASURED.at_most(prompts.overhead(inquiry)) + _LEAST_INPUT_TOKENS
    if inquiry.max_tokens < needed:
        message = f"The task and the instructions leave no room for input in {inquiry.max_tokens:,} tokens."
        raise UsageError("task_too_large", message, f"Raise max_tokens to at least {needed:,}, or shorten the task.")
    if request_limit < needed and inquiry.options.routing.destination:
        message = f"The task and the instructions leave no room for input in a request of {request_limit:,} tokens."
        raise UsageError("task_too_large", message, "Shorten the task, or give the model a larger context.")


def tokens_of(
    corpus: Corpus, inquiry: Inquiry, limit: int, estimator: Estimator, rules: MediaRules
) -> tuple[int, bool]:
    """The tokens of all of the input, and whether one request would hold it."""
    documents = (document for document in corpus.documents if isinstance(document, MediaDocument))
    media = [store_media(attrgetter("digest"), document, rules, guess_limit=sys.maxsize) for document in documents]
    tally = tally_of_texts(corpus).plus(tally_of_media(media))
    fits = Room(limit, estimator, prompts.overhead(inquiry)).take(tally) and is_allowed(media, rules)
    return estimator.expected(tally), fits
