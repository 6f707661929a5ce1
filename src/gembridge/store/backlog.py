"""Writes that met a full disk. They wait in memory, and go before any other, so nothing is paid for twice."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import Generic, TypeVar

T = TypeVar("T")


class Backlog(Generic[T]):
    def __init__(self, transaction: Callable[[], AbstractContextManager[T]]) -> None:
        self._transaction = transaction
        self._queries: deque[Callable[[T], object]] = deque()
        self._writing = threading.Lock()

    def add(self, query: Callable[[T], object]) -> None:
        # The context says whose work it is.
        context = copy_context()
        self._queries.append(lambda tx: context.run(query, tx))

    def write(self) -> None:
        """Raises if there is still no room. It blocks."""
        with self._writing:
            while self._queries:
                with self._transaction() as tx:
                    self._queries[0](tx)
                self._queries.popleft()
