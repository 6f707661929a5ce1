"""A file that has not changed is not opened again, and one that has is noticed."""

import os
import shutil

import pytest

from gembridge import Bridge
from gembridge.corpus import unchanged
from tests.sources import samples
from tests.support.world import log_text, marks

SECRET = "AIza" + "SyD4f8Kq2" * 4


async def ask(world, task="List every FACT.", paths=("src",), **options):
    """Each time in a new server."""
    async with world.connect() as agent:
        return await agent.answer("analyze_files", task=task, paths=list(paths), **options)


def rewrite_in_place(path, old, new):
    before = path.stat()
    with path.open("r+b") as file:
        file.write(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_ino) == (before.st_size, before.st_ino)


@pytest.mark.slow
async def test_a_second_question_opens_no_file_and_is_told_all_that_the_first_was(world, opened):
    world.write("src/a.log", log_text(200, {150: "log"}) + f"key={SECRET}\n")
    world.write("src/deck.pptx", samples.slides("Title", "FACT-slide"))
    world.write("src/paper.pdf", samples.pdf("Intro", "FACT-pdf is here"))
    world.write("src/old.txt", "FACT-legacy: Größe und Äpfel für die Straße, schön süß.\n".encode("cp1252") * 9)
    world.write("src/tool.bin", b"\x7fELF\0\1\2")
    world.write("src/broken.docx", b"PK\3\4 not a document")
    first = await ask(world)
    assert len(set(opened)) == 6
    opened.clear()
    second = await ask(world, "Name every FACT again, with more words than before.")

    assert opened == [] and second["meta"]["requests_spent"] == 1
    for part in ("citations", "skipped", "redactions", "warnings", "flaws"):
        assert second["meta"][part] == first["meta"][part] != []


@pytest.mark.slow
async def test_another_process_in_another_folder_opens_none_and_cites_its_own_paths(world, opened):
    world.write("src/inner/a.log", "FACT-one\n")
    assert world.run("ask", "--plan", "What?", "src").returncode == 0
    async with Bridge(environ=world.env) as bridge:
        answer = await bridge.analyze_files("List every FACT.", world.project / "src/inner")
    assert ([cited.path for cited in answer.meta.citations], opened) == (["inner/a.log"], [])


@pytest.mark.parametrize("has_ctime", [True, False])
@pytest.mark.slow
async def test_a_change_that_keeps_size_and_mtime_is_noticed(world, opened, monkeypatch, has_ctime):
    if not has_ctime:
        monkeypatch.setattr(unchanged, "has_true_ctime", lambda status: False)
    changing = world.write("src/a.log", "FACT-old\n")
    world.write("src/b.log", "FACT-same\n")
    await ask(world)
    rewrite_in_place(changing, b"old", b"new")
    opened.clear()

    assert marks((await ask(world))["result"]) == {"FACT-new", "FACT-same"}
    # With no ctime to trust, it is hashed again.
    assert ("b.log" in opened) == (not has_ctime)


@pytest.mark.slow
async def test_what_a_file_held_only_while_it_was_read_is_not_recalled(world, monkeypatch):
    monkeypatch.setattr(unchanged, "has_true_ctime", lambda status: False)
    changing = world.write("src/a.log", "FACT-usual\n")
    world.configure(consent="off")
    with monkeypatch.context() as patch:
        patch.setattr("gembridge.corpus.reading.wait_out_tick", lambda stamps: changing.write_text("FACT-brief\n"))
        assert marks((await ask(world))["result"]) == {"FACT-brief"}
    changing.write_text("FACT-usual\n")
    assert marks((await ask(world))["result"]) == {"FACT-usual"}


@pytest.mark.slow
async def test_whatever_else_decides_the_text_is_in_the_key(world, gemini):
    world.write("src/a.log", f"key={SECRET} token9-of-mine caf".encode() + b"\xe9\n")
    world.configure(screen_secrets=False)
    await ask(world, encoding="cp1252")
    world.configure(screen_secrets=True)
    await ask(world, encoding="cp1252")
    await ask(world, encoding="cp1251")
    world.env["DATABASE_PASSWORD"] = "token9-of-mine"
    await ask(world, encoding="cp1251")

    seen = [(SECRET in call.text, "café" in call.text, "of-mine" in call.text) for call in gemini.generations]
    assert seen == [(True, True, True), (False, True, True), (False, False, True), (False, False, False)]


@pytest.mark.parametrize("harm", ["texts deleted", "texts emptied", "index damaged", "all deleted"])
@pytest.mark.slow
async def test_a_harmed_corpus_costs_only_a_new_reading(world, harm):
    world.write("src/a.log", "FACT-one\n")
    await ask(world)
    corpus = world.home / "corpus"
    if harm == "index damaged":
        (corpus / "index.db").write_bytes(b"not a database" * 99)
    elif harm == "texts emptied":
        for text in (corpus / "texts").iterdir():
            text.write_bytes(b"")
    else:
        shutil.rmtree(corpus / "texts" if harm == "texts deleted" else corpus)

    answer = await ask(world, "Again, list every FACT.")
    assert marks(answer["result"]) == {"FACT-one"} and answer["report"].endswith("clean run")
