"""Start, bound and reap child processes. No shell reads their arguments, and none inherits our stdin."""

import os
import re
import secrets
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, TypeAlias

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process

from gembridge.errors import GembridgeError, UsageError
from gembridge.settings.keys import KEY_VARIABLES, provider_key_variables

if TYPE_CHECKING:
    import psutil

Stream: TypeAlias = int | IO[bytes]
PIPE, DEVNULL = subprocess.PIPE, subprocess.DEVNULL
WINDOWS = sys.platform == "win32"
# MCP clients give a server about two seconds between closing its stdin and killing it.
GRACE_SECONDS = 1.0

_SECRET_VARIABLES = {*KEY_VARIABLES, "GOOGLE_API_KEY", "GEMINI_MCP_KEYS_FILE", "GEMINI_MCP_TOKEN"}
_SECRET_VARIABLES |= {"GEMBRIDGE_DATABASE_URL", "GEMBRIDGE_LIVE_KEY"}
# Starts a variable that a child's descendants inherit even when they leave its tree. The Gemini CLI drops others.
_MARK = "GEMINI_CLI_GEMBRIDGE_"
_NPM_SHIM_SCRIPT = re.compile(r'"%~?dp0%?\\([^"%]+\.[cm]?js)"\s+%\*')
_INERT_IN_CMD = re.compile(r"[\w .,:=+@~/\\-]*", re.ASCII)


