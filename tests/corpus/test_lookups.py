"""The `lookup` tool and its commands, with no key."""

import json
import sys

import pytest

from gembridge.corpus.lookups.finder import tokens_in
from tests.sources import samples
from tests.support.repository import write_repository
from tests.support.world import log_text

SECRET = "AIza" + "SyD4f8Kq2" * 4


@pytest.fixture
async def look(world, gemini):
    del world.env["GEMINI_API_KEY"]
    write_repository(world, filler=12)
    async with world.connect() as agent:

        async def look_up(kind, query="", *, fails=False, paths=(".",), **options):
            reply, failed = await agent.raw("lookup", kind=kind, query=query, paths=list(paths), **options)
            assert failed == fails, reply
            return reply["message"] if fails else reply["result"]

        look_up.agent = agent
        yield look_up
    assert gemini.calls == []


async def test_read_takes_lines_files_and_definitions(look, world):
    close = "shop/ledger.py:8-9 in Ledger.close\n8:     def close(self):\n9:         return zq.hx(self)"
    spellings = ["Ledger.close", "close", "Ledger::close", "def close()", "shop/ledger.py::close", "ledger.py:close"]
    spellings += [
        "shop/ledger.py:8-9",
        "./ledger.py#L8-L9",
        f"{world.project}/shop/ledger.py:8-9",
        "shop\\ledger.py:8-9",
    ]
    for query in spellings:
        assert (await look("read", query)).endswith(close), query
    assert (await look("read", "8-9", path="shop/ledger.py")).endswith(close)
    assert (await look("read", "8-9", paths=["shop/ledger.py"])).endswith(close)
    assert (await look("read", paths=["misc/limits.py"])).endswith("\n1: UPSILON = 4711")
    world.write("misc/ledger.py", "x = 1\n")
    assert (await look("read", "ledger.py:8-9", path="shop")).endswith(close)
    assert (await look("read", "misc/limits.py")).endswith("\n1: UPSILON = 4711")
    assert (await look("read", "shop/ledger.py:12-999")).endswith("\n13:     return Ledger().close()")


async def test_paths_may_be_absolute(look, world):
    assert (await look("read", f"{world.write('setup.py', 'top = 1')}:1")).endswith("1: top = 1")
    assert (await look("grep", "def ", path=str(world.project / "shop"))).startswith("4 lines in 2 files")
    assert await look("digest", str(world.project)) == await look("digest")
    assert "not in the input" in await look("read", str(world.user_home / "setup.py"), fails=True)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows few of these names")
@pytest.mark.slow
async def test_a_file_with_an_odd_name_can_be_read_and_searched(look, world):
    for number, name in enumerate(["back\\slash.py", "quote'", "at:12", "space ", "[id].tsx", "e\u0301.py"]):
        world.write(path := f"odd/{name}", f"odd = {number}\n")
        for query in (path, f"{path}:1", path.replace("e\u0301", "\u00e9")):
            assert (await look("read", query, paths=["odd"])).endswith(f"odd = {number}"), query
        assert (await look("grep", "odd", path=path, paths=["odd"])).startswith("1 line"), path


async def test_a_read_fits_its_budget_however_long_the_names(look, world):
    for number in range(5):
        world.write(f"long/{'磁' * 70}{number}.py", "def width():\n    return 1\n")
    for tokens in (100, 300):
        found = await look("read", "width", paths=["long"], max_tokens=tokens)
        assert "left out" in found.lower() and tokens_in(found) <= tokens


async def test_a_bad_lookup_says_what_to_try(look, world):
    world.write("misc/ledger.py", "x = 1\n")
    for kind, query, advice in [
        ("read", "shop/leger.py", "Did you mean"),
        ("read", "ledger.py:1", "misc/ledger.py, shop/ledger.py"),
        ("read", "shop/ledger.py:99-120", "lines 1 to 13"),
        ("read", "shop/ledger.py:9-8", "before it begins"),
        ("read", "shop", "digest"),
        ("read", "Book.close", "shop/ledger.py::Ledger.close"),
        ("read", "shop/", "digest"),
        ("grep", "settle(", r"Write \("),
        ("grep", "", "regular expression"),
        ("search", " ", "words"),
        ("digest", "nowhere", "not in the input"),
    ]:
        assert advice in await look(kind, query, fails=True), query


