"""Through a gateway, the prices and limits are the gateway's."""

import pytest

from tests.remote.test_forwarding import use
from tests.routing.test_money import MODEL, PRICE
from tests.support.daemons import serve

pytestmark = pytest.mark.slow


async def test_the_plan_the_notice_and_the_report_give_the_gateways_cost(world, server):
    server.configure(tier="paid", chain=[MODEL], prices={MODEL: PRICE}, max_daily_usd=3)
    world.write("a.txt", "FACT-one is here.")
    question = {"task": "What?", "paths": ["a.txt"]}
    async with serve(server) as served:
        use(world, served).configure(consent="handshake")
        async with world.connect() as agent:
            plan = (await agent.call("analyze_files", **question, dry_run=True))["plan"]
            notice = (await agent.call("analyze_files", **question))["notice"]
            answer = await agent.answer("analyze_files", **question)
    assert plan["estimated_usd"] == pytest.approx(0.02, abs=0.001) and plan["usd_left_today"] == 3
    assert "about $0.020, of $3.00 left" in notice and "cost=$" in answer["report"]
