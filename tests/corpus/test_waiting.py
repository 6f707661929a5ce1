"""Reading is part of a call's wait."""

import threading

import anyio
import pytest

from gembridge.analysis.whole.plan import Planner
from gembridge.corpus.storing import Storer
from tests.support.people import person
from tests.support.world import marks, until

CALL = {"task": "List every FACT.", "path": "a.log", "wait_seconds": 0}


class HeldReading:
    def __init__(self):
        self.may_end, self.under_way = threading.Event(), 0


@pytest.fixture
def reading(world, all_is_large, monkeypatch):
    """The reading of a large file, which lasts until the test lets it end."""
    world.write("a.log", "FACT-one\n" * 2000)
    held, read = HeldReading(), Storer.read

    def slowly(storer, unread, workers, count):
        held.under_way += 1
        try:
            while not held.may_end.wait(0.01):
                workers.check_cancelled()
            return read(storer, unread, workers, count)
        finally:
            held.under_way -= 1

    monkeypatch.setattr(Storer, "read", slowly)
    monkeypatch.setattr("gembridge.corpus.reading._BYTES_A_FILE", 0)
    return held


async def test_a_handle_comes_while_reading_and_then_the_notice_and_the_same_id_may_be_confirmed(
    world, gemini, reading
):
    async with world.connect() as agent:
        handle = await agent.call("analyze_file", **CALL, request_id="mine", confirm_send_to_gemini=True)
        assert (handle["status"], handle["request_id"], handle["live"]["phase"]) == ("running", "mine", "reading_input")
        assert (await agent.call("analyze_file", **CALL, request_id="mine"))["status"] == "running"
        other = await agent.failure("analyze_file", **CALL | {"task": "Other?"}, request_id="mine")
        assert (other["error"], reading.under_way <= 1) == ("request_id_reused", True)

        reading.may_end.set()
        for _ in range(2):
            notice = await agent.call("analyze_result", request_id="mine")
            assert (notice["status"], notice["plan"]["files"], gemini.calls) == ("needs_confirmation", 1, [])
        await agent.call("analyze_file", **CALL, request_id="mine", confirm_send_to_gemini=True)
        assert marks((await agent.answer("analyze_result", request_id="mine"))["result"]) == {"FACT-one"}


@pytest.mark.parametrize("action", ["accept", "decline"])
async def test_analyze_result_asks_the_person(world, gemini, reading, era, action):
    async with world.connect(era, elicitation_callback=(asked := person(action))) as agent:
        handle = await agent.call("analyze_file", **CALL)
        reading.may_end.set()
        assert asked.asked == []
        body, failed = await agent.raw("analyze_result", request_id=handle["request_id"])

    assert len(asked.asked) == 1 and "a.log" in asked.asked[0]
    assert (failed, len(gemini.generations)) == ((False, 1) if action == "accept" else (True, 0))
    assert marks(body["result"]) == {"FACT-one"} if action == "accept" else body["error"] == "consent_declined"


async def test_with_consent_the_job_starts_though_nobody_waits(world, gemini, reading):
    world.configure(consent="off")
    async with world.connect() as agent, world.connect() as elsewhere:
        job_id = (await agent.call("analyze_file", **CALL))["request_id"]
        assert (await elsewhere.call("analyze_result", request_id=job_id, wait_seconds=0))["status"] == "running"
        reading.may_end.set()
        await until(lambda: gemini.generations)
        assert marks((await elsewhere.answer("analyze_result", request_id=job_id))["result"]) == {"FACT-one"}


@pytest.mark.slow
async def test_a_large_input_that_has_not_changed_is_cut_within_the_wait_too(world, monkeypatch):
    world.write("a.log", "FACT-one\n" * 2000)
    may_end, cut = threading.Event(), Planner.cut
    async with world.connect() as agent:
        await agent.answer("analyze_file", **CALL)
        monkeypatch.setattr("gembridge.corpus.reading._LARGE_BYTES", 10_000)
        monkeypatch.setattr("gembridge.bridge.pending.SMALL_INPUT_SECONDS", 3600)
        monkeypatch.setattr(Planner, "cut", lambda *arguments: (may_end.wait(20), cut(*arguments))[1])
        handle = await agent.call("analyze_file", **CALL | {"task": "Other?"})
        may_end.set()
    assert handle["live"]["phase"] == "reading_input"


async def test_a_refusal_after_the_handle_is_the_handles_result(world, reading):
    world.write("a.log", b"\x7fELF\0\1\2" * 999)
    async with world.connect() as agent, world.connect() as elsewhere:
        job_id = (await agent.call("analyze_file", **CALL))["request_id"]
        reading.may_end.set()
        for asker in (agent, elsewhere):
            assert (await asker.failure("analyze_result", request_id=job_id))["error"] == "binary_file_needs_conversion"


@pytest.mark.slow
async def test_another_process_gets_the_notice(world, reading):
    async with world.connect() as agent, world.connect() as elsewhere:
        job_id = (await agent.call("analyze_file", **CALL))["request_id"]
        reading.may_end.set()
        assert (await elsewhere.call("analyze_result", request_id=job_id))["status"] == "needs_confirmation"
        answer = await elsewhere.call(
            "analyze_file", **CALL | {"wait_seconds": 60}, request_id=job_id, confirm_send_to_gemini=True
        )
    assert marks(answer["result"]) == {"FACT-one"}


@pytest.mark.parametrize("where", ["here", pytest.param("elsewhere", marks=pytest.mark.slow)])
async def test_cancelling_the_handle_stops_the_reading(world, gemini, reading, where):
    world.configure(consent="off")
    async with world.connect() as agent, world.connect() as elsewhere:
        job_id = (await agent.call("analyze_file", **CALL))["request_id"]
        await until(lambda: reading.under_way)
        cancelled = await (agent if where == "here" else elsewhere).call(
            "analyze_result", request_id=job_id, cancel=True
        )
        await until(lambda: not reading.under_way)
        assert (
            cancelled["status"] == (await agent.failure("analyze_result", request_id=job_id))["status"] == "cancelled"
        )
        assert gemini.calls == []

        reading.may_end.set()
        assert marks((await agent.answer("analyze_file", **CALL, request_id=job_id))["result"]) == {"FACT-one"}


async def test_a_call_shows_progress_and_its_cancellation_stops_the_reading(world, gemini, reading, era):
    world.configure(consent="off")
    messages = []

    async def note(_progress, _total, message):
        messages.append(message)

    async def call():
        await agent.raw("analyze_file", note, task="?", path="a.log")

    async with world.connect(era) as agent:
        async with anyio.create_task_group() as calls:
            calls.start_soon(call)
            await until(lambda: reading.under_way and "Reading the input: 0%, 1 file to go" in messages)
            calls.cancel_scope.cancel()
        await until(lambda: not reading.under_way)
    assert gemini.calls == []


async def test_a_handle_whose_process_has_ended_says_to_repeat_the_call(world, reading):
    async with world.connect() as agent:
        job_id = (await agent.call("analyze_file", **CALL))["request_id"]
    async with world.connect() as agent:
        error = await agent.failure("analyze_result", request_id=job_id)
    assert error["error"] == "interrupted" and "Repeat the call" in error["fix"]
