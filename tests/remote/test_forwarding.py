import json
import threading

import anyio
import httpx2
import pytest

from gembridge import Bridge
from gembridge.analysis.answer import Answer
from gembridge.app import ask, receive
from gembridge.bridge.choose import backend_for
from gembridge.errors import GembridgeError
from gembridge.intake.arguments import AnalysisArguments, parse
from gembridge.intake.caller import Caller
from gembridge.intake.inputs import Inputs
from gembridge.jobs.board import UnknownJob
from gembridge.jobs.job import Running
from gembridge.server.gateway import forwarded
from gembridge.services.shared import Services
from gembridge.sources.formats import pdf
from tests.fake_gemini import faults
from tests.sources import samples
from tests.support import web
from tests.support.daemons import BEARER, TOKEN, sent, serve, upload
from tests.support.world import log_text, until

SECRET = "AIza" + "SyD4f8Kq2" * 4


@pytest.fixture
def received(monkeypatch):
    """Each bundle as it reached the gateway."""
    bundles, receive = [], forwarded.receive

    async def recorded(services, file):
        bundles.append(file.read())
        file.seek(0)
        return await receive(services, file)

    monkeypatch.setattr(forwarded, "receive", recorded)
    return bundles


def use(world, served):
    world.env["GEMINI_MCP_TOKEN"] = TOKEN
    world.env.pop("GEMINI_API_KEY", None)
    world.configure(server_url=f"{served.url}/mcp")
    return world


def mixed_project(world):
    for number in range(2000):
        world.write(f"src/pkg{number % 40}/mod{number}.py", f"value = {number}\n")
    world.write("src/deep/" + "long-name/" * 22 + "é.log", log_text(30, {21: "log"}))
    world.write("src/settings.py", f"key = '{SECRET}'\nother = '{SECRET}x'\n# FACT-code\n")
    world.write("src/.env", "PASSWORD=FACT-hidden")
    world.write("src/tool.bin", b"\x7fELF\0\1\2")
    world.write("src/broken.docx", b"PK\3\4 not a document")
    world.write("src/photo.png", samples.picture())
    world.write("src/paper.pdf", samples.pdf("Intro", "More", "FACT-pdf is here"))
    world.write("src/deck.pptx", samples.slides("Title", "FACT-slide"))
    world.write("src/book.xlsx", samples.workbook(One=[["a"]], Costs=[["FACT-sheet", 3]]))
    world.write("src/page.html", "<html><body><script>FACT-script</script></body></html>")


@pytest.mark.slow
async def test_a_folder_through_the_gateway_is_answered_exactly_as_it_is_here(world, server, gemini, received):
    mixed_project(world)
    world.limit()
    world.configure(consent="off")
    async with world.connect() as agent:
        direct = await agent.answer("analyze_files", task=f"Where is {SECRET}?", paths=["src"])
    async with serve(server) as served, use(world, served).connect() as agent:
        routed = await agent.answer("analyze_files", task=f"Where is {SECRET}?", paths=["src"])

    meta = routed["meta"]
    for name in ("citations", "skipped", "redactions", "withheld", "warnings", "chunks", "coverage"):
        assert meta[name] == direct["meta"][name], name
    assert gemini.generations[0].text == gemini.generations[1].text
    places = {
        c["path"].rpartition("/")[2]: c.get("page") or c.get("slide") or c.get("sheet") or c["line"]
        for c in meta["citations"]
    }
    assert places == {
        "é.log": 21,
        "settings.py": 3,
        "paper.pdf": 3,
        "deck.pptx": 2,
        "book.xlsx": "Costs",
        "page.html": 1,
    }
    assert {skip["path"] for skip in meta["skipped"]} == {
        "src/.env",
        "src/tool.bin",
        "src/broken.docx",
        "src/photo.png",
    }
    assert (meta["redactions"], meta["backend"], direct["meta"]["backend"]) == (3, "router", "direct")
    assert routed["report"].startswith("backend=router")
    for private in (SECRET, "FACT-hidden", str(world.project)):
        assert private.encode() not in received[0]


@pytest.mark.slow
async def test_consent_and_roots_are_this_machines(world, server, tmp_path, received):
    world.write("notes.txt", "FACT-mine")
    (tmp_path / "outside.txt").write_text("FACT-outside")
    async with serve(server) as served, use(world, served).connect() as agent:
        outside = await agent.failure("analyze_file", task="?", path=str(tmp_path / "outside.txt"))
        asked = await agent.call("analyze_file", task="?", path="notes.txt")
        assert received == []
        answer = await agent.call("analyze_file", task="?", path="notes.txt", confirm_send_to_gemini=True)

    assert outside["error"] == "outside_roots"
    assert (asked["status"], asked["plan"]["first_files"]) == ("needs_confirmation", ["notes.txt"])
    assert served.url in asked["notice"]
    assert "FACT-mine" in answer["result"]


