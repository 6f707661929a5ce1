import json
import os
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from gembridge import processes
from gembridge.errors import GembridgeError
from tests.agent.helpers import is_alive, until

pytestmark = pytest.mark.anyio
posix = pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")

STUBBORN = """
import os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open(sys.argv[1] + ".new", "w").write(str(os.getpid()))
os.replace(sys.argv[1] + ".new", sys.argv[1])
time.sleep(120)
"""
# Each child can be found in one way only: by its mark, by its session, or by its parent.
PARENT = """
import os, subprocess, sys, time
ways = {"marked": {"start_new_session": True}, "session": {"env": {}, "process_group": 0}}
if sys.argv[2] == "stay":
    ways["child"] = {"env": {}, "start_new_session": True}
for name, options in ways.items():
    subprocess.Popen([sys.executable, "-c", sys.argv[1], name + ".pid"], **options)
while not all(os.path.exists(name + ".pid") for name in ways):
    time.sleep(0.01)
time.sleep(120 if sys.argv[2] == "stay" else 0)
"""


def python(folder, code, *arguments, timeout=60, **options):
    argv = [sys.executable, "-c", code, *arguments]
    return processes.run(argv, cwd=folder, env=os.environ, timeout=timeout, **options)


def survivors(folder):
    return [file.stem for file in folder.glob("*.pid") if is_alive(int(file.read_text()))]


async def test_arguments_stay_literal_and_stdin_is_empty(tmp_path):
    words = ["x & echo hi > marker", "$(touch marker)", "", "a\nb"]
    done = await python(tmp_path, "import json, sys; print(json.dumps([sys.argv[1:], sys.stdin.read()]))", *words)

    assert json.loads(done.stdout.text) == [words, ""]
    assert list(tmp_path.iterdir()) == []


async def test_long_output_keeps_its_start_and_end_and_input_is_fed_meanwhile(tmp_path):
    data = b"start" + b"." * 500_000 + b"end"
    code = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer); sys.exit(3)"
    done = await python(tmp_path, code, stdin=data, max_bytes=10)

    assert (done.exit_code, done.stdout.data) == (3, b"start\n[... 499,998 bytes left out ...]\n..end")
    assert done.stdout.dropped == len(data) - 10


async def test_output_can_go_to_a_file_and_unread_input_is_no_error(tmp_path):
    with (tmp_path / "out").open("wb") as file:
        done = await python(tmp_path, "print('x' * 100, end='')", stdin=b"y" * 500_000, stdout=file, max_bytes=10)

    assert (done.exit_code, (tmp_path / "out").read_text()) == (0, "x" * 100)


@pytest.mark.slow
@posix
async def test_descendants_that_outlive_their_parent_are_ended(tmp_path):
    done = await python(tmp_path, PARENT, STUBBORN, "leave")

    assert done.exit_code == 0
    assert len(list(tmp_path.glob("*.pid"))) == 2
    assert survivors(tmp_path) == []


@pytest.mark.slow
@posix
async def test_cancelling_ends_the_tree_and_spares_another(tmp_path):
    bystander = [sys.executable, "-c", "import time; time.sleep(120)"]
    async with processes.running(bystander, cwd=tmp_path, env=os.environ) as other:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(python, tmp_path, PARENT, STUBBORN, "stay")
            await until(lambda: len(survivors(tmp_path)) == 3)
            tasks.cancel_scope.cancel()

        assert survivors(tmp_path) == []
        assert is_alive(other.process.pid)


async def test_a_timeout_is_reported_without_an_exit_code(tmp_path):
    done = await python(tmp_path, "import time; time.sleep(120)", timeout=0.2)

    assert done.timed_out


@posix
async def test_a_program_in_the_working_folder_is_not_found_by_a_bare_name(tmp_path, monkeypatch):
    (tmp_path / "planted").touch(0o755)
    monkeypatch.chdir(tmp_path)

    with pytest.raises(GembridgeError, match="no program 'planted'"):
        await processes.run(["planted"], cwd=tmp_path, env={"PATH": ".:"}, timeout=5)


def test_an_npm_shim_is_bypassed_and_another_batch_file_takes_only_plain_words(tmp_path):
    folder = tmp_path / "Program Files"
    folder.mkdir()
    for name in ("node.exe", "gemini.cmd", "other.bat"):
        (folder / name).touch(0o755)
    (folder / "gemini.cmd").write_text('@ECHO off\r\n"%_prog%"  "%dp0%\\node_modules\\cli\\gemini.js" %*\r\n')

    def line(*argv):
        return processes.command_line(argv, {"PATH": str(folder)}, Path.cwd(), windows=True)

    script = folder / "node_modules" / "cli" / "gemini.js"
    assert line("gemini", "x & y") == [str(folder / "node.exe"), str(script), "x & y"]
    assert line("other", "--model", "a-1.5") == [str(folder / "other.bat"), "--model", "a-1.5"]
    for text in ("x & y", "%PATH%", 'a"b', "a\nb", "a^b", "(a)", "!a!"):
        with pytest.raises(GembridgeError, match="batch file"):
            line("other", text)


def test_keys_the_token_and_the_database_are_kept_from_children():
    ours = ["GEMINI_API_KEY", "GEMINI_API_KEY_10", "GEMINI_API_KEYS", "GEMINI_MCP_TOKEN", "GEMBRIDGE_DATABASE_URL"]

    assert processes.without_secrets({**dict.fromkeys(ours, "x"), "PATH": "/bin"}) == {"PATH": "/bin"}


async def test_no_process_of_a_run_has_the_key_not_even_its_guardian(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "a key")
    before = set(psutil.Process().children())
    async with processes.running([sys.executable, "-c", "input()"], cwd=tmp_path, env={}, stdin=processes.PIPE):
        started = set(psutil.Process().children()) - before
        assert [child.environ().get("GEMINI_API_KEY") for child in started] == [None, None]
