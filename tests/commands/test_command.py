"""`gembridge tools`, and the client beneath it."""

import json
import socket
import subprocess
import sys

import pytest

from gembridge.client import connect
from gembridge.errors import GembridgeError, UsageError
from tests.commands.entries import echo, handler, python
from tests.support.world import COMMAND

ARGUMENTS = ({"name": "n", "type": "integer", "cli_flag": "-n", "default": 10}, {"name": "words", "type": "array"})


def test_a_found_file_is_checked_trusted_and_listed(world, declare):
    declare(echo(*ARGUMENTS), handler("teleport", name="odd"), file=world.project / "tools.yaml")
    world.write("gembridge.py", "open('hijacked', 'w')")

    def run(*args):
        command = [sys.executable, "-P", *COMMAND[1:], "tools", *args]
        return subprocess.run(command, env=world.env, cwd=world.project, capture_output=True, text=True)

    refused = run("list")
    assert (refused.returncode, "gembridge tools trust" in refused.stderr) == (2, True)
    checked = run("check", "--strict", "--json")
    report = json.loads(checked.stdout)
    assert (checked.returncode, report["trusted"], report["tools"], len(report["warnings"])) == (1, False, ["t"], 1)
    assert "<n> <words>" in run("trust").stdout
    assert run("list").stdout == "t [n] [words]\n    d\n"
    assert not (world.project / "hijacked").exists()


def test_check_names_the_line_of_an_error(world):
    world.write("tools.yaml", "tools:\n  - name: a\n")
    ran = world.run("tools", "check")
    assert (ran.returncode, "tools.yaml:2: `description` is missing" in ran.stderr) == (2, True)


def test_a_dry_run_prints_the_argv_that_a_call_uses_and_runs_nothing(world, declare):
    script = "import json, os, sys; open('ran', 'w'); print(json.dumps([sys.orig_argv, os.environ['GAMECODE_A']]))"
    words = ["tools", "call", "t", "words=a b", "words=c=\x1b", "-i", "a=1", "-t", declare(python(script, *ARGUMENTS))]
    planned = json.loads(world.run(*words, "--dry-run").stdout)["argv"]
    assert planned[-4:] == ["-n", "10", "a b", "c=\x1b"]
    assert not (world.project / "ran").exists()
    assert json.loads(world.run(*words).stdout) == [planned, "1"]


def test_a_misspelt_argument_is_not_dropped(world, declare):
    ran = world.run("tools", "call", "t", '{"word": "a"}', "--dry-run", "-t", declare(echo(*ARGUMENTS)))
    assert (ran.returncode, json.loads(ran.stdout)["fix"]) == (2, "Did you mean 'words'?")


def test_a_path_is_sent_only_with_yes(world, gemini, declare):
    world.write("a.log", "FACT-a")
    file = declare({"name": "t", "description": "d", "ask": "Why?", "paths": ["{log}"], "args": [{"name": "log"}]})
    refused = world.run("tools", "call", "t", "log=a.log", "-t", file)
    assert (refused.returncode, "--yes" in refused.stderr, gemini.generations) == (2, True, [])
    assert "FACT-a" in json.loads(world.run("tools", "call", "t", "log=a.log", "-t", file, "--yes").stdout)["result"]


async def test_the_client_joins_pages_and_raises_a_tools_own_error(world, declare):
    numbers = python("print(list(range(9000)))", name="numbers")
    failing = python("import sys; print('o' * 40_000); sys.exit('e' * 40_000)", name="failing")
    command = [*COMMAND, "--toolsets", "commands", "-t", str(declare(numbers, failing))]
    with pytest.raises(GembridgeError) as raised:
        async with connect(command, env=world.env, cwd=world.project) as server:
            assert await server.call_to_end("numbers") == list(range(9000))
            await server.call_to_end("failing")
    details = raised.value.details
    assert (raised.value.code, details["exit_code"]) == ("command_failed", 1)
    assert (details["stdout"].strip(), details["stderr"].strip()) == ("o" * 40_000, "e" * 40_000)


async def test_the_client_explains_a_server_that_is_not_there():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        for server in (
            f"http://127.0.0.1:{reserved.getsockname()[1]}/mcp",
            ["no such program"],
            [sys.executable, "-c", ""],
        ):
            with pytest.raises(GembridgeError) as raised:
                async with connect(server) as client:
                    await client.list_tools()
            assert raised.value.code == "server_unreachable", server
    with pytest.raises(UsageError, match="list of words"):
        async with connect("gembridge stdio"):
            pass
