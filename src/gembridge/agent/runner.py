"""Run tasks on the Gemini CLI: warm where it can be, and one turn at a time for each session."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

import anyio
from anyio import to_thread
from anyio.abc import TaskGroup

from gembridge.agent import failures, homes
from gembridge.agent.launch import NESTED, find_cli, prepare_launch
from gembridge.agent.meter import Meter
from gembridge.agent.one_shot import run_once
from gembridge.agent.permissions import Permissions
from gembridge.agent.private import require_no_tree, require_nothing_private
from gembridge.agent.process import CliProcess
from gembridge.agent.prompt import instruction_files, preamble
from gembridge.agent.relay.server import Listen
from gembridge.agent.task import (
    MAX_PROMPT_BYTES,
    MAX_SANDBOX_PROMPT_BYTES,
    Session,
    SessionBook,
    Task,
    check_model,
    granted,
    rank,
)
from gembridge.agent.transcript import Transcript
from gembridge.agent.turn import Turn
from gembridge.agent.undo.diff import diff_of
from gembridge.agent.undo.journal import FOLDER, Journal, JournalHeader, prune_journals
from gembridge.errors import GembridgeError, UsageError
from gembridge.models.messages import Reply, StopReason
from gembridge.progress import Progress
from gembridge.screening import Screener
from gembridge.settings import Settings
from gembridge.settings.config import Approval
from gembridge.sources.locate.private import PrivatePatterns
from gembridge.sources.locate.roots import real_path
from gembridge.sources.printable import printable
from gembridge.store import people

# Beside the warm one. Each takes some 250 MB.
MOST_EXTRA_PROCESSES = 7
NOT_RELAYED = (
    "In a sandbox, or with a Google or Vertex sign-in, the CLI's requests do not pass through gembridge: the reply's "
    "end could not be checked, `requests` counts steps, and the output of commands is not masked."
)


class Agent:
    """The warm process lives in `tasks`, and ends when that is cancelled."""

    def __init__(
        self,
        settings: Settings,
        sessions: SessionBook,
        tasks: TaskGroup,
        listen: Listen,
        tools_files: Callable[[], Iterable[Path]] = tuple,
    ) -> None:
        self._settings = settings
        self._sessions = sessions
        self._tasks = tasks
        self._listen = listen
        self._tools_files = tools_files
        self._warm: CliProcess | None = None
        self._extra_processes = anyio.Semaphore(MOST_EXTRA_PROCESSES)
        self._lacks_own_key = False

    async def check(self, task: Task) -> tuple[Session, Approval]:
        """Where and how `task` would run. Raises whatever can be known to be wrong without the CLI."""
        settings = self._settings
        if settings.environ.get(NESTED):
            raise UsageError(
                "agent_nested", "This server was started by its own Gemini sub-agent.", "Do the task without `gemini`."
            )
        approval = granted(task.approval, settings.config.agent.approval)
        find_cli(settings)
        known = await self._sessions.find(task.session_id) if task.session_id else None
        # The CLI would resume any session that it has, whoever began it.
        if task.session_id and not known and people.current():
            message = f"There is no session {task.session_id!r}."
            raise GembridgeError("unknown_session", message, "Leave out SESSION_ID to start again.")
        session = known or Session(id=task.session_id, cwd=task.cwd or Path())
        cwd = task.roots.check(session.cwd)
        if not await to_thread.run_sync(os.path.isdir, cwd):
            fix = "Restore the folder, or start a new session." if known else "Give the folder to work in as `cwd`."
            raise UsageError("not_a_folder", f"{printable(session.cwd)} is not a folder.", fix)
        await to_thread.run_sync(require_nothing_private, settings, session, task.roots.base / session.cwd)
        if not task.roots.may_write(cwd):
            if task.approval not in (None, "read_only"):
                raise UsageError(
                    "approval_not_allowed",
                    f"`gembridge allow` lets {printable(cwd)} be read, but not changed.",
                    "Use approval `read_only`, or ask the user to list the folder under `roots` in config.yaml.",
                )
            approval = "read_only"
        approval = task.approval or min(approval, session.approval or approval, key=rank)
        if model := task.model or session.model or settings.agent.default_model:
            check_model(model)
        most = max(approval, session.approval or approval, key=rank)
        return replace(session, cwd=cwd, sandbox=task.sandbox or session.sandbox, model=model, approval=most), approval

    async def run(self, task: Task, transcript: Transcript, meter: Meter, is_declined: Callable[[Path], bool]) -> None:
        """Fill `transcript` with one turn. If this raises, it holds what had happened by then."""
        seconds = task.timeout_seconds or self._settings.agent.default_timeout_seconds
        try:
            with anyio.move_on_after(seconds) as clock:
                async with AsyncExitStack() as locks:
                    if task.session_id:
                        await locks.enter_async_context(homes.exclusively(self._settings, task.session_id))
                    session, approval = await self.check(task)
                    turn = await to_thread.run_sync(
                        self._prepare, task, session, approval, transcript, meter, is_declined
                    )
                    try:
                        await self._run_turn(turn, locks)
                    finally:
                        with anyio.CancelScope(shield=True):
                            await self._finish(turn)
        except OSError as error:
            raise GembridgeError(
                "agent_failed", f"Cannot prepare the Gemini CLI's files: {error}.", "Check the path and the disk."
            ) from error
        if clock.cancelled_caught:
            raise failures.timed_out(seconds)

    def _prepare(
        self,
        task: Task,
        session: Session,
        approval: Approval,
        transcript: Transcript,
        meter: Meter,
        is_declined: Callable[[Path], bool],
    ) -> Turn:
        settings, roots, launch = self._settings, task.roots, prepare_launch(self._settings)
        sandbox = session.sandbox or launch.always_sandboxed
        session = replace(session, sandbox=sandbox, private=list(settings.config.private))
        private = PrivatePatterns.of(settings).through([str(roots.base / (task.cwd or ""))])
        holds_private = private.is_or_holds(session.cwd)
        if holds_private and not (launch.uses_key or session.sandbox):
            require_no_tree(launch)
        permissions = Permissions(
            settings=settings,
            cwd=session.cwd,
            root=roots.holding(session.cwd),
            approval=approval,
            commands=settings.config.agent.commands if roots.may_write(session.cwd) and not holds_private else (),
            tools_files=tuple(self._tools_files()),
            is_declined=is_declined,
            private=private,
            holds_private=holds_private,
            relayed=launch.uses_key and not session.sandbox,
        )
        screener = Screener.from_settings(settings).knowing(filter(None, launch.secrets))
        prompt, files = task.prompt, []
        if not session.id:
            files = instruction_files(permissions, launch.instruction_names)
            prompt = preamble(permissions, files) + prompt
        if len(prompt.encode(errors="replace")) > (MAX_SANDBOX_PROMPT_BYTES if session.sandbox else MAX_PROMPT_BYTES):
            raise failures.too_large()
        if task.cwd and real_path(roots.base_of(task.cwd) / task.cwd) != session.cwd:
            transcript.warnings.append(f"The session continued where it began, in {printable(session.cwd)}.")
        # Even where the relay would do it, since the CLI keeps the prompt in its own files.
        prompt, redactions = screener.mask_text(prompt)
        model = session.model or launch.own_model
        header = JournalHeader(str(session.cwd), screener.mask_text(task.prompt[:1000])[0][:200], time.time())
        turn = Turn(
            prompt=prompt,
            session=session,
            permissions=permissions,
            launch=launch,
            transcript=transcript,
            meter=meter,
            screener=screener,
            journal=Journal(settings.make_home(FOLDER) / meter.purpose.request_id, header),
            # `auto` spends a request on choosing, and then picks a model that a free key has no quota for.
            model=None if not model or model.startswith("auto") else model,
            redactions=redactions,
        )
        for path in files:
            turn.note_sent(path)
        turn.edits.restart_clock()
        return turn

    async def _run_turn(self, turn: Turn, locks: AsyncExitStack) -> None:
        transcript, session, spare = turn.transcript, turn.session, turn.launch.spare_key

        async def remember(session_id: str) -> None:
            turn.journal.header = replace(turn.journal.header, session_id=session_id)
            if not session.id:
                await locks.enter_async_context(homes.exclusively(self._settings, session_id))
            await self._save(turn)

        # First, so that the session is locked and saved before anyone can learn its id.
        transcript.on_session.insert(0, remember)
        turn.journal.header = replace(turn.journal.header, session_id=session.id)
        if session.sandbox:
            # A sandbox's writes cannot be checked one by one, so two in one folder would lose each other's edits.
            await locks.enter_async_context(homes.exclusively(self._settings, str(session.cwd)))
        if spare and not self._lacks_own_key:
            try:
                return await self._attempt(turn)
            except GembridgeError as error:
                if error.code != "agent_no_login" or turn.meter.requests:
                    raise
                self._lacks_own_key = True
        if spare:
            turn.launch = turn.launch.with_key(spare)
        return await self._attempt(turn)

    async def _attempt(self, turn: Turn) -> None:
        transcript = turn.transcript
        transcript.secrets |= turn.launch.secrets
        if not turn.permissions.relayed:
            turn.model, turn.allowance = await turn.meter.allowance(turn.launch.key, turn.model)
        try:
            if turn.session.sandbox:
                await transcript.report(Progress("start", "Starting the Gemini CLI"))
                await run_once(turn)
            else:
                await self._run_over_acp(turn)
        except GembridgeError:
            if turn.stopped:
                raise turn.stopped from None
            raise
        if isinstance(turn.ending, Reply) and turn.ending.stop_reason is not StopReason.COMPLETE:
            raise failures.cut_off(turn.ending.finish)
        if turn.ending and not isinstance(turn.ending, Reply):
            raise failures.of_reply(turn.ending)

    async def _run_over_acp(self, turn: Turn) -> None:
        if self._warm and self._warm.launch != turn.launch:
            self._warm.retire()
        if (warm := self._warm) and not (warm.retired or warm.busy):
            try:
                return await warm.run(turn)
            except GembridgeError as error:
                # It may have died just before. Once the prompt has gone, trying again could do the work twice.
                if error.code != "agent_failed" or not warm.retired or turn.transcript.session_id:
                    raise
        await turn.transcript.report(Progress("start", "Starting the Gemini CLI"))
        if not self._warm or self._warm.retired:
            self._warm = CliProcess(self._settings, turn.launch, self._tasks, self._listen)
            return await self._warm.run(turn)
        async with self._extra_processes:
            extra = CliProcess(self._settings, turn.launch, self._tasks, self._listen)
            try:
                return await extra.run(turn)
            finally:
                await extra.stop()

    async def _finish(self, turn: Turn) -> None:
        transcript = turn.transcript
        if not turn.permissions.relayed and turn.meter.requests:
            transcript.warnings.append(NOT_RELAYED)
        if turn.journal.is_open:
            await to_thread.run_sync(self._list_changes, turn)
        if transcript.session_id and (turn.session.seen or turn.session.secret_lines):
            await self._save(turn)

    def _list_changes(self, turn: Turn) -> None:
        transcript, journal, cwd = turn.transcript, turn.journal, turn.permissions.cwd
        # Where no command ran, whatever else has changed is someone else's work.
        paths = (real_path(cwd / name) for name in transcript.files_written | transcript.unfinished_writes)
        written = {path.relative_to(cwd).as_posix() for path in paths if path.is_relative_to(cwd)}
        try:
            turn.snapshot.end(None if transcript.ran_commands else written)
            transcript.files_changed = [name.encode(errors="replace").decode() for name in journal.files]
            transcript.diff = diff_of(journal, turn.screener)
        finally:
            turn.snapshot.close()
            journal.close()
        prune_journals(self._settings, self._settings.config.retention.job_days)
        homes.drop_unused(self._settings)

    async def _save(self, turn: Turn) -> None:
        with anyio.CancelScope(shield=True):
            await self._sessions.save(
                replace(turn.session, id=turn.transcript.session_id, turns=turn.session.turns + 1)
            )
