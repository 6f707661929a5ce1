"""Jobs outlive their calls, their clients and their processes."""

import json
import random
import re
import signal
import subprocess
import sys
import threading

import anyio
import psutil
import pytest

from gembridge.jobs import waiting
from tests.fake_gemini import faults
from tests.support.world import CHAIN, COMMAND, log_text, marks, until

FACTS = {line: f"at{line}" for line in range(50, 630, 100)}
LOG = log_text(630, FACTS)
SIX_CHUNKS = {"task": "What?", "body": LOG, "chunk_tokens": 4400}
ALL_MARKS = {f"FACT-{name}" for name in FACTS.values()}


@pytest.fixture
def two_requests(world):
    """One model that takes two requests and then makes the rest wait."""
    world.limit(rpm=2)
    world.set_minute(600)
    world.configure(chain=CHAIN[:1])


def step_of(call):
    return (re.findall(r"\[CHUNK (\d+)/", call.text) or ["merge"])[0]


async def two_chunks_done(agent, request_id):
    with anyio.fail_after(60):
        while (await agent.call("analyze_result", request_id=request_id, wait_seconds=0.05))["live"]["pct"] < 28:
            pass


def servers():
    return {child for child in psutil.Process().children() if child.cmdline()[-1:] == ["stdio"]}


async def test_a_call_that_passes_its_wait_returns_a_handle_and_polls_carry_progress(world, gemini, era):
    gemini.cue(faults.hold(release := threading.Event()))
    progress, logged = [], []

    async def on_progress(done, _total, message):
        progress.append((done, message))
        release.set()

    async def on_log(params):
        logged.append(params.data)

    async with world.connect(era, logging_callback=on_log, log_level="info") as agent:
        handle = await agent.call("analyze_large", task="What?", body="FACT-a", wait_seconds=0.1)
        answer, _ = await agent.raw("analyze_result", on_progress, request_id=handle["request_id"])
        await until(lambda: logged)

    assert handle["status"] == "running"
    assert "FACT-a" in answer["result"]
    assert progress and [done for done, _ in progress] == sorted({done for done, _ in progress})


async def test_an_unknown_handle_says_so(world):
    async with world.connect() as agent:
        assert (await agent.call("analyze_result", request_id="nothing"))["status"] == "unknown"


async def test_a_request_id_is_refused_for_other_input_and_runs_again_after_a_failure(world, gemini):
    gemini.cue(faults.bad_request())
    question = {"task": "What?", "body": "FACT-a", "request_id": "mine"}
    async with world.connect() as agent:
        assert (await agent.failure("analyze_large", **question))["error"] == "bad_request"
        assert (await agent.failure("analyze_large", **question | {"body": "b"}))["error"] == "request_id_reused"
        answer = await agent.answer("analyze_large", **question)
        assert await agent.answer("analyze_large", **question) == answer
    assert len(gemini.calls) == 2


