"""A command that outlives us, or never stops printing."""

import random
import sys
import tracemalloc

import psutil
import pytest

from gembridge.errors import UsageError
from gembridge.processes.guardian import temporary_folder
from gembridge.processes.output import CapturedOutput
from tests.agent.helpers import is_alive
from tests.support.command import run_command
from tests.support.world import until
from tests.user_tools.entries import python

# It starts a child that leaves its session, and then kills the server.
KILLER = """
import os, signal, subprocess, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"], start_new_session=True)
with open("pids", "w") as file:
    print(os.getpid(), child.pid, file=file)
os.kill(os.getppid(), signal.SIGKILL)
time.sleep(120)
"""
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.mark.slow
@posix
async def test_a_command_and_its_children_end_when_the_server_is_killed(world, declare):
    with pytest.raises(Exception, match=r"(?i)closed|group"):
        async with world.spawn("--tools-file", str(declare(python(KILLER, timeout=100)))) as agent:
            await agent.call("t")
    pids = [int(pid) for pid in (world.project / "pids").read_text().split()]
    await until(lambda: not any(map(is_alive, pids)))


def die_with_a_temporary_folder():
    with temporary_folder() as folder:
        (folder / "copy").write_text("text")
        print(folder, end="", flush=True)
        psutil.Process().kill()


@pytest.mark.slow
@posix
async def test_a_temporary_folder_goes_when_its_process_is_killed(world, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    env = world.env | {"TMPDIR": str(temporary)}
    assert str(temporary) in run_command([], env=env, cwd=world.project, before=die_with_a_temporary_folder).stdout
    await until(lambda: not any(temporary.iterdir()))


@pytest.mark.slow
async def test_long_output_is_not_held_in_memory(refusal, monkeypatch):
    """It is measured up to the point where the output is read like any file."""

    async def stop(*_, **__):
        raise UsageError("stopped", "", "", peak=tracemalloc.get_traced_memory()[1])

    monkeypatch.setattr("gembridge.app.run_tool.read_inputs", stop)
    tool = python("for _ in range(64): print('\\x1b[31mline of red text\\x1b[0m' * 40 + '\\n' * (1 << 20))", ask="Why?")
    tracemalloc.start()
    try:
        assert (await refusal(tool))["peak"] < 32 << 20
    finally:
        tracemalloc.stop()


def test_the_start_and_end_are_kept_however_the_output_arrives():
    chance = random.Random(1)
    for _ in range(300):
        output, whole = CapturedOutput(most := chance.randint(2, 30)), b""
        for _ in range(chance.randint(0, 6)):
            output.add(piece := chance.randbytes(chance.randint(0, 25)))
            whole += piece
        lost = max(len(whole) - most, 0)
        gap = f"\n[... {lost} bytes left out ...]\n".encode() * bool(lost)
        assert output.data == whole[: most // 2] + gap + whole[most // 2 + lost :]
        assert whole.endswith(output.ending(7)) and len(output.ending(1)) == min(len(whole), 1)
