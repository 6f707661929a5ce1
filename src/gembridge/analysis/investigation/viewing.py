"""Make each round's view, or take it from the cache, where it lies beside the replies."""

import time
from collections.abc import Sequence
from operator import attrgetter

from anyio import from_thread, to_thread
from pydantic import TypeAdapter

from gembridge.analysis.investigation import prompts
from gembridge.analysis.investigation.plan import Investigation
from gembridge.analysis.investigation.prompts import Prompter
from gembridge.analysis.investigation.view import View
from gembridge.analysis.investigation.view_making import ViewMaker
from gembridge.analysis.measuring import measure
from gembridge.analysis.media import MediaPart, store_media
from gembridge.analysis.options import digest_of
from gembridge.analysis.run import AnalysisRun
from gembridge.corpus.documents import Corpus
from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.lookups.values import Lookup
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


class Viewer:
    def __init__(self, run: AnalysisRun, folder: CorpusFolder, plan: Investigation, corpus: Corpus) -> None:
        self.prompter = Prompter(plan.inquiry, corpus, run.texts)
        self._run = run
        self._plan = plan
        self._corpus = corpus
        self._maker = ViewMaker(
            self.prompter,
            folder,
            plan.named_media,
            run.estimator,
            run.profile.media,
            self._check_cancelled,
            self._report,
        )
        self._fenced_at = time.monotonic()

    async def view(self, limit: int, asked: Sequence[Lookup], quoted: Sequence[Passage]) -> View:
        async def make() -> str:
            media = [
                await self._measured(document, limit)
                for document in self._corpus.documents
                if isinstance(document, MediaDocument)
            ]
            view = await to_thread.run_sync(self._maker.fitting, limit, media, asked, quoted)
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
