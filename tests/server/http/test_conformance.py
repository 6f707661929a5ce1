"""The official conformance suite, and the TypeScript SDK's client."""

import json
import re
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import httpx2
import pytest

from tests.support.daemons import BEARER, serve
from tests.support.programs import TOOLS, require
from tests.support.world import COMMAND

pytestmark = [pytest.mark.slow, pytest.mark.real_client]

SCENARIOS = ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"]
REQUEST_LINE = re.compile(rb"^(?:GET|POST|DELETE) /\S* HTTP/1\.1\r\n")


@asynccontextmanager
async def adding_the_token(url):
    """The suite cannot send one. Every other byte passes unchanged, the Host header included."""
    header = f"Authorization: {BEARER['Authorization']}\r\n".encode()

    async def pump(source, sink, scope):
        with suppress(anyio.BrokenResourceError):
            async for data in source:
                await sink.send(REQUEST_LINE.sub(lambda line: line[0] + header, data))
        scope.cancel()

    async def relay(near):
        far = await anyio.connect_tcp("127.0.0.1", httpx2.URL(url).port)
        async with near, far, anyio.create_task_group() as both:
            both.start_soon(pump, near, far, both.cancel_scope)
            both.start_soon(pump, far, near, both.cancel_scope)

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener, anyio.create_task_group() as tasks:
        tasks.start_soon(listener.serve, relay)
        yield f"http://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
        tasks.cancel_scope.cancel()


async def node(world, program, *arguments):
    ran = await anyio.run_process([program, *map(str, arguments)], cwd=world.project, env=world.env, check=False)
    assert ran.returncode == 0, (ran.stdout + ran.stderr).decode()
    return ran.stdout.decode()


@pytest.fixture(scope="module")
def node22():
    """The suite crashes on Node 20."""
    found = require("node")
    version = subprocess.check_output([found, "--version"], text=True)
    return found if int(version[1:].partition(".")[0]) >= 22 else require("node22")


@pytest.mark.parametrize("scenario", SCENARIOS)
async def test_the_official_suite_passes(world, node22, scenario):
    suite = Path(require("conformance")).parents[1] / "@modelcontextprotocol" / "conformance" / "dist" / "index.js"
    async with serve(world) as served, adding_the_token(served.url) as url:
        output = await node(world, node22, suite, "server", "--url", f"{url}/mcp", "--scenario", scenario)

    assert re.search(r"Passed: ([1-9])/\1, 0 failed, 0 warnings", output), output


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_the_typescript_client_completes_an_analysis(world, transport):
    require("conformance")  # The SDK is installed beside it.
    async with serve(world) as served:
        over_stdio = {"command": COMMAND[0], "args": [*COMMAND[1:], "stdio"], "env": world.env}
        entry = {"url": f"{served.url}/mcp", "headers": BEARER} if transport == "http" else over_stdio
        output = await node(world, require("node"), Path(__file__).with_name("analysis.mjs"), TOOLS, json.dumps(entry))

    [cited] = json.loads(output)["meta"]["citations"]
    assert cited == {"path": "app.log", "line": 2, "quote": "ERROR FACT-typescript", "verified": True}
