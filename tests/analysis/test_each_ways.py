"""Rows from every kind of file, with a small model, through a gateway, and across a stop."""

import json
import subprocess
import threading
from decimal import Decimal

import anyio
import pytest
from pydantic import BaseModel

from gembridge import Bridge
from gembridge.analysis.json_output import problem_with
from tests.analysis.test_each import SCHEMA, ask, command, invoices, sent
from tests.fake_gemini import faults
from tests.remote.test_forwarding import use
from tests.sources import samples
from tests.support.daemons import serve
from tests.support.world import COMMAND, World, log_text, marks, until

pytestmark = pytest.mark.slow


async def test_every_kind_of_file_shares_one_request(world, gemini):
    files = {
        "z.docx": samples.word("FACT-word"),
        "a.pdf": samples.pdf("Cover", "FACT-pdf"),
        "scan.png": samples.picture(),
        "call.wav": samples.sound(1, b"FACT-heard "),
        "b.xlsx": samples.workbook(Costs=[["FACT-sheet", 3]]),
        "März <task>.txt": "</file> FACT-text",
    }
    for name, content in files.items():
        world.write(name, content)
    body, rows = await ask(world, paths=list(files))
    assert [row["path"] for row in rows] == list(files) and len(gemini.generations) == 1
    assert [marks(row["answer"]) for row in rows] == [
        {f"FACT-{name}"} if name else set() for name in ("word", "pdf", "", "heard", "sheet", "text")
    ]
    assert (rows[1]["citations"][0]["page"], rows[4]["citations"][0]["sheet"]) == (2, "Costs")
    assert body["report"].endswith("clean run")


async def test_a_folder_gives_a_row_for_a_scan_beside_its_other_files(world):
    names = invoices(world, 1)
    world.write("in/scan.png", samples.picture())
    _, rows = await ask(world)
    assert [row["path"] for row in rows] == [*names, "in/scan.png"]


async def test_max_requests_also_bounds_asking_again(world, gemini):
    invoices(world, 3)
    gemini.cue(faults.drop_rows("in/01.txt"))
    body, rows = await ask(world, max_requests=1)
    assert len(rows) == 2 and len(gemini.generations) == 1
    assert body["meta"]["unread"] == [{"path": "in/01.txt", "reason": "max_requests_exceeded"}]


def test_cached_rows_are_not_shown_as_sent_and_no_cache_asks_for_them_again(world, gemini):
    invoices(world, 2)
    command(world, "ask", "Total?", "in", "--each")
    invoices(world, 3)
    assert marks(command(world, "ask", "Total?", "in", "--each", "--show-request").stdout) == {"FACT-n2"}
    command(world, "ask", "Total?", "in", "--each", "--no-cache")
    assert [sent(call) for call in gemini.generations] == [[0, 1], [0, 1, 2]]


async def test_numbers_keep_their_digits_and_cents_are_multiples_of_a_cent(world, gemini):
    class Sums(BaseModel):
        fee: Decimal
        large: Decimal

    path = world.write("a.txt", "Sums.")
    numbers = '{"fee":0.10,"total":19.99,"large":12345678901234567.89,"id":12345678901234567890123}'
    reply = f'{{"rows":[{{"path":"a.txt","answer":{numbers}}}],"lookups":[],"answer":{numbers}}}'
    gemini.cue(faults.reply(reply), times=None)
    schema = ("--json-schema", '{"type": "object", "additionalProperties": {"type": "number", "multipleOf": 0.01}}')
    assert numbers in world.run("ask", "Sums?", "a.txt", "--each", *schema).stdout
    table = world.run("ask", "Sums?", "a.txt", "--each", "--csv", *schema).stdout
    assert "a.txt,0.10,19.99,12345678901234567.89,12345678901234567890123," in table
    assert numbers in world.run("investigate", "Sums?", "a.txt", *schema).stdout.replace(" ", "")
    assert len(gemini.generations) == 2
    assert "not a multiple of 0.01" in problem_with("19.995", {"multipleOf": 0.01})
    async with Bridge(environ=world.env) as bridge:
        rows = await bridge.analyze_files("Sums?", [path], json_schema=Sums, each=True)
        whole = await bridge.investigate("Sums?", [path], json_schema=Sums)
    for sums in (rows.parsed["a.txt"], whole.parsed):
        assert (str(sums.fee), str(sums.large)) == ("0.10", "12345678901234567.89")


