"""Ask about a huge file or a whole folder."""

import json
import re
import shutil
import sysconfig
import threading
from itertools import pairwise
from pathlib import Path

import anyio
import pytest

from tests.fake_gemini import faults
from tests.support.world import CHAIN, log_text, marks, until

TASK = "What went wrong?"


@pytest.mark.slow
async def test_every_fact_in_a_13_mb_log_reaches_the_answer_within_the_free_limits(world, gemini):
    facts = {line: f"at{line}" for line in (1, *range(9_000, 200_000, 9_000), 200_000)}
    log = world.write("server.log", log_text(200_000, facts))
    assert log.stat().st_size > 13_000_000
    gemini.keep_bodies = False

    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task=TASK, paths=["server.log"])

    assert marks(answer["result"]) == {f"FACT-{name}" for name in facts.values()}
    assert [(cited["path"], cited["line"]) for cited in answer["meta"]["citations"]] == [
        ("server.log", line) for line in facts
    ]
    assert answer["report"].endswith("clean run")
    assert gemini.answered == gemini.generations
    assert answer["meta"]["requests_spent"] == len(gemini.generations) == answer["meta"]["chunks"]["count"] + 1
    assert max(call.tokens for call in gemini.generations) <= 250_000


@pytest.mark.slow
async def test_every_fact_in_a_real_source_tree_reaches_the_answer(world, gemini, era):
    library = Path(sysconfig.get_path("stdlib"))
    for package in ("asyncio", "email", "logging", "multiprocessing"):
        shutil.copytree(library / package, world.project / package, ignore=shutil.ignore_patterns("__pycache__"))
    planted = {}
    for number, path in enumerate(sorted(world.project.rglob("*.py"))[::7]):
        text = path.read_bytes()
        path.write_bytes(text + f"# FACT-n{number}\n".encode())
        planted[path.relative_to(world.project).as_posix()] = text.count(b"\n") + 1

    async with world.connect(era) as agent:
        answer = await agent.answer("analyze_files", task=TASK, paths=["."])

    assert {cited["path"]: cited["line"] for cited in answer["meta"]["citations"]} == planted
    assert len(marks(answer["result"])) == len(planted)
    assert answer["meta"]["chunks"]["count"] > 1
    assert not any(str(world.project) in call.text for call in gemini.generations)


@pytest.mark.slow
async def test_small_files_share_requests_with_neighbours_together(world, gemini):
    for number in range(95):
        world.write(f"docs/{number:02}.md", f"# Page {number}\n" + "The service retries a failed call twice.\n" * 258)

    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task=TASK, paths=["docs/*.md"])

    assert 220_000 < sum(call.tokens for call in gemini.generations) < 270_000
    assert answer["meta"]["requests_spent"] <= 3
    sent = [re.findall(r'<file path="docs/(\d+).md">', call.text) for call in gemini.generations]
    assert [int(name) for names in sorted(sent) for name in names] == list(range(95))


async def test_an_input_that_fits_takes_one_request(world, gemini, era):
    world.write("a.log", log_text(5000, {4900: "late"}))
    async with world.connect(era) as agent:
        answer = await agent.answer("analyze_file", task=TASK, path="a.log")

    [call] = gemini.calls
    assert "[CHUNK" not in call.text
    assert answer["meta"]["citations"][0]["line"] == 4900
    assert re.fullmatch(rf"backend=direct · model={CHAIN[0]} · req=1 · .* · clean run", answer["report"])


@pytest.mark.slow
async def test_chunks_are_marked_and_overlap_so_that_a_fact_across_a_cut_is_whole_in_one(world, gemini):
    world.limit()
    text = log_text(600)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task=TASK, body=text, chunk_tokens=4400)

    count = answer["meta"]["chunks"]["count"]
    chunks = [call.text for call in gemini.generations if "[CHUNK" in call.text]
    assert {re.search(r"\[CHUNK (.*)\]", chunk)[1] for chunk in chunks} == {f"{n + 1}/{count}" for n in range(count)}
    lines = text.splitlines()
    for pair in map("\n".join, pairwise(lines)):
        assert any(pair in chunk for chunk in chunks)
    assert sum(chunk.count("served request") for chunk in chunks) < 1.05 * len(lines)


@pytest.mark.slow
async def test_chunks_are_in_flight_together(world, gemini):
    world.limit()
    gemini.cue(faults.hold(release := threading.Event()), times=None)
    async with world.connect() as agent:
        handle = await agent.call("analyze_large", task=TASK, body=log_text(1000), chunk_tokens=4400, wait_seconds=0)
        await until(lambda: len(gemini.generations) >= 3)
        release.set()
        await agent.answer("analyze_result", request_id=handle["request_id"])

    second, third = gemini.generations[1:3]
    assert third.received_at < second.answered_at


@pytest.mark.slow
async def test_notes_beyond_one_request_are_merged_in_levels(world, gemini):
    world.limit(tpm=6000)
    world.set_minute(0.01)
    facts = {line: f"at{line}" for line in range(5, 1500, 10)}
    long_note = {"kind": "answer", "findings": [], "answer": "It goes on and on. " * 400}
    gemini.cue(faults.reply(json.dumps(long_note)), times=None, containing="request 1 in")

    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task=TASK, body=log_text(1500, facts))

    merges = [call for call in gemini.generations if "<note>" in call.text]
    assert len(merges) > 2
    assert gemini.answered == gemini.generations
    first_chunk = next(call.text for call in gemini.generations if "request 1 in" in call.text)
    assert marks(answer["result"]) >= {f"FACT-{name}" for name in facts.values()} - marks(first_chunk)
    assert all(cited["verified"] for cited in answer["meta"]["citations"])


