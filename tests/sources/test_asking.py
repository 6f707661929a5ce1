"""From a file, through a real client and the stand-in, to the planted fact and its citation."""

import gzip
import json
import os
import re

import docx
import pytest

from tests.sources import samples
from tests.sources.asking import ask, places, refusal, skips
from tests.sources.samples import SAVED, pdf, picture, saved, sound
from tests.support.world import log_text

pytestmark = pytest.mark.anyio
KEY = "AIza" + "q7Zk2Xv9Lm4Rt8Wb3Nc6Yd1Hf5Jg0PsAe7U"


@pytest.fixture(autouse=True)
def roomy(world):
    world.limit()


def saved_as(name):
    return lambda: (SAVED / name).read_bytes()


FORMATS = {
    "notes.txt": (lambda: "one\n\nFACT-here\n", {"line": 3}),
    "main.py": (lambda: "def f():\n\x0c\n    return 'a\u2028b'\n    # FACT-here\n", {"line": 4}),
    "app.log.gz": (lambda: gzip.compress(log_text(90, {70: "here"}).encode()), {"line": 70}),
    "rows.csv": (lambda: 'id,note\n1,"two\nlines"\n2,FACT-here\n', {"line": 4}),
    "rows.tsv": (lambda: "id\tnote\n1\tFACT-here\n", {"line": 2}),
    "data.json": (lambda: json.dumps({"a": 1, "b": "FACT-here"}, indent=1), {"line": 3}),
    "page.html": (lambda: "<html>\n<style>\np {}\n</style>\n<p>A <b>FACT-here</b> &amp; more</p>", {"line": 5}),
    "memo.rtf": (lambda: r"{\rtf1\ansi one\par {\b FACT-here} caf\'e9\par}", {"line": 2}),
    "memo.docx": (lambda: samples.word("one", "two", "FACT-here"), {"line": 3}),
    "report.odt": (saved_as("report.odt"), {"line": 2}),
    "book.epub": (lambda: samples.epub("<h1>One</h1><p>Start</p>", "<p>FACT-here</p>"), {"line": 3}),
    "deck.pptx": (lambda: samples.slides("one", "FACT-here", "three"), {"slide": 2}),
    "deck.odp": (saved_as("deck.odp"), {"slide": 2}),
    "book.xlsx": (lambda: samples.workbook(One=[["a"]], **{"2026": [["b", "FACT-here"]]}), {"sheet": "2026"}),
    "book.xls": (saved_as("book.xls"), {"sheet": "Costs"}),
    "book.ods": (saved_as("book.ods"), {"sheet": "Costs"}),
    "paper.pdf": (lambda: pdf("one", "two", "It says FACT-here today", "four"), {"page": 3}),
    "word-named-as.pdf": (lambda: samples.word("one", "FACT-here"), {"line": 2}),
}


@pytest.mark.slow
async def test_a_fact_in_each_format_is_found_and_cited_at_its_place(world, gemini):
    async with world.connect() as agent:
        for name, (make, place) in FORMATS.items():
            answer = await ask(agent, str(world.write(f"docs/{name}", make())))
            assert list(places(answer).values()) == [{"path": f"docs/{name}", **place}]
            assert "[1]" in answer["result"] and answer["report"].endswith("clean run"), name
    assert [str(world.project) in call.text for call in gemini.calls] == [False] * len(FORMATS)


@pytest.mark.slow
async def test_a_file_as_people_save_it_reaches_gemini_as_the_clean_one_does(world, gemini):
    clean = "Résumé de la réunion\nLe café ouvre à neuf heures, et l’équipe arrive plus tôt.\nFACT-here coûte 5 €\n"
    windows = clean.replace("\n", "\r\n")
    saves = {
        "clean": clean.encode(),
        "notepad": windows.encode("utf-8-sig"),
        "powershell": windows.encode("utf-16"),
        "old mac": clean.replace("\n", "\r").encode(),
        "excel": windows.encode("cp1252"),
        "rotated": gzip.compress(windows.encode()),
    }
    async with world.connect() as agent:
        for way, data in saves.items():
            world.write("notes.txt", data)
            answer = await ask(agent, "notes.txt")
            assert places(answer) == {"here": {"path": "notes.txt", "line": 3}}, way
            assert ["guessed" in warning for warning in answer["meta"]["warnings"]] == [True] * (way == "excel")
    # The others came from the cache, so their text was the same to the byte.
    [call] = gemini.calls
    assert clean in call.text


