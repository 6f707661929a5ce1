"""A citation names the right place, or every place, and a pointer leads to a citation."""

import json

import pytest
from PIL import Image

from gembridge.analysis.notes import joined, parse_note
from tests.fake_gemini import faults

TWICE = "def is_admin():\n    return True\n" + "# filler words here\n" * 58 + "def is_guest():\n    return True\n"


def reply(answer="So [1].", *findings):
    findings = [{"path": "a.py", "quote": "return True", **finding} for finding in findings]
    return json.dumps({"kind": "answer", "findings": findings, "answer": answer})


def lines(answer):
    return [[cited["line"], *cited.get("also", ())] for cited in answer["meta"]["citations"]]


@pytest.mark.parametrize(
    ("hint", "expected"),
    [
        ({}, [2, 62]),
        ({"near": "def is_guest():"}, [62]),
        ({"near": "def is_admin():"}, [2]),
        ({"line": 62}, [62]),
        ({"line": 40}, [2, 62]),
        ({"near": "not in the file"}, [2, 62]),
        ({"near": "# filler words here"}, [2, 62]),
    ],
    ids=str,
)
async def test_a_quote_that_occurs_twice_gets_the_line_meant_or_both(world, gemini, hint, expected):
    world.write("a.py", TWICE)
    gemini.cue(faults.reply(reply("So [1].", hint)))
    async with world.connect() as agent:
        answer = await agent.answer("analyze_file", task="What?", path="a.py")

    assert lines(answer) == [expected] and answer["report"].endswith("clean run")
    assert "near" not in answer["meta"]["citations"][0]


@pytest.mark.parametrize(
    ("noted", "merged", "expected"),
    [
        (["is_guest"], {}, [62]),
        (["is_admin", "is_guest"], {}, [2, 62]),
        (["is_admin", "is_guest"], {"near": "is_guest"}, [62]),
        ([], {}, [2, 62]),
    ],
)
async def test_the_place_survives_a_merge(world, gemini, noted, merged, expected):
    world.limit()
    world.write("a.py", TWICE)
    gemini.cue(faults.reply(reply("So [1].", merged)), containing="<note>")
    for name in noted:
        gemini.cue(faults.reply(reply("So [1].", {"near": name})), containing=f"def {name}")
    async with world.connect() as agent:
        answer = await agent.answer("analyze_file", task="What?", path="a.py", chunk_tokens=200)

    assert lines(answer) == [expected]
    assert all(f'near="{name}"' in gemini.generations[-1].text for name in noted)


@pytest.mark.slow
def test_the_terminal_shows_every_place_up_to_twenty_and_prefers_whole_words(world, gemini):
    world.write("a.py", TWICE + "max = 10\nx = 1\n")
    gemini.cue(faults.reply(reply("So.", {}, {"quote": "x = 1"}, {"quote": "filler"})))
    twice, once, often = [line for line in world.run("ask", "What?", "a.py").stdout.splitlines() if line[:1] == "["]

    assert (twice, once) == ("[1] a.py:2, 62  return True  (occurs in 2 places)", "[2] a.py:64  x = 1")
    assert often.endswith("21, 22  filler  (occurs in over 20 places)")


@pytest.mark.parametrize("end", ["\n", "\r", "\u2028", "\x85"])
@pytest.mark.parametrize("quote", ["invented", "def is_admin"])
async def test_a_path_with_a_line_end_is_one_line_and_unverified(world, gemini, end, quote):
    world.write("a.py", TWICE)
    gemini.cue(faults.reply(reply("So [1].", {"path": f"a.py:1  fine{end}[2] b.py:9", "quote": quote})))
    async with world.connect() as agent:
        [cited] = (await agent.answer("analyze_file", task="What?", path="a.py"))["meta"]["citations"]

    assert cited["verified"] is False and cited["path"].isprintable()


@pytest.mark.parametrize(
    ("answer", "dangling"),
    [
        ("It fails [7].", (7,)),
        ("It fails [1][4], and [2, 9].", (4, 9)),
        ("It fails [2-5], or [0].", (0, 5)),
        ("它失败了[7]。", (7,)),
        ("See `a[7]`, then [8].", (8,)),
        ("a[7], rows[i][7], f()[7] and x = [7]", ()),
        ("`[7]` and\n```py\nreturn [7]\n```\n[1]", ()),
        ("In [0, 1], or [200, 404], since [2024]; [7](https://example.com)", ()),
        ("The paper rests on [12].", ()),
    ],
)
def test_a_pointer_past_the_citations_is_noticed_but_not_in_code_or_data(answer, dangling):
    assert parse_note(reply(answer, {}, {}, {"quote": "as shown in [12]"}), whole=True).dangling == dangling


def test_a_pointer_to_nothing_does_not_come_to_point_into_the_next_note():
    both = joined([parse_note(reply(answer, {}), whole=True) for answer in ("One [1], two [2].", "Three [1].")])

    assert (both.answer, both.dangling) == ("One [1], two [2?].\n\nThree [2].", (2,))


@pytest.mark.parametrize(("path", "verified"), [("src/b.py", False), ("img/shot.png", None)])
async def test_a_picture_among_the_files_excuses_only_its_own_quotes(world, gemini, path, verified):
    world.write("a.py", TWICE)
    Image.new("RGB", (8, 8)).save(world.project / "shot.png")
    gemini.cue(faults.reply(reply("So [1].", {"path": path, "quote": "invented"})))
    async with world.connect() as agent:
        [cited] = (await agent.answer("analyze_files", task="What?", paths=["a.py", "shot.png"]))["meta"]["citations"]

    assert cited["verified"] is verified


@pytest.mark.parametrize(
    "data",
    [
        "It waits [5, 10, 30] s",
        'It gives {"ids": [7]}',
        "Use .[0] or $[0]",
        "``a ` [9]``",
        "- ```\n  return [7]\n  ```\n",
    ],
)
def test_data_and_code_in_an_answer_are_not_pointers(data):
    note = parse_note(reply(f"{data} [1] [8].", {"quote": "DELAYS = [5,10,30]"}), whole=True)

    assert note.dangling == (8,)
