"""The tool's contract, and the faults that the real CLI cannot be made to show, with a script in its place."""

import json
from pathlib import Path

import mcp_types as types
import pytest

from gembridge.agent import turn
from gembridge.server.tool import ServerOptions
from tests.agent.helpers import processes_of, program, with_cli
from tests.sources.samples import picture
from tests.support.world import marks

# A CLI that runs `on_prompt`, which by default answers with what the CLI was given.
SCRIPTED = """
asked = {}
send = lambda **message: print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
def say(text):
    update = {"sessionUpdate": "agent_message_chunk", "content": {"text": text}}
    send(method="session/update", params={"sessionId": "scripted-1", "update": update})
for line in sys.stdin:
    request = json.loads(line)
    asked[request["method"]] = request["params"]
    if request["method"] == "session/prompt":
        %s
    send(id=request["id"], result={"sessionId": "scripted-1", "stopReason": "end_turn"})
"""
ECHO = SCRIPTED % 'say(json.dumps({**asked, "key": os.environ["GEMINI_API_KEY"][::-1]}))'


@pytest.fixture
def script(world):
    world.configure(consent="off")

    def install(source=ECHO):
        world.env["GEMINI_BIN"] = str(program(world, "Program Files/gemini", source))

    install()
    return install


async def echoed(agent, **arguments):
    return json.loads((await agent.call("gemini", **{"PROMPT": "Hello", **arguments}))["agent_messages"])


async def test_the_listing_is_small_and_true(world):
    async def listed():
        async with world.connect(serving=ServerOptions(toolsets=("agent",))) as agent:
            return {tool.name: tool for tool in (await agent.client.list_tools()).tools}

    tools = await listed()
    assert tools.keys() == {"gemini", "analyze_result"}
    assert len(tools["gemini"].model_dump_json(by_alias=True, exclude_none=True)) <= 1500
    assert tools["gemini"].input_schema["required"] == ["PROMPT"]
    assert tools["gemini"].input_schema["properties"].keys() == {
        *("PROMPT", "SESSION_ID", "sandbox", "return_all_messages", "model", "timeout_secs"),
        *("cwd", "approval", "wait_seconds", "max_requests", "confirm_send_to_gemini"),
    }
    assert tools["gemini"].annotations.destructive_hint
    world.configure(agent={"approval": "read_only"})
    assert (await listed())["gemini"].annotations.read_only_hint


async def test_a_bad_argument_is_refused_in_the_tools_own_shape_and_starts_nothing(world, script):
    script("open(os.path.expanduser('~/started'), 'w')")
    world.write("file.txt", "")
    (world.project / "link").symlink_to(world.user_home)
    refusals = {
        "invalid_argument": [
            *({"PROMPT": prompt} for prompt in (None, " \n", ["a"])),
            *({"timeout_secs": seconds} for seconds in (0, 3601, "soon")),
            {"max_requests": 0},
            *({"model": model} for model in ("--yolo", "x & echo hi > marker")),
            *({"approval": "yolo"}, {"wait_seconds": -1}, {"sandbox": "perhaps"}),
        ],
        "invalid_session": [{"SESSION_ID": id_} for id_ in ("latest", " Latest ", 1, "007", "--yolo", "a/b", "x & y")],
        "approval_not_allowed": [{"approval": "all"}],
        "outside_roots": [{"cwd": cwd} for cwd in ("..", "link", str(world.home))],
        "not_a_folder": [{"cwd": cwd} for cwd in ("file.txt", "x & echo hi > marker", "x" * 5000)],
        "bad_path": [{"cwd": "a\0b"}],
    }
    async with world.connect() as agent:
        for code, calls in refusals.items():
            for arguments in calls:
                result = await agent.failure("gemini", **{"PROMPT": "Hello", **arguments})

                assert (result["success"], result["code"]) == (False, code), arguments
                assert result["fix"] and " " in result["error"]
    assert not (world.user_home / "started").exists()


@pytest.mark.slow
async def test_the_variables_of_gemini_mcp_rs_keep_their_meaning(world, script):
    world.env |= {"GEMINI_FORCE_MODEL": " pro ", "GEMINI_DEFAULT_TIMEOUT": "1"}
    async with world.connect() as agent:
        default = await echoed(agent, PROMPT=" --version & echo hi > marker", timeout_secs="60", SESSION_ID="")
        named = await echoed(agent, model=" flash ", timeout_secs=60, SESSION_ID="scripted-1")
    script("time.sleep(200)")
    async with world.connect() as agent:
        late = await agent.failure("gemini", PROMPT="Hello")

    assert (default["session/set_model"]["modelId"], named["session/set_model"]["modelId"]) == ("pro", "flash")
    assert default["session/prompt"]["prompt"][0]["text"] == " --version & echo hi > marker"
    assert (late["code"], "after 1 s" in late["error"], processes_of(world)) == ("timeout", True, [])


