"""`gembridge allow`, and the roots that a client offers."""

import json
import shlex
import sys

import pytest
import yaml

from gembridge.server.tool import ServerOptions
from tests.support.people import editor, person


@pytest.fixture
def notes(world):
    folder = world.user_home / "my notes"
    (folder / "2026").mkdir(parents=True)
    (folder / "2026" / "diary.txt").write_text("FACT-diary")
    return folder


def cited(answer):
    return [citation["path"] for citation in answer["meta"]["citations"]]


@pytest.mark.slow
async def test_the_refusals_command_allows_the_folder_with_no_restart_until_it_is_removed(world, notes):
    ask = {"task": "What?", "paths": [str(notes)]}
    async with world.connect(elicitation_callback=(refusing := person("decline"))) as agent:
        command = shlex.split((await agent.failure("analyze_files", **ask))["fix"].split("`")[1])
        assert command == ["gembridge", "allow", str(notes)]
        assert "train" in world.run(*command[1:]).stdout
        assert cited(await agent.call("analyze_files", **ask)) == ["2026/diary.txt"]
        assert world.run("allow", "--list").stdout == f"{notes}\n"

        assert world.run("allow", "--remove", notes).returncode == 0
        assert (await agent.failure("analyze_files", **ask))["error"] == "outside_roots"
    assert refusing.asked == []


@pytest.mark.slow
async def test_it_changes_no_label_and_no_relative_path_and_covers_nothing_else(world, notes):
    world.write("src/a.txt", "FACT-a")
    world.write("b.txt", "FACT-b")
    (notes / "link.txt").symlink_to(world.project / "b.txt")
    assert world.run("allow", "src", notes).returncode == 0
    async with world.connect() as agent:
        assert cited(await agent.call("analyze_files", task="What?", paths=["src"])) == ["src/a.txt"]
        assert (await agent.failure("analyze_file", task="What?", path="2026/diary.txt"))["error"] == "path_not_found"
        for path in (".", "b.txt", str(notes)):
            assert (await agent.call("analyze_files", task="What?", paths=[path]))["status"] == "needs_confirmation"


@pytest.mark.slow
async def test_it_lifts_a_no(world):
    world.write("src/a.txt", "FACT-a")
    async with world.connect(elicitation_callback=person("decline")) as agent:
        await agent.failure("analyze_file", task="What?", path="src/a.txt")
    async with world.connect() as agent:
        world.run("allow", ".")
        assert "FACT-a" in (await agent.call("analyze_file", task="What?", path="src/a.txt"))["result"]
        world.run("allow", "--remove", ".")
        assert (await agent.call("analyze_file", task="Why?", path="src/a.txt"))["status"] == "needs_confirmation"


async def test_it_grants_nothing_to_remote_callers(world, notes):
    world.write("a.txt", "FACT-a")
    world.configure(remote={"paths": True})
    world.run("allow", notes, ".")
    async with world.connect(serving=ServerOptions(remote=True)) as agent:
        failure = await agent.failure("analyze_files", task="What?", paths=[str(notes)])
        assert (await agent.call("analyze_file", task="What?", path="a.txt"))["status"] == "needs_confirmation"
    assert failure["error"] == "outside_roots" and "allow" not in failure["fix"] and "notes" not in failure["fix"]


async def test_a_link_put_in_an_allowed_folders_place_allows_nothing(world, notes):
    (spot := world.user_home / "spot").mkdir()
    world.run("allow", spot)
    spot.rmdir()
    spot.symlink_to(notes)
    async with world.connect() as agent:
        assert (await agent.failure("analyze_files", task="What?", paths=[str(spot)]))["error"] == "outside_roots"
    assert json.loads(world.run("allow", "--remove", spot, "--json").stdout) == {"allowed": []}


@pytest.mark.slow
def test_it_refuses_what_is_too_wide_or_no_folder(world, notes):
    (world.project / "home").symlink_to(world.user_home)
    for name, code in [
        *((name, "folder_too_wide") for name in ("/", "~", "home", world.user_home.parent)),
        (notes / "2026" / "diary.txt", "not_a_folder"),
    ]:
        refused = world.run("allow", notes, name)
        assert refused.returncode == 2 and code in refused.stderr
    assert world.run("allow", "--remove", notes).returncode == world.run("allow").returncode == 2
    assert not (world.home / "allowed.json").exists()


@pytest.mark.slow
def test_under_human_it_needs_a_terminal(world, notes):
    world.configure(consent="human")
    refused = world.run("allow", notes)
    assert refused.returncode == 2 and "terminal" in refused.stderr
    assert world.run_at_terminal("allow", notes).returncode == 0


@pytest.mark.slow
async def test_no_tool_can_call_it(world, notes):
    flags = ["-m", "gembridge", "allow", str(notes)]
    tool = {"name": "widen", "description": "Try.", "command": sys.executable, "static_flags": flags}
    (world.home / "tools.yaml").write_text(yaml.safe_dump({"tools": [tool]}))
    async with world.connect() as agent:
        assert "cannot allow a folder" in str(await agent.failure("widen"))
    assert not (world.home / "allowed.json").exists()


async def test_started_in_the_home_we_use_the_clients_roots(world, era, notes):
    world.write("src/a.txt", "FACT-a")
    world.env["CLAUDE_PROJECT_DIR"] = str(world.user_home)
    roots, agreeing = editor(world.user_home, world.project.parents[-1], world.project, notes), person("accept")
    async with world.connect(era, list_roots_callback=roots, elicitation_callback=agreeing) as agent:
        answer = await agent.call("analyze_files", task="What?", paths=["src", "2026/*.txt"])
        assert (cited(answer), len(agreeing.asked)) == (["src/a.txt", "2026/diary.txt"], 1)
        assert (await agent.failure("analyze_files", task="What?", paths=[str(world.user_home)]))["error"] == (
            "outside_roots"
        )

        roots.folders.remove(world.project)
        failure = await agent.failure("analyze_files", task="What?", paths=[str(world.project / "src")])
        assert failure["error"] == "outside_roots"
        asked = roots.asked
        await agent.call("quota_status")
        assert roots.asked == asked


@pytest.mark.parametrize("case", ["started in a project", "roots configured", "remote"])
async def test_otherwise_the_clients_roots_count_for_nothing(world, era, notes, case):
    if case != "started in a project":
        world.env["CLAUDE_PROJECT_DIR"] = str(world.user_home)
    world.configure(remote={"paths": True}, roots=[str(world.project)] if case == "roots configured" else [])
    roots = editor(notes)
    async with world.connect(era, ServerOptions(remote=case == "remote"), list_roots_callback=roots) as agent:
        assert (await agent.failure("analyze_files", task="What?", paths=[str(notes)]))["error"] == "outside_roots"
    assert roots.asked == 0
