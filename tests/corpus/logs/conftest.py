import pytest


@pytest.fixture
async def look(world):
    """Writes the files, and returns a lookup's result. The whole reply is left in `look.reply`."""
    async with world.connect() as agent:

        async def look_up(files, kind="digest", query="", *, fails=False, **options):
            for name, content in files.items():
                world.write(name, content)
            arguments = {"kind": kind, "query": query, "paths": list(files), **options}
            look_up.reply, failed = await agent.raw("lookup", **arguments)
            assert failed == fails, look_up.reply
            return look_up.reply["message" if fails else "result"]

        yield look_up
