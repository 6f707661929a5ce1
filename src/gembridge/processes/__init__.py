"""Start, bound and reap child processes. No shell reads their arguments, and none inherits our stdin."""

import os
import re
import secrets
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process

from gembridge.errors import GembridgeError, UsageError
from gembridge.processes.environment import without_secrets as without_secrets
from gembridge.processes.guardian import guarding_tree
from gembridge.processes.output import CapturedOutput

Stream: TypeAlias = int | IO[bytes]
PIPE, DEVNULL = subprocess.PIPE, subprocess.DEVNULL
WINDOWS = sys.platform == "win32"
# How long the pipes of a child that has ended are given to close.
_CLOSING_SECONDS = 1.0

# Starts a variable that a child's descendants inherit even when they leave its tree. The Gemini CLI drops others.
_MARK = "GEMINI_CLI_GEMBRIDGE_"
_NPM_SHIM_SCRIPT = re.compile(r'"%~?dp0%?\\([^"%]+\.[cm]?js)"\s+%\*')
_INERT_IN_CMD = re.compile(r"[\w .,:=+@~/\\-]*", re.ASCII)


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
    """Start a child. However the block is left, the child and all that it started have ended by then.

    If this process is killed, they end within a second or two.
    """
    mark = f"{_MARK}{secrets.token_hex(8).upper()}"
    await anyio.lowlevel.checkpoint_if_cancelled()
    guarded = ExitStack()
    try:
        command = command_line(argv, env, cwd)
        tell_guardian = guarded.enter_context(guarding_tree(mark))
        with anyio.CancelScope(shield=True):
            process = await anyio.open_process(
                command,
                cwd=cwd,
                env={**env, mark: "1"},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=not WINDOWS,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
    except (OSError, ValueError) as error:
        guarded.close()
        reason = getattr(error, "strerror", None) or error
        raise GembridgeError(
            "cannot_start", f"Cannot start {argv[0]!r} in {cwd}: {reason}.", "Check the program, folder and arguments."
        ) from error
    tell_guardian(process.pid)
    child = Child(process, mark)
    try:
        yield child
    finally:
        await child.end()
        guarded.close()
        with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
            await process.aclose()


class Child:
    """A process and its descendants."""

    def __init__(self, process: Process, mark: str) -> None:
        import psutil

        from gembridge.processes.tree import ProcessTree

        self.process = process
        self._tree = ProcessTree(process.pid, mark, psutil.Process().create_time())

    async def memory_bytes(self) -> int:
        return await anyio.to_thread.run_sync(self._tree.memory_bytes)

    async def end(self) -> None:
        """Cancellation does not cut this short."""
        with anyio.CancelScope(shield=True):
            # Many may end at once, and none should wait for a thread.
            await anyio.to_thread.run_sync(self._tree.end, limiter=anyio.CapacityLimiter(1))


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
    capture: CapturedOutput | None = None,
    stdout: Stream = PIPE,
    stderr: Stream = PIPE,
) -> Finished:
    """Run a child to its end. A stream that is given a file goes straight there, uncapped, and is not kept.

    Stdout is kept in `capture`, if that is given.
    """
    out, err = capture or CapturedOutput(max_bytes), CapturedOutput(max_bytes)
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
        pipes.cancel_scope.deadline = anyio.current_time() + 2 * _CLOSING_SECONDS
    return Finished(exit_code=exit_code, stdout=out, stderr=err)


async def _drain(stream: ByteReceiveStream, output: CapturedOutput) -> None:
    async for data in stream:
        output.add(data)


async def _feed(stream: ByteSendStream, data: bytes) -> None:
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
        await stream.send(data)
        await stream.aclose()