@pytest.mark.slow
async def test_the_gateway_screens_again_and_cuts_pdfs_to_its_own_limits(world, server, gemini, monkeypatch):
    pages = [f"FACT-p{n}" if n in (2, 29) else f"page {n}" for n in range(1, 31)]
    world.write("long.pdf", samples.pdf(*pages))
    world.write("photo.png", samples.picture())
    world.write("app.py", f"key = '{SECRET}'")
    world.write(".env", "FACT-hidden")
    world.configure(screen_secrets=False, consent="off")
    server.limit(tpm=100_000)
    server.configure(chain=["gemini-helium"], models={"gemini-helium": {"window": 8000}})
    # As if the PDF were beyond what Google takes in one piece, so that it leaves in parts.
    monkeypatch.setattr(pdf, "MAX_PAGES", 20)
    async with serve(server) as served, use(world, served).connect() as agent:
        answer = await agent.answer("analyze_files", task="?", paths=["long.pdf", "photo.png", "app.py", ".env"])

    meta = answer["meta"]
    assert [(cited["page"], cited["verified"]) for cited in meta["citations"]] == [(2, True), (29, True)]
    kinds = [kind for call in gemini.answered for kind, _ in call.media]
    assert kinds.count("application/pdf") > 2
    assert "image/png" in kinds
    assert (meta["redactions"], meta["withheld"]) == (1, 1)
    assert SECRET not in sent(gemini)


@pytest.mark.slow
async def test_the_other_tools_use_the_gateway_too(world, server, gemini):
    world.write("a.txt", "FACT-path")
    async with serve(server) as served, use(world, served).connect() as agent:
        said = await agent.answer("gemini_generate", prompt=f"FACT-turn {SECRET}", session_id="talk")
        large = await agent.answer("analyze_large", task="?", body=log_text(20, {3: "body"}))
        upload_id = await upload(agent, "a.txt", b"FACT-upload")
        both = await agent.answer("analyze_files", task="?", paths=["a.txt"], upload_ids=[upload_id])
        quota, calls = await agent.call("quota_status"), (await agent.call("router_logs", n=5))["calls"]
        unknown = await agent.call("analyze_result", request_id="never-made")

    assert (said["meta"]["redactions"], said["meta"]["session_id"]) == (1, "talk")
    assert "FACT-body" in large["result"]
    assert [cited["path"] for cited in both["meta"]["citations"]] == ["a.txt", "upload/a.txt"]
    assert (quota["backend"], [call["source"] for call in calls]) == ("router", ["mcp"] * 3)
    assert sum(row["rpd_limit"] - row["rpd_left"] for row in quota["rows"]) == 3
    assert unknown["status"] == "unknown"


@pytest.mark.slow
async def test_a_handle_outlives_the_window_and_can_be_paged_or_cancelled(world, server, gemini):
    release = threading.Event()
    gemini.cue(faults.hold(release), times=2)
    body = log_text(40, {n: f"n{n}" for n in range(1, 41)})
    async with serve(server) as served:
        async with use(world, served).connect() as agent:
            kept = await agent.call("analyze_large", task="?", body=body, wait_seconds=0, result_max_chars=50)
            dropped = await agent.call("gemini_generate", prompt="Never mind", wait_seconds=0)
        async with world.connect() as agent:
            cancelled = await agent.call("analyze_result", request_id=dropped["request_id"], cancel=True)
            release.set()
            first = await agent.answer("analyze_result", request_id=kept["request_id"])
            rest = await agent.read_on(kept["request_id"], first["next_offset"])

    assert (kept["status"], cancelled["status"]) == ("running", "cancelled")
    assert len(first["result"]) == 50
    assert "FACT-n40" in rest


@pytest.mark.slow
async def test_a_restart_of_the_gateway_is_sat_out(world, server, gemini, monkeypatch):
    monkeypatch.setattr("gembridge.remote.jobs.POLL_SECONDS", 0.1)
    monkeypatch.setattr("gembridge.remote.jobs.RETRY_SECONDS", 0.1)
    gemini.cue(faults.hold(threading.Event()))
    heard, replies = [], []

    async def hear(done, total, message):
        heard.append(message)

    async def ask():
        async with world.connect() as agent:
            replies.append(await agent.raw("gemini_generate", hear, prompt="Say FACT-back", wait_seconds=120))

    async with anyio.create_task_group() as tasks:
        async with serve(server) as served:
            use(world, served)
            tasks.start_soon(ask)
            await until(lambda: gemini.generations and heard)
        await until(lambda: "Waiting for the gateway to come back" in heard)
        async with serve(server, port=httpx2.URL(served.url).port):
            await until(lambda: replies)

    assert "FACT-back" in replies[0][0]["result"]


