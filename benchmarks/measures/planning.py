"""`ask --plan` on a folder of source: walk, decode, screen and cut."""

import shutil
import subprocess
from statistics import median

from benchmarks import corpus
from benchmarks.clients import timed
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.stand_in import stand_in


def measure(bench):
    megabytes = bench.size(50, 5)
    sizes = (1, megabytes * 10**6, megabytes * 10**7)
    tiny, small, large = (corpus.source_tree(bench.scratch, size=size) for size in sizes)
    with stand_in() as api:
        fixed = median(plan(bench, api, tiny) for _ in range(3))
        small_seconds = median(plan(bench, api, small) for _ in range(bench.size(3, 1))) - fixed
        kept_seconds = median(plan(bench, api, small, snapshot=True) for _ in range(bench.size(3, 1))) - fixed
        large_seconds = plan(bench, api, large) - fixed
        assert not api.calls(), "Planning sent something."
    speed = small.bytes / 1e6 / small_seconds
    yield Figure(name="Planning one file, start-up included", unit="s", ours=fixed)
    yield Figure(name=f"Planning a {megabytes} MB folder", unit="MB/s", ours=speed, target=at_least(20))
    yield Figure(name="The same, storing its snapshot", unit="MB/s", ours=small.bytes / 1e6 / kept_seconds)
    yield Figure(name="Time for ten times the input", unit="×", ours=large_seconds / small_seconds, target=at_most(11))


def plan(bench, api, tree, *, snapshot=False):
    home = bench.folder()
    command, env = bench.ours.command("ask", "--plan", corpus.TASK, tree.path), bench.ours.environment(home, api)
    if snapshot:
        # With no key, a real question is planned and then refused.
        command.remove("--plan")
        env = {name: value for name, value in env.items() if not name.startswith("GEMINI_API_KEY")}
    seconds, done = timed(subprocess.run, command, env=env, cwd=home, capture_output=True, text=True)
    assert done.returncode == (2 if snapshot else 0) and "Chunks" in done.stdout, done.stderr
    shutil.rmtree(home)
    return seconds
