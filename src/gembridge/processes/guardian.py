"""Clear up after `kill -9`, which lets no `finally` run.

A guardian is a small process that waits on a pipe. If the pipe closes before the guardian is dismissed, we have been
killed, and it does what we would have done.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gembridge.processes.environment import without_secrets

# It loads nothing until it is needed.
_WAIT = f"import sys; told = sys.stdin.read(); from {__name__} import clear_up; clear_up(told, *sys.argv[1:])"


@contextmanager
def guarding_tree(mark: str) -> Iterator[Callable[[int], None]]:
    """For the processes that have the variable `mark`. Give the first one's id to the function that this yields."""
    with _guardian("tree", mark) as guardian:

        def tell(pid: int) -> None:
            assert guardian.stdin
            with suppress(OSError):
                guardian.stdin.write(b"%d" % pid)

        yield tell


@contextmanager
def temporary_folder() -> Iterator[Path]:
    folder = Path(tempfile.gettempdir(), f"gembridge-{secrets.token_hex(8)}").resolve()
    with _guardian("folder", str(folder)):
        folder.mkdir(0o700)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _guardian(*duty: str) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(
        [sys.executable, "-P", "-c", _WAIT, *duty],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=without_secrets(os.environ),
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as guardian:
        try:
            yield guardian
        finally:
            guardian.kill()


def clear_up(told: str, kind: str, what: str) -> None:
    """The guardian's side."""
    if kind == "folder":
        shutil.rmtree(what, ignore_errors=True)
        return
    import psutil

    from gembridge.processes.tree import ProcessTree

    ProcessTree(int(told) if told else None, what, psutil.Process().create_time()).end()
