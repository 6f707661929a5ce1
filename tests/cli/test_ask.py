"""The terminal: `ask`, and the commands that look at the ledger and the log."""

import json
import os
import stat
import subprocess
import sys

import pytest

from gembridge import __version__
from tests.fake_gemini import faults
from tests.support.programs import ROOT
from tests.support.world import CHAIN, COMMAND, KEY, log_text, until

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal or file modes")


def on_a_terminal(world, args, replies=()):
    """Everything that the terminal showed, with each reply typed once its prompt has appeared."""
    import pty

    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = world.env | {"TERM": "xterm", "COLUMNS": "160"}
    shown, replies = b"", list(replies)
    with subprocess.Popen([*COMMAND, *args], env=env, cwd=world.project, start_new_session=True, **streams) as child:
        os.close(theirs)
        while True:
            try:
                shown += (piece := os.read(ours, 4096))
            except OSError:
                break
            if not piece:
                break
            if replies and replies[0][0].encode() in shown:
                os.write(ours, f"{replies.pop(0)[1]}\n".encode())
    os.close(ours)
    return child.returncode, shown.decode()


@pytest.mark.slow
def test_ask_prints_the_answer_its_citations_and_the_report_and_the_ledger_shows_it(world):
    log = world.write("logs/a.log", log_text(50, {42: "a"}))
    asked = world.run("ask", "What?", "logs", "-", stdin="one\nFACT-piped\n")

    assert asked.returncode == 0
    assert asked.stderr.count("Asking Gemini") <= 1
    lines = asked.stdout.splitlines()
    assert "FACT-a" in lines[0] and "FACT-piped" in lines[0]
    assert [line.split()[1] for line in lines if line.startswith("[")] == ["logs/a.log:42", "stdin:2"]
    assert lines[-1].startswith("backend=direct") and lines[-1].endswith("clean run")

    quota = world.run("quota").stdout
    assert "█" in quota and "19/20" in quota and "Resets" in quota
    assert str(log) in world.run("calls", "--files").stdout
    [call] = json.loads(world.run("calls", "--source", "cli", "--json").stdout)
    assert (call["model"], call["status"]) == (CHAIN[0], "ok")
    assert "ended: done" in json.loads(world.run("logs", "-n", 1, "--json").stdout)[0]["message"]


@pytest.mark.slow
def test_plan_prints_the_cost_and_sends_nothing(world, gemini):
    world.write("a.log", log_text(10_000))
    planned = world.run("ask", "--plan", "What?", "a.log")

    rows = {line[:14].strip(): line[15:] for line in planned.stdout.splitlines()}
    assert list(rows) == ["Files", "Tokens", "Chunks", "Requests", "Expected time", "Quota left"]
    assert (rows["Chunks"], rows["Requests"]) == ("2", "3; one more if the merge asks for SQL")
    assert rows["Quota left"].startswith("80 requests")
    assert (planned.returncode, gemini.calls) == (0, [])


@pytest.mark.slow
def test_with_no_key_it_plans_and_says_where_to_get_one(world):
    del world.env["GEMINI_API_KEY"]
    ask = [*COMMAND, "ask", "What?", world.write("a.txt", "text")]
    asked = subprocess.run(ask, env=world.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert asked.returncode == 2
    assert asked.stdout.index("Requests") < asked.stdout.index("aistudio.google.com/apikey")


@posix_only
@pytest.mark.slow
def test_on_a_terminal_it_asks_for_a_key_unseen_and_saves_it_privately(world):
    del world.env["GEMINI_API_KEY"]
    world.write("a.txt", "FACT-a")
    code, shown = on_a_terminal(world, ["ask", "What?", "a.txt"], [("(hidden): ", KEY), ("Save it", "y")])

    assert code == 0 and "a.txt:1" in shown and "━" in shown
    assert KEY not in shown
    assert [key.secret for key in world.settings().keys] == [KEY]
    private = [world.home / name for name in (".env", "state.db", "logs", "logs/gembridge.log")]
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private] == [0] * 4


@posix_only
@pytest.mark.slow
def test_a_first_run_fetches_a_url_once_for_its_plan_and_its_answer(world, web):
    del world.env["GEMINI_API_KEY"]
    web.pages["/a.log"] = b"FACT-fetched\n"
    code, shown = on_a_terminal(world, ["ask", "What?", web.url("/a.log")], [("(hidden): ", KEY), ("Save it", "n")])
    assert (code, len(web.requests)) == (0, 1) and "Requests" in shown and "FACT-fetched" in shown


