"""Seeing what a question costs, and capping it."""

import json
import sys
from datetime import UTC, datetime

import pytest

from gembridge import Bridge
from tests.fake_gemini import faults
from tests.support.in_process import run_in_process
from tests.support.repository import MAX_TOKENS, says, script, write_repository
from tests.support.terminal import on_terminal
from tests.support.world import COMMAND

CHUNKED = {"task": "List every FACT.", "paths": ["notes.txt"], "chunk_tokens": 300}
ASK = ("ask", "List every FACT.", "notes.txt", "--chunk-tokens", 300)


@pytest.fixture(autouse=True)
def notes(world):
    world.limit()
    world.set_minute(0.01)
    world.write("notes.txt", "".join(f"note {n} says little of use\n" for n in range(110)) + "FACT-end\n")


@pytest.fixture
def command(world):
    return lambda *args, status=0: run_in_process(args, env=world.env, cwd=world.project, status=status)


@pytest.mark.parametrize("tool", ["analyze_files", "investigate"])
async def test_a_dry_run_needs_no_consent_and_no_key_and_sends_nothing(world, gemini, tool):
    del world.env["GEMINI_API_KEY"]
    async with world.connect() as agent:
        body = await agent.call(tool, task="What?", paths=["notes.txt"], dry_run=True)
    assert (body["status"], body["plan"]["requests"], body["plan"]["first_files"]) == ("dry_run", 1, ["notes.txt"])
    async with Bridge(environ=world.env) as bridge:
        plan = await getattr(bridge, tool)("What?", world.project / "notes.txt", dry_run=True)
    assert plan["requests"] == 1 and not gemini.calls


async def test_a_dry_run_fetches_a_url_only_with_consent_which_is_not_consent_to_send(world, gemini, web):
    web.pages["/a.txt"] = b"FACT-web\n"
    call = {"task": "What?", "paths": [web.url("/a.txt"), "notes.txt"]}
    async with world.connect() as agent:
        assert (await agent.call("analyze_files", **call, dry_run=True))["status"] == "needs_confirmation"
        assert not web.requests
        assert (await agent.answer("analyze_files", **call, dry_run=True))["plan"]["files"] == 2
        assert (await agent.call("analyze_files", **call))["status"] == "needs_confirmation"
    assert not gemini.calls


@pytest.mark.parametrize(("setting", "argument"), [(None, 3), (3, None), (3, 100)])
async def test_max_requests_refuses_before_consent_and_no_argument_raises_the_setting(world, gemini, setting, argument):
    world.configure(max_requests=setting)
    async with world.connect() as agent:
        refusal, failed = await agent.raw("analyze_files", **CHUNKED, max_requests=argument)
    assert failed and (refusal["error"], refusal["max_requests"]) == ("max_requests_exceeded", 3)
    assert refusal["requests_needed"] > 3 and not gemini.calls


@pytest.mark.slow
async def test_retries_cannot_pass_max_requests_and_what_is_cached_does_not_count(world, gemini):
    async with world.connect() as agent:
        needed = (await agent.call("analyze_files", **CHUNKED, dry_run=True))["plan"]["requests"]
        gemini.cue(faults.empty(), times=1)
        capped = await agent.answer("analyze_files", **CHUNKED, max_requests=needed)
        assert len(gemini.generations) == needed and "max_requests" in " ".join(capped["meta"]["warnings"])
        assert not capped["report"].endswith("clean run")
        rest = await agent.answer("analyze_files", **CHUNKED, max_requests=2)
    assert rest["report"].endswith("clean run") and "FACT-end" in rest["result"]


@pytest.mark.slow
async def test_the_setting_lowers_an_investigations_rounds(world, gemini):
    write_repository(world)
    world.configure(max_requests=1)
    script(gemini, says(("grep", "hx"), answer="So far."))
    async with world.connect() as agent:
        await agent.answer("investigate", task="Refunds?", paths=["."], max_tokens=MAX_TOKENS, max_requests=5)
    [call] = gemini.generations
    assert "This is the last round" in call.text