def without_secrets(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment with no provider's key, access token or database address of ours."""
    secret = _SECRET_VARIABLES | provider_key_variables
    # A key is as secret under any other name. A short one may be a mere word, as local servers allow.
    keys = [
        key
        for name, value in environ.items()
        if name.upper() in provider_key_variables and len(key := value.strip()) >= 12
    ]
    return {
        name: value
        for name, value in environ.items()
        if name.upper() not in secret and not any(key in value for key in keys)
    }


def is_our_child(environ: Mapping[str, str]) -> bool:
    return any(name.startswith(_MARK) for name in environ)


def find_program(name: str, env: Mapping[str, str], cwd: Path | None = None, *, windows: bool = WINDOWS) -> Path | None:
    """A name with a folder in it is relative to `cwd`. A bare one is looked up on PATH, and never in `cwd`."""
    if "/" in name or (windows and "\\" in name):
        folders = [(cwd or Path()).absolute()]
    else:
        folders = [Path(folder) for folder in env.get("PATH", os.defpath).split(os.pathsep) if os.path.isabs(folder)]
    runnable = (".com", ".exe", ".bat", ".cmd")
    endings = runnable if windows and not name.lower().endswith(runnable) else ("",)
    candidates = (folder / (name + ending) for folder in folders for ending in endings)
    return next((path for path in candidates if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def command_line(argv: Sequence[str], env: Mapping[str, str], cwd: Path, *, windows: bool = WINDOWS) -> list[str]:
    """`argv` with its program found, in a form whose arguments no shell will interpret."""
    name, *arguments = argv
    program = find_program(name, env, cwd, windows=windows)
    if program is None:
        raise UsageError(
            "program_not_found", f"There is no program {name!r} that can be run.", "Install it, or give its whole path."
        )
    if not (windows and program.suffix.lower() in (".cmd", ".bat")):
        return [str(program), *arguments]
    # Windows hands a batch file to cmd.exe, which has no reliable quoting. npm's shims only start Node, so skip them.
    shim = _NPM_SHIM_SCRIPT.search(program.read_text(encoding="utf-8", errors="replace"))
    node = find_program("./node.exe", env, program.parent, windows=True) or find_program("node.exe", env, windows=True)
    if shim and node:
        return [str(node), str(program.parent.joinpath(*shim[1].split("\\"))), *arguments]
    if not all(_INERT_IN_CMD.fullmatch(argument) for argument in arguments):
        raise UsageError(
            "unsafe_argument",
            f"{program.name} is a batch file, and cmd.exe could read part of an argument as a command.",
            "Use plain words and paths, or name the program that the batch file starts.",
        )
    return [str(program), *arguments]


@asynccontextmanager
async def running(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: Stream = DEVNULL,
    stdout: Stream = PIPE,
    stderr: Stream = PIPE,
) -> AsyncIterator["Child"]:
    """Start a child. However the block is left, the child and all that it started have ended by then."""
    mark = f"{_MARK}{secrets.token_hex(8).upper()}"
    await anyio.lowlevel.checkpoint_if_cancelled()
    try:
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                command_line(argv, env, cwd),
                cwd=cwd,
                env={**env, mark: "1"},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=not WINDOWS,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise GembridgeError(
            "cannot_start", f"Cannot start {argv[0]!r} in {cwd}: {reason}.", "Check the program, folder and arguments."
        ) from error
    child = Child(process, mark)
    try:
        yield child
    finally:
        await child.end()
        with anyio.move_on_after(GRACE_SECONDS, shield=True):
            await process.aclose()


class Child:
    """A process and its descendants."""

    def __init__(self, process: Process, mark: str) -> None:
        import psutil

        self.process = process
        self._mark = mark
        self._known: set[psutil.Process] = set()
        self._born = psutil.Process().create_time()
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            self._known, self._born = {root}, root.create_time()

    async def memory_bytes(self) -> int:
        return await anyio.to_thread.run_sync(self._memory_bytes)

    async def end(self) -> None:
        """Ask the whole tree to stop, and kill what is left after a grace. Cancellation does not cut this short."""
        with anyio.CancelScope(shield=True):
            deadline = anyio.current_time() + GRACE_SECONDS
            alive = await anyio.to_thread.run_sync(self._signal, "terminate")
            while alive and anyio.current_time() < deadline:
                await anyio.sleep(0.02)
                alive = await anyio.to_thread.run_sync(self._signal, None)
            # A member can fork while it is being killed; one stuck in the kernel cannot be killed at all.
            while alive and anyio.current_time() < deadline + 5:
                alive = await anyio.to_thread.run_sync(self._signal, "kill")
                await anyio.sleep(0.01)

    def _signal(self, method: str | None) -> bool:
        import psutil

        members = self._members()
        for member in members if method else ():
            with suppress(psutil.Error):
                member.kill() if method == "kill" else member.terminate()
        return bool(members)

    def _memory_bytes(self) -> int:
        import psutil

        total = 0
        for member in self._members():
            with suppress(psutil.Error):
                total += member.memory_info().rss
        return total

    def _members(self) -> set["psutil.Process"]:
        import psutil

        others: dict[psutil.Process, int] = {}
        members: set[psutil.Process] = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() < self._born or process.status() == psutil.STATUS_ZOMBIE:
                    continue
                others[process] = process.ppid()
                if process in self._known or self._in_session(pid) or self._mark in process.environ():
                    members.add(process)
        while True:
            parents = {member.pid for member in members}
            children = {process for process, parent in others.items() if parent in parents} - members
            if not children:
                self._known = members
                return members
            members |= children

    def _in_session(self, pid: int) -> bool:
        # The child itself is known by its start time, because its number may have passed to a stranger.
        return sys.platform != "win32" and pid != self.process.pid and os.getsid(pid) == self.process.pid


class CapturedOutput:
    """What a child wrote, up to a limit: the start and the end, which is where a log explains itself."""

    def __init__(self, max_bytes: int) -> None:
        self.head = bytearray()
        self.tail = bytearray()
        self.dropped = 0
        self._max_bytes = max_bytes

    def add(self, data: bytes) -> None:
        room = self._max_bytes // 2 - len(self.head)
        self.head += data[:room]
        self.tail += data[room:]
        excess = max(0, len(self.head) + len(self.tail) - self._max_bytes)
        del self.tail[:excess]
        self.dropped += excess

    @property
    def data(self) -> bytes:
        gap = f"\n[... {self.dropped:,} bytes left out ...]\n".encode() if self.dropped else b""
        return bytes(self.head + gap + self.tail)

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass(frozen=True, kw_only=True)
class Finished:
    exit_code: int | None  # None after a timeout; negative for a signal.
    stdout: CapturedOutput
    stderr: CapturedOutput

    @property
    def timed_out(self) -> bool:
        return self.exit_code is None


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: bytes | None = None,
    max_bytes: int = 1 << 20,
    stdout: Stream = PIPE,
    stderr: Stream = PIPE,
) -> Finished:
    """Run a child to its end. A stream that is given a file goes straight there, uncapped, and is not kept."""
    out, err = CapturedOutput(max_bytes), CapturedOutput(max_bytes)
    exit_code = None
    source = DEVNULL if stdin is None else PIPE
    async with (
        running(argv, cwd=cwd, env=env, stdin=source, stdout=stdout, stderr=stderr) as child,
        anyio.create_task_group() as pipes,
    ):
        process = child.process
        for stream, output in ((process.stdout, out), (process.stderr, err)):
            if stream:
                pipes.start_soon(_drain, stream, output)
        if process.stdin and stdin is not None:
            pipes.start_soon(_feed, process.stdin, stdin)
        with anyio.move_on_after(timeout):
            exit_code = await process.wait()
        await child.end()
        # Something that we could not find or kill may still hold a pipe open.
        pipes.cancel_scope.deadline = anyio.current_time() + 2 * GRACE_SECONDS
    return Finished(exit_code=exit_code, stdout=out, stderr=err)


async def _drain(stream: ByteReceiveStream, output: CapturedOutput) -> None:
    async for data in stream:
        output.add(data)


async def _feed(stream: ByteSendStream, data: bytes) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        await stream.send(data)
        await stream.aclose()
