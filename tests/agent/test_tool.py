"""The tool's contract, and the faults that the real CLI cannot be made to show, with a script in its place."""

import json
from pathlib import Path

import mcp_types as types
import pytest

from gembridge.server.tool import Serving
from tests.agent.helpers import processes_of, program, with_cli

# A CLI with no ACP, which answers with what it was given.
ECHO = """
if "stream-json" not in sys.argv:
    sys.exit("Unknown argument")
say = lambda **event: print(json.dumps(event), flush=True)
say(type="init", session_id="scripted-1")
given = {"argv": sys.argv[1:], "stdin": sys.stdin.read(), "key": os.environ["GEMINI_API_KEY"][::-1]}
say(type="message", role="assistant", content=json.dumps(given), delta=True)
say(type="result", status="success")
"""


@pytest.fixture
def script(world):
    def install(source=ECHO):
        world.env["GEMINI_BIN"] = str(program(world, "Program Files/gemini", source))

    install()
    return install


async def echoed(agent, **arguments):
    return json.loads((await agent.call("gemini", **{"PROMPT": "Hello", **arguments}))["agent_messages"])


async def test_the_listing_is_small_and_true(world):
    async def listed():
        async with world.connect(serving=Serving(toolsets=("agent",))) as agent:
            return {tool.name: tool for tool in (await agent.client.list_tools()).tools}

    tools = await listed()
    assert tools.keys() == {"gemini", "analyze_result"}
    assert len(tools["gemini"].model_dump_json(by_alias=True, exclude_none=True)) <= 1300
    assert tools["gemini"].input_schema["required"] == ["PROMPT"]
    assert tools["gemini"].input_schema["properties"].keys() == {
        *("PROMPT", "SESSION_ID", "sandbox", "return_all_messages", "model", "timeout_secs"),
        *("cwd", "approval", "wait_seconds"),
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
            *({"model": model} for model in ("", " ", "--yolo", "x & echo hi > marker")),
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


async def test_the_variables_of_gemini_mcp_rs_keep_their_meaning(world, script):
    world.env |= {"GEMINI_FORCE_MODEL": " pro ", "GEMINI_DEFAULT_TIMEOUT": "1"}
    async with world.connect() as agent:
        default = await echoed(agent, PROMPT=" --version & echo hi > marker", timeout_secs="60", SESSION_ID="")
        named = await echoed(agent, model=" flash ", timeout_secs=60, SESSION_ID="scripted-1")
        script("time.sleep(200)")
        late = await agent.failure("gemini", PROMPT="Hello")

    assert (default["argv"][2:4], default["stdin"]) == (["--model", "pro"], " --version & echo hi > marker")
    assert "--resume" not in default["argv"]
    assert named["argv"][2:6] == ["--model", "flash", "--resume", "scripted-1"]
    assert (late["code"], "after 1 s" in late["error"], processes_of(world)) == ("timeout", True, [])


async def test_the_clis_own_key_comes_before_a_saved_one_and_is_not_entered(world, script):
    (world.home / ".env").write_text(f"GEMINI_API_KEY={world.env.pop('GEMINI_API_KEY')}")
    (world.user_home / ".gemini").mkdir()
    (world.user_home / ".gemini" / ".env").write_text("GEMINI_API_KEY=the-clis-own")
    async with world.connect() as agent:
        assert (await echoed(agent))["key"][::-1] == "the-clis-own"
        assert (await agent.call("router_logs"))["calls"] == []


async def test_without_the_cli_the_error_points_to_gemini_generate(world):
    world.env["PATH"] = str(world.user_home)
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT="Hello")

    assert result["code"] == "agent_not_installed"
    assert "npm install" in result["fix"]
    assert "gemini_generate(session_id=)" in result["fix"]


async def test_node_is_found_beside_the_cli_or_named_as_missing(world, script):
    cli = Path(world.env["GEMINI_BIN"])
    cli.write_text("#!/usr/bin/env node\n")
    world.env["PATH"] = str(world.project)
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT="Hello")
        assert (result["code"], "Node.js" in result["fix"]) == ("agent_not_installed", True)

        program(world, "Program Files/node", ECHO)
        assert (await echoed(agent))["stdin"] == "Hello"


@pytest.mark.parametrize("login", [None, "oauth-personal"], ids=["none", "browser"])
async def test_the_real_cli_with_no_login_points_to_an_api_key(world, login):
    with_cli(world, key=None, security={"auth": {"selectedType": login}} if login else {})
    if login:
        # Should the sign-in reach for Google, it gets no further than the stand-in.
        world.env["HTTPS_PROXY"] = world.gemini.url
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT="Hello", timeout_secs=60)

        assert (result["code"], processes_of(world)) == ("agent_no_login", [])
        assert "gembridge keys add" in result["fix"]


async def test_the_real_cli_is_lent_a_saved_key_when_it_is_set_to_use_one_but_has_none(world):
    with_cli(world)
    (world.home / ".env").write_text(f"GEMINI_API_KEY={world.env.pop('GEMINI_API_KEY')}")
    async with world.connect() as agent:
        assert (await agent.call("gemini", PROMPT="Hello"))["success"]
        assert len((await agent.call("router_logs"))["calls"]) == len(world.gemini.generations) == 1


INIT = """print('{"type": "init", "session_id": "scripted-1"}', flush=True)\n"""


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("print('Error: IneligibleTierError: UNSUPPORTED_CLIENT', flush=True); time.sleep(200)", "agent_not_eligible"),
        ("print('Enter the authorization code: ', end='', flush=True); time.sleep(200)", "agent_no_login"),
        ("print('[USER] Policy file error in policy.toml', flush=True); time.sleep(200)", "agent_policy_rejected"),
        (INIT + """print('{"type": "result", "status": "success"}')""", "no_answer"),
        ("print('Not JSON at all')", "agent_failed"),
        (INIT + "sys.stderr.write('é' * 300_000 + ' the last words'); sys.exit(3)", "agent_failed"),
    ],
    ids=["ineligible", "sign-in", "policy", "silent", "no-events", "flood"],
)
async def test_a_cli_that_goes_wrong_fails_with_a_reason(world, script, source, code):
    script(f"if 'stream-json' not in sys.argv: sys.exit(1)\n{source}")
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT="Hello", timeout_secs=60)

    assert (result["code"], processes_of(world)) == (code, [])
    assert len(result["error"]) < 2000
    assert ("the last words" in result["error"]) == ("the last words" in source)


async def test_a_program_that_ignores_the_acp_flag_is_run_one_shot(world, script):
    script(
        ECHO.replace('sys.exit("Unknown argument")', "sys.exit('usage' if '--help' in sys.argv else sys.stdin.read())")
    )
    async with world.connect() as agent:
        assert (await echoed(agent))["stdin"] == "Hello"


async def test_a_server_that_the_sub_agent_started_will_not_start_another(world, script):
    world.env["GEMINI_CLI_GEMBRIDGE_NESTED"] = "1"
    async with world.connect() as agent:
        assert (await agent.failure("gemini", PROMPT="Hello"))["code"] == "agent_nested"


async def test_a_caller_on_another_machine_needs_the_operators_leave(world, script):
    async with world.connect(serving=Serving(remote=True, toolsets=("agent",))) as agent:
        assert (await agent.client.list_tools()).tools == []
        assert (await agent.failure("gemini", PROMPT="Hello"))["error"] == "unknown_tool"
    world.configure(remote={"agent": True})
    async with world.connect(serving=Serving(remote=True, toolsets=("agent",))) as agent:
        assert await echoed(agent)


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
