"""Make the view of one round: all of the input if it fits, and otherwise what is picked. It blocks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from gembridge.analysis.investigation import prompts
from gembridge.analysis.investigation.picking import Picker
from gembridge.analysis.investigation.prompts import Prompter
from gembridge.analysis.investigation.room import Room, is_allowed, least_tokens, tally_of_media, tally_of_texts
from gembridge.analysis.investigation.tables import tables_digest
from gembridge.analysis.investigation.view import View
from gembridge.analysis.media import MediaPart
from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.lookups.values import Lookup, LookupResult
from gembridge.corpus.passages import Passage
from gembridge.models.profile import MediaRules
from gembridge.models.tokens import Estimator
from gembridge.progress import Progress
from gembridge.sources.documents import TextDocument

# A view that was underestimated, and whose floor is over this share of the limit, is made smaller, at most so often.
_FLOOR_SHARE, _MOST_REMAKES = 0.9, 4


@dataclass(frozen=True)
class ViewMaker:
    prompter: Prompter
    folder: CorpusFolder
    named_media: Sequence[str]
    estimator: Estimator
    rules: MediaRules
    check_cancelled: Callable[[], None]
    report: Callable[[Progress], None]
    _known: dict[Lookup, tuple[int, LookupResult]] = field(default_factory=dict)

    def fitting(
        self, limit: int, media: Sequence[MediaPart], asked: Sequence[Lookup], quoted: Sequence[Passage]
    ) -> View:
        view = self._make(allowed := limit, media, asked, quoted)
        for _ in range(_MOST_REMAKES):
            request = self.prompter.request(view, is_last=False)
            # The tokens of media are known, and need no margin.
            known = sum(part.tokens for part in request.media)
            floor, estimate = least_tokens(request), self.estimator.at_most(request.tally) - known
            if floor <= max(estimate, aim := _FLOOR_SHARE * (limit - known)):
                break
            allowed = known + int(_FLOOR_SHARE * min(estimate, allowed - known) * aim / floor)
            view = self._make(allowed, media, asked, quoted)
        return view

    def _make(self, limit: int, media: Sequence[MediaPart], asked: Sequence[Lookup], quoted: Sequence[Passage]) -> View:
        corpus, rules = self.prompter.corpus, self.rules
        room = partial(Room, limit, self.estimator, prompts.overhead(self.prompter.inquiry))
        everything = tally_of_texts(corpus).plus(tally_of_media(media))
        whole = None
        if is_allowed(media, rules) and (left := room()).take(everything):
            texts = ((number, one.text) for number, one in enumerate(corpus.documents) if isinstance(one, TextDocument))
            passages = tuple(Passage(number, 0, text.size, 1, text.lines) for number, text in texts)
            whole = View(passages=passages, media=tuple(media), is_whole=True)
        finding = self.folder.finding(corpus, self.check_cancelled, self.report, indexed=bool(asked) or not whole)
        with self.folder.in_use(), finding as finder:
            if whole:
                whole = replace(whole, tables=tables_digest(self.prompter, finder, left))
                if not asked:
                    return whole
            picker = Picker(self.prompter, finder, rules, self._known)
            if whole and (view := picker.with_results(whole, left, asked)):
                return view
            named = [part for part in media if part.label in self.named_media]
            return picker.view(room(), named, asked, quoted)
