"""An investigation has all that an analysis has."""

import json
import threading

import pytest

from gembridge import Bridge
from tests.analysis.investigation.conftest import TASK
from tests.analysis.investigation.test_rounds import TWO_ROUNDS
from tests.fake_gemini import faults
from tests.sources import samples
from tests.support.daemons import TOKEN, serve
from tests.support.repository import MAX_TOKENS, says, script
from tests.support.world import World, until

CALL = {"task": TASK, "paths": ["."], "max_tokens": MAX_TOKENS}
pytestmark = pytest.mark.usefixtures("investigate")


async def test_nothing_is_sent_before_consent_and_the_notice_says_how_much_may_be(world, gemini):
    async with world.connect() as agent:
        reply = await agent.call("investigate", **CALL)
    assert (reply["status"], gemini.calls) == ("needs_confirmation", [])
    assert (reply["plan"]["requests"], reply["plan"]["most_tokens_sent"]) == (3, 18_000) and "18,000" in reply["notice"]


@pytest.mark.slow
async def test_a_cancelled_job_resumes_with_the_same_requests_though_the_files_have_changed(world, gemini):
    world.configure(consent="off")
    script(gemini, TWO_ROUNDS[0], faults.hold(may_answer := threading.Event()))
    async with world.connect() as agent:
        job_id = (await agent.call("investigate", **CALL, wait_seconds=0))["request_id"]
        await until(lambda: len(gemini.generations) == 2)
    may_answer.set()
    world.write("shop/ledger.py", "gone = True\n")
    script(gemini, *TWO_ROUNDS[1:])
    async with world.connect() as agent:
        answer = await agent.answer("analyze_result", request_id=job_id)

    first, interrupted, replayed, _ = (call.text for call in gemini.generations)
    assert interrupted == replayed != first and answer["report"].endswith("searched")


@pytest.mark.slow
async def test_a_resumed_job_still_counts_the_reply_that_it_repaired(world, gemini):
    world.configure(consent="off")
    script(gemini, faults.empty(), TWO_ROUNDS[0], faults.hold(may_answer := threading.Event()))
    async with world.connect() as agent:
        job_id = (await agent.call("investigate", **CALL, wait_seconds=0))["request_id"]
        await until(lambda: len(gemini.generations) == 3)
    may_answer.set()
    script(gemini, *TWO_ROUNDS[1:])
    async with world.connect() as agent:
        answer = await agent.answer("analyze_result", request_id=job_id)

    _, _, interrupted, replayed = (call.text for call in gemini.generations)
    assert interrupted == replayed and answer["report"].endswith("incomplete")


async def test_a_cancel_stops_further_rounds(world, gemini):
    world.configure(consent="off")
    may_answer = threading.Event()
    gemini.cue(faults.Fault(lambda turn: (may_answer.wait(60), TWO_ROUNDS[0].act(turn))[1]))
    async with world.connect() as agent:
        job_id = (await agent.call("investigate", **CALL, wait_seconds=0))["request_id"]
        await until(lambda: gemini.generations)
        await agent.call("analyze_result", request_id=job_id, cancel=True)
        may_answer.set()
        await until(lambda: not agent.client.server.backend.services.runner.local_jobs)
    assert len(gemini.generations) == 1


@pytest.mark.slow
def test_the_command_shows_each_lookup_and_exits_by_how_it_ended(world, gemini):
    script(gemini, *TWO_ROUNDS, says(needs_everything=True))
    done = world.run("investigate", TASK, ".", "--max-tokens", MAX_TOKENS)
    lookups = [line for line in done.stderr.splitlines() if line.startswith("lookup: ")]
    assert lookups == [r"lookup: grep \.hx\(", "lookup: digest misc", "lookup: read misc/limits.py", "lookup: read hx"]
    assert done.returncode == 0 and "[1] misc/zq.py:2" in done.stdout and done.stdout.endswith("searched\n")
    assert world.run("investigate", "Translate it.", ".", "--max-tokens", MAX_TOKENS).returncode == 1

    plan = world.run("investigate", "--plan", TASK, ".", "--max-tokens", MAX_TOKENS)
    assert "at most 3" in plan.stdout and len(gemini.generations) == 4


@pytest.mark.slow
async def test_a_script_investigates_through_a_gateway(world, gemini, tmp_path):
    world.write("geometry/found.pdf", samples.pdf("Only searched"))
    world.write("named.pdf", samples.pdf("Goes along"))
    (tmp_path / "server").mkdir()
    (server := World(tmp_path / "server", gemini)).limit()
    script(gemini, *TWO_ROUNDS)
    async with serve(server) as served:
        environ = {**world.env, "GEMINI_API_KEY": "", "GEMINI_MCP_TOKEN": TOKEN, "GEMBRIDGE_SERVER_URL": served.url}
        async with Bridge(environ=environ) as bridge:
            answer = await bridge.investigate(TASK, [world.project, world.project / "named.pdf"], max_tokens=MAX_TOKENS)
    assert [cited.line for cited in answer.meta.citations] == [2, 1] and len(gemini.generations[0].media) == 1
    assert answer.report.startswith("backend=router") and answer.report.endswith("searched")


@pytest.mark.slow
@pytest.mark.parametrize("requests_a_day", [1, 100])
async def test_a_costly_whole_read_names_investigate(world, requests_a_day):
    world.limit(tpm=4000, rpd=requests_a_day)
    assert "`investigate`" in json.loads(world.run("ask", "--plan", "--json", TASK, ".").stdout)["suggestion"]
    assert "suggestion" not in json.loads(world.run("ask", "--plan", "--json", TASK, "shop").stdout)
    async with world.connect() as agent:
        assert "`investigate`" in (await agent.call("analyze_files", task=TASK, paths=["."]))["plan"]["suggestion"]
        if requests_a_day == 1:
            assert "`investigate`" in (await agent.failure("analyze_files", task=TASK, paths=["."]))["fix"]
