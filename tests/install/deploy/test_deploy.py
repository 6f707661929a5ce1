import json
import os
import shlex
import shutil
import signal
import socketserver
import stat
import subprocess
import sys
import threading
from types import SimpleNamespace

import anyio
import httpx2
import psutil
import pytest
from mcp import Client, StdioServerParameters

from gembridge.errors import GembridgeError, UsageError
from gembridge.install.deploy import on_server
from gembridge.install.deploy.on_server import configure
from gembridge.install.deploy.provision import deploy
from gembridge.install.deploy.server import DeployedServer
from gembridge.install.deploy.target import Target
from gembridge.install.deploy.unit import UNIT_NAME
from gembridge.settings import GOOGLE, read_dotenv
from gembridge.settings.keys import ApiKey
from tests.fake_gemini import FakeGemini
from tests.support.daemons import plain_http
from tests.support.programs import require
from tests.support.sshd import free_port, machine, script
from tests.support.world import COMMAND, KEY, Agent, World, until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the server is a Linux machine")]
PROJECTS = "~/my projects"


def laptop_for(server, world):
    world.env["PATH"] = os.pathsep.join([str(server.client_bin), world.env["PATH"]])
    return world


def deploy_to(server, laptop, keys=(KEY,), projects=PROJECTS):
    return deploy(laptop.settings(), Target.parse(server.address, None, projects), [ApiKey(key) for key in keys])


@pytest.fixture
def server(tmp_path):
    with machine(tmp_path / "server") as made:
        yield made


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    with FakeGemini() as gemini, machine(tmp_path_factory.mktemp("server")) as server:
        laptop = laptop_for(server, World(tmp_path_factory.mktemp("laptop"), gemini))
        home = server.home / "my projects" / "gembridge" / "home"
        home.mkdir(parents=True)
        (home / "config.yaml").write_text(f"# The operator's own.\nserve: {{port: {free_port()}}}\n")
        flags = ("--backend", "router", "--vps-host", server.address, "--projects-dir", PROJECTS, "--json")
        ran = laptop.run("setup", *flags)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        report = json.loads(ran.stdout)
        yield SimpleNamespace(server=server, laptop=laptop, home=home, ran=ran, report=report, **report["snippets"])


def test_a_deployment_installs_starts_and_keeps_secrets_private(deployed):
    report, env_file = deployed.report, deployed.home / ".env"
    token = read_dotenv(env_file)["GEMINI_MCP_TOKEN"]
    unit = deployed.server.state / "units" / UNIT_NAME

    assert report["ok"]
    assert report["deploy"]["healthz"].items() >= {"ok": True, "backend": "router"}.items()
    assert (stat.S_IMODE(env_file.stat().st_mode), stat.S_IMODE(deployed.home.stat().st_mode)) == (0o600, 0o700)
    assert read_dotenv(deployed.laptop.home / ".env")["GEMINI_MCP_TOKEN"] == token
    assert len(token) == 64
    assert "# The operator's own." in (deployed.home / "config.yaml").read_text()
    for shown in (
        deployed.ran.stdout,
        deployed.ran.stderr,
        unit.read_text(),
        (deployed.server.folder / "arguments").read_text(),
    ):
        assert KEY not in shown
        assert token not in shown
    assert "serving MCP at http://127.0.0.1:" in (deployed.server.state / "journal").read_text()


def test_systemd_accepts_the_unit_and_finds_it_hardened(deployed):
    analyze, unit = require("systemd-analyze"), deployed.server.state / "units" / UNIT_NAME
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    # Exposure out of 100; a unit with no hardening scores above 90.
    rated = subprocess.run([analyze, "security", "--offline=true", "--threshold=35", unit], capture_output=True)

    assert verified.returncode == 0
    assert UNIT_NAME not in verified.stdout + verified.stderr
    assert rated.returncode == 0, rated.stdout.decode()


async def test_a_client_with_the_printed_ssh_entry_uploads_a_file_and_gets_its_answer(deployed):
    notes = deployed.laptop.write("notes.txt", "first\nFACT-scp\n")
    async with Client(StdioServerParameters(**deployed.ssh, env={"PATH": ""})) as client:
        agent = Agent(client)
        ticket = await agent.call("file_upload_ticket", filename="notes.txt", size_bytes=notes.stat().st_size)
        await anyio.run_process([deployed.server.client_bin / "scp", notes, ticket["scp_path"]])
        answer = await agent.answer("analyze_file", task="What is noted?", upload_id=ticket["upload_id"])
        refused = await agent.failure("analyze_file", task="?", path=str(notes))

    assert [(cited["path"], cited["line"]) for cited in answer["meta"]["citations"]] == [("notes.txt", 2)]
    assert answer["report"].startswith("backend=router")
    assert refused["error"] == "remote_not_allowed"


