"""What every client can rely on: flat schemas, forgiving arguments, small results, and a clean stdout."""

import json
import os
import subprocess
import threading
from pathlib import Path

import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters, stdio_client

from gembridge.server import calling
from gembridge.server.tool import ServerOptions
from tests.fake_gemini import faults
from tests.support.world import COMMAND, KEY, until

SNAPSHOT = Path(__file__).with_name("tools.json")
LONG = "".join(f'Line {number} says "résumé" 🙂{" something" * 28}\n' for number in range(1000))


async def listed(agent):
    tools = (await agent.client.list_tools()).tools
    return [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools]


@pytest.mark.slow
async def test_the_tools_are_listed_with_no_key_and_match_their_snapshot(world, gemini, era):
    """After a deliberate change, run this with UPDATE_SNAPSHOTS=1."""
    del world.env["GEMINI_API_KEY"]
    async with world.spawn(era=era) as agent:
        tools = await listed(agent)
        failure = await agent.failure("gemini_generate", prompt="a")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOT.write_text(json.dumps(tools, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")

    assert tools == json.loads(SNAPSHOT.read_bytes())
    assert failure["error"] == "no_api_key" and "aistudio.google.com" in failure["fix"]
    assert gemini.calls == []


async def test_the_tool_list_is_small_flat_and_describes_every_parameter(world):
    async with world.connect() as agent:
        tools, instructions = await listed(agent), agent.client.instructions

    assert len(tools) == 13
    assert len(json.dumps(tools, separators=(",", ":"))) + len(instructions) <= 12_000
    parameters = [item for tool in tools for item in tool["inputSchema"]["properties"].items()]
    assert {name for name, _ in parameters} == {name for name, schema in parameters if schema.get("description")}
    for _, schema in parameters:
        assert schema["type"] in ("string", "integer", "number", "boolean", "array", "object")
        assert ("items" in schema) == (schema["type"] == "array")
        assert not schema.keys() & {"anyOf", "oneOf", "$ref"}
    assert not any("outputSchema" in tool for tool in tools)


async def test_toolsets_pick_a_subset_and_bring_analyze_result(world):
    async with world.connect(serving=ServerOptions(toolsets=("quota",))) as agent:
        assert [tool["name"] for tool in await listed(agent)] == ["quota_status", "router_logs", "analyze_result"]
    refused = world.run("stdio", "--toolsets", "quotas")
    assert refused.returncode == 2 and "quota, vision" in refused.stderr


async def test_arguments_are_repaired(world):
    world.write("a.txt", "FACT-a")
    loose = {"task": "What?", "chunk_tokens": "4000", "wait_seconds": None, "model": "", "wait_for_previous": True}
    async with world.connect() as agent:
        await agent.call("analyze_files", **loose, paths='["a.txt"]')
        answer = await agent.call("analyze_files", **loose, paths="a.txt", confirm_send_to_gemini="true")
    assert "FACT-a" in answer["result"]


@pytest.mark.parametrize(
    ("tool", "arguments", "nearest"),
    [
        ("analyze_files", {"task": "What?", "path": "a.txt"}, "paths"),
        ("analyze_files", {"task": "What?", "paths": ["a.txt"], "ignore": ["b"]}, ""),
        ("analyze_files", {"task": "What?", "paths": ["a.txt"], "is_private": True}, ""),
        ("gemini_generate", {"prompt": "What?", "paths": ["a.txt"]}, ""),
        ("gemini_generate", {"prompt": "What?", "session": "one"}, "session_id"),
        ("analyze_image_with_gemini", {"image_source": "a.png", "promt": "What?"}, "prompt"),
        ("gemini", {"PROMPT": "Fix it.", "aproval": "read_only"}, "approval"),
        ("analyze_result", {"request_id": "one", "cancelled": True}, "cancel"),
        ("quota_status", {"model": "flash"}, None),
    ],
)
async def test_an_unknown_argument_is_refused_before_any_request(world, gemini, tool, arguments, nearest):
    world.write("a.txt", "FACT-a")
    world.configure(consent="off")
    async with world.connect() as agent:
        failure = await agent.failure(tool, **arguments)
    assert failure.get("code", failure["error"]) == "invalid_argument" and gemini.calls == []
    assert repr(list(arguments)[-1]) in failure.get("message", failure["error"])
    assert failure["fix"].startswith("Give no arguments" if nearest is None else f"Did you mean `{nearest}")


async def test_the_arguments_that_n8n_adds_pass(world):
    added = dict.fromkeys(("toolCallId", "tool", "sessionId", "chatInput", "action"), "x")
    async with world.connect() as agent:
        assert "result" in await agent.answer("gemini_generate", prompt="a", **added)


@pytest.mark.parametrize("nothing", ["null", "", "None", "undefined"])
async def test_placeholders_mean_that_an_argument_was_left_out(world, gemini, nothing):
    world.write("a.txt", "FACT-a")
    blank = dict.fromkeys(("request_id", "json_schema", "thinking_level", "model"), nothing) | {"max_output_tokens": 0}
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="my first secret", session_id=nothing, **blank)
        await agent.answer("gemini_generate", prompt=nothing or "second", session_id=nothing, **blank)
        read = await agent.answer(
            "analyze_files", task="?", paths=["a.txt"], upload_ids=nothing, chunk_tokens=0, **blank
        )

    assert "my first secret" not in str(gemini.calls[1].body) and (nothing or "second") in str(gemini.calls[1].body)
    assert "FACT-a" in read["result"]


@pytest.mark.parametrize("client", ["claude-ai", "cursor-vscode"])
async def test_a_client_with_a_fixed_limit_gets_a_handle_in_time(world, gemini, era, client, monkeypatch):
    monkeypatch.setattr(calling, "HANDLE_SECONDS", 0)
    gemini.cue(faults.hold(release := threading.Event()))
    async with world.connect(era, client_info=types.Implementation(name=client, version="1")) as agent:
        handle = await agent.call("gemini_generate", prompt="a", wait_seconds=600)
        assert (await agent.call("analyze_result", request_id=handle["request_id"], wait_seconds=600))["status"]
        release.set()
        assert "result" in await agent.answer("analyze_result", request_id=handle["request_id"])


async def test_there_are_no_resource_templates(world, era):
    async with world.connect(era) as agent:
        assert (await agent.client.list_resource_templates()).resource_templates == []


async def test_the_quota_resource_is_the_quota_tool(world, era):
    async with world.connect(era) as agent:
        await agent.answer("gemini_generate", prompt="a")
        [resource] = (await agent.client.list_resources()).resources
        [content] = (await agent.client.read_resource(resource.uri)).contents
        status = await agent.call("quota_status")

    assert str(resource.uri) == "quota://status"
    assert json.loads(content.text).keys() == status.keys()
    assert json.loads(content.text)["rows"][0]["rpd_left"] == status["rows"][0]["rpd_left"] == 19


@pytest.mark.slow
async def test_a_300_kb_answer_is_paged_with_no_new_request(world, gemini):
    gemini.cue(faults.reply(LONG))
    async with world.connect() as agent:
        first = await agent.answer("gemini_generate", prompt="a")
    async with world.connect() as agent:
        rest = await agent.read_on(first["request_id"], first["next_offset"])
        past = await agent.failure("analyze_result", request_id=first["request_id"], offset=10**7)

    assert first["result"] + rest == LONG
    assert first["meta"]["truncated"] and past["error"] == "invalid_argument"
    assert len(gemini.calls) == 1


async def test_result_max_chars_sets_the_first_page_and_loses_nothing(world):
    async with world.connect() as agent:
        first = await agent.answer("analyze_large", task="What?", body="FACT-a", result_max_chars=7)
        rest = await agent.read_on(first["request_id"], first["next_offset"])
    assert (first["result"], rest) == ("The sta", "nd-in saw FACT-a [1].")


async def test_long_json_is_never_shown_cut(world, gemini):
    gemini.cue(faults.reply(json.dumps({"text": LONG})))
    async with world.connect() as agent:
        first = await agent.answer("gemini_generate", prompt="a", output_format="json")
        whole = await agent.read_on(first["request_id"], first["next_offset"])
    assert (first["result"], json.loads(whole)) == ("", {"text": LONG})


@pytest.mark.slow
async def test_thousands_of_citations_are_counted_and_paged(world):
    async with world.connect() as agent:
        first = await agent.answer("analyze_large", task="What?", body="".join(f"FACT-{n}\n" for n in range(1500)))
        more = first["meta"]["more"]["citations"]
        citations = json.loads(await agent.read_on(more["request_id"]))
    assert [cited["line"] for cited in citations] == list(range(1, more["count"] + 1)) == list(range(1, 1501))


@pytest.mark.parametrize("args", [[], ["stdio"]], ids=["bare", "stdio"])
@pytest.mark.slow
def test_with_debug_logging_stdout_holds_only_json_rpc_and_no_log_holds_a_key_or_a_body(world, gemini, args):
    world.env["GEMBRIDGE_LOG_LEVEL"] = "debug"
    gemini.cue(faults.echo_key())
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "gemini_generate", "arguments": {"prompt": "private"}}},
    ]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, *args], env=world.env, cwd=world.project, text=True, **pipes) as server:
        server.stdin.writelines(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        server.stdin.flush()
        received = [json.loads(server.stdout.readline())]
        while received[-1].get("id") != 2:
            received.append(json.loads(server.stdout.readline()))
        rest, logged = server.communicate()

    assert {message["jsonrpc"] for message in received} == {"2.0"} and rest == ""
    for log in (logged, (world.home / "logs" / "gembridge.log").read_text()):
        assert "malformed" in log
        assert KEY not in log and "private" not in log


@pytest.mark.slow
@pytest.mark.parametrize("has_key", [True, False])
async def test_only_a_server_with_a_key_loads_the_provider_ahead_and_it_sends_nothing(world, gemini, tmp_path, has_key):
    env = world.env | {"PYTHONPROFILEIMPORTTIME": "1"} | ({} if has_key else {"GEMINI_API_KEY": ""})
    server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "stdio"], env=env, cwd=world.project)
    with (imports := tmp_path / "imports").open("w") as errors:
        async with Client(stdio_client(server, errors)) as client:
            assert "sqlalchemy" not in imports.read_text()
            await client.list_tools()
            if has_key:
                await until((world.home / "state.db-wal").exists)
            await client.call_tool("quota_status", {})
    assert ("gembridge.models.gemini.provider" in imports.read_text(), gemini.calls) == (has_key, [])
    assert "google.genai" not in imports.read_text()
