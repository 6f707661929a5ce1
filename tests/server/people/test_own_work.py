"""Every route and every tool, tried with a second person's token."""

import json
import re
from dataclasses import dataclass

import pytest

from gembridge import Bridge
from tests.agent.helpers import with_cli
from tests.server.people.gateway import command, join, shared_gateway
from tests.sources import samples
from tests.support.daemons import upload

pytestmark = pytest.mark.slow

MARK = "FACT-hers"
TASK = "List every FACT."
NEVER = {"job": "never-was", "upload": "0" * 32, "agent": "00000000-0000-4000-8000-000000000000"}


@dataclass
class Walk:
    """What the second person can try. Each method keeps what came back."""

    world: object
    served: object
    agent: object
    # The first person's ids.
    hers: dict
    seen: list

    async def http(self, method, path, **request):
        response = await self.served.http.request(method, path, headers=self.served.bearer, **request)
        self.seen.append(response.text)
        return response.status_code, response.text

    async def tool(self, name, **arguments):
        body, failed = await self.agent.to_the_end(name, arguments)
        self.seen.append(json.dumps(body))
        return failed, json.dumps(body)

    async def is_unknown(self, kind, attempt):
        """Her id gets the same words as one that never existed, however it is spelt."""
        ids = [self.hers[kind], *([f"alice~{self.hers[kind]}"] if kind == "job" else [])]
        status, never = await attempt(NEVER[kind])
        assert status not in (200, 202) and re.search("unknown|no job|no session", never, re.IGNORECASE), never
        for name in ids:
            assert await attempt(name) == (status, never.replace(NEVER[kind], name))
        del self.seen[-len(ids) :]

    async def job_route(self, method, path):
        await self.is_unknown("job", lambda name: self.http(method, path, params={"request_id": name}))

    async def pays_for_itself(self, attempt):
        """Her cached reply would tell that she had asked."""
        _, text = await attempt
        assert json.loads(text)["meta"]["cache_hits"] == 0 and json.loads(text)["meta"]["requests_spent"] == 1

    async def forwards(self, **options):
        env = {**self.world.env, "GEMBRIDGE_HOME": str(self.world.user_home / "laptop")}
        env |= {"GEMBRIDGE_SERVER_URL": self.served.url, "GEMINI_MCP_TOKEN": self.served.token}
        async with Bridge(environ=env) as bridge:
            answer = await bridge.analyze_large(TASK, "the same text, forwarded", **options)
        self.seen.append(answer.model_dump_json())
        return None, answer.model_dump_json()


async def mcp_sessions(walk):
    def with_session(name):
        headers = {**walk.served.bearer, "mcp-session-id": name, "accept": "application/json, text/event-stream"}
        return walk.served.http.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"}, headers=headers)

    hers, never = await with_session(walk.hers["mcp"]), await with_session("0" * 32)
    assert (hers.status_code, hers.text) == (404, never.text)
    walk.seen.append((await walk.agent.client.read_resource("quota://status")).contents[0].text)


async def jobs_route(walk):
    await walk.job_route("GET", "/v1/jobs")
    assert json.loads((await walk.http("GET", "/v1/jobs", params={"query": "hers"}))[1]) == {"jobs": []}
    assert "review" in (await walk.http("GET", "/v1/jobs"))[1]


async def calls_route(walk):
    for query in ({"request_id": walk.hers["job"]}, {"person": "alice"}):
        assert json.loads((await walk.http("GET", "/v1/calls", params=query))[1]) == {"calls": []}
    await walk.http("GET", "/v1/calls", params={"n": 1000})


async def quota_route(walk):
    quota = json.loads((await walk.http("GET", "/v1/quota"))[1])
    [his] = quota["people"]
    assert sum(quota["counters"].values()) == his["requests_today"]


async def upload_route(walk):
    # The route takes a signed URL, and no token.
    assert (await walk.http("PUT", f"/v1/upload/{walk.hers['upload']}", content=b"x"))[0] == 400


def with_uploads(name, **more):
    async def attempt(walk):
        key = "upload_id" if name == "analyze_file" else "upload_ids"
        await walk.is_unknown("upload", lambda upload_id: walk.tool(name, task=TASK, **{key: upload_id}))
        for session_id in (walk.hers["job"], "review") if more else ():
            failed, text = await walk.tool(name, task="Go on.", session_id=session_id)
            assert failed and "no earlier question" in text
            del walk.seen[-1]

    return attempt


async def results(walk):
    for more in ({}, {"offset": 0}, {"cancel": True}):
        await walk.is_unknown("job", lambda name, more=more: walk.tool("analyze_result", request_id=name, **more))


async def conversation(walk):
    failed, _ = await walk.tool("gemini_generate", prompt="Go on.", session_id="review", request_id="review")
    assert not failed


async def needs_own_consent(walk, tool, **arguments):
    assert "needs_confirmation" in json.dumps(await walk.agent.raw(tool, **arguments))
    before = len(walk.world.gemini.generations)
    failed, _ = await walk.tool(tool, **arguments)
    assert not failed and len(walk.world.gemini.generations) == before + 1


async def agent_sessions(walk):
    await walk.is_unknown("agent", lambda name: walk.tool("gemini", PROMPT="Go on.", SESSION_ID=name))


