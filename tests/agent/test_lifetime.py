"""The real CLI's process ends when it should, leaves nothing behind, and its sessions carry on."""

import os
import signal
import threading

import anyio
import psutil
import pytest

from tests.agent.helpers import in_sandbox, is_alive, processes_of, read, shell, until, with_cli
from tests.fake_gemini import faults

pytestmark = [
    pytest.mark.slow,
    pytest.mark.real_client,
    pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals"),
]

STUBBORN = "[[sleep 0]]" + shell("touch begun; trap '' TERM HUP; sleep 300")


@pytest.fixture
def world(world):
    world.configure(agent={"approval": "all"})
    return with_cli(world)


async def stubborn_child(world):
    def sleepers():
        return [process.pid for process in processes_of(world) if process.info["name"] == "sleep"]

    await until(sleepers)
    return sleepers()[0]


def server_of(world):
    [server] = [child for child in psutil.Process().children() if child.cwd() == str(world.project)]
    return server


async def test_a_timeout_and_a_cancellation_end_their_own_work_and_no_other(world):
    world.gemini.cue(faults.hold(release := threading.Event()), containing="Another session.")
    async with world.connect() as agent:
        session = {"SESSION_ID": (await agent.call("gemini", PROMPT="The first turn."))["SESSION_ID"]}
        other = await agent.call("gemini", PROMPT="Another session.", wait_seconds=0)
        await until(lambda: len(world.gemini.generations) == 2)
        timed = await agent.call("gemini", PROMPT=STUBBORN, timeout_secs=5, wait_seconds=0, **session)
        child = await stubborn_child(world)
        result = await agent.failure("analyze_result", request_id=timed["request_id"])

        assert (result["code"], result["agent_messages"]) == ("timeout", "Working on it. ")
        assert (result["SESSION_ID"], result["files_changed"]) == (session["SESSION_ID"], ["begun"])
        assert world.run("undo").returncode == 0 and not (world.project / "begun").exists()
        await until(lambda: not is_alive(child))
        release.set()
        assert (await agent.answer("analyze_result", request_id=other["request_id"]))["success"]
        assert [process.info["name"] for process in processes_of(world)] == ["node"]

        async with anyio.create_task_group() as call:
            call.start_soon(lambda: agent.call("gemini", PROMPT=STUBBORN, **session))
            await stubborn_child(world)
            call.cancel_scope.cancel()
        await until(lambda: not processes_of(world))
    assert "The first turn." in world.gemini.generations[-1].text


async def test_a_one_shot_run_ends_with_its_handle_when_that_is_cancelled(world):
    in_sandbox(world)
    async with world.connect() as agent:
        handle = await agent.call("gemini", PROMPT=STUBBORN, wait_seconds=0)
        child = await stubborn_child(world)
        cancelled = await agent.call("analyze_result", request_id=handle["request_id"], cancel=True)

        assert (cancelled["status"], cancelled["success"], cancelled["code"]) == ("cancelled", False, "cancelled")
        await until(lambda: not is_alive(child) and not processes_of(world))
    async with world.connect() as agent:
        later = await agent.failure("analyze_result", request_id=handle["request_id"])

    assert later.items() >= (cancelled | {"agent_messages": "Working on it. ", "files_changed": ["begun"]}).items()
    assert later["SESSION_ID"]


async def test_a_session_outlives_a_process_that_died_grew_or_was_idle(world):
    world.write("sub/note.txt", "where it began")
    world.configure(agent={"idle_seconds": 1})
    async with world.connect() as agent:
        session = {"SESSION_ID": (await agent.call("gemini", PROMPT="One.", cwd="sub"))["SESSION_ID"]}
        world.gemini.cue(faults.silence(200))
        handle = await agent.call("gemini", PROMPT="Never answered.", wait_seconds=0, **session)
        await until(lambda: len(world.gemini.generations) == 2)
        processes_of(world)[0].kill()
        died = await agent.failure("analyze_result", request_id=handle["request_id"])

        assert (died["code"], died["SESSION_ID"]) == ("agent_failed", session["SESSION_ID"])
        assert len(world.gemini.generations) == 2
        assert (await agent.call("gemini", PROMPT="Two.", **session))["success"]
        await until(lambda: not processes_of(world))

    world.configure(agent={"max_memory_mb": 1})
    async with world.connect() as agent:
        result = await agent.call("gemini", PROMPT=read("note.txt"), **session)
        await until(lambda: not processes_of(world))

    assert "where it began" in result["agent_messages"]
    assert all(said in world.gemini.generations[-1].text for said in ("One.", "Two."))


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL], ids=["EOF", "SIGTERM", "SIGKILL"])
async def test_a_run_ends_with_its_server_and_is_never_replayed(world, ending):
    async with world.spawn() as agent:
        handle = await agent.call("gemini", PROMPT=STUBBORN, wait_seconds=0)
        child, server = await stubborn_child(world), server_of(world)
        if ending:
            server.send_signal(ending)
            await until(lambda: not is_alive(server.pid))
    if ending == signal.SIGKILL:
        # The CLI ends with its input, but nobody is left to kill a command that ignores SIGTERM.
        await until(lambda: {process.info["name"] for process in processes_of(world)} <= {"bash", "sleep"})
        os.kill(child, signal.SIGKILL)
    await until(lambda: not is_alive(child) and not processes_of(world))

    async with world.connect() as agent:
        result = await agent.failure("analyze_result", request_id=handle["request_id"])

    assert (result["success"], result["code"], "never replayed" in result["error"]) == (False, "interrupted", True)
    assert result["SESSION_ID"]
    assert (len(world.gemini.generations), processes_of(world)) == (1, [])
    if ending != signal.SIGKILL:
        assert result["agent_messages"] == "Working on it. "
