"""The tests' chaos run, until the command has been killed 1,000 times."""

import sys
from collections import Counter
from itertools import count

from benchmarks.figures import Figure, at_most
from tests.chaos.run import KINDS, Chaos
from tests.chaos.trial import CHECKS
from tests.fake_gemini import FakeGemini


def measure(bench):
    with FakeGemini(window_seconds=1) as gemini:
        chaos = Chaos(bench.folder(), gemini, kills_a_trial=6, workers_in=0.15)
        for seed in count():
            known = len(chaos.violations)
            # The other kinds take longer, and so come in every other turn.
            for kind, what in KINDS:
                if kind == "kill" or seed % 2 == 0:
                    chaos.trial(kind, what, seed)
            print(f"Seed {seed}: {chaos.kills.total()} kills", *chaos.violations[known:], sep="\n", file=sys.stderr)
            if chaos.kills.total() >= bench.size(1000, 1):
                break
    yield Figure(name="Kills", ours=chaos.kills.total())
    yield Figure(name="Kills in the stage with fewest", ours=min(chaos.kills[s] for kind, s in KINDS if kind == "kill"))
    yield Figure(name="Requests in flight at a kill, and so sent again", ours=chaos.paid_twice)
    yield Figure(name="Trials of the other faults", ours=chaos.trials.total() - chaos.trials["kill"])
    failed = Counter(check for check, _ in chaos.violations)
    for check in CHECKS:
        yield Figure(name=check, ours=failed[check], target=at_most(0))
