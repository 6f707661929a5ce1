"""No work is lost to the real CLI: a turn has a diff and can be undone, and it overwrites nobody's edit."""

import json
import os
import signal
import subprocess
import threading

import anyio
import psutil
import pytest

from tests.agent.helpers import (
    files,
    in_sandbox,
    is_alive,
    processes_of,
    read,
    replace,
    shell,
    unrestricted_agent,
    until,
    with_cli,
    write,
)
from tests.fake_gemini import faults
from tests.support.programs import require
from tests.support.world import COMMAND

pytestmark = [
    pytest.mark.slow,
    pytest.mark.real_client,
    pytest.mark.skipif(os.name == "nt", reason="needs a POSIX shell"),
]


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    async with unrestricted_agent(tmp_path_factory) as connected:
        yield connected


class Desk:
    """A folder of one test's own."""

    def __init__(self, world, agent, name):
        self.world, self.agent, self.gemini, self.folder = world, agent, world.gemini, world.project / name
        self.folder.mkdir()
        self.gemini.clear_cues()
        self.gemini.calls.clear()

    async def task(self, *steps, **arguments):
        return (await self.agent.raw("gemini", PROMPT="".join(steps), cwd=str(self.folder), **arguments))[0]

    def write(self, name, content):
        return self.world.write(self.folder / name, content)

    def run(self, *argv, **options):
        return subprocess.run(argv, cwd=self.folder, env=self.world.env, capture_output=True, text=True, **options)

    def undo(self, *words, status=0):
        done = self.run(*COMMAND, "undo", "--json", *words)
        assert done.returncode == status, done.stderr
        return json.loads(done.stdout)

    def state(self):
        modes = {str(path): path.lstat().st_mode for path in self.folder.rglob("*")}
        return files(self.folder), modes


@pytest.fixture
def desk(shared, request):
    return Desk(*shared, request.node.name)


async def lose_nothing(desk):
    """Uncommitted, staged, stashed, untracked and ignored work, and a turn that changes all of it."""
    git = [require("git"), "-c", "user.name=A", "-c", "user.email=a@example.com"]
    desk.write("a.txt", "committed\n")
    desk.write(".gitignore", "local.db\n")
    for words in (["init"], ["add", "."], ["commit", "-m", "One"]):
        desk.run(*git, *words, check=True)
    desk.write("a.txt", "stashed\n")
    desk.run(*git, "stash", check=True)
    desk.write("staged.txt", "staged\n")
    desk.run(*git, "add", ".", check=True)
    desk.write("a.txt", "one\r\nuncommitted\r\nno line end")
    desk.write("old/run.sh", "untracked\n").chmod(0o750)
    desk.write("local.db", b"\0\1ignored")
    (desk.folder / "link").symlink_to("a.txt")
    before = desk.state()
    mess = "rm -r old local.db link && mkdir -p made/deep && mv staged.txt made/deep/ && ln -s made link"
    result = await desk.task(replace("a.txt", "uncommitted", "lost"), write("new/b.txt", "b\n"), shell(mess))

    changed = ["a.txt", "link", "local.db", "made/deep/staged.txt", "new/b.txt", "old/run.sh", "staged.txt"]
    assert result["files_changed"] == changed
    assert "--- a/a.txt\n+++ b/a.txt\n@@ -1,3 +1,3 @@\n one" in result["diff"]
    assert all(lines in result["diff"] for lines in ("-uncommitted", "+lost", "+++ b/new/b.txt\n@@ -0,0 +1 @@\n+b\n"))
    undone = desk.undo()
    assert (desk.folder / undone.pop("replaced_files") / "new" / "b.txt").read_text() == "b\n"
    assert undone == {
        "request_id": result["request_id"],
        "folder": str(desk.folder),
        "restored": changed,
        "not_restored": [],
    }
    assert desk.state() == before
    assert desk.undo(status=2)["error"] == "nothing_to_undo"


async def test_undo_restores_all_that_a_turn_changed_and_leaves_git_alone(desk):
    await lose_nothing(desk)


async def test_so_it_does_after_a_one_shot_run(world):
    in_sandbox(with_cli(world)).configure(agent={"approval": "all"})
    async with world.connect() as agent:
        await lose_nothing(Desk(world, agent, "boxed"))


