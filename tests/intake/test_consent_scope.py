"""How far a yes and a no reach, and what a client that cannot ask is told."""

import shlex

import mcp_types as types
import pytest

from gembridge.app import ask
from gembridge.intake import consent
from gembridge.server import elicit
from tests.sources.samples import picture
from tests.support.people import person
from tests.support.world import log_text

CONFIRM = {"confirm_send_to_gemini": True}


@pytest.fixture(autouse=True)
def files(world):
    world.write("src/a.txt", "FACT-a is in a file of a dozen words or so, in the folder src")
    world.write("src/deep/b.txt", "FACT-b")
    world.write("notes.txt", "FACT-notes")


def about(*paths):
    return {"task": "What?", "paths": list(paths)}


async def status(agent, *paths, **more):
    body, _ = await agent.raw("analyze_files", **about(*paths), **more)
    return body.get("status") or body.get("error") or "sent"


@pytest.fixture
def instantly(monkeypatch):
    """However busy this machine is, every reply comes before a person could have read the question."""
    monkeypatch.setattr(elicit, "MIN_READING_SECONDS", 600)


async def test_a_client_that_cancels_by_itself_gets_the_handshake(world, gemini, era, instantly):
    async with world.connect(era, elicitation_callback=person("cancel")) as agent:
        assert await status(agent, "src", **CONFIRM) == "needs_confirmation"
        assert gemini.calls == []
        assert await status(agent, "src", **CONFIRM) == "sent"


@pytest.mark.slow
async def test_under_human_such_a_client_is_refused_with_a_command_that_works(world, gemini, era, instantly):
    world.configure(consent="human")
    world.write("it's here/c.txt", "FACT-c")
    async with world.connect(era, elicitation_callback=person("cancel")) as agent:
        failure = await agent.failure("analyze_files", **about("it's here/c.txt", "src", "src/deep/*.txt"), **CONFIRM)
        assert (failure["error"], gemini.calls) == ("consent_unavailable", [])

        command = shlex.split(failure["fix"].split("`")[1])
        assert command == ["gembridge", "allow", str(world.project / "it's here"), str(world.project / "src")]
        assert world.run_at_terminal(*command[1:]).returncode == 0
        assert await status(agent, "it's here/c.txt", "src") == "sent"


async def test_our_own_planning_is_not_timed_as_the_persons_thinking(world, era, monkeypatch):
    class Clock:
        now = 1000.0
        time = monotonic = staticmethod(lambda: Clock.now)

    async def slowly(*arguments, **options):
        Clock.now += 60
        return await read(*arguments, **options)

    read = ask.read
    monkeypatch.setattr(ask, "read", slowly)
    monkeypatch.setattr(elicit, "time", Clock)
    async with world.connect(era, elicitation_callback=person("cancel")) as agent:
        assert await status(agent, "src") == "needs_confirmation"
    assert Clock.now > 1000


@pytest.mark.slow
async def test_a_later_cancel_refuses_only_that_call(world, gemini, era, after_reading):
    async with world.connect(era, elicitation_callback=person("cancel")) as agent:
        assert await status(agent, "src", **CONFIRM) == "consent_declined"
    assert gemini.calls == []
    async with world.connect() as agent:
        assert "FACT-a" in (await agent.answer("analyze_files", **about("src")))["result"]


@pytest.mark.slow
@pytest.mark.parametrize("no", [("decline",), pytest.param(("accept", False), marks=pytest.mark.slow)], ids=str)
@pytest.mark.parametrize("declined", ["src", "src/a.txt", "src/*.txt"])
async def test_a_no_holds_under_any_name_until_the_person_says_yes(world, gemini, era, no, declined):
    async with world.connect() as agent:
        assert await status(agent, ".") == "needs_confirmation"
    async with world.connect(era, elicitation_callback=person(*no)) as agent:
        assert await status(agent, declined) == "consent_declined"

    (world.project / "link.txt").symlink_to("src/a.txt")
    async with world.connect() as agent:
        for path in (declined, ".", "src/a.txt", "**/a.*", "link.txt") * 2:
            assert await status(agent, path, **CONFIRM) == "consent_declined"
        assert gemini.calls == []
        assert "FACT-notes" in (await agent.answer("analyze_files", **about("notes.txt")))["result"]

    async with world.connect(era, elicitation_callback=(agreeing := person("accept"))) as agent:
        assert await status(agent, "src/a.txt") == "sent"
    assert agreeing.asked[0].startswith(f"You said no to {world.project / 'src/a.txt'}")
    async with world.connect() as agent:
        assert await status(agent, "src/a.txt") == "sent"
        still = "consent_declined" if declined == "src" else "needs_confirmation"
        assert await status(agent, "src/deep/b.txt") == still