async def test_the_printed_tunnel_carries_a_laptops_paths(deployed, world):
    _, *words = shlex.split(deployed.tunnel)
    # Both ends are this machine, where the far port is taken.
    near, forward = free_port(), words.index("-L") + 1
    words[forward] = f"{near}:{words[forward].partition(':')[2]}"
    world.write("notes.txt", "FACT-tunnel")
    world.env["GEMINI_MCP_TOKEN"] = deployed.laptop.settings().token
    world.configure(server_url=f"http://127.0.0.1:{near}")
    async with await anyio.open_process([deployed.server.client_bin / "ssh", *words]) as tunnel:
        try:
            with anyio.fail_after(60):
                while not await answers(f"http://127.0.0.1:{near}/healthz"):
                    await anyio.sleep(0.05)
            async with world.connect() as agent:
                answer = await agent.answer("analyze_files", task="?", paths=["notes.txt"])
        finally:
            tunnel.terminate()

    assert "FACT-tunnel" in answer["result"]
    assert world.gemini.calls == []


async def answers(url):
    async with plain_http() as http:
        try:
            return (await http.get(url)).is_success
        except httpx2.TransportError:
            return False


def test_a_repeat_changes_nothing_and_a_second_machine_adds_its_key_but_not_its_token(deployed, world):
    pid, token = (deployed.server.state / "pid").read_text(), deployed.laptop.settings().token
    repeat = deploy_to(deployed.server, deployed.laptop, keys=())
    assert (repeat.changed, (deployed.server.state / "pid").read_text()) == (False, pid)

    other = laptop_for(deployed.server, world)
    other.env |= {"GEMINI_MCP_TOKEN": "another-token", "GOOGLE_GEMINI_BASE_URL": deployed.laptop.gemini.url}
    second = deploy_to(deployed.server, other, keys=["test-key-two"])

    assert second.changed
    assert second.key_ids == (ApiKey(KEY).fingerprint, ApiKey("test-key-two").fingerprint)
    assert read_dotenv(other.home / ".env")["GEMINI_MCP_TOKEN"] == token
    assert second.steps[0].startswith("Unset GEMINI_MCP_TOKEN")


def test_a_gateway_in_another_folder_is_not_replaced(deployed):
    with pytest.raises(GembridgeError) as raised:
        deploy_to(deployed.server, deployed.laptop, projects="~/elsewhere")

    assert f"--projects-dir '{deployed.home.parents[1]}'" in raised.value.fix
    assert not (deployed.server.home / "elsewhere").exists()


def test_remote_reports_on_the_server(deployed):
    laptop, spent = deployed.laptop, len(deployed.laptop.gemini.generations)
    status, smoke, logs = (laptop.run("remote", verb, "--json") for verb in ("status", "smoke", "logs"))
    deployed.server.shell("systemctl stop")
    stopped = laptop.run("remote", "status")
    deployed.server.shell(f"systemctl restart {UNIT_NAME}")
    DeployedServer.remembered(laptop.settings()).step("health", seconds=60)

    assert json.loads(status.stdout).items() >= {"ok": True, "state": "active"}.items()
    assert json.loads(smoke.stdout)["report"].startswith("backend=router")
    assert len(laptop.gemini.generations) == spent + 1
    assert "serving MCP" in json.loads(logs.stdout)["journal"][0]
    assert any("ended: done" in entry["message"] for entry in json.loads(logs.stdout)["log"])
    assert (stopped.returncode, "is inactive" in stopped.stdout, "remote logs" in stopped.stdout) == (1, True, True)


async def test_following_the_log_ends_on_the_server_when_it_ends_here(deployed):
    def on_the_server():
        commands = ((process, process.info["cmdline"] or [""]) for process in psutil.process_iter(["cmdline"]))
        return [each for each, words in commands if words[0].startswith(str(deployed.home.parent)) and "logs" in words]

    command = [*COMMAND, "remote", "logs", "-f", "-n", "1", "--json"]
    with subprocess.Popen(
        command, env=deployed.laptop.env, stdout=subprocess.PIPE, start_new_session=True
    ) as following:
        entry = json.loads(following.stdout.readline())
        there = on_the_server()
        # As a terminal does for Ctrl-C.
        os.killpg(following.pid, signal.SIGINT)
    try:
        await until(lambda: not on_the_server())
    finally:
        for process in on_the_server():
            process.kill()

    assert (following.returncode, len(there)) == (130, 1)
    assert entry["message"]


