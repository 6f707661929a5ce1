"""How a command's end becomes a result."""

import json

import pytest

from tests.user_tools.entries import python


def ending(code, **entry):
    return python(f"print('FACT-end'); raise SystemExit({code})", **entry)


@pytest.mark.slow
async def test_an_entry_says_which_exit_codes_are_no_failure(call, refusal):
    assert await call(ending(1, success_codes=[0, 1])) == {"output": "FACT-end", "status": "success", "exit_code": 1}
    assert (await refusal(ending(2, success_codes=[0, 1])))["error"] == "command_failed"


async def test_an_entry_may_ask_only_on_failure(call, gemini):
    entry = {"ask": "Why?", "ask_on": "failure", "success_codes": [0, 5]}
    passed = await call(ending(5, **entry))
    assert (passed["output"], passed["exit_code"], gemini.generations) == ("FACT-end", 5, [])
    assert "FACT-end" in (await call(ending(1, **entry)))["result"]


async def test_the_first_page_of_a_long_failure_has_its_head_and_its_tail(connect):
    printing = "print('head', 'é\"\\n' * 40_000, '2 failed', file=to)"
    script = f"import sys\nfor to in sys.stdout, sys.stderr: {printing}\nsys.exit(1)"
    async with connect(python(script)) as agent:
        page, failed = await agent.raw("t")
    assert failed and len(json.dumps(page, ensure_ascii=False)) <= 30_000
    for stream in ("stdout", "stderr"):
        assert page[stream].startswith("head") and page[f"{stream}_tail"].endswith("2 failed\n")


@pytest.mark.parametrize(("command", "is_split"), [("ruff check --select ALL", True), ("/My Programs/ruff", False)])
async def test_a_command_of_several_words_is_told_to_use_static_flags(declare, tools, refusal, command, is_split):
    entry = {"name": "t", "description": "d", "command": command}
    assert ("static_flags" in tools("check", "-t", declare(entry)).stdout) == is_split
    error = await refusal(entry)
    assert (error["error"], "static_flags" in error["fix"]) == ("program_not_found", is_split)
