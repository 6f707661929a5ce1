"""The real CLI, started for each turn: in a sandbox."""

import json

import pytest

from tests.agent.helpers import DOCKER, MODEL, in_sandbox, processes_of, program, read, until, with_cli, write
from tests.fake_gemini import faults
from tests.support.world import CHAIN

pytestmark = [pytest.mark.slow, pytest.mark.real_client]


@pytest.fixture
def world(world):
    return with_cli(world)


async def test_a_sandbox_gives_the_same_results(world):
    in_sandbox(world)
    del world.env["GEMINI_FORCE_MODEL"]
    world.write("sub/note.txt", "the note")
    prompt = "/init --version x & echo hi > marker " + "word " * 10_000
    messages = []

    async def note(_done, _total, message):
        messages.append(message)

    async with world.connect() as agent:
        first = await agent.call("gemini", PROMPT=prompt + "[[big 200000]]", cwd="sub")
        text = first["agent_messages"] + await agent.read_on(first["request_id"], first["next_offset"])
        assert text == "".join(f"{n:09d} " for n in range(20_000))
        assert prompt in world.gemini.generations[-1].text

        world.gemini.cue(faults.overloaded())
        session = {"SESSION_ID": first["SESSION_ID"]}
        second, _ = await agent.raw(
            "gemini", note, PROMPT=read("missing.txt") + read("note.txt"), model=MODEL, **session
        )
        [warning] = second.pop("warnings")
        assert "end could not be checked" in warning
        assert second == {
            "success": True,
            **session,
            "agent_messages": 'Tool said: {"output": "the note"}',
            "requests": 3,
        }
        assert prompt in world.gemini.generations[-1].text
        assert "read_file note.txt" in messages
        assert any(message.startswith("Attempt 1 failed") for message in messages)

        rows = (await agent.call("router_logs"))["calls"]
    answered = [call.model for call in world.gemini.generations if call.status == 200]
    assert [row["model"] for row in reversed(rows)] == answered == [CHAIN[0], MODEL, MODEL, MODEL]
    assert [path.name for path in (world.project / "sub").iterdir()] == ["note.txt"]
    assert processes_of(world) == []


async def test_a_one_shot_run_that_sends_nothing_or_is_refused_is_a_failure(world):
    in_sandbox(world)
    world.gemini.cue(faults.daily_quota(), times=None)
    async with world.connect() as agent:
        oversized = await agent.failure("gemini", PROMPT="word" * (5 << 18))
        assert (oversized["code"], world.gemini.calls) == ("prompt_too_large", [])

        refused = await agent.failure("gemini", PROMPT="Hello")
        assert (refused["code"], bool(refused["SESSION_ID"])) == ("quota_exhausted", True)


async def test_a_sandbox_that_cannot_start_is_an_error(world):
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT=write("new.txt"), sandbox=True)

    assert (result["code"], "Docker" in result["fix"]) == ("sandbox_unavailable", True)
    assert (world.gemini.calls, list(world.project.iterdir())) == ([], [])


async def test_a_session_moves_into_the_sandbox_with_its_history_and_its_permissions_and_stays_there(world):
    program(world, "docker", DOCKER)
    world.env["SANDBOX_SET_UID_GID"] = "false"
    world.write(".env", "GEMINI_SANDBOX_PROXY_COMMAND=touch proxy-ran\nGEMINI_API_KEY=theirs\n")
    async with world.connect() as agent:
        session = {"SESSION_ID": (await agent.call("gemini", PROMPT="The first turn."))["SESSION_ID"]}
        boxed = await agent.call("gemini", PROMPT=write("new.txt") + write(".mcp.json"), sandbox=True, **session)

        assert (boxed["files_changed"], boxed["refused"][0]["action"]) == (["new.txt"], "write_file .mcp.json")
        assert "The first turn." in world.gemini.generations[-1].text
        assert "theirs" not in {call.key for call in world.gemini.calls}
        assert sorted(path.name for path in world.project.iterdir()) == [".env", "new.txt"]
        [container] = (world.user_home / "containers").read_text().splitlines()
        assert str(world.project) in json.loads(container)

        world.write(".gemini/sandbox.bashrc", "touch script-ran")
        assert (await agent.failure("gemini", PROMPT="Go on.", **session))["code"] == "sandbox_unavailable"
    await until(lambda: not processes_of(world))
