"""Bare MCP clients, which add almost nothing to the times that they take."""

import itertools
import json
import re
import shutil
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}


class ServerError(Exception):
    pass


def memory_mb(pid, field="VmRSS"):
    """Resident memory now, or with `VmHWM` at its peak."""
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def cpu_seconds(pid):
    """With that of the children that it has waited for."""
    return sum(psutil.Process(pid).cpu_times()[:4])


class PeakMemory:
    """The most that a process and its children hold at once, looked at `every` so many seconds of a `with` block."""

    def __init__(self, pid, every=0.02):
        self.megabytes, self._every = 0, every
        self._process = psutil.Process(pid)
        self._ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch)

    def __enter__(self):
        self._watcher.start()
        return self

    def __exit__(self, *_):
        self._ended.set()
        self._watcher.join()

    def _watch(self):
        while not self._ended.wait(self._every):
            with suppress(psutil.Error):
                # A child that has not yet started its own program shares all its memory with its parent.
                own = self._process.cmdline()
                children = [child for child in self._process.children(recursive=True) if child.cmdline() != own]
                total = sum(process.memory_info().rss for process in (self._process, *children))
                self.megabytes = max(self.megabytes, total / 1e6)


def timed(function, *arguments, **keywords):
    started = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - started, result


class Client:
    def __init__(self):
        self._ids = itertools.count(1)
        self.instructions = self.request("initialize", HELLO).get("instructions", "")
        self.exchange({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def request(self, method, params):
        reply = self.exchange({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params})
        if "error" in reply or reply["result"].get("isError"):
            raise ServerError(json.dumps(reply)[:2000])
        return reply["result"]

    def call(self, tool, **arguments):
        """The tool's final reply, after polling any handle."""
        while True:
            self.last_text = self.request("tools/call", {"name": tool, "arguments": arguments})["content"][0]["text"]
            reply = json.loads(self.last_text)
            if reply.get("status") != "running":
                return reply
            tool, arguments = "analyze_result", {"request_id": reply["request_id"]}


class StdioClient(Client):
    def __init__(self, command, env, home):
        self._log = home / "stderr.log"
        with self._log.open("wb") as log:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(command, env=env, cwd=home, stdin=pipe, stdout=pipe, stderr=log)
        super().__init__()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.communicate(timeout=10)
        finally:
            self.process.kill()

    def upload(self, file):
        """Hand the peer a file by its scp route, which on one machine is a copy."""
        size = file.stat().st_size
        ticket = self.call("file_upload_ticket", filename=file.name, size_bytes=size, override_size_limit=True)
        shutil.copy(file, ticket["scp_path"].partition(":")[2])
        return ticket["upload_id"]

    def exchange(self, message):
        self.process.stdin.write(json.dumps(message, ensure_ascii=False).encode() + b"\n")
        self.process.stdin.flush()
        if "id" not in message:
            return None
        for reply in map(json.loads, self.process.stdout):
            if "method" not in reply and reply["id"] == message["id"]:
                return reply
        raise ServerError(f"The server left: {self._log.read_text()[-2000:]}")
