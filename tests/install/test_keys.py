import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.install.machine import KEY, OTHER_KEY, THIRD_KEY, fingerprint


def test_keys_are_added_from_an_argument_or_stdin_and_removed_by_number_fingerprint_or_key(machine, gemini):
    machine.run("keys", "add", KEY)
    added = machine.json("keys", "add", stdin=f"{OTHER_KEY}\n{KEY}\n{THIRD_KEY}\n")
    assert [action["action"] for action in added["actions"]] == ["added", "already_saved", "added"]
    assert machine.saved_keys() == [KEY, OTHER_KEY, THIRD_KEY]
    assert f"2  {fingerprint(OTHER_KEY)}" in machine.run("keys").stdout

    machine.run("keys", "remove", "1", fingerprint(THIRD_KEY)[:5])
    assert machine.saved_keys() == [OTHER_KEY]
    machine.run("keys", "remove", OTHER_KEY)
    assert (machine.saved_keys(), gemini.generations) == ([], [])


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["add", THIRD_KEY, "short"], "bad_key_format"),
        (["add", THIRD_KEY, OTHER_KEY], "invalid_api_key"),
        (["add"], "no_api_key"),
        (["remove", "1", "2"], "no_such_key"),
        (["remove", "0"], "no_such_key"),
        (["remove", THIRD_KEY], "no_such_key"),
        ([THIRD_KEY], "invalid_argument"),
    ],
)
def test_one_wrong_item_changes_nothing(machine, gemini, args, code):
    gemini.invalid_keys.add(OTHER_KEY)
    machine.run("keys", "add", KEY, "--offline")
    assert machine.json("keys", *args, status=2)["code"] == code
    assert machine.saved_keys() == [KEY]


def test_a_check_names_the_rejected_key_and_a_key_from_the_shell_is_told_apart(machine, gemini):
    gemini.invalid_keys.add(OTHER_KEY)
    machine.run("keys", "add", OTHER_KEY, "--force")
    machine.env["GEMINI_API_KEYS"] = KEY

    report = machine.json("keys", "list", "--check", status=1)

    assert report["rejected"] == [fingerprint(OTHER_KEY)]
    assert [(row["saved"], row["probe"]["ok"]) for row in report["keys"]] == [(True, False), (False, True)]
    assert "outranks" in report["warnings"][0]
    assert machine.json("keys", "remove", "2", status=2)["code"] == "key_in_environment"


def test_the_keys_file_is_edited_when_it_is_what_gembridge_reads(machine):
    file = machine.write(machine.project / "keys.txt", f"# work\n{KEY}, {OTHER_KEY}  # spare")
    machine.write(machine.home / ".env", f"GEMINI_MCP_KEYS_FILE='{file.as_posix()}'")
    machine.run("keys", "add", THIRD_KEY, "--offline")
    machine.run("keys", "remove", "1")
    assert file.read_text() == f"# work\n{OTHER_KEY}  # spare\n{THIRD_KEY}\n"
    assert machine.saved_keys() == [OTHER_KEY, THIRD_KEY]


def test_another_env_file_keeps_its_other_lines(machine):
    file = machine.write(
        machine.project / "x.env", f"# a\nGEMINI_API_KEY_2={KEY}\nB=1 # b\nGEMINI_API_KEY={OTHER_KEY}\n"
    )
    machine.run("keys", "remove", "1", "--env-file", file)
    assert file.read_text() == f"# a\nB=1 # b\nGEMINI_API_KEY={OTHER_KEY}\n"


class Healthy(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.path == "/healthz" else 404)
        self.end_headers()
        self.wfile.write(b'{"ok": true}')


@pytest.mark.skipif(sys.platform == "win32", reason="systemd")
@pytest.mark.slow
def test_a_services_own_file_is_edited_and_the_service_restarted(machine, gemini):
    home, restarts = machine.project / "the daemon", machine.project / "restarts"
    saved = machine.write(home / ".env", f"GEMINI_API_KEYS={KEY}\nGOOGLE_GEMINI_BASE_URL={gemini.url}\n")
    shown = f'LoadState=loaded\nActiveState=active\nEnvironment="GEMBRIDGE_HOME={home}"'
    machine.script("systemctl", f"if [ $1 = show ]; then echo '{shown}'; else echo \"$*\" >> '{restarts}'; fi")

    with HTTPServer(("127.0.0.1", 0), Healthy) as server:
        machine.write(home / "config.yaml", f"serve: {{port: {server.server_port}}}")
        threading.Thread(target=server.handle_request, daemon=True).start()
        report = machine.json("keys", "add", OTHER_KEY)

    assert (report["source"], report["restart"], report["healthz"]) == ("service", "done", {"ok": True})
    assert f"GEMINI_API_KEYS={KEY},{OTHER_KEY}\n" in saved.read_text()
    assert machine.saved_keys() == []
    assert machine.json("keys", "remove", "1", "2", status=2)["code"] == "last_key"
    assert machine.json("keys", "remove", "1", "--no-restart")["restart"] == "skipped"
    assert restarts.read_text() == "--no-ask-password restart gembridge.service\n"

    machine.script("systemctl", f"[ $1 = show ] && echo '{shown}'")
    assert machine.json("keys", "add", KEY, status=1)["code"] == "restart_failed"
    assert KEY in saved.read_text()

    machine.env["GEMBRIDGE_HOME"] = str(machine.user_home / "my own")
    assert machine.json("keys", "add", THIRD_KEY)["source"] == "home"
