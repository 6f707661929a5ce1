"""`doctor`, `smoke` and `uninstall`."""

import json
import socket
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.fake_gemini import faults
from tests.install.machine import CLIENTS, KEY, OTHER_KEY, fingerprint


def failures(report, status="fail"):
    found = [finding for finding in report["findings"] if finding["status"] == status]
    assert all(finding["fix"] for finding in found)
    return {finding["check"]: finding["message"] for finding in found}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script")
@pytest.mark.slow
def test_a_sound_installation_passes_every_check_and_spends_nothing(machine, gemini):
    machine.script("gemini", "echo 0.72.0")
    machine.set_up("--write-client", "codex")
    findings = machine.json("doctor")["findings"]
    checks = ("home", "proxy", "keys", "chain", "store", "limits", "roots", "gemini-cli", "tools", "clients")
    assert [(finding["check"], finding["status"]) for finding in findings] == [(check, "ok") for check in checks]
    assert gemini.generations == []
    gemini.calls.clear()
    assert "not checked" in machine.run("doctor", "--offline").stdout
    assert gemini.calls == []


def test_every_fault_is_found_in_one_run_each_with_its_fix(machine, gemini):
    machine.set_up("--keys", f"{KEY},{OTHER_KEY}")
    gemini.invalid_keys.add(OTHER_KEY)
    machine.write(machine.home / "config.yaml", "chain: [gemini-typo]\nlimits: {gemini-3.7-flash: {rpd: 9}}")
    machine.write(machine.home / "state.db", "not a database, whatever its name says")
    machine.write(machine.home / "tools.yaml", "tools: [")
    entry = {"command": str(machine.bin / "gone" / "gembridge"), "args": ["stdio"]}
    machine.write(machine.client("cursor").path, json.dumps({"mcpServers": {"gemini": entry}}))
    machine.env["GEMINI_BIN"] = "missing"

    report = machine.json("doctor", status=1)

    assert failures(report).keys() == {"keys", "chain", "store", "tools", "clients", "gemini-cli"}
    assert fingerprint(OTHER_KEY) in failures(report)["keys"]
    assert "gemini-3.8-flash" in failures(report, "warn")["limits"]


def test_no_key_and_a_broken_config_are_findings_too(machine):
    assert failures(machine.json("doctor", status=1)).keys() == {"keys"}
    machine.write(machine.home / "config.yaml", "chian: []")
    assert "did you mean 'chain'" in failures(machine.json("doctor", status=2))["config"]


def test_a_dead_proxy_is_named_without_its_password(machine):
    machine.set_up()
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        machine.env["HTTP_PROXY"] = f"http://me:hunter2@127.0.0.1:{unlistening.getsockname()[1]}"
        report = machine.json("doctor", status=1)
    assert "Nothing answers" in failures(report)["proxy"]
    assert "hunter2" not in json.dumps(report)


@pytest.mark.slow
def test_smoke_spends_one_request_every_time(machine, gemini):
    machine.set_up()
    for count in (1, 2):
        report = machine.json("smoke")
        assert (report["as_asked"], report["meta"]["requests_spent"], len(gemini.generations)) == (True, 1, count)
    gemini.cue(faults.reply("Something else."))
    assert "not what was asked" in machine.run("smoke").stderr
    gemini.cue(faults.blocked())
    assert machine.json("smoke", status=1)["code"] == "blocked"


@pytest.mark.slow
def test_doctor_puts_a_key_back_in_use_once_it_passes(machine, gemini):
    machine.set_up()
    gemini.invalid_keys.add(KEY)
    machine.run("smoke", status=1)
    gemini.invalid_keys.clear()
    machine.run("smoke", status=1)
    machine.run("doctor")
    machine.run("smoke")


@pytest.mark.slow
def test_uninstall_needs_a_yes_and_then_leaves_the_home_as_it_was(machine):
    machine.write(machine.home.parent / "another program", "its own")
    before = machine.files()
    machine.set_up("--write-client", ",".join(CLIENTS))
    machine.run("smoke")
    machine.write(machine.project / "tools.yaml", "tools: []")
    machine.run("tools", "trust")
    (machine.home / "config.yaml").write_text((machine.home / "config.yaml").read_text() + "broken: [")

    refusal = machine.json("uninstall", status=2)
    assert (refusal["error"], len(refusal["clients"])) == ("confirm_required", len(CLIENTS))
    assert str(machine.home / ".env") in refusal["would_remove"]
    assert KEY in (machine.home / ".env").read_text()

    machine.run("uninstall", "--yes")
    assert machine.files() == before
    assert "nothing to remove" in machine.run("uninstall", "--yes").stdout


def test_uninstall_removes_nothing_that_is_not_ours(machine):
    machine.env["GEMBRIDGE_HOME"] = str(machine.user_home)
    theirs = {".env": "# mine\nSTRIPE=1\n", "config.yaml": "port: 1", "logs/app.log": "x", "agent/notes": "x"}
    theirs |= {"tools.yaml": "tools: []", ".codex/config.toml": "broken ["}
    theirs[".cursor/mcp.json"] = json.dumps({"mcpServers": {"gemini": {"command": "gembridge"}}})
    for name, text in theirs.items():
        machine.write(machine.user_home / name, text)
    with closing(sqlite3.connect(machine.user_home / "state.db")) as database:
        database.execute("CREATE TABLE calls (id)")
    before = machine.files()
    machine.write(machine.user_home / ".env", theirs[".env"] + f"GEMINI_API_KEYS={KEY}\n")

    assert str(machine.client("cursor").path) in machine.json("uninstall", "--yes")["kept"]
    assert machine.files() == before


def test_uninstall_gives_the_remedy_for_a_file_that_it_cannot_read(machine):
    machine.write(machine.home / ".env", f"GEMINI_API_KEY={KEY}".encode("utf-16"))
    said = machine.run("uninstall", "--yes", status=1).stdout
    assert ("Save it as UTF-8" in said, "Close the clients" in said, "did not write" in said) == (True, False, False)


@pytest.mark.slow
def test_a_pasted_block_is_removed_too(machine):
    path = machine.write(machine.client("windsurf").path, machine.set_up()["snippets"]["paste_now"])
    machine.run("uninstall", "--yes")
    assert json.loads(path.read_text()) == {"mcpServers": {}}


def test_a_client_file_that_broke_after_setup_is_reported_and_a_second_run_finishes(machine):
    path = machine.write(machine.client("cursor").path, "{}")
    machine.set_up("--write-client", "cursor")
    written = path.read_bytes()
    path.write_bytes(written[:-3])
    assert machine.json("uninstall", "--yes", status=1)["clients_failed"][0]["client"] == "cursor"
    path.write_bytes(written)
    machine.run("uninstall", "--yes")
    assert (path.read_text(), machine.home.exists()) == ("{}", False)
