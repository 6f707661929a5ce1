"""Questions on logs."""

import pytest

from tests.support.daemons import sent
from tests.support.logs import service_log
from tests.support.repository import says, script

PLANTED = {100: ("INFO", "FACT-early was noted"), 1500: ("INFO", "the operator left FACT-late")}


def places(answer):
    return [(cited["path"], cited.get("line"), cited["verified"]) for cited in answer["meta"]["citations"]]


@pytest.fixture(autouse=True)
def _log(world):
    world.limit()
    world.write("app.log", service_log(planted=PLANTED))


async def test_one_request_holds_the_fold_and_its_counts_are_not_checked_as_quotes(world, gemini):
    count = f"x{(world.project / 'app.log').read_text().count('status=200')}, L1 to L2000"
    script(gemini, says(answer="Odd [1], usual [2].", quotes=[("app.log", "left FACT-late"), ("app.log", count)]))
    async with world.connect() as agent:
        answer = await agent.answer("investigate", task="What is odd?", paths=["app.log"], max_tokens=6000)

    [call] = gemini.generations
    assert "FACT-early" in call.text and count in call.text
    assert places(answer) == [("app.log", 1500, True), ("app.log", None, None)]
    assert "every line folded or queried" in answer["report"] and answer["report"].endswith("searched")


@pytest.mark.parametrize("tool", ["investigate", "analyze_files"])
async def test_only_the_window_is_sent_and_citations_have_true_lines(world, gemini, tool):
    async with world.connect() as agent:
        answer = await agent.answer(tool, task="List every FACT.", paths=["app.log"], since="10:24", until="10:26")

    assert places(answer) == [("app.log", 1500, True)]
    assert "FACT-early" not in sent(gemini) and sent(gemini).count(" INFO ") == 121
    assert "Only the lines from 10:24:00 to 10:26:00" in answer["meta"]["warnings"][0]


@pytest.mark.slow
def test_the_command_takes_a_window_of_a_pipe(world, gemini):
    done = world.run("ask", "List every FACT.", "-", "--since", "10m", stdin=service_log(planted=PLANTED))
    assert done.returncode == 0 and "stdin:1500" in done.stdout + done.stderr and "FACT-early" not in sent(gemini)


async def test_prose_with_the_name_of_a_log_is_not_folded(world):
    for name in ("docs/messages.txt", "docs/log-out.txt", "CHANGE_LOG"):
        world.write(name, "Messages\n========\n\nShow the user an error after a form.\n")
    world.write("var/messages", service_log())
    async with world.connect() as agent:
        prose = await agent.call("lookup", kind="digest", paths=["docs", "CHANGE_LOG"])
        log = await agent.call("lookup", kind="digest", paths=["var"])
    assert "template" not in prose["result"] and "template" in log["result"]
