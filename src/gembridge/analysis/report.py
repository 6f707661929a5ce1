"""Put an answer together with an honest account of it. `clean run` is said only when nothing was lost or degraded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gembridge.analysis.answer import (
    Answer,
    ChunkCount,
    Citation,
    Flaw,
    LookupRun,
    Meta,
    QueryRun,
    RowCount,
    Skip,
    Unread,
    WholeRead,
)
from gembridge.analysis.ending import FlawKind, first_named, flaw, missing_rows, report_of
from gembridge.analysis.replies import Defect, StoredReply, fix_for
from gembridge.analysis.run import AnalysisRun
from gembridge.errors import GembridgeError
from gembridge.progress import counted
from gembridge.sources.documents import Skipped, condensed
from gembridge.store import people

_SET_ENCODING = "(set `encoding` or --encoding)"


@dataclass(frozen=True, kw_only=True)
class AnswerDraft:
    """What an analysis found and what it missed, before the cost is added."""

    result: str
    citations: Sequence[Citation] = ()
    chunks: int = 1
    failed_chunks: int = 0
    coverage: float = 1
    unread: Sequence[Unread] = ()
    errors: Sequence[GembridgeError] = ()
    not_merged: bool = False
    # The numbers that the answer points to, and that no citation has.
    dangling: Sequence[int] = ()
    turns_unsent: int = 0
    skipped: Sequence[Skipped] = ()
    partly_read: int = 0
    guessed_encoding: Sequence[str] = ()
    undecodable: Sequence[str] = ()
    redactions: int = 0
    warnings: Sequence[str] = ()
    session_id: str | None = None
    # The pictures, scans and recordings that an investigation could neither send nor search.
    unseen_media: int = 0
    lookups: Sequence[LookupRun] | None = None
    # Set if the model wanted more than it got.
    whole_read: WholeRead | None = None
    every_line_covered: bool = False
    queries: Sequence[QueryRun] = ()
    # For each table that it rests on and that has rows which did not parse, a sentence that says so.
    unparsed: Sequence[str] = ()
    is_total_from_notes: bool = False
    rows: RowCount | None = None


async def finish(run: AnalysisRun, draft: AnswerDraft) -> Answer:
    account = run.account
    if earlier := run.options.earlier:
        draft = replace(
            draft,
            citations=[earlier.explained(cited) for cited in draft.citations],
            session_id=earlier.session_id,
            turns_unsent=earlier.unsent,
            warnings=[*earlier.warnings, *draft.warnings],
        )
    spent, cost, budget = await run.store.read(
        lambda tx: (account.requests_spent(tx), account.cost(tx), run.budget(tx))
    )
    endings = sorted({_ending(reply) for reply in account.replies if reply.defect not in (None, Defect.ABRIDGED)})
    details = {name: value for error in draft.errors for name, value in error.details.items()}
    meta = Meta(
        request_id=people.shown(run.job.id),
        backend=run.settings.backend,
        models_used=account.models,
        requests_spent=spent,
        cost=cost,
        cache_hits=account.cache_hits,
        chunks=ChunkCount(count=draft.chunks, failed=draft.failed_chunks),
        coverage=draft.coverage,
        citations=list(draft.citations),
        skipped=[
            Skip(path=skip.path, reason=skip.reason, kind=skip.kind, count=skip.count if skip.kind else None)
            for skip in condensed(draft.skipped)
        ],
        redactions=draft.redactions,
        withheld=sum(skip.withheld for skip in draft.skipped),
        warnings=list(dict.fromkeys([*_warnings(account.replies, draft), *run.sender.warnings, *draft.warnings])),
        flaws=list(_flaws(account.replies, draft, endings, details.get("reset_eta_pt"))),
        truncated=bool(endings),
        unread=list(draft.unread),
        rows=draft.rows,
        lookups=None if draft.lookups is None else list(draft.lookups),
        queries=list(draft.queries),
        whole_read=draft.whole_read,
        every_line_covered=draft.every_line_covered or None,
        reset_eta_pt=details.get("reset_eta_pt"),
        retry_after_s=details.get("retry_after_s"),
        session_id=draft.session_id,
        private=run.options.routing.private or None,
        elapsed_s=round(run.timeline.elapsed, 1),
        quota_after=budget.left_by_model if budget.has_daily_quota else {},
        progress_trace=run.timeline.trace,
    )
    return Answer(report=report_of(meta), result=draft.result, meta=meta)


def _flaws(used: Sequence[StoredReply], draft: AnswerDraft, endings: list[str], reset: str | None) -> Iterator[Flaw]:
    if draft.rows and draft.rows.missing:
        yield missing_rows([gap.path for gap in draft.unread])
    if draft.failed_chunks:
        yield flaw(FlawKind.PARTIAL, f"PARTIAL: {int(draft.coverage * 100)}% read, failed_chunks={draft.failed_chunks}")
    if any(reply.defect is Defect.ABRIDGED for reply in used):
        yield flaw(FlawKind.ABRIDGED, "rewrite may be abridged")
    if draft.not_merged:
        yield flaw(FlawKind.NOT_MERGED, "notes not merged")
    if draft.turns_unsent:
        yield flaw(FlawKind.HISTORY_TRIMMED, "history trimmed")
    if reset:
        yield flaw(FlawKind.QUOTA_ENDED, f"quota resets at {reset}")
    if endings:
        yield flaw(FlawKind.TRUNCATED, f"truncated ({', '.join(endings)})")
    if weaker := sorted({reply.model for reply in used if reply.strength}):
        yield flaw(FlawKind.WEAKER_MODEL, f"weaker model used ({', '.join(weaker)})")
    if lost := sum(skip.lost and not skip.kind for skip in draft.skipped):
        yield flaw(FlawKind.UNREADABLE_FILES, f"{counted(lost, 'file')} unreadable")
    if ignoring := [skip.path for skip in draft.skipped if skip.lost and skip.kind == "ignored"]:
        yield flaw(FlawKind.IGNORED_FILES, f"ignored files missing from {first_named(ignoring)}")
    if draft.partly_read:
        yield flaw(FlawKind.PARTLY_READ, f"{counted(draft.partly_read, 'file')} partly read")
    if draft.guessed_encoding:
        guessed = first_named(draft.guessed_encoding)
        yield flaw(FlawKind.GUESSED_ENCODING, f"encoding guessed for {guessed} {_SET_ENCODING}")
    if draft.undecodable:
        yield flaw(FlawKind.UNDECODABLE_BYTES, f"undecodable bytes in {first_named(draft.undecodable)} {_SET_ENCODING}")
    if draft.dangling:
        yield flaw(FlawKind.MISSING_CITATIONS, f"missing_citations={len(draft.dangling)}")
    if invented := sum(cited.verified is False for cited in draft.citations):
        yield flaw(FlawKind.UNVERIFIED_QUOTES, f"unverified_quotes={invented}")
    if draft.unseen_media:
        yield flaw(FlawKind.UNSEEN_MEDIA, f"{counted(draft.unseen_media, 'media file')} not seen")
    if draft.is_total_from_notes:
        yield flaw(FlawKind.UNCOUNTED_TOTAL, "total rests on notes, not on a count")
    if draft.unparsed:
        yield flaw(FlawKind.UNPARSED_ROWS, "some rows did not parse" + ("" if draft.whole_read else ": incomplete"))
    if draft.whole_read:
        yield flaw(FlawKind.INCOMPLETE, "incomplete")


def _warnings(used: Sequence[StoredReply], draft: AnswerDraft) -> Iterator[str]:
    # Chunks that met the same limit differ only in how long was left of it.
    errors = {error.code if "retry_after_s" in error.details else error.message: error for error in draft.errors}
    yield from (f"{error.message} {error.fix}" for error in errors.values())
    for reply in used:
        if reply.defect is Defect.ABRIDGED:
            yield "The rewritten text lacks part of its source. Ask again, with a smaller chunk_tokens."
        elif reply.defect:
            yield f"The output of {reply.model} ended early ({_ending(reply)}). {fix_for(reply)}"
    yield from draft.unparsed
    if draft.is_total_from_notes:
        yield "A total in the answer comes from the model's notes on the chunks. Check it with a grep or sql lookup."
    if draft.dangling:
        pointers = " ".join(f"[{number}]" for number in draft.dangling[:10])
        yield f"The answer points to {pointers}, for which the model gave no quote. Take those claims as unsupported."
    if draft.turns_unsent:
        turns = counted(draft.turns_unsent, "turn")
        yield f"The oldest {turns} of this conversation no longer fit a request, or have been pruned, and went unsent."


def _ending(reply: StoredReply) -> str:
    return "INVALID_JSON" if reply.whole else reply.finish
