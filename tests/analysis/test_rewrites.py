"""A translation or conversion holds all of its source, or says that it does not."""

import json
import random
import re
import textwrap

import pytest

from gembridge.analysis.whole.abridging import share_kept
from tests.fake_gemini import faults
from tests.sources.samples import pdf

WORDS = ["tenant", "landlord", "shall", "repair", "notice", "within", "premises", "keep", "written", "rent"]
RANDOM = random.Random(1)
SENTENCES = [" ".join(RANDOM.choices(WORDS, k=14)).capitalize() + "." for _ in range(400)]
ROWS = [{"name": f"item{n * 7}", "price": n * 13, "stock": "yes"} for n in range(200)]
LAYOUTS = {
    "numbered": lambda texts: "\n".join(f"{n}. {text}" for n, text in texts),
    "articles": lambda texts: "\n\n".join(f"## Article 2.{n}\n{text}" for n, text in texts),
    "table": lambda texts: "\n".join(f"| {n} | {text} |" for n, text in texts),
    "bullets": lambda texts: "\n".join(f"- {text[:-1]}" for _, text in texts),
    "paragraphs": lambda texts: "\n\n".join(textwrap.fill(text, 40) for _, text in texts),
    "one line": lambda texts: " ".join(text for _, text in texts),
}
SOURCE = list(enumerate(SENTENCES, 1))
LONGER = [(n, text.replace(" ", "en ")) for n, text in SOURCE]
CONTRACT = LAYOUTS["numbered"](SOURCE)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_missing_part_shows_in_any_layout(layout):
    laid_out = LAYOUTS[layout]

    assert share_kept(laid_out(SOURCE), laid_out(LONGER)) == 1
    assert share_kept(laid_out(SOURCE), laid_out(LONGER[:160])) < 0.6
    assert share_kept(laid_out(SOURCE), laid_out(LONGER[:80] + LONGER[-80:])) < 0.6


@pytest.mark.parametrize("kept", [250, 320])
def test_a_missing_part_shows_in_a_language_that_takes_more_tokens(kept):
    greek = "Ο μισθωτής οφείλει να διατηρεί το μίσθιο σε καλή κατάσταση και να γνωστοποιεί εγγράφως κάθε ζημία."

    assert share_kept(LAYOUTS["paragraphs"](SOURCE), "\n\n".join([greek] * kept)) == kept / 400


def test_missing_rows_show_in_a_format_that_takes_more_lines():
    rows = [{"name": f"p{n * 7}", "city": f"c{n * 3}"} for n in range(400)]
    table = "name,city\n" + "".join(f"{row['name']},{row['city']}\n" for row in rows)

    assert share_kept(table, json.dumps(rows, indent=2)) == 1
    assert share_kept(table, json.dumps([{"name": row["name"]} for row in rows], indent=2)) == 1
    assert share_kept(table, json.dumps(rows[:160], indent=2)) < 0.5


def test_a_missing_clause_shows_though_its_number_occurs_in_others():
    clauses = [(n, f"{text} Within 30 days.") for n, text in SOURCE[:40]]

    assert share_kept(LAYOUTS["numbered"](clauses), LAYOUTS["numbered"](clauses[:29] + clauses[30:])) < 1


@pytest.mark.parametrize("count", [20, 400])
def test_one_missing_numbered_clause_shows(count):
    assert share_kept(LAYOUTS["numbered"](SOURCE[:count]), LAYOUTS["numbered"](LONGER[:9] + LONGER[10:count])) < 1


@pytest.mark.parametrize(
    ("source", "rewrite"),
    [
        (LAYOUTS["paragraphs"](SOURCE), "\n\n".join(["租户应当在收到书面通知后修理房屋。"] * 400)),
        (textwrap.fill(" ".join(SENTENCES), 60), "租户应当在收到书面通知后修理房屋。" * 400),
        (CONTRACT, re.sub(r"\d", lambda digit: chr(0x660 + int(digit[0])), CONTRACT)),
        (CONTRACT, LAYOUTS["bullets"](SOURCE)),
        (LAYOUTS["numbered"](SOURCE[200:]), LAYOUTS["numbered"](enumerate(SENTENCES[200:], 1))),
        (json.dumps(ROWS, indent=2), "\n".join(",".join(map(str, row)) for row in [ROWS[0], *map(dict.values, ROWS)])),
        ("".join(f'<p class="clause">\n<span>{text}</span>\n</p>\n' for text in SENTENCES), "\n".join(SENTENCES)),
    ],
    ids=["denser", "unwrapped", "other digits", "unnumbered", "numbered afresh", "json to csv", "html to text"],
)
def test_a_whole_rewrite_in_another_shape_is_not_suspected(source, rewrite):
    assert share_kept(source, rewrite) == 1


