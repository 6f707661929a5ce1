"""Where the slow parts of reading run."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

_BATCH_BYTES = 1 << 20
# This much is done before another process would have started.
_BYTES_DONE_HERE = 6 << 20


class Workers:
    """This one does everything at once, in the caller's thread. The corpus has one that uses other processes."""

    # How many tasks are worth having under way.
    width = 1

    def submit(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        """The function, its arguments and its result must survive pickling."""
        done: Future[T] = Future()
        done.set_result(function(*args, **kwargs))
        return done

    def result(self, future: Future[T]) -> T:
        """Wait for a task. It raises if the reading has been cancelled."""
        return future.result()

    def check_cancelled(self) -> None:
        """Raises if the reading has been cancelled."""

    def memory_for(self, size: int) -> AbstractContextManager[None]:
        """Wait until a document of this size can be read without exhausting the memory."""
        return nullcontext()


IN_THIS_THREAD = Workers()


class Batches(Generic[T, R]):
    """Gives many small items to the workers, a batch at a time. Their results come in order."""

    def __init__(self, workers: Workers, task: Callable[[list[T]], list[R]]) -> None:
        self._workers = workers
        self._task = task
        self._batch: list[T] = []
        self._batch_bytes = self._all_bytes = 0
        self._under_way: deque[Future[list[R]]] = deque()

    def add(self, item: T, size: int) -> Iterator[R]:
        """Yields the results that are due."""
        self._batch.append(item)
        self._batch_bytes += size
        if self._batch_bytes >= _BATCH_BYTES:
            yield from self._submit(leaving=self._workers.width)

    def rest(self) -> Iterator[R]:
        return self._submit(leaving=0)

    def _submit(self, *, leaving: int) -> Iterator[R]:
        if self._batch:
            self._all_bytes += self._batch_bytes
            workers = self._workers if self._all_bytes > _BYTES_DONE_HERE else IN_THIS_THREAD
            self._under_way.append(workers.submit(self._task, self._batch))
            self._batch, self._batch_bytes = [], 0
        while len(self._under_way) > leaving:
            yield from self._workers.result(self._under_way.popleft())
