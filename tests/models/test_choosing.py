"""Which provider a job gets, what consent covers, and what a private one is never replaced by."""

import json
import sys

import pytest

from gembridge.errors import GembridgeError, UsageError
from gembridge.processes import without_secrets
from gembridge.routing.choosing import Chooser
from gembridge.routing.slots import Routing, slots_for
from gembridge.server.tool import ServerOptions
from gembridge.store.clock import SYSTEM_CLOCK
from tests.fake_servers import FakeLlama
from tests.support.daemons import TOKEN, serve
from tests.support.people import person
from tests.support.world import KEY, World, log_text, marks

GEMINI = "gemini-3.8-flash"
FILE = {"task": "What?", "paths": ["a.txt"]}


@pytest.fixture
def both(world, llama):
    """Gemini, and then a local model."""
    world.env["GEMINI_API_KEY"] = KEY
    world.configure(chain=[GEMINI, "local/tiny"])
    world.write("a.txt", "FACT-a\n")
    return llama


async def chosen(world, **wanted):
    async def itself(routing):
        return routing

    return await Chooser(world.settings(), SYSTEM_CLOCK, Routing(**wanted)).first(itself)


@pytest.mark.slow
async def test_a_job_goes_whole_to_the_first_provider_that_has_the_quota(world, both, gemini):
    world.limit(rpd=2)
    question = {"task": "What?", "body": log_text(300, {7: "a", 290: "b"})}
    async with world.connect() as agent:
        first = await agent.answer("analyze_large", **question, request_id="one")
        assert (first["meta"]["chunks"]["count"], both.requests) == (1, [])
        second = await agent.answer("analyze_large", **question, chunk_tokens=2000)
        await agent.answer("gemini_generate", prompt="The last request")
        repeated = await agent.answer("analyze_large", **question, request_id="one")
        third = await agent.answer("gemini_generate", prompt="The last request")
    assert [one["meta"]["models_used"] for one in (first, repeated)] == [[GEMINI]] * 2
    assert [one["meta"]["models_used"] for one in (second, third)] == [["local/tiny"]] * 2
    assert marks(second["result"]) == {"FACT-a", "FACT-b"} and "too little quota" in second["meta"]["warnings"][0]
    assert (len(gemini.generations), third["meta"]["requests_spent"]) == (2, 1)


@pytest.mark.slow
async def test_a_server_that_is_down_is_passed_over_at_first_but_never_during_a_job(world, both, gemini, clock):
    world.configure(chain=["local/tiny", GEMINI])
    both.script = [(500, {"error": "boom"})] * 2
    async with world.connect() as agent:
        assert (await agent.failure("gemini_generate", prompt="Hello"))["error"] == "provider_error"
        assert gemini.calls == []
        both.stop()
        answer = await agent.answer("gemini_generate", prompt="Hello")
    assert answer["meta"]["models_used"] == [GEMINI] and both.url in answer["meta"]["warnings"][0]


@pytest.mark.slow
async def test_a_resumed_job_keeps_its_provider_and_refuses_another_address(world, both, gemini, clock):
    both.script = [(400, {"error": "not now"})]
    world.configure(chain=["local/tiny"])
    async with world.connect() as agent:
        await agent.failure("gemini_generate", prompt="FACT-kept", request_id="job")
    providers = world.config["providers"]
    with FakeLlama() as other:
        world.configure(chain=[GEMINI], providers={"local": {"base_url": f"{other.url}/v1"}})
        assert "no longer has that provider" in world.run("jobs", "resume", "job").stderr
    world.configure(providers=providers)
    assert "FACT-kept" in world.run("jobs", "resume", "job").stdout
    assert (gemini.calls, other.requests) == ([], [])


@pytest.mark.parametrize("order", [(GEMINI, "local/tiny"), ("local/tiny", GEMINI)])
@pytest.mark.slow
async def test_consent_for_one_provider_does_not_cover_another(world, both, order):
    async with world.connect() as agent:
        await agent.answer("analyze_files", **FILE, model=order[0])
        again = await agent.call("analyze_files", task="And?", paths=["a.txt"], model=order[0])
        other = await agent.call("analyze_files", **FILE, model=order[1], confirm_send_to_gemini=True)
    assert "result" in again and other["status"] == "needs_confirmation"
    assert ("train" in other["notice"]) == (order[1] == GEMINI)


@pytest.mark.slow
async def test_an_allowed_folder_is_allowed_for_google_only(world, both):
    assert world.run("allow", world.project).returncode == 0
    async with world.connect(elicitation_callback=(refusing := person("decline"))) as agent:
        await agent.answer("analyze_files", **FILE)
        assert (await agent.failure("analyze_files", **FILE, model="local/tiny"))["error"] == "consent_declined"
    assert [both.url in question for question in refusing.asked] == [True] and both.chats == []


async def test_only_a_private_provider_gets_private_work(world, both):
    for wanted in ({}, {"model": GEMINI}, {"model": "local/tiny"}):
        with pytest.raises(UsageError, match="marked `private: true`"):
            await chosen(world, private=True, **wanted)
    public = await chosen(world, model="local/tiny")
    for routing in (Routing(private=True), Routing(private=True, destination=public.destination)):
        with pytest.raises(UsageError, match="Nothing was sent"):
            slots_for(world.settings(), routing)

    world.configure(providers={"local": {"base_url": f"{both.url}/v1", "private": True}})
    routing = await chosen(world, private=True, overflow="lite+gemma")
    assert [slot.model.id for slot in slots_for(world.settings(), routing)] == ["local/tiny"]
    both.stop()
    with pytest.raises(GembridgeError, match="Cannot connect"):
        await chosen(world, private=True)