def test_another_program_on_the_port_is_not_taken_for_the_gateway(tmp_path, gemini):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "config.yaml").write_text(f"serve: {{port: {httpx2.URL(gemini.url).port}}}")

    with pytest.raises(GembridgeError, match=r"serve\.port"):
        on_server.health(str(tmp_path), 0)
    with pytest.raises(UsageError, match="no API key"):
        on_server.configure(str(tmp_path), "deploy", [], None, gemini.url)


@pytest.mark.parametrize(("reply", "code"), [(b"SSH-2.0-OpenSSH_9.6\r\n\r\n", "port_taken"), (b"", "service_down")])
def test_a_program_that_speaks_no_http_is_told_from_a_service_that_hangs_up(tmp_path, reply, code):
    class Replier(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(65536)
            self.request.sendall(reply)

    with socketserver.TCPServer(("127.0.0.1", 0), Replier) as other:
        (tmp_path / "home").mkdir()
        (tmp_path / "home" / "config.yaml").write_text(f"serve: {{port: {other.server_address[1]}}}")
        threading.Thread(target=other.handle_request, daemon=True).start()
        with pytest.raises(GembridgeError) as raised:
            on_server.health(str(tmp_path), 0)

    assert raised.value.code == code


def test_each_failure_names_its_fix(server, world):
    laptop = laptop_for(server, world)

    def failure(**options):
        with pytest.raises(GembridgeError) as raised:
            deploy_to(server, laptop, **options)
        return raised.value

    server.trust(host=False)
    assert "check the fingerprint" in failure().fix
    server.trust(identity="host")
    assert "ssh-copy-id" in failure().fix
    server.trust()
    for lack, code in {"no-systemd": "no_systemd", "no-sudo": "no_sudo", "no-index": "install_failed"}.items():
        (server.state / lack).touch()
        found = failure()
        assert (found.code, len(found.details["log"])) == (code, int(lack == "no-index"))
        (server.state / lack).unlink()
    assert "Failed to fetch the index" in found.message
    (server.home / "a-file").touch()
    assert failure(projects="~/a-file").code == "copy_failed"
    (server.home / "gembridge" / "venv").mkdir(parents=True)
    assert failure(projects="~").code == "folder_taken"
    for name in ("python3", "python3.11", "python3.12", "python3.13", "python3.14"):
        script(server.bin / name, "exit 1")
    (server.bin / "uv").unlink()
    if not shutil.which("uv", path="/usr/bin:/bin"):
        assert failure().code == "no_python"
    script(server.bin / "sh", 'echo Welcome; exec /bin/sh "$@"')
    assert failure().code == "noisy_shell"
    server.address = f"127.0.0.1:{free_port()}"
    assert failure().code == "ssh_unreachable"
    assert list((server.state / "units").iterdir()) == []
    assert not (laptop.home / "remote.json").exists()


@pytest.mark.parametrize(
    ("given", "words", "scp"),
    [
        ("gw", ["gw"], "gw"),
        (" deploy@gw.test:2222 ", ["-p", "2222", "deploy@gw.test"], "scp://deploy@gw.test:2222"),
        ("2001:db8::1", ["2001:db8::1"], "[2001:db8::1]"),
        ("me@[::1]:22", ["-p", "22", "me@::1"], "scp://me@[::1]:22"),
    ],
)
def test_a_host_is_read_as_people_write_it(given, words, scp):
    target = Target.parse(given)

    assert (target.ssh_words, target.scp_target) == (words, scp)


@pytest.mark.parametrize(
    "given",
    [("-oX=y",), ("",), ("a b",), ("gw:0",), ("gw:99999",), ("gw", "-l"), ("gw", None, "$HOME"), ("gw", None, "a\nb")],
)
def test_what_is_not_a_host_a_user_or_a_folder_is_refused(given):
    with pytest.raises(UsageError):
        Target.parse(*given)


def test_a_server_for_someone_on_vertex_must_be_on_vertex_and_then_needs_no_key(tmp_path):
    given = {"folder": str(tmp_path), "user": "tester", "token": None, "base_url": GOOGLE, "on_vertex": True}
    with pytest.raises(GembridgeError, match="uses Vertex AI"):
        configure(keys=[KEY], **given)
    assert not (tmp_path / "home" / ".env").exists()
    (tmp_path / "home" / "config.yaml").write_text("vertex: {project: acme}\n")
    assert configure(keys=[], **given)["key_ids"] == []
