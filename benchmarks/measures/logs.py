"""Folding: a question on a gigabyte of web log, and the next one."""

import re
import subprocess
from collections import Counter
from html import unescape

import psutil

from benchmarks.clients import PeakMemory, timed
from benchmarks.figures import Figure, at_least, at_most
from benchmarks.stand_in import StandIn
from benchmarks.web_log import PLANTED, web_log
from tests.fake_gemini import FakeGemini, Limits

TEMPLATE = re.compile(r'^x(\d+), .*? \| .*?HTTP/1\.1" (?:(\d+)|<(.*?)>) ', re.M)


def measure(bench):
    log = web_log(bench.folder(), bench.size(10**9, 3 * 10**7))
    gzip, _ = timed(subprocess.run, ["gzip", "-1", "-c", log.path], stdout=subprocess.DEVNULL, check=True)
    with FakeGemini(limits=Limits.lifted()) as gemini:
        home = bench.folder()
        environment = bench.ours.environment(home, StandIn(gemini.url, None, None))

        def ask(question):
            command, quiet = bench.ours.command("investigate", question, log.path), subprocess.DEVNULL
            pipes = {"stdin": quiet, "stdout": quiet, "stderr": subprocess.PIPE}
            process = psutil.Popen(command, env=environment, cwd=home, **pipes)
            # Looking more often would take part of a core from what is being timed.
            with process, PeakMemory(process.pid, every=0.25) as peak:
                errors = process.communicate()[1]
            assert process.returncode == 0, errors
            return peak.megabytes

        first, memory = timed(ask, "What is unusual here?")
        requests = [call for call in gemini.calls if call.kind in ("generate", "stream")]
        later, _ = timed(ask, "When did the service become unavailable?")
    log.path.unlink()
    sent = unescape(requests[0].text)
    yield Figure(name="Requests", ours=len(requests), target=at_most(1))
    yield Figure(name="Tokens sent", ours=requests[0].tokens, target=at_most(80_000))
    held = sum(f"\n{line}\n" in sent for line in log.planted)
    yield Figure(name="Planted lines among them", ours=held, target=at_least(PLANTED))
    counted = statuses_in(sent)
    wrong = sum(counted[status] != count for status, count in log.statuses.items())
    yield Figure(name=f"Statuses whose count is wrong, of {len(log.statuses)}", ours=wrong, target=at_most(0))
    yield Figure(name="The first question", unit="s", ours=first)
    yield Figure(name="The same, over `gzip -1`", unit="×", ours=first / gzip, target=at_most(6))
    yield Figure(name="Peak memory of all processes", unit="MB", ours=memory, target=at_most(500))
    yield Figure(name="The next question, over the first", unit="×", ours=later / first, target=at_most(0.1))


def statuses_in(digest):
    """As a reader would add them up from the templates."""
    counts = Counter()
    for lines, only, several in TEMPLATE.findall(digest):
        for status, count in [(only, lines)] if only else re.findall(r"(\d+) x(\d+)", several):
            counts[int(status)] += int(count)
    return counts
