"""One real CLI process serves all of these. The user has a saved key, and the CLI has no login."""

import json
import threading

import anyio
import pytest

from gembridge.settings.keys import ApiKey
from tests.agent.helpers import MODEL, processes_of, program, read, shared_world, step, until, write
from tests.fake_gemini import faults
from tests.support.gemini_cli import QUIET

pytestmark = [pytest.mark.slow, pytest.mark.real_client]

SAVED_KEY = "saved-key-one"


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    servers = {"gembridge": {"command": "gembridge", "args": ["stdio"]}}
    general = QUIET["general"] | {"maxAttempts": 2}
    async with shared_world(tmp_path_factory, key=None, mcpServers=servers, general=general) as world:
        (world.home / ".env").write_text(f"GEMINI_API_KEY={SAVED_KEY}\n")
        program(world, "gembridge", f"open({str(world.user_home / 'nested')!r}, 'w')")
        world.cli_settings = (world.user_home / ".gemini" / "settings.json").read_bytes()
        async with world.connect() as agent:
            await agent.call("gemini", PROMPT="Hello")
            world.first_process = processes_of(world)
            yield world, agent


@pytest.fixture
def world(shared):
    world = shared[0]
    world.gemini.clear_cues()
    world.gemini.calls.clear()
    yield world
    assert processes_of(world) == world.first_process


@pytest.fixture
def agent(shared, world):
    return shared[1]


@pytest.fixture
def progress():
    async def note(_done, _total, message):
        note.messages.append(message)

    note.messages = []
    return note


async def ledger(agent, count):
    rows = await agent.call("router_logs", n=count)
    return rows["calls"] if isinstance(rows, dict) else rows


async def test_a_session_remembers_and_another_does_not(world, agent):
    first = await agent.call("gemini", PROMPT="Hello")
    second = await agent.call("gemini", PROMPT="Again", SESSION_ID=first["SESSION_ID"])
    other = await agent.call("gemini", PROMPT="Hello", SESSION_ID=" ", model=None)

    session = {"success": True, "SESSION_ID": first["SESSION_ID"], "requests": 1}
    assert first == session | {"agent_messages": "Hello from the stand-in. turns=1"}
    assert second == session | {"agent_messages": "Hello from the stand-in. turns=2"}
    assert other["SESSION_ID"] != first["SESSION_ID"]
    assert other["agent_messages"].endswith("turns=1")
    assert len(world.first_process) == 1


async def test_a_session_stays_in_its_folder_and_with_its_model(world, agent):
    world.write("one/note.txt", "the first folder")
    world.write("two/note.txt", "the second folder")
    first = await agent.call("gemini", PROMPT="Hello", cwd="one", model="gemini-3.6-flash")
    second = await agent.call("gemini", PROMPT=read("note.txt"), cwd="two", SESSION_ID=first["SESSION_ID"])

    assert "the first folder" in second["agent_messages"]
    assert "where it began" in second["warnings"][0]
    assert {call.model for call in world.gemini.generations} == {"gemini-3.6-flash"}


@pytest.mark.parametrize(
    "prompt", ["--version", "/init", "x & echo hi > marker", "mail me@example.com 中文", "word " * 60_000], ids=len
)
async def test_a_prompt_reaches_the_model_as_text(world, agent, prompt):
    folder = world.project / f"empty-{len(prompt)}"
    folder.mkdir()
    await agent.call("gemini", PROMPT=prompt, cwd=str(folder))

    [call] = world.gemini.generations
    assert prompt in call.text
    assert list(folder.iterdir()) == []


async def test_sessions_run_at_once_and_the_turns_of_one_wait_for_each_other(world, agent):
    session = (await agent.call("gemini", PROMPT="Hello"))["SESSION_ID"]
    world.gemini.cue(faults.hold(release := threading.Event()), containing="slow turn")
    slow = await agent.call("gemini", PROMPT="slow turn", SESSION_ID=session, wait_seconds=0)
    await until(lambda: len(world.gemini.generations) == 2)
    queued = await agent.call("gemini", PROMPT="next turn", SESSION_ID=session, wait_seconds=0)

    assert (await agent.call("gemini", PROMPT="Meanwhile"))["success"]
    assert (slow["status"], slow["SESSION_ID"], len(world.gemini.generations)) == ("running", session, 3)
    release.set()
    answers = [await agent.answer("analyze_result", request_id=handle["request_id"]) for handle in (slow, queued)]
    assert [answer["agent_messages"][-7:] for answer in answers] == ["turns=2", "turns=3"]


async def test_steps_are_reported_and_a_failed_one_is_no_failure(world, agent, progress):
    prompt = read("missing.txt") + write("made.txt") + step("list_directory", dir_path=".")
    result, failed = await agent.raw("gemini", progress, PROMPT=prompt, return_all_messages=True)

    assert (failed, result["files_changed"], "refused" in result) == (False, ["made.txt"], False)
    assert {"read_file missing.txt", "write_file made.txt"} <= set(progress.messages)
    events = result["all_messages"]
    assert (events[0]["type"], events[-1]["type"]) == ("init", "result")
    assert [event["status"] for event in events if event["type"] == "tool_result"] == ["error", "success", "success"]


