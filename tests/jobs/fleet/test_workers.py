import signal
import sys
import threading
from urllib.parse import urlsplit

import httpx2
import pytest

from gembridge.client import connect
from gembridge.errors import GembridgeError
from gembridge.jobs.health import check_store
from gembridge.server.gateway.daemon import running
from gembridge.server.tool import ServerOptions
from gembridge.services.shared import Services
from tests.fake_gemini import faults
from tests.jobs.fleet.fleet import TASK, TOKEN, holds_all, question
from tests.sources import samples
from tests.support.repository import says, script, write_repository
from tests.support.world import log_text, until

pytestmark = pytest.mark.slow


async def test_a_worker_runs_the_job_and_any_replica_answers_for_it(fleet, world, gemini):
    arguments, facts = question("shared")
    async with fleet.worker(), world.connect() as first, world.connect() as second:
        await first.call("analyze_large", **arguments, wait_seconds=0)
        answer = await second.answer("analyze_result", request_id="shared")
        again = await first.answer("analyze_large", **arguments | {"request_id": "again"})
    assert holds_all(answer, facts)
    assert answer["meta"]["backend"] == "router"
    assert answer["meta"]["requests_spent"] == len(gemini.generations) == answer["meta"]["chunks"]["count"] + 1
    assert (again["result"], again["meta"]["requests_spent"]) == (answer["result"], 0)
    assert not (world.home / "state.db").exists()


async def test_a_job_that_no_worker_takes_says_so_and_runs_when_one_comes(fleet, world, gemini, monkeypatch):
    arguments, facts = question("lonely")
    monkeypatch.setattr("gembridge.jobs.waiting.NO_WORKER_SECONDS", 0.1)
    async with world.connect() as agent, Services(world.settings()) as services:
        waiting = await agent.call("analyze_large", **arguments, wait_seconds=0.3)
        assert waiting["live"]["phase"] == "no_worker"
        assert "gembridge worker" in waiting["live"]["stage_line"]
        with pytest.raises(GembridgeError, match=r"gembridge worker.*gembridge jobs resume lonely"):
            await services.jobs.wait("lonely")
        health = check_store(world.settings())
        assert (health.problem, health.worker_problem.code, health.waiting_jobs) == (None, "no_worker", 1)
        assert fleet.sql("SELECT count(*) FROM procrastinate_jobs") == [(1,)]
        assert gemini.calls == []
        async with fleet.worker():
            assert holds_all(await agent.answer("analyze_result", request_id="lonely"), facts)
            health = check_store(world.settings())
    assert (health.workers, health.worker_problem, health.waiting_jobs) == (1, None, 0)


async def test_a_job_beyond_the_workers_concurrency_waits_its_turn(fleet, world, gemini):
    gemini.cue(faults.hold(release := threading.Event()))
    async with fleet.worker(concurrency=1), world.connect() as agent:
        await agent.call("gemini_generate", prompt="first", wait_seconds=0)
        await until(lambda: gemini.generations)
        second = await agent.call("gemini_generate", prompt="second", wait_seconds=0.5)
        assert (second["live"]["phase"], len(gemini.generations)) == ("queued", 1)
        release.set()
        await agent.answer("analyze_result", request_id=second["request_id"])


async def test_progress_and_cancellation_cross_machines(fleet, world, gemini):
    arguments, facts = question("stopped")
    gemini.cue(faults.hold(release := threading.Event()), containing=facts[-1])
    heard = []

    async def hear(progress, total, message):
        heard.append(message)

    async with fleet.worker(), world.connect() as first, world.connect() as second:
        await first.call("analyze_large", **arguments, wait_seconds=0)
        while not any(message.startswith("Read 2 of 3") for message in heard):
            body, _ = await second.raw("analyze_result", hear, request_id="stopped", wait_seconds=0.2)
            assert body["status"] == "running"
        assert (await second.call("analyze_result", request_id="stopped", cancel=True))["status"] == "cancelled"
        release.set()
        await fleet.until_sql("SELECT 1 FROM jobs WHERE owner IS NULL")
        assert len(gemini.generations) == 3, "the merge must not be sent"
        async with Services(world.settings()) as services:
            await services.jobs.resume("stopped")
        assert holds_all(await first.answer("analyze_result", request_id="stopped"), facts)
    assert len(gemini.generations) == 4


async def test_a_stopped_worker_keeps_the_replies_in_flight_and_leaves_the_rest(fleet, world, gemini):
    arguments, facts = question("handed")
    gemini.cue(faults.hold(release := threading.Event()), containing=facts[-1])
    leaving = fleet.start("worker")
    async with world.connect() as agent:
        await agent.call("analyze_large", **arguments, wait_seconds=0)
        await until(lambda: len(gemini.generations) == 3)
        leaving.send_signal(signal.SIGTERM)
        await until(lambda: "Stopping" in leaving.said())
        release.set()
        await until(lambda: leaving.poll() is not None)
        assert (leaving.returncode, len(gemini.generations)) == (0, 3), leaving.said()
        assert check_store(world.settings()).workers == 0
        async with fleet.worker():
            # Nobody is polling: the new worker finds the job by itself.
            await fleet.until_sql("SELECT 1 FROM jobs WHERE state = 'done'")
        assert holds_all(await agent.answer("analyze_result", request_id="handed"), facts)
    assert len(gemini.generations) == 4


