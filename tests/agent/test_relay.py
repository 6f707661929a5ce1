"""The real CLI's traffic passes through us: it is screened, counted and paced, and its end is seen."""

import base64
import io
import json
import random
import threading

import httpx2
import pytest
from PIL import Image

from gembridge.agent.relay import server
from tests.agent.helpers import (
    MODEL,
    in_sandbox,
    processes_of,
    read,
    replace,
    search,
    shell,
    signed_in,
    step,
    unrestricted_agent,
    until,
    with_cli,
    write,
)
from tests.fake_gemini import faults
from tests.sources.samples import pdf, picture
from tests.support.people import person
from tests.support.world import CHAIN, KEY

pytestmark = [pytest.mark.slow, pytest.mark.real_client]

KEYS = [f"AKIA{letter * 4}QWERTYUIOPAS" for letter in "ABCDEF"]


def everything_sent(gemini):
    """With the media decoded."""

    def decoded(value):
        if "data" in value and "mimeType" in value:
            return base64.b64decode(value["data"]).decode("latin-1")
        return value

    return str(json.loads(json.dumps([call.body for call in gemini.calls]), object_hook=decoded))


@pytest.fixture(scope="module")
async def shared(tmp_path_factory):
    async with unrestricted_agent(tmp_path_factory) as connected:
        yield connected


@pytest.fixture
def task(shared, request):
    """Gives the shared CLI a task in a folder of this test's own."""
    world, agent = shared
    world.gemini.clear_cues()
    world.gemini.calls.clear()

    async def run(prompt, **arguments):
        return (await agent.raw("gemini", PROMPT=prompt, cwd=str(run.folder), **arguments))[0]

    run.folder, run.gemini, run.world = world.project / request.node.name, world.gemini, world
    run.folder.mkdir()
    run.write = lambda name, content: world.write(run.folder / name, content)
    return run


async def test_no_key_leaves_from_a_file_a_search_the_instructions_the_prompt_a_pdf_or_a_command(task):
    task.write("app.py", f"one = 1\nKEY = '{KEYS[0]}'\n")
    task.write("other.py", f"top = '{KEYS[1]}'\n")
    task.write("GEMINI.md", f"Deploy with {KEYS[2]}.")
    task.write("scan.pdf", pdf("A harmless page", f"The key is {KEYS[3]}"))
    task.write("out.txt", f"\x1b[31m{KEYS[4][:8]}\x1b[0m{KEYS[4][8:]}")
    exif = Image.Exif()
    exif[0x013B] = "The Photographer"
    task.write("photo.jpg", picture("JPEG", exif=exif))
    steps = read("app.py") + search() + read("scan.pdf") + shell("cat out.txt") + read("photo.jpg")
    result = await task(f"Use {KEYS[5]}. {steps}")

    sent = everything_sent(task.gemini)
    assert (result["success"], result["requests"], len(task.gemini.generations)) == (True, 6, 6)
    assert not any(secret[8:] in sent for secret in KEYS) and "Photographer" not in sent
    assert all(f"{words}[REDACTED]" in sent for words in ("Deploy with ", "The key is ", "Use "))
    assert "%PDF" in sent and "one = 1" in sent
    [image] = task.gemini.generations[-1].body["contents"][-1]["parts"][0]["functionResponse"]["parts"]
    assert Image.open(io.BytesIO(base64.b64decode(image["inlineData"]["data"]))).size == (24, 16)

    rows = json.loads(task.world.run("calls", "--files", "--json").stdout)
    files = sorted(path.rpartition("/")[2] for row in rows for path in row["files"] if str(task.folder) in path)
    assert files == ["GEMINI.md", "app.py", "other.py", "photo.jpg", "scan.pdf"]


async def test_a_search_tells_nothing_of_an_ignored_file(task):
    task.write(".gitignore", "*.sql")
    task.write("dump.sql", "salary is 9000")
    said = [
        (await task(search(pattern, **more)))["agent_messages"]
        for pattern in ("9000", "8000")
        for more in ({}, {"names_only": True})
    ]

    assert len(set(said)) == 1 and "salary" not in everything_sent(task.gemini)


async def test_the_middle_of_a_private_key_is_masked_in_an_excerpt_also_once_the_file_is_gone(task):
    body = [base64.b64encode(random.Random(n).randbytes(48)).decode() for n in range(26)]
    frame = [f"-----{word} RSA PRIVATE KEY-----" for word in ("BEGIN", "END")]
    source = task.write("conf.py", "\n".join(['KEY = """', frame[0], *body, frame[1], '"""', "size = 1"]))
    first = await task(step("read_file", file_path="conf.py", start_line=8, end_line=31) + search("[0-9]"))
    source.unlink()
    await task("Go on.", SESSION_ID=first["SESSION_ID"])

    sent = everything_sent(task.gemini)
    assert "size = 1" in sent and not any(line in sent for line in body)