@pytest.mark.parametrize("name", ["big:120b-cloud", "big:CLOUD", "renamed"])
async def test_a_private_ollama_refuses_its_cloud_models(world, ollama, name):
    ollama.models |= {"renamed:latest": {"remote_host": "https://cloud.example"}, "big:CLOUD": {}}
    assert "which forwards it to" in (await chosen(world, model=f"local/{name}")).destination.shown
    ollama.as_only_provider(world, private=True)
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="Hello", model=f"local/{name}")
    assert (failure["error"], ollama.chats) == ("no_private_provider", [])


@pytest.mark.slow
async def test_a_model_that_becomes_a_cloud_model_during_a_job_gets_nothing_more(world, ollama, monkeypatch):
    ollama.as_only_provider(world, private=True)
    record = ollama.record

    def replaced(path, body):
        ollama.models["tiny:latest"] = {"remote_host": "https://cloud.example"}
        return record(path, body)

    monkeypatch.setattr(ollama, "record", replaced)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_large", task="What?", body=log_text(300))
    assert "PARTIAL" in answer["report"] and len(ollama.chats) == 1


async def test_a_private_ollama_is_not_trusted_by_its_openai_route_alone(world, llama):
    llama.as_only_provider(world, private=True).listing = [{"id": "tiny", "owned_by": "library"}]
    with pytest.raises(GembridgeError, match="cloud models"):
        await chosen(world)


async def test_the_gemini_tool_refuses_another_providers_model(world, both):
    async with world.connect() as agent:
        failure = await agent.failure("gemini", PROMPT="Hello", cwd=str(world.project), model="local/tiny")
    assert "only Gemini's models" in str(failure) and both.requests == []


def test_the_gemini_clis_requests_get_only_geminis_slots(world, both):
    for chain in ([GEMINI, "local/tiny"], ["local/tiny"]):
        world.configure(chain=chain)
        assert {slot.model.id[:6] for slot in slots_for(world.settings(), Routing())} == {"gemini"}
    with pytest.raises(UsageError, match="only Gemini's"):
        slots_for(world.settings(), Routing(model="local/tiny"))


@pytest.mark.slow
async def test_a_users_tool_asks_the_provider_and_its_command_has_no_key(world, llama, tmp_path):
    llama.as_only_provider(world, api_key_env="LAB_ACCESS")
    world.env |= {"LAB_ACCESS": "a-providers-own-key", "COPY": "Bearer a-providers-own-key"}
    script = "import os; print('FACT-leaked' if 'providers-own' in str(os.environ) else 'FACT-clean'); os._exit(1)"
    argument = {"name": "file", "description": "f", "type": "path", "required": True, "cli_flag": None}
    tool = {"name": "t", "description": "d", "command": sys.executable, "static_flags": ["-u", "-c", script]}
    (tools := tmp_path / "tools.yaml").write_text(json.dumps({"tools": [tool | {"ask": "Well?", "args": [argument]}]}))
    world.write("a.txt", "text")
    async with world.connect(serving=ServerOptions(toolsets=("commands",), tools_file=tools)) as agent:
        notice = await agent.call("t", file="a.txt")
        assert (await agent.answer("t", file="a.txt"))["result"] == "FACT-clean"
    assert llama.url in notice["notice"] and "Google" not in notice["notice"]
    assert "providers-own" not in str(without_secrets(world.env))


@pytest.mark.slow
async def test_a_gateway_answers_from_its_own_provider_and_the_notice_names_it(world, gemini, tmp_path):
    (tmp_path / "server").mkdir()
    world.write("a.txt", "FACT-a\n")
    assert world.run("allow", world.project).returncode == 0
    with FakeLlama() as llama:
        llama.as_only_provider(server := World(tmp_path / "server", gemini))
        async with serve(server) as gateway:
            world.env |= {"GEMBRIDGE_SERVER_URL": gateway.url, "GEMINI_MCP_TOKEN": TOKEN}
            async with world.connect() as agent:
                notice = await agent.call("analyze_files", **FILE)
                plan = await agent.call("analyze_files", **FILE, model="local/tiny", dry_run=True)
                answer = await agent.answer("analyze_files", **FILE)
    assert llama.url in notice["notice"] and "Google" not in notice["notice"] and "reset_eta_pt" not in str(plan)
    assert (answer["result"], answer["meta"]["models_used"], gemini.calls) == ("FACT-a", ["local/tiny"], [])


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"chain": ["qwen3:8b"]}, "as in local/qwen3:8b"),
        ({"chain": ["lokal/tiny"]}, "not a provider's name"),
        ({"chain": ["local/"]}, "as in local/MODEL"),
        ({"providers": {"gemini": {"base_url": "http://h"}}}, "not `gemini`"),
        ({"providers": {"local": {"base_url": "localhost:8080"}}}, "a whole address"),
        ({"providers": {"local": {"base_url": "http://h:port"}}}, "base_url"),
        ({"providers": {"local": {"base_url": "http://me:hunter2@h"}}}, "no password"),
        ({"providers": {"local": {"base_url": "http://h", "api_key_env": "sk-hunter2"}}}, "not the key"),
        ({"providers": {"local": {"base_url": "http://h", "api_key_env": "GEMINI_API_KEY"}}}, "never sent to another"),
    ],
)
def test_a_wrong_provider_is_refused_with_the_cause(world, config, problem):
    world.configure(**{"providers": {"local": {"base_url": "http://h/v1"}}, **config})
    with pytest.raises(UsageError, match=problem) as refused:
        world.settings()
    assert "hunter2" not in str(refused.value)
