"""The server's peak memory over a whole job on a big input."""

from benchmarks import corpus
from benchmarks.clients import PeakMemory, memory_mb
from benchmarks.figures import Figure, under
from benchmarks.stand_in import stand_in


def measure(bench):
    megabytes = bench.size(50, 5)
    # One emoji makes Python keep a whole string at four bytes a character.
    log = corpus.log(bench.scratch, size=megabytes * 10**6, first_line="service started 🚀")
    tree = corpus.source_tree(bench.scratch, size=megabytes * 10**7)
    with stand_in() as api:
        with bench.connect(bench.peer, api) as client:
            peer, _ = peaks(client, log, "analyze_file", upload_id=client.upload(log.path))
        for source, name, theirs, most in (
            (log, f"one {megabytes} MB log", peer, 250),
            (tree, f"a {10 * megabytes} MB folder", None, 300),
        ):
            with bench.connect(bench.ours, api) as client:
                ours, in_all = peaks(client, source, "analyze_files", paths=[str(source.path)])
            yield Figure(name=f"Peak memory, {name}", unit="MB", ours=ours, peer=theirs, target=under(most))
            yield Figure(name="The same, with its workers", unit="MB", ours=in_all, peer=theirs, target=under(most))


def peaks(client, source, tool, **arguments):
    with PeakMemory(client.process.pid) as with_workers:
        source.require_facts(client.call(tool, task=corpus.TASK, **arguments))
    own = memory_mb(client.process.pid, "VmHWM")
    return own, max(with_workers.megabytes, own)
