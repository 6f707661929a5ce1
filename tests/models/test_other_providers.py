"""Every tool through a llama.cpp or an Ollama, with no Google key."""

import json
import re
import threading

import anyio
import pytest

from tests.fake_servers import FakeLlama
from tests.fake_servers.base import tokens_of
from tests.fake_servers.llama import error
from tests.sources import samples
from tests.support.world import log_text, marks, until

pytestmark = pytest.mark.slow

FACTS = {5: "first", 140: "middle", 295: "last"}
ALL = {f"FACT-{name}" for name in FACTS.values()}
LOG = log_text(300, FACTS)
TASK = "Which errors are there?"


async def ask(world, tool="analyze_large", **arguments):
    async with world.connect() as agent:
        return await agent.answer(tool, **arguments)


async def refusal(world, tool="gemini_generate", **arguments):
    async with world.connect() as agent:
        return await agent.failure(tool, **(arguments or {"prompt": "Hello"}))


async def test_an_input_of_several_contexts_is_read_whole_and_never_names_google(world, local, gemini):
    world.write("app.log", LOG)
    async with world.connect() as agent:
        notice = await agent.call("analyze_files", task=TASK, paths=["app.log"])
        answer = await agent.answer("analyze_files", task=TASK, paths=["app.log"])
        quota = await agent.call("quota_status")
    assert marks(answer["result"]) == ALL and answer["report"].endswith("clean run")
    assert [line for line in LOG.splitlines() if line not in local.seen] == []
    assert answer["meta"]["models_used"] == ["local/tiny"] and answer["meta"]["chunks"]["count"] > 3
    assert f"local/tiny at {local.url}/v1" in notice["notice"]
    assert not re.search("Google|Gemini|reset_eta_pt|9999", json.dumps([notice, answer]))
    assert (quota["recommended_model"], quota["reset_eta_pt"], quota["rows"]) == ("local/tiny", None, [])
    assert quota["providers"][0]["requests_today"] == len(local.chats) == answer["meta"]["requests_spent"]
    assert (gemini.calls, local.most_at_once) == ([], 1)


async def test_an_investigation_picks_what_fits(world, local):
    for number in range(30):
        world.write(f"src/part{number}.py", "".join(f"def step_{number}_{n}():\n    return {n}\n" for n in range(40)))
    world.write("src/retry.py", "def retry_delay():\n    return 'FACT-delay'\n")
    answer = await ask(world, "investigate", task="What does retry_delay return?", paths=["src"])
    assert marks(answer["result"]) == {"FACT-delay"} and answer["report"].endswith("searched")
    assert [len(tokens_of(chat.text)) < 4096 for chat in local.chats] == [True]


async def test_more_notes_than_one_request_holds_are_merged_in_levels(world, llama):
    log = log_text(1500, {line: f"n{line}" for line in range(10, 1500, 20)})
    answer = await ask(world, task=TASK, body=log)
    assert marks(answer["result"]) == marks(log) and answer["report"].endswith("clean run")
    assert sum("[CHUNK" not in chat.text for chat in llama.chats) > 1 and all(chat.seen for chat in llama.chats)


async def test_each_file_gets_its_row(world, local):
    for name in "abcde":
        world.write(f"notes/{name}.txt", f"FACT-{name}\n")
    answer = await ask(world, "analyze_files", task=TASK, paths=["notes"], each=True)
    assert all(f"FACT-{name}" in answer["result"] for name in "abcde") and answer["report"].endswith("clean run")


async def test_a_server_that_gives_no_token_count_is_not_taken_on_trust(world, llama):
    llama.script = [(200, {"choices": [{"message": {"content": "<think>Hm</think> Yes"}, "finish_reason": "stop"}]})]
    answer = await ask(world, "gemini_generate", prompt="Well?")
    assert answer["result"] == "Yes" and "would go unnoticed" in answer["meta"]["warnings"][0]