def translator(kept):
    """Gives `kept(count)` of the clauses that it should translate."""

    def act(turn):
        repeated = re.search(r'repeated_lines="(\d+)"', turn.prompt.text)
        clauses = re.findall(r"^\d+\. .*", turn.prompt.text, re.MULTILINE)[int(repeated[1]) if repeated else 0 :]
        text = "\n".join(clauses[: kept(len(clauses))]).upper()
        return turn.say(json.dumps({"kind": "rewrite", "findings": [], "answer": text}))

    return faults.Fault(act)


@pytest.mark.slow
async def test_a_translation_with_160_of_400_clauses_is_split_and_asked_again(world, gemini):
    world.limit()
    gemini.cue(translator(lambda count: 160), times=None)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task="Translate.", body=CONTRACT)
        again = await agent.answer("analyze_large", task="Translate.", body=CONTRACT)
        result = await agent.read_on(again["request_id"])

    assert list(filter(None, result.splitlines())) == CONTRACT.upper().splitlines()
    assert answer["report"].endswith("clean run") and len(gemini.generations) == 5


async def test_one_that_is_abridged_at_any_size_is_given_up_and_neither_clean_nor_cached(world, gemini):
    world.limit()
    gemini.cue(translator(lambda count: count * 2 // 5), times=None)
    async with world.connect() as agent:
        short = await agent.answer("analyze_large", task="Translate.", body=CONTRACT)
        gemini.clear_cues()
        gemini.cue(translator(lambda count: count), times=None)
        whole = await agent.answer("analyze_large", task="Translate.", body=CONTRACT)

    assert short["report"].endswith("rewrite may be abridged") and short["meta"]["requests_spent"] == 2
    assert whole["report"].endswith("clean run") and whole["meta"]["requests_spent"] == 1


async def test_a_summary_that_calls_itself_a_rewrite_costs_one_more_request_and_is_kept(world, gemini):
    world.limit()
    gemini.cue(faults.reply(json.dumps({"kind": "rewrite", "findings": [], "answer": "A lease."})), times=None)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task="Rewrite it as one line.", body=CONTRACT)

    assert (answer["result"], len(gemini.generations)) == ("A lease.", 2)


@pytest.mark.slow
async def test_a_translation_may_leave_out_a_pdfs_page_numbers(world, gemini):
    world.write("a.pdf", pdf(*(f"Page {n}" for n in range(1, 11)), "1. Rent", "2. Repair", "3. Notice"))
    translated = "1. Miete\n2. Reparatur\n3. Frist"
    gemini.cue(faults.reply(json.dumps({"kind": "rewrite", "findings": [], "answer": translated})), times=None)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_file", task="Translate.", path="a.pdf")

    assert answer["report"].endswith("clean run") and len(gemini.generations) == 1


@pytest.mark.parametrize(
    ("kinds", "merged"), [(["rewrite", "answer"], False), (["answer", "answer"], True)], ids=["a part", "the merge"]
)
@pytest.mark.slow
async def test_a_step_that_sums_a_translation_up_is_neither_clean_nor_cached(world, gemini, kinds, merged):
    def reply(kind, clauses):
        return faults.reply(json.dumps({"kind": kind, "findings": [], "answer": LAYOUTS["numbered"](clauses)}))

    world.limit()
    gemini.cue(reply(kinds[0], LONGER), containing="[CHUNK 1/2]")
    gemini.cue(reply(kinds[1], LONGER[:5]), containing="[CHUNK 2/2]", times=None)
    gemini.cue(reply("rewrite", LONGER[:5]), containing="<note>", times=None)
    async with world.connect() as agent:
        for _ in range(2):
            answer = await agent.answer("analyze_large", task="Translate.", body=CONTRACT, chunk_tokens=7000)
            assert answer["report"].endswith("rewrite may be abridged")

    assert (answer["meta"]["requests_spent"], "<note>" in gemini.generations[-1].text) == (1, merged)
