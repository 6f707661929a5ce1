import json
import signal
import threading

import anyio
import httpx2
import pytest

from gembridge.errors import GembridgeError
from gembridge.server.http import listener
from tests.fake_gemini import faults
from tests.sources import samples
from tests.support.daemons import BEARER, TOKEN, Served, plain_http, serve, spawn
from tests.support.world import log_text, until

GUARDED = [
    ("POST", "/mcp"),
    ("GET", "/mcp"),
    ("GET", "/v1/quota"),
    ("POST", "/v1/complete"),
    ("POST", "/v1/analyses"),
    ("POST", "/v1/generations"),
    ("GET", "/v1/job"),
    ("DELETE", "/v1/job"),
    ("POST", "/v1/tickets"),
    ("GET", "/v1/calls"),
    ("GET", "/nothing"),
]
EVERY_ROUTE = [*GUARDED, ("GET", "/healthz"), ("PUT", f"/v1/upload/{'0' * 32}")]


def outcome(response):
    return response.status_code, response.json().get("error")


@pytest.mark.slow
def test_it_does_not_start_without_a_token(world):
    ran = world.run("serve", "--port", "0")

    assert ran.returncode == 2
    assert "GEMINI_MCP_TOKEN" in ran.stderr


async def test_a_taken_port_is_explained(world):
    async with serve(world) as first:
        with pytest.raises(GembridgeError, match=r"already in use.*--port"):
            async with serve(world, port=httpx2.URL(first.url).port):
                pass


@pytest.mark.slow
async def test_a_client_of_either_era_gets_an_answer_with_progress(world, era):
    heard = []

    async def hear(done, total, message):
        heard.append(message)

    async with serve(world) as served, served.connect(era) as agent:
        answer, _ = await agent.raw("analyze_large", hear, task="What failed?", body=log_text(50, {7: "disk"}))

    assert "FACT-disk" in answer["result"]
    assert heard


@pytest.mark.slow
async def test_only_health_and_signed_uploads_do_without_the_token(world):
    async with serve(world) as served:
        for method, path in GUARDED:
            for given in (None, "Bearer wrong", TOKEN, f"Basic {TOKEN}", "Bearer é".encode()):
                response = await served.http.request(method, path, headers={"Authorization": given} if given else {})
                assert outcome(response) == (401, "unauthorized"), (path, given)
                assert response.headers["www-authenticate"] == "Bearer"
        health = (await served.http.get("/healthz")).json()
        missing = await served.http.get("/.well-known/oauth-authorization-server", headers=BEARER)

    assert health.items() >= {"ok": True, "service": "gembridge", "backend": "direct"}.items()
    assert outcome(missing) == (404, "not_found")


@pytest.mark.slow
async def test_every_route_checks_host_and_origin_on_any_bind_address(world, monkeypatch):
    # Configured for every interface, but the test's socket stays on loopback.
    bound = listener._bound
    monkeypatch.setattr(listener, "_bound", lambda host, port: bound("127.0.0.1", port))
    names = {"allowed_hosts": ["gw.test"], "allowed_origins": ["https://app.test"], "public_url": "https://pub.test"}
    async with (
        serve(world, bind="0.0.0.0", **names) as served,
        plain_http(served.url.replace("0.0.0.0", "127.0.0.1")) as http,
    ):
        for method, path in EVERY_ROUTE:
            host = await http.request(method, path, headers={**BEARER, "Host": "other.test"})
            origin = await http.request(method, path, headers={**BEARER, "Origin": "http://other.test"})
            assert (outcome(host), outcome(origin)) == ((421, "host_not_allowed"), (403, "origin_not_allowed"))
        for allowed in ("gw.test", "GW.test:443", "pub.test", "localhost:1"):
            assert (await http.get("/healthz", headers={"Host": allowed})).status_code == 200
        assert (await http.get("/healthz", headers={"Origin": "https://app.test"})).status_code == 200
        assert (await http.get("/healthz", headers={"Host": "gw.test.other.test"})).status_code == 421


