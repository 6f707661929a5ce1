"""Twenty chunks with the limits lifted, at one second a request."""

from statistics import median

from benchmarks import corpus
from benchmarks.clients import timed
from benchmarks.figures import Figure, Target, at_least
from benchmarks.stand_in import stand_in

CHUNK_TOKENS = 180_000
TARGET = Target("under 5, and 6 times faster", lambda figure: figure.ours < 5 and figure.peer >= 6 * figure.ours)


def measure(bench):
    chunks, repeats = bench.size(20, 3), range(bench.size(5, 1))
    log = corpus.log(bench.scratch, tokens=int((chunks - 0.5) * CHUNK_TOKENS))
    with stand_in(latency=1.0) as api:
        first = [run(bench, bench.ours, api, log) for _ in repeats]
        warm = [run(bench, bench.ours, api, log, warm=True) for _ in repeats]
        peer_seconds, peer_chunks = run(bench, bench.peer, api, log)
    label = f"{chunks} chunks, limits lifted"
    for name, runs in ((label, first), (f"{label}, after one small call", warm)):
        seconds = median(seconds for seconds, _ in runs)
        yield Figure(name=name, unit="s", ours=seconds, peer=peer_seconds, target=TARGET)
    yield Figure(name="Chunks cut", ours=first[0][1], peer=peer_chunks, target=at_least(chunks))


def run(bench, program, api, log, *, warm=False):
    arguments = {"task": corpus.TASK, "body": log.path.read_text(), "chunk_tokens": CHUNK_TOKENS, "overlap_ratio": 0}
    with bench.connect(program, api) as client:
        if warm:
            client.call("gemini_generate", prompt="Hello")
        seconds, reply = timed(client.call, "analyze_large", **arguments)
    log.require_facts(reply)
    return seconds, reply["meta"]["chunks"]["count"]
