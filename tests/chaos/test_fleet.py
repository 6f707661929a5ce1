import re
import threading
from collections import Counter
from contextlib import suppress

import anyio
import pytest

from gembridge.client import connect
from gembridge.errors import GembridgeError
from tests.fake_gemini import faults
from tests.jobs.fleet.fleet import TOKEN, holds_all, question
from tests.support.world import CHAIN, WINDOW_SECONDS, until

pytestmark = pytest.mark.slow

JOBS, CHUNKS, AT_ONCE = 50, 2, 6
ANSWERED_FIRST = 40
RPM, SCARCE_RPD = 15, 20
SCARCE, PLENTIFUL = CHAIN[:2]
BUSIEST_MINUTE = """
SELECT max(count) FROM (SELECT count(*) OVER (PARTITION BY model ORDER BY ts RANGE %s PRECEDING) FROM calls) AS minutes
"""


def jobs_of(texts):
    return {re.search(r"FACT-(job\d+)", text)[1] for text in texts}


async def test_fifty_jobs_outlive_a_worker_a_replica_and_a_restart_of_postgres(fleet, world, gemini, postgres):
    world.env["GEMINI_MCP_TOKEN"] = TOKEN
    roomy = {"rpm": RPM, "tpm": 10**9, "rpd": 10**6}
    world.configure(chain=[SCARCE, PLENTIFUL], limits={PLENTIFUL: roomy, SCARCE: roomy | {"rpd": SCARCE_RPD}})
    questions = {f"job{number}": question(f"job{number}", CHUNKS) for number in range(JOBS)}
    answers = {}
    # After some jobs have ended, every reply is held back, so that the blows land on requests in flight.
    gemini.cue(faults.hold(release := threading.Event()), times=None, after=ANSWERED_FIRST)

    workers = [fleet.start("worker", "--concurrency", AT_ONCE) for _ in range(2)]
    replicas = [fleet.start("serve", "--port", 0) for _ in range(2)]
    await until(lambda: all("Taking jobs" in w.said() for w in workers) and all("/mcp" in r.said() for r in replicas))
    doomed, surviving = (re.search(r"http://\S+/mcp", replica.said())[0] for replica in replicas)

    async def ask(client, name):
        while name not in answers:
            try:
                answers[name] = await client.call_to_end("analyze_large", questions[name][0])
            except GembridgeError as error:
                if error.code.startswith("server_"):
                    return
                assert error.code == "store_unavailable", error
                await anyio.sleep(0.5)

    async def ask_all(names, *urls):
        for url in urls:
            with suppress(GembridgeError):
                async with connect(url, token=TOKEN) as client, anyio.create_task_group() as asking:
                    for name in names:
                        asking.start_soon(ask, client, name)

    def every_running_job_is_held():
        # Jobs, not requests: whether a job has one request out or two depends on the order of the first replies.
        if len(gemini.answered) < ANSWERED_FIRST:
            return False
        return len(jobs_of(call.text for call in gemini.generations if call.status != 200)) == len(workers) * AT_ONCE

    async with anyio.create_task_group() as callers:
        callers.start_soon(ask_all, list(questions)[::2], doomed, surviving)
        callers.start_soon(ask_all, list(questions)[1::2], surviving)
        await fleet.until_sql("SELECT 1 FROM jobs HAVING count(*) = %s", JOBS)
        await until(lambda: every_running_job_is_held() and answers)
        workers[0].kill()
        replicas[0].kill()
        workers[0].wait()
        orphans = {name for (name,) in fleet.sql("SELECT id FROM jobs WHERE owner LIKE %s", f"%|{workers[0].pid}|%")}
        with postgres.away():
            release.set()
            await until(lambda: "does not answer" in workers[1].said())

    assert [name for name, (_, facts) in questions.items() if not holds_all(answers[name], facts)] == []
    assert (workers[1].poll(), replicas[1].poll()) == (None, None)
    assert "Traceback" not in workers[1].said() + replicas[1].said()

    sent = Counter(call.model for call in gemini.generations)
    recorded = dict(fleet.sql("SELECT model, count(*) FROM calls GROUP BY model"))
    assert sent[SCARCE] <= recorded[SCARCE] == SCARCE_RPD
    assert sent[PLENTIFUL] <= recorded[PLENTIFUL]
    assert fleet.sql(BUSIEST_MINUTE, WINDOW_SECONDS)[0][0] <= RPM
    # Only what the killed worker had in flight was paid for twice.
    repeated = [text for text, times in Counter(call.text for call in gemini.generations).items() if times > 1]
    assert repeated and jobs_of(repeated) <= orphans
    assert len(gemini.generations) == JOBS * (CHUNKS + 1) + len(repeated)
    lost = fleet.sql("SELECT count(*) FROM calls WHERE status <> 'ok' AND request_id = ANY(%s)", list(orphans))
    assert len(repeated) <= lost[0][0]
