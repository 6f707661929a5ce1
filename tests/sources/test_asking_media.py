"""PDFs, pictures and recordings, through a real client and the stand-in."""

from dataclasses import replace

import pytest

from gembridge.models import registry
from tests.fake_gemini import faults
from tests.sources import samples
from tests.sources.asking import ask, claim, places, refusal
from tests.sources.samples import SCAN, pdf, picture, sound

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def roomy(world):
    world.limit()


def mp4(words, size):
    return (b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom\n" + words + b"\n").ljust(size, b"\0")


@pytest.mark.slow
async def test_a_pdf_goes_whole_even_when_text_would_be_cut_smaller(world, gemini):
    data = world.write("paper.pdf", pdf(*(f"page {n}" for n in range(30)))).read_bytes()
    data = samples.read_bytes(data).data
    async with world.connect() as agent:
        await ask(agent, "paper.pdf", chunk_tokens=1000)
    assert [call.media for call in gemini.calls] == [[("application/pdf", data)]]


@pytest.mark.slow
async def test_a_pdf_over_the_limit_is_split_by_pages_that_keep_their_numbers(world, gemini):
    world.limit(tpm=4500)
    world.write("paper.pdf", pdf(*(f"FACT-{n} is here" for n in range(1, 9))))
    async with world.connect() as agent:
        answer = await ask(agent, "paper.pdf")
    assert places(answer) == {str(n): {"path": "paper.pdf", "page": n} for n in range(1, 9)}
    assert [(call.status, len(call.media)) for call in gemini.calls] == [(200, 1), (200, 1), (200, 0)]


@pytest.mark.slow
async def test_a_pdf_that_google_finds_too_large_is_split_and_never_sent_whole_again(world, gemini):
    data = world.write("paper.pdf", pdf(*(f"FACT-{n} is here" for n in range(1, 7)))).read_bytes()
    data = samples.read_bytes(data).data
    gemini.cue(faults.too_large())
    async with world.connect() as agent:
        answer = await ask(agent, "paper.pdf")
    assert places(answer) == {str(n): {"path": "paper.pdf", "page": n} for n in range(1, 7)}
    assert [call.status for call in gemini.calls if ("application/pdf", data) in call.media] == [400]
    assert answer["report"].endswith("clean run")


@pytest.mark.slow
async def test_no_request_holds_more_than_a_thousand_pages(world, gemini):
    world.write("paper.pdf", pdf(*[""] * 1001, "FACT-last"))
    async with world.connect() as agent:
        answer = await ask(agent, "paper.pdf")
    assert places(answer) == {"last": {"path": "paper.pdf", "page": 1002}}
    assert [len(call.media) for call in gemini.calls] == [1, 1, 0]


@pytest.mark.slow
async def test_text_and_media_mix_and_a_quote_from_a_scan_or_image_cannot_be_checked(world, gemini):
    files = {"a.txt": "Typed words", "b.pdf": pdf("Printed words", ""), "scan.pdf": pdf(SCAN), "shot.png": picture()}
    samples.write(world.project, files)
    quotes = [("a.txt", "Typed words"), ("b.pdf", "Printed\nwords"), ("b.pdf", "Invented")]
    gemini.cue(claim(*quotes, ("scan.pdf", "Inked words"), ("shot.png", "Drawn words")))
    async with world.connect() as agent:
        answer = await ask(agent, *files)
    [call] = gemini.calls
    citations = answer["meta"]["citations"]
    assert [mime_type for mime_type, _ in call.media] == ["application/pdf", "application/pdf", "image/png"]
    assert [cited["verified"] for cited in citations] == [True, True, False, None, None]
    assert "cannot be checked" in citations[3]["note"]
    assert "uncheckable_quotes=2" in answer["report"] and answer["report"].endswith("unverified_quotes=1")


@pytest.mark.parametrize("data", [sound(2, b"\nFACT-here\n"), mp4(b"FACT-here", 50_000)], ids=["audio", "video"])
async def test_a_recording_is_measured_once_and_for_free(world, gemini, data):
    world.write("talk", data)
    async with world.connect() as agent:
        answer = await ask(agent, "talk")
        await ask(agent, "talk", task="Who speaks?")
    assert [call.kind for call in gemini.calls] == ["count", "stream", "stream"]
    assert (answer["meta"]["requests_spent"], "FACT-here" in answer["result"]) == (1, True)
    assert [(cited["path"], cited["verified"]) for cited in answer["meta"]["citations"]] == [("talk", None)]


async def test_a_recording_over_the_limit_is_refused_before_quota_is_spent(world, gemini):
    world.limit(tpm=5000)
    world.write("a.txt", "FACT-here")
    world.write("talk.wav", sound(300, rate=100))
    async with world.connect() as agent:
        error = await refusal(agent, "a.txt", "talk.wav")
    assert (error["error"], gemini.generations) == ("media_too_long", [])
    assert "talk.wav" in error["message"] and "ffmpeg" in error["fix"]


@pytest.mark.slow
async def test_recordings_that_fit_only_one_at_a_time_are_sent_so(world, gemini):
    world.limit(tpm=5000)
    for name in "ab":
        world.write(f"{name}.wav", sound(100, f"\nFACT-{name}\n".encode(), rate=100))
    async with world.connect() as agent:
        answer = await ask(agent, "*.wav")
    assert "FACT-a" in answer["result"] and "FACT-b" in answer["result"]
    assert [(call.status, len(call.media)) for call in gemini.generations] == [(200, 1), (200, 1), (200, 0)]


@pytest.mark.slow
async def test_large_media_is_uploaded_once_and_again_only_when_it_has_expired(world, gemini, monkeypatch):
    profile = registry.GEMINI
    monkeypatch.setattr(registry, "GEMINI", replace(profile, media=replace(profile.media, inline_bytes=10_000)))
    data = world.write("film.mp4", mp4(b"FACT-here", 50_000)).read_bytes()

    def uploads():
        return sum("upload_id" in call.path for call in gemini.calls)

    async with world.connect() as agent:
        await ask(agent, "film.mp4")
    async with world.connect() as agent:
        await ask(agent, "film.mp4", task="Who is in it?")
        assert uploads() == 1
        gemini.expire_files()
        answer = await ask(agent, "film.mp4", task="Where is it?")
    assert (uploads(), [call.status for call in gemini.generations]) == (2, [200, 200, 403, 200])
    assert all(call.media == [("video/mp4", data)] and "inlineData" not in str(call.body) for call in gemini.answered)
    assert answer["report"].endswith("clean run") and not answer["meta"]["warnings"]
