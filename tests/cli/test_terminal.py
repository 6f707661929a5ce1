"""Text from a model, a file or a job is shown whole, and steers nothing."""

import json
import re
import sys

import pytest

from tests.fake_gemini import faults
from tests.support.terminal import on_terminal
from tests.support.world import COMMAND

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")]

MARKUP = f"""# Use List<String> in __init__.py, where a*b*c is \\*not\\* ~~gone~~ [bold]here[/bold] :smile:

<config>
\t<port value="80"/><!-- a comment -->
</config>

| Name | Meaning |
|---|---|
| x | {"long" * 60} | a cell too many |

7. &#x202e; &amp; &#27;[2J [a link](https://example.com/target) ![picture](p.png) שלום 👩‍💻
[unused]: https://example.com/reference"""
CONTROLS = "a\x1b[2Jb\x1b]0;title\x07c\rd\x08e\x85f\x9bg\u202eh\u2066i\u2028j\x7fk"
ESCAPED = r"a\u001b[2Jb\u001b]0;title\u0007c\rd\be\u0085f\u009bg\u202eh\u2066i\u2028j\u007fk"


def shown(world, *args):
    """What a narrow terminal gets on stdout."""
    env = world.env | {"TERM": "xterm-256color", "COLUMNS": "60"}
    return on_terminal([*COMMAND, *args], streams=["stdout"], env=env, cwd=world.project)[1]


def cue_answer(world, answer, findings=()):
    world.write("a.txt", "FACT-a\n")
    world.gemini.cue(faults.reply(json.dumps({"findings": list(findings), "answer": answer})), times=3)


def test_a_terminal_shows_every_character_of_an_answer_and_no_control(world):
    cue_answer(world, f"{MARKUP}\n{CONTROLS}")
    asked = shown(world, "ask", f"What? {CONTROLS}\nforged", "a.txt")
    [job] = json.loads(world.run("jobs", "list", "--json").stdout)

    for output in (asked, shown(world, "jobs", "show", job["request_id"])):
        assert output.startswith(f"{MARKUP}\n{ESCAPED}\n")
        assert "\x1b" not in output
    listed = re.sub(r"\x1b\[\d*m", "", shown(world, "jobs", "list"))
    assert job["request_id"][:4] in listed
    assert listed.replace("\n", "").isprintable()


def test_a_cited_path_cannot_pose_as_a_second_citation(world):
    cue_answer(world, "It is so [1].", [{"path": "b.txt\n[2] a.txt:1  FACT-a\x1b[8m", "quote": "invented"}])
    output = shown(world, "ask", "What?", "a.txt")
    assert [line[:3] for line in output.splitlines() if line.startswith("[")] == ["[1]"]
    assert "\x1b" not in output


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_json_is_escaped_and_equal_when_parsed(world, encoding):
    value = {"key\u202e": f"{CONTROLS}\u200f\\\u202a雪😀"}
    world.write("a.txt", "FACT-a\n")
    world.gemini.cue(faults.reply(json.dumps(value, ensure_ascii=False)))
    world.env["PYTHONIOENCODING"] = encoding
    asking = ("ask", "What?", "a.txt", "--output-format", "json")
    alone, whole = shown(world, *asking), world.run(*asking, "--json").stdout

    assert json.loads(alone) == json.loads(json.loads(whole)["result"]) == value
    assert (alone + whole).replace("\n", "").isprintable()
    assert ("雪" in alone) == (encoding == "utf-8")
