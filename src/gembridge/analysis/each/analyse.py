"""Carry out a plan for rows. Running it again pays only for the files that have none yet."""

from collections.abc import Iterator
from copy import copy
from functools import partial

import anyio
from anyio import to_thread

from gembridge import exact_json
from gembridge.analysis import pointers
from gembridge.analysis.account import Account
from gembridge.analysis.answer import Answer, Citation, Row, RowCount, Unread
from gembridge.analysis.each.asking import Missing, RowAsker
from gembridge.analysis.each.plan import EachPlan, File
from gembridge.analysis.ending import FlawKind, is_complete, partial_coverage, raise_if_store_failed
from gembridge.analysis.evidence import Evidence
from gembridge.analysis.notes import citation_of, quotes_in
from gembridge.analysis.report import AnswerDraft, finish
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.timeline import Timeline
from gembridge.analysis.whole.analyse import analyse
from gembridge.analysis.whole.plan import Plan
from gembridge.corpus.folder import CorpusFolder
from gembridge.errors import GembridgeError
from gembridge.progress import Progress, counted, listed
from gembridge.store import blobs

_LARGE_AT_ONCE = 4
_NAMED_IN_AN_ERROR = 10


async def analyse_each(run: AnalysisRun, folder: CorpusFolder, plan: EachPlan) -> Answer:
    large: dict[str, Answer] = {}
    at_once, total = anyio.Semaphore(_LARGE_AT_ONCE), len(plan.labels)

    async def report() -> None:
        done = len(asker.rows) + len(large)
        await run.timeline.report(Progress("reading", f"Answered {done:,} of {counted(total, 'file')}", done, total))

    async def read_large(label: str, whole: Plan) -> None:
        part = copy(run)
        part.account, part.timeline = Account(run.job), Timeline(run.timeline.report_wait)
        try:
            async with at_once:
                answer = await analyse(part, folder, whole)
        except GembridgeError as error:
            asker.fail([label], error)
            return
        if is_complete(answer.meta.flaws):
            large[label] = answer
            run.account.replies += part.account.replies
        else:
            asker.missing[label] = _unfinished(label, answer)
        await report()

    # The shared requests go first, since they give the most rows for the quota.
    await (asker := RowAsker(run, plan, report)).ask_for_all()
    async with anyio.create_task_group() as workers:
        for label, whole in (plan.large | {file.label: plan.read_alone(file) for file in asker.too_large}).items():
            workers.start_soon(read_large, label, whole)
    run.account.replies += asker.rows.values()
    return await finish(run, await to_thread.run_sync(_draft, run, plan, asker, large))


def _draft(run: AnalysisRun, plan: EachPlan, asker: RowAsker, large: dict[str, Answer]) -> AnswerDraft:
    found = {one.label: _row(run, one, asker.rows[one.label].text) for one in plan.files if one.label in asker.rows}
    for label, answer in large.items():
        value = exact_json.loads(answer.result) if run.options.wants_json else answer.result
        found[label] = Row(path=label, answer=value, citations=answer.meta.citations)
    rows = [found[label] for label in plan.labels if label in found]
    missing = {label: asker.missing[label] for label in plan.labels if label not in found}
    errors = [one.error for one in missing.values()]
    raise_if_store_failed(errors)
    if not rows:
        raise _no_rows(missing)
    common, metas = plan.common, [answer.meta for answer in large.values()]
    lines = ",\n".join(row.as_json for row in rows)
    return AnswerDraft(
        result=f"[{lines}]",
        rows=RowCount(count=len(rows), missing=len(missing)),
        citations=[cited for row in rows for cited in row.citations],
        chunks=asker.requests + sum(meta.chunks.count for meta in metas),
        coverage=partial_coverage(len(rows) / len(plan.labels)) if missing else 1,
        unread=[Unread(path=label, reason=one.reason) for label, one in missing.items()],
        errors=errors,
        dangling=[] if run.options.wants_json else [number for row in rows for number in _dangling(row)],
        skipped=common.skipped,
        partly_read=common.partly_read,
        guessed_encoding=common.guessed_encoding,
        undecodable=common.undecodable,
        redactions=common.redactions,
        warnings=[*common.warnings, *_about_strays(asker.strays), *(one for meta in metas for one in meta.warnings)],
        queries=[query for meta in metas for query in meta.queries],
        is_total_from_notes=any(one.kind == FlawKind.UNCOUNTED_TOTAL for meta in metas for one in meta.flaws),
    )


def _row(run: AnalysisRun, file: File, text: str) -> Row:
    """Its quotes are looked for in this file alone, whichever path they give."""
    given = exact_json.loads(text)
    claimed: list[Citation] = [*map(citation_of, given["findings"]), *quotes_in(given["answer"])]
    own = [claim.model_copy(update={"path": file.label}) for claim in claimed]
    evidence = Evidence([file.chunk], run.texts, partial(blobs.get, run.store))
    checked = evidence.check_in(file.chunk, run.texts.join(file.chunk.spans), own) if own else ()
    if run.options.wants_json:
        # Nothing points to them by number, and a `quote` field often repeats a finding.
        checked = tuple({(one.place, one.quote): one for one in checked}.values())
    return Row(path=file.label, answer=given["answer"], citations=list(checked))


def _dangling(row: Row) -> tuple[int, ...]:
    return pointers.dangling(row.answer, [cited.quote for cited in row.citations])


def _about_strays(count: int) -> Iterator[str]:
    if count:
        yield f"Dropped {counted(count, 'row')} that named no file of its request."


def _unfinished(label: str, answer: Answer) -> Missing:
    meta = answer.meta
    flaws = "; ".join(one.text for one in meta.flaws)
    details = meta.model_dump(include={"reset_eta_pt", "retry_after_s"})
    fix = " ".join([*meta.warnings, "Its finished chunks are kept."])
    error = GembridgeError("incomplete", f"{label} was not read to its end.", fix, **details)
    return Missing(f"it takes several requests, and they did not all succeed ({flaws})", error)


def _no_rows(missing: dict[str, Missing]) -> GembridgeError:
    error = next(iter(missing.values())).error
    unread = [{"path": label, "reason": one.reason} for label, one in missing.items()]
    named = listed([f"{label} ({one.reason})" for label, one in missing.items()], _NAMED_IN_AN_ERROR)
    message = f"{error.message} No file has a row: {named}."
    return GembridgeError(error.code, message, error.fix, **{**error.details, "unread": unread})