@posix_only
@pytest.mark.slow
def test_with_no_command_a_terminal_gets_help(world):
    code, shown = on_a_terminal(world, [])
    assert code == 0 and "Usage:" in shown


@pytest.mark.slow
def test_an_answer_cannot_steer_the_terminal_and_a_partial_one_exits_1(world, gemini):
    gemini.cue(faults.reply("\x1b]0;title\x07[bold]plain"), containing="[CHUNK 1/2]")
    gemini.cue(faults.blocked(), times=2)
    asked = world.run("ask", "What?", "-", "--chunk-tokens", 4400, stdin=log_text(200))

    assert asked.returncode == 1
    assert r"\u001b]0;title\u0007[bold]plain" in asked.stdout and "\x1b" not in asked.stdout
    assert "PARTIAL" in asked.stdout and "unread: stdin, lines" in asked.stderr


@pytest.mark.slow
def test_a_json_answer_stands_alone_on_stdout(world):
    schema = world.write("schema.json", '{"type": "object", "properties": {"n": {"type": "integer"}}}')
    asked = world.run("ask", "How many?", "-", "--json-schema", schema, stdin="FACT-a FACT-b")
    assert json.loads(asked.stdout) == {"n": 2}


def test_a_usage_error_exits_2_with_its_code_in_json(world):
    asked = world.run("ask", "What?", "gone.txt", "--json")
    assert (asked.returncode, json.loads(asked.stdout)["error"]) == (2, "path_not_found")


@pytest.mark.slow
async def test_wait_accepts_a_plan_beyond_today_and_sits_out_the_reset(world, gemini):
    world.configure(chain=CHAIN[:1], limits={"default": {"rpd": 2}})
    world.write("a.log", log_text(300, {299: "end"}))
    ask = [*COMMAND, "ask", "What?", "a.log", "--chunk-tokens", "4400", "--wait"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(ask, env=world.env, cwd=world.project, text=True, **pipes) as asking:
        assert any("for the daily reset" in line for line in asking.stderr)
        await until(lambda: len(gemini.answered) == 2)
        world.end_the_day()
        answer, _ = asking.communicate()

    assert asking.returncode == 0 and "a.log:299" in answer
    assert len(gemini.calls) == 4


@pytest.mark.slow
async def test_logs_can_be_followed(world):
    assert world.run("ask", "What?", "-", "--request-id", "first", stdin="a").returncode == 0
    with subprocess.Popen([*COMMAND, "logs", "-f"], env=world.env, stdout=subprocess.PIPE, text=True) as following:
        try:
            assert "first" in following.stdout.readline()
            world.run("ask", "What?", "-", "--request-id", "second", stdin="a")
            assert "second" in following.stdout.readline()
        finally:
            following.terminate()


@pytest.mark.parametrize(("flag", "says"), [("--version", f"gembridge {__version__}"), ("--help", "GEMINI_API_KEY")])
@pytest.mark.slow
def test_help_and_the_version_load_no_sdk(world, flag, says):
    world.env["PYTHONPROFILEIMPORTTIME"] = "1"
    ran = world.run(flag)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}

    assert says in ran.stdout
    assert "typer" in loaded and not loaded & {"mcp", "google.genai", "sqlalchemy"}


@pytest.mark.slow
def test_the_stand_in_script_needs_no_key_and_says_whose_answer_it_is(world, gemini):
    world.write("a.txt", "FACT-a")
    script = [sys.executable, ROOT / "scripts" / "with_stand_in.py", "ask", "What?", "a.txt"]
    ran = subprocess.run(script, env=world.env, cwd=world.project, capture_output=True, encoding="utf-8")

    assert "a.txt:1" in ran.stdout and "not Gemini" in ran.stderr
    assert gemini.calls == [] and not (world.home / "state.db").exists()


def test_a_path_in_place_of_the_question_spends_nothing(world, gemini):
    done = world.run("ask", world.write("a.log", "one").name, world.write("b.log", "two").name)

    assert done.returncode == 2 and "question first" in done.stderr
    assert gemini.calls == []


@pytest.mark.parametrize(
    ("words", "status"), [("stdio --root", 0), ("setup --json --offline --keys-file", 2), ("keys list --env-file", 0)]
)
def test_a_path_under_the_home_of_no_user_is_taken_as_written(world, words, status):
    done = world.run(*words.split(), "~no-such-user/a")

    assert done.returncode == status and "Traceback" not in done.stderr
