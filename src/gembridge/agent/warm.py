"""A `gemini --acp` process that stays up between turns and serves many sessions at once."""

import logging
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from gembridge.agent import failures, homes
from gembridge.agent.acp import Connection, NoAcp
from gembridge.agent.acp_turn import AcpTurn
from gembridge.agent.launch import Launch
from gembridge.agent.policy import asking_policy
from gembridge.agent.task import is_session_id
from gembridge.agent.turn import Turn
from gembridge.errors import GembridgeError
from gembridge.processes import PIPE, Child, command_line, run, running
from gembridge.settings import Settings
from gembridge.settings.config import MIB

log = logging.getLogger(__name__)


class WarmProcess:
    """Once `retired`, it takes no new turn, and ends with the last one that it has."""

    def __init__(self, settings: Settings, launch: Launch, tasks: TaskGroup) -> None:
        self.launch = launch
        self.retired = False
        self.ended = anyio.Event()
        self._settings = settings
        self._users = 0
        self._turns: dict[str, int] = {}  # The sessions in its memory, and how many turns of each it has seen.
        self._connection: Connection | None = None
        self._failure: Exception | None = None
        self._ready = anyio.Event()
        self._turn_ended = anyio.Event()
        self._life = anyio.CancelScope()
        tasks.start_soon(self._live)

    async def run(self, turn: Turn) -> None:
        self._users += 1
        try:
            await self._ready.wait()
            if self._failure:
                raise self._failure
            assert self._connection
            session_id = await self._open(self._connection, turn)
            self._turns[session_id] = turn.session.turns + 1
            await AcpTurn(self._connection, turn, session_id).run()
        except GembridgeError as error:
            # A new process will see a login that the user mends.
            self.retired |= error.code in ("agent_no_login", "agent_not_eligible", "invalid_api_key")
            raise
        except BaseException:
            # Cancelling a turn does not stop all that its commands started. Ending the process does.
            self.retired = True
            if self._connection and turn.transcript.session_id:
                with anyio.move_on_after(0.5, shield=True):
                    await self._connection.send(
                        method="session/cancel", params={"sessionId": turn.transcript.session_id}
                    )
            raise
        finally:
            self._users -= 1
            self._turn_ended.set()
            if self.retired and not self._users:
                await self.stop()

    def retire(self) -> None:
        self.retired = True
        if not self._users:
            self._life.cancel()

    async def stop(self) -> None:
        self._life.cancel()
        with anyio.CancelScope(shield=True):
            await self.ended.wait()

    async def _open(self, connection: Connection, turn: Turn) -> str:
        session = turn.session
        place = {"cwd": str(session.cwd), "mcpServers": []}
        session_id = session.id or str((await connection.call("session/new", **place)).get("sessionId") or "")
        if not is_session_id(session_id):
            raise failures.explained("it named no session")
        if session.id and self._turns.get(session_id) != session.turns:
            await connection.call("session/load", sessionId=session_id, **place)
        if session.model:
            await connection.call("session/set_model", sessionId=session_id, modelId=session.model)
        return session_id

    async def _live(self) -> None:
        try:
            with self._life, homes.scratch_folder(self._settings) as folder:
                policy = folder / "policy.toml"
                rules = await anyio.to_thread.run_sync(asking_policy, self.launch.users_policies)
                policy.write_text(rules, encoding="utf-8")
                argv = self.launch.command(policy, "--acp")
                async with running(argv, cwd=folder, env=self.launch.env, stdin=PIPE) as child:
                    await self._serve(child)
        except Exception as error:
            # It is raised in the turns that wait for this process, and must not take the server down.
            self._failure = error
        finally:
            self.retired = True
            if not self._ready.is_set():
                self._failure = self._failure or failures.explained("it was stopped while starting")
            self._ready.set()
            self.ended.set()

    async def _serve(self, child: Child) -> None:
        connection = self._connection = Connection(child.process)
        try:
            async with anyio.create_task_group() as helpers:
                helpers.start_soon(self._greet_and_watch, connection, child)
                helpers.start_soon(self._doubt, connection)
                await connection.listen()
                helpers.cancel_scope.cancel()
            if not self._ready.is_set():
                self._failure = self._failure or connection.failure or NoAcp()
        finally:
            self.retired = True
            connection.close()

    async def _greet_and_watch(self, connection: Connection, child: Child) -> None:
        try:
            await connection.call("initialize", protocolVersion=1, clientCapabilities={})
        except GembridgeError as error:
            self._failure = error
            self._life.cancel()
            return
        self._ready.set()
        limits = self._settings.config.agent
        while True:
            with anyio.move_on_after(limits.idle_seconds) as idle:
                await self._turn_ended.wait()
            self._turn_ended = anyio.Event()
            if idle.cancelled_caught and not self._users:
                self.retire()
            # ACP cannot close a session, so the process only grows.
            elif (size := await child.memory_bytes()) > limits.max_memory_mb * MIB:
                log.info("The Gemini CLI has grown to %d MB, and will be replaced.", size // MIB)
                self.retire()

    async def _doubt(self, connection: Connection) -> None:
        """A program that ignores `--acp` would wait for ever for the end of its prompt."""
        program = self.launch.program
        started = command_line([str(program)], self.launch.env, program.parent)[-1]
        if "gemini-cli" in Path(started).resolve().parts:
            return
        await anyio.sleep(0.5)
        if connection.greeted:
            return
        with suppress(GembridgeError):
            usage = await run([str(program), "--help"], cwd=self._settings.home, env=self.launch.env, timeout=20)
            if not connection.greeted and "--acp" not in usage.stdout.text + usage.stderr.text:
                self._failure = NoAcp()
                self._life.cancel()
