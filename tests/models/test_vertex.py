"""Gemini's models through Vertex AI. Its credentials are always explicit, and lead to the stand-in."""

import io
import json
import socket
import threading
import wave
from dataclasses import replace

import anyio
import google.auth
import pytest

from gembridge.errors import UsageError
from gembridge.models.gemini.profile import VERTEX
from gembridge.processes import without_secrets
from gembridge.routing.slots import Routing, slots_for
from gembridge.server.warm_up import warm_up
from gembridge.services.shared import Services
from tests.fake_gemini import faults
from tests.fake_gemini.transport import Response
from tests.fake_gemini.vertex import EXPRESS_KEY, FakeVertex
from tests.sources.samples import pdf, picture
from tests.support.daemons import serve
from tests.support.world import KEY, marks, until

slow = pytest.mark.slow
pytestmark = pytest.mark.filterwarnings("ignore:The load_credentials_from_file method")
GOOGLES_VARIABLES = {
    "GOOGLE_GENAI_USE_VERTEXAI": "true",
    "GOOGLE_GENAI_USE_ENTERPRISE": "true",
    "GOOGLE_CLOUD_PROJECT": "stray",
    "GOOGLE_CLOUD_LOCATION": "us-east1",
    "GEMINI_API_KEY": KEY,
    "GOOGLE_API_KEY": "stray-google-key",
}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    look_up, others = socket.getaddrinfo, []

    def guarded(host, *args, **more):
        if host not in ("127.0.0.1", b"127.0.0.1", "localhost"):
            others.append(host)
            raise OSError("not loopback")
        return look_up(host, *args, **more)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    yield
    assert not others


@pytest.fixture
def vertex(world):
    with FakeVertex() as stand_in:
        (file := world.user_home / "account.json").write_text(stand_in.credentials)
        del world.env["GEMINI_API_KEY"]
        world.configure(vertex={"project": "acme", "credentials_file": str(file), "base_url": stand_in.url})
        yield stand_in


@pytest.fixture
def strays(world, monkeypatch):
    world.env |= GOOGLES_VARIABLES
    for name, value in GOOGLES_VARIABLES.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def small_requests():
    """1,500 bytes stand for the 14 MiB."""
    real = VERTEX.media
    object.__setattr__(VERTEX, "media", replace(real, inline_bytes=1500))
    yield
    object.__setattr__(VERTEX, "media", real)


def test_the_suite_never_lets_google_auth_search():
    with pytest.raises(google.auth.exceptions.DefaultCredentialsError, match=r"none\.json"):
        google.auth.default()


@slow
async def test_googles_variables_move_nobody(world, gemini, strays):
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="One")
    assert [(call.key, call.path.split("/")[1]) for call in gemini.calls] == [(KEY, "v1beta")]


@slow
@pytest.mark.parametrize("express", [False, True])
async def test_only_its_own_credentials_go_to_vertex_and_nothing_to_gemini(world, gemini, vertex, strays, express):
    if express:
        world.configure(vertex={"api_key_env": "MY_VERTEX_KEY", "base_url": vertex.url})
        world.env["MY_VERTEX_KEY"] = EXPRESS_KEY
    async with world.connect() as agent:
        assert "cost=$" in (await agent.answer("gemini_generate", prompt="One", model="gemini-4-hydrogen"))["report"]
        vertex.cue(faults.echo_key(), times=None)
        refused = json.dumps(await agent.failure("gemini_generate", prompt="Two"))
    assert "Vertex AI" in refused and vertex.calls[0].key not in refused
    assert ("/projects/acme/locations/global/" in vertex.requests[0].target) != express
    assert not gemini.calls and not any(KEY in str(request.headers) for request in vertex.requests)
    assert not express or EXPRESS_KEY not in without_secrets({**world.env, "COPY": EXPRESS_KEY}).values()


@slow
async def test_every_tool_works_with_no_gemini_key(world, vertex):
    world.write("a.txt", "FACT-one is here.\n")
    world.write("a.png", picture("PNG"))
    question = {"task": "What?", "paths": ["a.txt"]}
    async with world.connect() as agent:
        notice = (await agent.call("analyze_files", **question))["notice"]
        for tool, more in (("analyze_files", {}), ("analyze_files", {"each": True}), ("investigate", {})):
            assert marks((await agent.answer(tool, **question, **more))["result"]) == {"FACT-one"}
        await agent.answer("analyze_image_with_gemini", image_source="a.png")
        quota = await agent.call("quota_status")
    assert "Vertex AI (project acme" in notice and "train" not in notice and "The cost is" in notice
    assert quota["reset_eta_pt"] is None and quota["providers"][0]["requests_today"] == len(vertex.generations) == 4
    assert len(vertex.tokens) == 1


@slow
def test_doctor_setup_and_quota_need_no_gemini_key(world, vertex):
    assert "Vertex AI (project acme" in world.run("quota").stdout
    assert " serves gemini-helium" in world.run("doctor").stdout
    done = world.run("setup", "--json")
    assert done.returncode == 0 and json.loads(done.stdout)["notice"] is None
    assert {call.kind for call in vertex.calls} == {"count"}


@slow
async def test_consent_to_the_gemini_api_does_not_cover_vertex(world, vertex):
    on_vertex, question = world.config["vertex"], {"task": "What?", "paths": [str(world.write("a.txt", "One"))]}
    del world.config["vertex"]
    world.configure()
    world.env["GEMINI_API_KEY"] = KEY
    async with world.connect() as agent:
        await agent.answer("analyze_files", **question)
    world.configure(vertex=on_vertex)
    async with world.connect() as agent:
        assert (await agent.call("analyze_files", **question))["status"] == "needs_confirmation"