@pytest.mark.slow
async def test_the_clis_own_key_comes_before_a_saved_one(world, script):
    (world.home / ".env").write_text(f"GEMINI_API_KEY={world.env.pop('GEMINI_API_KEY')}")
    (world.user_home / ".gemini").mkdir()
    (world.user_home / ".gemini" / ".env").write_text("GEMINI_API_KEY=the-clis-own")
    async with world.connect() as agent:
        assert (await echoed(agent))["key"][::-1] == "the-clis-own"


async def test_without_the_cli_the_error_points_to_gemini_generate(world):
    world.env["PATH"] = str(world.user_home)
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT="Hello")

    assert result["code"] == "agent_not_installed"
    assert "npm install" in result["fix"]
    assert "gemini_generate(session_id=)" in result["fix"]


@pytest.mark.slow
async def test_node_is_found_beside_the_cli_or_named_as_missing(world, script):
    cli = Path(world.env["GEMINI_BIN"])
    cli.write_text("#!/usr/bin/env node\n")
    world.env["PATH"] = str(world.project)
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT="Hello")
        assert (result["code"], "Node.js" in result["fix"]) == ("agent_not_installed", True)

        program(world, "Program Files/node", ECHO)
        assert (await echoed(agent))["key"]


@pytest.mark.slow
@pytest.mark.parametrize("login", [None, "oauth-personal"], ids=["none", "browser"])
@pytest.mark.real_client
async def test_the_real_cli_with_no_login_points_to_an_api_key(world, login):
    with_cli(world, key=None, security={"auth": {"selectedType": login}} if login else {})
    if login:
        # Should the sign-in reach for Google, it gets no further than the stand-in.
        world.env["HTTPS_PROXY"] = world.gemini.url
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT="Hello", timeout_secs=60)

        assert (result["code"], processes_of(world)) == ("agent_no_login", [])
        assert "gembridge keys add" in result["fix"]


@pytest.mark.slow
@pytest.mark.real_client
async def test_the_real_cli_is_lent_a_saved_key_when_it_is_set_to_use_one_but_has_none(world):
    with_cli(world)
    (world.home / ".env").write_text(f"GEMINI_API_KEY={world.env.pop('GEMINI_API_KEY')}")
    async with world.connect() as agent:
        assert (await agent.call("gemini", PROMPT="Hello"))["success"]
        assert len((await agent.call("router_logs"))["calls"]) == len(world.gemini.generations) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "code", "said"),
    [
        (
            "print('Error: IneligibleTierError: UNSUPPORTED_CLIENT', flush=True); input(); input()",
            "agent_not_eligible",
            "",
        ),
        (
            "sys.stderr.write('Enter the authorization code: '); sys.stderr.flush(); input(); input()",
            "agent_no_login",
            "",
        ),
        ("print('[USER] Policy file error in policy.toml', flush=True); input(); input()", "agent_policy_rejected", ""),
        ("sys.exit('Unknown argument: acp')", "agent_too_old", ""),
        ("""print('{"type": "init"}', flush=True); input(); input()""", "agent_too_old", ""),
        ("print('Not JSON at all')", "agent_failed", "Not JSON at all"),
        (SCRIPTED % "pass", "no_answer", ""),
        (SCRIPTED % "print('The answer, as plain text.'); sys.exit(0)", "agent_failed", "The answer, as plain text."),
        (SCRIPTED % "say('Half an answer'); time.sleep(200)", "agent_silent", "Half an answer"),
        (SCRIPTED % "send(id=request['id'], error={'message': 'Session not found'}); continue", "unknown_session", ""),
        (SCRIPTED % "sys.stderr.write('é' * 300_000 + ' the last words'); sys.exit(3)", "agent_failed", "last words"),
    ],
    ids=["ineligible", "sign-in", "policy", "no-acp", "events", "text", "empty", "plain", "silent", "own-id", "flood"],
)
async def test_a_cli_that_goes_wrong_gives_what_there_is_and_a_fix(world, script, monkeypatch, source, code, said):
    script(source)
    if code == "agent_silent":
        monkeypatch.setattr(turn, "SILENT_SECONDS", 1)
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT="Hello", timeout_secs=60)

    assert (result["code"], processes_of(world)) == (code, [])
    assert said in result["error"] + result.get("agent_messages", "")
    assert len(result["error"]) < 2000 and result["fix"]