@pytest.mark.slow
async def test_each_way_of_not_reaching_the_gateway_names_its_fix(world, server, gemini):
    async def failure():
        async with world.connect() as agent:
            return await agent.failure("gemini_generate", prompt="Hello")

    async with serve(server) as served:
        use(world, served).env["GEMINI_MCP_TOKEN"] = "another-token"
        assert (await failure())["error"] == "unauthorized"
        del world.env["GEMINI_MCP_TOKEN"]
        assert (await failure())["error"] == "no_token"
        use(world, served)
        assert (await served.http.post("/v1/analyses", content=b"junk", headers=BEARER)).json()["error"] == "bad_bundle"
    assert "GEMINI_MCP_BACKEND=direct" in (await failure())["fix"]
    world.configure(server_url=gemini.url)
    assert (await failure())["error"] == "server_error"
    world.configure(server_url="gateway:8790")
    assert (await failure())["error"] == "bad_server"


@pytest.mark.slow
def test_plain_http_to_another_machine_is_refused_unless_the_network_is_private(world):
    world.write("a.txt", "FACT-a")
    for url in ("http://gateway.invalid:8790", "HTTP://localhost.invalid", "http://127.0.0.1.invalid"):
        refused = world.run("ask", "What?", "a.txt", "--server", url)
        assert refused.returncode == 2 and "insecure_server" in refused.stderr
    # With no token, the next check stops it before it connects.
    assert "no_token" in world.run("ask", "What?", "a.txt", "--server", "https://gateway.invalid").stderr
    world.configure(server_network_is_private=True)
    assert "no_token" in world.run("ask", "What?", "a.txt", "--server", "http://gateway.invalid").stderr


async def test_backend_direct_overrides_a_configured_gateway(world):
    world.configure(server_url="http://not-used.invalid")
    world.env["GEMINI_MCP_BACKEND"] = "direct"
    async with world.connect() as agent:
        answer = await agent.answer("gemini_generate", prompt="Hello")

    assert answer["report"].startswith("backend=direct")


@pytest.mark.slow
async def test_the_commands_take_the_gateway_as_a_flag(world, server, gemini, received):
    world.write("logs/app.log", log_text(30, {9: "file"}))
    del world.env["GEMINI_API_KEY"]
    world.env |= {"GEMINI_MCP_TOKEN": TOKEN, "GEMINI_MCP_BACKEND": "direct"}
    async with serve(server) as served:
        words = ("ask", "What failed?", "logs", "-", "--server", served.url, "--json")
        planned = await anyio.to_thread.run_sync(lambda: world.run(*words, "--plan", stdin="FACT-stdin"))
        assert received == []
        ran = await anyio.to_thread.run_sync(lambda: world.run(*words, stdin="FACT-stdin"))
        async with world.spawn("--server", served.url) as agent:
            calls = (await agent.call("router_logs"))["calls"]
            answer = await agent.answer("analyze_files", task="And now?", paths=["logs"])

    assert json.loads(planned.stdout)["requests_left_today"] == 4_000_000
    assert ran.returncode == 0, ran.stderr
    meta = json.loads(ran.stdout)["meta"]
    assert [(cited["path"], cited["line"]) for cited in meta["citations"]] == [("logs/app.log", 9), ("stdin", 1)]
    assert (meta["backend"], answer["meta"]["backend"], calls[0]["source"]) == ("router", "router", "cli")


@pytest.mark.slow
async def test_a_url_is_fetched_here_and_only_after_consent(world, server):
    world.env["GEMINI_VISION_BLOCK_LOCAL_URLS"] = "false"
    with web.serving() as site:
        site.pages["/notes.txt"] = b"FACT-url"
        async with serve(server) as served, use(world, served).connect() as agent:
            asked = await agent.call("analyze_file", task="?", path=site.url("/notes.txt"))
            assert (asked["status"], site.requests) == ("needs_confirmation", [])
            answer = await agent.answer("analyze_file", task="?", path=site.url("/notes.txt"))

    assert "FACT-url" in answer["result"]