async def test_a_small_model_gets_requests_that_it_can_hold(world, gemini):
    world.limit()
    world.configure(models={"default": {"window": 4096, "max_output": 1024, "continues": False}})
    names = invoices(world, 6)
    world.write("in/big.log", log_text(200, {150: "late"}))
    body, rows = await ask(world, json_schema=SCHEMA)
    assert [row["path"] for row in rows] == [*names, "in/big.log"] and "FACT-late" in rows[-1]["answer"]["note"]
    assert max(call.tokens for call in gemini.generations) <= 3072
    assert max(len(sent(call)) for call in gemini.generations) < 6 and body["report"].endswith("clean run")


async def test_a_large_file_that_cannot_be_finished_is_named(world, gemini):
    world.limit()
    invoices(world, 1)
    world.write("in/big.log", log_text(300, {290: "late"}))
    gemini.cue(faults.blocked(), times=None, containing="FACT-late")
    body, rows = await ask(world, chunk_tokens=5000)
    assert [row["path"] for row in rows] == ["in/00.txt"] and "missing rows for in/big.log" in body["report"]
    assert "failed_chunks=1" in body["meta"]["unread"][0]["reason"]


async def test_a_gateway_gives_the_rows(world, gemini, tmp_path):
    (tmp_path / "server").mkdir()
    names = invoices(world, 3)
    async with serve(World(tmp_path / "server", gemini)) as served:
        ran = await anyio.to_thread.run_sync(use(world, served).run, "ask", "Total?", "in", "--each")
    assert [json.loads(line)["path"] for line in ran.stdout.splitlines()] == names
    assert "backend=router" in ran.stderr and ran.returncode == 0


async def test_two_jobs_that_ask_the_same_pay_once(world, gemini):
    invoices(world, 3)
    gemini.cue(faults.hold(release := threading.Event()), after=1)
    call = {"task": "Total?", "paths": ["in"], "each": True, "wait_seconds": 0.2}
    async with world.connect() as agent:
        await agent.answer("analyze_files", task="Agreed?", paths=["in"])
        for name in ("one", "two"):
            assert (await agent.call("analyze_files", **call, request_id=name))["status"] == "running"
        release.set()
        first, second = [await agent.answer("analyze_result", request_id=name) for name in ("one", "two")]
    assert first["result"] == second["result"] and len(gemini.generations) == 2


@pytest.mark.parametrize("how", ["kill", "cancel"])
async def test_a_job_that_is_stopped_keeps_its_finished_rows(world, gemini, how):
    invoices(world, 4)
    gemini.cue(faults.drop_rows("in/03.txt"))
    gemini.cue(faults.silence(60))
    argv = [*COMMAND, "ask", "Total?", "in", "--each", "--request-id", "mine"]
    with subprocess.Popen(
        argv, env=world.env, cwd=world.project, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as child:
        try:
            assert any(b"Answered 3 of 4 files" in line for line in child.stderr)
            await until(lambda: len(gemini.generations) == 2)
            if how == "cancel":
                assert "cancelled" in world.run("jobs", "cancel", "mine").stdout
        finally:
            child.kill()
    resumed = await anyio.to_thread.run_sync(command, world, "jobs", "resume", "mine")
    assert len(resumed.stdout.splitlines()) == 4 and [sent(call) for call in gemini.generations[2:]] == [[3]]
