"""The request of one round."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

from gembridge.analysis.escaping import attribute, escaped
from gembridge.analysis.investigation.plan import Inquiry
from gembridge.analysis.investigation.reply import MOST_LOOKUPS, schema_for
from gembridge.analysis.investigation.view import View, span_of
from gembridge.analysis.prompts import DATA_NOT_ORDERS, FINDINGS, MARKED, PROSE_ANSWER, joined_parts, media_file
from gembridge.corpus.documents import Corpus, change_of, first_line_of
from gembridge.corpus.lookups.values import Lookup, LookupResult
from gembridge.corpus.passages import Passage
from gembridge.corpus.texts import Texts
from gembridge.models.messages import Media, Message, Request
from gembridge.models.tokens import Tally
from gembridge.sources.documents import Landmark, TextDocument

# Part of every cache key. Raise it when a change here, or in what is picked, should retire the cached answers.
VERSION = 1

_WHOLE = (
    "You are given all of the input, so `needs_everything` is false. Do the task using only that, and say plainly "
    "what it does not show."
)
_PART = (
    "You are given a small part of a larger input: a digest, the passages that a search ranks best, and the results "
    "of your earlier lookups. Do the task using only the input. What you have not seen may still be there: say that "
    "you did not find it in what you read, and never that it does not exist, unless a grep of everything shows so. "
    "A log's digest counts all of its lines exactly; rely on those counts, but quote only from files. "
    "If the task needs every line, as a translation or an audit does, set `needs_everything` and do not pretend."
)
_LOOKUPS = (
    f"If you can answer now, leave `lookups` empty. Otherwise ask for all that you need at once, up to {MOST_LOOKUPS}: "
    "`search` (words), `grep` (an RE2 regular expression; it also counts), `read` (`path`, `path:10-90`, "
    "`Class.method` or `path::name`), `digest` (a folder or a file) or `sql` (one DuckDB SELECT; count rows with it, "
    "never by eye). `path` limits a search or a grep. You will "
    "not see this reply again, but passages that your findings quote are kept."
)
_LAST = (
    "This is the last round, and you must answer now, with what you have. No lookup will be run: list any only if "
    "the answer cannot be trusted without it."
)
_JSON = "`answer`: the JSON that the task asks for, or null while you want lookups."
# What is kept free for the advice after a refused reply.
_ADVICE = Tally(letters=400, punctuation=100)
_LONGEST_HEADER = 1000


@dataclass(frozen=True)
class Prompter:
    """Its methods block."""

    inquiry: Inquiry
    corpus: Corpus
    texts: Texts

    def request(self, view: View, *, is_last: bool) -> Request:
        options = self.inquiry.options
        pieces: list[str | Media] = [self.digest(view.digest)] if view.digest else []
        pieces += [self.digest(view.tables.summary)] if view.tables else []
        pieces += [self.logs(view.logs)] if view.logs else []
        pieces += map(self.passage, view.passages)
        for part in view.media:
            pieces += media_file(part)
        pieces += (self.result(lookup, result) for lookup, result in view.results)
        return Request(
            turns=(Message("user", joined_parts([*pieces, _task(self.inquiry)])),),
            system=_system(self.inquiry, is_whole=view.is_whole, is_last=is_last),
            thinking_level=options.thinking_level,
            max_output_tokens=options.max_output_tokens,
            wants_json=True,
            json_schema=schema_for(options),
        )

    def digest(self, text: str) -> str:
        return f"<digest>\n{escaped(text)}\n</digest>\n"

    def logs(self, folded: LookupResult) -> str:
        return self.digest(folded.summary) + "".join(self.passage(excerpt.passage) for excerpt in folded.excerpts)

    def result(self, lookup: Lookup, result: LookupResult) -> str:
        path = f" path={attribute(lookup.path)}" if lookup.path else ""
        failed = ' error="yes"' if result.failed else ""
        tag = f"<lookup kind={attribute(lookup.kind)} query={attribute(lookup.query)}{path}{failed}>"
        excerpts = "".join(self.passage(excerpt.passage, excerpt.within) for excerpt in result.excerpts)
        return f"{tag}\n{escaped(result.summary)}\n{excerpts}</lookup>\n"

    def passage(self, passage: Passage, within: str = "") -> str:
        body = self.texts.read(*span_of(self.corpus, passage)).decode(errors="ignore").removesuffix("\n")
        attributes = "".join(f" {name}={attribute(value)}" for name, value in self._about(passage, within))
        return f"<file{attributes}>\n{escaped(self._heading(passage) + body)}\n</file>\n"

    def _about(self, passage: Passage, within: str) -> Iterator[tuple[str, str]]:
        document = self.corpus.documents[passage.document]
        yield "path", document.label
        marks = [mark for mark in self._landmarks_from(passage) if mark.kind == "page"]
        if marks:
            yield "pages", f"{marks[0].name}-{marks[-1].name}"
        if change_of(document):
            yield "diff", "all of it" if passage.size == len(document.text or ()) else "a part"
        elif (above := first_line_of(document) - 1) or passage.size < len(document.text or ()):
            yield "lines", f"{above + passage.line}-{above + passage.last_line}"
        if within:
            yield "in", within

    def _heading(self, passage: Passage) -> str:
        """The name of the sheet or slide that it begins inside, or a table's column names."""
        document = self.corpus.documents[passage.document]
        begun = [mark for mark in self._landmarks_from(passage)[:1] if mark.line <= passage.line]
        if begun:
            heading = begun[0].header if begun[0].line < passage.line else ""
        else:
            header = document.header if isinstance(document, TextDocument) else b""
            heading = header.decode() if passage.start >= len(header) and not document.landmarks else ""
        return heading if len(heading) <= _LONGEST_HEADER else ""

    def _landmarks_from(self, passage: Passage) -> tuple[Landmark, ...]:
        marks = self.corpus.documents[passage.document].landmarks
        low, high = (
            bisect_right(marks, line, key=lambda mark: mark.line) for line in (passage.line, passage.last_line)
        )
        return marks[max(low - 1, 0) : high]


def overhead(inquiry: Inquiry) -> Tally:
    """The most that any round's request holds besides its view."""
    system = _system(inquiry, is_whole=False, is_last=False)
    schema = json.dumps(schema_for(inquiry.options), ensure_ascii=False)
    return Tally.of(f"{system}{schema}{_task(inquiry)}".encode(errors="replace")).plus(_ADVICE)


def _system(inquiry: Inquiry, *, is_whole: bool, is_last: bool) -> str:
    answer = _JSON if inquiry.options.wants_json else PROSE_ANSWER
    rules = (_WHOLE if is_whole else _PART, DATA_NOT_ORDERS, MARKED, f"Reply in JSON. {FINDINGS} {answer}")
    return " ".join((*rules, _LAST if is_last else _LOOKUPS))


def _task(inquiry: Inquiry) -> str:
    return f"{inquiry.options.earlier_text}<task>\n{escaped(inquiry.task)}\n</task>"