TOOLS = {
    "gemini_generate": conversation,
    "analyze_files": with_uploads("analyze_files", follows=True),
    "investigate": with_uploads("investigate", follows=True),
    "analyze_file": with_uploads("analyze_file"),
    "analyze_large": lambda walk: walk.pays_for_itself(walk.tool("analyze_large", task=TASK, body="the same text")),
    "analyze_result": results,
    "lookup": lambda walk: walk.tool("lookup", kind="grep", query="FACT", paths=["."]),
    "file_upload_ticket": lambda walk: walk.tool("file_upload_ticket", filename="a.txt", size_bytes=1),
    "quota_status": lambda walk: walk.tool("quota_status"),
    "router_logs": lambda walk: walk.tool("router_logs", n=1000),
    "analyze_image_with_gemini": lambda walk: needs_own_consent(
        walk, "analyze_image_with_gemini", image_source="a.png"
    ),
    "analyze_images_batch": lambda walk: needs_own_consent(
        walk, "analyze_images_batch", image_sources=["b.png", "c.png"]
    ),
    "gemini": agent_sessions,
}
ROUTES = {
    "* /mcp": mcp_sessions,
    "GET /healthz": lambda walk: walk.http("GET", "/healthz"),
    "GET /v1/quota": quota_route,
    "GET /v1/limits": lambda walk: walk.http("GET", "/v1/limits"),
    "GET /v1/estimate": lambda walk: walk.http("GET", "/v1/estimate", params={"requests": 1, "tokens": 1}),
    "POST /v1/complete": lambda walk: walk.pays_for_itself(walk.http("POST", "/v1/complete", json={"prompt": "Same."})),
    "POST /v1/analyses": lambda walk: walk.pays_for_itself(walk.forwards(request_id="forwarded")),
    "POST /v1/generations": lambda walk: walk.http(
        "POST", "/v1/generations", json={"prompt": "On.", "session_id": "review"}
    ),
    "GET /v1/job": lambda walk: walk.job_route("GET", "/v1/job"),
    "POST /v1/job": lambda walk: walk.job_route("POST", "/v1/job"),
    "DELETE /v1/job": lambda walk: walk.job_route("DELETE", "/v1/job"),
    "GET /v1/jobs": jobs_route,
    "DELETE /v1/jobs": lambda walk: walk.job_route("DELETE", "/v1/jobs"),
    "POST /v1/tickets": lambda walk: walk.http("POST", "/v1/tickets", json={"filename": "a.txt", "size_bytes": 1}),
    "GET /v1/calls": calls_route,
    "POST,PUT /v1/upload/{upload_id}": upload_route,
}


async def do_her_work(walk):
    """The ids of what she has made."""
    agent = walk.agent
    upload_id = await upload(agent, "hers.txt", f"{MARK}\n".encode())
    await agent.answer(
        "investigate", task=f"{TASK} hers", upload_ids=[upload_id], session_id="review", request_id="job1"
    )
    await agent.answer("gemini_generate", prompt=f"Remember {MARK}.", session_id="review", request_id="review")
    await agent.answer("analyze_large", task=TASK, body="the same text")
    await agent.answer("analyze_image_with_gemini", image_source="a.png")
    await agent.answer("analyze_images_batch", image_sources=["b.png", "c.png"])
    await walk.http("POST", "/v1/complete", json={"prompt": "Same.", "source": "hers"})
    await walk.forwards(request_id="forwarded")
    await agent.raw("gemini", PROMPT=f"Remember {MARK}.")
    turn = await agent.answer("gemini", PROMPT=f"Remember {MARK}.", confirm_send_to_gemini=True)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "hers", "version": "1"}}
    opened = await walk.served.http.post(
        "/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello},
        headers={**walk.served.bearer, "accept": "application/json, text/event-stream"},
    )
    return {"job": "job1", "upload": upload_id, "agent": turn["SESSION_ID"], "mcp": opened.headers["mcp-session-id"]}


def named(route):
    return f"{','.join(sorted((route.methods or {'*'}) - {'HEAD'}))} {route.path}"


async def test_a_second_person_finds_nothing_of_the_first_ones_by_any_route_or_tool(either, gemini):
    world = with_cli(either)
    access = dict.fromkeys(("paths", "images", "urls", "agent", "commands"), True)
    world.configure(consent="handshake", roots=[str(world.project)], remote=access)
    for name, colour in (("a.png", "red"), ("b.png", "green"), ("c.png", "blue")):
        world.write(name, samples.picture(color=colour))
    world.write("notes.txt", "for everyone\n")
    async with shared_gateway(world) as owner:
        alice, bob = await join(world, owner, "alice"), await join(world, owner, "bob")
        async with alice.connect() as hers, bob.connect("legacy") as his, owner.connect() as owners:
            ids = await do_her_work(Walk(world, alice, hers, {}, []))
            assert {tool.name for tool in (await his.client.list_tools()).tools} == TOOLS.keys()
            assert set(map(named, owner.daemon.routes)) == ROUTES.keys()

            walk, sent = Walk(world, bob, his, ids, []), len(gemini.generations)
            for attempt in (*TOOLS.values(), *ROUTES.values()):
                await attempt(walk)
            for text in (*walk.seen, *(call.text for call in gemini.generations[sent:])):
                assert not re.search("|".join([r"\bhers\b", "alice", *ids.values()]), text), text

            assert MARK in (await hers.call("analyze_result", request_id="job1"))["result"]
            assert MARK in (await hers.answer("gemini_generate", prompt="Go on.", session_id="review"))["result"]
            assert MARK in (await owners.call("analyze_result", request_id="alice~job1"))["result"]
            assert MARK in (await owners.answer("analyze_file", task=TASK, upload_id=ids["upload"]))["result"]
    listed = {job["request_id"] for job in json.loads(await command(world, "jobs", "--json", "-n", 100))}
    assert listed >= {"alice~review", "bob~review", "alice~forwarded", "bob~forwarded"}
