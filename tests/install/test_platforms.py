"""What differs between systems and clients, as far as one machine can show it."""

import json
import runpy
import subprocess
import sys
import tomllib
import urllib.request
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gembridge.install.clients.config_file import ConfigFile
from gembridge.install.clients.known import known_clients
from gembridge.settings import load_settings

ROOT = Path(__file__).parents[2]
GOOGLE = "https://generativelanguage.googleapis.com"
LIMITS = [("codex", "tool_timeout_sec", 660, 1), ("gemini-cli", "timeout", 600_000, 1000)]


def limit_of(machine, name, key):
    client = machine.client(name)
    return ConfigFile.read(client.path, client.section).entry[key]


def set_limit(machine, name, key, value):
    client = machine.client(name)
    file = ConfigFile.read(client.path, client.section)
    client.path.write_bytes(file.edited({**file.entry, key: value}))


@pytest.mark.parametrize(("name", "key", "former", "unit"), LIMITS)
@pytest.mark.slow
def test_setup_raises_its_own_time_limit_and_keeps_the_users(machine, name, key, former, unit):
    def limit_after_setup():
        machine.set_up("--write-client", name)
        return limit_of(machine, name, key)

    def as_version_0_1_left_it(limit):
        records = json.loads((machine.home / "clients.json").read_text())
        del records[0]["limits"]
        (machine.home / "clients.json").write_text(json.dumps(records))
        set_limit(machine, name, key, limit)

    assert (raised := limit_after_setup()) > 3600 * unit
    as_version_0_1_left_it(former)
    assert "time limit" in machine.run("doctor", "--offline").output
    assert limit_after_setup() == raised
    set_limit(machine, name, key, former)
    assert limit_after_setup() == former
    assert "time limit" not in machine.run("doctor", "--offline").output
    as_version_0_1_left_it(90 * unit)
    assert limit_after_setup() == 90 * unit
    machine.run("uninstall", "--yes")
    assert ConfigFile.read(machine.client(name).path, machine.client(name).section).entry is None


def test_the_extension_outlasts_the_longest_call():
    assert json.loads((ROOT / "gemini-extension.json").read_text())["mcpServers"]["gemini"]["timeout"] > 3_600_000


def test_claude_desktop_from_the_store_gets_the_file_that_it_reads(machine):
    def chosen():
        return next(client.path for client in known_clients(machine.env, "win32") if client.name == "claude")

    package = machine.user_home / "AppData/Local/Packages/Claude_pzs8sxrjxfjjc"
    own = package / "LocalCache/Roaming/Claude/claude_desktop_config.json"
    usual = machine.user_home / "AppData/Roaming/Claude/claude_desktop_config.json"
    assert chosen() == usual
    package.mkdir(parents=True)
    assert chosen() == own
    machine.write(usual, "{}")
    assert chosen() == usual
    machine.write(own, "{}")
    assert chosen() == own


def test_the_systems_proxy_is_used_where_no_variable_names_one_and_never_for_loopback(tmp_path, monkeypatch):
    def proxies(**variables):
        return load_settings({"GEMBRIDGE_HOME": str(tmp_path), **variables}).proxies

    system = dict.fromkeys(("http", "https"), "http://proxy.test:3128")
    monkeypatch.setattr(urllib.request, "getproxies", lambda: system)
    monkeypatch.setattr(urllib.request, "proxy_bypass", lambda host: host == "intranet.test")
    assert proxies().for_url(GOOGLE) == proxies().as_variables(GOOGLE)["HTTPS_PROXY"] == "http://proxy.test:3128"
    for host in ("localhost:1", "a.localhost", "127.0.0.1:1", "127.8.8.8", "[::1]:1", "intranet.test"):
        assert proxies().for_url(f"http://{host}/") is None
    assert proxies(HTTPS_PROXY="other.test:1").for_url(GOOGLE) == "http://other.test:1"
    assert proxies(NO_PROXY="*").for_url(GOOGLE) is None
    system = {"socks": "socks://proxy.test:1080", "https": "socks4://proxy.test:1080"}
    assert proxies().for_url(GOOGLE) == "socks5://proxy.test:1080"


@pytest.mark.parametrize(("word", "seen"), [("$WORD", "$WORD"), ("*", "*"), ("~/雪", "HOME/雪")])
@pytest.mark.slow
def test_on_windows_only_a_tilde_is_expanded_and_a_pipe_gets_utf8(machine, word, seen):
    """Only our entry point and the parser are told that this is Windows."""
    script = """if True:
        import os, sys, types, typer.core, gembridge.__main__ as command
        typer.core.os = types.SimpleNamespace(name="nt", environ=os.environ)
        command.sys = type("Windows", (), {"platform": "win32", "__getattr__": lambda _, name: getattr(sys, name)})()
        command.main()"""
    machine.write(machine.project / "a.txt", "")
    env = machine.env | {"WORD": "expanded", "PYTHONIOENCODING": "cp1252"}
    ran = subprocess.run([sys.executable, "-c", script, word], env=env, cwd=machine.project, capture_output=True)
    assert f"No such command {seen.replace('HOME', str(machine.user_home))!r}" in ran.stderr.decode()


@pytest.mark.parametrize(
    ("python", "system", "processor", "left_out"),
    [
        ("3.14", "win32", "AMD64", []),
        ("3.14", "darwin", "arm64", []),
        ("3.13", "win32", "ARM64", ["pi-heif"]),
        ("3.15", "linux", "x86_64", ["pi-heif"]),
    ],
)
def test_only_the_heic_reader_is_ever_left_out(python, system, processor, left_out):
    needs = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    place = {"python_version": python, "sys_platform": system, "platform_machine": processor}
    absent = {need.name for need in needs if need.marker and not need.marker.evaluate(place)}
    # From 3.14 on, zstd is in the standard library.
    assert absent == {*left_out, *(["backports.zstd"] if place["python_version"] >= "3.14" else [])}


def test_without_its_reader_a_heic_file_gets_a_clear_error(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    machine.write(machine.project / "photo.heic", (ROOT / "tests/sources/saved/photo.heic").read_bytes())
    error = machine.json("ask", "What?", "photo.heic", "--plan", status=2)
    assert (error["error"], "JPEG" in error["fix"]) == ("format_unavailable", True)


def test_the_manual_names_the_platforms_that_are_checked():
    supported = runpy.run_path(str(ROOT / "scripts" / "platforms.py"))["SUPPORTED"]
    table = (ROOT / "docs" / "install.md").read_text().partition("## Platforms")[2].partition("\n## ")[0]
    rows = [line.split("|")[2].strip() for line in table.splitlines() if line.startswith("| ")][1:]
    assert rows == [f"{versions[0]} to {versions[-1]}" for versions in supported.values()]


def test_plain_http_to_another_machine_is_refused_before_anything_is_saved(machine):
    machine.env["GEMINI_MCP_TOKEN"] = "a-token-0123456789"
    assert machine.set_up("--server-url", "http://gateway.test:8765", status=2)["code"] == "insecure_server"
    assert not (machine.home / ".env").exists()