@pytest.mark.slow
async def test_every_word_of_a_document_reaches_gemini(world, gemini):
    async with world.connect() as agent:
        for name in ("report.docx", "report.rtf"):
            await ask(agent, str(world.write(name, (SAVED / name).read_bytes())))
            text = gemini.calls[-1].text
            assert all(f"{part} words" in text for part in ("Header", "Footer", "Footnote", "Comment"))
            assert re.search(r"12 ?\| ?34", text)


async def test_text_that_starts_like_another_format_goes_as_text(world, gemini):
    starts = ["BM", "GIF89a", "ID3,", "See %PDF-1.7", "PK"]
    for number, start in enumerate(starts):
        world.write(f"{number}.png", f"{start} FACT-{number}\n")
    async with world.connect() as agent:
        answer = await ask(agent, ".")
    assert (len(places(answer)), gemini.calls[0].media) == (len(starts), [])


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx"])
@pytest.mark.slow
async def test_each_chunk_of_a_table_has_its_header_and_lines_still_count_from_the_file(world, gemini, name):
    rows = [["id", "customer"], *([n, "FACT-here" if n == 290 else f"name {n}"] for n in range(1, 301))]
    table = "".join(f"{first},{second}\r\n" for first, second in rows)
    world.write(name, table if name == "rows.csv" else samples.workbook(Data=rows))
    async with world.connect() as agent:
        answer = await ask(agent, name, chunk_tokens=1100)
    chunks = [call.text for call in gemini.calls if "[CHUNK" in call.text]
    assert [chunk.count("id,customer\n") for chunk in chunks] == [1, 1, 1]
    assert places(answer)["here"] == {"path": name, **({"line": 291} if name == "rows.csv" else {"sheet": "Data"})}


@pytest.mark.slow
async def test_a_chunk_that_begins_inside_a_sheet_names_that_sheet_and_its_columns(world, gemini):
    sheets = {name: [["id", f"{name} total"], *([n, name] for n in range(300))] for name in ("Sales", "Costs")}
    world.write("book.xlsx", samples.workbook(**sheets))
    async with world.connect() as agent:
        await ask(agent, "book.xlsx", chunk_tokens=700)
    starts = [re.search(r'continued="yes".*\n(.*)\n(.*)\n\d+,(\w+)', call.text) for call in gemini.calls]
    assert {start.groups() for start in starts if start} == {
        (f"[sheet {name}]", f"id,{name} total", name) for name in sheets
    }


@pytest.mark.slow
async def test_slides_are_cited_across_cuts(world):
    world.write("deck.pptx", samples.slides(*(f"FACT-{n} " + "and so on " * 18 for n in range(1, 9))))
    async with world.connect() as agent:
        answer = await ask(agent, "deck.pptx", chunk_tokens=150)
    assert answer["meta"]["chunks"]["count"] > 2
    assert {fact: cited["slide"] for fact, cited in places(answer).items()} == {str(n): n for n in range(1, 9)}


