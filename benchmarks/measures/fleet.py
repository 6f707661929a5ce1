"""Jobs a minute on Postgres, with one worker and with two."""

import subprocess
import time
from contextlib import contextmanager

from benchmarks import corpus
from benchmarks.clients import StdioClient
from benchmarks.figures import Figure, at_least
from benchmarks.programs import ROOT, Gembridge
from benchmarks.stand_in import stand_in
from tests.support.postgres import PostgresServer, query

LATENCY, AT_ONCE = 1.0, 8
CHUNKS, CHUNK_TOKENS = 2, 10_000


class WithFleet(Gembridge):
    packages = ("--reinstall-package", "gembridge", f"{ROOT}[fleet]")


def measure(bench):
    program = WithFleet.install(bench.python)
    log = corpus.log(bench.scratch, tokens=int((CHUNKS - 0.5) * CHUNK_TOKENS))
    jobs = bench.size(96, 16)
    with PostgresServer(durable=True) as postgres, stand_in(latency=LATENCY) as api:
        one, two = (run(bench, program, api, postgres.new_database(), log, jobs, workers) for workers in (1, 2))
    yield Figure(name="Jobs a minute, 1 worker", ours=one)
    yield Figure(name="Jobs a minute, 2 workers", ours=two)
    yield Figure(name="Two workers over one", unit="×", ours=two / one, target=at_least(1.5))


def run(bench, program, api, url, log, jobs, workers):
    home = bench.folder()
    env = program.environment(home, api, database_url=url)
    asked = {"body": log.path.read_text(), "chunk_tokens": CHUNK_TOKENS, "wait_seconds": 0}
    sent_before = len(api.generations())
    with StdioClient(program.command("stdio"), env, home) as client:
        # Queued first, so that the figure is the workers' and not the one client's.
        for number in range(jobs):
            # A task of its own, so that no job is answered from the cache.
            arguments = asked | {"task": f"{corpus.TASK} ({number})", "request_id": f"job-{number}"}
            client.request("tools/call", {"name": "analyze_large", "arguments": arguments})
        with running(program.command("worker", "--concurrency", AT_ONCE), env, workers) as processes:
            while query(url, "SELECT 1 FROM jobs WHERE state = 'running' LIMIT 1"):
                if ended := [process for process in processes if process.poll() is not None]:
                    raise AssertionError(f"A worker ended: {ended[0].stderr.read()}")
                time.sleep(0.5)
        for number in range(jobs):
            log.require_facts(client.call("analyze_result", request_id=f"job-{number}"))
    if (sent := len(api.generations()) - sent_before) != jobs * (CHUNKS + 1):
        raise AssertionError(f"{jobs} jobs sent {sent} requests, not {CHUNKS + 1} each")
    [(seconds,)] = query(url, "SELECT max(updated_at) - (SELECT min(ts) FROM calls) FROM jobs")
    return jobs * 60 / seconds


@contextmanager
def running(command, env, count):
    processes = [subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) for _ in range(count)]
    try:
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()
