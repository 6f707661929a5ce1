"""The command on a real terminal."""

import os
import subprocess
from contextlib import suppress


def on_terminal(argv, typed="", streams=("stdin", "stdout", "stderr"), **options):
    """Its exit status, and all that the terminal showed. The other streams go nowhere."""
    ours, theirs = os.openpty()
    os.write(ours, typed.encode())
    options |= {name: theirs if name in streams else subprocess.DEVNULL for name in ("stdin", "stdout", "stderr")}
    output = b""
    with subprocess.Popen(argv, **options) as process:
        os.close(theirs)
        # That is how Linux says that the other end has closed.
        with suppress(OSError):
            while piece := os.read(ours, 4096):
                output += piece
    os.close(ours)
    return process.returncode, output.decode().replace("\r\n", "\n")