@pytest.mark.parametrize("args", [ASK, ("investigate", "How is a refund made?", ".", "--max-tokens", MAX_TOKENS)])
@pytest.mark.slow
def test_show_request_prints_what_is_then_sent(world, gemini, command, args):
    write_repository(world, filler=12)
    world.write("shop/keys.py", 'refund_password = "hunter2-Zq81xx"\n')
    shown = json.loads(command(*args, "--show-request", "--json").stdout)["requests"]
    plain = command(*args, "--show-request").stdout
    assert not gemini.calls and "hunter2" not in plain and "<task>" in plain

    command(*args)
    sent = {call.text for call in gemini.generations}
    assert shown and {"\n".join([one["system"], *one["parts"]]) for one in shown} <= sent
    assert len(sent) == len(shown) + (args is ASK)


def test_a_plan_that_spans_resets_gives_the_true_time(world, command):
    world.limit(rpd=1)
    world.configure(chain=["gemini-3.8-flash"])
    plan = json.loads(command(*ASK, "--plan", "--json").stdout)
    to_reset = (datetime.fromisoformat(plan["reset_eta_pt"]) - datetime.now(UTC)).total_seconds()
    days = (plan["expected_seconds"] - to_reset) / 86_400
    assert plan["fits_today"] is False and round(days) == plan["requests"] - 2


@pytest.mark.slow
def test_no_cache_pays_again_and_the_new_answer_is_kept(gemini, command):
    args = ("ask", "List every FACT.", "notes.txt", "--json")
    spent = [
        json.loads(command(*args, *more).stdout)["meta"]["requests_spent"] for more in ((), (), ("--no-cache",), ())
    ]
    assert spent == [1, 0, 1, 0] and len(gemini.generations) == 2
    assert json.loads(command(*args, "--no-cache", "--plan").stdout)["requests"] == 1


@pytest.mark.slow
def test_quiet_prints_the_answer_alone_unless_the_run_is_not_clean(gemini, command):
    gemini.cue(
        faults.reply(json.dumps({"findings": [{"path": "notes.txt", "quote": "FACT-end"}], "answer": "Yes [1]"}))
    )
    done = command("ask", "Is it there?", "notes.txt", "--quiet")
    assert (done.stdout, done.stderr) == ("Yes [1]\n", "")
    gemini.cue(faults.reply(json.dumps({"findings": [{"path": "notes.txt", "quote": "invented"}], "answer": "No [1]"})))
    done = command("ask", "Is it gone?", "notes.txt", "--quiet", status=3)
    assert done.stdout == "No [1]\n" and "unverified_quotes=1" in done.stderr


def test_a_schema_may_be_written_inline(gemini, command):
    gemini.cue(faults.reply('{"n": 3}'))
    schema = ' {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}'
    assert json.loads(command("ask", "Count.", "notes.txt", "--json-schema", schema).stdout) == {"n": 3}
    assert "not valid JSON" in command("ask", "Count.", "notes.txt", "--json-schema", "{type: 1", status=2).stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")
@pytest.mark.parametrize(
    ("rpd", "flags", "typed", "is_asked", "is_sent"),
    [
        (3, (), "\n", True, False),
        (3, (), "y\n", True, True),
        (3, ("--yes",), "", False, True),
        (20, (), "", False, True),
    ],
)
def test_a_terminal_asks_before_a_quarter_of_the_day_goes(world, gemini, rpd, flags, typed, is_asked, is_sent):
    world.limit(rpd=rpd)
    status, output = on_terminal([*COMMAND, *map(str, ASK), *flags], typed, env=world.env, cwd=world.project)
    assert ("Go on?" in output, bool(gemini.generations), status) == (
        is_asked,
        is_sent,
        0 if is_sent else 1,
    )
