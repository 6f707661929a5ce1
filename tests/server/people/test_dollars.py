"""A share in dollars, on each database."""

import anyio
import pytest

from tests.routing.test_money import MODEL, PRICE, thinking
from tests.server.people.gateway import join, shared_gateway

pytestmark = pytest.mark.slow


async def test_twenty_racing_calls_never_exceed_a_share_in_dollars(either, gemini):
    either.configure(tier="paid", chain=[MODEL], prices={MODEL: PRICE})
    gemini.cue(thinking(900), times=None)
    async with shared_gateway(either) as owner:
        alice = await join(either, owner, "alice", "--daily-usd", 0.03)
        async with alice.connect() as agent:
            async with anyio.create_task_group() as group:
                for number in range(20):
                    group.start_soon(agent.to_the_end, "gemini_generate", {"prompt": f"Say {number}."})
            [person] = (await agent.call("quota_status"))["people"]
    assert 0.027 < person["usd_today"] <= 0.03 and len(gemini.generations) == 4
