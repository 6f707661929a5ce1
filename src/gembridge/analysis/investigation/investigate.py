"""Carry out an investigation, and say honestly how much of the input its answer rests on."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence

from anyio import to_thread

from gembridge.analysis.answer import Answer, Unread, WholeRead
from gembridge.analysis.ending import first_named, percent_read
from gembridge.analysis.investigation import reply
from gembridge.analysis.investigation.plan import Investigation
from gembridge.analysis.investigation.quotes import Quotes
from gembridge.analysis.investigation.rounds import Round, Rounds
from gembridge.analysis.investigation.view import View
from gembridge.analysis.investigation.viewing import Viewer
from gembridge.analysis.media import media_tokens
from gembridge.analysis.notes import quotes_in
from gembridge.analysis.queries import query_run
from gembridge.analysis.replies import fix_for, no_answer
from gembridge.analysis.report import AnswerDraft, finish
from gembridge.analysis.run import AnalysisRun
from gembridge.corpus.documents import Corpus, change_of
from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.passages import merged
from gembridge.corpus.tables.values import Rows
from gembridge.errors import GembridgeError
from gembridge.progress import counted
from gembridge.sources.documents import MediaDocument

_FILES_NAMED = 5
_SEARCHED_AS_TEXT = "too large for the request; only its text was searched"


async def investigate(
    run: AnalysisRun,
    folder: CorpusFolder,
    plan: Investigation,
    corpus: Corpus,
    cost_of_whole_read: Callable[[], Awaitable[WholeRead]],
) -> Answer:
    quotes, options = Quotes(corpus, run.texts), plan.inquiry.options
    rounds = Rounds(run, plan.inquiry, Viewer(run, folder, plan, corpus), quotes)
    await rounds.carry_out()
    final, views = _final(rounds), [one.view for one in rounds.done]
    for one in rounds.done:
        if one is final or not one.stored.defect:
            run.account.add(one.stored)

    note, is_whole = final.reply.note, final.view.is_whole
    is_json = options.wants_json and not reply.problem_in(final.reply, options)
    claimed = [*note.citations, *(quotes_in(json.loads(note.answer or "null")) if is_json else ())]
    citations = await to_thread.run_sync(quotes.checked, list(dict.fromkeys(claimed)) if is_json else claimed, views)
    coverage = 1 if is_whole else _coverage(run, corpus, views)
    # A task that needs every line has had them all, if the model answered from the whole input.
    has_answered_from_all = is_whole and note.answer and is_json == options.wants_json
    is_incomplete = final.reply.lookups or (final.reply.needs_everything and not has_answered_from_all)
    whole_read = await cost_of_whole_read() if is_incomplete else None

    queried = {lookup.query: result.rows for view in views for lookup, result in view.results if result.rows}
    has_evidence = bool(queried) or any(cited.verified for cited in citations)
    caveats = list(_caveats(rounds, final, coverage, whole_read, has_evidence=has_evidence))
    caveats += _unsent_change(corpus, views)
    if options.wants_json:
        result = note.answer if is_json and note.answer else "null"
    else:
        result = "\n\n".join(filter(None, [note.answer or "\n".join(f"> {one.quote}" for one in citations), *caveats]))
    unread = list(_unsent_media(corpus, plan, views))
    # A doubt about the encoding of any other file is only a warning: most large repositories have one.
    used = _labels_used(corpus, views, queried.values())
    return await finish(
        run,
        AnswerDraft(
            result=result,
            citations=citations,
            coverage=coverage,
            unread=unread,
            unseen_media=sum(gap.reason != _SEARCHED_AS_TEXT for gap in unread),
            errors=[rounds.error] if rounds.error else [],
            dangling=note.dangling,
            skipped=corpus.skips_to_show,
            partly_read=corpus.partly_read,
            guessed_encoding=[label for label in corpus.guessed_encoding if label in used],
            undecodable=[label for label in corpus.undecodable if label in used],
            redactions=plan.redactions + corpus.redactions,
            warnings=[*corpus.warnings, *(caveats if options.wants_json else ()), *_unindexed(views)],
            lookups=rounds.lookups,
            whole_read=whole_read,
            every_line_covered=not is_whole and _is_every_line_covered(corpus, views, queried.values()),
            queries=[query_run(sql, rows) for sql, rows in queried.items()],
            unparsed=_unparsed(final.view, queried.values()),
        ),
    )


def _final(rounds: Rounds) -> Round:
    """The round whose reply is given. Raises if there is nothing to give."""
    last, options = rounds.done[-1], rounds.inquiry.options
    if last.reply.note.answer and not last.stored.defect:
        return last
    # A repair may have gone worse than what it was to repair, or the rounds may have ended with a draft.
    sound = [one for one in rounds.done if one.reply.note.answer and not one.stored.defect]
    partial = [one for one in rounds.done if one.reply.note.answer and not options.wants_json]
    if not last.stored.defect:
        return sound[-1] if sound and not last.reply.is_final and not last.reply.needs_everything else last
    if partial and partial[-1].stored.defect:
        return partial[-1]
    if sound:
        return sound[-1]
    if not (options.wants_json and last.stored.text.strip()):
        raise no_answer(last.stored)
    problem = reply.problem_in(last.reply, options) if last.stored.whole else f"it was cut short ({last.stored.finish})"
    fix = "Simplify json_schema or the task, or allow more requests." if last.stored.whole else fix_for(last.stored)
    raise GembridgeError(
        "invalid_json", f"{options.routing.name}'s reply was refused: {problem}.", fix, partial=last.stored.text[:4000]
    )


def _coverage(run: AnalysisRun, corpus: Corpus, views: Sequence[View]) -> float:
    """The share sent in any round. Media counts by its tokens; a PDF that was not sent, by its text and its scans."""
    attached = {part.label for view in views for part in view.media}
    shown = dict.fromkeys(range(len(corpus.documents)), 0)
    for passage in merged(passage for view in views for passage in view.all_passages):
        shown[passage.document] += passage.size
    sent = total = 0.0
    for number, document in enumerate(corpus.documents):
        if isinstance(document, MediaDocument) and (document.label in attached or not document.text):
            tokens = media_tokens(document, run.profile.media)
            sent, total = sent + tokens * (document.label in attached), total + tokens
        elif text := document.text:
            sent, total = sent + text.tally.text_tokens * shown[number] / text.size, total + text.tally.text_tokens
            if isinstance(document, MediaDocument):
                total += document.scanned_pages * run.profile.media.pdf_page_tokens
    return min(float(f"{sent / (total or 1):.3g}"), 0.999)


def _labels_used(corpus: Corpus, views: Sequence[View], queried: Iterable[Rows]) -> set[str]:
    """The files of which some text was sent, folded or queried."""
    sent = {passage.document for view in views for passage in view.all_passages}
    labels = {corpus.documents[number].label for number in sent.union(*(view.folded for view in views))}
    return labels.union(*(rows.covered for rows in queried))


def _is_every_line_covered(corpus: Corpus, views: Sequence[View], queried: Iterable[Rows]) -> bool:
    """Whether each file was either sent, folded or queried."""
    attached = {part.label for view in views for part in view.media}
    sent = merged(passage for view in views for passage in view.all_passages)
    covered = {one.document for one in sent if one.size == len(corpus.documents[one.document].text or ())}
    folded = {number for view in views for number in view.folded}
    labels = {label for rows in queried if not (rows.unparsed or rows.is_sample) for label in rows.covered}
    folded |= {number for number, one in enumerate(corpus.documents) if one.label in labels}
    rest = (one for number, one in enumerate(corpus.documents) if number not in covered and number not in folded)
    return bool(folded) and all(document.label in attached for document in rest)


def _unparsed(view: View, queried: Collection[Rows]) -> list[str]:
    """With no query, an answer rests on the profiles, unless the rows themselves were all sent."""
    if queried or view.is_whole:
        return [one for rows in queried for one in rows.unparsed]
    return [one for found in (view.tables, *(result for _, result in view.results)) if found for one in found.unparsed]


def _caveats(
    rounds: Rounds, final: Round, coverage: float, whole_read: WholeRead | None, *, has_evidence: bool
) -> Iterator[str]:
    read = f"{percent_read(coverage)} of the input was read"
    name = rounds.inquiry.options.routing.name
    if whole_read:
        if final.reply.needs_everything and not final.view.is_whole:
            why = f"this task needs every line, and {read}."
        elif not final.reply.lookups:
            why = f"{name} gave no answer, though {read}."
        else:
            advice = "; a higher max_requests would let it" if rounds.is_at_max_requests else ""
            why = f"{name} wanted to look further when {read}{advice}."
        cost = f"{counted(whole_read.requests, 'request')} and about {whole_read.tokens:,} tokens"
        today = "" if whole_read.fits_today else ", more than today's quota"
        yield f"Incomplete: {why} Reading all of it, with analyze_files or `gembridge ask`, takes {cost}{today}."
    elif coverage < 1 and not has_evidence:
        yield f"Only {read}. What was not found there may be in the rest."


def _unsent_change(corpus: Corpus, views: Sequence[View]) -> Iterator[str]:
    """The share that was read says little of a change, which is a small part of its repository."""
    sent = merged(passage for view in views for passage in view.all_passages)
    whole = {one.document for one in sent if one.size == len(corpus.documents[one.document].text or ())}
    if labels := [one.label for number, one in enumerate(corpus.documents) if change_of(one) and number not in whole]:
        yield (
            f"Not all of the change was read: {first_named(labels)}. "
            "Raise max_tokens, or use analyze_files or `gembridge ask`."
        )


def _unsent_media(corpus: Corpus, plan: Investigation, views: Sequence[View]) -> Iterator[Unread]:
    """Those that were named, and any that search cannot see into."""
    attached = {part.label for view in views for part in view.media}
    for document in corpus.documents:
        if (
            not isinstance(document, MediaDocument)
            or document.label in attached
            or (document.piece and document.piece.number > 1)
        ):
            continue
        has_text = bool(document.text) and not document.scanned_pages
        if document.label in plan.named_media:
            reason = _SEARCHED_AS_TEXT if has_text else "too large for the request; raise max_tokens"
            yield Unread(path=document.label, pages=document.pages, reason=reason)
        elif not has_text:
            yield Unread(
                path=document.label, pages=document.pages, reason="scanned pages cannot be searched; name the file"
            )


def _unindexed(views: Sequence[View]) -> Iterator[str]:
    if labels := list(dict.fromkeys(label for view in views for label in view.unindexed)):
        more = f" and {len(labels) - _FILES_NAMED:,} more" if len(labels) > _FILES_NAMED else ""
        yield f"Too large to index, and reached only by grep, read and sql: {', '.join(labels[:_FILES_NAMED])}{more}."
