"""One process for one turn: `gemini -o stream-json`, for a sandbox or a CLI without ACP."""

import re
from pathlib import Path
from typing import IO

import anyio

from gembridge.agent import failures, homes
from gembridge.agent.policy import deciding_policy
from gembridge.agent.prompt import as_text, without_attachments
from gembridge.agent.transcript import Transcript, parse_line
from gembridge.agent.turn import Turn
from gembridge.errors import GembridgeError
from gembridge.foreign_json import section
from gembridge.processes import Output, running

MAX_OUTPUT_BYTES = 128 << 20
_RETRY = re.compile(r"Attempt \d+ failed[^\n{_]*")


async def run_once(turn: Turn) -> None:
    transcript = turn.transcript
    with homes.scratch_folder(turn.leash.settings) as folder:
        argv, env = await anyio.to_thread.run_sync(_prepare, turn, folder, abandon_on_cancel=True)
        if turn.leash.approval == "all":
            await turn.watch_files()
        # The CLI exits without draining a pipe, and so loses the end of a long answer. A file loses nothing.
        with (
            (folder / "prompt").open("rb") as stdin,
            (folder / "stdout").open("ab") as stdout,
            (folder / "stderr").open("ab") as stderr,
            (folder / "stdout").open("rb") as events,
            (folder / "stderr").open("rb") as notices,
        ):
            follower = _Follower(transcript, events, notices)
            async with running(argv, cwd=turn.leash.cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr) as child:
                while (code := child.process.returncode) is None:
                    await follower.catch_up()
                    await anyio.sleep(0.02)
            await follower.catch_up(ended=True)

    if code and not transcript.error:
        raise failures.explained(f"exit code {code}. {follower.remarks.text}", code)
    if follower.unsent and not (transcript.error or transcript.spending.requests):
        raise failures.too_large()
    if not transcript.error and not transcript.session_id:
        raise failures.explained(f"it named no session. {follower.remarks.text}")
    if failure := transcript.conclusion(code):
        raise failure
    if not transcript.finished:
        transcript.warnings.append("The CLI sent no closing event, so the answer may be incomplete.")


def _prepare(turn: Turn, folder: Path) -> tuple[list[str], dict[str, str]]:
    launch, session, leash = turn.launch, turn.session, turn.leash
    policy = folder / "policy" / "policy.toml"
    policy.parent.mkdir()
    policy.write_text(deciding_policy(leash, launch.users_policies), encoding="utf-8")
    prompt = without_attachments(as_text(turn.prompt, sandbox=session.sandbox), leash.cwd)
    (folder / "prompt").write_bytes(prompt.encode(errors="replace"))

    home = homes.one_shot_home(leash.settings, launch, leash.cwd if session.sandbox else None)
    env = launch.env | {"GEMINI_CLI_HOME": str(home)}
    options = ["-o", "stream-json"]
    if session.sandbox:
        _refuse_sandbox_script(leash.cwd)
        options.append("--sandbox")
        # A container starts with an empty home and environment.
        mounts = [f"{policy.parent}", f"{home / homes.SANDBOX_SESSIONS}:/home/node/.gemini/tmp:rw"]
        for name, more in (("SANDBOX_MOUNTS", mounts), ("SANDBOX_ENV", ["GEMINI_CLI_TRUST_WORKSPACE=false"])):
            env[name] = ",".join(filter(None, [env.get(name), *more]))
        if session.id:
            homes.carry_into_sandbox(launch, home, session.id)
    if session.model:
        options += ["--model", session.model]
    if session.id:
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

    def __init__(self, transcript: Transcript, events: IO[bytes], notices: IO[bytes]) -> None:
        self.remarks = Output(8000)  # All that was not an event.
        self.unsent = False
        self._transcript = transcript
        self._files = {events: bytearray(), notices: bytearray()}
        self._events = events

    async def catch_up(self, *, ended: bool = False) -> None:
        for file, pending in self._files.items():
            while data := file.read(1 << 16):
                if file.tell() > MAX_OUTPUT_BYTES:
                    raise failures.explained(f"it printed more than {MAX_OUTPUT_BYTES >> 20} MB")
                pending += data
                if b"\n" in data:
                    *lines, pending[:] = pending.split(b"\n")
                    for line in lines:
                        await self._take(bytes(line), file)
                await anyio.lowlevel.checkpoint()
            if ended:
                await self._take(bytes(pending), file)
            elif not pending.startswith(b"{"):
                # A question to the user has no line end.
                self._check_start(pending[-2000:].decode(errors="replace"))

    async def _take(self, line: bytes, file: IO[bytes]) -> None:
        if file is self._events and (event := parse_line(line)) is not None:
            # Given a prompt that cannot fit, the CLI sends nothing and reports success.
            self.unsent = section(event, "stats").get("total_tokens") == 0
            await self._transcript.add(event)
            return
        self.remarks.add(line + b"\n")
        text = line.decode(errors="replace")
        self._check_start(text)
        if retry := _RETRY.match(text):
            await self._transcript.retrying(retry[0].strip())

    def _check_start(self, text: str) -> None:
        if not self._transcript.spending.requests and (failure := failures.false_start(text)):
            raise failure
