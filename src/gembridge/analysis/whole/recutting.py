"""Cut a long job's unsent chunks again, once its first replies have measured the text.

A first plan needs a wide margin, which would cost every later request a tenth of its room; and a text denser than the
margin allows would have each chunk refused and halved. The job is waiting for its next minute then, so this is free.
"""

from dataclasses import replace
from itertools import accumulate, groupby
from operator import itemgetter

from anyio import to_thread

from gembridge.analysis.options import digest_of
from gembridge.analysis.run import AnalysisRun
from gembridge.analysis.whole.plan import Plan, Planner, recall_layout, remember_layout
from gembridge.corpus.texts import Stored, Texts
from gembridge.sources.documents import TextDocument
from gembridge.store.database import Transaction


async def chunks_before_recut(run: AnalysisRun, plan: Plan) -> int:
    """How many chunks are read as they were planned: those that one minute takes, or up to the last one paid for."""
    count = len(plan.chunks)
    if count == 1 or plan.question.chunk_tokens or plan.layout.recut or any(chunk.media for chunk in plan.chunks):
        return count
    keys = [plan.cache_key(chunk, whole=False) for chunk in plan.chunks]

    def count_first(tx: Transaction) -> int:
        cached = run.cache.present(tx, keys)
        paid = max((number for number, key in enumerate(keys, 1) if key in cached), default=0)
        # A resumed job, or one beside this, may have cut the rest already.
        if earlier := recall_layout(tx, _key(plan)):
            return earlier.recut or count
        # The larger, not the sum: a job that joins in the first minute must keep the same chunks as the first job.
        return max(paid, int(run.budget(tx).requests_a_window(plan.request_limit)), 1)

    return min(await run.store.read(count_first), count)


async def recut(run: AnalysisRun, plan: Plan, kept: int, *, measured: bool) -> Plan:
    """The first `kept` chunks stay. It is decided once for a plan, so whoever asks the same gets the same chunks."""
    store, estimator = run.store, run.estimator
    async with run.cache.claimed(_key(plan)):
        budget = await store.read(run.budget)
        planner = Planner(store, run.texts, estimator, budget, plan.question)
        if earlier := await store.read(recall_layout, _key(plan)):
            layout = earlier
        elif not measured:
            # Nothing has been learned, so the decision is left to whoever asks next.
            return plan
        else:
            sizes = [estimator.at_most(chunk.tally) for chunk in plan.chunks[kept:]]
            worthwhile = max(sizes) > planner.capacity or sum(sizes) < (len(sizes) - 1) * planner.capacity
            layout = replace(plan.layout.beginning(kept) if worthwhile else plan.layout, recut=kept)
        chunks = plan.chunks
        if layout.tallies != plan.layout.tallies:
            chunks, cut = await to_thread.run_sync(lambda: planner.cut(layout, _documents(run.texts, plan)))
            layout = replace(cut, recut=layout.recut)
        await store.write(remember_layout, (_key(plan), *plan.layout_keys), layout)
    return replace(plan, chunks=chunks, layout=layout, request_limit=budget.request_limit)


def _key(plan: Plan) -> str:
    return digest_of("recut", plan.merged_key)


def _documents(texts: Texts, plan: Plan) -> list[TextDocument[Stored]]:
    """The documents that the chunks were cut from."""
    pieces = [piece for chunk in plan.chunks for piece in zip(chunk.texts, chunk.spans, strict=True)]
    documents = []
    begun = accumulate(span.start == 0 and not part.repeated for part, span in pieces)
    for _, grouped in groupby(zip(begun, pieces, strict=True), key=itemgetter(0)):
        parts, spans = zip(*(piece for _, piece in grouped), strict=True)
        document = TextDocument(
            label=parts[0].label,
            origin=parts[0].origin,
            text=texts.describe(spans[0].digest),
            landmarks=tuple(dict.fromkeys(mark for part in parts for mark in part.landmarks)),
            header=parts[0].header.encode(),
            first_line=parts[0].line,
        )
        documents.append(document)
    return documents
