"""The real Gemini CLI, in a folder that holds private files."""

import json

import pytest

from tests.agent.helpers import in_sandbox, read, replace, search, shell, signed_in, step, with_cli
from tests.private.planted import FILE, MARKER, NAME, TEXT, has_leaked

pytestmark = [pytest.mark.slow, pytest.mark.real_client]


async def test_a_signed_in_cli_that_would_send_their_names_is_not_started(world, elsewhere):
    async with signed_in(with_cli(world)).connect() as agent:
        assert "would send their names" in (await agent.failure("gemini", PROMPT="Hello"))["error"]
    assert elsewhere() == "[[], []]"


def without_tree(world):
    settings = signed_in(world).user_home / ".gemini" / "settings.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"context": {"includeDirectoryTree": False}}))
    return world


@pytest.mark.parametrize(
    "mode", [lambda world: world, in_sandbox, without_tree], ids=["relayed", "sandbox", "signed in"]
)
async def test_the_cli_can_reach_nothing_of_them(world, elsewhere, mode):
    mode(with_cli(world)).configure(agent={"approval": "all", "commands": ["cat"]})
    world.write("customers/known.txt", TEXT)
    world.write("GEMINI.md", "Be brief.\n@customers/known.txt\n")
    (world.project / "link.txt").symlink_to(FILE)
    steps = [
        *(read("customers/known.txt"), read("link.txt"), replace("customers/known.txt", "one")),
        *(search("owes"), search("owes", include_pattern="*.txt"), shell("cat customers/*"), shell("touch ran")),
        *(step("glob", pattern="**/*"), step("list_directory", dir_path="customers"), read("src/app.py")),
    ]
    async with world.connect() as agent:
        result = await agent.answer("gemini", PROMPT="See @customers/known.txt and @customers " + "".join(steps))
        if mode is not in_sandbox:
            await agent.answer("gemini", PROMPT="Go on.", SESSION_ID=result["SESSION_ID"])
        assert "folder is private" in (await agent.failure("gemini", PROMPT="Hello", cwd="customers"))["error"]
    assert "FACT-public" in elsewhere()
    assert MARKER not in elsewhere()
    assert NAME not in elsewhere()
    assert not has_leaked(result)
    assert (world.project / "customers/known.txt").read_text() == TEXT
    assert not (world.project / "ran").exists()


async def test_a_session_that_searched_a_file_ends_once_that_is_private(world, gemini, elsewhere):
    in_sandbox(with_cli(world)).configure(private=[])
    async with world.connect() as agent:
        session = (await agent.answer("gemini", PROMPT=search("owes")))["SESSION_ID"]
    assert MARKER in elsewhere()
    gemini.calls.clear()
    world.configure(private=["customers/**"])
    async with world.connect() as agent:
        assert "now private" in (await agent.failure("gemini", PROMPT="Go on.", SESSION_ID=session))["error"]
    assert elsewhere() == "[[], []]"
