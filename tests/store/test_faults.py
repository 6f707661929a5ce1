"""A store that is damaged, locked, or on a disk that fills."""

import sqlite3
import sys
import threading
from contextlib import closing

import anyio
import psutil
import pytest

from gembridge.store.database import Store
from gembridge.store.outages import StoreLocked
from tests.fake_gemini import faults
from tests.jobs.fleet.fleet import holds_all, question
from tests.support.daemons import Served, spawn
from tests.support.world import marks, until


def opened(world):
    return closing(sqlite3.connect(world.home / "state.db", isolation_level=None))


@pytest.mark.slow
async def test_a_damaged_reply_is_a_miss_and_is_paid_for_once(world, gemini):
    world.limit()
    damages = (
        "substr(body, 1, 40)",
        "replace(body, 'FACT-a', 'FACT-b')",
        "CAST(x'ff00' AS TEXT)",
        "x'ff'",
        "'{}'",
        "'[]'",
        "''",
    )
    async with world.connect() as agent:
        await agent.answer("analyze_large", task="What?", body="FACT-a")
        for paid, damage in enumerate(damages, 2):
            with opened(world) as database:
                database.executescript(f"UPDATE answers SET body = {damage}; UPDATE cuts SET body = {damage}")
            for _ in range(2):
                answer = await agent.answer("analyze_large", task="What?", body="FACT-a")
                assert (marks(answer["result"]), len(gemini.generations)) == ({"FACT-a"}, paid), damage


@pytest.mark.slow
async def test_a_damaged_result_says_so(world):
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="Hello", request_id="one")
        with opened(world) as database:
            database.execute("UPDATE jobs SET outcome = substr(outcome, 1, 40)")
        assert (await agent.failure("analyze_result", request_id="one"))["error"] == "store_corrupt"


@pytest.mark.slow
async def test_a_damaged_plan_says_to_ask_again(world, gemini):
    gemini.cue(faults.bad_request())
    async with world.connect() as agent:
        await agent.failure("gemini_generate", prompt="Hello", request_id="one")
    with opened(world) as database:
        database.execute("UPDATE job_specs SET spec = substr(spec, 1, 40)")
    assert "[snapshot_gone]" in world.run("jobs", "resume", "one").stderr


@pytest.mark.slow
async def test_calls_that_wait_for_a_held_lock_fail_together_and_reading_still_works(world, monkeypatch):
    monkeypatch.setattr("gembridge.store.engines.BUSY_SECONDS", 0.2)
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="Hello", request_id="earlier")
    with opened(world) as other:
        other.execute("BEGIN IMMEDIATE")
        async with world.connect() as agent:
            assert (await agent.call("quota_status"))["rows"]
            assert "result" in await agent.call("analyze_result", request_id="earlier")
            assert "locked" in (await agent.failure("gemini_generate", prompt="Again"))["message"]
        await _ten_writes_wait_once(world, monkeypatch)


async def _ten_writes_wait_once(world, monkeypatch):
    with closing(Store.open(world.settings())) as store:
        begin, waits, asked = store.database.begin, [], []

        def counted(connection, *, write):
            waits.append(write)
            return begin(connection, write=write)

        async def write():
            with pytest.raises(StoreLocked):
                await store.write(asked.append)

        monkeypatch.setattr(store.database, "begin", counted)
        async with anyio.create_task_group() as writers:
            for _ in range(10):
                writers.start_soon(write)
    assert (sum(waits), asked) == (1, [])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
async def test_replies_in_flight_when_the_disk_fills_reach_the_caller_and_are_stored_once_there_is_room(world, gemini):
    world.limit()
    arguments, facts = question("many", chunks=3)
    with spawn(world) as (process, url):
        server = psutil.Process(process.pid)
        room = server.rlimit(psutil.RLIMIT_FSIZE)
        async with Served(url, None).connect() as agent:
            await agent.answer("gemini_generate", prompt="The first request to a model goes alone.")
            gemini.cue(faults.hold(release := threading.Event()), times=None)
            await agent.call("analyze_large", **arguments, wait_seconds=0)
            await agent.call("gemini_generate", prompt="FACT-one", session_id="s", request_id="one", wait_seconds=0)
            await until(lambda: len(gemini.generations) == 5)
            server.rlimit(psutil.RLIMIT_FSIZE, (0, room[1]))
            release.set()

            for _ in range(2):
                one, notes = [await agent.answer("analyze_result", request_id=name) for name in ("one", "many")]
                assert (marks(one["result"]), marks(notes["result"])) == ({"FACT-one"}, set(facts))
                assert "clean run" not in notes["report"] and "disk is full" in str(notes["meta"]["warnings"])

            server.rlimit(psutil.RLIMIT_FSIZE, room)
            assert holds_all(await agent.answer("analyze_large", **arguments), facts)
            # Only the merge was still to be sent.
            assert len(gemini.generations) == 6
            assert "FACT-one" in (await agent.answer("gemini_generate", prompt="And?", session_id="s"))["result"]
