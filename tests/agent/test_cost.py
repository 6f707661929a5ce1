"""What the real CLI's requests cost on a paid key."""

import pytest

from tests.agent.helpers import MODEL, read, with_cli
from tests.support.world import KEY

pytestmark = [pytest.mark.slow, pytest.mark.real_client]


async def test_a_turn_reports_its_cost_and_keeps_within_the_cap(world, gemini):
    with_cli(world)
    world.env["GEMINI_API_KEY"] = KEY
    world.configure(tier="paid", max_daily_usd=0.1, prices={MODEL: {"input": 1, "output": 10}})
    world.write("a.txt", "one")
    async with world.connect() as agent:
        result = await agent.answer("gemini", PROMPT=read("a.txt"), cwd=str(world.project))
        assert result["cost"]["tokens_in"] == sum(call.tokens for call in gemini.generations)
        assert 0 < result["cost"]["usd"] < 0.1
        assert all(call.body["generationConfig"]["maxOutputTokens"] < 10_000 for call in gemini.generations)
        sent = len(gemini.generations)
        refused = await agent.failure("gemini", PROMPT="word " * 90_000, cwd=str(world.project))
    assert "max_daily_usd" in refused["error"] and len(gemini.generations) == sent
