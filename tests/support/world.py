"""A user's machine for one test: a home, a project, one key, and the stand-in in place of Google."""

import json
import os
import re
import sqlite3
import subprocess
from contextlib import asynccontextmanager, closing

import anyio
import yaml
from mcp import Client, StdioServerParameters

from gembridge.server.build import GembridgeServer
from gembridge.server.tool import ServerOptions
from gembridge.services.shared import Services
from gembridge.settings import load_settings
from tests.fake_gemini import Limits
from tests.support.command import COMMAND, run_command

WINDOW_SECONDS = 1
KEY = "test-key-one"
# A test must never ask a real Ollama or llama.cpp that runs on this machine.
NO_LOCAL_SERVERS = {"GEMBRIDGE_LOCAL_PORTS": "none"}
# Given a file, google-auth looks no further. Its search would end at the metadata address.
NO_GOOGLE_CREDENTIALS = {
    "GOOGLE_APPLICATION_CREDENTIALS": os.path.join(os.devnull, "none.json"),
    "NO_GCE_CHECK": "true",
}
CHAIN = ["gemini-helium", "gemini-4-hydrogen", "gemini-3.8-flash", "gemini-3.6-flash"]


class World:
    def __init__(self, folder, gemini):
        self.gemini = gemini
        self.home = folder / "gembridge-home"
        self.user_home = folder / "user"
        self.project = folder / "project"
        for path in (self.home, self.user_home, self.project):
            path.mkdir(mode=0o700)
        self.env = {
            **{name: os.environ[name] for name in ("PATH", "SYSTEMROOT", "TEMP", "COMSPEC") if name in os.environ},
            "HOME": str(self.user_home),
            "USERPROFILE": str(self.user_home),
            "PYTHONUTF8": "1",
            "GEMBRIDGE_HOME": str(self.home),
            "GEMINI_API_KEY": KEY,
            "GOOGLE_GEMINI_BASE_URL": gemini.url,
            **NO_LOCAL_SERVERS,
            **NO_GOOGLE_CREDENTIALS,
        }
        self.config = {}
        self.configure(window_seconds=gemini.window_seconds)

    def configure(self, **config):
        """Add to config.yaml. A server reads it when it starts."""
        self.config |= config
        (self.home / "config.yaml").write_text(yaml.safe_dump(self.config))

    def limit(self, rpm=100_000, tpm=1_000_000_000, rpd=1_000_000):
        """Give every model these limits, here and at the stand-in. With no arguments, lift them."""
        self.gemini.limits = Limits(rpm=rpm, tpm=tpm, rpd=rpd)
        self.configure(limits={"default": {"rpm": rpm, "tpm": tpm, "rpd": rpd}})

    def set_minute(self, seconds):
        # A busy machine can delay a request by most of a shorter minute, so the stand-in then judges sizes, not pace.
        self.gemini.window_seconds = seconds if seconds >= WINDOW_SECONDS else 0
        self.configure(window_seconds=seconds)

    def end_the_day(self):
        """Midnight has passed, for the ledger and for the stand-in."""
        self.gemini.new_day()
        with closing(sqlite3.connect(self.home / "state.db", timeout=30)) as database, database:
            database.execute("UPDATE daily_use SET day = date(day, '-1 day')")

    def write(self, name, content):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def settings(self):
        return load_settings(self.env, cwd=self.project)

    @asynccontextmanager
    async def connect(self, era="auto", serving=None, **client_options):
        """A real client, with the server in this process."""
        async with Services(self.settings()) as services:
            server = GembridgeServer(services, serving or ServerOptions())
            async with Client(server, mode=era, **client_options) as client:
                yield Agent(client)

    @asynccontextmanager
    async def spawn(self, *flags, era="auto", **client_options):
        """A real client, with `gembridge stdio` as a process of its own."""
        command, *args = [*COMMAND, "stdio", *flags]
        server = StdioServerParameters(command=command, args=args, env=self.env, cwd=self.project)
        async with Client(server, mode=era, **client_options) as client:
            yield Agent(client)

    def run(self, *args, stdin=""):
        """The command, to its end."""
        return run_command(list(map(str, args)), env=self.env, cwd=self.project, stdin=stdin)

    def run_at_terminal(self, *args):
        """The command, with a terminal for its input."""
        keyboard, terminal = os.openpty()
        try:
            argv = [*COMMAND, *map(str, args)]
            return subprocess.run(argv, env=self.env, cwd=self.project, stdin=terminal, capture_output=True, text=True)
        finally:
            os.close(keyboard)
            os.close(terminal)


class Agent:
    """Calls tools as a coding agent would, and holds every result to the contract."""

    def __init__(self, client):
        self.client = client

    async def raw(self, tool, progress_callback=None, /, **arguments):
        result = await self.client.call_tool(tool, arguments, progress_callback=progress_callback)
        [block] = result.content
        body = json.loads(block.text)
        assert len(block.text) <= 30_000
        assert result.structured_content == (body if isinstance(body, dict) else None)
        return body, result.is_error

    async def call(self, tool, /, **arguments):
        """One call, which must not fail."""
        body, failed = await self.raw(tool, **arguments)
        assert not failed, body
        return body

    async def answer(self, tool, /, **arguments):
        """Confirm if asked to, and poll to the end."""
        body, failed = await self.to_the_end(tool, arguments)
        assert not failed, body
        return body

    async def failure(self, tool, /, **arguments):
        body, failed = await self.to_the_end(tool, arguments)
        assert failed, body
        return body

    async def read_on(self, request_id, offset=0):
        text = ""
        while offset is not None:
            page = await self.call("analyze_result", request_id=request_id, offset=offset)
            text, offset = text + page["result"], page["next_offset"]
        return text

    async def to_the_end(self, tool, arguments):
        body, failed = await self.raw(tool, **arguments)
        if _status(body) == "needs_confirmation":
            body, failed = await self.raw(tool, **arguments, confirm_send_to_gemini=True)
        while _status(body) == "running":
            body, failed = await self.raw("analyze_result", request_id=body["request_id"])
        return body, failed


async def until(condition, *, every=0.01):
    with anyio.fail_after(60):
        while not condition():
            await anyio.sleep(every)


def log_text(lines, facts=None):
    """A server log, with `FACT-name` planted on the given lines (from 1)."""
    facts = facts or {}
    return "".join(
        f"2026-03-01T10:{n // 60 % 60:02}:{n % 60:02}Z ERROR FACT-{facts[n]} the disk is full\n"
        if n in facts
        else f"2026-03-01T10:{n // 60 % 60:02}:{n % 60:02}Z INFO worker-{n % 7} served request {n} in {n % 911} ms\n"
        for n in range(1, lines + 1)
    )


def marks(text):
    return set(re.findall(r"FACT-\w+", text))


def _status(body):
    return body.get("status") if isinstance(body, dict) else None
