"""`gembridge.Bridge`, as a script uses it."""

import pytest

import gembridge
from gembridge import Bridge, GembridgeError
from tests.fake_gemini import faults


def test_the_public_names_are_few():
    assert gembridge.__all__ == ["Answer", "Bridge", "GembridgeError"]


async def test_outside_its_block_a_bridge_says_what_to_write(world):
    async with Bridge(environ=world.env) as closed:
        pass
    for bridge in (Bridge(environ=world.env), closed):
        with pytest.raises(GembridgeError) as raised:
            await bridge.analyze_file("Why?", world.write("a.txt", "one"))
        assert "async with Bridge()" in raised.value.fix


async def test_a_script_has_the_analysis_tools(world):
    path, stages = world.write("a.txt", "one\nFACT-a\n"), []

    async def listen(progress):
        stages.append(progress.stage)

    async with Bridge(environ=world.env, on_progress=listen) as bridge:
        answers = [
            await bridge.analyze_files("What?", [world.project], request_id="mine"),
            await bridge.analyze_file("Why?", path),
            await bridge.analyze_large("What?", "FACT-a"),
            await bridge.gemini_generate("FACT-a", thinking_level="low"),
        ]
        assert await bridge.analyze_result("mine") == answers[0]
        assert (await bridge.quota_status())["counters"] == {"ok": 4}
        assert len(await bridge.router_logs(source="script")) == 4

    assert all("FACT-a" in answer.result for answer in answers)
    assert answers[1].meta.citations[0].line == 2
    assert "planning" in stages


async def test_failures_are_raised_with_a_code_and_a_fix(world, gemini):
    gemini.cue(faults.blocked())
    async with Bridge(environ=world.env) as bridge:
        with pytest.raises(GembridgeError) as blocked:
            await bridge.gemini_generate("a")
        with pytest.raises(GembridgeError, match="no argument 'modle'"):
            await bridge.gemini_generate("a", modle="x")
    assert blocked.value.code == "blocked" and blocked.value.fix


@pytest.mark.parametrize("name", ["a.log", "my notes [1].txt"])
async def test_a_path_given_as_text_is_refused_before_a_request_is_spent(world, gemini, name):
    path = world.write(name, "FACT-a")
    async with Bridge(environ=world.env) as bridge:
        with pytest.raises(GembridgeError, match="`body` is a path"):
            await bridge.analyze_large("What?", str(path))
        assert gemini.calls == []
        assert "FACT-b" in (await bridge.analyze_large("What?", f"{path} says FACT-b")).result
