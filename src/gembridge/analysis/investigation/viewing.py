"""Make each round's view, or take it from the cache, where it lies beside the replies."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

from anyio import from_thread, to_thread
from pydantic import TypeAdapter

from gembridge.analysis.investigation import prompts
from gembridge.analysis.investigation.picking import Picker
from gembridge.analysis.investigation.plan import Investigation
from gembridge.analysis.investigation.prompts import Prompter
from gembridge.analysis.investigation.room import Room, is_allowed, least_tokens, tally_of_media, tally_of_texts
from gembridge.analysis.investigation.tables import tables_digest
from gembridge.analysis.investigation.view import View
from gembridge.analysis.measuring import measure
from gembridge.analysis.media import MediaPart, store_media
from gembridge.analysis.options import digest_of
from gembridge.analysis.run import AnalysisRun
from gembridge.corpus.documents import Corpus
from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.lookups.values import Lookup, LookupResult
from gembridge.corpus.passages import Passage
from gembridge.corpus.texts import Stored
from gembridge.errors import UsageError
from gembridge.progress import Progress
from gembridge.sources.documents import Document, MediaDocument, TextDocument

_VIEW = TypeAdapter(View)
# How often slow work asks the store whether its job was cancelled.
_FENCE_SECONDS = 0.5
# A recording whose guessed size is this many requests is not sent to be measured.
_HOPELESS = 4
# A view that was underestimated, and whose floor is over this share of the limit, is made smaller, at most so often.
_FLOOR_SHARE, _MOST_REMAKES = 0.9, 4


class Viewer:
    def __init__(self, run: AnalysisRun, folder: CorpusFolder, plan: Investigation, corpus: Corpus) -> None:
        self.prompter = Prompter(plan.inquiry, corpus, run.texts)
        self._run = run
        self._folder = folder
        self._plan = plan
        self._corpus = corpus
        self._known: dict[Lookup, tuple[int, LookupResult]] = {}
        self._fenced_at = time.monotonic()

    async def view(self, limit: int, asked: Sequence[Lookup], quoted: Sequence[Passage]) -> View:
        async def make() -> str:
            media = [
                await self._measured(document, limit)
                for document in self._corpus.documents
                if isinstance(document, MediaDocument)
            ]
            view = await to_thread.run_sync(self._fitting, limit, media, asked, quoted)
            if not (view.media or any(map(_has_text, self._corpus.documents))):
                message = f"The input has no text to search, and none of its media fits a request of {limit:,} tokens."
                fix = "Name the files that matter, raise max_tokens, or use analyze_files or `gembridge ask`."
                raise UsageError("input_too_large", message, fix)
            return _VIEW.dump_json(view).decode()

        plan, inquiry = self._plan, self._plan.inquiry
        about = (inquiry.task, inquiry.options.shape, self._corpus.content_digest, plan.named_media)
        key = digest_of("view", prompts.VERSION, about, limit, ascii(asked), ascii(quoted))
        return _VIEW.validate_json(await self._run.cache.get_or_compute(key, make))

    async def _measured(self, document: MediaDocument[Stored], limit: int) -> MediaPart:
        part = store_media(attrgetter("digest"), document, self._run.profile.media, guess_limit=_HOPELESS * limit)
        return part if part.measured or part.media.tokens >= _HOPELESS * limit else await measure(self._run, part)

    def _fitting(
        self, limit: int, media: Sequence[MediaPart], asked: Sequence[Lookup], quoted: Sequence[Passage]
    ) -> View:
        view = self._make(allowed := limit, media, asked, quoted)
        for _ in range(_MOST_REMAKES):
            request = self.prompter.request(view, is_last=False)
            # The tokens of media are known, and need no margin.
            known = sum(part.tokens for part in request.media)
            floor, estimate = least_tokens(request), self._run.estimator.at_most(request.tally) - known
            if floor <= max(estimate, aim := _FLOOR_SHARE * (limit - known)):
                break
            allowed = known + int(_FLOOR_SHARE * min(estimate, allowed - known) * aim / floor)
            view = self._make(allowed, media, asked, quoted)
        return view

    def _make(self, limit: int, media: Sequence[MediaPart], asked: Sequence[Lookup], quoted: Sequence[Passage]) -> View:
        corpus, rules = self._corpus, self._run.profile.media
        room = partial(Room, limit, self._run.estimator, prompts.overhead(self._plan.inquiry))
        everything = tally_of_texts(corpus).plus(tally_of_media(media))
        whole = None
        if is_allowed(media, rules) and (left := room()).take(everything):
            texts = ((number, one.text) for number, one in enumerate(corpus.documents) if isinstance(one, TextDocument))
            passages = tuple(Passage(number, 0, text.size, 1, text.lines) for number, text in texts)
            whole = View(passages=passages, media=tuple(media), is_whole=True)
        finding = self._folder.finding(corpus, self._check_cancelled, self._report, indexed=bool(asked) or not whole)
        with self._folder.in_use(), finding as finder:
            if whole:
                whole = replace(whole, tables=tables_digest(self.prompter, finder, left))
                if not asked:
                    return whole
            picker = Picker(self.prompter, finder, rules, self._known)
            if whole and (view := picker.with_results(whole, left, asked)):
                return view
            named = [part for part in media if part.label in self._plan.named_media]
            return picker.view(room(), named, asked, quoted)

    def _report(self, progress: Progress) -> None:
        from_thread.run(self._run.timeline.report, progress)

    def _check_cancelled(self) -> None:
        from_thread.check_cancelled()
        if time.monotonic() - self._fenced_at >= _FENCE_SECONDS:
            self._run.store.run(self._run.job.fence, write=False)
            self._fenced_at = time.monotonic()


def _has_text(document: Document[Stored]) -> bool:
    if isinstance(document, TextDocument):
        return True
    return document.pages is not None and document.scanned_pages <= document.pages[1] - document.pages[0]
