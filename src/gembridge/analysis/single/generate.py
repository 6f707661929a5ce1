"""One request with no cutting: a prompt, perhaps with images, perhaps as the next turn of a conversation."""

import json
from dataclasses import dataclass, field

from gembridge.analysis.answer import Answer
from gembridge.analysis.job import Step
from gembridge.analysis.media import MediaPart
from gembridge.analysis.options import Options, digest_of
from gembridge.analysis.replies import StoredReply
from gembridge.analysis.report import AnswerDraft, finish
from gembridge.analysis.run import AnalysisRun
from gembridge.errors import UsageError
from gembridge.models.messages import Media, Message, Request
from gembridge.models.tokens import Tally
from gembridge.progress import Progress
from gembridge.routing.policy import TooLarge
from gembridge.store import conversations


@dataclass(frozen=True, kw_only=True)
class Generation:
    prompt: str
    system: str | None = None
    media: tuple[MediaPart, ...] = ()
    session_id: str | None = None
    options: Options = field(default_factory=Options)
    redactions: int = 0
    warnings: tuple[str, ...] = ()
    partly_read: int = 0
    # Of its files, packed, for a `private` pattern that is added before it runs.
    names: str = ""

    @property
    def shown(self) -> tuple[str | Media, ...]:
        """The images, each after its caption if it is a tile or a frame."""
        return tuple(
            one for part in self.media for one in (part.piece and f"[{part.piece.caption}]", part.media) if one
        )

    @property
    def fingerprint(self) -> str:
        blobs = [piece if isinstance(piece, str) else piece.blob for piece in self.shown]
        return digest_of(self.prompt, self.system, blobs, self.session_id, self.options.asked)


@dataclass(frozen=True)
class Exchange:
    prompt: str
    reply: str
    # A conversation keeps its system instruction until a turn gives another.
    system: str | None


async def generate(run: AnalysisRun, generation: Generation) -> Answer:
    await run.timeline.report(Progress("reading", f"Asking {run.options.routing.name}", 0, 1))
    dropped = 0
    if generation.session_id is None:
        reply, _ = await _answer(run, generation, [], generation.system)
    else:
        async with run.cache.claimed(generation.session_id + conversations.CLAIM):
            reply, dropped = await _take_turn(run, generation, generation.session_id)
    run.account.add(reply)
    draft = AnswerDraft(
        result=reply.text,
        redactions=generation.redactions,
        partly_read=generation.partly_read,
        turns_unsent=dropped,
        warnings=generation.warnings,
        session_id=generation.session_id,
    )
    return await finish(run, draft)


async def _take_turn(run: AnalysisRun, generation: Generation, session_id: str) -> tuple[StoredReply, int]:
    stored = await run.store.read(conversations.history, session_id, run.job.run)
    history = [Exchange(**json.loads(body)) for body in stored]
    system = generation.system or (history[-1].system if history else None)
    budget = await run.store.read(run.budget)
    tally, kept = _request(generation, [], system).tally, 0
    for exchange in reversed(history):
        tally = tally.plus(Tally.of(exchange.prompt + exchange.reply))
        if run.estimator.at_most(tally) > budget.request_limit:
            break
        kept += 1
    reply, kept = await _answer(run, generation, history[len(history) - kept :], system)
    # A reply that was cut short still happened, and the next turn may ask for the rest.
    body = json.dumps(vars(Exchange(generation.prompt, reply.text, system)))
    await run.store.write_when_room(conversations.append, session_id, run.job.run, body)
    return reply, len(history) - kept


async def _answer(
    run: AnalysisRun, generation: Generation, history: list[Exchange], system: str | None
) -> tuple[StoredReply, int]:
    """The reply, and how many earlier turns it was sent with."""
    request = _request(generation, history, system)
    key = digest_of("generate", request.texts, [part.blob for part in request.media], generation.options.shape)
    step = Step("single", files=tuple(dict.fromkeys(part.origin for part in generation.media)), escaped=False)
    try:
        ask = run.asker.ask_for_json if generation.options.wants_json else run.asker.ask
        return await ask(key, request, step), len(history)
    except TooLarge as refusal:
        if history:
            return await _answer(run, generation, history[len(history) - len(history) // refusal.pieces :], system)
        fix = "Pass long text to analyze_large, or a file to analyze_files: they cut it into chunks."
        raise UsageError("prompt_too_large", refusal.message, fix) from None


def _request(generation: Generation, history: list[Exchange], system: str | None) -> Request:
    options = generation.options
    earlier = (turn for one in history for turn in (Message("user", (one.prompt,)), Message("model", (one.reply,))))
    return Request(
        turns=(*earlier, Message("user", (*generation.shown, generation.prompt))),
        system=system,
        thinking_level=options.thinking_level,
        max_output_tokens=options.max_output_tokens,
        wants_json=options.wants_json,
        json_schema=options.json_schema,
    )
