"""A run says when its text may be wrong, and `encoding` settles it, however the text came in."""

import gzip
import json
import subprocess

import pytest

from gembridge import Bridge
from tests.support import web
from tests.support.daemons import TOKEN, sent, serve, upload
from tests.support.world import COMMAND, World

pytestmark = pytest.mark.anyio
RUSSIAN = "Привет, это отчёт за май. Выручка выросла. FACT-here\n"
LEGACY = RUSSIAN.encode("cp1251")
DAMAGED = b"served a request\n" * 4000 + b"FACT-stray \xff byte\n"
HINT = "(set `encoding` or --encoding)"


@pytest.fixture(autouse=True)
def roomy(world):
    world.limit()


def flaws(answer):
    return {flaw["kind"]: flaw["text"] for flaw in answer["meta"]["flaws"]}


async def test_each_doubt_is_a_flaw_that_names_its_files(world):
    for name in "abcde":
        world.write(f"{name}.txt", LEGACY)
    world.write("app.log", DAMAGED)
    world.write("fine.txt", RUSSIAN)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task="?", paths=["."])

    assert flaws(answer) == {
        "guessed_encoding": f"encoding guessed for a.txt, b.txt, c.txt and 2 more {HINT}",
        "undecodable_bytes": f"undecodable bytes in app.log {HINT}",
    }
    assert "clean run" not in answer["report"]
    assert "e.txt: its encoding was guessed to be cp1251." in answer["meta"]["warnings"]
    assert "app.log: it is not valid utf-8 in one place, on line 4001." in answer["meta"]["warnings"]


async def test_a_folder_of_ascii_and_utf8_is_a_clean_run(world):
    code = "import os\n" * 50
    texts = [code, f"{code}\f\n", f"{code}\x1b[1mok\n", f"{code}\x1a", f"{code}\ufffd\n", "é", "\ufeffa", RUSSIAN]
    for number, text in enumerate(texts):
        world.write(f"{number}.py", text)
    world.write("table.bin", bytes(range(256)) * 9)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task="?", paths=["."])

    assert answer["report"].endswith("clean run") and answer["meta"]["warnings"] == []
    assert answer["meta"]["skipped"] == [{"path": "table.bin", "reason": "binary file"}]


@pytest.mark.parametrize("path", ["in/a.txt", "in", "in/*.txt", "a.gz", "page.html", "url"])
@pytest.mark.slow
async def test_encoding_settles_a_guess(world, gemini, path):
    world.env["GEMINI_VISION_BLOCK_LOCAL_URLS"] = "false"
    world.write("in/a.txt", LEGACY)
    world.write("a.gz", gzip.compress(LEGACY))
    world.write("page.html", b"<html><p>" + LEGACY)
    with web.serving() as site:
        site.pages["/a.txt"] = LEGACY
        call = {"task": "?", "path": site.url("/a.txt") if path == "url" else path}
        async with world.connect() as agent:
            guessed = await agent.answer("analyze_file", **call)
            confirmed = await agent.answer("analyze_file", **call, encoding=" Windows-1251")
            assert len(gemini.generations) == 1 and RUSSIAN in sent(gemini)
            await agent.answer("analyze_file", **call, encoding="koi8-r")

    assert list(flaws(guessed)) == ["guessed_encoding"] and confirmed["report"].endswith("clean run")
    assert LEGACY.decode("koi8-r") in gemini.generations[1].text


@pytest.mark.parametrize("name", ["klingon", "base64", "rot13", "zlib", "idna", "unicode_escape", "punycode", "a\0"])
async def test_what_is_no_text_encoding_is_refused_before_any_path_is_looked_at(world, name):
    async with world.connect() as agent:
        failure = await agent.failure("analyze_files", task="?", paths=["missing.txt"], encoding=name)
    assert failure["error"] == "invalid_argument" and "cp1252" in failure["message"] and "`encoding`" in failure["fix"]


@pytest.mark.slow
async def test_encoding_confirms_how_an_upload_was_read_or_is_refused(world, gemini):
    async with world.connect() as agent:
        ids = [await upload(agent, "a.txt", LEGACY), await upload(agent, "b.txt", RUSSIAN.encode())]
        refused = await agent.failure("analyze_files", task="?", upload_ids=ids, encoding="koi8-r")
        assert gemini.generations == []
        guessed = await agent.answer("analyze_files", task="?", upload_ids=ids)
        confirmed = await agent.answer("analyze_files", task="?", upload_ids=ids, encoding="cp1251")

    assert refused["error"] == "already_decoded" and "iconv -f koi8-r" in refused["fix"]
    assert flaws(guessed) == {"guessed_encoding": f"encoding guessed for a.txt {HINT}"}
    assert confirmed["report"].endswith("clean run")


async def test_a_script_can_give_the_encoding(world, gemini):
    async with Bridge(environ=world.env) as bridge:
        answer = await bridge.analyze_file("?", world.write("a.txt", RUSSIAN.encode("cp855")), encoding="cp855")
    assert answer.meta.flaws == [] and RUSSIAN in sent(gemini)


@pytest.mark.slow
def test_the_command_exits_3_until_a_pipe_has_its_encoding(world):
    def ask(*flags):
        words = [*COMMAND, "ask", "What?", "-", "--json", *flags]
        return subprocess.run(words, input=LEGACY, env=world.env, cwd=world.project, capture_output=True)

    guessed = ask()
    assert (guessed.returncode, list(flaws(json.loads(guessed.stdout)))) == (3, ["guessed_encoding"])
    assert [ask("--encoding", name).returncode for name in ("cp1251", "utf-8", "hex")] == [0, 3, 2]


@pytest.mark.slow
async def test_doubts_and_encoding_pass_through_a_gateway(world, gemini, tmp_path):
    (tmp_path / "server").mkdir()
    server = World(tmp_path / "server", gemini)
    server.limit()
    world.write("a.txt", LEGACY)
    world.write("app.log", DAMAGED)
    world.env["GEMINI_MCP_TOKEN"] = TOKEN
    async with serve(server) as served:
        world.configure(server_url=f"{served.url}/mcp")
        async with world.connect() as agent:
            call = {"task": "?", "paths": ["."], "upload_ids": [await upload(agent, "up.txt", LEGACY)]}
            doubted = await agent.answer("analyze_files", **call)
            settled = await agent.answer("analyze_files", **call, encoding="cp1251")

    assert flaws(doubted) == {
        "guessed_encoding": f"encoding guessed for a.txt, up.txt {HINT}",
        "undecodable_bytes": f"undecodable bytes in app.log {HINT}",
    }
    assert settled["report"].startswith("backend=router") and settled["report"].endswith("clean run")
