import json
import sqlite3
import threading
from contextlib import closing

import anyio
import pytest
from mcp.shared.exceptions import MCPError

from tests.agent.helpers import in_sandbox, read, signed_in, with_cli
from tests.fake_gemini import faults
from tests.server.people.gateway import command, join, shared_gateway
from tests.sources import samples
from tests.support.daemons import plain_http, serve
from tests.support.in_process import run_in_process
from tests.support.world import log_text, until

pytestmark = pytest.mark.slow

LARGE = {"task": "List every FACT.", "body": log_text(120), "chunk_tokens": 2200}


def test_a_token_is_printed_once_and_only_its_hash_is_kept(world):
    def tokens(*args, status=0):
        return run_in_process(("tokens", *args), env=world.env, cwd=world.project, status=status)

    [token] = tokens("add", "alice", "--daily-requests", 5).stdout.splitlines()
    assert len(token) > 40 and not any(token.encode() in f.read_bytes() for f in world.home.rglob("*") if f.is_file())
    assert "token_exists" in tokens("add", "alice", status=2).stderr
    for name in ("Alice", "owner", "a~b", "", "a b"):
        assert "cannot be a token's name" in tokens("add", name, status=2).stderr
    assert "unknown_token" in tokens("revoke", "bob", status=2).stderr

    tokens("revoke", "alice")
    assert "revoked" in tokens("list").stdout
    assert tokens("add", "alice", "--daily-usd", 2).stdout.strip() != token
    [row] = json.loads(tokens("list", "--json").stdout)
    assert (row["name"], row["has_token"], row["daily_requests"], row["daily_usd"]) == ("alice", True, 5, 2)
    tokens("set", "alice", "--unlimited", "--daily-usd", 1)
    [row] = json.loads(tokens("list", "--json").stdout)
    assert (row["daily_requests"], row["daily_usd"], row["last_used_at"]) == (None, 1, None)


async def test_twenty_racing_calls_on_two_replicas_never_exceed_a_share(either, gemini):
    async with shared_gateway(either) as owner, serve(either) as second:
        alice, bob = await join(either, owner, "alice", "--daily-requests", 7), await join(either, owner, "bob")
        statuses = []

        async def call(number):
            replica = (owner, second)[number % 2]
            response = await replica.http.post("/v1/complete", json={"prompt": f"Say {number}"}, headers=alice.bearer)
            statuses.append((response.status_code, response.json().get("error")))

        async with anyio.create_task_group() as calls:
            for number in range(20):
                calls.start_soon(call, number)
        assert sorted(statuses) == [(200, None)] * 7 + [(429, "share_exhausted")] * 13 and len(gemini.generations) == 7
        assert [(await one.complete(prompt="Hello")).status_code for one in (bob, owner)] == [200, 200]
        own = (await alice.http.get("/v1/quota", headers=alice.bearer)).json()["people"]
        assert [(row["name"], row["requests_today"], row["daily_requests"]) for row in own] == [("alice", 7, 7)]

    rows = json.loads(await command(either, "tokens", "list", "--json"))
    assert [(row["name"], row["requests_today"], bool(row["last_used_at"])) for row in rows] == [
        ("alice", 7, True),
        ("bob", 1, True),
    ]
    for printed in (await command(either, "quota"), await command(either, "calls")):
        assert all(name in printed for name in ("alice", "bob", "owner"))
    assert len(json.loads(await command(either, "calls", "--person", "alice", "--json"))) == 7


async def test_a_plan_that_does_not_fit_a_share_is_refused_before_it_spends(world, gemini):
    world.limit()
    async with serve(world) as owner:
        alice = await join(world, owner, "alice", "--daily-requests", 3)
        async with alice.connect() as agent:
            plan = (await agent.call("analyze_large", **LARGE, dry_run=True))["plan"]
            refusal = await agent.failure("analyze_large", **LARGE)
    assert (plan["requests"], plan["requests_left_today"], plan["fits_today"]) == (4, 3, False)
    assert (refusal["error"], refusal["requests_available"]) == ("share_exhausted", 3) and not gemini.calls


@pytest.mark.parametrize(
    ("mode", "share"), [(in_sandbox, "--daily-requests"), (signed_in, "--daily-requests"), (signed_in, "--daily-usd")]
)
@pytest.mark.real_client
async def test_a_turn_that_the_ledger_cannot_reserve_is_refused_under_a_share(world, gemini, mode, share):
    mode(with_cli(world)).configure(roots=[str(world.project)], remote={"agent": True})
    async with serve(world) as owner, (await join(world, owner, "alice", share, 5)).connect() as agent:
        assert "your share could not be kept" in (await agent.failure("gemini", PROMPT="Hello"))["error"]
    assert not gemini.calls