@pytest.mark.slow
async def test_a_no_reaches_other_processes_and_lapses(world, monkeypatch):
    async with world.connect(elicitation_callback=person("decline")) as agent:
        await status(agent, "src")
        monkeypatch.setattr(consent, "CONSENT_SECONDS", -1)
        await status(agent, "notes.txt")
    async with world.spawn() as agent:
        assert await status(agent, "src", **CONFIRM) == "consent_declined"
        assert await status(agent, "notes.txt") == "needs_confirmation"


async def test_a_no_to_an_image_holds_for_the_other_tools(world, gemini):
    world.write("shot.png", picture())
    async with world.connect(elicitation_callback=person("decline")) as agent:
        await agent.failure("analyze_image_with_gemini", image_source="shot.png")
    async with world.connect() as agent:
        assert await status(agent, "*.png", **CONFIRM) == "consent_declined"


@pytest.mark.slow
async def test_consent_to_a_folder_covers_the_parts_that_walking_it_would_send(world):
    world.write(".git/HEAD", "ref: refs/heads/main\n")
    world.write(".gitignore", "*.sql\nbuild/\n")
    for name in ("src/dump.sql", "src/build/out.txt", "src/poetry.lock"):
        world.write(name, "FACT-kept_back")
    world.write("src/shot.png", picture())
    async with world.connect() as agent:
        await agent.answer("analyze_files", **about("."))
        world.write("src/new.txt", "FACT-new")
        for part in ("src", "src/a.txt", "src/deep", "src/**/b.txt", "src/new.txt"):
            assert await status(agent, part) == "sent", part
        for other in ("src/dump.sql", "src/*.sql", "src/build", "src/poetry.lock", "src/shot.png", "src/*.png"):
            assert await status(agent, other) == "needs_confirmation", other
            assert await status(agent, ".", other) == "needs_confirmation", other
        assert (await agent.call("analyze_image_with_gemini", image_source="src/shot.png"))["status"]


@pytest.mark.parametrize("later", ["src", "src/customers.csv", "src/*.csv"])
async def test_new_files_that_double_what_was_agreed_to_are_asked_about(world, gemini, later):
    async with world.connect() as agent:
        await agent.answer("analyze_files", **about("src"))
        world.write("src/customers.csv", "name,city\n" + "FACT-customer,Lyon\n" * 20)
        assert await status(agent, later, **CONFIRM) == "needs_confirmation"
        assert len(gemini.calls) == 1
        assert await status(agent, later, **CONFIRM) == "sent"


@pytest.mark.slow
async def test_in_a_large_folder_twenty_thousand_new_tokens_are_enough_and_edits_ask_nothing(world):
    world.limit()
    world.write("src/app.log", log_text(2000))
    async with world.connect() as agent:
        await agent.answer("analyze_files", **about("src"))
        world.write("src/app.log", log_text(5000))
        world.write("src/small.log", log_text(300))
        assert await status(agent, "src") == "sent"
        world.write("src/large.log", log_text(600))
        assert await status(agent, "src") == "needs_confirmation"


async def test_a_file_that_lands_between_the_notice_and_the_confirmation_is_not_sent(world, gemini):
    async with world.connect() as agent:
        await status(agent, "src")
        world.write("src/customers.csv", log_text(100))
        assert await status(agent, "src", **CONFIRM) == "needs_confirmation"
    assert gemini.calls == []


async def test_a_log_that_grows_while_the_person_reads_is_asked_about_once(world, era):
    asked = []

    async def agree(_context, params):
        asked.append(params.message)
        world.write("src/a.txt", log_text(100 * len(asked)))
        return types.ElicitResult(action="accept", content={"ok": True})

    async with world.connect(era, elicitation_callback=agree) as agent:
        assert (await status(agent, "src"), len(asked)) == ("sent", 1)


async def test_whatever_lies_outside_the_roots_is_always_named(world):
    names = [str(world.write(f"many/{n}.txt", "text")) for n in range(12)]
    photo = world.user_home / "passport.png"
    photo.write_bytes(picture())
    async with world.connect() as agent:
        notice = (await agent.call("analyze_files", **about(*names, str(photo), "https://example.org/x")))["notice"]
    assert str(photo) in notice and "https://example.org/x" in notice and "and 4 more" in notice
