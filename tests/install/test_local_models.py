"""A first run with no key, on a machine that serves a model. The ports are always the stand-ins' own."""

import os

import pytest

from gembridge.settings import load_settings
from tests.fake_servers import FakeLlama, FakeOllama
from tests.support.web import serving
from tests.support.world import World


@pytest.fixture
def servers(machine):
    """Beside them, some other program has one of the ports."""
    with FakeOllama() as ollama, FakeLlama() as llama, serving() as web:
        machine.env["GEMBRIDGE_LOCAL_PORTS"] = f"{web.server_port},{ollama.server_port},{llama.server_port}"
        machine.write(machine.project / "a.txt", "FACT-a\n")
        yield ollama, llama


def test_the_usual_ports_are_the_default_and_no_test_has_them(machine, gemini, tmp_path):
    world = World(machine.bin, gemini)
    home = {"GEMBRIDGE_HOME": str(tmp_path)}
    assert load_settings(home).local_ports == (11434, 8080)
    assert [load_settings({**env, **home}).local_ports for env in (os.environ, machine.env, world.env)] == [()] * 3


@pytest.mark.slow
def test_setup_and_a_question_offer_what_they_find_and_use_it_only_when_told(machine, servers):
    ollama, llama = servers
    for fix in (machine.json("setup", status=2)["fix"], machine.run("ask", "What?", "a.txt", status=2).stderr):
        assert f"tiny:latest on port {ollama.server_port}, tiny.gguf on port {llama.server_port}" in fix
        assert "cloud" not in fix and "setup --local-model tiny:latest" in fix
    assert (machine.settings().config.providers, ollama.chats) == ({}, [])
    assert "--local-model tiny:latest" in machine.json("setup", "--local-model", "other", status=2)["fix"]

    assert "Google" not in machine.run("setup", "--local-model", "tiny").output
    assert machine.json("setup", "--local-model", "tiny.gguf")["ok"]
    assert machine.settings().config.chain == ("local/tiny:latest", f"local-{llama.server_port}/tiny.gguf")
    assert machine.json("ask", "What?", "a.txt")["result"] == "FACT-a"
    for command in (["quota"], ["ask", "--plan", "What?", "a.txt"]):
        shown = machine.run(*command).stdout
        assert f"local/tiny:latest at {ollama.url}/v1" in shown and "esets" not in shown


@pytest.mark.slow
def test_a_person_picks_a_local_model_and_is_not_asked_for_a_key(machine, servers, monkeypatch):
    monkeypatch.setattr("gembridge.cli.setup.is_interactive", lambda **_: True)
    said = machine.run("setup", stdin="1\n2\n\n1\n").output
    assert machine.settings().config.chain == ("local/tiny.gguf",) and "Google" not in said


@pytest.mark.slow
def test_doctor_checks_each_provider(machine, servers):
    ollama, llama = servers
    config = f"""
providers:
  a: {{base_url: "{ollama.url}", private: true}}
  b: {{base_url: "{llama.url}/v1"}}
  c: {{base_url: "{llama.url}/v1", api_key_env: LAB_KEY}}
chain: [a/tiny, a/big:120b-cloud, a/missing]
"""
    machine.write(machine.home / "config.yaml", config)
    findings = machine.json("doctor", status=1)["findings"]
    found = [(one["status"], one["message"]) for one in findings if one["check"] in ("provider", "keys")]
    expected = [
        ("ok", "ollama, context 4,096, 1 at once, private, no images"),
        ("fail", "forwards"),
        ("fail", "no such model"),
        ("ok", "it has /models/tiny.gguf"),
        ("fail", "LAB_KEY, the key of the provider c, is not set"),
    ]
    for (status, message), (wanted, words) in zip(found, expected, strict=True):
        assert status == wanted and words in message
    assert ollama.chats == llama.chats == []


@pytest.mark.slow
def test_a_local_model_joins_a_chain_that_was_written_as_one_name(machine, servers):
    machine.write(machine.home / "config.yaml", "chain: gemini-helium\n")
    machine.run("setup", "--local-model", "tiny")
    assert machine.settings().config.chain == ("gemini-helium", "local/tiny:latest")