async def test_a_server_that_the_sub_agent_started_will_not_start_another(world, script):
    world.env["GEMINI_CLI_GEMBRIDGE_NESTED"] = "1"
    async with world.connect() as agent:
        assert (await agent.failure("gemini", PROMPT="Hello"))["code"] == "agent_nested"


@pytest.mark.slow
async def test_a_caller_on_another_machine_needs_the_operators_leave(world, script):
    async with world.connect(serving=ServerOptions(remote=True, toolsets=("agent",))) as agent:
        assert (await agent.client.list_tools()).tools == []
        assert (await agent.failure("gemini", PROMPT="Hello"))["error"] == "unknown_tool"
    world.configure(remote={"agent": True})
    async with world.connect(serving=ServerOptions(remote=True, toolsets=("agent",))) as agent:
        assert await echoed(agent)


@pytest.mark.slow
async def test_under_human_consent_the_person_is_asked_once_for_each_folder_and_approval(world, script, era):
    world.configure(consent="human")
    questions, answers = [], iter([False, True, True])

    async def person(_context, question):
        questions.append(question.message)
        return types.ElicitResult(action="accept", content={"ok": next(answers)})

    async with world.connect(era) as agent:
        result = await agent.failure("gemini", PROMPT="Hello", confirm_send_to_gemini=True)
        assert (result["success"], result["code"]) == (False, "consent_unavailable")
    async with world.connect(era, elicitation_callback=person) as agent:
        assert (await agent.failure("gemini", PROMPT="Hello", approval="read_only"))["code"] == "consent_declined"
        assert not (world.home / "agent").exists()
        for approval in ("read_only", "read_only", "edit"):
            assert await echoed(agent, approval=approval)

    assert [("change" in question, str(world.project) in question) for question in questions] == [
        *[(False, True)] * 2,
        (True, True),
    ]


@pytest.mark.slow
async def test_consent_is_asked_once_for_a_folder_in_the_tools_own_shape(world, script):
    world.configure(consent="handshake")
    world.write(".gitignore", "build/")
    for name in ("src/a.txt", "build/b.txt"):
        world.write(name, "FACT-a")
    async with world.connect() as agent:
        first, failed = await agent.raw("gemini", PROMPT="Hello", confirm_send_to_gemini=True)
        assert (failed, first["success"], first["code"]) == (True, False, "needs_confirmation")
        assert "train" in first["error"] and "confirm_send_to_gemini" in first["fix"]
        assert not (world.home / "agent").exists()

        assert await echoed(agent, confirm_send_to_gemini=True)
        assert await echoed(agent, cwd="src")
        assert "FACT-a" in (await agent.call("analyze_files", task="What?", paths=["src"]))["result"]
        assert (await agent.failure("gemini", PROMPT="Hello", cwd="build"))["code"] == "needs_confirmation"


@pytest.mark.slow
async def test_an_allowed_folder_asks_nothing_and_may_only_be_read(world, script):
    world.configure(consent="human")
    (notes := world.user_home / "notes").mkdir()
    assert world.run_at_terminal("allow", notes, world.project).returncode == 0
    async with world.connect() as agent:
        assert await echoed(agent, approval="edit") and await echoed(agent, cwd=str(notes))
        refused = await agent.failure("gemini", PROMPT="Hello", cwd=str(notes), approval="edit")
    assert refused["code"] == "approval_not_allowed"


@pytest.mark.slow
@pytest.mark.parametrize("names", [["GEMINI.md", "AGENTS.md"], ["AGENTS.md", "CLAUDE.md"], ["CLAUDE.md"]], ids=str)
async def test_another_agents_instructions_are_sent_where_there_is_no_gemini_md(world, script, names):
    for name in names:
        world.write(name, f"FACT-{name[:-3]}")
    async with world.connect() as agent:
        assert marks(str(await echoed(agent))) == {f"FACT-{names[0][:-3]}"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content"), [(None, ""), ("list.csv", "a,b\n" * 50), ("a.png", picture())], ids=["same", "grown", "medium"]
)
async def test_a_yes_to_an_analysis_covers_the_tool_unless_it_would_reach_more(world, script, name, content):
    world.configure(consent="handshake")
    world.write("a.txt", "FACT-a")
    async with world.connect() as agent:
        await agent.answer("analyze_files", task="What?", paths=["."])
        if name:
            world.write(name, content)
        result, _ = await agent.raw("gemini", PROMPT="Hello", SESSION_ID="none", confirm_send_to_gemini=True)
    assert result.get("code") == ("needs_confirmation" if name else None)