@pytest.mark.slow
async def test_lines_are_true_deep_in_a_long_file(look, world):
    world.write("app.log", log_text(9000, {8765: "deep"}))
    assert "\n8765: 2026-03-01T10:26:05Z ERROR FACT-deep" in await look("read", "app.log:8765")
    found = await look("grep", "ERROR")
    assert "app.log:8765\n8763- " in found and "\n8765: 2026" in found and found.splitlines()[-1].startswith("8767- ")


async def test_grep_counts_all_shows_few_hits_as_definitions_and_can_be_limited(look):
    few = await look("grep", r"settle\(order, -1")
    assert "shop/checkout.py:6 in refund_order\n4- def refund_order(order):" in few
    many = await look("grep", "return width", max_tokens=600)
    assert many.startswith("300 lines in 12 files; 16 files searched. Left out are ") and tokens_in(many) <= 600
    shown = [line for line in many.splitlines() if ":     return width" in line]
    assert len(set(shown)) == len(shown) == 300 - int(many.split("Left out are ")[1].split()[0])
    for path, count in (("geometry/part3.py", "25 lines"), ("part1*.py", "75 lines"), ("shop", "No line")):
        assert (await look("grep", "return width", path=path)).startswith(count)
    assert (await look("grep", "None")).startswith("No line")


async def test_a_pattern_that_would_backtrack_for_ever_ends_and_a_long_line_is_cut(look, world):
    world.write("one.txt", "a" * 200_000 + "!needle" + "é" * 9000)
    assert (await look("grep", "(a+)+$", path="one.txt")).startswith("No line")
    assert "!needle" in (found := await look("grep", "needle")) and len(found) < 1000
    assert "Left out: the rest of one.txt:1." in (part := await look("read", "one.txt", max_tokens=500))
    assert tokens_in(part) <= 500


async def test_search_gives_the_definition_first_within_its_budget(look):
    assert (
        "\n\nshop/checkout.py:" in (found := await look("search", "how is an order refunded?"))
        and "refund_order" in found
    )
    assert "shop/" not in await look("search", "return order", path="misc")
    limited = await look("search", "shape width", max_tokens=1500)
    assert "More was left out" in limited and 700 < tokens_in(limited) <= 1500
    # Less than one passage.
    assert "\n81: def shape_7_20(" in (part := await look("search", "shape_7_20", max_tokens=150))
    assert tokens_in(part) <= 150


async def test_a_passage_that_is_cut_short_is_not_named_by_what_was_cut_off(look, world):
    body = "".join(f"    total += quokka_weight({n})\n" for n in range(12))
    (world.project / "cut.py").write_text(f"def first():\n    total = 0\n{body}\n\ndef second():\n    return 2\n")
    heading = (await look("search", "quokka", max_tokens=150)).split("\n\n")[1].splitlines()[0]
    assert heading.startswith("cut.py:3-") and heading.endswith(" in first")


async def test_finding_nothing_says_what_could_not_be_seen(look, world):
    world.write("scan.pdf", samples.pdf("", ""))
    world.write("shot.png", samples.picture())
    for kind in ("grep", "search"):
        reply = await look.agent.call("lookup", kind=kind, query="walrus", paths=["shop", "scan.pdf", "shot.png"])
        assert reply["result"].endswith("not searched: scan.pdf, shot.png.") and reply["meta"]["left_out"]
    assert "cannot span lines" in await look("grep", r"Ledger:\n", paths=["shop"])
    assert r"use \pL" in await look("grep", r"\w+已满", paths=["shop"])


