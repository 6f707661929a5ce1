"""Search: whether an investigation's first request holds what a question needs, and what indexing costs."""

import inspect
import json
import os
import re
import subprocess
from collections import defaultdict
from html import unescape
from statistics import mean, median

from benchmarks.baseline import Baseline, code_and_prose
from benchmarks.bench import Skipped
from benchmarks.clients import ServerError, StdioClient, cpu_seconds
from benchmarks.figures import Figure, Target, at_most, ratio_at_most
from benchmarks.releases import FOLDER, release
from benchmarks.stand_in import StandIn
from tests.fake_gemini import FakeGemini, Limits

TOKENS = 50_000
# A citation reaches an edit if it is no further from it than this.
NEAR_LINES = 10
SHOWN = re.compile(r'^<file path="([^"]*)"([^>\n]*)>\n(.*?)\n</file>$', re.M | re.S)


def measure(bench):
    if not bench.questions:
        raise Skipped("It needs `--questions FILE`. The questions are other people's, and are not kept here.")
    questions = [json.loads(line) for line in bench.questions.read_text("utf-8-sig").split("\n") if line.strip()]
    by_release = defaultdict(list)
    for question in questions[:: bench.size(1, 20)]:
        by_release[release(question["corpus"])].append(question)
    with FakeGemini(limits=Limits.lifted()) as gemini:
        api = StandIn(gemini.url, None, None)
        yield from first_requests(bench, api, gemini, by_release)
        yield from cost(bench, api, max(by_release, key=lambda root: len(by_release[root])), questions)
    if key := os.environ.get("GEMBRIDGE_LIVE_KEY"):
        yield from answers(by_release, lambda root: live_client(bench, root, key))


def first_requests(bench, api, gemini, by_release):
    ours, baselines, sizes, tokens = [], [], [], []
    for root, questions in by_release.items():
        baseline = Baseline(root, code_and_prose(root))
        with bench.connect(bench.ours, api, roots=[str(root)]) as client:
            for question in questions:
                gemini.calls.clear()
                client.call("investigate", task=question["question"], paths=[str(root)], max_tokens=TOKENS)
                first = next(call for call in gemini.calls if call.kind in ("generate", "stream"))
                sizes.append(characters_of(first.body))
                tokens.append(first.tokens)
                ours.append(holds(question, list(shown_in(first.text))))
                baselines.append(holds(question, list(baseline.pick(question["question"], sizes[-1]))))
    yield Figure(name="Characters in the first request, median", ours=int(median(sizes)))
    yield Figure(name="Tokens in the largest, as the stand-in counts", ours=max(tokens), target=at_most(TOKENS))
    for column, what, least, lead in ((0, "needed file", 95, 2), (1, "edited line", 80, 8)):
        mine, theirs = ([row[column] for row in rows if row[column] is not None] for rows in (ours, baselines))
        if mine:
            yield Figure(
                name=f"It holds every {what}, of {len(mine)} questions",
                unit="%",
                ours=100.0 * mean(mine),
                peer=100.0 * mean(theirs),
                target=ahead(least, lead),
            )


def ahead(least, lead):
    return Target(f"at least {least}, and {lead} more", lambda figure: figure.ours >= max(least, figure.peer + lead))


def characters_of(body):
    """Of all that the model reads: the instructions, the input, the task and the reply's schema."""
    turns = (body["systemInstruction"], *body["contents"])
    texts = (part.get("text", "") for turn in turns for part in turn["parts"])
    return sum(map(len, texts)) + len(json.dumps(body["generationConfig"]["responseJsonSchema"]))


def shown_in(request):
    """Each passage's path and lines. What the digest names, or the task quotes, has not been shown."""
    for path, attributes, text in SHOWN.findall(request.rpartition("<task>")[0]):
        said = re.search(r' lines="(\d+)-(\d+)"', attributes)
        first, count = int(said[1]) if said else 1, text.count("\n") + 1
        yield unescape(path), range(first, first + (min(count, int(said[2]) - first + 1) if said else count))


def holds(question, shown):
    """Whether every file is touched, and whether every line is there: None if the question names no lines."""
    edited = [(path, line) for path, lines in question["lines"].items() for line in lines]
    return (
        set(question["files"]) <= {path for path, _ in shown},
        all(any(path == one and line in lines for one, lines in shown) for path, line in edited) if edited else None,
    )


def cost(bench, api, root, questions):
    """Both get the same files and interpreter. The server has searched before, so its imports are not counted."""
    tree, warm_up = bench.folder(), bench.folder()
    for path in code_and_prose(root):
        (copy := tree / path.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(path.read_bytes())
    (warm_up / "one.py").write_text("def one(): ...\n")
    titles = [question["question"].partition("\n")[0] for question in questions[:6]]
    rounds = []
    for _ in range(bench.size(5, 1)):
        spent = [float(subprocess.check_output([bench.ours.bin / "python", "-P", inspect.getfile(Baseline), tree]))]
        with bench.connect(bench.ours, api) as client:
            client.call("lookup", kind="search", query="one", paths=[str(warm_up)])
            for title in (titles[0], *titles):
                before = cpu_seconds(client.process.pid)
                client.call("lookup", kind="search", query=title, paths=[str(tree)])
                spent.append(cpu_seconds(client.process.pid) - before)
        rounds.append((spent[0], spent[1], median(spent[2:])))
    baseline, first, later = map(median, zip(*rounds, strict=True))
    name = f"CPU to read, index and search {root.relative_to(FOLDER)}"
    yield Figure(name=name, unit="s", ours=first, peer=baseline, target=ratio_at_most(3))
    yield Figure(name="A later search, over that", unit="×", ours=later / first, target=at_most(0.1))


def live_client(bench, root, key):
    home = bench.folder()
    (home / "config.yaml").write_text(json.dumps({"consent": "off", "roots": [str(root)]}))
    own = {name: value for name, value in os.environ.items() if not name.startswith(("GEM", "GOOGLE"))}
    return StdioClient(bench.ours.command("stdio"), own | {"GEMBRIDGE_HOME": str(home), "GEMINI_API_KEY": key}, home)


def answers(by_release, connect):
    """It stops when the key's quota has gone, and scores what was answered until then."""
    scores = []
    try:
        for root, questions in by_release.items():
            with connect(root) as client:
                for question in questions:
                    reply = client.call("investigate", task=question["question"], paths=[str(root)], max_tokens=TOKENS)
                    scores.append(reaches(question, reply["meta"].get("citations", [])))
    except ServerError as error:
        if not scores:
            raise
        print(f"Stopped after {len(scores)} answers: {error}")
    for column, what in enumerate(("every needed file", "an edit in each file")):
        if known := [row[column] for row in scores if row[column] is not None]:
            yield Figure(name=f"Checked citations reach {what}, of {len(known)}", unit="%", ours=100.0 * mean(known))


def reaches(question, citations):
    cited = defaultdict(set)
    for citation in citations:
        if citation["verified"] and (line := citation.get("line")):
            last = line + citation["quote"].count("\n")
            cited[citation["path"]].update(range(line - NEAR_LINES, last + NEAR_LINES + 1))
    has_files = all(cited[path] for path in question["files"])
    edits = {path: lines for path, lines in question["lines"].items() if lines}
    return has_files, all(cited[path].intersection(lines) for path, lines in edits.items()) if edits else None
