"""Find and end a child and all that it started, wherever they have gone. Everything here blocks."""

import os
import sys
import time
from contextlib import suppress

import psutil

# MCP clients give a server about two seconds between closing its stdin and killing it.
GRACE_SECONDS = 1.0


class ProcessTree:
    def __init__(self, pid: int | None, mark: str, not_before: float) -> None:
        """`mark` is a variable in the environment of each member. None of them started before `not_before`."""
        self._pid = pid
        self._mark = mark
        self._known: set[psutil.Process] = set()
        self._born = not_before
        with suppress(psutil.Error):
            if pid:
                root = psutil.Process(pid)
                self._known, self._born = {root}, root.create_time()

    def end(self) -> None:
        """Ask the members to stop, and kill those that are left after a grace."""
        deadline = time.monotonic() + GRACE_SECONDS
        alive = self._signal("terminate")
        while alive and time.monotonic() < deadline:
            time.sleep(0.02)
            alive = self._signal(None)
        # A member can fork while it is being killed; one stuck in the kernel cannot be killed at all.
        while alive and time.monotonic() < deadline + 5:
            alive = self._signal("kill")
            time.sleep(0.01)

    def _signal(self, method: str | None) -> bool:
        members = self._members()
        for member in members if method else ():
            with suppress(psutil.Error):
                member.kill() if method == "kill" else member.terminate()
        return bool(members)

    def memory_bytes(self) -> int:
        total = 0
        for member in self._members():
            with suppress(psutil.Error):
                total += member.memory_info().rss
        return total

    def _members(self) -> set[psutil.Process]:
        others: dict[psutil.Process, int] = {}
        members: set[psutil.Process] = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() < self._born or process.status() == psutil.STATUS_ZOMBIE:
                    continue
                others[process] = process.ppid()
                if process in self._known or self._in_session(pid) or self._mark in process.environ():
                    members.add(process)
        while True:
            parents = {member.pid for member in members}
            children = {process for process, parent in others.items() if parent in parents} - members
            if not children:
                self._known = members
                return members
            members |= children

    def _in_session(self, pid: int) -> bool:
        # The child itself is known by its start time, because its number may have passed to a stranger.
        return sys.platform != "win32" and pid != self._pid and os.getsid(pid) == self._pid
