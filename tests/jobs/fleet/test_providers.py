"""A fleet that has no Google key."""

import pytest

from tests.fake_servers import FakeLlama
from tests.jobs.fleet.fleet import holds_all, question

pytestmark = pytest.mark.slow


async def test_workers_ask_the_provider_that_the_job_was_planned_for_one_request_at_a_time(fleet, world, gemini):
    questions = [question(name) for name in ("one", "two")]
    with FakeLlama() as llama:
        llama.as_only_provider(world)
        async with fleet.worker(1), fleet.worker(1), world.connect() as agent:
            for arguments, _ in questions:
                await agent.call("analyze_large", **arguments, wait_seconds=0)
            for arguments, facts in questions:
                assert holds_all(await agent.answer("analyze_result", request_id=arguments["request_id"]), facts)
    assert (llama.most_at_once, gemini.calls) == (1, [])
