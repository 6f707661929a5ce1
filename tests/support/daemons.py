"""A gateway for one test, in this process or as the real command."""

import re
import subprocess
from contextlib import asynccontextmanager, contextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from gembridge.server.gateway.daemon import running
from gembridge.server.tool import ServerOptions
from tests.support.world import COMMAND, Agent

TOKEN = "test-token-for-loopback-only"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Served:
    def __init__(self, url, http, daemon=None, token=TOKEN):
        self.url, self.http, self.daemon, self.token = url, http, daemon, token
        self.bearer = {"Authorization": f"Bearer {token}"}

    @asynccontextmanager
    async def connect(self, era="auto", **options):
        async with httpx2.AsyncClient(headers=self.bearer, timeout=60, trust_env=False) as http:
            transport = streamable_http_client(f"{self.url}/mcp", http_client=http)
            async with Client(transport, mode=era, **options) as client:
                yield Agent(client)

    async def complete(self, **body):
        return await self.http.post("/v1/complete", json=body, headers=self.bearer)


def plain_http(url=""):
    """It sends no token."""
    return httpx2.AsyncClient(base_url=url, timeout=60, trust_env=False)


@asynccontextmanager
async def serve(world, **options):
    """`options` are the `serve` section of config.yaml."""
    world.env["GEMINI_MCP_TOKEN"] = TOKEN
    world.configure(serve={"port": 0, **options})
    async with running(world.settings(), ServerOptions()) as daemon, plain_http(daemon.url) as http:
        yield Served(daemon.url, http, daemon)


@contextmanager
def spawn(world):
    """The process and its address."""
    world.env["GEMINI_MCP_TOKEN"] = TOKEN
    command = [*COMMAND, "serve", "--port", "0"]
    with subprocess.Popen(command, env=world.env, cwd=world.project, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"(http://\S+)/mcp", process.stderr.readline())[1]
        finally:
            process.kill()


async def upload(agent, name, content):
    ticket = await agent.call("file_upload_ticket", filename=name, size_bytes=len(content))
    async with plain_http() as http:
        (await http.put(ticket["upload_url"], content=content)).raise_for_status()
    return ticket["upload_id"]


def sent(gemini):
    return "\n".join(call.text for call in gemini.generations)
