"""The report, `meta.flaws` and the exit code tell the same story."""

import json
import subprocess
import threading

import pytest
from anyio import to_thread

from gembridge.client import connect
from tests.fake_gemini import faults
from tests.support.daemons import TOKEN, serve
from tests.support.world import COMMAND, World, log_text, until


def note(answer, *quotes):
    findings = [{"path": "a.py", "quote": quote} for quote in quotes]
    return faults.reply(json.dumps({"kind": "answer", "findings": findings, "answer": answer}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "files", "kinds", "code"),
    [
        (note("It adds [1].", "x = 1"), {}, [], 0),
        (note("It adds [1].", "y = 2"), {}, ["unverified_quotes"], 3),
        (note("It adds [7].", "x = 1"), {}, ["missing_citations"], 3),
        (note("It adds."), {"b.pdf": b"%PDF-1.7\nbroken"}, ["unreadable_files"], 3),
        (faults.Fault(lambda turn: turn.say("It adds", "MAX_TOKENS")), {}, ["truncated"], 1),
    ],
)
def test_an_answer_that_is_not_clean_is_printed_with_its_own_exit_code(world, gemini, fault, files, kinds, code):
    for name, content in {"a.py": "x = 1\n", **files}.items():
        world.write(name, content)
    gemini.cue(fault)
    asked = world.run("ask", "What?", ".", "--request-id", "job")
    shown = world.run("jobs", "show", "job", "--json")

    flaws = json.loads(shown.stdout)["meta"]["flaws"]
    assert (asked.returncode, shown.returncode, [flaw["kind"] for flaw in flaws]) == (code, code, kinds)
    assert asked.stdout.startswith("It adds")
    assert asked.stdout.rstrip().endswith(flaws[-1]["text"] if flaws else "clean run")


@pytest.mark.slow
def test_resuming_a_job_asks_again_for_a_reply_that_was_cut_off(world, gemini):
    gemini.cue(faults.finish("MAX_TOKENS", keep=0.9))
    assert world.run("ask", "What?", "-", "--request-id", "job", stdin="FACT-a").returncode == 1
    assert world.run("jobs", "resume", "job").returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(("finish", "truncated"), [("STOP", False), ("MAX_TOKENS", True)])
async def test_a_script_that_joins_the_pages_learns_whether_the_output_was_whole(world, gemini, finish, truncated):
    gemini.cue(faults.Fault(lambda turn: turn.say("word " * 8000, finish)))
    async with connect([*COMMAND, "stdio"], env=world.env, cwd=world.project) as server:
        answer = await server.call_to_end("gemini_generate", {"prompt": "Go on."})

    assert (len(answer["result"]), answer["meta"]["truncated"]) == (40_000, truncated)


def test_a_pipe_that_nothing_names_is_refused(world, gemini):
    asked = world.run("ask", "Review this.", world.write("a.py", "x = 1"), stdin="+ x = 2\n")

    assert asked.returncode == 2 and "Add `-`" in asked.stderr
    assert gemini.calls == []


@pytest.mark.slow
@pytest.mark.parametrize(("stdin", "code"), [("b.diff", 2), ("a.py", 0), ("empty", 0)])
def test_a_redirected_file_is_refused_unless_it_is_read_anyway_and_is_left_for_the_shell(world, stdin, code):
    for name, text in {"a.py": "x = 1", "b.diff": "+ x = 2", "empty": ""}.items():
        world.write(name, text)
    with (world.project / stdin).open("rb") as file:
        ask = [*COMMAND, "ask", "Review this.", "a.py"]
        asked = subprocess.run(ask, env=world.env, cwd=world.project, stdin=file, capture_output=True)
        assert (asked.returncode, file.tell()) == (code, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("late", "code", "ending"), [(b"", 0, "clean run"), (b"+ x\n", 3, "not read (add `-`)")])
async def test_an_idle_pipe_never_blocks_and_bytes_that_come_late_are_reported(world, gemini, late, code, ending):
    gemini.cue(faults.hold(release := threading.Event()))
    ask = [*COMMAND, "ask", "Review this.", world.write("a.log", log_text(3)), "--json"]
    with subprocess.Popen(ask, env=world.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as asking:
        await until(lambda: gemini.generations)
        asking.stdin.write(late)
        release.set()
        answer = json.loads(asking.stdout.read())
        assert asking.wait() == code

    assert answer["report"].endswith(ending) and bool(answer["meta"]["flaws"]) == bool(late)


@pytest.mark.slow
def test_stdin_is_sent_where_it_was_named(world, gemini):
    world.run("ask", "What?", world.write("a", "first"), "-", world.write("b", "third"), stdin="second")

    text = gemini.generations[0].text
    assert text.index("\nfirst") < text.index("\nsecond") < text.index("\nthird")


@pytest.mark.slow
async def test_a_run_through_a_gateway_ends_as_it_would_here(world, gemini, tmp_path):
    (tmp_path / "server").mkdir()
    world.write("a.py", "x = 1\n")
    gemini.cue(note("It adds [2].", "y = 2"))
    async with serve(World(tmp_path / "server", gemini)) as served:
        world.env["GEMINI_MCP_TOKEN"] = TOKEN
        asked = await to_thread.run_sync(world.run, "ask", "What?", "a.py", "--server", served.url)

    report = asked.stdout.splitlines()[-1]
    assert asked.returncode == 3
    assert report.startswith("backend=router") and report.endswith("missing_citations=1 · unverified_quotes=1")