@slow
async def test_a_gateway_on_vertex_answers(world, vertex):
    async with serve(world) as served, served.connect() as agent:
        assert marks((await agent.answer("gemini_generate", prompt="Say FACT-one."))["result"]) == {"FACT-one"}
        assert "Vertex AI" in (await served.http.get("/v1/limits", headers=served.bearer)).text


def test_a_job_planned_for_vertex_never_resumes_on_a_key(world):
    with pytest.raises(UsageError, match="planned for Vertex AI"):
        slots_for(world.settings(), Routing(vertex="Vertex AI (project acme, global)"))


@slow
async def test_a_429_means_back_off_and_flex_is_a_header(world, vertex):
    world.set_minute(0.01)
    world.configure(service_tier="flex", chain=["gemini-4-hydrogen"])
    vertex.cue(faults.daily_quota(delay=0))
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="One")
    assert [call.status for call in vertex.generations] == [429, 200] and "serviceTier" not in vertex.calls[0].body
    assert vertex.requests[-1].headers["X-Vertex-AI-LLM-Shared-Request-Type"] == "flex"


@slow
async def test_bad_credentials_name_the_fix_and_a_new_login_works_at_once(world, vertex):
    file = world.user_home / "account.json"
    file.unlink()
    async with world.connect() as agent:
        missing = await agent.failure("gemini_generate", prompt="One")
        file.write_text(vertex.credentials)
        vertex.before_token = lambda: Response(400, {"error": "invalid_grant", "error_description": "Expired."})
        expired = await agent.failure("gemini_generate", prompt="One")
        vertex.before_token = lambda: None
        await agent.answer("gemini_generate", prompt="One")
    assert "is missing" in missing["message"] and "expired" in expired["message"]
    assert all("gcloud auth application-default login" in one["fix"] for one in (missing, expired))


@slow
async def test_the_server_answers_while_a_token_is_refreshed(world, vertex):
    asked, release = threading.Event(), threading.Event()
    vertex.token_seconds = 1
    async with world.connect() as agent, anyio.create_task_group() as group:
        await agent.answer("gemini_generate", prompt="One")
        vertex.before_token = lambda: asked.set() or (release.wait(60) and None)
        group.start_soon(lambda: agent.answer("gemini_generate", prompt="Two"))
        await until(asked.is_set)
        await agent.call("quota_status")
        assert len(vertex.tokens) == 1
        release.set()
    assert [call.key for call in vertex.generations] == vertex.tokens


@slow
async def test_large_media_is_split_or_skipped_and_never_uploaded(world, vertex, small_requests):
    world.write("long.pdf", pdf(*(f"FACT-p{page} is on this page" for page in range(12))))
    with wave.open(sound := io.BytesIO(), "wb") as recording:
        recording.setparams((1, 2, 8000, 0, "NONE", ""))
        recording.writeframes(b"\1\2" * 4000)
    world.write("talk.wav", sound.getvalue())
    async with world.connect() as agent:
        refused = await agent.failure("analyze_files", task="What?", paths=["talk.wav"])
        assert refused["error"] == "media_not_supported" and not vertex.requests
        answer = await agent.answer("analyze_files", task="What?", paths=["long.pdf", "talk.wav"])
    assert len(marks(answer["result"])) == 12 and [skip["path"] for skip in answer["meta"]["skipped"]] == ["talk.wav"]
    assert all(sum(len(data) for _, data in call.media) <= 1500 for call in vertex.generations)


@slow
@pytest.mark.parametrize(
    ("tool", "more"), [("analyze_files", {}), ("analyze_files", {"each": True}), ("investigate", {})]
)
async def test_media_that_are_too_large_only_together_are_sent_or_named(world, vertex, small_requests, tool, more):
    names = [world.write(f"{n}.pdf", pdf(f"FACT-p{n} is on this page")).name for n in range(6)]
    async with world.connect() as agent:
        answer = await agent.answer(tool, task="What?", paths=names, **more)
    unread = answer["meta"].get("unread", [])
    assert (len(marks(answer["result"])), len(unread)) == (6, 4 if tool == "investigate" else 0)
    assert all(sum(len(data) for _, data in call.media) <= 1500 for call in vertex.generations)


@slow
async def test_a_wrong_express_key_is_named_after_one_request(world, vertex):
    world.configure(vertex={"api_key_env": "MY_VERTEX_KEY", "base_url": vertex.url})
    world.env["MY_VERTEX_KEY"] = "not-the-express-key"
    async with world.connect() as agent:
        refused = await agent.failure("gemini_generate", prompt="One")
    assert refused["error"] == "invalid_api_key" and "api_key_env" in refused["fix"] and len(vertex.requests) == 1


@slow
async def test_warming_up_touches_no_credentials(world, vertex):
    async with Services(world.settings()) as services:
        await warm_up(services)
        assert "router" in vars(services) and not vertex.tokens and not vertex.requests


@pytest.mark.parametrize("section", [None, {}, {"project": "a/b"}, {"api_key_env": "GEMINI_API_KEY"}])
def test_a_half_written_section_is_refused(world, section):
    world.configure(vertex=section)
    with pytest.raises(UsageError, match="vertex"):
        world.settings()
