"""Work through a long log a few megabytes at a time, on all cores."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple, TypeVar

from gembridge.corpus.texts import Stored, Texts
from gembridge.corpus.workers import ProcessWorkers
from gembridge.progress import READING_INPUT, Progress

T = TypeVar("T")
STRETCH_BYTES = 3 << 20


class Stretch(NamedTuple):
    digest: str
    start: int
    end: int
    line: int


def stretches_of(texts: Texts, log: Stored) -> list[Stretch]:
    stretches: list[Stretch] = []
    for block in texts.blocks(log.digest):
        if stretches and stretches[-1].end - stretches[-1].start < STRETCH_BYTES:
            stretches[-1] = stretches[-1]._replace(end=block.end)
        else:
            stretches.append(Stretch(log.digest, block.start, block.end, block.line))
    return stretches


def map_stretches(
    task: Callable[[Stretch], T],
    stretches: Sequence[Stretch],
    workers: ProcessWorkers,
    report: Callable[[Progress], None],
    doing: str,
) -> Iterator[T]:
    """In order. One stretch is done here, in less time than a worker takes to start."""
    if len(stretches) == 1:
        yield task(stretches[0])
        return
    waiting, under_way = deque(stretches), deque[Future[T]]()
    for done in range(len(stretches)):
        while waiting and len(under_way) < 2 * workers.width:
            # Its tokens take about as much memory as a document of twice its size.
            under_way.append(workers.submit_document(2 * STRETCH_BYTES, partial(task, waiting.popleft())))
        report(Progress(READING_INPUT, f"{doing} the log: {100 * done // len(stretches)}%", done, len(stretches)))
        yield workers.result(under_way.popleft())
