"""Where the slow parts of reading run."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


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
