"""Folding on other people's logs: grouping beside Drain3's, and planted lines within a budget."""

import gzip
import json
import subprocess
import sys
import time
from collections import defaultdict
from html import unescape
from statistics import mean

from benchmarks.bench import Skipped
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.programs import ROOT
from benchmarks.stand_in import StandIn
from gembridge.corpus.logs.grouping import templates_in
from gembridge.corpus.logs.records import Records
from gembridge.corpus.logs.templates import Fold
from tests.fake_gemini import FakeGemini, Limits

DRAIN = "drain3==0.9.11"
TOKENS = 80_000


def measure(bench):
    if not bench.logs:
        raise Skipped("It needs `--logs FOLDER`. The samples are other people's, and are not kept here.")
    if labelled := sorted(bench.logs.glob("*.events.gz")):
        yield from beside_drain([sample(path) for path in labelled])
    if truths := sorted(bench.logs.glob("*.truth.json")):
        yield from planted(bench, truths)


def sample(labels):
    text = gzip.decompress(labels.with_name(labels.name.replace(".events.", ".log.")).read_bytes())
    return text.replace(b"\r\n", b"\n").rstrip(b"\n"), gzip.decompress(labels.read_bytes()).split()


def beside_drain(samples):
    scores, speeds = [], []
    for group in (ours, drain()):
        started = time.process_time()
        groups = [group(text) for text, _ in samples]
        speeds.append(sum(len(text) for text, _ in samples) / 1e6 / (time.process_time() - started))
        scores.append(100 * mean(accuracy(own, events) for own, (_, events) in zip(groups, samples, strict=True)))
    yield Figure(name=f"Grouping accuracy, mean of {len(samples)} samples", unit="%", ours=scores[0], peer=scores[1])
    yield Figure(name="Speed on them, one core", unit="MB/s", ours=speeds[0], peer=speeds[1])


def ours(text):
    fold, records, groups = Fold(), Records("", 0, 1, text), defaultdict(set)
    for template, numbers in sorted(templates_in(records, 10), key=lambda found: found[1][0]):
        groups[id(fold.add(template))].update(numbers)
    return groups.values()


def drain():
    folder = ROOT / ".tools" / "benchmarks" / "drain3"
    install = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--python", sys.executable, "--target", folder]
    subprocess.run([*install, DRAIN], check=True)
    sys.path.append(str(folder))
    from drain3 import TemplateMiner
    from drain3.masking import MaskingInstruction
    from drain3.template_miner_config import TemplateMinerConfig

    config = TemplateMinerConfig()
    # The best of ten settings on these samples. With its own threshold of 0.4, it joins lines by their headers.
    config.masking_instructions, config.drain_sim_th = [MaskingInstruction(r"\S*\d\S*", "VALUE")], 0.9

    def group(text):
        miner, groups = TemplateMiner(config=config), defaultdict(set)
        for number, line in enumerate(text.decode(errors="replace").split("\n")):
            groups[miner.add_log_message(line)["cluster_id"]].add(number)
        return groups.values()

    return group


def accuracy(groups, events):
    """The share of lines whose group holds all the lines of their event, and no other."""
    true = defaultdict(set)
    for number, event in enumerate(events):
        true[event].add(number)
    return sum(len(group) for group in groups if group == true[events[min(group)]]) / len(events)


def planted(bench, truths):
    held, tokens = [], []
    with FakeGemini(limits=Limits.lifted()) as gemini:
        for path in truths:
            gemini.calls.clear()
            log, home = path.with_name(path.name.removesuffix(".truth.json")), bench.folder()
            command = bench.ours.command("investigate", "--max-tokens", TOKENS, "What happened?", log.resolve())
            environment = bench.ours.environment(home, StandIn(gemini.url, None, None))
            subprocess.run(command, env=environment, cwd=home, input="", capture_output=True, check=True)
            first = next(call for call in gemini.calls if call.kind in ("generate", "stream"))
            held += (one["text"] in unescape(first.text) for one in json.loads(path.read_text())["planted"])
            tokens.append(first.tokens)
    yield Figure(name=f"Planted things sent, from {len(truths)} logs", ours=sum(held), target=at_least(len(held)))
    yield Figure(name="Tokens in the largest first request", ours=max(tokens), target=at_most(TOKENS))
