"""One row for each file, through a real client, the real command and `Bridge`."""

import csv
import io
import json

import pytest

from tests.fake_gemini import faults
from tests.support.in_process import run_in_process
from tests.support.world import log_text, marks

pytestmark = pytest.mark.slow
SCHEMA = {"type": "object", "properties": {"note": {"type": "string"}, "total": {"type": "number"}}}
SCHEMA["required"] = ["note", "total"]


def invoices(world, count):
    names = [f"in/{number:02}.txt" for number in range(count)]
    for number, name in enumerate(names):
        world.write(name, f"Invoice {number}\nTotal FACT-n{number} due\n")
    return names


def sent(call):
    return sorted(int(mark.removeprefix("FACT-n")) for mark in marks(call.text) if mark.startswith("FACT-n"))


async def ask(world, **arguments):
    async with world.connect() as agent:
        body = await agent.answer("analyze_files", **{"task": "Total?", "paths": ["in"], "each": True} | arguments)
        return body, json.loads(await agent.read_on(body["meta"]["request_id"]))


def command(world, *args, status=0):
    return run_in_process(args, env=world.env, cwd=world.project, status=status)


async def test_fifty_files_cost_one_request_and_one_more_file_costs_one(world, gemini):
    names = invoices(world, 50)
    body, rows = await ask(world, json_schema=SCHEMA)
    assert [row["path"] for row in rows] == names and "rows=50/50" in body["report"]
    assert body["report"].endswith("clean run") and len(gemini.generations) == 1
    for number, row in enumerate(rows):
        assert marks(row["answer"]["note"]) == {f"FACT-n{number}"}
        assert [(one["path"], one["line"], one["verified"]) for one in row["citations"]] == [(row["path"], 2, True)]

    invoices(world, 51)
    world.write("schema.json", json.dumps(SCHEMA))
    plan = world.run("ask", "Total?", "in", "--each", "--json-schema", "schema.json", "--plan").stdout
    assert "50 cached, 1 to send" in plan and "Requests       1\n" in plan
    body, rows = await ask(world, json_schema=SCHEMA)
    assert len(rows) == 51 and [sent(call) for call in gemini.generations[1:]] == [[50]]
    assert "req=1 (cached 50)" in body["report"]


@pytest.mark.parametrize(
    ("fault", "again"),
    [
        (faults.drop_rows("in/01.txt", "in/03.txt"), [1, 3]),
        (faults.repeat_rows("in/02.txt"), [2]),
        (faults.spoil_rows("in/02.txt", answer={"note": "", "total": "ten"}), [2]),
        (faults.spoil_rows("in/02.txt", answer={"note": "", "total": float("inf")}), [2]),
        (faults.spoil_rows("in/00.txt", path="in/99.txt"), [0]),
        (faults.spoil_rows("in/00.txt", path="in/01.txt"), [0, 1]),
        (faults.finish("MAX_TOKENS", keep=0.7), [3, 4]),
        (faults.reply("Sorry."), [0, 1, 2, 3, 4]),
    ],
)
async def test_only_the_rows_that_cannot_be_trusted_are_asked_for_again(world, gemini, fault, again):
    names = invoices(world, 5)
    gemini.cue(fault)
    body, rows = await ask(world, json_schema=SCHEMA)
    assert [sent(call) for call in gemini.generations[1:]] == [again]
    assert [(row["path"], marks(row["answer"]["note"])) for row in rows] == [
        (name, {f"FACT-n{number}"}) for number, name in enumerate(names)
    ]
    assert body["report"].endswith("clean run")


def test_files_with_no_row_are_named_and_resuming_asks_only_for_them(world, gemini):
    invoices(world, 4)
    world.write("in/.env", "TOKEN=abc")
    gemini.cue(faults.drop_rows("in/02.txt"), times=None)
    ran = command(world, "ask", "Total?", "in", "in/.env", "--each", "--request-id", "mine", status=1)
    assert [json.loads(line)["path"] for line in ran.stdout.splitlines()] == ["in/00.txt", "in/01.txt", "in/03.txt"]
    assert "no row: in/02.txt: the model gave no row" in ran.stderr and "skipped: in/.env" in ran.stderr
    assert "rows=3/4" in ran.stderr and "clean run" not in ran.stderr and len(gemini.generations) == 2

    gemini.clear_cues()
    resumed = command(world, "jobs", "resume", "mine").stdout
    assert len(resumed.splitlines()) == 4 and [sent(call) for call in gemini.generations[2:]] == [[2]]
    assert command(world, "jobs", "show", "mine", "--csv").stdout.startswith("path,answer,citations\nin/00.txt,")


async def test_a_quote_from_another_file_is_not_verified(world, gemini):
    invoices(world, 2)
    gemini.cue(faults.spoil_rows("in/00.txt", findings=[{"path": "in/01.txt", "quote": "Total FACT-n1 due"}]))
    body, rows = await ask(world)
    assert [row["citations"][0]["verified"] for row in rows] == [False, True]
    assert body["report"].endswith("unverified_quotes=1")


