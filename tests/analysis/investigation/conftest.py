import pytest

from tests.support.repository import MAX_TOKENS, write_repository

TASK = "How does refund_order give money back?"


@pytest.fixture
def investigate(world):
    """Asks in a new server each time, and returns the answer, or with `fails` the error."""
    world.limit()
    write_repository(world)

    async def ask(task=TASK, paths=(".",), *, fails=False, **options):
        async with world.connect() as agent:
            call = agent.failure if fails else agent.answer
            return await call("investigate", task=task, paths=list(paths), **{"max_tokens": MAX_TOKENS, **options})

    return ask
