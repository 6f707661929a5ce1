"""`gemini_generate(session_id=)`."""

import threading

import anyio
import pytest

from tests.fake_gemini import faults
from tests.support.world import marks, until


@pytest.mark.slow
async def test_a_conversation_outlives_the_server_and_keeps_its_system_instruction(world, gemini):
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="FACT-a", system="Be brief.", session_id="one")
        await agent.answer("gemini_generate", prompt="FACT-other", session_id="two")
    async with world.connect() as agent:
        answer = await agent.answer("gemini_generate", prompt="FACT-b", session_id="one")

    assert marks(answer["result"]) == {"FACT-a", "FACT-b"}
    assert [turn["role"] for turn in gemini.calls[-1].body["contents"]] == ["user", "model", "user"]
    assert "Be brief." in str(gemini.calls[-1].body["systemInstruction"])


async def test_a_failed_turn_stays_out(world, gemini):
    gemini.cue(faults.blocked())
    async with world.connect() as agent:
        await agent.failure("gemini_generate", prompt="FACT-blocked", session_id="one")
        assert marks((await agent.answer("gemini_generate", prompt="FACT-b", session_id="one"))["result"]) == {"FACT-b"}


@pytest.mark.slow
async def test_turns_sent_together_take_their_turn(world, gemini):
    world.limit()
    async with world.connect() as agent, anyio.create_task_group() as turns:
        for prompt in "abc":
            turns.start_soon(lambda prompt: agent.answer("gemini_generate", prompt=prompt, session_id="one"), prompt)

    assert [len(call.body["contents"]) for call in gemini.calls] == [1, 3, 5]


async def test_a_history_that_outgrows_the_limit_is_trimmed_with_a_warning(world, gemini):
    world.limit(tpm=5000)
    async with world.connect() as agent:
        for digit in "123":
            answer = await agent.answer("gemini_generate", prompt=digit * 2000, session_id="one")

    assert "1111" not in gemini.calls[-1].text and "2222" in gemini.calls[-1].text
    assert answer["report"].endswith("history trimmed")
    assert "oldest 1 turn" in answer["meta"]["warnings"][0]


@pytest.mark.slow
async def test_a_conversation_that_was_deleted_is_refused_as_expired(world, gemini):
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="FACT-a", session_id="merger-talks")
        for _ in range(2):
            assert world.run("prune", "--all").returncode == 0
        assert not any(b"merger-talks" in file.read_bytes() for file in world.home.glob("state.db*"))
        refusal = await agent.failure("gemini_generate", prompt="And then?", session_id="merger-talks")
        await agent.answer("gemini_generate", prompt="FACT-b", session_id="new")

    assert refusal["error"] == "session_expired" and "expired" in refusal["message"]
    assert len(gemini.generations) == 2


@pytest.mark.slow
async def test_a_conversation_is_not_deleted_during_a_turn(world, gemini):
    gemini.cue(faults.hold(release := threading.Event()), containing="FACT-b")
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="FACT-a", session_id="one")
        job = await agent.call("gemini_generate", prompt="FACT-b", session_id="one", wait_seconds=0)
        await until(lambda: len(gemini.generations) == 2)
        world.run("prune", "--all")
        release.set()
        await agent.answer("analyze_result", request_id=job["request_id"])
        answer = await agent.answer("gemini_generate", prompt="FACT-c", session_id="one")

    assert marks(answer["result"]) == {"FACT-a", "FACT-b", "FACT-c"}