@pytest.mark.slow
async def test_a_plan_beyond_the_gateways_quota_is_accepted_only_by_one_who_will_wait(world, server):
    server.limit(rpd=1)
    given = parse(AnalysisArguments, {"task": "?", "model": "gemini-helium", "chunk_tokens": 3000})
    job = (given, Inputs(body=log_text(400)), Caller(source="cli"))
    async with serve(server) as served, Services(use(world, served).settings()) as services:
        backend = backend_for(services)
        with pytest.raises(GembridgeError) as refused:
            await backend.analyse(*job)
        job_id = await backend.analyse(*job, wait_for_reset=True)
        state = await backend.jobs.wait(job_id, 0)

    assert refused.value.code == "plan_budget_insufficient"
    assert isinstance(state, Running)


@pytest.mark.slow
async def test_the_gateways_jobs_are_listed_shown_cancelled_and_resumed_from_here(world, server, gemini):
    async with Bridge(environ=world.env) as bridge:
        await bridge.gemini_generate("Mine", request_id="here")
    gemini.cue(faults.hold(release := threading.Event()))
    async with serve(server) as served, Services(use(world, served).settings()) as services:
        backend = backend_for(services)
        jobs, given = (
            backend.jobs,
            parse(AnalysisArguments, {"task": "Why?", "chunk_tokens": 2000, "request_id": "there"}),
        )
        await backend.analyse(given, Inputs(body=log_text(120, {99: "late"})), Caller(source="cli"))
        jobs.forwarded.clear()
        found = await jobs.find("there")
        job, owned = found.job, found.is_owned
        assert (job.state, job.title, job.owner, owned) == ("running", "Why?", None, True)
        assert (await jobs.cancel("there")).state == "cancelled"
        release.set()
        assert [(one.job.id, one.job.state) for one in await jobs.newest(5)] == [
            ("there", "cancelled"),
            ("here", "done"),
        ]
        for unknown in (jobs.find, jobs.resume):
            with pytest.raises(UnknownJob):
                await unknown("never-made")
        await jobs.resume("there")
        async with Bridge(environ=world.env) as bridge:
            answer = await bridge.analyze_result("there")

    assert ("FACT-late" in answer.result, answer.meta.backend) == (True, "router")
    assert len(gemini.generations) == 1 + answer.meta.chunks.count + 1


@pytest.mark.parametrize(("module", "step"), [(receive, "with_uploads"), (ask, "submit")])
@pytest.mark.slow
async def test_a_sender_that_leaves_before_it_has_the_jobs_id_leaves_no_job_running(
    world, server, gemini, monkeypatch, module, step
):
    gemini.cue(faults.hold(release := threading.Event()))
    original, leaving, gateways = getattr(module, step), anyio.CancelScope(), []

    async def leave_during(services, *arguments):
        with anyio.CancelScope(shield=True):
            result = await original(services, *arguments)
            gateways.append(services)
            leaving.cancel()
            await until(lambda: not served.daemon._listener._server.server_state.connections)
        return result

    monkeypatch.setattr(module, step, leave_during)
    async with serve(server) as served, Services(use(world, served).settings()) as services:
        with leaving:
            given = parse(AnalysisArguments, {"task": "?", "chunk_tokens": 2000})
            await backend_for(services).analyse(given, Inputs(body=log_text(120)), Caller(source="cli"))
        await until(lambda: not served.daemon._listener.busy)
        states = [one.job.state for one in await gateways[0].jobs.newest(5)]
        release.set()

    assert states == ([] if step == "with_uploads" else ["cancelled"])


@pytest.mark.slow
async def test_a_gateway_whose_answers_have_an_older_form_is_named(world, server, monkeypatch):
    dump = Answer.model_dump
    monkeypatch.setattr(Answer, "model_dump", lambda answer, **how: dump(answer, **how, exclude={"meta": {"flaws"}}))
    async with serve(server) as served:
        use(world, served)
        async with world.connect() as agent:
            failure = await agent.failure("gemini_generate", prompt="hello")
    assert (failure["error"], "Upgrade the gateway" in failure["fix"]) == ("server_version", True)


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"max_total_mb": 0.02}, "input_too_large"),
        ({"max_file_mb": 0.01}, "file_too_large"),
        ({"max_document_mb": 0.00001}, "file_too_large"),
        ({"max_files": 2}, "too_many_files"),
    ],
)
async def test_what_the_gateway_would_not_take_is_refused_before_it_is_uploaded(world, server, received, limit, code):
    paths = [world.write(f"{name}.log", log_text(250)) for name in "ab"] + [world.write("c.png", samples.picture())]
    server.configure(input=limit)
    async with serve(server) as served, Bridge(environ=use(world, served).env) as bridge:
        with pytest.raises(GembridgeError, match="Nothing was uploaded") as refused:
            await bridge.analyze_files("What?", paths)
    assert (refused.value.code, received) == (code, []) and next(iter(limit)) in refused.value.fix
