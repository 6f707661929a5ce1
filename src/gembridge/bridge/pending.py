"""Calls whose input is still being read. The reading outlives its call, so that the caller can be given a handle.

It stays in this process. Whoever waits for it next is told of its progress, and puts its question to the person.
"""

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import anyio

from gembridge.errors import CRASHED, GembridgeError, request_id_reused
from gembridge.intake.caller import Caller, PersonsAnswer
from gembridge.intake.consent import NothingSent
from gembridge.jobs import placeholders
from gembridge.jobs.bodies import JobKind, Output
from gembridge.jobs.job import JobRun, NewJob, Outcome, Running
from gembridge.jobs.waiting import REMINDER_SECONDS
from gembridge.progress import READING_INPUT, Progress
from gembridge.services.shared import Services
from gembridge.settings.config import CONSENT_SECONDS
from gembridge.store import people

log = logging.getLogger(__name__)

# Reads, gets consent and starts the job, whose id it returns.
Start: TypeAlias = Callable[[Caller], Awaitable[str]]
# A small input is waited for this long whatever the caller's limit, since a handle to its job is worth more.
SMALL_INPUT_SECONDS = 4
_POLL_SECONDS = 0.5
_NOBODY_ASKED = GembridgeError(
    "consent_unavailable", "The input was read, but nobody came back to agree to sending it.", "Repeat the call."
)


@dataclass
class PendingCall:
    job: NewJob
    stored_id: str
    began: float = field(default_factory=anyio.current_time)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    changed: anyio.Event = field(default_factory=anyio.Event)
    progress: Progress = field(default=Progress("planning", "Reading the input"))
    unreported: deque[Progress] = field(default_factory=partial(deque, maxlen=8))
    is_large: bool = False
    has_handle: bool = False
    # The message for the person, and its digest.
    question: tuple[str, str] | None = None
    answer: PersonsAnswer = "unable"
    # The id of its job, or why there is none.
    result: str | Exception | None = None

    def announce(self) -> None:
        self.changed.set()
        self.changed = anyio.Event()

    async def report(self, progress: Progress) -> None:
        self.progress = progress
        self.unreported.append(progress)
        self.is_large |= progress.stage == READING_INPUT
        self.announce()

    async def ask_person(self, message: str, digest: str) -> PersonsAnswer:
        self.question = (message, digest)
        self.progress = Progress(
            placeholders.AWAITING_CONSENT, "The input has been read; analyze_result asks for consent"
        )
        self.announce()
        with anyio.move_on_after(CONSENT_SECONDS):
            while self.question:
                await self.changed.wait()
            return self.answer
        raise _NOBODY_ASKED

    def give_answer(self, answer: PersonsAnswer) -> None:
        self.question, self.answer, self.progress = None, answer, Progress("planning", "Starting")
        self.announce()

    async def ended(self) -> None:
        while self.result is None:
            await self.changed.wait()


