"""The manual says what the code does."""

import re
import runpy
import subprocess
import sys

import pytest

from gembridge.cli.help import VARIABLES
from gembridge.settings import load_settings
from tests.support.programs import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.slow
def test_the_reference_matches_the_code():
    wanted = runpy.run_path(str(ROOT / "scripts/reference.py"))["page"]()
    assert (ROOT / "docs/reference.md").read_text(encoding="utf-8") == wanted, "Run scripts/reference.py."


@pytest.mark.slow
async def test_help_covers_every_tool_and_loads_nothing_heavy(world):
    command = [sys.executable, "-X", "importtime", "-m", "gembridge", "--help"]
    shown = subprocess.run(command, env=world.env, capture_output=True, encoding="utf-8")
    async with world.connect() as agent:
        tools = [tool.name for tool in (await agent.client.list_tools()).tools]
    assert [word for word in (*tools, *VARIABLES, "mcpServers", "GEMINI.md") if word not in shown.stdout] == []
    loaded = set(re.findall(r"\| +([\w.]+)$", shown.stderr, re.MULTILINE))
    assert "typer" in loaded
    assert loaded.isdisjoint({"mcp", "google.genai", "sqlalchemy"})


def test_help_and_the_example_env_name_every_variable_that_is_read(tmp_path):
    code = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src/gembridge/settings").glob("*.py"))
    read = set(re.findall(r'"((?:GEMINI|GEMBRIDGE|GOOGLE|GAMECODE)_[A-Z_]+)"', code))
    example = (ROOT / ".env.example").read_text()
    assert len(read) > 10
    assert [name for name in read if name not in str(VARIABLES)] == []
    assert [name for name in VARIABLES if name not in example] == []
    (tmp_path / ".env").write_text(example)
    assert load_settings({"GEMBRIDGE_HOME": str(tmp_path)}).keys == ()


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_nothing_is_installed_by_name(page):
    text = page.read_text(encoding="utf-8")
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / (file or page.name)
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{file}#{anchor}"
    assert not re.search(r"((pipx?|tool|npm) install|uvx|npx|dlx)( -\S+)* gembridge\b", text)