async def test_a_long_diff_is_paged_and_applies(desk):
    lines = [f"line {n}\n" for n in range(6000)]
    desk.write("long.txt", "".join(lines))
    desk.write("short.txt", "".join(lines[:40]))
    edits = replace("short.txt", "line 5\n", "five\n"), replace("short.txt", "line 30\n", "")
    result = await desk.task(write("long.txt", "".join(lines[::2]) + "end"), *edits)
    after, diff = files(desk.folder), await desk.agent.read_on(result["more"]["diff"]["request_id"])

    assert diff.startswith(result["diff"]) and len(diff) > 30_000
    desk.undo()
    desk.run(require("git"), "apply", input=diff, check=True)
    assert files(desk.folder) == after


async def test_a_later_edit_is_never_overwritten_and_is_named(desk):
    for name in ("a.txt", "b.txt"):
        desk.write(name, "mine")
    desk.write(".gitignore", "cache/")
    desk.write("cache/large.bin", "x")
    await desk.task(write("a.txt"), write("b.txt"), write("new/c.txt"), shell("rm -r cache"))
    desk.write("b.txt", "edited later")
    desk.write("new/c.txt", "edited later")
    undone = desk.undo(status=1)

    assert undone["restored"] == ["a.txt"]
    left = {entry["path"]: entry for entry in undone["not_restored"]}
    assert left.keys() == {"b.txt", "cache", "new/c.txt"} and "ignored folder" in left["cache"]["reason"]
    assert (desk.folder / left["b.txt"]["earlier_copy"]).read_text() == "mine"
    assert files(desk.folder) == {".gitignore": b"cache/", "a.txt": b"mine"} | dict.fromkeys(
        ("b.txt", "new/c.txt"), b"edited later"
    )
    again = desk.run(*COMMAND, "undo").stdout
    assert "Not restored: b.txt: it has been changed since" in again and "Restored" not in again


async def test_the_only_copy_of_a_file_that_was_moved_is_never_removed(desk):
    desk.write(".gitignore", "drafts/\n*.log")
    os.utime(desk.write("drafts/thesis.md", "mine"), (1e9, 1e9))
    with desk.write("big.db", "start").open("r+b") as file:
        file.truncate(65 << 20)
    await desk.task(shell("mkdir data && mv big.db data/ && mv drafts/thesis.md . && touch new.log"))
    undone = desk.undo(status=1)

    assert undone["restored"] == ["big.db", "data/big.db", "new.log"]
    assert [entry["path"] for entry in undone["not_restored"]] == ["thesis.md"]
    assert sorted(os.listdir(desk.folder)) == [".gitignore", "big.db", "drafts", "thesis.md"]


async def test_what_another_turn_writes_while_a_command_runs_stays_that_turns(desk):
    waiting = await desk.task(shell("touch begun; until test -e theirs.txt; do sleep 0.05; done"), wait_seconds=0)
    await until((desk.folder / "begun").exists)
    await desk.task(write("theirs.txt"))
    result = await desk.agent.answer("analyze_result", request_id=waiting["request_id"])

    assert result["files_changed"] == ["begun"]


async def test_a_command_that_changes_what_git_ignores_does_not_make_old_files_its_own(desk):
    desk.write(".gitignore", "data/")
    desk.write("data/a.txt", "mine")
    desk.write("src/b.txt", "mine")
    before = desk.state()
    assert (await desk.task(shell("echo src/ > .gitignore")))["files_changed"] == [".gitignore"]
    desk.undo()
    assert desk.state() == before


async def test_turns_are_undone_last_first_or_by_name_and_prune_removes_their_copies(desk):
    first, second, _ = [await desk.task(write(name)) for name in ("a.txt", "b.txt", "c.txt")]
    await desk.task("A turn that changes nothing.")

    assert desk.undo(first["request_id"])["restored"] == ["a.txt"]
    assert desk.undo()["restored"] == ["c.txt"]
    assert [turn["undone"] for turn in desk.undo("--list")] == [True, False, True]
    assert desk.undo(second["SESSION_ID"])["restored"] == ["b.txt"]
    desk.world.run("prune", "--all")
    assert list((desk.world.home / "undo").iterdir()) == []


async def test_a_write_to_a_file_that_changed_since_it_was_read_is_refused_until_it_is_read_again(desk):
    desk.write("a.txt", "one\n")
    session = {"SESSION_ID": (await desk.task(read("a.txt")))["SESSION_ID"]}
    desk.write("a.txt", "one\nmine\n")
    result = await desk.task(write("a.txt", "lost"), read("a.txt"), replace("a.txt", "one", "1"), **session)

    assert [refusal["action"] for refusal in result["refused"]] == ["write_file a.txt"]
    assert "Read it again" in str(desk.gemini.generations[3].body["contents"][-1])
    assert (desk.folder / "a.txt").read_text() == "1\nmine\n"
    desk.undo()
    assert (desk.folder / "a.txt").read_text() == "one\nmine\n"


