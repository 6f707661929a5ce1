"""Each package, installed and started as its host would. Only the wheel's dependencies come from an index."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from gembridge import __version__
from gembridge.install.clients.config_file import ConfigFile
from gembridge.install.extension.check import check
from gembridge.install.wheel import WHEEL_NAME
from tests.install.machine import CLIENTS, KEY, fingerprint
from tests.support.gemini_cli import cli_environment
from tests.support.lent_packages import without_an_index
from tests.support.programs import ROOT, require
from tests.support.world import Agent

pytestmark = pytest.mark.slow

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and links")


def run(*argv, env=None, cwd=None, status=0):
    done = subprocess.run(list(map(str, argv)), env=env, cwd=cwd, input="", capture_output=True, encoding="utf-8")
    assert done.returncode == status, done.stdout + done.stderr
    return done


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    require("npm")
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, ROOT / "scripts/package.py", folder)
    return folder


@pytest.fixture
def checkout(tmp_path):
    """What a clone holds, as far as installing goes."""
    folder = tmp_path / "a clone"
    for name in ("src", "packaging", "commands", ".claude-plugin"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "gemini-extension.json"):
        shutil.copy(ROOT / name, folder)
    return folder


def offer(machine, *programs):
    """Put these on the machine's PATH, and nothing else."""
    for name in programs:
        (machine.bin / name).symlink_to(os.path.realpath(require(name)))


def with_uv(machine):
    path = os.pathsep.join([str(machine.bin), str(Path(require("uv")).parent), os.environ["PATH"]])
    return machine.env | without_an_index(machine.bin) | {"PATH": path}


@asynccontextmanager
async def started(entry, env, cwd):
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=env | entry["env"], cwd=cwd)
    async with Client(server) as client:
        yield Agent(client)


async def serves_with_the_key(entry, env, cwd):
    async with started(entry, env, cwd) as agent:
        assert (await agent.call("quota_status"))["recommended_key_id"] == fingerprint(KEY)


def plant_facts(machine):
    """Write a folder, and return what an answer about it must hold."""
    facts = [f"FACT-{name}" for name in ("first", "second", "third")]
    for fact in facts:
        machine.write(machine.project / "notes" / f"{fact[5:]}.md", "Nothing happened here.\n" * 100 + fact)
    return facts


async def test_from_an_empty_home_to_an_answer_in_every_client_and_back(machine, gemini, dist, tmp_path):
    scripts = tmp_path / "environment" / Path(sysconfig.get_path("scripts")).name
    run(require("uv"), "venv", "--python", sys.executable, scripts.parent)
    run(require("uv"), "pip", "install", "--python", scripts.parent, dist / WHEEL_NAME)
    for name in (*CLIENTS[::2], "codex"):
        machine.write(machine.client(name).path, "# mine\n" if name == "codex" else '{ "mine": true } // kept\n')
    machine.write(machine.home.parent / "another program", "its own")
    before = machine.files()
    keys = machine.write(tmp_path / "keys.txt", KEY)
    machine.write(machine.project / "gembridge.py", "raise SystemExit('the project was imported')")

    flags = ["--json", "--backend", "direct", "--keys-file", keys, *(f"--write-client={name}" for name in CLIENTS)]
    assert json.loads(run(scripts / "gembridge", "setup", *flags, env=machine.env).stdout)["ok"] is True

    bare, facts = {"PATH": "", "HOME": str(machine.user_home)}, plant_facts(machine)
    launches = []
    for client in map(machine.client, CLIENTS):
        assert KEY not in client.path.read_text()
        entry = ConfigFile.read(client.path, client.section).entry
        launches.append((entry["command"], entry["args"], entry["env"]))
        async with started(entry, bare, machine.project) as agent:
            answer = await agent.answer("analyze_files", task="List the facts.", paths=["notes"])
            assert (await agent.call("quota_status"))["recommended_key_id"] == fingerprint(KEY)
        assert [fact for fact in facts if fact not in answer["result"]] == []
    # All start the same way and share one cache, so only the first pays.
    assert (launches, [call.key for call in gemini.answered]) == (launches[:1] * len(CLIENTS), [KEY])

    run(scripts / "gembridge", "uninstall", "--yes", env=machine.env)
    assert machine.files() == before