@pytest.mark.slow
async def test_a_folder_lists_each_skip_and_is_clean_only_if_nothing_was_lost(world, gemini):
    files = {"a.py": "# FACT-here", "uv.lock": "FACT-lock", "app": bytes(range(256)), "shot.png": picture()}
    samples.write(world.project, files | {"call.wav": sound(1), ".gitignore": "out", "out/b.py": "FACT-ignored"})
    async with world.connect() as agent:
        whole = await ask(agent, ".")
        world.write("cut.docx", saved(docx.Document().save)[:900])
        world.write("locked.pdf", (SAVED / "locked.pdf").read_bytes())
        lossy = await ask(agent, ".")
        assert (await refusal(agent, "a.py", "locked.pdf"))["error"] == "encrypted_file"
        assert (await refusal(agent, "a.py", "missing.py"))["error"] == "path_not_found"
    assert (list(places(whole)), whole["report"].endswith("clean run")) == (["here"], True)
    assert lossy["report"].endswith("2 files unreadable")
    assert {path: reason.partition(":")[0] for path, reason in skips(lossy).items()} == {
        "project": "git ignores 1 folder (out/)",
        "app": "binary file",
        "call.wav": "audio in a folder",
        "cut.docx": "damaged document or ZIP file",
        "locked.pdf": "encrypted PDF",
        "shot.png": "image in a folder",
        "uv.lock": "lock file",
    }
    assert [call.media for call in gemini.calls] == [[]]


@pytest.mark.skipif(os.name == "nt", reason="needs links")
async def test_no_byte_from_outside_the_roots_is_sent(world, gemini):
    (world.user_home / "diary.txt").write_text("FACT-private")
    world.write("a.txt", "FACT-here")
    (world.project / "link.txt").symlink_to(world.user_home / "diary.txt")
    (world.project / "door").symlink_to(world.user_home)
    async with world.connect() as agent:
        for name in ("link.txt", "../user/diary.txt", "door", "door/*.txt"):
            assert (await refusal(agent, "a.txt", name))["error"] == "outside_roots"
        answer = await ask(agent, ".", "*.txt")
    assert skips(answer) == dict.fromkeys(("door", "link.txt"), "link that leads outside the folder")
    assert ["FACT-private" in call.text for call in gemini.calls] == [False]


@pytest.mark.slow
async def test_secrets_stay_here_and_are_counted_and_the_person_can_see_what_left(world, gemini):
    world.write(".env", "FACT-env=1")
    source = world.write("app.py", f"KEY = '{KEY}'\nDB = 'postgres://app:hunter2@db'  # FACT-here\n")
    async with world.connect() as agent:
        answer = await ask(agent, "app.py", ".env")
    [call] = gemini.calls
    assert not any(secret in call.text + json.dumps(answer) for secret in (KEY, "hunter2", "FACT-env"))
    assert places(answer) == {"here": {"path": "app.py", "line": 2}}
    assert (skips(answer), "withheld=1 · redactions=2" in answer["report"]) == ({".env": "credential file"}, True)
    [line] = world.run("calls", "--files").stdout.splitlines()
    assert line.endswith(str(source)) and answer["meta"]["request_id"] in line

    world.configure(screen_secrets=False)
    async with world.connect() as agent:
        await ask(agent, "app.py", ".env")
    assert KEY in gemini.calls[-1].text and "FACT-env" in gemini.calls[-1].text


@pytest.mark.slow
async def test_urls_are_fetched_only_after_consent_and_google_sees_only_their_names(world, gemini, web):
    web.pages |= {"/go": "/private/guide.html", "/private/guide.html": b"<html>\n<p>FACT-web</p>"}
    web.pages["/paper"] = pdf("one", "FACT-pdf")
    world.write("a.txt", "FACT-file")
    paths = ["a.txt", web.url("/go?sig=hidden", "me:hunter2@127.0.0.1"), web.url("/paper")]
    async with world.connect() as agent:
        first = await agent.call("analyze_files", task="List the facts.", paths=paths)
        assert (first["status"], web.requests, gemini.calls) == ("needs_confirmation", [], [])
        answer = await ask(agent, *paths)
        assert (await refusal(agent, "a.txt", web.url("/gone")))["error"] == "url_status"
    assert places(answer) == {
        "file": {"path": "a.txt", "line": 1},
        "web": {"path": "guide.html", "line": 2},
        "pdf": {"path": "download", "page": 2},
    }
    [call] = gemini.calls
    assert "127.0.0.1" not in call.text and "private" not in call.text
    kept = b"".join(path.read_bytes() for path in world.home.rglob("*") if path.is_file())
    everything = kept + json.dumps([first, answer]).encode()
    assert b"sig=hidden" not in everything and b"hunter2" not in everything
