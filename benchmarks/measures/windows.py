"""A job of ten quota windows on one free key, from a fresh home."""

import json
import math
import time
from dataclasses import dataclass
from statistics import median

from benchmarks import corpus
from benchmarks.clients import timed
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.programs import CHAIN
from benchmarks.stand_in import stand_in
from tests.fake_gemini.models import MODELS

WINDOW, LATENCY = 6.0, 0.5
TOKENS_A_WINDOW = sum(MODELS[model].free_tier.tpm for model in CHAIN)
# The peer pauses for a real minute after any 429, which a shortened window would blow out of proportion.
PEER_FORGIVENESS = 0.15


@dataclass(frozen=True)
class Outcome:
    seconds: float
    over_least: float
    lead: float
    fill: float
    requests: int
    refused: int
    sent_share: float
    facts: int
    overhead: int


def least_seconds(tokens):
    """The last of the input cannot leave before the last window opens; then come its answer and the merge's."""
    return (math.ceil(tokens / TOKENS_A_WINDOW) - 1) * WINDOW + 2 * LATENCY


def measure(bench):
    # Half of the last window, so that rounding up to whole windows neither flatters nor punishes.
    tokens = int((bench.size(10, 2) - 0.5) * TOKENS_A_WINDOW)
    log, tree = corpus.log(bench.scratch, tokens=tokens), corpus.source_tree(bench.scratch, tokens=tokens)
    ours = run(bench, bench.ours, log, "analyze_files", paths=[str(log.path)])
    peer = run(bench, bench.peer, log, "analyze_large", forgive=PEER_FORGIVENESS, body=log.path.read_text())
    yield from figures("Log", log, ours, peer)
    yield from figures("Source tree", tree, run(bench, bench.ours, tree, "analyze_files", paths=[str(tree.path)]))


def run(bench, program, source, tool, forgive=0.0, **arguments):
    with stand_in(window=WINDOW, forgive=forgive, latency=LATENCY) as api, bench.connect(program, api) as client:
        called_at = time.time()
        seconds, reply = timed(client.call, tool, task=corpus.TASK, **arguments)
        calls = api.generations()
    substance = [reply["result"], *reply["meta"].get("citations", [])]
    return Outcome(
        seconds=seconds,
        over_least=seconds / least_seconds(source.tokens),
        lead=calls[0].received_at - called_at,
        fill=100 * median(call.tokens / MODELS[call.model].free_tier.tpm for call in calls),
        requests=len(calls),
        refused=sum(call.status == 429 for call in calls),
        sent_share=sum(call.tokens for call in calls) / source.tokens,
        facts=source.facts_in(reply),
        overhead=len(client.last_text.encode()) - len(json.dumps(substance, separators=(",", ":")).encode()),
    )


def figures(label, source, ours, peer=None):
    yield Figure(name=f"{label}: size", unit="MB", ours=source.bytes / 1e6)
    for name, field, unit, target in (
        ("time", "seconds", "s", None),
        ("time over the least possible", "over_least", "×", at_most(1.15 if label == "Log" else 1.1)),
        ("time before the first request", "lead", "s", None),
        ("requests", "requests", "", None),
        ("median request's share of the TPM limit", "fill", "%", None),
        ("429s provoked", "refused", "", at_most(0)),
        ("tokens sent over the input's", "sent_share", "×", at_most(1.05)),
        (f"planted facts found, of {source.facts}", "facts", "", at_least(source.facts)),
        ("reply beyond answer and citations", "overhead", "bytes", at_most(2500)),
    ):
        theirs = peer and getattr(peer, field)
        yield Figure(name=f"{label}: {name}", unit=unit, ours=getattr(ours, field), peer=theirs, target=target)
