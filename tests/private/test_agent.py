"""The real Gemini CLI, in a folder that holds private files."""

import pytest

from tests.agent.helpers import in_sandbox, read, replace, search, shell, signed_in, step, with_cli
from tests.private.planted import FILE, MARKER, NAME, TEXT, has_leaked

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("mode", [lambda world: world, in_sandbox, signed_in], ids=["relayed", "sandbox", "signed in"])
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
        assert "folder is private" in (await agent.failure("gemini", PROMPT="Hello", cwd="customers"))["error"]
    assert "FACT-public" in elsewhere()
    assert MARKER not in elsewhere()
    assert NAME not in elsewhere()
    assert not has_leaked(result)
    assert (world.project / "customers/known.txt").read_text() == TEXT
    assert not (world.project / "ran").exists()
