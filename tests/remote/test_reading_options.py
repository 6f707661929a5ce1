"""Through a gateway, a window of time and a vision tool work as on one machine."""

import pytest

from tests.remote.test_forwarding import use
from tests.sources import samples
from tests.support.daemons import sent, serve
from tests.support.logs import service_log

pytestmark = pytest.mark.slow


async def test_only_the_window_travels_and_its_lines_keep_their_numbers(world, server, gemini):
    world.write("app.log", service_log(planted={100: ("INFO", "FACT-early"), 1500: ("INFO", "FACT-late")}))
    async with serve(server) as served, use(world, served).connect() as agent:
        answer = await agent.answer("investigate", task="List every FACT.", paths=["app.log"], since="10:24")
    assert [(cited["line"], cited["verified"]) for cited in answer["meta"]["citations"]] == [(1500, True)]
    assert "FACT-early" not in sent(gemini)


async def test_a_vision_tool_forwards_its_images_after_consent(world, server, gemini):
    (outside := world.user_home / "photo.png").write_bytes(samples.picture())
    world.write("shot.png", samples.picture())
    call = {"image_sources": [str(outside), "shot.png"]}
    async with serve(server) as served:
        use(world, served).configure(consent="handshake")
        async with world.connect() as agent:
            asked = await agent.call("analyze_images_batch", **call)
            assert asked["status"] == "needs_confirmation" and served.url in asked["plan"]["gateway"]
            assert gemini.calls == []
            answer = await agent.answer("analyze_images_batch", **call, confirm_send_to_gemini=True)
    assert len(gemini.generations[0].media) == 2 and answer["report"].startswith("backend=router")
    assert str(world.user_home) not in sent(gemini)
