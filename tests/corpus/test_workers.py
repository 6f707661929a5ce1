"""Large inputs are read in other processes."""

import gzip
import os
import threading
import time
from concurrent.futures import CancelledError

import psutil
import pytest

from gembridge.corpus import reading, workers
from gembridge.corpus.workers import ReaderCrashed, WorkerPool
from tests.sources import samples
from tests.support.daemons import sent
from tests.support.world import log_text, marks

pytestmark = pytest.mark.slow
SECRET = "AIza" + "SyD4f8Kq2" * 4


def worker_processes():
    return [child for child in psutil.Process().children() if "corpus.workers" in " ".join(child.cmdline())]


async def test_workers_give_what_one_thread_does_and_are_gone_afterwards(world, gemini, monkeypatch):
    for number in range(30):
        world.write(f"src/m{number}.py", f"# FACT-m{number}\nkey = '{SECRET}'\n")
    world.write("src/deck.pptx", samples.slides("Title", "FACT-slide"))
    world.write("src/paper.pdf", samples.pdf("Intro", "FACT-pdf is here"))
    world.write("src/old.log.gz", gzip.compress(b"FACT-packed\n"))
    world.write("src/broken.docx", b"PK\3\4 not a document")
    metas = []
    for quick_bytes in (reading.QUICK_BYTES, 0):
        monkeypatch.setattr(reading, "QUICK_BYTES", quick_bytes)
        assert world.run("prune", "--all").returncode == 0
        async with world.connect() as agent:
            metas.append((await agent.answer("analyze_files", task="List every FACT.", paths=["src"]))["meta"])
            assert worker_processes() == []

    assert gemini.generations[0].text == gemini.generations[1].text and SECRET not in sent(gemini)
    assert all(metas[0][part] == metas[1][part] != [] for part in ("citations", "skipped", "redactions"))


async def test_a_long_log_keeps_its_lines_and_loses_its_secrets(world, gemini):
    lines = log_text(120_000, {1: "first", 60_000: "middle", 120_000: "last"}).splitlines(keepends=True)
    lines[110_000] = f"api_key={SECRET}\n"
    world.write("app.log", "".join(lines))
    async with world.connect() as agent:
        answer = await agent.answer("analyze_file", task="List every FACT.", path="app.log")

    assert sorted(cited["line"] for cited in answer["meta"]["citations"]) == [1, 60_000, 120_000]
    assert answer["meta"]["redactions"] == 1 and SECRET not in sent(gemini)


async def test_a_named_file_that_a_worker_cannot_read_is_refused_with_its_reason(world, all_is_large):
    paths = [world.write(f"{number}.txt", "FACT-fine\n").name for number in range(40)]
    world.write("broken.docx", b"PK\3\4 not a document")
    async with world.connect() as agent:
        error = await agent.failure("analyze_files", task="?", paths=[*paths, "broken.docx"])
        assert marks((await agent.answer("analyze_files", task="?", paths=paths))["result"]) == {"FACT-fine"}
    assert (error["error"], error["path"]) == ("damaged_file", "broken.docx")


def test_a_cancel_kills_a_task_that_would_never_end():
    def check_cancelled():
        if worker_processes():
            raise CancelledError

    with pytest.raises(CancelledError), WorkerPool(os.environ).for_one_reading(check_cancelled) as own:
        own.result(own.submit(time.sleep, 3600))
    assert worker_processes() == []


def test_a_worker_that_dies_fails_one_task_and_is_replaced():
    with WorkerPool(os.environ).for_one_reading(lambda: None) as own:
        with pytest.raises(ReaderCrashed):
            own.result(own.submit(os._exit, 1))
        assert own.result(own.submit(abs, -1)) == 1


def test_readings_share_one_memory_budget():
    pool, waits, got_it = WorkerPool(os.environ), threading.Event(), threading.Event()

    def second_reading():
        with pool.for_one_reading(waits.set) as own, own.memory_for(1000):
            got_it.set()

    with pool.for_one_reading(lambda: None) as own, own.memory_for(2 * workers.MEMORY_BUDGET_BYTES):
        threading.Thread(target=second_reading).start()
        assert waits.wait(60) and not got_it.is_set()
    assert got_it.wait(60)