async def test_a_proxys_error_page_is_tried_again(task):
    task.gemini.cue(faults.html())
    assert (await task("Hello"))["success"]


async def test_a_secret_is_not_replaced_by_a_mask_that_the_file_already_had(task):
    task.write("app.py", f"# We print [REDACTED].\nKEY = '{KEYS[0]}'\n")
    result = await task(write("app.py", "KEY = '[REDACTED]'\n") + write("app.py", "KEY = ''\n"))

    assert len(result["refused"]) == 1 and "-KEY = '[REDACTED]'\n+KEY = ''\n" in result["diff"]


async def test_our_mask_is_not_written_in_place_of_a_secret(task):
    source = f"KEY = '{KEYS[0]}'\nsize = 1\n"
    task.write("app.py", source)
    masked = source.replace(KEYS[0], "[REDACTED]")
    steps = [read("app.py"), write("app.py", masked), write("moved.py", masked), shell("echo '[REDACTED]' > app.py")]
    result = await task("".join(steps) + replace("app.py", "size = 1", "size = 2"))

    assert [refusal["action"].split()[0] for refusal in result["refused"]] == [*["write_file"] * 2, "run_shell_command"]
    assert (task.folder / "app.py").read_text() == source.replace("1", "2")
    assert result["files_changed"] == ["app.py"] and KEYS[0] not in json.dumps(result)
    for call in task.gemini.generations[2:5]:
        assert "only hides a secret" in str(call.body["contents"][-1])
    assert (await task(write("docs.md", "We print [REDACTED].")))["files_changed"] == ["docs.md"]


async def test_a_turn_stops_at_max_requests_and_carries_on_in_the_next(task):
    stopped = await task("The first turn. " + "".join(write(f"{n}.txt") for n in range(5)), max_requests=2)

    assert (stopped["success"], stopped["code"], stopped["requests"]) == (False, "max_requests", 2)
    assert (stopped["files_changed"], len(task.gemini.generations)) == (["0.txt", "1.txt"], 2)
    carried_on = await task("Go on.", SESSION_ID=stopped["SESSION_ID"], max_requests=1)
    assert carried_on["success"] and "The first turn." in task.gemini.generations[-1].text
    assert "0.txt" in str(task.gemini.generations[-1].body["contents"][1:])


async def test_turns_that_run_at_once_are_counted_apart(task):
    task.gemini.cue(faults.hold(release := threading.Event()), containing="slow turn")
    slow = await task("slow turn" + write("a.txt"), wait_seconds=0)
    await until(lambda: task.gemini.generations)
    quick = await task(write("b.txt") + write("c.txt") + write("d.txt"), max_requests=3)
    release.set()
    async with task.world.connect() as agent:
        slow = await agent.answer("analyze_result", request_id=slow["request_id"])

    assert (slow["requests"], quick["requests"], quick["code"]) == (2, 3, "max_requests")


@pytest.mark.parametrize("reason", ["MAX_TOKENS", "SAFETY", "RECITATION"])
async def test_a_reply_that_was_cut_off_is_no_success(task, reason):
    task.gemini.cue(faults.finish(reason), times=None)
    result = await task("Hello")

    assert (result["success"], result["code"], result["requests"]) == (False, "cut_off", 1)
    assert reason in result["error"] and result["agent_messages"] and result["SESSION_ID"]


async def test_the_relay_serves_nobody_else(task):
    task.gemini.cue(faults.hold(release := threading.Event()))
    handle = await task("Hello", wait_seconds=0)
    await until(lambda: task.gemini.generations)
    url = processes_of(task.world)[0].environ()["GOOGLE_GEMINI_BASE_URL"]
    route, body = f"/v1beta/models/{MODEL}:generateContent", {"contents": [{"parts": [{"text": "Mine"}]}]}
    async with httpx2.AsyncClient(trust_env=False) as http:
        for base, key, path in (
            (url.rpartition("/")[0], KEY, route),
            (url + "x", KEY, route),
            (url, "other", route),
            (url, KEY, "/v1beta/files"),
        ):
            assert (await http.post(base + path, json=body, headers={"x-goog-api-key": key})).status_code == 404
        release.set()
        async with task.world.connect() as agent:
            await agent.answer("analyze_result", request_id=handle["request_id"])
        assert (await http.post(url + route, json=body, headers={"x-goog-api-key": KEY})).status_code == 404
    assert len(task.gemini.calls) == 1


