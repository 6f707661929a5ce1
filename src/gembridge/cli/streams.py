"""Standard streams that are closed, or cannot be written: each gives a message, and none a traceback."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Output(io.FileIO):
    """It drops what it cannot write, so that the work still ends properly, and remembers why."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        try:
            return len(data) if self.failure else super().write(data)
        except OSError as error:
            self.failure = error
            return len(data)


@contextmanager
def checked_streams() -> Iterator[None]:
    """Exit 1 if output was lost. Losing stderr stops nothing."""
    has_stdout = sys.stdout is not None
    # In this order each takes its own descriptor, which the next file to be opened would get otherwise.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # The descriptor must outlive this object, which is replaced below.
            setattr(sys, name, open(os.open(os.devnull, os.O_RDWR), mode, encoding="utf-8", closefd=False))  # noqa: SIM115
    stdout, _ = _forgiving("stdout"), _forgiving("stderr")
    if not has_stdout:
        print("gembridge: stdout is closed. [output_failed]\nSend it to a file, or to /dev/null.", file=sys.stderr)
        raise SystemExit(2)
    try:
        yield
    finally:
        sys.stdout.flush()
        if stdout and stdout.failure:
            # A reader such as `head` has had all that it wants.
            if not isinstance(stdout.failure, BrokenPipeError):
                message = f"Cannot write to stdout: {stdout.failure.strerror}. [output_failed]"
                fix = "Free some space, or send it elsewhere. Answers are cached, so asking again costs nothing."
                print(f"gembridge: {message}\n{fix}", file=sys.stderr)
            raise SystemExit(1)


def _forgiving(name: str) -> _Output | None:
    """A terminal is left as it is, since on Windows it is no plain file."""
    stream = getattr(sys, name)
    if stream.isatty():
        return None
    raw = _Output(stream.fileno(), "w", closefd=False)
    by_line = stream.line_buffering or stream.write_through
    setattr(sys, name, io.TextIOWrapper(io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=by_line))
    return raw