@pytest.mark.slow
async def test_a_job_whose_client_closed_is_carried_on_from_its_snapshot(world, gemini, two_requests, era):
    log = world.write("a.log", LOG)
    question = {"task": "What?", "path": "a.log", "chunk_tokens": 4400, "request_id": "job"}
    async with world.spawn(era=era) as agent, anyio.create_task_group() as calls:
        await agent.call("analyze_file", **question)
        await agent.call("analyze_file", **question, confirm_send_to_gemini=True, wait_seconds=0)
        await two_chunks_done(agent, "job")
        calls.cancel_scope.cancel()
    log.write_text("FACT-never-consented-to")
    world.limit()

    assert json.loads(world.run("jobs", "list", "--json").stdout)[0]["status"] == "paused"
    async with world.connect() as agent:
        answer = await agent.answer("analyze_result", request_id="job")

    assert marks(answer["result"]) == ALL_MARKS
    assert len(gemini.calls) == answer["meta"]["requests_spent"] == 7


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.parametrize("leave", [lambda server: server.stdin.close(), lambda server: server.terminate()])
@pytest.mark.slow
async def test_a_client_that_leaves_in_the_middle_of_a_call_does_not_cancel_its_job(world, gemini, two_requests, leave):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    call = {"name": "analyze_large", "arguments": {**SIX_CHUNKS, "request_id": "job", "wait_seconds": 600}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": call},
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen([*COMMAND, "stdio"], env=world.env, cwd=world.project, text=True, **pipes) as server:
        server.stdin.writelines(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        server.stdin.flush()
        await until(lambda: len(gemini.answered) == 2)
        leave(server)
        assert server.wait(30) == 0

    world.limit()
    async with world.connect() as agent:
        assert marks((await agent.answer("analyze_result", request_id="job"))["result"]) == ALL_MARKS


@pytest.mark.slow
async def test_a_server_killed_at_twenty_moments_loses_nothing_and_resends_no_finished_chunk(world, gemini):
    """Each server carries on the job that the last one left, and is killed a few requests later."""
    rng, kills, job = random.Random(20), 0, 0
    world.limit(rpm=2)
    world.set_minute(0.05)
    world.configure(chain=CHAIN[:1])
    gemini.latency = 0.02
    while kills < 20:
        job, first_call = job + 1, len(gemini.calls)
        question = SIX_CHUNKS | {"task": f"Question {job}?", "request_id": f"job-{job}"}
        for attempt in range(4):
            others, sent = servers(), len(gemini.calls)
            async with world.spawn() as agent:
                [server] = servers() - others
                tool, arguments = ("analyze_result", {}) if attempt else ("analyze_large", question)
                state = await agent.call(tool, **arguments | {"request_id": f"job-{job}", "wait_seconds": 0})
                if state.get("status") != "running":
                    break
                wanted = sent + rng.choice([0, 1, 1, 2, 3])
                await until(lambda: len(gemini.calls) >= wanted or merged(gemini.calls[sent:]))  # noqa: B023
                await anyio.sleep(rng.uniform(0, 0.03))
                server.kill()
                kills += 1
        async with world.connect() as agent:
            answer = await agent.answer("analyze_result", request_id=f"job-{job}")
            ledger = (await agent.call("router_logs", request_id=f"job-{job}", n=100))["calls"]

        assert marks(answer["result"]) == ALL_MARKS and answer["report"].endswith("clean run")
        # A step is finished once its reply is in the ledger, and no request for it may follow that one.
        finished = set()
        for row in reversed(ledger):
            assert row["request_id"] not in finished
            finished |= {row["request_id"]} if row["status"] == "ok" else set()
        assert len(finished) == 7
        assert len(gemini.calls) - first_call <= len(ledger)


def merged(calls):
    return any(step_of(call) == "merge" for call in calls)


@pytest.mark.slow
async def test_a_job_has_one_owner_however_many_processes_follow_it(world, gemini, two_requests):
    async with world.connect() as agent:
        await agent.call("analyze_large", **SIX_CHUNKS, request_id="job", wait_seconds=0)
        await two_chunks_done(agent, "job")
    world.limit()
    answers = []

    async def follow():
        async with world.connect() as agent:
            answers.append(await agent.answer("analyze_result", request_id="job"))

    async with anyio.create_task_group() as followers:
        for _ in range(3):
            followers.start_soon(follow)

    assert answers[0] == answers[1] == answers[2]
    assert sorted(map(step_of, gemini.calls)) == [*"123456", "merge"]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["protocol", "tool", "command"])
async def test_cancelling_stops_further_requests_and_resuming_pays_only_for_the_rest(
    world, gemini, era, how, monkeypatch
):
    monkeypatch.setattr(waiting, "LOCAL_POLL_SECONDS", 0.01)
    world.limit()
    gemini.cue(faults.hold(release := threading.Event()), times=None)
    async with world.connect(era) as agent:
        async with anyio.create_task_group() as calls:
            wait = 600 if how == "protocol" else 0
            calls.start_soon(lambda: agent.raw("analyze_large", **SIX_CHUNKS, request_id="job", wait_seconds=wait))
            await until(lambda: len(gemini.calls) == 6)
            calls.cancel_scope.cancel()
        if how == "tool":
            assert (await agent.call("analyze_result", request_id="job", cancel=True))["status"] == "cancelled"
        elif how == "command":
            assert world.run("jobs", "cancel", "job").returncode == 0
        assert (await agent.failure("analyze_result", request_id="job"))["error"] == "cancelled"
        release.set()
        with anyio.fail_after(60):
            while (await agent.call("router_logs", status="planned"))["calls"]:
                await anyio.sleep(0.02)
        assert len(gemini.calls) == 6

        again = await agent.answer("analyze_large", **SIX_CHUNKS, request_id="job")
    assert (marks(again["result"]), len(gemini.calls)) == (ALL_MARKS, 7)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX signals")
@pytest.mark.slow
async def test_ctrl_c_stops_a_job_that_the_terminal_can_show_and_resume(world, gemini, two_requests):
    world.write("a.log", LOG)
    ask = [*COMMAND, "ask", "What?", "a.log", "--chunk-tokens", "4400", "--request-id", "job"]
    with subprocess.Popen(ask, env=world.env, cwd=world.project, stderr=subprocess.PIPE, text=True) as asking:
        while (line := asking.stderr.readline()) and "Read 2 of" not in line and len(gemini.answered) < 2:
            pass
        asking.send_signal(signal.SIGINT)
        said = asking.stderr.read()

    assert asking.returncode == 130
    assert "gembridge jobs resume job" in said and "Traceback" not in said
    assert json.loads(world.run("jobs", "show", "job", "--json").stdout)["error"] == "cancelled"

    world.limit()
    resumed = world.run("jobs", "resume", "job")
    assert (resumed.returncode, marks(resumed.stdout)) == (0, ALL_MARKS)
    assert len(gemini.calls) <= 8