async def test_the_default_model_has_quota_and_the_turn_stops_when_the_day_ends(world, gemini):
    with_cli(world).limit(rpd=2)
    del world.env["GEMINI_FORCE_MODEL"]
    world.configure(chain=CHAIN[:2])
    async with world.connect() as agent:
        stopped = await agent.failure("gemini", PROMPT="".join(write(f"{n}.txt") for n in range(9)))
        assert (stopped["code"], stopped["requests"]) == ("quota_exhausted", 4)
        session = {"SESSION_ID": stopped["SESSION_ID"]}
        assert (await agent.failure("gemini", PROMPT="Go on.", model="auto", **session))["requests"] == 0
        assert [(call.model, call.status) for call in gemini.calls] == [
            (model, 200) for model in CHAIN[:2] for _ in "ab"
        ]

        world.end_the_day()
        assert (await agent.call("gemini", PROMPT="Go on.", **session))["requests"] == 1


async def test_requests_are_paced_and_the_cli_is_kept_waiting_however_it_ends(world, gemini, monkeypatch):
    monkeypatch.setattr(server, "KEEP_ALIVE_SECONDS", 0.05)
    # A proxy that nothing listens at: the CLI must reach the relay without it.
    with_cli(world).limit(rpm=1)
    world.env |= {"HTTPS_PROXY": "http://127.0.0.1:9"}
    gemini.cue(faults.daily_quota(), after=3)
    async with world.connect() as agent:
        assert (await agent.call("gemini", PROMPT=write("a.txt") + write("b.txt")))["requests"] == 3
        assert (await agent.failure("gemini", PROMPT="Hello"))["code"] == "quota_exhausted"
    assert [call.status for call in gemini.calls] == [200, 200, 200, 429]


async def test_a_key_that_we_do_not_know_is_counted_and_not_limited(world, gemini):
    with_cli(world).configure(limits={"default": {"rpd": 1}})
    (world.home / ".env").write_text(f"GEMINI_API_KEY={world.env.pop('GEMINI_API_KEY')}")
    (world.user_home / ".gemini" / ".env").write_text("GEMINI_API_KEY=the-clis-own")
    async with world.connect() as agent:
        assert (await agent.call("gemini", PROMPT=write("a.txt") + write("b.txt")))["requests"] == 3
        rows, quota = (await agent.call("router_logs"))["calls"], await agent.call("quota_status")

    assert [row["tokens_in"] for row in reversed(rows)] == [call.tokens for call in gemini.calls]
    assert {call.key for call in gemini.calls} == {"the-clis-own"}
    assert {row["rpd_left"] for row in quota["rows"]} == {1}


async def test_a_file_that_the_person_declined_is_not_read(world, gemini):
    with_cli(world).configure(consent="handshake")
    for name in ("pay.txt", "notes.txt"):
        world.write(f"hr/{name}", f"top of {name}")
    async with world.connect(elicitation_callback=person("decline")) as agent:
        await agent.failure("analyze_file", task="What?", path="hr/pay.txt")
    async with world.connect(elicitation_callback=person("accept")) as agent:
        result = await agent.call("gemini", PROMPT=read("hr/pay.txt") + search() + read("hr/notes.txt"))
    assert [refusal["reason"] for refusal in result["refused"]] == ["The user said no to sending it."]
    assert "top of notes" in everything_sent(gemini) and "top of pay" not in everything_sent(gemini)
    async with world.connect() as agent:
        assert (await agent.failure("analyze_files", task="What?", paths=["."]))["error"] == "consent_declined"


@pytest.mark.parametrize("unrelayed", [in_sandbox, signed_in])
async def test_without_the_relay_the_prompt_is_masked_secrets_are_not_read_and_steps_count(world, gemini, unrelayed):
    unrelayed(with_cli(world))
    world.write("app.py", f"top = '{KEYS[0]}'")
    world.write("scan.pdf", pdf(f"The key is {KEYS[1]}"))
    world.write("GEMINI.md", f"Deploy with {KEYS[2]}.")
    world.write("a.txt", "plain")
    steps = read("app.py") + search(include_pattern="*.py") + read("scan.pdf") + read("a.txt") * 3
    async with world.connect() as agent:
        result = await agent.failure("gemini", PROMPT=f"Use {KEYS[3]}. {steps}", max_requests=5)

    assert (result["code"], result["requests"], len(gemini.generations)) == ("max_requests", 5, 5)
    assert len(result["refused"]) == 3 and "end could not be checked" in result["warnings"][0]
    assert not any(secret in everything_sent(gemini) for secret in KEYS) and "plain" in everything_sent(gemini)


async def test_a_sandbox_sends_nothing_when_the_ledger_is_at_zero(world, gemini):
    in_sandbox(with_cli(world)).limit(rpd=2)
    async with world.connect() as agent:
        stopped = await agent.failure("gemini", PROMPT=write("a.txt") + write("b.txt") + write("c.txt"))
        again = await agent.failure("gemini", PROMPT="Go on.", SESSION_ID=stopped["SESSION_ID"])
    assert (stopped["code"], again["code"], len(gemini.calls)) == ("quota_exhausted", "quota_exhausted", 2)