class PendingCalls:
    def __init__(self, services: Services, cancel_job: Callable[[str], Awaitable[object]]) -> None:
        self._services = services
        self._cancel_job = cancel_job
        # Those that have a handle, by their job's id as it is stored.
        self._by_id: dict[str, PendingCall] = {}

    def find(self, job_id: str) -> PendingCall | None:
        return self._by_id.get(people.own(job_id))

    def begin(self, job: NewJob, start: Start, caller: Caller) -> PendingCall:
        """`job.fingerprint` is of the call's arguments. A repeat of a call that is still reading joins it."""
        if (earlier := self._by_id.pop(people.own(job.id), None)) and earlier.result is None:
            self._by_id[earlier.stored_id] = earlier
            if earlier.job.fingerprint != job.fingerprint:
                raise request_id_reused(job.id)
            return earlier
        call = PendingCall(job, people.own(job.id))
        consent = caller.consent and replace(caller.consent, ask_person=call.ask_person)
        self._services.tasks.start_soon(
            self._run, call, partial(start, replace(caller, report=call.report, consent=consent))
        )
        return call

    async def follow(self, call: PendingCall, caller: Caller, seconds: float | None) -> str | Running:
        """The job's id, or a handle after `seconds`. Raises what the call would have raised."""
        try:
            if not await self._wait(call, caller, seconds):
                await self._give_handle(call)
                return Running(
                    people.shown(call.stored_id), anyio.current_time() - call.began, call.progress, JobKind.READING
                )
        except anyio.get_cancelled_exc_class():
            if not self._services.closing:
                with anyio.CancelScope(shield=True):
                    await self.cancel(call)
            raise
        except Exception:
            # A newer client gets the person's question as its result, and then repeats its call.
            if not call.has_handle:
                call.scope.cancel()
            raise
        self._forget(call)
        if isinstance(call.result, Exception):
            raise call.result
        # The owner may be following another person's call.
        return people.shown(call.stored_id) if call.result in ("", call.job.id) else str(call.result)

    async def cancel(self, call: PendingCall) -> None:
        """Also its job, if that has just begun."""
        call.scope.cancel()
        await call.ended()
        self._forget(call)
        if call.result and isinstance(call.result, str):
            with suppress(GembridgeError):
                await self._cancel_job(people.shown(call.stored_id) if call.result == call.job.id else call.result)

    async def _wait(self, call: PendingCall, caller: Caller, seconds: float | None) -> bool:
        """False if the time is up."""
        deadline = math.inf if seconds is None else anyio.current_time() + seconds
        # Until then the wait goes on, unless the input turns out to be large.
        patience, has_answered = call.began + SMALL_INPUT_SECONDS, False
        while True:
            changed = call.changed
            while call.unreported:
                await caller.report(call.unreported.popleft())
            if call.result is not None:
                return True
            if (question := call.question) and caller.consent:
                answer = await caller.consent.ask_person(*question)
                # Another caller may have answered meanwhile, and then this answer is not for the next question.
                if call.question is question:
                    call.give_answer(answer)
                patience, has_answered = anyio.current_time() + SMALL_INPUT_SECONDS, True
                continue
            until = deadline if call.is_large and not has_answered else max(deadline, patience)
            if (left := until - anyio.current_time()) <= 0:
                return False
            with anyio.move_on_after(min(left, REMINDER_SECONDS)) as waiting:
                await changed.wait()
            if waiting.cancelled_caught and left > REMINDER_SECONDS:
                await caller.report(call.progress)

    async def _run(self, call: PendingCall, start: Callable[[], Awaitable[str]]) -> None:
        # Empty if it is cancelled.
        result: str | Exception = ""
        try:
            with call.scope:
                result = await start()
        except (GembridgeError, NothingSent) as error:
            result = error.with_traceback(None)
        except Exception:
            log.exception("Reading for %s crashed", call.job.id)
            result = CRASHED
        finally:
            call.result = result
            call.announce()
        if call.has_handle:
            await anyio.sleep(CONSENT_SECONDS if isinstance(result, Exception) else 0)
            self._forget(call)

    async def _give_handle(self, call: PendingCall) -> None:
        if not call.has_handle:
            call.has_handle, self._by_id[call.stored_id] = True, call
            try:
                await self._services.jobs.run_placeholder(call.job, partial(self._as_job, call))
            except GembridgeError:
                await self.cancel(call)
                raise

    async def _as_job(self, call: PendingCall, job: JobRun) -> Outcome:
        """So that any process can follow or cancel the reading, until the real job takes this one's place."""
        try:
            while call.result is None:
                changed = call.changed
                await job.report(call.progress)
                with anyio.move_on_after(_POLL_SECONDS):
                    await changed.wait()
                if call.question is not None and await self._services.store.read(
                    placeholders.is_followed_elsewhere, job
                ):
                    call.give_answer("unable")
        except anyio.get_cancelled_exc_class():
            # Once the real job has begun, this one loses its lease, and that must not cancel the call.
            if not self._services.closing:
                with anyio.CancelScope(shield=True), suppress(GembridgeError):
                    if await self._services.store.read(placeholders.was_cancelled, job):
                        await self.cancel(call)
            raise
        if isinstance(call.result, NothingSent):
            return Outcome("done", Output(call.result.body))
        if isinstance(call.result, GembridgeError):
            raise call.result
        if call.result:
            await self._services.store.write(placeholders.remove, job)
        return Outcome.of_error(GembridgeError("cancelled", "The reading was cancelled.", "Ask again."), "cancelled")

    def _forget(self, call: PendingCall) -> None:
        if self._by_id.get(call.stored_id) is call:
            del self._by_id[call.stored_id]
