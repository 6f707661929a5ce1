"""Who owns a job. A lease ends by itself; a dead process on this machine is noticed at once."""

import os
import secrets
import socket
from contextlib import suppress
from functools import cache
from pathlib import Path

LEASE_SECONDS = 15
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def new_owner() -> str:
    return f"{_process_space()}|{os.getpid()}|{secrets.token_hex(4)}"


def has_died(owner: str) -> bool:
    import psutil

    space, pid, _ = owner.rsplit("|", 2)
    if space != _process_space():
        return False
    try:
        return bool(psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE)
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
