"""`ask --plan` on a folder of source: walk, decode, screen, store and cut."""

import shutil
import subprocess
from statistics import mean, median

from benchmarks import corpus
from benchmarks.clients import timed
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.stand_in import stand_in


def measure(bench):
    megabytes = bench.size(50, 5)
    sizes = (1, megabytes * 10**6, megabytes * 10**7)
    tiny, small, large = (corpus.source_tree(bench.scratch, size=size) for size in sizes)
    startups, smalls, larges = [], [], []
    with stand_in() as api:
        for _ in range(bench.size(3, 1)):
            for _ in range(bench.size(5, 1)):
                startups.append(plan(bench, api, tiny))
                smalls.append(plan(bench, api, small))
            larges.append(plan(bench, api, large))
        assert not api.calls(), "Planning sent something."
    fixed = median(startups)
    speed = small.bytes / 1e6 / (median(smalls) - fixed)
    # Means, since a long run cannot escape the machine's slow moments as the median of short ones does.
    growth = (mean(larges) - mean(startups)) / (mean(smalls) - mean(startups))
    yield Figure(name="Planning one file, start-up included", unit="s", ours=fixed)
    yield Figure(name=f"Planning a {megabytes} MB folder", unit="MB/s", ours=speed, target=at_least(20))
    yield Figure(name="Time for ten times the input", unit="×", ours=growth, target=at_most(11))


def plan(bench, api, tree):
    home = bench.folder()
    command, env = bench.ours.command("ask", "--plan", corpus.TASK, tree.path), bench.ours.environment(home, api)
    # Or only the small tree, which is planned more often, might still be in the page cache.
    for file in tree.path.rglob("*.py"):
        file.read_bytes()
    seconds, done = timed(subprocess.run, command, env=env, cwd=home, input="", capture_output=True, text=True)
    assert done.returncode == 0 and "Chunks" in done.stdout, done.stderr
    shutil.rmtree(home)
    return seconds
