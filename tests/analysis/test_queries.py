"""An answer that needs a count gets it from SQL, and shows the query."""

import json

import pytest

from tests.fake_gemini import faults
from tests.support.repository import says, script

pytestmark = pytest.mark.slow
TASK = "How many orders over 500 were refunded?"
QUERY = "SELECT count(*) AS n FROM orders WHERE state = 'refunded' AND amount > 500"
ORDERS = [(n, "refunded" if n % 7 == 0 else "paid", n * 37 % 1000) for n in range(2000)]
TRUTH = sum(state == "refunded" and amount > 500 for _, state, amount in ORDERS)
SHOWN = [{"sql": QUERY, "columns": ["n"], "rows": [[TRUTH]], "total_rows": 1}]
WHOLE = {"task": TASK, "paths": ["orders.csv"], "chunk_tokens": 12_000}


@pytest.fixture(autouse=True)
def orders(world):
    world.limit()
    return world.write("orders.csv", "id,state,amount\n" + "".join(f"{n},{s},{a}\n" for n, s, a in ORDERS))


def note(answer, *queries):
    lookups = [{"kind": "sql", "query": query} for query in queries]
    return faults.reply(json.dumps({"lookups": lookups, "kind": "answer", "findings": [], "answer": answer}))


async def read_whole(world, gemini, *merges, **options):
    async with world.connect() as agent:
        plan = (await agent.call("analyze_files", **WHOLE, **options))["plan"]
        script(gemini, *[note("Here there are 61.")] * plan["chunks"], *merges)
        return plan, await agent.answer("analyze_files", **WHOLE, **options)


@pytest.mark.parametrize("max_tokens", [6000, 80_000])
async def test_an_investigation_has_the_profile_corrects_its_query_and_shows_it(world, gemini, max_tokens):
    script(gemini, says(("sql", "FROM order_list")), says(("sql", QUERY)), says(answer=f"{TRUTH}."))
    async with world.connect() as agent:
        answer = await agent.answer("investigate", task=TASK, paths=["."], max_tokens=max_tokens)
    first, second, third = (call.text for call in gemini.generations)
    assert "2,000 rows" in first and "refunded x286" in first
    assert "order_list does not exist" in second and f"n\n{TRUTH}\n" in third
    assert (answer["result"], answer["meta"]["queries"], answer["meta"]["flaws"]) == (f"{TRUTH}.", SHOWN, [])
    assert ("every line folded or queried" in answer["report"]) == (max_tokens == 6000)


@pytest.mark.parametrize(("ending", "is_covered"), [("LIMIT 3", False), ("ORDER BY 1 DESC LIMIT 3", True)])
async def test_a_look_at_the_first_rows_does_not_cover_a_table(world, gemini, ending, is_covered):
    script(gemini, says(("sql", f"FROM orders {ending}")), says(answer="These."))
    async with world.connect() as agent:
        answer = await agent.answer("investigate", task=TASK, paths=["."], max_tokens=6000)
    assert ("every line folded or queried" in answer["report"]) == is_covered


def test_the_command_prints_the_query_and_is_incomplete_if_a_row_did_not_parse(world, gemini, orders):
    orders.write_text(orders.read_text() + "1,refunded,900,extra\n")
    script(gemini, says(("sql", QUERY)), says(answer=f"{TRUTH}."))
    done = world.run("investigate", TASK, ".", "--max-tokens", 6000)
    assert f"sql: {QUERY}\n  n\n---\n{TRUTH}\n" in done.stdout and done.stdout.endswith("incomplete\n")
    assert done.returncode == 1 and "orders.csv:2002" in done.stderr


async def test_a_merge_gets_the_profile_and_one_round_of_sql_which_the_plan_allows_for(world, gemini):
    plan, answer = await read_whole(world, gemini, note("", QUERY), note(f"{TRUTH} orders.", "SELECT 1"))
    asking, answering = (call.text for call in gemini.generations[-2:])
    assert "refunded x286" in asking and f"n\n{TRUTH}\n" in answering
    assert plan["most_requests"] == plan["requests"] + 1 == len(gemini.generations) == answer["meta"]["requests_spent"]
    assert answer["meta"]["queries"] == SHOWN and answer["report"].endswith("clean run")


async def test_a_merge_into_json_may_query_too(world, gemini):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    merges = note(None, QUERY), faults.reply(json.dumps({"n": TRUTH}))
    _, answer = await read_whole(world, gemini, *merges, output_format="json", json_schema=schema)
    assert json.loads(answer["result"]) == {"n": TRUTH} and answer["meta"]["queries"] == SHOWN


@pytest.mark.parametrize(
    ("merges", "is_clean"),
    [
        ([note("There are 122.")], False),
        ([note("", "FROM nowhere"), note("There are 122.")], False),
        ([note("There are 122.", "FROM nowhere")], False),
        ([note("Of 2,000 orders, 286 were refunded.")], True),
    ],
)
async def test_a_total_that_rests_on_notes_is_not_a_clean_run(world, gemini, merges, is_clean):
    _, answer = await read_whole(world, gemini, *merges)
    assert len(gemini.generations) == answer["meta"]["chunks"]["count"] + len(merges)
    assert [flaw["kind"] for flaw in answer["meta"]["flaws"]] == ([] if is_clean else ["uncounted_total"])
