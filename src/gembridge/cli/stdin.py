"""Standard input: read it when `-` names it, and notice when something was piped in that nothing will read."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO

from gembridge.errors import GembridgeError, UsageError
from gembridge.settings.config import MIB, InputLimits
from gembridge.sources.read import Stream
from gembridge.sources.unreadable import too_large


@contextmanager
def stdin_streams(paths: Iterable[str], limits: InputLimits) -> Iterator[list[Stream]]:
    if "-" not in paths:
        yield []
        return
    if sys.__stdin__ is None:
        raise UsageError("missing_input", "`-` names stdin, which is closed.", "Pipe the text in, or name a file.")
    with tempfile.TemporaryFile(buffering=0) as file:
        _copy(sys.stdin.buffer, file, int(limits.max_file_mb * MIB))
        yield [Stream("stdin", "stdin", partial(reopen, file.fileno()), file.tell())]


def _copy(source: BinaryIO, file: BinaryIO, most: int) -> None:
    """An endless pipe is refused at the limit."""
    while piece := source.read(MIB):
        if file.tell() + len(piece) > most:
            raise too_large(file.tell() + len(piece), most).about("stdin")
        try:
            while piece:
                piece = piece[file.write(piece) :]
        except OSError as error:
            fix = "Free some space there, set TMPDIR to another folder, or name a file."
            raise GembridgeError(
                "store_full", f"Cannot keep stdin in {tempfile.gettempdir()}: {error.strerror}.", fix
            ) from error


def reopen(descriptor: int) -> BinaryIO:
    """The reader closes what it is given, and a first run reads twice: for the plan, and once it has a key."""
    os.lseek(descriptor, 0, os.SEEK_SET)
    return open(descriptor, "rb", closefd=False)


def has_unread_input(named: Iterable[str | os.PathLike[str]]) -> bool:
    """Whether bytes wait on a stdin that is none of the `named` files. It neither blocks nor takes a byte."""
    if sys.stdin.isatty():
        return False
    try:
        status = os.fstat(descriptor := sys.stdin.fileno())
        if stat.S_ISREG(status.st_mode):
            waiting = status.st_size - os.lseek(descriptor, 0, os.SEEK_CUR)
        else:
            waiting = _bytes_in_pipe(descriptor)
    except OSError:
        # /dev/null, or on Windows a pipe that has ended.
        return False
    return waiting > 0 and not any(name == "-" or _is_same(name, status) for name in named)


def refuse_unread_input(named: Iterable[str | os.PathLike[str]]) -> None:
    if has_unread_input(named):
        fix = f"Add `-` to the paths to send it, or `<{os.devnull}` to leave it out."
        raise UsageError("stdin_unread", "Input is waiting on stdin, and no `-` names it. Nothing was sent.", fix)


def _is_same(name: str | os.PathLike[str], status: os.stat_result) -> bool:
    with suppress(OSError, ValueError):
        return os.path.samestat(os.stat(name), status)
    return False


def _bytes_in_pipe(descriptor: int) -> int:
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        return int(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(descriptor))[0])
    import fcntl
    import termios

    return int.from_bytes(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)), sys.byteorder)
