"""Run a parser in a child process, so that one which crashes or fills the memory does not take the server along."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from gembridge.sources.unreadable import Unreadable

_SECONDS = 300


def run_isolated(module: str, data: bytes, limit: int, *options: str) -> subprocess.CompletedProcess[bytes]:
    """The module, as a script, calls `serve`."""
    # The child imports this module too, and should not wait for the settings' libraries.
    from gembridge.processes import without_secrets

    command = [sys.executable, "-P", "-m", module, str(limit), *options]
    try:
        return subprocess.run(
            command, input=data, capture_output=True, env=without_secrets(os.environ), timeout=_SECONDS, check=False
        )
    except subprocess.TimeoutExpired:
        raise Unreadable("file_too_large", f"not read within {_SECONDS} s", "Send a smaller part of it.") from None


def serve(convert: Callable[[bytes, int], int], *, memory: Callable[[int], int] | None = None) -> None:
    """The child's side. `convert` writes to stdout and returns the exit status; `memory` gives the most it may use."""
    limit = int(sys.argv[1])
    if sys.platform != "win32":
        import resource
        import signal

        # The limit holds even if the parent is killed.
        signal.alarm(_SECONDS + 1)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if memory:
            with suppress(ValueError, OSError):  # macOS has no such limit.
                resource.setrlimit(resource.RLIMIT_AS, (memory(limit), memory(limit)))
    sys.exit(convert(sys.stdin.buffer.read(), limit))