@pytest.mark.real_client
async def test_a_share_holds_for_the_cli_for_images_and_for_a_job_that_the_owner_resumes(world, gemini):
    with_cli(world).configure(roots=[str(world.project)], remote={"agent": True, "images": True})
    world.write("a.txt", "one")
    world.write("a.png", samples.picture())
    gemini.cue(faults.bad_request())
    async with serve(world) as owner, (await join(world, owner, "alice", "--daily-requests", 2)).connect() as agent:
        await agent.failure("gemini_generate", prompt="Hello", request_id="one")
        assert "your share" in (await agent.failure("gemini", PROMPT=read("a.txt") * 3))["error"]
        sent = len(gemini.generations)
        assert (await agent.failure("analyze_image_with_gemini", image_source="a.png"))["error"] == "share_exhausted"
        await owner.http.post("/v1/job", params={"request_id": "alice~one"}, headers=owner.bearer)
        resumed = await owner.http.get("/v1/job", params={"request_id": "alice~one"}, headers=owner.bearer)
        assert "share_exhausted" in resumed.text and len(gemini.generations) == sent <= 3


async def test_tidying_up_takes_a_persons_text_and_leaves_their_share_spent(world):
    world.limit()
    async with serve(world) as owner:
        alice = await join(world, owner, "alice", "--daily-requests", 4)
        async with alice.connect() as agent:
            await agent.answer("analyze_large", **LARGE, request_id="one")
        assert len(json.loads(await command(world, "calls", "--request-id", "alice~one", "--json"))) == 4
        with closing(sqlite3.connect(world.home / "state.db", isolation_level=None)) as database:
            assert database.execute("SELECT * FROM cuts").fetchall()
            await command(world, "jobs", "delete", "alice~one")
            assert not database.execute("SELECT * FROM cuts").fetchall()
            database.execute("UPDATE calls SET clears_at = 1 WHERE clears_at > 0")
        await command(world, "prune", "--audit-days", 0)
        assert (await alice.complete(prompt="More")).json()["error"] == "share_exhausted"


async def test_a_revocation_cuts_open_calls_and_sessions_and_stops_jobs_on_every_replica(either, gemini):
    release = threading.Event()
    gemini.cue(faults.hold(release), times=3)
    async with shared_gateway(either) as owner, serve(either) as second, plain_http() as anyone:
        alice = await join(either, owner, "alice")
        async with alice.connect("legacy") as agent, anyio.create_task_group() as beside:
            ticket = await agent.call("file_upload_ticket", filename="a.txt", size_bytes=1)
            await agent.call("analyze_large", **LARGE, request_id="long", wait_seconds=0)
            await until(lambda: gemini.generations)
            waits = []

            async def wait():
                query = {"request_id": "long", "wait_seconds": 3600}
                waits.append((await second.http.get("/v1/job", params=query, headers=alice.bearer)).status_code)

            beside.start_soon(wait)
            await command(either, "tokens", "revoke", "alice")
            with pytest.raises(MCPError):
                await agent.call("quota_status")
            await until(lambda: waits)
            release.set()
        assert waits == [401] and (await anyone.put(ticket["upload_url"], content=b"x")).status_code == 404
        async with owner.connect() as agent:
            ended, _ = await agent.to_the_end("analyze_result", {"request_id": "alice~long"})
    assert "revoked" in json.dumps(ended) and len(gemini.generations) <= 3


@pytest.mark.real_client
async def test_a_revocation_stops_a_turn_that_is_not_relayed(world, gemini):
    signed_in(with_cli(world)).configure(roots=[str(world.project)], remote={"agent": True})
    world.write("a.txt", "one")
    gemini.cue(faults.hold(release := threading.Event()))
    async with serve(world) as owner:
        async with (await join(world, owner, "alice")).connect() as hers:
            handle = await hers.call("gemini", PROMPT=read("a.txt") * 5, wait_seconds=0)
        await until(lambda: gemini.generations)
        await command(world, "tokens", "revoke", "alice")
        release.set()
        async with owner.connect() as agent:
            ended = await agent.failure("analyze_result", request_id=f"alice~{handle['request_id']}")
    assert "revoked" in ended["error"] and len(gemini.generations) < 5


async def test_a_forced_ssh_command_carries_a_name(world, gemini):
    await command(world, "tokens", "add", "alice", "--daily-requests", 1)
    async with world.connect() as owner:
        await owner.answer("gemini_generate", prompt="Remember FACT-owners.", session_id="review", request_id="one")
    async with world.spawn("--remote", "--name", "alice") as agent:
        hers = await agent.answer("gemini_generate", prompt="Go on.", session_id="review", request_id="one")
        assert "FACT-owners" not in hers["result"] and hers["meta"]["request_id"] == "one"
        assert (await agent.failure("gemini_generate", prompt="More."))["error"] == "share_exhausted"
        await command(world, "tokens", "revoke", "alice")
        with pytest.raises(MCPError, match="revoked"):
            await agent.call("analyze_result", request_id="one")
    assert world.run("stdio", "--remote", "--name", "").returncode == 2