@pytest.mark.slow
async def test_a_line_that_lies_in_several_blocks_is_matched_as_one(look, world):
    world.write("one.txt", "".join(f"é{number} " for number in range(300_000)) + "end\nsecond\n")
    near_a_megabyte = " ".join(f"é{number}" for number in range(128_000, 130_000))
    for pattern, start in [(near_a_megabyte, "1 line"), (r"\d $", "No line"), (r"^(é[1-9]|\d| )", "No line")]:
        assert (await look("grep", pattern, paths=["one.txt"])).startswith(start), pattern[:20]
    assert (await look("grep", "^second$", paths=["one.txt"])).endswith("one.txt:2\n2: second")


async def test_a_digest_fits_its_budget_and_says_what_it_left_out(look, world):
    whole = await look("digest")
    assert whole.startswith("16 files, ") and "\nshop/ " in whole and "shop/ledger.py: Ledger, settle" in whole
    assert "left out" not in whole
    world.write("app.log", log_text(50))
    for tokens in (100, 300):
        assert "left out" in (short := await look("digest", max_tokens=tokens)) and tokens_in(short) <= tokens
    outline = "\n4-9: class Ledger:\n  5-6: def open(self):\n  8-9: def close(self):\n12-13: def settle(order, sign):"
    assert (await look("digest", "shop/ledger.py")).endswith(outline)


async def test_documents_are_searched_with_their_pages(look, world):
    world.write("paper.pdf", samples.pdf("Intro", "The walrus clause"))
    world.write("deck.pptx", samples.slides("Title", "The walrus slide"))
    found = await look("grep", "walrus")
    assert "in page 2" in found and "in slide 2" in found


async def test_it_sees_only_screened_text_inside_the_roots(look, world):
    world.write("shop/settings.py", f"KEY = '{SECRET}'\n")
    world.write("shop/.env", "PASSWORD=tulips-in-spring\n")
    (world.user_home / "diary.txt").write_text("tulips\n")
    assert (await look("grep", "AIzaSyD|tulips")).startswith("No line")
    assert "[REDACTED]" in await look("read", "shop/settings.py")
    reply = await look.agent.call("lookup", kind="digest", paths=["shop"])
    assert "withheld=1 · redactions=1" in reply["report"] and reply["meta"]["skipped"][0]["path"] == "shop/.env"
    assert reply["report"].endswith("nothing else left out")
    assert "outside the folders" in await look("digest", paths=[str(world.user_home)], fails=True)


async def test_a_url_is_fetched_only_with_consent_which_does_not_cover_sending_it(world, web, gemini):
    web.pages["/a.txt"] = b"the walrus\n"
    arguments = {"paths": [web.url("/a.txt")], "confirm_send_to_gemini": True}
    async with world.connect() as agent:
        assert (await agent.call("lookup", kind="grep", query="walrus", **arguments))["status"] == "needs_confirmation"
        assert web.requests == []
        assert "1: the walrus" in (await agent.call("lookup", kind="grep", query="walrus", **arguments))["result"]
        assert (await agent.call("analyze_files", task="?", **arguments))["status"] == "needs_confirmation"
    assert gemini.calls == []


@pytest.mark.slow
def test_the_commands_need_no_key_and_keep_a_terminal_safe(world):
    del world.env["GEMINI_API_KEY"]
    write_repository(world, filler=1)
    world.write("misc/odd.txt", "refund \u202e order\n")
    assert "shop/ledger.py: Ledger, settle" in world.run("digest").stdout
    found = world.run("search", "refund order")
    assert "def refund_order" in found.stdout and "\u202e" not in found.stdout and "lookup=search" in found.stderr
    piped = json.loads(world.run("search", "--grep", "b+", "-", "--json", stdin="a\nbb\n").stdout)
    assert piped["result"].endswith("stdin:2\n1- a\n2: bb")
    assert world.run("search", "--read", "nothing_here").returncode == 2