async def test_every_route_has_a_size_limit(world):
    async def with_no_length():
        yield b" " * 20_000

    world.configure(input={"max_file_mb": 0.01, "max_total_mb": 0.01})
    async with serve(world, max_body_mb=0.01) as served:
        for method, path in EVERY_ROUTE:
            response = await served.http.request(method, path, headers=BEARER, content=b" " * 20_000)
            assert outcome(response) == (413, "request_too_large"), path
        for path in ("/mcp", "/v1/complete", "/v1/analyses"):
            response = await served.http.post(path, headers=BEARER, content=with_no_length())
            assert outcome(response) == (413, "request_too_large"), path


@pytest.mark.slow
async def test_other_programs_share_the_ledger_each_under_its_source(world):
    async with serve(world) as served, served.connect() as agent:
        named = await served.complete(prompt="Say FACT-one", source="nightly-report")
        await served.complete(prompt="Say FACT-two", wait_seconds=0)
        await agent.answer("gemini_generate", prompt="Say FACT-three")
        calls = (await agent.call("router_logs"))["calls"]
        quota = (await served.http.get("/v1/quota", headers=BEARER)).json()

    assert "FACT-one" in named.json()["result"]
    assert [call["source"] for call in calls] == ["mcp", "http", "nightly-report"]
    assert sum(row["rpd_limit"] - row["rpd_left"] for row in quota["rows"]) == 3
    assert "file_upload_ticket" in quota["file_flow"]


async def test_a_bad_completion_is_refused_with_its_fix(world, gemini):
    bodies = {
        b"{": "bad_json",
        b"[1]": "bad_json",
        b"\xff\xfe\xfd": "bad_json",
        b"[" * 100_000: "bad_json",
        b"{}": "missing_prompt",
        b'{"prompt": "a", "source": "a\\nb"}': "invalid_argument",
        b'{"prompt": "%PDF-1.7\\n1 0 obj"}': "raw_document_inlined",
    }
    async with serve(world) as served:
        for body, code in bodies.items():
            response = await served.http.post("/v1/complete", content=body, headers=BEARER)
            assert outcome(response) == (400, code)
            assert response.json()["fix"]

    assert gemini.generations == []


async def test_a_spent_quota_is_http_429(world):
    world.limit(rpd=1)
    async with serve(world) as served:
        await served.complete(prompt="first", model="gemini-helium")
        response = await served.complete(prompt="second", model="gemini-helium")

    assert outcome(response) == (429, "quota_exhausted")


@pytest.mark.slow
async def test_a_remote_caller_reaches_nothing_on_this_machine(world, gemini):
    world.write("notes.txt", "FACT-local")
    photo = world.write("photo.png", samples.picture())
    tools = world.write("tools.yaml", "tools:\n  - {name: greet, description: Says hello, command: echo}\n")
    world.env |= {"GAMECODE_TOOLS_FILE": str(tools), "GEMINI_BIN": str(world.project / "no-gemini")}
    async with serve(world) as served, served.connect() as agent:
        refused = [
            await agent.failure("analyze_files", task="?", paths=["notes.txt"]),
            await agent.failure("analyze_files", task="?", paths=["missing.txt"]),
            await agent.failure("analyze_file", task="?", path=f"{gemini.url}/page"),
            await agent.failure("analyze_image_with_gemini", image_source=str(photo)),
        ]
        delegated = await agent.failure("gemini", PROMPT="Hello")
        listed = [tool.name for tool in (await agent.client.list_tools()).tools]

    assert {failure["error"] for failure in refused} == {"remote_not_allowed"}
    assert delegated.get("code", delegated["error"]) in ("remote_not_allowed", "unknown_tool")
    assert "greet" not in listed
    assert gemini.calls == []