async def test_a_file_that_is_not_utf8_is_not_damaged(desk):
    desk.write("a.txt", "café one".encode("latin-1"))
    assert "not UTF-8" in (await desk.task(replace("a.txt", "one", "1")))["refused"][0]["reason"]
    assert files(desk.folder) == {"a.txt": "café one".encode("latin-1")}


@pytest.mark.parametrize("first_step", ["a.txt", "other.txt"], ids=["read", "unread"])
async def test_of_two_tasks_on_one_file_one_is_refused(desk, first_step):
    desk.write("a.txt", "mine")
    desk.write("other.txt", "mine")
    release, handles = threading.Event(), []
    for word in ("one", "two"):
        desk.gemini.cue(faults.hold(release), containing=f"Task {word}.", after=1)
        handles.append(await desk.task(f"Task {word}.", read(first_step), write("a.txt", word), wait_seconds=0))
    await until(lambda: len(desk.gemini.generations) == 4)
    release.set()
    results = [await desk.agent.answer("analyze_result", request_id=handle["request_id"]) for handle in handles]

    winner = ["one", "two"].index((desk.folder / "a.txt").read_text())
    assert results[winner]["files_changed"] == ["a.txt"] and "refused" not in results[winner]
    assert "files_changed" not in results[1 - winner] and results[1 - winner]["refused"]


async def test_a_session_runs_one_turn_at_a_time_across_processes_and_a_running_turn_is_not_undone(desk):
    session = {"SESSION_ID": (await desk.task("One."))["SESSION_ID"]}
    desk.gemini.cue(faults.hold(release := threading.Event()), after=1)
    slow = await desk.task("Two.", write("a.txt"), wait_seconds=0, **session)
    await until(lambda: len(desk.gemini.generations) == 3)
    assert desk.undo(status=1)["error"] == "turn_running"
    async with desk.world.spawn() as other:
        assert (await other.failure("gemini", PROMPT="Too soon.", timeout_secs=1, **session))["requests"] == 0
        queued = await other.call("gemini", PROMPT="Three.", wait_seconds=0, **session)
        release.set()
        assert (await other.answer("analyze_result", request_id=queued["request_id"]))["agent_messages"][
            -7:
        ] == "turns=3"
    assert (await desk.agent.answer("analyze_result", request_id=slow["request_id"]))["success"]


async def test_a_session_begun_read_only_stays_so_until_a_call_raises_it(desk):
    session = {"SESSION_ID": (await desk.task("Look.", approval="read_only"))["SESSION_ID"]}

    assert (await desk.task(write("a.txt"), **session))["refused"]
    assert (await desk.task(write("b.txt"), approval="edit", **session))["files_changed"]
    assert (await desk.task(write("c.txt"), shell("touch d.txt"), **session))["files_changed"] == ["c.txt"]


@pytest.mark.parametrize("ending", ["cancel", "crash"])
@pytest.mark.parametrize("mode", [lambda world: world, in_sandbox], ids=["warm", "one-shot"])
async def test_undo_works_after_a_turn_was_stopped_or_its_server_killed(world, mode, ending):
    mode(with_cli(world)).configure(agent={"approval": "all"})
    async with world.spawn() as agent:
        desk = Desk(world, agent, "work")
        for name in ("a.txt", "b.txt", "c.txt"):
            desk.write(name, "mine")
        handle = await desk.task(write("a.txt"), shell("echo x > b.txt; touch d.txt; sleep 300"), wait_seconds=0)
        await until(lambda: any(process.info["name"] == "sleep" for process in processes_of(world)))
        if ending == "cancel":
            await agent.call("analyze_result", request_id=handle["request_id"], cancel=True)
            await until(lambda: not list(world.home.glob("undo/*/snapshot.json")))
        else:
            [server] = [child for child in psutil.Process().children() if child.cwd() == str(world.project)]
            server.send_signal(signal.SIGKILL)
            await until(lambda: not is_alive(server.pid) and list(world.home.glob("undo/*/server-ended")))
    for process in processes_of(world):
        process.kill()
    # Past the step of the file system's clock.
    await anyio.sleep(0.05)
    desk.write("c.txt", "edited later")
    undone = desk.undo(status=int(ending == "crash"))

    assert undone["restored"] == ["a.txt", "b.txt", "d.txt"]
    assert files(desk.folder) == {"a.txt": b"mine", "b.txt": b"mine", "c.txt": b"edited later"}
