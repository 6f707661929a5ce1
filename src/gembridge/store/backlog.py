"""Writes that met a full disk. They wait in memory, and go before any other, so nothing is paid for twice."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import copy_context
from typing import Generic, TypeVar

from gembridge.errors import GembridgeError

log = logging.getLogger(__name__)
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
                try:
                    with self._transaction() as tx:
                        self._queries[0](tx)
                except Exception as error:
                    if isinstance(error, GembridgeError) and error.code.startswith("store_"):
                        raise
                    # It would fail again, and so stop every later write.
                    log.exception("A write that had waited for room was dropped.")
                self._queries.popleft()
