"""Private files, where other machines take part: uploads, a gateway and a fleet."""

from dataclasses import replace

import psycopg
import pytest

from gembridge.server.gateway import forwarded
from tests.private.planted import FILE, MARKER, TEXT, has_leaked
from tests.server.people.gateway import join
from tests.sources import samples
from tests.support.daemons import TOKEN, serve, upload
from tests.support.postgres import PostgresServer
from tests.support.world import CHAIN

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("name", "content"), [(FILE, TEXT.encode()), ("a.zip", samples.zipped({FILE: TEXT}))])
async def test_an_upload(world, local, elsewhere, name, content):
    async with serve(world) as served, served.connect() as agent:
        asked = {"task": "Who?", "upload_ids": [await upload(agent, name, content)]}
        assert (await agent.call("analyze_files", **asked))["status"] == "needs_confirmation"
        await agent.answer("analyze_files", **asked)
    assert (MARKER in local.seen, elsewhere()) == (True, "[[], []]")


async def test_the_owners_agent_needs_consent_to_read_another_persons_answer(world):
    async with serve(world) as owner:
        async with (await join(world, owner, "alice")).connect() as hers:
            await hers.answer("analyze_large", task="Who?", body=TEXT, private=True, request_id="one")
            assert MARKER in str(await hers.call("analyze_result", request_id="one"))
        async with owner.connect() as agent:
            assert (await agent.call("analyze_result", request_id="alice~one"))["status"] == "needs_confirmation"
            assert MARKER in str(await agent.answer("analyze_result", request_id="alice~one"))


def through(world, served):
    world.env["GEMINI_MCP_TOKEN"] = TOKEN
    world.configure(server_url=served.url, providers={}, chain=CHAIN)
    return world


@pytest.mark.parametrize("whose", ["the laptop's", "the gateway's"])
async def test_through_a_gateway(world, server, local, elsewhere, whose):
    if whose == "the gateway's":
        server.configure(private=["customers/**"])
        world.configure(private=[])
    async with serve(server) as served, through(world, served).connect() as agent:
        await agent.answer("investigate", task="Who?", paths=["."], session_id="s")
        await agent.answer("analyze_files", task="And?", paths=["src"], session_id="s")
    assert [MARKER in chat.text for chat in local.chats] == [True, True]
    assert elsewhere() == "[[], []]"


@pytest.mark.parametrize("lack", ["no_private_provider", "server_version"])
async def test_nothing_is_uploaded_to_a_gateway_that_cannot_keep_it(world, server, monkeypatch, lack):
    bundles, limits, receive = [], forwarded.limits, forwarded.receive

    async def recorded(services, file):
        file.seek(0)
        bundles.append(file.read())
        return await receive(services, file)

    monkeypatch.setattr(forwarded, "receive", recorded)
    if lack == "server_version":
        monkeypatch.setattr(forwarded, "limits", lambda settings: replace(limits(settings), private=None))
    else:
        server.configure(chain=CHAIN)
    async with serve(server) as served, through(world, served).connect() as agent:
        for arguments in ({"paths": ["."]}, {"paths": ["src"], "private": True}, {"paths": ["."], "dry_run": True}):
            assert (await agent.failure("analyze_files", task="Who?", **arguments))["error"] == lack
        assert (await agent.failure("file_upload_ticket", filename=FILE, size_bytes=9))["error"] == "private_upload"
        assert not bundles
        await agent.answer("analyze_files", task="Who?", paths=["."], exclude=["customers"])
    assert (len(bundles), has_leaked(bundles)) == (1, False)


def everything_in(url):
    with psycopg.connect(url) as database:
        tables = database.execute("SELECT relid::regclass::text FROM pg_stat_user_tables").fetchall()
        return repr([database.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables])


async def test_nothing_reaches_a_fleets_database(world, local, elsewhere):
    archive = samples.zipped({FILE: TEXT})
    with PostgresServer() as postgres, postgres.database() as url:
        world.configure(database_url=url, consent="off")
        async with world.connect() as agent:
            for arguments in ({"paths": ["."]}, {"paths": ["src"], "private": True}):
                refused = await agent.failure("investigate", task=f"Is it {MARKER}?", **arguments)
                assert refused["error"] == "private_in_fleet"
            # No worker runs, so this one stays in the queue.
            await agent.call("analyze_files", task="Queued?", paths=[FILE, "."], exclude="customers", wait_seconds=0)
        async with serve(world) as served, served.connect() as agent:
            assert (await agent.failure("file_upload_ticket", filename=FILE, size_bytes=9))["error"] == "private_upload"
            refused = await agent.failure(
                "analyze_files", task="Who?", upload_ids=[await upload(agent, "a.zip", archive)]
            )
            assert refused["error"] == "private_upload"
        world.env["GEMINI_MCP_BACKEND"] = "direct"
        assert MARKER in world.run("ask", "Who?", ".").stdout
        stored = everything_in(url)
    assert "Queued?" in stored
    assert not has_leaked([stored, elsewhere()])
