"""A small `gemini_generate` call that the API answers at once: the first one, and the warm ones after it."""

import time
from statistics import median

from benchmarks.clients import memory_mb, timed
from benchmarks.figures import Figure, ratio_at_most
from benchmarks.stand_in import stand_in

IDLE_SECONDS = 2


def measure(bench):
    first, memory, warm = ([], []), ([], []), ([], [])
    with stand_in() as api:
        for _ in range(bench.size(5, 1)):
            with bench.connect(bench.ours, api) as ours, bench.connect(bench.peer, api) as peer:
                for client in (ours, peer):
                    client.request("tools/list", {})
                time.sleep(IDLE_SECONDS)
                for side, client in enumerate((ours, peer)):
                    first[side].append(call(client, 0))
                    memory[side].append(memory_mb(client.process.pid))
                for number in range(1, 51):
                    for side, client in enumerate((ours, peer)):
                        warm[side].append(call(client, number))
    yield Figure(
        name="First call, after two idle seconds",
        unit="ms",
        ours=median(first[0]),
        peer=median(first[1]),
        target=ratio_at_most(3),
    )
    yield Figure(
        name="Memory after it", unit="MB", ours=median(memory[0]), peer=median(memory[1]), target=ratio_at_most(1.5)
    )
    yield Figure(name="Warm small call", unit="ms", ours=median(warm[0]), peer=median(warm[1]), target=ratio_at_most(1))


def call(client, number):
    # Each prompt is new, so no cache answers it.
    seconds, reply = timed(client.call, "gemini_generate", prompt=f"Repeat FACT-{number}")
    assert f"FACT-{number}" in reply["result"], reply
    return seconds * 1000
