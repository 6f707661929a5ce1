"""Who owns a job. A lease ends by itself; a dead process on this machine is noticed at once."""

import os
import secrets
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path
from zlib import crc32

LEASE_SECONDS = 15
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def new_owner() -> str:
    return f"{_process_space()}|{os.getpid()}|{secrets.token_hex(4)}"


def has_died(owner: str) -> bool:
    space, pid, _ = owner.rsplit("|", 2)
    return space == _process_space() and _is_dead(int(pid))


def process_tag() -> str:
    """Stands for this process in the names of files that must not outlast it."""
    return f"{crc32(_process_space().encode()):08x}_{os.getpid()}"


def tagged_has_died(tag: str) -> bool:
    space, _, pid = tag.partition("_")
    return tag != process_tag() and process_tag().startswith(f"{space}_") and pid.isdecimal() and _is_dead(int(pid))


def _is_dead(pid: int) -> bool:
    import psutil

    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
    except psutil.AccessDenied:
        return False


@cache
def _process_space() -> str:
    """Cloned machines and containers may share a host name and a store, and still not see each other's processes."""
    with suppress(OSError):
        return f"{socket.gethostname()} {BOOT_ID.read_text().strip()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()
