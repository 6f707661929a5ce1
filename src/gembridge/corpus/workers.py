"""The processes that read big inputs. All calls share them and one memory budget, and a cancelled call kills its own.

`multiprocessing` is not used: it would run a user's script again in each child, and cannot kill one task.
"""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from gembridge.sources.unreadable import Unreadable
from gembridge.sources.workers import Workers

P = ParamSpec("P")
T = TypeVar("T")

MOST_WORKERS = 8
MEMORY_BUDGET_BYTES = 1 << 30
# A parser holds a document several times over, and more if it is compressed.
_MEMORY_PER_BYTE = 8
# Each holds some windows of text in this process.
_LONG_TEXTS_AT_ONCE = 4
_POLL_SECONDS = 0.1


class ReaderCrashed(Unreadable):
    def __init__(self) -> None:
        super().__init__("damaged_file", "its reader crashed or ran out of memory", "Save it again, or send a part.")


class _Stopped(Exception):
    """The reading that a task belongs to has ended."""


class _Allowance:
    """An amount that threads borrow from. Whoever wants more than all of it gets all of it."""

    def __init__(self, total: int) -> None:
        self._total = self._left = total
        self._returned = threading.Condition()

    @contextmanager
    def borrow(self, wanted: int, check_cancelled: Callable[[], None]) -> Iterator[None]:
        amount = min(wanted, self._total)
        with self._returned:
            while not self._returned.wait_for(lambda: self._left >= amount, _POLL_SECONDS):
                check_cancelled()
            self._left -= amount
        try:
            yield
        finally:
            with self._returned:
                self._left += amount
                self._returned.notify_all()


class WorkerPool:
    """A process is started when a task needs one, and ends with the last reading."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.size = min(cores, MOST_WORKERS)
        self.memory = _Allowance(MEMORY_BUDGET_BYTES)
        self.cores = _Allowance(self.size)
        self.long_texts = _Allowance(_LONG_TEXTS_AT_ONCE)
        self._environ = environ
        self._lock = threading.Lock()
        self._idle: list[_Worker] = []
        self._readings = 0

    @contextmanager
    def for_one_reading(
        self, check_cancelled: Callable[[], None], most: int = MOST_WORKERS
    ) -> Iterator["ProcessWorkers"]:
        """`check_cancelled` is called only in this thread."""
        workers = ProcessWorkers(self, check_cancelled, min(most, self.size))
        with self._lock:
            self._readings += 1
        try:
            yield workers
        finally:
            workers.stop()
            with self._lock:
                self._readings -= 1
                ended, self._idle = ([], self._idle) if self._readings else (self._idle, [])
            for worker in ended:
                worker.close()

    def take(self) -> "_Worker":
        with self._lock:
            if self._idle:
                return self._idle.pop()
        return _Worker(self._environ)

    def give_back(self, worker: "_Worker") -> None:
        with self._lock:
            self._idle.append(worker)


class ProcessWorkers(Workers):
    def __init__(self, pool: WorkerPool, check_cancelled: Callable[[], None], width: int) -> None:
        self.width = width
        # Called now and then in the reading's thread, while that waits for a task.
        self.while_waiting: Callable[[], None] = lambda: None
        self.has_been_used = False
        self._pool = pool
        self._check_cancelled = check_cancelled
        self._threads = ThreadPoolExecutor(width, "reader")
        self._lock = threading.Lock()
        self._busy: set[_Worker] = set()
        self._stopped = False

    def submit(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self.submit_document(0, partial(function, *args, **kwargs))

    def submit_document(self, size: int, task: Callable[[], T]) -> Future[T]:
        """For a task that opens a document of that size itself."""
        self.has_been_used = True
        return self._threads.submit(self._run, task, size)

    def result(self, future: Future[T]) -> T:
        self.check_cancelled()
        while not wait([future], _POLL_SECONDS).done:
            self.check_cancelled()
            self.while_waiting()
        return future.result()

    def check_cancelled(self) -> None:
        self._check_cancelled()

    def memory_for(self, size: int) -> AbstractContextManager[None]:
        return self._pool.memory.borrow(_MEMORY_PER_BYTE * size, self._check_cancelled)

    def memory_for_long_text(self) -> AbstractContextManager[None]:
        return self._pool.long_texts.borrow(1, self._check_cancelled)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for worker in self._busy:
                worker.kill()
        self._threads.shutdown(cancel_futures=True)

    def _check_stopped(self) -> None:
        if self._stopped:
            raise _Stopped

    def _run(self, task: Callable[[], T], size: int) -> T:
        pool = self._pool
        with (
            pool.memory.borrow(_MEMORY_PER_BYTE * size, self._check_stopped),
            pool.cores.borrow(1, self._check_stopped),
        ):
            with self._lock:
                self._check_stopped()
                self._busy.add(worker := pool.take())
            is_sound = False
            try:
                value, error = worker.run(task)
                is_sound = True
            finally:
                with self._lock:
                    self._busy.remove(worker)
                    # An idle process must not keep the memory that a large document made it take.
                    is_kept = is_sound and not self._stopped and _MEMORY_PER_BYTE * size < MEMORY_BUDGET_BYTES / 8
                pool.give_back(worker) if is_kept else worker.close()
        if error:
            raise error
        result: T = value
        return result


class _Worker:
    def __init__(self, environ: Mapping[str, str]) -> None:
        # In a session of its own, Ctrl-C does not reach it, and the parsers that it starts are killed with it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environ,
            start_new_session=True,
        )

    def run(self, task: Callable[[], object]) -> tuple[Any, Exception | None]:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump(task, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            outcome: tuple[Any, Exception | None] = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            raise ReaderCrashed from error
        return outcome

    def kill(self) -> None:
        _kill_with_children(self._process.pid)

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._process:
            pass
        self._process.wait()


def _kill_with_children(pid: int) -> None:
    if sys.platform == "win32":
        import psutil

        with suppress(psutil.Error):
            for process in (*psutil.Process(pid).children(recursive=True), psutil.Process(pid)):
                process.kill()
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def serve() -> None:
    """The worker's side. It ends as soon as its parent does, even in the middle of a task."""
    # A library that prints must not write into the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # Tasks make few cycles, and the usual threshold has a tenth of their time go to looking for them.
    gc.set_threshold(20_000)
    tasks: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def receive() -> None:
        try:
            while True:
                tasks.put(pickle.load(sys.stdin.buffer))
        finally:
            _kill_with_children(os.getpid())

    threading.Thread(target=receive, daemon=True).start()
    while True:
        pickle.dump(_outcome(tasks.get()), replies, pickle.HIGHEST_PROTOCOL)
        replies.flush()


def _outcome(task: Callable[[], object]) -> tuple[object, Exception | None]:
    try:
        return task(), None
    except Exception as error:
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        return None, error