@pytest.mark.real_client
def test_the_gemini_cli_installs_the_extension_and_calls_quota_status_with_its_key(machine, gemini, dist, tmp_path):
    shutil.unpack_archive(dist / "linux.gembridge.tar.gz", tmp_path / "unpacked", filter="data")
    cli = cli_environment(machine.user_home, gemini.url, KEY)
    env = with_uv(machine) | cli | {"GEMINI_CLI_TRUST_WORKSPACE": "true"}
    env["PATH"] = os.pathsep.join([str(Path(require("uv")).parent), cli["PATH"]])
    where = {"env": env, "cwd": machine.project}

    run(require("gemini"), "extensions", "install", tmp_path / "unpacked", "--consent", "--skip-settings", **where)
    prompt = "/gembridge:ask [[call mcp_gemini_quota_status {}]]"
    said = run(require("gemini"), "-m", "flash", "--allowed-mcp-server-names", "gemini", "-p", prompt, **where).stdout

    assert "rpd_left" in said  # There are rows only if the key came through.
    sent = json.dumps(gemini.generations[0].body)
    assert "Do not read the files yourself" in sent
    assert "do not read the files first" in sent


@posix
@pytest.mark.real_client
async def test_npx_runs_the_launcher_and_its_setup_outlives_the_caches(machine, dist):
    env = with_uv(machine) | {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    npx = [require("npx"), "--yes", "--package", dist / f"gembridge-{__version__}.tgz", "gembridge"]
    flags = ["--json", "--keys", KEY, "--write-client", "cursor"]

    assert json.loads(run(*npx, "setup", *flags, env=env, cwd=machine.project).stdout)["ok"]

    for cache in (".npm", ".cache"):
        shutil.rmtree(machine.user_home / cache)
    entry = ConfigFile.read(machine.client("cursor").path, "mcpServers").entry
    await serves_with_the_key(entry, {"PATH": "", "PYTHONPATH": env["PYTHONPATH"]}, machine.project)
    machine.run("uninstall", "--yes")
    assert not machine.home.exists()


@posix
async def test_without_uv_the_launcher_serves_through_python_and_without_either_says_what_to_install(
    machine, dist, tmp_path
):
    shutil.unpack_archive(dist / f"gembridge-{__version__}.tgz", tmp_path, "gztar", filter="data")
    launcher = [require("node"), str(tmp_path / "package" / "launcher.js")]
    machine.script("python3", "exit 1")  # Too old.
    refusal = run(*launcher, env=machine.env, status=2)
    assert (refusal.stdout, "neither uv nor Python 3.11" in refusal.stderr) == ("", True)

    (machine.bin / "python3.11").symlink_to(os.path.realpath(sys.executable))
    lent = {"PIP_NO_DEPS": "1", "PIP_NO_INDEX": "1", "PYTHONPATH": sysconfig.get_path("purelib")}
    entry = {"command": launcher[0], "args": [launcher[1], "stdio"], "env": {"GEMINI_API_KEY": KEY}}
    await serves_with_the_key(entry, machine.env | lent, machine.project)

    again = run(*launcher, "keys", "nonsense", env=machine.env | lent, status=2)
    assert "installing" not in again.stderr
    machine.run("uninstall", "--yes")
    assert not machine.home.exists()


def hosted(server, values):
    """A manifest's server, with the host's variables filled in."""
    text = re.sub(r"\$\{([\w.]+)\}", lambda found: json.dumps(str(values[found[1]]))[1:-1], json.dumps(server))
    return json.loads(text)


async def test_the_claude_code_plugin_starts_from_a_clone(machine, checkout):
    [listed] = json.loads((checkout / ".claude-plugin/marketplace.json").read_text())["plugins"]
    plugin = json.loads((checkout / listed["source"] / ".claude-plugin/plugin.json").read_text())
    values = {"CLAUDE_PLUGIN_ROOT": checkout} | {f"user_config.{name}": KEY for name in plugin["userConfig"]}
    await serves_with_the_key(hosted(plugin["mcpServers"]["gemini"], values), with_uv(machine), machine.project)
    assert check(checkout, machine.settings()).problems == ()  # A clone is a Gemini CLI extension too.


@pytest.mark.real_client
async def test_the_mcpb_bundle_is_valid_and_starts(machine, dist, tmp_path):
    with zipfile.ZipFile(dist / f"gembridge-{__version__}.mcpb") as bundle:
        bundle.extractall(folder := tmp_path / "bundle")
    run(require("mcpb"), "validate", folder / "manifest.json")
    server = json.loads((folder / "manifest.json").read_text())["server"]
    assert (folder / server["entry_point"]).is_file()
    # `uv run` takes overrides from the project alone.
    env = with_uv(machine) | {"UV_NO_EDITABLE": "1"}
    with (folder / "pyproject.toml").open("a") as project:
        project.write(f"\n[tool.uv]\noverride-dependencies = {Path(env['UV_OVERRIDE']).read_text().splitlines()}\n")
    values = {"__dirname": folder, "user_config.api_key": KEY, "user_config.folder": machine.project}
    await serves_with_the_key(hosted(server["mcp_config"], values), env, machine.user_home)


@posix
def test_install_sh_installs_a_tag_from_a_git_url_that_runs_the_main_job_and_registers_it(machine, checkout):
    git = [require("git"), "-C", checkout, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for words in ("init", "add .", "commit -m one", f"tag v{__version__}"):
        run(*git, *words.split(), env=machine.env)
    (checkout / "src/gembridge/__init__.py").write_text('__version__ = "9.9.9"\n')
    env = with_uv(machine)
    del env["UV_OFFLINE"]  # It would refuse even a local repository.
    machine.write(machine.client("claude-code").path, '{"mcpServers": {"gemini": {"command": "theirs"}}}')

    said = run("sh", checkout / "packaging/install.sh", __version__, "--claude", env=env | {"UV_NO_INDEX": "1"}).stdout

    assert f"Installed gembridge {__version__} at {machine.user_home}" in said
    assert "replaced another `gemini` entry" in said
    python = Path(ConfigFile.read(machine.client("claude-code").path, "mcpServers").entry["command"])
    [origin] = python.parents[1].glob("lib/*/site-packages/gembridge-*.dist-info/direct_url.json")
    assert json.loads(origin.read_text())["vcs_info"]["requested_revision"] == f"v{__version__}"

    shutil.rmtree(checkout)
    facts, where = plant_facts(machine), {"env": env | {"GEMINI_API_KEY": KEY}, "cwd": machine.project}
    question = ["ask", "--json", "--chunk-tokens", "1000", "List the facts.", "notes"]
    answer = json.loads(run(python.with_name("gembridge"), *question, **where).stdout)
    assert [fact for fact in facts if fact not in answer["result"]] == []
    assert (answer["meta"]["chunks"]["count"] > 1, answer["report"].endswith("clean run")) == (True, True)


@posix
@pytest.mark.parametrize(
    ("args", "status", "expected"),
    [
        (["v1.2.3", "--from", "https://example.com/g.git"], 1, "git+https://example.com/g.git@v1.2.3"),
        (["--from", "git@example.com:a/g.git"], 1, "git+ssh://git@example.com/a/g.git"),
        (["--from", "gembridge"], 2, "is not a checkout"),
        (["7.7.7"], 2, "has no tag v7.7.7"),
        (["1;id"], 2, "is not a version"),
    ],
)
def test_install_sh_never_hands_a_bare_name_to_an_installer(machine, args, status, expected):
    offer(machine, "dirname", "grep")
    machine.script("uv", "exit 1")
    script = [require("sh"), ROOT / "packaging/install.sh"]
    assert expected in run(*script, *args, env=machine.env, cwd=machine.project, status=status).stderr


def test_every_package_has_the_one_version():
    manifests = ("gemini-extension.json", ".claude-plugin/plugin.json", "packaging/mcpb/manifest.json")
    versions = {
        name: json.loads((ROOT / name).read_text())["version"] for name in (*manifests, "packaging/npm/package.json")
    }
    assert versions == dict.fromkeys(versions, __version__)


def test_a_release_publishes_all_that_is_built_in_a_form_that_the_gemini_cli_finds(dist):
    patterns = re.findall(r"dist/(\S+)", (ROOT / ".github/workflows/release.yml").read_text())
    assert all(list(dist.glob(pattern)) for pattern in patterns)
    assert {file for pattern in patterns for file in dist.glob(pattern)} == set(dist.iterdir())
    archives = [file.name for file in dist.iterdir() if file.name.endswith((".tar.gz", ".zip"))]
    assert sorted(name.partition(".")[0] for name in archives) == ["darwin", "linux", "win32"]


def test_the_workflows_and_the_script_pass_their_linters():
    run(require("actionlint"), "-shellcheck", require("shellcheck"), *(ROOT / ".github/workflows").iterdir(), cwd=ROOT)
    run(require("shellcheck"), ROOT / "packaging/install.sh")
