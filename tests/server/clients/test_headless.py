"""The main job in the real Claude Code and Codex, unattended, from the entry that `gembridge setup` writes."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from tests.support.programs import ROOT, require

pytestmark = [pytest.mark.slow, pytest.mark.real_client]

PROGRAMS = {"claude-code": "claude", "codex": "codex"}
both_clients = pytest.mark.parametrize("client", PROGRAMS)


def without_network():
    return [require("unshare"), "--net", *(["--map-root-user"] if os.geteuid() else [])]


@pytest.fixture
def new_user(tmp_path):
    def run(client, **story):
        story |= {"folder": str(tmp_path), "program": require(PROGRAMS[client]), "client": client}
        loopback = ["sh", "-c", f'{shlex.quote(require("ip", "/usr/sbin", "/sbin"))} link set lo up && exec "$@"', "sh"]
        program = [sys.executable, "-m", "tests.server.clients.new_user", json.dumps(story)]
        done = subprocess.run([*without_network(), *loopback, *program], cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        seen = json.loads(done.stdout)
        return seen["told"], seen["requests"]

    return run


def steps(told):
    return [reply.get("status") or reply.get("error") or reply["report"].split(" · ")[-1] for reply in told]


def assert_cites_the_definition(answer, project):
    lines = {
        (project / cited["path"]).read_text().splitlines()[cited["line"] - 1]
        for cited in answer["meta"]["citations"]
        if cited["verified"]
    }
    assert any(line.startswith("def jittered(") for line in lines), answer


@both_clients
def test_the_agent_confirms_and_gets_a_cited_answer(new_user, tmp_path, client):
    told, requests = new_user(client)

    # On a stalled machine the client's own cancel can come late, which refuses that one call.
    assert [step for step in steps(told) if step not in ("consent_declined", "running")] == [
        "needs_confirmation",
        "clean run",
    ]
    assert requests == 1
    assert_cites_the_definition(told[-1], tmp_path / "project")


@both_clients
def test_an_allowed_folder_takes_one_call_even_under_human(new_user, tmp_path, client):
    told, requests = new_user(client, commands=[["allow", "."]], config={"consent": "human"})

    assert ([step for step in steps(told) if step != "running"], requests) == (["clean run"], 1)
    assert_cites_the_definition(told[-1], tmp_path / "project")


@both_clients
def test_under_human_nothing_else_is_sent(new_user, client):
    told, requests = new_user(client, config={"consent": "human"})

    assert requests == 0
    assert any("`gembridge allow " in reply["fix"] for reply in told if reply["error"] == "consent_unavailable")


def test_a_persons_slow_no_sends_nothing_however_often_the_agent_confirms(new_user, tmp_path):
    """A hook answers the first question in the person's place. The client cancels the later ones by itself."""
    no = json.dumps({"hookSpecificOutput": {"hookEventName": "Elicitation", "action": "decline"}})
    once = f"mkdir {shlex.quote(str(tmp_path / 'asked'))} || exit 0; sleep 0.5; echo '{no}'"
    hooks = {"Elicitation": [{"hooks": [{"type": "command", "command": once}]}]}
    told, requests = new_user("claude-code", claude_settings={"hooks": hooks})

    assert (set(steps(told)), requests) == ({"consent_declined"}, 0)
    assert any("said no" in reply["message"] for reply in told)


def test_claude_code_finds_the_skill_and_the_server_of_the_plugin(tmp_path):
    env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"], "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    command = [*without_network(), require("claude"), "--plugin-dir", ROOT, "plugin", "details", "gembridge"]
    shown = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, check=True).stdout

    assert "Skills (1)  gembridge" in shown
    assert "MCP servers (1)  gemini" in shown
