"""How long text stays, and the limits on what is read."""

import gzip
import json
import os
import random
import shutil
import sqlite3
import threading
import time
from contextlib import closing

import pytest

from gembridge.compression import zstd
from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.prune import prune_corpus
from gembridge.store.database import Store
from tests.fake_gemini import faults
from tests.sources import samples
from tests.support.world import log_text, marks, until

HOUR, DAY = 3600, 86_400


def noise(name, size=40_000):
    """It hardly compresses."""
    rng = random.Random(name)
    return f"FACT-{name}\n" + "".join(f"{rng.getrandbits(60)} {rng.getrandbits(60)}\n" for _ in range(size // 38))


def held(world):
    texts = (zstd.decompress(path.read_bytes()) for path in (world.home / "corpus/texts").iterdir())
    return {mark.removeprefix("FACT-") for text in texts for mark in marks(text.decode())}


def let_pass(world, seconds):
    for path in (world.home / "corpus/texts").iterdir():
        os.utime(path, (time.time(), path.stat().st_mtime - seconds))
    with closing(sqlite3.connect(world.home / "corpus/index.db")) as index, index:
        index.execute("UPDATE asked SET asked_at = asked_at - ?", [seconds])


def prune(world, **retention):
    settings = world.settings()
    with closing(Store.open(settings)) as store:
        return prune_corpus(CorpusFolder(settings), store, settings.config.retention.model_copy(update=retention))


async def test_text_that_was_asked_about_stays_for_days_and_any_other_for_an_hour(world):
    async with world.connect() as agent:
        await agent.answer("analyze_file", task="?", path=world.write("a.log", "FACT-asked\n").name)
        await agent.call("analyze_file", task="?", path=world.write("b.log", "FACT-unconfirmed\n").name)
        await agent.answer("analyze_large", task="?", body="FACT-body\n")
    for seconds, left in (
        (0, {"asked", "unconfirmed", "body"}),
        (2 * HOUR, {"asked"}),
        (6 * DAY, {"asked"}),
        (DAY, set()),
    ):
        let_pass(world, seconds)
        prune(world)
        assert held(world) == left


@pytest.mark.slow
async def test_over_the_size_limit_the_unconfirmed_go_first_and_then_the_least_recently_used(world):
    async with world.connect() as agent:
        for name in ("a", "b", "c", "a"):
            path = world.project / f"{name}.log"
            path.exists() or world.write(path.name, noise(name))
            await agent.answer("analyze_file", task="?", path=path.name)
            let_pass(world, 60)
        await agent.call("analyze_file", task="?", path=world.write("d.log", noise("d")).name)
    one = max(path.stat().st_size for path in (world.home / "corpus/texts").iterdir()) / 2**20
    for room, left in ((3.5, "abc"), (2.5, "ac"), (1.5, "a")):
        prune(world, blob_mb=room * one)
        assert held(world) == set(left)


@pytest.mark.slow
async def test_plans_that_nobody_confirms_do_not_pile_up(world):
    world.configure(retention={"blob_mb": 0.05})
    async with world.connect() as agent:
        for number in range(8):
            world.write("a.log", noise(f"v{number}"))
            assert (await agent.call("analyze_file", task="?", path="a.log"))["status"] == "needs_confirmation"
    assert held(world) == {"v6", "v7"}


async def test_a_running_jobs_text_is_never_evicted(world, gemini):
    world.configure(consent="off", retention={"blob_mb": 0.001})
    world.write("a.log", log_text(4000, {3990: "last"}))
    gemini.cue(faults.hold(may_answer := threading.Event()))
    async with world.connect() as agent:
        handle = await agent.call("analyze_file", task="List every FACT.", path="a.log", wait_seconds=0)
        await until(lambda: gemini.calls)
        let_pass(world, 30 * DAY)
        assert (prune(world), held(world)) == (0, {"last"})
        may_answer.set()
        answer = await agent.answer("analyze_result", request_id=handle["request_id"])
    assert answer["meta"]["citations"][0]["line"] == 3990
    assert (prune(world), held(world)) == (1, set())


@pytest.mark.slow
async def test_prune_all_leaves_no_text_anywhere(world):
    world.write("src/table.csv", "zebrafish,count\n" + "FACT-row,1\n" * 50)
    world.write("src/paper.pdf", samples.pdf("FACT-page zebrafish"))
    async with world.connect() as agent:
        await agent.answer("analyze_files", task="?", paths=["src"], chunk_tokens=2000)
        await agent.call("analyze_file", task="?", path=world.write("b.csv", "zebrafish,n\nFACT-b,1\n").name)
    assert json.loads(world.run("prune", "--all", "--json").stdout)["texts"] == 4

    files = [path for path in world.home.rglob("*") if path.is_file()]
    assert [path.name for path in files if "corpus" in path.parts] == []
    assert [path.name for path in files if b"zebrafish" in path.read_bytes() or b"FACT-" in path.read_bytes()] == []


@pytest.mark.slow
async def test_only_text_streams_past_the_limit_for_documents(world, web):
    world.configure(input={"max_document_mb": 0.01}, consent="off")
    text = log_text(400, {399: "deep"}).encode()
    world.write("a.log", text)
    world.write("b.log.gz", gzip.compress(text))
    world.write("deck.pptx", samples.slides("Title"))
    web.pages["/a.log"] = text
    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task="List every FACT.", paths=["a.log", "b.log.gz"])
        refusals = [
            await agent.failure("analyze_file", task="?", path="deck.pptx"),
            await agent.failure("analyze_file", task="?", path=web.url("/a.log")),
            await agent.failure("file_upload_ticket", filename="a.log", size_bytes=len(text)),
        ]
    assert answer["report"].endswith("clean run") and marks(answer["result"]) == {"FACT-deep"}
    assert all(error["error"] == "file_too_large" and "max_document_mb" in error["fix"] for error in refusals)


async def test_an_input_that_the_disk_cannot_hold_is_refused_before_it_is_read(world, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _path: shutil._ntuple_diskusage(10**9, 10**9, 100_000))
    world.write("dense.log", noise("dense", 400_000))
    world.write("repeats.log", "FACT-repeated\n" + "the same line again\n" * 20_000)
    async with world.connect() as agent:
        error = await agent.failure("analyze_file", task="?", path="dense.log")
        assert (error["error"], held(world)) == ("store_full", set())
        assert marks((await agent.answer("analyze_file", task="?", path="repeats.log"))["result"]) == {"FACT-repeated"}
