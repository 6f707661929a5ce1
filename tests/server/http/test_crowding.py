"""Uploads that stall, and tickets that are never used."""

import socket
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import psutil
import pytest

from gembridge.server.http.transfer import _PLACES
from tests.support.clocks import clock
from tests.support.daemons import Served, plain_http, serve, spawn, upload
from tests.support.world import until

__all__ = ["clock"]


def stall(url, size):
    address = urlsplit(url)
    connection = socket.create_connection((address.hostname, address.port))
    head = f"PUT {address.path}?{address.query} HTTP/1.1\r\nHost: {address.netloc}\r\nContent-Length: {size}\r\n\r\n"
    connection.sendall(head.encode() + b"x")
    return connection


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's open files")
async def test_one_persons_stalled_uploads_stop_neither_the_daemon_nor_anyone_else(world, monkeypatch):
    limited = ["sh", "-c", 'ulimit -n 256; exec "$@"', "sh", sys.executable, "-m", "gembridge"]
    monkeypatch.setattr("tests.support.daemons.COMMAND", limited)
    token = world.run("tokens", "add", "alice").stdout.strip()
    with spawn(world) as (process, url), ExitStack() as stalled:
        async with Served(url, None, token=token).connect() as alice:
            ticket = await alice.call("file_upload_ticket", filename="a.log", size_bytes=9)
        for _ in range(300):
            stalled.enter_context(stall(ticket["upload_url"], 9))
        async with plain_http(url) as http, Served(url, None).connect() as owner:
            assert (await http.get("/healthz")).status_code == 200
            await owner.answer("analyze_file", task="What?", upload_id=await upload(owner, "b.log", b"FACT-b"))
        assert psutil.Process(process.pid).num_fds() < 220
        process.kill()
        assert len(process.stderr.read()) < 1000


@pytest.mark.slow
async def test_a_stalled_upload_gives_its_place_to_one_that_waits(world, monkeypatch):
    monkeypatch.setattr("gembridge.server.http.places.MOST_FOR_A_PERSON", 1)
    monkeypatch.setattr("gembridge.server.http.places.CROWDED_STALL_SECONDS", 0)
    async with serve(world) as served, served.connect() as agent:
        ticket = await agent.call("file_upload_ticket", filename="a.log", size_bytes=9)
        with stall(ticket["upload_url"], 9) as stalled:
            await until(lambda: _PLACES._taken)
            await upload(agent, "b.log", b"text")
            assert stalled.recv(12) == b"HTTP/1.1 408"


@pytest.mark.slow
async def test_a_tickets_room_is_freed_when_it_expires_and_one_larger_than_the_store_is_refused_for_good(world, clock):
    world.configure(retention={"blob_mb": 1})
    most = {"filename": "a.log", "size_bytes": 700_000}
    async with serve(world, ticket_seconds=600) as served, served.connect() as agent:
        never = await agent.failure("file_upload_ticket", filename="a.log", size_bytes=2 << 20)
        await agent.call("file_upload_ticket", **most)
        later = await agent.failure("file_upload_ticket", **most)
        clock.skipped += later["retry_after_s"]
        await agent.call("file_upload_ticket", **most)
    assert (never["error"], "retry_after_s" in never, "retention.blob_mb" in never["fix"]) == (
        "file_too_large",
        False,
        True,
    )
    assert later["error"] == "store_full" and later["retry_after_s"] <= 601