async def test_one_blocked_file_costs_the_others_no_row(world, gemini):
    invoices(world, 4)
    gemini.cue(faults.blocked(), times=None, containing="FACT-n3")
    body, rows = await ask(world)
    assert len(rows) == 3 and body["meta"]["unread"] == [{"path": "in/03.txt", "reason": "blocked"}]


@pytest.mark.parametrize(("fault", "requests"), [(faults.blocked(), 3), (faults.reply('{"rows": []}'), 2)])
async def test_a_task_that_gives_no_row_is_given_up_soon(world, gemini, fault, requests):
    invoices(world, 16)
    gemini.cue(fault, times=None)
    async with world.connect() as agent:
        failure = await agent.failure("analyze_files", task="Total?", paths=["in"], each=True)
    assert len(failure["unread"]) == 16 and len(gemini.generations) == requests


@pytest.mark.parametrize("limit", [{"max_output_tokens": 1500}, {"chunk_tokens": 150}])
async def test_requests_are_bounded_by_their_input_and_by_their_rows(world, gemini, limit):
    names = invoices(world, 8)
    _, rows = await ask(world, **limit)
    assert [row["path"] for row in rows] == names and 1 < len(gemini.generations) < 8
    assert sorted(number for call in gemini.generations for number in sent(call)) == list(range(8))


async def test_a_plan_beyond_the_quota_is_refused_and_an_empty_quota_keeps_its_rows(world, gemini):
    invoices(world, 8)
    world.limit(rpd=1)
    arguments = {"model": "gemini-3.8-flash"}
    async with world.connect() as agent:
        refusal = await agent.failure(
            "analyze_files", task="Total?", paths=["in"], each=True, chunk_tokens=100, **arguments
        )
    assert refusal["error"] == "plan_budget_insufficient" and not gemini.generations

    gemini.cue(faults.drop_rows("in/05.txt"))
    body, rows = await ask(world, **arguments)
    assert len(rows) == 7 and "quota resets at" in body["report"]
    world.end_the_day()
    body, rows = await ask(world, **arguments)
    assert len(rows) == 8 and sent(gemini.generations[-1]) == [5]


@pytest.mark.parametrize("schema", [None, SCHEMA])
async def test_a_file_too_large_for_a_request_gets_its_row(world, gemini, schema):
    world.limit()
    invoices(world, 2)
    world.write("in/00z.log", log_text(300, {5: "early", 290: "late"}))
    body, rows = await ask(world, chunk_tokens=5000, json_schema=schema)
    assert [row["path"] for row in rows] == ["in/00.txt", "in/00z.log", "in/01.txt"]
    assert marks(json.dumps(rows[1]["answer"])) == {"FACT-early", "FACT-late"}
    assert [cited["line"] for cited in rows[1]["citations"]] == [5, 290]
    body, again = await ask(world, chunk_tokens=5000, json_schema=schema)
    assert again == rows and body["meta"]["requests_spent"] == 0


async def test_a_request_that_the_model_finds_too_large_is_divided(world, gemini):
    names = invoices(world, 4)
    gemini.cue(faults.too_large())
    _, rows = await ask(world)
    assert [row["path"] for row in rows] == names and max(len(sent(call)) for call in gemini.answered) < 4


async def test_a_long_result_is_paged(world):
    world.limit()
    names = invoices(world, 250)
    body, rows = await ask(world)
    assert body["next_offset"] == 0 and [row["path"] for row in rows] == names


def test_no_cell_of_the_csv_can_become_a_formula(world, gemini):
    answers = {
        "=a.txt": {"total": -5, "vendor": {"name": "=1+1"}, "+key": "@SUM(A1)", "path": " -2+3", "lines": [1, "é"]},
        "b.txt": {"total": "-5.10", "vendor": None, "paid": True, "path": 'x;=1+1,"\n=2', "+key": -1e-7},
    }
    for name in answers:
        world.write(name, "text")
    gemini.cue(faults.rows(lambda rows: [row | {"answer": answers[row["path"]]} for row in rows]))
    ran = command(world, "ask", "Total?", *answers, "--each", "--csv", "--output-format", "json")
    assert list(csv.reader(io.StringIO(ran.stdout))) == [
        ["path", "total", "vendor.name", "'+key", "answer.path", "lines", "paid", "citations"],
        ["'=a.txt", "-5", "'=1+1", "'@SUM(A1)", "' -2+3", '[1, "é"]', "", ""],
        ["b.txt", "-5.10", "", "-1e-07", "x;'=1+1,\"\n'=2", "", "true", ""],
    ]
    assert "add --each" in command(world, "ask", "Total?", "b.txt", "--csv", status=2).stderr