async def test_a_silent_retry_is_reported_and_entered(world, agent, progress):
    world.gemini.cue(faults.overloaded())
    result, _ = await agent.raw("gemini", progress, PROMPT="Hello")

    assert result["agent_messages"] == "Hello from the stand-in. turns=1"
    assert any("Retry" in message and "HTTP 503: This model" in message for message in progress.messages)
    assert sorted(row["status"] for row in await ledger(agent, 2)) == ["http5xx", "ok"]


async def test_a_long_answer_and_its_events_are_paged_without_a_new_request(world, agent):
    result = await agent.call("gemini", PROMPT="[[big 300000]]", return_all_messages=True)
    text = result["agent_messages"] + await agent.read_on(result["request_id"], result["next_offset"])
    events = json.loads(await agent.read_on(result["more"]["all_messages"]["request_id"]))

    assert text == "".join(f"{n:09d} " for n in range(30_000))
    assert "".join(event["content"] for event in events if event.get("role") == "assistant") == text
    assert result["SESSION_ID"]
    assert len(world.gemini.generations) == 1


@pytest.mark.parametrize(
    ("fault", "code", "fix", "status"),
    [
        (faults.daily_quota(), "quota_exhausted", "another `model`", "quota"),
        (faults.not_found(), "model_not_found", "another `model`", "http4xx"),
        (faults.blocked(), "no_answer", "Reword", "blocked"),
        (faults.echo_key(), "agent_failed", "Try again", "http4xx"),
    ],
    ids=["quota", "model", "blocked", "echoed-key"],
)
async def test_a_refusal_by_google_is_a_failure_that_names_its_fix(world, agent, fault, code, fix, status):
    # The ledger remembers that a model was refused.
    model = {"quota_exhausted": "gemini-3-flash-preview", "model_not_found": "gemini-4-carbon"}.get(code, MODEL)
    world.gemini.cue(fault, times=None)
    result = await agent.failure("gemini", PROMPT="Hello", model=model, return_all_messages=True)

    assert (result["success"], result["code"]) == (False, code)
    assert fix in result["fix"]
    assert result["SESSION_ID"]
    assert SAVED_KEY not in json.dumps(result)
    rows = await ledger(agent, len(world.gemini.generations))
    assert {(row["status"], row["model"]) for row in rows} == {(status, model)} and len(rows) == 1


async def test_a_block_after_a_step_is_not_passed_off_as_the_words_before_it(world, agent):
    world.gemini.cue(faults.blocked(), after=1, times=None)
    result = await agent.failure("gemini", PROMPT="[[sleep 0]]" + write("half done.txt"))

    assert (result["code"], result["agent_messages"]) == ("no_answer", "Working on it. ")
    assert result["files_changed"] == ["half done.txt"]


@pytest.mark.parametrize("megabytes", [5, 9])
async def test_an_oversized_prompt_is_a_failure(world, agent, megabytes):
    result = await agent.failure("gemini", PROMPT="word" * (megabytes << 18))

    assert (result["code"], world.gemini.generations) == ("prompt_too_large", [])


async def test_an_id_that_the_cli_does_not_know_resumes_nothing(world, agent):
    result = await agent.failure("gemini", PROMPT="Hello", SESSION_ID="0b0100df-8971-4e58-8f68-c01508a33901")

    assert (result["code"], "SESSION_ID" in result, world.gemini.generations) == ("unknown_session", False, [])


async def test_the_saved_key_is_lent_and_each_request_is_entered(world, agent):
    world.write("note.txt", "x")
    await agent.call("gemini", PROMPT=read("note.txt"), model="flash")

    calls, rows = world.gemini.generations, await ledger(agent, 2)
    assert [(call.key, call.model) for call in calls] == [(SAVED_KEY, MODEL)] * 2
    assert {(row["kind"], row["key_id"], row["model"], row["request_id"]) for row in rows} == {
        ("agent", ApiKey(SAVED_KEY).fingerprint, MODEL, rows[0]["request_id"])
    }
    assert sum(row["tokens_in"] for row in rows) == pytest.approx(sum(call.tokens for call in calls), abs=1)
    assert (world.user_home / ".gemini" / "settings.json").read_bytes() == world.cli_settings
    assert SAVED_KEY not in " ".join(world.first_process[0].cmdline())


async def test_the_servers_that_the_cli_is_configured_with_do_not_start(world, agent):
    async with anyio.create_task_group() as calls:
        for _ in range(3):
            calls.start_soon(lambda: agent.call("gemini", PROMPT="Hello"))

    assert not (world.user_home / "nested").exists()
