"""Notebooks, mail, tables and long pictures, through a real client, on this machine and through a gateway."""

import base64
import io
import random
from contextlib import asynccontextmanager

import pytest
from PIL import Image

from tests.sources.formats.test_mail import SEPARATOR, message
from tests.sources.formats.test_notebooks import code, notebook, result
from tests.sources.formats.test_pieces import animation
from tests.sources.samples import picture
from tests.support.daemons import TOKEN, serve
from tests.support.world import World

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture(params=["here", "gateway"])
def connect(request, world, gemini, tmp_path):
    @asynccontextmanager
    async def through_gateway():
        (tmp_path / "server").mkdir()
        server = World(tmp_path / "server", gemini)
        server.limit()
        async with serve(server) as served:
            world.env["GEMINI_MCP_TOKEN"] = TOKEN
            world.configure(server_url=f"{served.url}/mcp")
            async with world.connect() as agent:
                yield agent

    world.limit()
    return world.connect if request.param == "here" else through_gateway


def heights(call):
    return [Image.open(io.BytesIO(data)).height for _, data in call.media]


async def test_a_pictures_tiles_go_in_order_in_one_request(world, gemini, connect):
    world.write("first.png", picture())
    world.write("page.png", picture(size=(20, 4000)))
    world.write("clip.gif", animation("GIF", 2))
    async with connect() as agent:
        answer = await agent.answer(
            "analyze_files", task="?", paths=["first.png", "page.png", "clip.gif"], chunk_tokens=5200
        )
    calls = sorted((call for call in gemini.answered if call.media), key=heights)
    assert [heights(call) for call in calls] == [[8, 8], [16], [1096] * 4]
    assert [calls[2].text.count(f'path="page.png" shows="tile {n} of 4') for n in range(1, 5)] == [1] * 4
    assert "frame 2 of 2" in calls[0].text and answer["report"].endswith("clean run")


async def test_a_vision_tool_sends_tiles_and_still_numbers_its_images(world, gemini):
    names = [str(world.write("page.png", picture(size=(20, 4000)))), str(world.write("clip.gif", animation("GIF", 9)))]
    names.append(str(world.write("last.png", picture())))
    async with world.connect() as agent:
        answer = await agent.answer("analyze_images_batch", image_sources=names)
    [call] = gemini.answered
    assert heights(call) == [1096] * 4 + [8] * 8 + [16]
    assert (
        call.text.index("[Image 1, tile 4 of 4")
        < call.text.index("[Image 2, frame 1 of 9")
        < call.text.index("[Image 3]")
    )
    assert "partly read" in answer["report"] and "8 of its 9 frames" in answer["meta"]["warnings"][0]


async def test_a_notebook_full_of_plots_and_a_mailbox_take_one_request_and_are_cited(world, gemini, connect):
    plot = result(image_png=base64.b64encode(random.Random(1).randbytes(150_000)).decode())
    world.write("plots.ipynb", notebook(*(code("FACT-cell" if n == 7 else "plot()", plot) for n in range(1, 13))))
    world.write("inbox.mbox", SEPARATOR + message() + SEPARATOR + message("FACT-mail", a_txt=b"\nFACT-attached"))
    async with connect() as agent:
        answer = await agent.answer("analyze_files", task="?", paths=["plots.ipynb", "inbox.mbox"])
    places = [
        {key: cited[key] for key in ("path", "cell", "message", "line") if key in cited}
        for cited in answer["meta"]["citations"]
    ]
    assert places == [
        {"path": "plots.ipynb", "cell": 7},
        {"path": "inbox.mbox", "message": 2},
        {"path": "inbox.mbox/2/a.txt", "line": 2},
    ]
    assert len(gemini.answered) == 1 and "partly read" in answer["report"]


async def test_every_part_of_a_markdown_table_has_its_header_and_is_cited_by_line(world, gemini, connect):
    def table(name):
        return f"| id | {name} |\n|---|---|\n" + "".join(f"| {n} | of {name} |\n" for n in range(300))

    world.write(
        "notes.md", "Some prose.\n" * 300 + f"\n{table('sales')}\nBetween.\n\n{table('costs')}| 1 | FACT-last |\n"
    )
    async with connect() as agent:
        answer = await agent.answer("analyze_files", task="?", paths=["notes.md"], chunk_tokens=1200)
    chunks = [call.text for call in gemini.answered if "[CHUNK" in call.text]
    assert len(chunks) > 5
    for name in ("sales", "costs"):
        assert [chunk.count(f"| id | {name} |\n|---|---|\n") for chunk in chunks] == [
            f"of {name}" in chunk for chunk in chunks
        ]
    assert [(cited["line"], cited["verified"]) for cited in answer["meta"]["citations"]] == [(909, True)]
