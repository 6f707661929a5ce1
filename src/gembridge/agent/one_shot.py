"""One process for one turn: `gemini --sandbox -o stream-json`. Its launcher swallows stdin, so it cannot speak ACP."""

import re
from pathlib import Path
from typing import IO

import anyio

from gembridge.agent import failures, homes
from gembridge.agent.policy import deciding_policy
from gembridge.agent.prompt import as_text, without_attachments
from gembridge.agent.transcript import is_path, parse_line
from gembridge.agent.turn import DEFAULT_ALIAS, Turn
from gembridge.errors import GembridgeError, JsonObject
from gembridge.foreign_json import section
from gembridge.processes import running
from gembridge.processes.output import CapturedOutput
from gembridge.sources.locate.roots import real_path

MAX_OUTPUT_BYTES = 128 << 20
_OUT_OF_TURNS = 53
_STALE = "It has changed since this session read it. Read it again; it can be edited in the next turn."
_RETRY = re.compile(r"Attempt \d+ failed[^\n{_]*")


async def run_once(turn: Turn) -> None:
    transcript = turn.transcript
    with homes.scratch_folder(turn.permissions.settings) as folder:
        argv, env = await anyio.to_thread.run_sync(_prepare, turn, folder, abandon_on_cancel=True)
        if turn.permissions.approval != "read_only" or turn.permissions.commands:
            await anyio.to_thread.run_sync(turn.snapshot.begin)
        # The CLI exits without draining a pipe, and so loses the end of a long answer. A file loses nothing.
        with (
            (folder / "prompt").open("rb") as stdin,
            (folder / "stdout").open("ab") as stdout,
            (folder / "stderr").open("ab") as stderr,
            (folder / "stdout").open("rb") as events,
            (folder / "stderr").open("rb") as notices,
        ):
            follower = _Follower(turn, events, notices)
            async with running(
                argv, cwd=turn.permissions.cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr
            ) as child:
                while (code := child.process.returncode) is None:
                    await follower.catch_up()
                    # Before its first event it may be pulling an image.
                    turn.check_alive() if transcript.session_id else turn.note_activity()
                    await anyio.sleep(0.02)
            await follower.catch_up(ended=True)

    if code == _OUT_OF_TURNS and turn.allowance:
        raise turn.meter.limit_reached()
    if code and not transcript.error:
        raise failures.explained(f"exit code {code}. {follower.remarks.text}", code)
    if follower.unsent and not (transcript.error or follower.heard_model):
        raise failures.too_large()
    if not transcript.error and not transcript.session_id:
        raise failures.explained(f"it named no session. {follower.remarks.text}")
    if failure := transcript.conclusion(code):
        raise failure
    if not transcript.finished:
        transcript.warnings.append("The CLI sent no closing event, so the answer may be incomplete.")


def _prepare(turn: Turn, folder: Path) -> tuple[list[str], dict[str, str]]:
    launch, session, cwd = turn.launch, turn.session, turn.permissions.cwd
    _refuse_sandbox_script(cwd)
    policy = folder / "policy" / "policy.toml"
    policy.parent.mkdir()
    stale = {path: _STALE for path in turn.edits.stale_files() if path.is_relative_to(cwd) and path.exists()}
    policy.write_text(deciding_policy(turn.permissions, launch.users_policies, stale), encoding="utf-8")
    (folder / "prompt").write_bytes(
        without_attachments(as_text(turn.prompt, sandbox=True), cwd).encode(errors="replace")
    )

    home = homes.sandbox_home(turn.permissions.settings, launch, cwd, turn.allowance)
    env = launch.env | {"GEMINI_CLI_HOME": str(home)}
    # A container starts with an empty home and environment.
    mounts = [f"{policy.parent}", f"{home / homes.SANDBOX_SESSIONS}:/home/node/.gemini/tmp:rw"]
    for name, more in (("SANDBOX_MOUNTS", mounts), ("SANDBOX_ENV", ["GEMINI_CLI_TRUST_WORKSPACE=false"])):
        env[name] = ",".join(filter(None, [env.get(name), *more]))
    options = ["-o", "stream-json", "--sandbox", "--model", turn.model or DEFAULT_ALIAS]
    if session.id:
        homes.carry_into_sandbox(launch, home, session.id)
        options += ["--resume", session.id]
    return launch.command(policy, *options), env


def _refuse_sandbox_script(cwd: Path) -> None:
    if (cwd / ".gemini" / "sandbox.bashrc").exists():
        raise GembridgeError(
            "sandbox_unavailable",
            "The CLI would run this folder's .gemini/sandbox.bashrc in the sandbox, where it could read the key.",
            "Move that file away, or leave out `sandbox`.",
        )


class _Follower:
    """Reads the two files that the CLI is writing."""

    def __init__(self, turn: Turn, events: IO[bytes], notices: IO[bytes]) -> None:
        self.remarks = CapturedOutput(8000)  # All that was not an event.
        self.unsent = False
        self.heard_model = False
        self._turn = turn
        self._transcript = turn.transcript
        self._steps: dict[str, JsonObject] = {}
        self._files = {events: bytearray(), notices: bytearray()}
        self._events = events

    async def catch_up(self, *, ended: bool = False) -> None:
        for file, pending in self._files.items():
            while data := file.read(1 << 16):
                if file.tell() > MAX_OUTPUT_BYTES:
                    raise failures.explained(f"it printed more than {MAX_OUTPUT_BYTES >> 20} MB")
                pending += data
                self._turn.note_activity()
                if b"\n" in data:
                    *lines, pending[:] = pending.split(b"\n")
                    for line in lines:
                        await self._read_line(bytes(line), file)
                await anyio.lowlevel.checkpoint()
            if ended:
                await self._read_line(bytes(pending), file)
            elif not pending.startswith(b"{"):
                # A question to the user has no line end.
                self._check_start(pending[-2000:].decode(errors="replace"))

    async def _read_line(self, line: bytes, file: IO[bytes]) -> None:
        if file is self._events and (event := parse_line(line)) is not None:
            # Given a prompt that cannot fit, the CLI sends nothing and reports success.
            self.unsent = section(event, "stats").get("total_tokens") == 0
            await self._transcript.add(event)
            await self._account(event)
            return
        self.remarks.add(line + b"\n")
        text = line.decode(errors="replace")
        self._check_start(text)
        if retry := _RETRY.match(text):
            await self._transcript.retrying(retry[0].strip())

    async def _account(self, event: JsonObject) -> None:
        turn, step_id = self._turn, str(event.get("tool_id"))
        self.heard_model |= event.get("type") == "tool_use" or event.get("role") == "assistant"
        if event.get("type") == "tool_use":
            self._steps[step_id] = event
        step = self._steps.pop(step_id, None) if event.get("type") == "tool_result" else None
        name = section(step, "parameters").get("file_path")
        if step and event.get("status") == "success" and is_path(name):
            path = real_path(turn.permissions.cwd / name)
            turn.note_sent(path)
            await anyio.to_thread.run_sync(turn.edits.note_read, path)
        # The CLI keeps to the allowance by itself, and sends one request for all the steps of a reply.
        is_request = event.get("type") == "init" or (step is not None and not self._steps)
        if is_request and turn.meter.requests != turn.allowance:
            await turn.count_step()

    def _check_start(self, text: str) -> None:
        if not self.heard_model and (failure := failures.false_start(text)):
            raise failure
