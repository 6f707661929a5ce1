"""The corpus: what a second question costs, what five leave on disk, and the memory that a large log takes."""

import subprocess
from statistics import median

import psutil

from benchmarks import corpus
from benchmarks.clients import PeakMemory, cpu_seconds
from benchmarks.figures import Figure, at_most
from benchmarks.stand_in import stand_in


def measure(bench):
    tree = corpus.source_tree(bench.scratch, files=bench.size(3000, 300))
    with stand_in() as api:
        firsts, seconds = zip(*(two_plans(bench, api, tree) for _ in range(bench.size(5, 1))), strict=True)
        yield Figure(name="CPU to plan a first question on the tree", unit="s", ours=median(firsts))
        yield Figure(
            name="A second question, over the first",
            unit="×",
            ours=median(seconds) / median(firsts),
            target=at_most(0.25),
        )

        sizes = home_sizes(bench, api, tree)
        yield Figure(name="The home after one question, over the tree", unit="×", ours=sizes[0] / tree.bytes)
        yield Figure(name="After four more, over that", unit="×", ours=sizes[-1] / sizes[0], target=at_most(1.3))

        megabytes = bench.size(40, 10)
        small, large = (peak_of_plan(bench, api, corpus.log(bench.scratch, size=megabytes * n)) for n in (10**6, 10**7))
        yield Figure(name=f"Memory to plan a {10 * megabytes} MB log", unit="MB", ours=large, target=at_most(200))
        yield Figure(name=f"The same, over a {megabytes} MB log's", unit="×", ours=large / small, target=at_most(1.2))


def two_plans(bench, api, tree):
    """In a server that has answered before. It plans each question, and then asks for consent."""
    with bench.connect(bench.ours, api, consent="handshake") as client:
        warm_up = corpus.source_tree(bench.scratch, size=1)
        client.call("analyze_files", task=corpus.TASK, paths=[str(warm_up.path)])
        spent = []
        for task in ("Where are errors handled?", "Which modules read files, and how do they close them?"):
            before = cpu_seconds(client.process.pid)
            assert client.call("analyze_files", task=task, paths=[str(tree.path)])["status"] == "needs_confirmation"
            spent.append(cpu_seconds(client.process.pid) - before)
        return spent


def home_sizes(bench, api, tree):
    home, sizes = bench.folder(), []
    for number in range(5):
        command = bench.ours.command("ask", f"{corpus.TASK} This is question {number}.", tree.path)
        done = subprocess.run(
            command, env=bench.ours.environment(home, api), cwd=home, input="", capture_output=True, text=True
        )
        assert "FACT-" in done.stdout, done.stderr
        sizes.append(sum(path.stat().st_size for path in home.rglob("*") if path.is_file()))
    return sizes


def peak_of_plan(bench, api, log):
    home = bench.folder()
    command, env = bench.ours.command("ask", "--plan", corpus.TASK, log.path), bench.ours.environment(home, api)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with psutil.Popen(command, env=env, cwd=home, text=True, **pipes) as process, PeakMemory(process.pid) as peak:
        output, errors = process.communicate()
    assert "Chunks" in output, errors
    log.path.unlink()
    return peak.megabytes