@pytest.mark.slow
async def test_each_chunk_fits_when_a_log_is_followed_by_chinese(world, gemini):
    world.limit(tpm=20_000)
    world.set_minute(0.01)
    text = log_text(1500) + "磁盘已满，服务在重试两次之后停止了。\n" * 6000 + "plain words of English prose\n" * 6000
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task=TASK, body=text + "FACT-end\n")

    assert "FACT-end" in answer["result"]
    assert gemini.answered == gemini.generations


@pytest.mark.slow
async def test_the_estimate_is_corrected_by_reported_usage_with_no_counting_call(world, gemini):
    gemini.density = 1.5
    async with world.connect() as agent:

        async def planned_tokens(name):
            world.write(name, log_text(500))
            return (await agent.call("analyze_file", task=TASK, path=name))["plan"]["tokens"]

        before = await planned_tokens("a.log")
        await agent.answer("analyze_file", task=TASK, path="a.log")
        after = await planned_tokens("b.log")

    assert after > 1.3 * before
    assert [call.kind for call in gemini.calls] == ["stream"]


@pytest.mark.slow
async def test_the_reply_stays_small_whatever_the_number_of_chunks_and_skips(world):
    world.limit()
    world.write("big.log", log_text(3000, {7: "one"}))
    for number in range(300):
        world.write(f"objects/{number}.bin", b"\0\1\2\3" * 10)

    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task=TASK, paths=["."], chunk_tokens=2000)
        more = answer["meta"]["more"]["skipped"]
        skipped = json.loads(await agent.read_on(more["request_id"]))

    assert answer["meta"]["chunks"]["count"] > 50
    bare = {**answer, "result": "", "meta": {**answer["meta"], "citations": []}}
    assert len(json.dumps(bare, separators=(",", ":"), ensure_ascii=False).encode()) <= 2500
    assert more["count"] == len(skipped) == 300


async def test_a_translation_is_joined_in_order_with_no_merge(world, gemini):
    world.limit()
    for marker, translated in (("[CHUNK 1/2]", "Erster Teil."), ("[CHUNK 2/2]", "Zweiter Teil.")):
        note = {"kind": "rewrite", "findings": [], "answer": translated}
        gemini.cue(faults.reply(json.dumps(note)), containing=marker)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task="Translate.", body="A sentence.\n" * 400, chunk_tokens=1000)

    assert answer["result"] == "Erster Teil.\n\nZweiter Teil."
    assert len(gemini.generations) == 2


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("analyze_files", {"task": " \n", "paths": ["a.txt"]}, "invalid_argument"),
        ("analyze_files", {"paths": ["a.txt"]}, "invalid_argument"),
        ("analyze_files", {"task": TASK}, "missing_input"),
        ("analyze_file", {"task": TASK}, "missing_input"),
        ("analyze_files", {"task": TASK, "paths": ["a.txt", "gone.txt"]}, "path_not_found"),
        ("analyze_files", {"task": TASK, "paths": ["empty"]}, "nothing_readable"),
        ("analyze_files", {"task": TASK, "paths": ["a.txt"], "overlap_ratio": 0.9}, "invalid_argument"),
        ("analyze_files", {"task": TASK, "paths": ["a.txt"], "chunk_tokens": -1}, "invalid_argument"),
        ("analyze_files", {"task": TASK, "paths": ["a.txt"], "model": "../x?y"}, "invalid_argument"),
        ("analyze_large", {"task": TASK, "body": "a.txt"}, "invalid_argument"),
        ("analyze_large", {"task": TASK, "body": "%PDF-1.7\n1 0 obj"}, "raw_document_inlined"),
        ("analyze_large", {"task": TASK, "body": "{\\rtf1\\ansi hello}"}, "raw_document_inlined"),
        ("gemini_generate", {"prompt": "PK\x03\x04\x14\x00word/document.xml"}, "raw_document_inlined"),
        ("gemini_generate", {"prompt": "hi", "json_schema": {"type": "nothing"}}, "bad_json_schema"),
        ("gemini_generate", {"prompt": "hi", "json_schema": {"$ref": "other.json"}}, "bad_json_schema"),
        ("gemini_generate", {"prompt": "1234567890" * 30_000}, "prompt_too_large"),
        ("analyze_large", {"task": "1234567890" * 30_000, "body": "x"}, "task_too_large"),
        ("analyse", {}, "unknown_tool"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_input_gets_a_code_and_a_fix_and_costs_nothing(world, gemini, tool, arguments, code):
    world.write("a.txt", "text")
    (world.project / "empty").mkdir()
    async with world.connect() as agent:
        failure = await agent.failure(tool, **arguments)

    assert failure["error"] == code
    assert failure["message"] and failure["fix"]
    assert gemini.calls == []


async def test_a_wrong_name_for_the_input_is_answered_with_the_right_one(world):
    async with world.connect() as agent:
        assert "`path`" in (await agent.failure("analyze_file", task=TASK, paths=["a.txt"]))["fix"]


async def test_progress_does_not_count_a_failed_chunk_as_read(world, gemini):
    gemini.cue(faults.blocked(), containing="FACT-b")
    gemini.cue(faults.hold(release := threading.Event()), containing="FACT-c")
    body = log_text(300, {150: "b", 295: "c"})
    async with world.connect() as agent:
        job = await agent.call("analyze_large", task=TASK, body=body, chunk_tokens=4400, wait_seconds=0)
        with anyio.fail_after(20):
            while not job["live"]["stage_line"].endswith("1 failed"):
                job = await agent.call("analyze_result", request_id=job["request_id"], wait_seconds=0.05)
        release.set()

    read, count = map(int, re.findall(r"\d+", job["live"]["stage_line"])[:2])
    assert read <= count - 2  # One failed, and one is held.
