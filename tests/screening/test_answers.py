"""Screened input is still cited where the person would look for it."""

import pytest

from gembridge.intake import uploads
from gembridge.store import blobs
from tests.sources import samples
from tests.support.daemons import serve, upload


def places(answer):
    return [(c["path"], c.get("page") or c["line"], c["verified"]) for c in answer["meta"]["citations"]]


async def test_a_masked_page_and_a_coloured_line_are_cited(world):
    world.write("a.pdf", samples.pdf("FACT-one", "FACT-two has password=tulips", "FACT-three"))
    world.write("a.log", "start\n\x1b[31mERROR\x1b[0m FACT-\x1b[1mfour\x1b[0m failed\n")
    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task="?", paths=["a.pdf", "a.log"])
    assert sorted(places(answer)) == [("a.log", 2, True), *(("a.pdf", page, True) for page in (1, 2, 3))]
    assert (answer["meta"]["redactions"], answer["meta"]["requests_spent"]) == (1, 1)


@pytest.mark.slow
async def test_an_upload_that_cannot_be_read_is_refused_when_it_is_used(world):
    async with serve(world) as served, served.connect() as agent:
        broken = await upload(agent, "a.docx", b"PK\3\4 not a document")
        error = await agent.failure("analyze_file", task="?", upload_id=broken)
    assert (error["error"], error["path"]) == ("damaged_file", "a.docx")


@pytest.mark.slow
async def test_an_upload_stored_unscreened_by_an_earlier_version_still_opens(world, gemini, monkeypatch):
    async def store_as_it_came(services, _, file):
        return blobs.put_file(services.store, file)

    monkeypatch.setattr(uploads, "_screen_and_store", store_as_it_came)
    async with serve(world) as served, served.connect() as agent:
        stored = await upload(agent, "a.log", b"start\nFACT-here password=tulips\n")
        answer = await agent.answer("analyze_file", task="?", upload_id=stored)
    assert (places(answer), "tulips" in gemini.calls[0].text) == ([("a.log", 2, True)], False)
