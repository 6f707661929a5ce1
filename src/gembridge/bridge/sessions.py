"""A session is the questions that share a `session_id`. It is kept on the machine that has their files."""

import os
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from anyio import to_thread
from pydantic import TypeAdapter

from gembridge.analysis.answer import Answer
from gembridge.analysis.earlier import Earlier, Quote, Turn
from gembridge.bridge.jobs import Jobs
from gembridge.corpus import manifest
from gembridge.corpus.documents import Corpus
from gembridge.corpus.private import names_in, packed, unpacked
from gembridge.errors import JsonObject, UsageError
from gembridge.intake.arguments import AnalysisArguments, InvestigationArguments, QuestionArguments, ReadingArguments
from gembridge.intake.caller import Caller
from gembridge.intake.inputs import Inputs
from gembridge.intake.recording import record
from gembridge.intake.session import Piped, Session
from gembridge.jobs.board import UnknownJob
from gembridge.jobs.bodies import Answered
from gembridge.jobs.job import Outcome
from gembridge.screening import Screener
from gembridge.services.shared import Services
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.resolve import Source
from gembridge.store import questions
from gembridge.store.jobs import JobRow
from gembridge.store.questions import Asked, Digests

_MOST_TURNS = 20


@dataclass(frozen=True, kw_only=True)
class _SoFar:
    """A session's input, up to and with one of its questions."""

    paths: tuple[str, ...] = ()
    # At a gateway. This machine's own are among the piped documents.
    upload_ids: tuple[str, ...] = ()
    piped: Piped | None = None
    # The `ReadingArguments` that were given.
    reading: JsonObject = field(default_factory=dict)
    # How many answers came before that question, which tells that some have been pruned.
    answered: int = 0
    # Once set it stays, since each answer may repeat those before it.
    private: bool = False
    # Packed, for a `private` pattern that is added later.
    names: str = ""
    # Packed: the files that a diff's end has otherwise than the disk did. Its versions are among the piped documents.
    superseded: str = ""


_SO_FAR = TypeAdapter(_SoFar)


async def last_session(services: Services) -> str:
    """Of the last question that was asked in this folder."""
    if session_id := await services.store.read(questions.last_session_in, _on_this_machine(services.settings.cwd)):
        return session_id
    fix = "Leave out --continue, or give --session-id an id from `gembridge jobs`."
    raise UsageError("missing_input", "No question has been asked in this folder, or its job has been pruned.", fix)


async def as_follow_up(
    services: Services, jobs: Jobs, given: QuestionArguments, inputs: Inputs, caller: Caller
) -> tuple[QuestionArguments, Inputs]:
    """The question with the earlier ones of its session, and their input."""
    if not given.session_id:
        return given, inputs
    asked = await services.store.read(questions.session, given.session_id)
    session_id = asked[0].session_id if asked else given.session_id
    # A repeat of a call must be the same question, to join its job.
    asked = asked[: next((at for at, one in enumerate(asked) if one.job_id == given.request_id), None)]
    if not asked:
        if inputs.is_empty:
            message = f"Session {session_id!r} has no earlier question, or its jobs have been pruned."
            raise UsageError("missing_input", message, "Name the paths to ask about.")
        return given, replace(inputs, session=Session(earlier=Earlier(session_id=session_id)))

    so_far = _SO_FAR.validate_json(asked[-1].inputs)
    # Before any answer is looked at, so that a caller who may not reach the files gets nothing of them.
    sources, gone = await _still_there(services, caller, so_far.paths)
    if inputs.is_empty and gone and not (sources or so_far.piped or so_far.upload_ids):
        raise UsageError("path_not_found", " ".join(gone), "Name the paths to ask about, beside the follow-up.")
    turns, seen, lost, rows = await _turns(jobs, asked, caller)
    names = unpacked(so_far.names)
    # A gateway's own patterns may have made a job private, which only its row tells.
    is_private = so_far.private or any(row.is_private for row in rows)
    if is_private := is_private or await to_thread.run_sync(PrivatePatterns.of(services.settings).match, *names):
        given = given.model_copy(update={"private": True})
    earlier = Earlier(session_id=session_id, turns=turns, unsent=lost, warnings=gone)
    screener = Screener.from_settings(services.settings)
    is_each = isinstance(given, AnalysisArguments) and given.each
    session = Session(
        earlier=await to_thread.run_sync(earlier.masked, screener),
        sources=sources,
        piped=so_far.piped,
        # Reading every line again is what a follow-up saves.
        is_input=inputs.is_empty or isinstance(given, InvestigationArguments),
        seen=seen,
        has_same_labels=asked[-1].folder == _folder(services, caller),
        names=names,
        has_private_answers=is_private and any(row.source != caller.source for row in rows),
    )
    if not session.is_input:
        return given, replace(inputs, session=session)
    if inputs.is_empty and turns and not is_each:
        given = _as_investigation(given)
    unset = {name: value for name, value in so_far.reading.items() if not getattr(given, name)}
    # A follow-up's patterns add to the session's, or it would send what was left out before.
    unset["exclude"] = [*(one for one in so_far.reading.get("exclude", ()) if one not in given.exclude), *given.exclude]
    return given.model_copy(update=unset), replace(
        inputs,
        superseded=inputs.superseded if inputs.change else frozenset(unpacked(so_far.superseded)),
        sources=list(dict.fromkeys([*inputs.sources, *sources])),
        upload_ids=list(dict.fromkeys([*so_far.upload_ids, *inputs.upload_ids])),
        session=session,
    )


