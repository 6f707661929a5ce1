"""A command's output as input for a question. It may be endless, so it is kept in files that have no name."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from gembridge.errors import GembridgeError
from gembridge.processes.output import CapturedOutput
from gembridge.screening.terminal import as_shown
from gembridge.screening.windows import runs_of_lines
from gembridge.settings import Settings
from gembridge.settings.config import MIB
from gembridge.sources.formats.kinds import HEAD_BYTES, kind_of

# A few stray bytes would make a log pass for UTF-16, or for a binary file.
_CONTROLS_TO_SPACES = bytes(32 if byte < 32 and byte not in b"\t\n\r\x1b" else byte for byte in range(256))


@contextmanager
def room_for_output(settings: Settings) -> Iterator[tuple[CapturedOutput, BinaryIO]]:
    """Where to capture up to the size of the largest document, and a file for `write_as_input`."""
    limits, home = settings.config.input, settings.make_home()
    # Less a little, for the lines that are added to it.
    most = int(min(limits.document_bytes, limits.max_total_mb * MIB) * 0.99)
    with tempfile.TemporaryFile(dir=home, buffering=0) as raw, tempfile.TemporaryFile(dir=home) as shown:
        yield CapturedOutput(most, raw), shown


def is_blank(output: CapturedOutput) -> bool:
    return not output.failure and all(piece.isspace() for piece in output.pieces())


def write_as_input(output: CapturedOutput, last_line: str, file: BinaryIO) -> int:
    """Text is written as a terminal would show it. Returns the size."""
    try:
        if output.failure:
            raise output.failure
        if kind_of(next(output.pieces())[:HEAD_BYTES]) in ("text", "unknown"):
            runs = runs_of_lines(output.pieces(), MIB, 4 * MIB)
            file.writelines(as_shown(run).translate(_CONTROLS_TO_SPACES) for run in runs)
            # Appended, not prepended, so that cited line numbers match the output.
            file.write(f"\n[{last_line}]\n".encode())
        else:
            file.writelines(output.pieces())
        size = file.tell()
        file.seek(0)
    except OSError as error:
        # Or closing it would try to write the rest, and fail again.
        file.raw.close()  # type: ignore[attr-defined]
        fix = "Free some space on the disk of gembridge's home, for example with `gembridge prune`."
        raise GembridgeError("store_full", f"Cannot keep the command's output: {error.strerror}.", fix) from error
    return size
