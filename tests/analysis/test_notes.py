"""Replies that a real model gives, and the stand-in does not."""

import json

import pytest

from gembridge.analysis.notes import Note, joined, parse_note
from tests.fake_gemini import faults

FINDING = {"path": "a", "quote": "q"}


def reply(answer, kind="answer", findings=()):
    return json.dumps({"kind": kind, "findings": findings, "answer": answer})


@pytest.mark.parametrize(
    ("text", "answer", "quotes"),
    [
        (json.dumps({"answer": "x [1]", "extra": 1, "findings": [FINDING | {"line": 3}]}), "x [1]", ["q"]),
        (f"[{reply('x [1]', findings=[FINDING])}]", "x [1]", ["q"]),
        (f"```json\n{reply('x')}\n```", "x", []),
        ('{"answer": "two\nlines"}', "two\nlines", []),
        ('{"answer": "half \\ud83d an emoji"}', "half ? an emoji", []),
        (reply("x [1] y [2]", findings=[{"path": "a"}, FINDING]), "x [1] y [2]", ["", "q"]),
    ],
)
def test_a_note_is_understood_in_any_reasonable_shape(text, answer, quotes):
    note = parse_note(text, whole=True)
    assert (note.answer, [cited.quote for cited in note.citations]) == (answer, quotes)


@pytest.mark.parametrize(
    "text",
    [
        "The disk is full.",
        '{"findings": [], "answer": "He said "stop" and the disk filled"}',
        '{"answer": "The first half."}\nThe second half.',
        '{"summary": "The disk is full.", "findings": ["at ten", "at noon"]}',
        '{"answer": "Twice.", "findings": ["at ten", "at noon"]}',
    ],
)
def test_no_word_is_lost_of_a_reply_that_is_not_a_note(text):
    assert parse_note(text, whole=True) == Note(text)


def test_pointers_are_renumbered_in_lists_but_not_in_code_or_a_translation():
    def second(answer, kind="answer"):
        notes = [parse_note(reply(text, kind, [FINDING] * 2), whole=True) for text in ("", answer)]
        return joined(notes).answer

    assert second("It retries [1, 2] in items[1], not [7] [1][2].") == "It retries [3, 4] in items[1], not [7] [3][4]."
    assert second("Siehe Fußnote [1].", "rewrite") == "Siehe Fußnote [1]."


async def test_a_translation_is_not_merged_away_because_one_part_calls_itself_an_answer(world, gemini):
    world.limit()
    for number, kind in enumerate(("rewrite", "answer", "rewrite"), 1):
        gemini.cue(faults.reply(reply(f"Teil {number}. " * 200, kind)), containing=f"[CHUNK {number}/3]")
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task="Translate.", body="A sentence.\n" * 700, chunk_tokens=1200)

    assert (answer["result"].count("Teil"), len(gemini.calls)) == (600, 3)
    assert answer["report"].endswith("clean run")


async def test_a_translation_that_the_model_abridged_is_not_a_clean_run(world, gemini):
    gemini.cue(faults.reply(reply("Ein Satz. [Der Rest ist ähnlich.]", "rewrite")), times=None)
    world.limit()
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task="Translate.", body="A sentence.\n" * 1000)

    assert answer["report"].endswith("rewrite may be abridged")
    assert "chunk_tokens" in answer["meta"]["warnings"][0]


@pytest.mark.slow
async def test_a_translation_too_long_for_one_reply_is_asked_in_parts_side_by_side_and_once(world, gemini):
    world.limit()
    gemini.latency = 0.1
    gemini.cue(faults.Fault(lambda turn: turn.say(reply("Ein Satz. " * 9, "rewrite")[:-9], "MAX_TOKENS")))
    gemini.cue(faults.reply(reply("Ein Satz. " * 3000, "rewrite")), times=None)
    question = {"task": "Translate.", "body": "".join(f"Sentence {n}.\n" for n in range(3000))}
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", **question)
        again = await agent.answer("analyze_large", **question)

    _, first, second = gemini.calls
    assert second.received_at < first.answered_at
    assert answer["report"].endswith("clean run") and again["meta"]["requests_spent"] == 0
