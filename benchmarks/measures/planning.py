"""`ask --plan` on a folder of source: walk, decode, screen, store and cut."""

import shutil
import subprocess
from statistics import mean, median

from benchmarks import corpus
from benchmarks.clients import timed
from benchmarks.figures import Figure, at_most, ratio_at_least
from benchmarks.stand_in import stand_in


def measure(bench):
    megabytes = bench.size(50, 5)
    sizes = (1, megabytes * 10**6, megabytes * 10**7)
    tiny, small, large = (corpus.source_tree(bench.scratch, size=size) for size in sizes)
    startups, smalls, larges, old_startups, old_smalls = [], [], [], [], []
    with stand_in() as api:
        for _ in range(bench.size(3, 1)):
            for _ in range(bench.size(5, 1)):
                startups.append(plan(bench, api, tiny))
                smalls.append(plan(bench, api, small))
                old_startups.append(plan(bench, api, tiny, bench.released))
                old_smalls.append(plan(bench, api, small, bench.released))
            larges.append(plan(bench, api, large))
        assert not api.calls(), "Planning sent something."
    fixed = median(startups)
    speed = small.bytes / 1e6 / (median(smalls) - fixed)
    old_speed = small.bytes / 1e6 / (median(old_smalls) - median(old_startups))
    # Means, since a long run cannot escape the machine's slow moments as the median of short ones does.
    growth = (mean(larges) - mean(startups)) / (mean(smalls) - mean(startups))
    yield Figure(name="Planning one file, start-up included", unit="s", ours=fixed, peer=median(old_startups))
    yield Figure(
        name=f"Planning a {megabytes} MB folder", unit="MB/s", ours=speed, peer=old_speed, target=ratio_at_least(2)
    )
    yield Figure(name="Time for ten times the input", unit="×", ours=growth, target=at_most(11))


def plan(bench, api, tree, program=None):
    home, program = bench.folder(), program or bench.ours
    command, env = program.command("ask", "--plan", corpus.TASK, tree.path), program.environment(home, api)
    # Or only the small tree, which is planned more often, might still be in the page cache.
    for file in tree.path.rglob("*.py"):
        file.read_bytes()
    seconds, done = timed(subprocess.run, command, env=env, cwd=home, input="", capture_output=True, text=True)
    assert done.returncode == 0 and "Chunks" in done.stdout, done.stderr
    shutil.rmtree(home)
    return seconds