async def test_a_conversation_and_json_work_whatever_patterns_the_schema_has(world, local):
    schema = {"type": "object", "properties": {"pattern": {"type": "string", "pattern": "FACT"}}}
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="Keep FACT-one\u2028", session_id="s")
        second = await agent.answer("gemini_generate", prompt="Well?", session_id="s", json_schema=schema)
        any_json = await agent.answer("gemini_generate", prompt="FACT-two", output_format="json")
    assert json.loads(second["result"]) == {"pattern": "FACT-one"}
    assert json.loads(any_json["result"]) == {"text": "FACT-two"}
    assert [message["role"] for message in local.chats[1].body["messages"]][-3:] == ["user", "assistant", "user"]


@pytest.mark.parametrize("settings", [{}, {"api": "openai"}, {"api": "ollama", "context_tokens": 8192}])
async def test_an_ollama_is_asked_by_its_own_route_with_its_real_context(world, ollama, settings):
    ollama.as_only_provider(world, **settings)
    await ask(world, "gemini_generate", prompt="Hello")
    [chat] = ollama.chats
    assert (chat.path, chat.body["truncate"], chat.body["shift"]) == ("/api/chat", False, False)
    assert chat.body["options"]["num_ctx"] == settings.get("context_tokens", 4096)


@pytest.mark.parametrize(
    ("entry", "most"),
    [({"max_model_len": 8192}, 2048), ({"context_length": 12_000, "top_provider": {}}, 3000), ({}, 1024)],
    ids=["vllm", "openrouter", "silent"],
)
async def test_other_servers_tell_their_context_in_their_own_way(world, llama, entry, most):
    llama.listing = [{"id": "other", "max_model_len": 99_999}, {"id": "Qwen/Qwen3-8B", **entry}]
    answer = await ask(world, "gemini_generate", prompt="Hello", model="local/Qwen/Qwen3-8B")
    body = llama.chats[0].body
    assert (body["model"], body["max_tokens"], "plugins" in body) == ("Qwen/Qwen3-8B", most, "top_provider" in entry)
    assert ("context_tokens" in str(answer["meta"]["warnings"])) == (not entry)
    assert "It has other, Qwen/Qwen3-8B" in (await refusal(world))["message"]


@pytest.mark.parametrize("keeps", [256, 900, 1500, 2048])
async def test_a_prompt_that_the_server_cut_is_never_reported_as_read(world, llama, keeps):
    llama.keeps = keeps
    prose = "".join(f"The keeper of the light wrote down the weather once more, as FACT-{n}.\n" for n in range(200))
    async with world.connect() as agent:
        answer, failed = await agent.raw("analyze_large", task=TASK, body=prose, wait_seconds=100)
    if keeps == 256:
        assert failed and answer["error"] == "too_large"
    else:
        whole = "".join(chat.text for chat in llama.chats if chat.seen == chat.text)
        assert answer["meta"]["coverage"] == 1 and [line for line in prose.splitlines() if line not in whole] == []


async def test_a_count_that_is_round_by_chance_costs_one_more_request_and_no_error(world, llama):
    answer = await ask(world, "gemini_generate", prompt="1" * 1023)
    assert (answer["report"].endswith("clean run"), answer["meta"]["requests_spent"]) == (True, 2)


@pytest.mark.parametrize("knows_truncate", [True, False])
async def test_text_that_is_denser_than_estimated_is_cut_again(world, ollama, knows_truncate):
    ollama.knows_truncate = knows_truncate
    dense = "".join(f"{'ก' * 40} FACT-n{n}\n" for n in range(120))
    answer = await ask(world, task=TASK, body=dense)
    whole = "".join(chat.text for chat in ollama.chats if chat.seen == chat.text)
    assert any(chat.seen != chat.text for chat in ollama.chats)
    assert answer["meta"]["coverage"] == 1 and marks(whole) == marks(dense)


async def test_chinese_fits_at_once_and_what_is_learned_stays_with_its_provider(world, llama):
    body = "".join(f"第{n % 9}段：今天的会议讨论了新的发布计划，以及测试中发现的各种问题。\n" for n in range(300))
    answer = await ask(world, task=TASK, body=body)
    assert answer["report"].endswith("clean run") and all(chat.seen for chat in llama.chats)
    world.env["GEMINI_API_KEY"] = "test-key-one"
    world.write("zh.txt", body)
    plan = ["ask", "--plan", "--json", "--model", "gemini-3.8-flash", TASK, "zh.txt"]
    after = json.loads(world.run(*plan).stdout)["tokens"]
    world.env["GEMBRIDGE_HOME"] = str(world.user_home / "new")
    assert json.loads(world.run(*plan).stdout)["tokens"] == after