async def remember(
    services: Services,
    job_id: str,
    given: QuestionArguments,
    inputs: Inputs,
    caller: Caller,
    corpus: Corpus,
    private: bool,
) -> None:
    """So that this question can be followed up. Call it inside `using_corpus`."""
    session = inputs.session
    sources = dict.fromkeys([*inputs.sources, *(session.sources if session else ())])
    # Those of a question that is not private were excluded, and their names must not reach a fleet's database.
    left_out = PrivatePatterns() if private else PrivatePatterns.of(services.settings)
    so_far = _SoFar(
        # A URL is not fetched again: it may work only once, and may hold a token.
        paths=tuple(
            source.written
            for source in sources
            if source.kind != "url" and not left_out.match(source.name, source.alias)
        ),
        upload_ids=tuple(inputs.upload_ids) if services.settings.gateway_url else (),
        piped=await to_thread.run_sync(_keep_piped, services, corpus, inputs.superseded, bool(session))
        or (session.piped if session else None),
        # A diff is kept as it was read, among the piped documents: it may be committed before the follow-up.
        reading=given.model_dump(include=ReadingArguments.model_fields.keys() - {"diff"}, exclude_defaults=True),
        answered=len(session.earlier.turns) + session.earlier.unsent if session else 0,
        private=private,
        superseded=packed(path for path in inputs.superseded if not left_out.match(path)),
        names=await to_thread.run_sync(packed, chain(session.names if session else (), names_in(corpus))),
    )
    session_id, stored = session.earlier.session_id if session else job_id, _SO_FAR.dump_json(so_far).decode()
    await record(
        services, lambda tx: questions.add_to_session(tx, job_id, session_id, _folder(services, caller), stored)
    )


def _keep_piped(services: Services, corpus: Corpus, superseded: frozenset[str], is_in_session: bool) -> Piped | None:
    piped = Corpus(
        tuple(one for one in corpus.documents if not os.path.isabs(one.origin) or one.origin in superseded), ()
    )
    if not piped.documents:
        return None
    listed = manifest.save(services.corpus.texts, piped)
    if is_in_session:
        # Otherwise text that came from no file goes after an hour.
        services.corpus.index.mark_asked({listed.digest, *piped.sizes}, time.time())
    return Piped(manifest=listed.digest, labels=tuple(piped.labels))


async def _still_there(
    services: Services, caller: Caller, paths: Sequence[str]
) -> tuple[list[Source], tuple[str, ...]]:
    """The sources, and a warning for each that is gone."""
    sources, gone = list[Source](), list[str]()
    for path in paths:
        try:
            sources += await caller.locate(services.settings, [path])
        except UsageError as error:
            if error.code != "path_not_found":
                raise
            gone.append(f"Since the last answer: {error.message}")
    return sources, tuple(gone)


async def _turns(
    jobs: Jobs, asked: Sequence[Asked], caller: Caller
) -> tuple[tuple[Turn, ...], list[Digests], int, list[JobRow]]:
    """Those that were answered, the texts that each had, how many are lost, and the jobs of the rest."""
    recent = asked[-_MOST_TURNS:]
    turns, digests, lost = list[Turn](), list[Digests](), _SO_FAR.validate_json(recent[0].inputs).answered
    rows = []
    for one in recent:
        try:
            found = await jobs.find(one.job_id)
        except UnknownJob:
            lost += 1
            continue
        rows.append(found.job)
        # Waiting for a job that has lost its process would start it again.
        if found.job.state == "running" and not found.is_owned:
            continue
        outcome = await jobs.wait(one.job_id, None, caller.report)
        if isinstance(outcome, Outcome) and isinstance(outcome.body, Answered):
            turns.append(_turn(one.task, Answer.model_validate(outcome.body.json)))
            digests.append(Digests.unpacked(one.digests))
    return tuple(turns), digests, lost, rows


def _turn(task: str, answer: Answer) -> Turn:
    quotes = (
        Quote(number=number, path=cited.path, text=cited.quote, line=cited.line)
        for number, cited in enumerate(answer.meta.citations, 1)
        if cited.verified
    )
    return Turn(task, answer.result, tuple(quotes))


def _as_investigation(given: QuestionArguments) -> QuestionArguments:
    shared = given.model_dump(include=set(InvestigationArguments.model_fields), exclude_none=True)
    return InvestigationArguments.model_validate(shared)


def _folder(services: Services, caller: Caller) -> str:
    # A caller from another machine is in none of this one's folders.
    return "" if caller.remote else _on_this_machine(caller.roots.base if caller.roots else services.settings.cwd)


def _on_this_machine(folder: Path) -> str:
    """A fleet's machines share the store."""
    return f"{socket.gethostname()}:{folder}"
