"""The whole way, with the real command, uv and Gemini CLI."""

import json
import os
import re
import shutil
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.gemini_cli import cli_environment
from tests.support.lent_packages import without_an_index
from tests.support.programs import require

pytestmark = [pytest.mark.slow, pytest.mark.real_client]


def test_the_gemini_cli_installs_a_packed_extension_calls_its_tool_and_uninstalls_it(world, gemini, tmp_path):
    world.limit()
    assert world.run("extension", "new", "demo").returncode == 0
    archive = json.loads(world.run("extension", "pack", "demo", "-o", tmp_path, "--json").stdout)["archive"]
    unpacked = tmp_path / "another folder"
    shutil.unpack_archive(archive, unpacked, filter="data")
    shutil.rmtree(world.project / "demo")

    env = cli_environment(world.user_home, gemini.url) | without_an_index(tmp_path)
    env["PATH"] = os.pathsep.join([str(Path(require("uv")).parent), env["PATH"]])
    env["GEMINI_CLI_TRUST_WORKSPACE"] = "true"

    def cli(*args):
        ran = subprocess.run(
            [require("gemini"), *args], env=env, cwd=world.project, input="", capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr
        return ran.stdout + ran.stderr

    cli("extensions", "install", unpacked, "--consent", "--skip-settings")
    shutil.rmtree(unpacked)
    assert "demo (0.1.0)" in cli("extensions", "list")

    before = datetime.now(UTC).replace(microsecond=0)
    prompt = "[[call mcp_demo_current_time {}]]"
    said = cli("-m", "gemini-3.8-flash", "--allowed-mcp-server-names", "demo", "-p", prompt)
    told = re.search(r"utc\W+([\dT:-]+\+00:00)", said)
    assert told, said
    assert before <= datetime.fromisoformat(told[1]) <= datetime.now(UTC)
    assert "call this extension's `current_time` tool" in json.dumps(gemini.generations[0].body)

    cli("extensions", "uninstall", "demo")
    assert not (world.user_home / ".gemini" / "extensions" / "demo").exists()


def test_check_exits_1_and_names_each_problem(world, extension):
    (extension.folder / "GEMINI.md").unlink()
    ran = world.run("extension", "check", extension.folder, "--json")
    assert (ran.returncode, json.loads(ran.stdout)["problems"][0]["message"]) == (1, "GEMINI.md is missing.")
