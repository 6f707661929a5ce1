"""Get a sound reply to one request: from the cache if it is there, and with a second try if the first has a defect."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from gembridge.analysis.cache import ReplyCache
from gembridge.analysis.escaping import restored
from gembridge.analysis.job import Step
from gembridge.analysis.json_output import problem_with
from gembridge.analysis.notes import unfenced
from gembridge.analysis.options import Options
from gembridge.analysis.prompts import second_request
from gembridge.analysis.replies import Check, Defect, StoredReply, check_text, fix_for, no_answer
from gembridge.analysis.sender import Sender
from gembridge.errors import GembridgeError
from gembridge.models.messages import Request
from gembridge.routing.policy import RequestFailed
from gembridge.routing.router import RoutedReply
from gembridge.store.database import Transaction


class Asker:
    def __init__(self, cache: ReplyCache, sender: Sender, options: Options, run: str) -> None:
        self._cache = cache
        self._sender = sender
        self._options = options
        self._run = run

    async def ask(self, key: str, request: Request, step: Step, check: Check = check_text) -> StoredReply:
        """A reply with a defect that may not recur gets one more try, on another model if one has room."""
        reply = await self.ask_once(key, request, step, check)
        if (
            again := second_request(request, reply, lambda: problem_with(reply.text, self._options.json_schema))
        ) is not None:
            try:
                second = await self.ask_once(key, again, step, check, attempt="again", avoiding=[reply.model])
            except RequestFailed:
                # Part of an answer is worth more than the error.
                if not reply.text.strip() or self._options.wants_json:
                    raise
            else:
                reply = max(second, reply, key=lambda one: (one.defect is None, len(one.text)))
        if not (reply.pieces or reply.text.strip()):
            raise no_answer(reply)
        return reply

    async def ask_for_json(self, key: str, request: Request, step: Step) -> StoredReply:
        """Validated against the caller's whole schema, of which a provider may enforce only a part."""
        schema = self._options.json_schema

        def check(reply: StoredReply) -> Defect | None:
            return check_text(reply) or (Defect.OFF_SCHEMA if problem_with(reply.text, schema) else None)

        reply = await self.ask(key, request, step, check)
        if reply.pieces:
            return reply
        if problem := problem_with(reply.text, schema):
            cut = f"it was cut short ({reply.finish})"
            raise GembridgeError(
                "invalid_json",
                f"{self._options.routing.name}'s reply was refused: {problem if reply.whole else cut}.",
                "Simplify json_schema or the task." if reply.whole else fix_for(reply),
                partial=reply.text[:4000],
            )
        return replace(reply, text=unfenced(reply.text))

    async def ask_once(
        self,
        key: str,
        request: Request,
        step: Step,
        check: Check,
        attempt: str = "",
        avoiding: Sequence[str] = (),
        keep: Callable[[Transaction, StoredReply], None] = lambda tx, reply: None,
    ) -> StoredReply:
        """One request at most. A reply with a defect is kept for this run, under `attempt`.

        `keep` stores more of a new reply, in the transaction that settles its request.
        """
        if cached := await self._cache.get_or_claim(key, attempt):
            return cached
        saved: list[StoredReply] = []

        def save(tx: Transaction, routed: RoutedReply) -> None:
            saved.append(self._checked(routed, step, check))
            self._cache.fulfil(tx, key, attempt, saved[-1])
            keep(tx, saved[-1])

        try:
            routed = await self._sender.send(request, step, save, avoiding)
        except BaseException:
            await self._cache.release(key)
            raise
        # On a full disk it is saved later.
        return saved[-1] if saved else self._checked(routed, step, check)

    def _checked(self, routed: RoutedReply, step: Step, check: Check) -> StoredReply:
        reply = routed.reply
        stored = StoredReply(
            text=restored(reply.text) if step.escaped else reply.text,
            stop_reason=reply.stop_reason,
            finish=reply.finish,
            model=reply.model,
            strength=routed.strength,
            run=self._run,
        )
        return replace(stored, content_defect=check(stored)) if stored.whole else stored
