"""Tools with `ask:`."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.fake_gemini import faults
from tests.support.logs import service_log
from tests.support.programs import require
from tests.support.world import KEY, log_text
from tests.user_tools.entries import python

EXAMPLES = Path(__file__).parents[2] / "examples" / "tools.yaml"
TOKEN = "ghp_" + "a1B2" * 9
CAT = "import sys; open('ran', 'a').write('x'); sys.stdout.write(open(sys.argv[1]).read())"


def printing(text, exit_code=0, **entry):
    return python(f"import os; os.write(1, {text!r}); os._exit({exit_code})", ask="What went wrong?", **entry)


def saved(*paths, args=()):
    return {"name": "t", "description": "d", "ask": "What went wrong?", "paths": paths, "args": args}


def sent(gemini):
    return "".join(call.text for call in gemini.generations)


@pytest.mark.slow
async def test_a_long_failing_run_comes_back_as_a_short_cited_answer(world, gemini, connect, era):
    world.limit(tpm=30_000)
    world.write("run.log", log_text(1000, {900: "late"}) + f"{TOKEN} {KEY}\n")
    script = "import sys; print(open('run.log').read(), end='', flush=True); sys.exit('FACT-stderr')"
    tool = python(script, {"name": "focus", "ask_only": True}, ask="Explain {focus}, not {{focus}}.")
    async with connect(tool, era=era) as agent:
        answer = await agent.answer("t", focus="the {disk}")
    cited = {(found["path"], found["line"], found["verified"]) for found in answer["meta"]["citations"]}
    assert cited == {("t.log", 900, True), ("t.log", 1002, True)}
    assert (answer["meta"]["exit_code"], answer["meta"]["requests_spent"]) == (1, len(gemini.generations))
    assert answer["meta"]["chunks"]["count"] > 1
    assert answer["report"].endswith("clean run")
    assert len(json.dumps(answer)) < 3000
    for expected in ("Explain the {disk}, not {focus}.", "t exited with code 1"):
        assert expected in sent(gemini)
    assert TOKEN not in sent(gemini)
    assert KEY not in sent(gemini)


@pytest.mark.slow
async def test_output_that_would_not_fit_the_days_quota_is_investigated(world, gemini, call):
    world.limit(tpm=30_000, rpd=1)
    world.write("run.log", service_log(9000, {4000: ("ERROR", "lost FACT-disk")}))
    answer = await call(python("print(open('run.log').read()); raise SystemExit(3)", ask="What went wrong?"))
    assert [(found["path"], found["line"]) for found in answer["meta"]["citations"]] == [("t.log", 4000)]
    assert (answer["meta"]["exit_code"], len(gemini.generations)) == (3, 1)
    assert answer["report"].endswith("searched")


@pytest.mark.slow
async def test_a_folder_with_an_ignored_dotenv_is_read_with_its_values_masked(world, gemini, call, refusal):
    world.write(".gitignore", ".env\n*.pem\n")
    world.write("app/.env", "MOTTO=plum-orchard\nPORT=8000\n")
    world.write("keys/deploy.pem", "x")
    script = "print(open('app/.env').read().replace('=', ' is '))"
    tool = python(script, {"name": "target", "is_path": True}, ask="Why?")
    for target in (".", "app"):
        await call(tool, target=target)
    assert "PORT is 8000" in sent(gemini) and "plum-orchard" not in sent(gemini)
    for target in ("keys", "app/.env"):
        assert (await refusal(tool, target=target))["error"] == "credential_file"


async def test_stray_bytes_in_a_log_do_not_stop_its_reading(call):
    answer = await call(printing(b"\x1b[31mstart\x1b[0m \x00\x01\xff\xfe\x00\x00\nERROR FACT-after\n"))
    assert "FACT-after" in answer["result"]


async def test_no_request_is_spent_on_empty_output(gemini, call, refusal):
    assert "not asked" in (await call(printing(b"\n")))["note"]
    assert (await refusal(printing(b"", exit_code=4)))["exit_code"] == 4
    assert gemini.generations == []


async def test_output_that_was_cut_is_not_a_clean_run(world, call):
    world.configure(input={"max_file_mb": 0.01})
    answer = await call(python("print('a line\\n' * 3000, 'FACT-end')", ask="Why?"))
    assert "FACT-end" in answer["result"]
    assert "PARTIAL" in answer["report"]
    assert "clean run" not in answer["report"]
    assert 0.4 < answer["meta"]["coverage"] < 0.6


async def test_when_gemini_fails_the_caller_still_learns_how_the_command_went(gemini, refusal):
    gemini.cue(faults.daily_quota(), times=None)
    error = await refusal(printing(b"2 failed", exit_code=1))
    assert (error["error"], error["exit_code"], error["output_tail"]) == ("quota_exhausted", 1, "2 failed")


async def test_without_a_key_nothing_runs(world, refusal):
    del world.env["GEMINI_API_KEY"]
    assert (await refusal(python(CAT, ask="Why?")))["error"] == "no_api_key"
    assert not (world.project / "ran").exists()


async def test_a_slow_command_gives_a_handle_and_runs_once(world, connect):
    script = "import os; from time import sleep; open('ran', 'a').write('x')\n"
    script += "while not os.path.exists('go'): sleep(0.01)\nprint('FACT-a')"
    async with connect(python(script, ask="Why?")) as agent:
        handle = await agent.call("t", wait_seconds=0)
        assert handle["status"] == "running"
        world.write("go", "")
        assert "FACT-a" in (await agent.answer("analyze_result", request_id=handle["request_id"]))["result"]
    assert (world.project / "ran").read_text() == "x"


@pytest.mark.parametrize("kind", ["command", "paths"])
@pytest.mark.slow
async def test_a_callers_path_needs_the_handshake_and_the_files_default_does_not(world, gemini, connect, era, kind):
    world.write("usual.log", "FACT-usual")
    world.write("other.log", "FACT-other")
    log = {"name": "log", "default": "usual.log"}
    async with connect(
        python(CAT, log, ask="Why?") if kind == "command" else saved("{log}", args=[log]), era=era
    ) as agent:
        notice = await agent.call("t", log="other.log", confirm_send_to_gemini=True)
        assert (notice["status"], "other.log" in notice["notice"]) == ("needs_confirmation", True)
        assert (gemini.generations, (world.project / "ran").exists()) == ([], False)
        assert (await agent.raw("t"))[0].get("status") != "needs_confirmation"
        assert "FACT-other" in (await agent.answer("t", log="other.log"))["result"]
        assert "FACT-usual" in (await agent.answer("t"))["result"]


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("../user/private.log", "outside_roots"),
        ("link.log", "outside_roots"),
        ("config/.env", "credential_file"),
        ("innocent.log", "credential_file"),
        ("config", "credential_file"),
    ],
)
async def test_a_callers_path_meets_the_roots_and_the_withholding(world, gemini, refusal, path, code):
    (world.user_home / "private.log").write_text("private")
    (world.project / "link.log").symlink_to(world.user_home / "private.log")
    (world.project / "innocent.log").symlink_to(world.write("config/.env", "private"))
    assert (await refusal(python(CAT, {"name": "log"}, ask="Why?"), log=path))["error"] == code
    error = await refusal(saved("{log}", args=[{"name": "log"}]), log=path)
    assert error["error"] == code.replace("credential_file", "nothing_readable")
    assert (gemini.generations, (world.project / "ran").exists()) == ([], False)


async def test_the_file_may_fix_a_path_outside_the_roots_without_opening_its_folder(world, gemini, connect):
    (world.user_home / "app.log").write_text("FACT-fixed")
    (world.user_home / "diary.txt").write_text("FACT-private")
    world.write("more/a.txt", "FACT-supplied")
    (world.project / "more" / "link.txt").symlink_to(world.user_home / "diary.txt")
    async with connect(saved("~/*.log", "{also}", args=[{"name": "also"}])) as agent:
        assert "FACT-fixed" in (await agent.answer("t"))["result"]
        assert "FACT-supplied" in (await agent.answer("t", also="more"))["result"]
        assert (await agent.failure("t", also="~/diary.txt"))["error"] == "outside_roots"
    assert "FACT-private" not in sent(gemini)
    assert str(world.user_home) not in sent(gemini)


async def test_a_fixed_name_does_not_follow_a_link_out_of_the_project(world, refusal):
    (world.user_home / "diary.txt").write_text("private")
    (world.project / "README.md").symlink_to(world.user_home / "diary.txt")
    assert (await refusal(saved("README.md")))["error"] == "outside_roots"


async def test_a_saved_question_obeys_the_files_security(world, refusal):
    world.write("sub/a.log", "")
    world.write("above.log", "text")
    tool = saved("./{log}", args=[{"name": "log"}]) | {"cwd": "sub"}
    error = await refusal(tool, security={"working_directory_only": True}, log="../above.log")
    assert error["error"] == "path_not_allowed"


async def test_a_remote_caller_cannot_choose_paths_unless_allowed(world, connect):
    world.configure(remote={"commands": True})
    world.write("a.log", "text")
    for tool in (python(CAT, {"name": "log"}, ask="Why?"), saved("{log}", args=[{"name": "log"}])):
        async with connect(tool, remote=True) as agent:
            assert (await agent.failure("t", log="a.log"))["error"] == "remote_not_allowed"


async def test_the_examples_work(world, connect):
    world.write("app.log", log_text(20, {7: "logged"}))
    world.write("new.py", "# FACT-staged\n")
    for words in (["init", "-q"], ["add", "new.py"]):
        subprocess.run([require("git"), *words], cwd=world.project, env=world.env, check=True)
    async with connect(include=[str(EXAMPLES)]) as agent:
        assert "FACT-staged" in (await agent.answer("review_staged", focus="naming"))["result"]
        assert (await agent.answer("triage_log", log="app.log"))["meta"]["citations"][0]["line"] == 7
        assert ":" in (await agent.call("current_time"))["output"]