async def test_notes_that_call_themselves_rewrites_are_still_merged(world, llama):
    llama.calls_all_rewrites = True
    answer = await ask(world, task=TASK, body=LOG)
    assert answer["result"] == "FACT-first FACT-middle FACT-last" and answer["report"].endswith("clean run")
    translated = await ask(world, task="Translate it into French.", body=log_text(60))
    assert "abridged" in translated["report"]


async def test_repeated_findings_leave_room_for_the_answer(world, local):
    local.repeats_findings = True
    answer = await ask(world, task=TASK, body="FACT-one\n", max_output_tokens=160)
    assert answer["result"] == "FACT-one" and answer["report"].endswith("clean run")
    world.write("a.txt", "FACT-two\n")
    answer = await ask(world, "investigate", task=TASK, paths=["a.txt"], max_output_tokens=160)
    assert answer["result"] == "FACT-two" and '"maxItems": 1}, "needs_everything"' in json.dumps(local.chats[-1].body)


async def test_a_model_that_is_loading_is_waited_for(world, llama, clock):
    llama.loading, llama.script = 5, [error(503, "Loading model", "unavailable_error")] * 6
    answer = await ask(world, "gemini_generate", prompt="FACT-up")
    assert (answer["result"], answer["meta"]["requests_spent"]) == ("FACT-up", 1)