@pytest.mark.parametrize(("deaths_before", "state"), [(0, "done"), (4, "failed")])
async def test_the_job_of_a_lost_machine_is_retried_but_not_for_ever(fleet, world, gemini, deaths_before, state):
    async with world.connect() as agent:
        await agent.call("gemini_generate", prompt="Say FACT-one.", request_id="orphan", wait_seconds=0)
        # What a worker leaves behind, a minute after its machine lost power.
        [(lost,)] = fleet.sql(
            "INSERT INTO procrastinate_workers VALUES (DEFAULT, now() - '1 min'::interval) RETURNING id"
        )
        fleet.sql("UPDATE procrastinate_jobs SET status = 'doing', worker_id = %s, attempts = %s", lost, deaths_before)
        fleet.sql("UPDATE jobs SET owner = 'elsewhere|1|0', lease_until = created_at - 45")
        async with fleet.worker():
            await fleet.until_sql("SELECT 1 FROM jobs WHERE state = %s", state)
        body, _ = await agent.raw("analyze_result", request_id="orphan")
    assert (body.get("error"), len(gemini.generations)) == ((None, 1) if state == "done" else ("worker_lost", 0))


async def test_consent_and_conversations_are_shared_whatever_their_text(fleet, world, gemini):
    world.configure(consent="handshake")
    # A name that is not UTF-8 reaches Python with a lone surrogate in it.
    world.write("notes/caf\udce9.txt" if sys.platform == "linux" else "notes/cafe.txt", "FACT-kept\n")
    files = {"task": "List every\0 FACT.", "paths": ["notes"], "request_id": "notes"}
    async with fleet.worker(), world.connect() as first, world.connect() as second:
        assert (await first.call("analyze_files", **files))["status"] == "needs_confirmation"
        confirmed = await second.call("analyze_files", **files, confirm_send_to_gemini=True)
        assert confirmed.get("status") != "needs_confirmation"
        assert "FACT-kept" in (await first.answer("analyze_result", request_id="notes"))["result"]
        # A prompt loses its NUL to screening, but a reply keeps it.
        gemini.cue(faults.reply("Remember \0 this, 100%."))
        await first.answer("gemini_generate", prompt="What shall I\0 remember?", session_id="talk")
        await second.answer("gemini_generate", prompt="What was it?", session_id="talk")
    assert "Remember \0 this, 100%." in gemini.generations[-1].text


async def test_an_upload_may_touch_a_different_replica_at_each_step(fleet, world):
    world.env["GEMINI_MCP_TOKEN"] = TOKEN
    world.configure(serve={"port": 0})
    data = b"FACT-uploaded is in this file\n"
    async with (
        fleet.worker(),
        running(world.settings(), ServerOptions()) as one,
        running(world.settings(), ServerOptions()) as two,
    ):
        first, second = (f"http://{urlsplit(replica.url).netloc}" for replica in (one, two))
        async with connect(f"{first}/mcp", token=TOKEN) as client, httpx2.AsyncClient(trust_env=False) as http:
            ticket = await client.call("file_upload_ticket", {"filename": "notes.txt", "size_bytes": len(data)})
            elsewhere = ticket["upload_url"].replace(first, second)
            assert elsewhere != ticket["upload_url"]
            assert (await http.put(elsewhere, content=data)).is_success
            assert (await http.put(ticket["upload_url"], content=data)).is_client_error
            answer = await client.call_to_end("analyze_file", {"task": TASK, "upload_id": ticket["upload_id"]})
    assert "FACT-uploaded" in answer["result"]


def test_a_worker_without_postgres_says_that_it_needs_none(world):
    ended = world.run("worker")
    assert ended.returncode == 2
    assert "database_url" in ended.stderr


@pytest.mark.slow
async def test_a_worker_exits_once_a_newer_release_has_upgraded_the_database(fleet):
    worker = fleet.start("worker")
    await until(lambda: "Taking jobs" in worker.said())
    fleet.sql("INSERT INTO schema_version VALUES (99)")
    await until(lambda: worker.poll() is not None)
    assert (worker.returncode, "[store_too_new]" in worker.said(), "Traceback" in worker.said()) == (1, True, False)


async def test_text_reaches_the_database_only_with_consent_and_a_worker_elsewhere_reads_it(fleet, world):
    world.configure(consent="handshake")
    world.write("src/long.log", log_text(3000, {2990: "long"}))
    world.write("src/short.py", "# FACT-short\n")
    world.write("src/paper.pdf", samples.pdf("FACT-page"))
    arguments = {"task": "List every FACT.", "paths": ["src"]}
    async with world.connect() as agent:
        assert (await agent.call("analyze_files", **arguments))["status"] == "needs_confirmation"
        # The list of the files that the notice showed.
        assert fleet.sql("SELECT count(*) FROM blobs") == [(1,)]
        fleet.start("worker")
        answer = await agent.answer("analyze_files", **arguments, confirm_send_to_gemini=True)

    assert holds_all(answer, ["FACT-long", "FACT-short", "FACT-page"])
    assert all(cited["verified"] for cited in answer["meta"]["citations"])
    [(stored, size)] = fleet.sql("SELECT sum(length(data)), (SELECT sum(size) FROM blobs) FROM blob_pieces")
    assert stored < size / 3


async def test_a_worker_investigates_and_a_lookup_leaves_nothing_in_the_database(fleet, world, gemini):
    write_repository(world)
    async with world.connect() as agent:
        # A lookup may not even open the database, and its tables must be there to be counted.
        await agent.call("quota_status")
        found = await agent.call("lookup", kind="grep", query="width", paths=["."], max_tokens=100_000)
        assert "Left out" in found["result"]
        assert fleet.sql("SELECT (SELECT count(*) FROM blobs) + (SELECT count(*) FROM jobs)") == [(0,)]

        script(gemini, says(("read", "hx")), says(answer="So [1].", quotes=[("misc/zq.py", "book.wq * 0.97")]))
        fleet.start("worker")
        answer = await agent.answer("investigate", task="What is a refund?", paths=["."], max_tokens=6000)
    assert answer["meta"]["citations"][0]["line"] == 2 and answer["report"].endswith("searched")
