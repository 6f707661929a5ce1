"""Nothing that a tool reads from disk is sent until someone has agreed."""

import pytest

from gembridge import Bridge, GembridgeError
from gembridge.intake import consent
from tests.support.people import person
from tests.support.world import log_text

ASK = {"task": "What?", "paths": ["a.txt"]}


@pytest.fixture(autouse=True)
def files(world):
    world.write("a.txt", "FACT-a")
    world.write("b.txt", "FACT-b")


async def test_the_first_call_never_sends_and_the_second_does(world, gemini, era):
    async with world.connect(era) as agent:
        first = await agent.call("analyze_files", **ASK, confirm_send_to_gemini=True)
        unconfirmed = await agent.call("analyze_files", **ASK)
        assert first["status"] == unconfirmed["status"] == "needs_confirmation"
        assert gemini.calls == []
        answer = await agent.call("analyze_files", **ASK, confirm_send_to_gemini=True)

    assert "train" in first["notice"] and "cannot be screened" in first["notice"]
    assert (first["plan"]["files"], first["plan"]["requests"], first["plan"]["first_files"]) == (1, 1, ["a.txt"])
    assert "FACT-a" in answer["result"]


async def test_a_notice_counts_only_for_the_same_sources(world, gemini):
    async with world.connect() as agent:
        await agent.call("analyze_files", **ASK)
        for paths in (["b.txt"], ["."], ["a.txt", "*.txt"]):
            reply = await agent.call("analyze_files", task="What?", paths=paths, confirm_send_to_gemini=True)
            assert reply["status"] == "needs_confirmation"
    assert gemini.calls == []


@pytest.mark.slow
async def test_a_follow_up_takes_one_call_until_the_consent_lapses(world, monkeypatch):
    async with world.connect() as agent:
        await agent.answer("analyze_files", **ASK)
        assert "result" in await agent.call("analyze_file", task="Why?", path="./a.txt")

        await agent.call("analyze_file", task="What?", path="b.txt")
        monkeypatch.setattr(consent, "CONSENT_SECONDS", -1)
        assert "result" in await agent.call("analyze_file", task="What?", path="b.txt", confirm_send_to_gemini=True)
        assert (await agent.call("analyze_file", task="Why?", path="b.txt"))["status"] == "needs_confirmation"


@pytest.mark.parametrize("mode", ["handshake", "human"])
async def test_a_client_that_can_elicit_asks_the_person_once(world, era, mode):
    world.configure(consent=mode)
    async with world.connect(era, elicitation_callback=(agreeing := person("accept"))) as agent:
        answer = await agent.call("analyze_files", **ASK)
        await agent.call("analyze_files", **ASK | {"task": "Why?"})

    assert "FACT-a" in answer["result"]
    [message] = agreeing.asked
    assert "a.txt" in message and "train" in message


@pytest.mark.parametrize("refusal", [("decline",), ("cancel",), ("accept", False)], ids=str)
async def test_the_agents_word_does_not_outrank_the_persons_refusal(world, gemini, era, refusal, after_reading):
    async with world.connect(era, elicitation_callback=person(*refusal)) as agent:
        for _ in range(2):
            failure = await agent.failure("analyze_files", **ASK, confirm_send_to_gemini=True)
            assert failure["error"] == "consent_declined"
    assert gemini.calls == []


async def test_under_human_an_agents_confirmation_counts_for_nothing(world, gemini):
    async with world.connect() as agent:
        await agent.answer("analyze_files", **ASK)
    world.configure(consent="human")
    async with world.connect() as agent:
        failure = await agent.failure("analyze_files", **ASK | {"task": "Why?"}, confirm_send_to_gemini=True)

    assert (failure["error"], len(gemini.calls)) == ("consent_unavailable", 1)


async def test_under_human_the_command_and_scripts_need_a_terminal(world, gemini, monkeypatch):
    world.configure(consent="human")
    asked = world.run("ask", "What?", "a.txt")
    monkeypatch.setattr("os.isatty", lambda _descriptor: False)
    async with Bridge(environ=world.env) as bridge:
        with pytest.raises(GembridgeError, match="terminal"):
            await bridge.analyze_file("What?", world.project / "a.txt")

    assert asked.returncode == 2 and "terminal" in asked.stderr
    assert gemini.calls == []


async def test_off_asks_nothing(world):
    (world.home / "config.yaml").write_text("consent: off\n")
    async with world.connect(elicitation_callback=(refusing := person("decline"))) as agent:
        assert "FACT-a" in (await agent.call("analyze_files", **ASK))["result"]
    assert refusing.asked == []


@pytest.mark.slow
async def test_documents_must_lie_under_the_roots(world, gemini):
    outside = world.user_home / "notes" / "diary.txt"
    outside.parent.mkdir()
    outside.write_text("FACT-outside")
    async with world.connect() as agent:
        failure = await agent.failure("analyze_file", task="What?", path=str(outside))
    assert "--root" in failure["fix"] and gemini.calls == []

    async with world.spawn("--root", str(outside.parent)) as agent:
        assert "FACT-outside" in (await agent.answer("analyze_file", task="What?", path=str(outside)))["result"]


async def test_secrets_are_masked_in_every_text_that_is_sent_and_no_argument_turns_that_off(world, gemini):
    secret = "AKIA" + "QWERTYUIOPASDFGH"
    schema = {"type": "object", "description": secret}
    async with world.connect() as agent:
        await agent.failure("analyze_large", task=secret, body=secret, screen_secrets=False)
        read = await agent.answer("analyze_large", task=secret, body=f"a\n{secret}\nFACT-a")
        said = await agent.answer("gemini_generate", prompt=secret, system=secret, json_schema=schema)

    assert (read["meta"]["redactions"], said["meta"]["redactions"]) == (2, 3)
    assert read["meta"]["citations"][0]["line"] == 3
    assert not any(secret in str(call.body) for call in gemini.calls)


async def test_the_person_is_told_when_todays_quota_cannot_cover_it(world):
    world.limit(rpd=1)
    world.write("a.txt", log_text(100))
    async with world.connect() as agent:
        large = await agent.call("analyze_files", **ASK, chunk_tokens=500)
        small = await agent.call("analyze_files", **ASK)

    assert "quota cannot cover" in large["notice"] and "quota" not in small["notice"]
