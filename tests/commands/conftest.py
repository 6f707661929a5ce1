import json
from contextlib import asynccontextmanager

import pytest

from gembridge.server.tool import Serving


@pytest.fixture
def project(world):
    return world.project


@pytest.fixture
def settings(world):
    return world.settings()


@pytest.fixture
def tools_file(tmp_path):
    return tmp_path / "declared.yaml"


@pytest.fixture
def declare(tools_file):
    def declare(*tools, file=tools_file, **top):
        file.write_text(json.dumps({"tools": tools, **top}, ensure_ascii=False), encoding="utf-8")
        return file

    return declare


@pytest.fixture
def connect(world, declare):
    """An agent, on a server of these tools alone."""

    def connect(*tools, era="auto", remote=False, inject=(), **top):
        serving = Serving(toolsets=("commands",), tools_file=declare(*tools, **top), remote=remote, inject=inject)
        return world.connect(era, serving)

    return connect


@pytest.fixture
def serve(connect):
    @asynccontextmanager
    async def serve(*tools, **top):
        async with connect(*tools, **top) as agent:
            yield agent.client

    return serve


@pytest.fixture
def call(connect):
    async def call(tool, /, security=None, **arguments):
        async with connect(tool, security=security) as agent:
            return await agent.answer("t", **arguments)

    return call


@pytest.fixture
def refusal(connect):
    async def refusal(tool, /, security=None, **arguments):
        async with connect(tool, security=security) as agent:
            return await agent.failure("t", **arguments)

    return refusal
