"""Large inputs are read in other processes."""

import gzip
import io
import os
import threading
import time
from concurrent.futures import CancelledError
from contextlib import nullcontext

import psutil
import pytest
from pypdf import PdfWriter

from gembridge.corpus import reading, workers
from gembridge.corpus.documents import Corpus
from gembridge.corpus.texts import Texts
from gembridge.corpus.workers import ReaderCrashed, WorkerPool
from gembridge.intake import bundle
from gembridge.screening import Screener
from gembridge.settings.config import InputLimits
from gembridge.sources.documents import TextDocument
from gembridge.sources.extract import Extractor
from gembridge.sources.inputs import QUICK_DOCUMENT_BYTES, Input
from gembridge.sources.read import ReadPolicy
from gembridge.sources.workers import Workers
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


@pytest.mark.parametrize("form", ["docx", "xlsx", "pdf"])
@pytest.mark.parametrize(("times", "is_here"), [(1, True), (30_000, False)])
def test_a_small_file_that_unpacks_to_much_is_parsed_where_a_cancel_can_kill_it(form, times, is_here):
    text = "the same words over and over and over again " * times
    data = (
        samples.pdf(text)
        if form == "pdf"
        else samples.word(text)
        if form == "docx"
        else samples.workbook(A=[[f"{n}{text[:30_000]}"] for n in range(times // 700 + 1)])
    )
    if form == "pdf":
        pdf = PdfWriter(io.BytesIO(data))
        pdf.pages[0].compress_content_streams()
        pdf.write(packed := io.BytesIO())
        data = packed.getvalue()

    class Cancelled(Workers):
        def submit(self, *_):
            raise CancelledError

    extractor = Extractor(InputLimits(), Screener(), 100, workers=Cancelled())
    with nullcontext() if is_here else pytest.raises(CancelledError):
        assert list(extractor.documents(Input("a", "a", lambda: io.BytesIO(data), len(data), "named")))
    assert len(data) < QUICK_DOCUMENT_BYTES


def test_a_gateway_screens_a_bundle_in_its_workers_and_keeps_its_order(tmp_path, monkeypatch):
    monkeypatch.setattr("gembridge.sources.workers._BYTES_DONE_HERE", 0)
    monkeypatch.setattr("gembridge.sources.workers._BATCH_BYTES", 100)
    monkeypatch.setattr("gembridge.sources.screened._WINDOWS_SCREENED_HERE", 0)
    monkeypatch.setattr(bundle, "_SMALL_TEXT_BYTES", 100)
    texts, policy = (
        Texts(str(tmp_path)),
        ReadPolicy(limits=InputLimits(), screener=Screener(), roots=None, max_pdf_pages=9),
    )

    def screened(repeats):
        stored = [texts.put(f"{n} {SECRET}\n".encode() * times) for n, times in enumerate(repeats)]
        corpus = Corpus(tuple(TextDocument(label=f"f{n}", origin="", text=one) for n, one in enumerate(stored)), ())
        packed = io.BytesIO(b"".join(bundle.Bundle(corpus, texts).pieces()))
        with WorkerPool(os.environ).for_one_reading(lambda: None) as own:
            found = [*bundle.read_documents(packed, policy, own)]
        assert own.has_been_used and not any(SECRET.encode() in one.text for one in found)
        return [(one.label, one.redactions) for one in found]

    for repeats in ([1] * 20, [9], [1, 2, 1, 9, 1]):
        assert screened(repeats) == [(f"f{n}", times) for n, times in enumerate(repeats)]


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