@pytest.mark.parametrize(
    ("response", "code"),
    [
        ((200, {"error": {"code": 402, "message": "No credit"}}), "billing_stopped"),
        (
            (200, ['data: {"choices": [{"delta": {"content": "Half"}}]}\n', 'data: {"error": "boom"}\n']),
            "provider_error",
        ),
        ((200, ['data: {"choices": [{"delta": {"content": "Half"}}]}\n']), "network_error"),
        ((200, {"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}), "empty_answer"),
        ((200, "<html>"), "network_error"),
        ((400, {"error": "no such option"}), "bad_request"),
        ((404, {"error": "gone"}), "model_unavailable"),
        ((429, {"error": "slow down"}, {"Retry-After": "2"}), "rate_limited"),
    ],
)
async def test_an_error_names_the_model_and_sets_nothing_aside(world, llama, clock, response, code):
    llama.script = [response] * 9
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="FACT-a")
        llama.script = []
        assert (await agent.answer("gemini_generate", prompt="FACT-a"))["result"] == "FACT-a"
    assert failure["error"] == code and "local/tiny" in failure["message"]
    assert not re.search("Google|Gemini|AI Studio", str(failure), re.IGNORECASE)


async def test_a_server_that_is_down_or_lacks_the_model_says_what_to_do(world, ollama):
    missing = await refusal(world, prompt="Hello", model="local/qwen3:8b")
    assert missing["error"] == "model_unavailable" and "tiny:latest" in missing["message"]
    assert "local/qwen3:8b" in (await refusal(world, prompt="Hello", model="qwen3:8b"))["message"]
    ollama.stop()
    down = await refusal(world)
    assert ollama.url in down["message"] and "providers.local.base_url" in down["fix"]


@pytest.mark.parametrize("parallel", [1, 2])
async def test_jobs_of_several_servers_share_what_the_model_runs_at_once(world, llama, parallel):
    llama.as_only_provider(world, parallel=parallel)
    llama.slots, llama.gate = 2, threading.Event()
    async with world.connect() as one, world.spawn() as other:
        jobs = [(agent, f"job{number}") for number, agent in enumerate([one, other, one, other])]
        for agent, name in jobs:
            await agent.call("gemini_generate", prompt=f"FACT-{name}", request_id=name, wait_seconds=0)
        await until(lambda: len(llama.running) >= parallel)
        waiting = set()
        while len(waiting) < len(jobs) - parallel:
            assert len(llama.running) == parallel
            handles = [await agent.call("analyze_result", request_id=name, wait_seconds=0) for agent, name in jobs]
            waiting = {handle["request_id"] for handle in handles if "which is busy" in str(handle)}
            await anyio.sleep(0.02)
        llama.gate.set()
        for agent, name in jobs:
            assert (await agent.answer("analyze_result", request_id=name))["result"] == f"FACT-{name}"
    assert llama.most_at_once == parallel


async def test_slots_that_turn_out_to_share_a_context_are_used_one_at_a_time(world, llama, clock):
    llama.as_only_provider(world, parallel=4)
    llama.script = [error(500, "Context size has been exceeded.")] * 3
    answer = await ask(world, task=TASK, body=LOG)
    assert marks(answer["result"]) == ALL and answer["report"].endswith("clean run")


async def test_media_that_the_model_cannot_take_is_listed_or_refused(world, local):
    secret = "ghp_" + "a1B2" * 9
    world.write("a.pdf", samples.pdf("Nothing", f"FACT-page {secret}", samples.SCAN))
    world.write("b.png", samples.picture())
    world.write("c.wav", samples.sound(1))
    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task=TASK, paths=["a.pdf", "b.png", "c.wav"])
        alone = await agent.failure("investigate", task=TASK, paths=["c.wav"])
        vision = await agent.failure("analyze_image_with_gemini", image_source="b.png")
    assert [(cited["path"], cited["page"]) for cited in answer["meta"]["citations"]] == [("a.pdf", 2)]
    assert [skip["reason"] for skip in answer["meta"]["skipped"]] == [
        "local/tiny cannot take images",
        "local/tiny cannot take audio",
    ]
    assert "partly read" in answer["report"] and secret not in local.seen
    assert (alone["error"], "media_not_supported" in str(vision), len(local.chats)) == ("media_not_supported", True, 1)


async def test_a_model_that_sees_gets_the_image_in_a_format_that_it_reads(world, local):
    local.vision = True
    world.write("b.webp", samples.picture("WEBP"))
    async with world.connect() as agent:
        notice = await agent.call("analyze_image_with_gemini", image_source="b.webp")
        await agent.answer("analyze_image_with_gemini", image_source="b.webp")
    assert local.url in notice["notice"] and "Google" not in notice["notice"]
    assert re.search('"(data:image/png;base64,)?iVBORw0KGgo', json.dumps(local.chats[0].body))


async def test_a_key_goes_only_to_its_own_provider_and_is_masked(world, llama, gemini, clock):
    key = "plain words as a key"
    world.env |= {"MINE": key, "GEMINI_API_KEY": "test-key-one"}
    llama.key = key
    with FakeLlama() as other:
        providers = {"local": {"base_url": f"{llama.url}/v1", "api_key_env": "MINE"}}
        world.configure(providers=providers | {"other": {"base_url": f"{other.url}/v1"}})
        async with world.connect() as agent:
            for model in ("local/tiny", "other/tiny", "gemini-3.8-flash"):
                await agent.answer("gemini_generate", prompt=f"Use {key} and test-key-one", model=model)
            asked = len(other.requests)
            llama.script = [(307, {}, {"Location": f"{other.url}/v1/chat/completions"})] * 3
            redirected = await agent.failure("gemini_generate", prompt="Again")
            llama.key = "another"
            refused = await agent.failure("gemini_generate", prompt="Again")
    assert {headers.get("Authorization") for _, headers in llama.requests} == {f"Bearer {key}"}
    assert {headers.get("Authorization") for _, headers in other.requests} == {None}
    assert len(other.requests) == asked and "redirects" in redirected["message"]
    assert refused["error"] == "invalid_api_key" and "providers.local.api_key_env" in refused["fix"]
    everything = str([refused, llama.chats, other.chats, other.requests, [call.text for call in gemini.generations]])
    assert key not in everything and "test-key-one" not in everything + str(llama.requests)


async def test_a_provider_on_loopback_is_not_reached_through_a_proxy(world, llama, web):
    world.env |= dict.fromkeys(("HTTP_PROXY", "ALL_PROXY"), web.url(""))
    assert (await ask(world, "gemini_generate", prompt="FACT-direct"))["result"] == "FACT-direct"
    assert web.requests == []