@pytest.mark.slow
async def test_the_operator_turns_each_kind_of_access_on_by_itself(world, gemini):
    world.write("notes.txt", "FACT-local")
    tools = world.write("tools.yaml", "tools:\n  - {name: greet, description: Says hello, command: echo}\n")
    world.env["GAMECODE_TOOLS_FILE"] = str(tools)
    world.configure(remote={"paths": True, "commands": True})
    async with serve(world) as served, served.connect() as agent:
        answer = await agent.answer("analyze_files", task="?", paths=["notes.txt"])
        url = await agent.failure("analyze_file", task="?", path=f"{gemini.url}/page")
        listed = [tool.name for tool in (await agent.client.list_tools()).tools]

    assert "FACT-local" in answer["result"]
    assert "greet" in listed
    assert url["error"] == "remote_not_allowed"


@pytest.mark.slow
async def test_past_the_most_jobs_it_refuses_with_a_time_to_retry(world, gemini):
    release = threading.Event()
    gemini.cue(faults.hold(release))
    world.configure(max_jobs=1)
    async with serve(world) as served, served.connect() as agent:
        first = await agent.call("gemini_generate", prompt="first", wait_seconds=0)
        over_http = await served.complete(prompt="second")
        over_mcp = await agent.failure("gemini_generate", prompt="second")
        release.set()
        await agent.answer("analyze_result", request_id=first["request_id"])
        afterwards = await served.complete(prompt="second")

    assert outcome(over_http) == (429, "too_many_jobs")
    assert int(over_http.headers["retry-after"]) == over_mcp["retry_after_s"] > 0
    assert afterwards.status_code == 200


@pytest.mark.slow
async def test_sigterm_lets_an_open_call_finish(world, gemini):
    release, answers = threading.Event(), []
    gemini.cue(faults.hold(release))

    async def ask(served):
        answers.append(await served.complete(prompt="Say FACT-drained"))

    async def refuses_connections(url):
        async with plain_http(url) as http:
            while True:
                try:
                    await http.get("/healthz")
                except httpx2.TransportError:
                    return
                await anyio.sleep(0.02)

    with spawn(world) as (process, url):
        async with plain_http(url) as http, anyio.create_task_group() as tasks:
            tasks.start_soon(ask, Served(url, http))
            await until(lambda: gemini.generations)
            process.send_signal(signal.SIGTERM)
            await refuses_connections(url)
            release.set()
        await until(lambda: process.poll() is not None)
        complaints = process.stderr.read()

    assert (process.returncode, complaints) == (0, "")
    assert "FACT-drained" in answers[0].json()["result"]


@pytest.mark.slow
async def test_a_job_that_outlasts_the_drain_gets_a_handle_and_resumes(world, gemini, era):
    world.limit()
    gemini.cue(faults.hold(threading.Event()), containing="FACT-late")
    body, replies = log_text(400, {1: "early", 400: "late"}), []

    async def ask(agent):
        replies.append(await agent.call("analyze_large", task="?", body=body, chunk_tokens=6000, wait_seconds=600))

    async with serve(world, drain_seconds=0.01) as served, served.connect(era) as agent:
        await agent.client.list_tools()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask, agent)
            await until(lambda: any("FACT-late" in call.text for call in gemini.generations))
            await served.daemon.drain()
    [handle] = replies
    async with serve(world) as served, served.connect(era) as agent:
        answer = await agent.answer("analyze_result", request_id=handle["request_id"])

    assert handle["status"] == "running"
    assert {"FACT-early", "FACT-late"} <= set(answer["result"].replace(",", " ").split())


@pytest.mark.slow
async def test_a_completion_that_is_cut_off_says_how_to_join_its_job(world, gemini):
    gemini.cue(faults.hold(threading.Event()))
    replies = []

    async def ask(url):
        async with plain_http(url) as http:
            replies.append(await Served(url, http).complete(prompt="Say FACT-later"))

    async with anyio.create_task_group() as tasks, serve(world) as served:
        tasks.start_soon(ask, served.url)
        await until(lambda: gemini.generations)
    async with serve(world) as served:
        again = await served.complete(prompt="Say FACT-later", request_id=replies[0].json()["request_id"])

    assert outcome(replies[0]) == (503, "shutting_down")
    assert "FACT-later" in again.json()["result"]
    assert TOKEN not in json.dumps([reply.json() for reply in (*replies, again)])
