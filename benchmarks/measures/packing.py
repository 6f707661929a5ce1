"""The requests that one question about many small files costs."""

from benchmarks import corpus
from benchmarks.figures import Figure, at_most
from benchmarks.stand_in import stand_in


def measure(bench):
    pages = corpus.markdown_files(bench.scratch, count=95, tokens=240_000)
    files = sorted(pages.path.iterdir())
    with stand_in(window=60) as api, bench.connect(bench.ours, api) as client:
        pages.require_facts(client.call("analyze_files", task=corpus.TASK, paths=[str(pages.path)]))
        ours = len(api.generations())
    # The peer needs more requests than a free key has in a day, so its limits are lifted.
    with stand_in() as api, bench.connect(bench.peer, api) as client:
        uploads = [client.upload(file) for file in files]
        pages.require_facts(client.call("analyze_files", task=corpus.TASK, upload_ids=uploads))
        peer = len(api.generations())
    yield Figure(name=f"Requests for {len(files)} Markdown files", ours=ours, peer=peer, target=at_most(3))
