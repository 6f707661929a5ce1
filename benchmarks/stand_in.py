"""The stand-in API in a process of its own, so that it shares no interpreter lock with the client that is timing."""

import multiprocessing
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing.connection import Connection

from tests.fake_gemini import FakeGemini, Limits, prompt


@dataclass(frozen=True)
class StandIn:
    url: str
    window: float | None
    pipe: Connection

    def calls(self):
        self.pipe.send("calls")
        return self.pipe.recv()

    def generations(self):
        return [call for call in self.calls() if call.kind in ("generate", "stream")]


@contextmanager
def stand_in(*, window=None, forgive=0.0, latency=0.0):
    """Free-tier limits with a minute of `window` seconds, or with no window, no limits."""
    options = {"limits": Limits.lifted()} if window is None else {"window_seconds": window - forgive}
    spawn = multiprocessing.get_context("spawn")
    near, far = spawn.Pipe()
    process = spawn.Process(target=_serve, args=(far, options | {"latency": latency}), daemon=True)
    process.start()
    far.close()
    try:
        yield StandIn(near.recv(), window, near)
    finally:
        process.kill()
        process.join()


def _serve(pipe, options):
    # It counts one chunk at a time, 45 ms each, which a repeated run would measure as the client's delay.
    prompt.count_tokens = lru_cache(64)(prompt.count_tokens)
    with FakeGemini(**options) as gemini:
        gemini.keep_bodies = False
        pipe.send(gemini.url)
        while pipe.recv():
            pipe.send(gemini.calls)
