"""Opening files in a folder that somebody else filled, where any name may be a pipe or a link."""

import os
import stat
from pathlib import Path
from typing import BinaryIO

# Git passes over a larger file of patterns too.
_LARGEST_RULES = 100 << 20
# Stating it spares each file a system call, to ask whether it is a terminal.
_BUFFER_BYTES = 1 << 13


def open_regular(path: Path | str, *, follow: bool = False) -> BinaryIO:
    """Open a resolved path, unless it has become a link or a pipe since it was checked."""
    careful = (0 if follow else getattr(os, "O_NOFOLLOW", 0)) | getattr(os, "O_NONBLOCK", 0)
    file = open(path, "rb", _BUFFER_BYTES, opener=lambda name, flags: os.open(name, flags | careful))  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise OSError(0, "Not a regular file")
    return file


def content_of(path: str, *, follow: bool = True, most: int = _LARGEST_RULES) -> bytes:
    """Nothing for a file that is missing, unreadable, too large or not a regular one."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > most:
            return b""
        with open_regular(path, follow=follow) as file:
            return file.read(os.fstat(file.fileno()).st_size)
    except OSError:
        return b""
