"""Wrong counts, a wrong clock, and more jobs than the day has room for."""

import threading
from dataclasses import replace

import anyio
import pytest

from tests.fake_gemini import faults
from tests.jobs.fleet.fleet import holds_all, question
from tests.support.daemons import Served, serve
from tests.support.world import CHAIN, log_text


@pytest.mark.slow
@pytest.mark.parametrize("tokens", [5_000_000, 200_000])
async def test_an_impossible_token_count_teaches_nothing(world, gemini, tokens):
    world.write("a.log", log_text(500))
    gemini.cue(faults.Fault(lambda turn: replace(turn, tokens=tokens).write(turn.answer())))
    async with world.connect() as agent:
        before = await agent.call("analyze_files", task="Why?", paths=["a.log"], dry_run=True)
        await agent.answer("analyze_files", task="What?", paths=["a.log"])
        after = await agent.call("analyze_files", task="Why?", paths=["a.log"], dry_run=True)
        [call] = (await agent.call("router_logs"))["calls"]
    assert after["plan"]["tokens"] == before["plan"]["tokens"] > call["tokens_in"] / 2


@pytest.mark.parametrize("limited_by", ["the ledger", "a 429"])
async def test_a_minute_lasts_a_minute_after_the_clock_is_set_back(world, gemini, clock, limited_by):
    world.limit(rpm=1 if limited_by == "the ledger" else 100)
    world.configure(chain=CHAIN[:1], window_seconds=60)
    gemini.window_seconds = 0
    gemini.cue(faults.minute_quota(delay=50, value=100), times=int(limited_by == "a 429"))
    async with world.connect() as agent:
        await agent.raw("gemini_generate", prompt="a", wait_for_minute_limits=False)
        clock.skipped -= 7200
        refused = await agent.failure("gemini_generate", prompt="b", wait_for_minute_limits=False)
        await agent.answer("gemini_generate", prompt="c")
    assert 30 < refused["retry_after_s"] < 70 and clock.skipped < -7100


@pytest.mark.slow
@pytest.mark.parametrize("limited_by", ["the quota", "a share"])
async def test_of_ten_jobs_those_that_cannot_finish_today_are_refused_before_they_spend(world, gemini, limited_by):
    world.limit(rpd=4 if limited_by == "the quota" else 100)
    token = world.run(
        "tokens", "add", "alice", "--daily-requests", 16 if limited_by == "a share" else 99
    ).stdout.strip()
    gemini.cue(faults.hold(release := threading.Event()), times=None)
    questions, started = {f"job{n}": question(f"job{n}", chunks=5) for n in range(10)}, {}

    async def start(name):
        started[name], _ = await agent.raw("analyze_large", **questions[name][0], wait_seconds=0)

    async with serve(world) as served, Served(served.url, None, token=token).connect() as agent:
        async with anyio.create_task_group() as callers:
            for name in questions:
                callers.start_soon(start, name)
        release.set()
        ended = {
            name: (await agent.to_the_end("analyze_result", {"request_id": name}))[0]
            for name in questions
            if "error" not in started[name]
        }
    outcomes = started | ended
    finished = [name for name, body in outcomes.items() if "error" not in body]
    assert len(finished) == 3 and all(holds_all(outcomes[name], questions[name][1]) for name in finished)
    assert {body.get("error") for body in outcomes.values()} == {
        None,
        "share_exhausted" if limited_by == "a share" else "plan_budget_insufficient",
    }
    assert len(gemini.generations) == 15


@pytest.mark.slow
async def test_a_job_on_another_model_takes_nothing_from_this_one(world, gemini):
    world.limit(rpd=5)
    gemini.cue(faults.hold(release := threading.Event()), times=None)
    async with world.connect() as agent:
        for name, model in (("a", CHAIN[0]), ("b", CHAIN[1]), ("c", CHAIN[1])):
            arguments = question(name, chunks=5)[0] | {"model": model}
            started, _ = await agent.raw("analyze_large", **arguments, wait_seconds=0)
        release.set()
        assert started.get("error") or await agent.failure("analyze_result", request_id="c")
        for name in ("a", "b"):
            assert (await agent.answer("analyze_result", request_id=name))["meta"]["coverage"] == 1
    assert len(gemini.generations) == 10


@pytest.mark.slow
async def test_a_yes_does_not_outlast_its_hour_when_the_clock_is_set_back(world, clock):
    asked = {"task": "What?", "paths": [world.write("a.txt", "One").name]}
    async with world.connect() as agent:
        await agent.answer("analyze_files", **asked)
        clock.skipped -= 7200
        assert (await agent.call("analyze_files", **asked))["status"] == "needs_confirmation"
        await agent.answer("analyze_files", **asked)


@pytest.mark.slow
async def test_neither_an_investigation_nor_a_resumed_job_takes_what_a_running_job_needs(world, gemini):
    world.limit(rpd=9)
    world.configure(chain=CHAIN[:1])
    world.write("a.txt", "FACT-one")
    async with world.connect() as agent:
        gemini.cue(faults.hold(release := threading.Event()), times=None)
        await agent.call("analyze_large", **question("a", chunks=5)[0], wait_seconds=0)
        await agent.raw("analyze_result", request_id="a", cancel=True)
        [row, *_] = (await agent.call("quota_status"))["rows"]
        started = await agent.call("analyze_large", **question("b", chunks=row["rpd_left"])[0], wait_seconds=0)
        refused = await agent.failure("investigate", task="What?", paths=["a.txt"])
        resumed = await anyio.to_thread.run_sync(world.run, "jobs", "resume", "a")
        release.set()
        assert (await agent.answer("analyze_result", request_id=started["request_id"]))["meta"]["coverage"] == 1
    assert "that running jobs need" in refused["message"] and "that running jobs need" in resumed.stderr
