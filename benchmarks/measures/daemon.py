"""One `gembridge serve` under 100 concurrent clients, each with its own connection and MCP session."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException
from statistics import median

from benchmarks.clients import HELLO, Client, ServerError, memory_mb
from benchmarks.figures import Figure, at_most
from benchmarks.programs import TOKEN
from benchmarks.stand_in import stand_in

CLIENTS = 100
ROUNDS = 5


class HttpClient(Client):
    def __init__(self, port):
        self._connection = HTTPConnection("127.0.0.1", port, timeout=120)
        self._headers = {
            "Authorization": f"Bearer {TOKEN}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": HELLO["protocolVersion"],
        }
        super().__init__()

    def exchange(self, message):
        self._connection.request("POST", "/mcp", json.dumps(message), self._headers)
        response = self._connection.getresponse()
        body = response.read().decode()
        if response.status >= 300:
            raise ServerError(f"HTTP {response.status}: {body[:500]}")
        if session := response.getheader("Mcp-Session-Id"):
            self._headers["Mcp-Session-Id"] = session
        events = (json.loads(data) for data in re.findall(r"^data: (\{.*)", body, re.MULTILINE))
        return next(event for event in events if "method" not in event) if "id" in message else None


def measure(bench):
    each = bench.size(5000, 500) // CLIENTS // ROUNDS
    with stand_in() as api, daemon(bench, api) as (pid, port), ThreadPoolExecutor(CLIENTS) as pool:
        clients = list(pool.map(HttpClient, [port] * CLIENTS))

        def one_round(name):
            work = pool.map(lambda n: [call(clients[n], f"FACT-{name}-{n}-{i}") for i in range(each)], range(CLIENTS))
            return [seconds for done in work for seconds in done]

        # Libraries load, and pools and caches fill, in a first round that is not timed.
        warm_up = one_round("warm")
        before, began = memory_mb(pid), time.perf_counter()
        results = [seconds for number in range(ROUNDS) for seconds in one_round(number)]
        elapsed, after = time.perf_counter() - began, memory_mb(pid)
    errors = (warm_up + results).count(None)
    yield Figure(name=f"Errors in {len(results):,} calls from {CLIENTS} clients", ours=errors, target=at_most(0))
    yield Figure(name="Calls a second", ours=len(results) / elapsed)
    yield Figure(name="Median call, under that load", unit="ms", ours=1000 * median(filter(None, results)))
    yield Figure(name="Memory before them", unit="MB", ours=before)
    yield Figure(name="Growth over them", unit="MB", ours=after - before, target=at_most(10))


def call(client, fact):
    """Its seconds, or None if it failed or got another client's answer. Each prompt is new, so no cache answers."""
    started = time.perf_counter()
    try:
        said = client.call("gemini_generate", prompt=f"Repeat {fact}")["result"]
    except (ServerError, HTTPException, OSError, StopIteration) as error:
        print(f"  {fact}: {error!r}")
        return None
    return time.perf_counter() - started if re.findall(r"FACT-[\w-]+", said) == [fact] else None


@contextmanager
def daemon(bench, api):
    home = bench.folder()
    log, command = home / "stderr.log", bench.ours.command("serve", "--port", 0)
    with log.open("wb") as file:
        process = subprocess.Popen(command, env=bench.ours.environment(home, api), cwd=home, stderr=file)
    try:
        while not (listening := re.search(r":(\d+)/mcp", log.read_text())):
            if process.poll() is not None:
                raise ServerError(log.read_text())
            time.sleep(0.05)
        yield process.pid, int(listening[1])
    finally:
        process.kill()
        process.wait()
