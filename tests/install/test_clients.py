"""`setup --write-client` and `uninstall`, on files as people keep them."""

import json
import os
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gembridge.install.clients import jsonc
from gembridge.install.clients.config_file import ConfigFile
from gembridge.install.clients.known import known_clients
from gembridge.sources.locate.protected import why_protected
from tests.install.machine import CLIENTS, KEY

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and links")

COMMENTED = """// my servers
{
\t"inputs": [], /* none yet */
\t"servers": { // sorted
\t\t"db": {"url": "http://db//x", "note": "a \\" /* not a comment */ ,}"}, // 数据库
\t},
}
"""
TOML = """# my settings
model = "o9"   # the best

[mcp_servers.db]
command = "db"

# where I work
[projects."/work"]
trust_level = "trusted"
"""
FILES = {
    "comments": ("vscode", COMMENTED),
    "notepad": ("vscode", "\ufeff" + COMMENTED.replace("\n", "\r\n")),
    "empty": ("cursor", ""),
    "only a comment": ("cursor", "// nothing yet"),
    "no servers": ("claude-code", '{"numStartups":1e2,"name":"\\u00e9"}'),
    "null servers": ("claude", '{"mcpServers": null}'),
    "toml": ("codex", TOML),
    "toml from notepad": ("codex", "\ufeff" + TOML.replace("\n", "\r\n")),
    "toml without servers": ("codex", 'model = "o9"'),
    "inline toml": ("codex", 'mcp_servers = { db = { command = "db" } }\n'),
    "scattered toml": ("codex", '[mcp_servers.a]\ncommand = "a"\n[x]\ny = 1\n[mcp_servers.b]\ncommand = "b"\n'),
}


def read(machine, name):
    client = machine.client(name)
    return ConfigFile.read(client.path, client.section)


@pytest.mark.parametrize(("name", "text"), FILES.values(), ids=FILES)
def test_an_entry_is_added_with_nothing_else_changed_and_uninstall_restores_every_byte(machine, name, text):
    path = machine.write(machine.client(name).path, text)
    before, others = machine.files(), read(machine, name).others

    [written] = machine.set_up("--write-client", name)["clients_written"]

    after = path.read_bytes().decode()
    assert Path(written["backup"]).read_bytes() == text.encode()
    assert read(machine, name).entry["args"][-1] == "stdio"
    assert read(machine, name).others == others
    remaining = iter(after)
    assert all(character in remaining for character in text.replace("null", ""))
    assert "\r\n" not in text or "\n" not in after.replace("\r\n", "")
    assert KEY not in after
    assert machine.json("uninstall", "--yes")["ok"]
    assert {path: data for path, data in machine.files().items() if data is not None}.items() <= before.items()
    assert path.read_bytes() == text.encode()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("cursor", '{"mcpServers": {"a": {"env": {"TOKEN": "hunter2hunter2"'),
        ("cursor", "[]"),
        ("cursor", "{,}"),
        ("cursor", '{"mcpServers": ["a"]}'),
        ("cursor", "{}".encode("utf-16")),
        ("cursor", "[" * 100_000),
        ("codex", "token = hunter2hunter2"),
    ],
    ids=range(7),
)
def test_a_file_that_cannot_be_parsed_is_untouched_and_the_other_clients_are_written(machine, name, content):
    path = machine.write(machine.client(name).path, content)
    before = path.read_bytes()

    report = machine.set_up("--write-client", name, "--write-client", "windsurf", status=1)

    [failed] = report["clients_failed"]
    assert (report["ok"], failed["client"]) == (False, name)
    assert "by hand" in failed["fix"]
    assert "hunter2" not in json.dumps(report)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])
    assert [written["client"] for written in report["clients_written"]] == ["windsurf"]


@pytest.mark.parametrize(("name", "text", "old"), [("vscode", COMMENTED, "none yet"), ("codex", TOML, "the best")])
def test_uninstall_keeps_what_was_changed_after_setup(machine, name, text, old):
    path = machine.write(machine.client(name).path, text)
    machine.set_up("--write-client", name)
    path.write_bytes(path.read_bytes().replace(old.encode(), b"edited later"))

    machine.run("uninstall", "--yes")

    assert path.read_bytes().decode() == text.replace(old, "edited later")
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("name", ["cursor", "codex"])
def test_another_programs_entry_is_replaced_with_a_warning_and_comes_back(machine, name):
    theirs = {"command": "npx", "args": ["other"], "env": {"GEMINI_API_KEY": "theirs"}}
    in_toml = (
        '[mcp_servers.gemini]\ncommand = "npx"\nargs = ["other"]\n[mcp_servers.gemini.env]\nGEMINI_API_KEY = "theirs"\n'
    )
    text = f"{in_toml}\n# mine\n[x]\ny = 1\n" if name == "codex" else json.dumps({"mcpServers": {"gemini": theirs}})
    path = machine.write(machine.client(name).path, text)

    assert "had another `gemini` entry" in machine.set_up("--write-client", name)["warnings"][0]
    assert "theirs" not in path.read_text()
    assert name != "codex" or "# mine" in path.read_text()
    path.write_text(path.read_text() + "\n")
    machine.run("uninstall", "--yes")

    assert read(machine, name).entry == theirs


def test_the_only_copy_of_a_replaced_entry_outlives_uninstall(machine):
    theirs = json.dumps({"mcpServers": {"gemini": {"command": "theirs"}}})
    path = machine.write(machine.client("cursor").path, theirs)
    [written] = machine.set_up("--write-client", "cursor")["clients_written"]
    path.write_text("{}")

    report = machine.json("uninstall", "--yes")

    assert (report["clients"], report["kept"]) == ([], [written["backup"]])
    assert (path.read_text(), Path(written["backup"]).read_text()) == ("{}", theirs)


def test_running_again_changes_nothing_and_keeps_what_the_user_added_to_the_entry(machine):
    machine.set_up("--write-client", ",".join(CLIENTS))
    before = machine.files()
    again = machine.set_up("--write-client", ",".join(CLIENTS))
    assert machine.files() == before
    assert not any(written["changed"] for written in again["clients_written"])

    path, entry = machine.client("cursor").path, read(machine, "cursor").entry
    custom = {**entry, "args": [*entry["args"], "--toolsets", "vision"], "env": {**entry["env"], "A": "b"}, "x": 1}
    path.write_text(json.dumps({"mcpServers": {"gemini": {**custom, "command": "/an/old/python"}}}))
    machine.set_up("--write-client", "cursor")
    assert read(machine, "cursor").entry == custom
    assert tomllib.loads(machine.client("codex").path.read_text())["mcp_servers"]["gemini"]["tool_timeout_sec"] > 3600


@pytest.mark.parametrize("words", [["gembridge"], ["python", "-m", "gembridge"], ["uvx", "gembridge", "stdio"]])
def test_an_entry_written_by_hand_keeps_its_restrictions(machine, words):
    options = ["--toolsets", "analysis", "--root", "gembridge"]
    entry = {"command": words[0], "args": [*words[1:], *options]}
    machine.write(machine.client("cursor").path, json.dumps({"mcpServers": {"gemini": entry}}))
    assert machine.set_up("--write-client", "cursor")["warnings"] == []
    assert read(machine, "cursor").entry["args"] == ["-P", "-m", "gembridge", "stdio", *options]


@posix
def test_a_linked_file_stays_linked_with_its_mode_and_an_older_backup_survives(machine):
    real = machine.write(machine.user_home / "dotfiles" / "mcp.json", "{}")
    real.chmod(0o640)
    link = machine.client("cursor").path
    older = machine.write(Path(f"{link}.bak"), "mine")
    link.symlink_to(real)

    machine.set_up("--write-client", "cursor")
    assert "gemini" in json.loads(real.read_text())["mcpServers"]
    machine.run("uninstall", "--yes")

    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_text()) == (True, 0o640, "{}")
    assert sorted(link.parent.iterdir()) == [link, older]
    assert older.read_text() == "mine"


@posix
def test_a_read_only_file_is_left_alone(machine):
    path = machine.write(machine.client("cursor").path, "{}")
    path.chmod(0o444)
    assert "read-only" in machine.set_up("--write-client", "cursor", status=1)["clients_failed"][0]["error"]
    assert (path.read_text(), list(path.parent.iterdir())) == ("{}", [path])


def test_a_write_that_fails_midway_leaves_the_file_whole(machine, monkeypatch):
    path, replace = machine.write(machine.client("cursor").path, "{}"), os.replace

    def full_disk(source, target):
        if Path(target).name == path.name:
            raise OSError(28, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", full_disk)
    assert "No space" in machine.set_up("--write-client", "cursor", status=1)["clients_failed"][0]["error"]
    assert (path.read_text(), list(path.parent.iterdir())) == ("{}", [path])


@pytest.mark.parametrize(
    ("platform", "variables", "apps"),
    [
        ("linux", {}, ".config"),
        ("linux", {"XDG_CONFIG_HOME": "xdg"}, "xdg"),
        ("darwin", {"XDG_CONFIG_HOME": "xdg"}, "Library/Application Support"),
        ("win32", {"APPDATA": "Roaming"}, "Roaming"),
    ],
)
def test_each_client_has_its_path_on_each_system_and_no_tool_may_write_there(machine, platform, variables, apps):
    home = machine.user_home
    environ = machine.env | {name: str(home / value) for name, value in variables.items()}
    clients = known_clients(environ, platform)
    assert {client.name: client.path.relative_to(home).as_posix() for client in clients} == {
        "claude-code": ".claude.json",
        "claude": f"{apps}/Claude/claude_desktop_config.json",
        "cursor": ".cursor/mcp.json",
        "codex": ".codex/config.toml",
        "vscode": f"{apps}/Code/User/mcp.json",
        "gemini-cli": ".gemini/settings.json",
        "antigravity": ".gemini/config/mcp_config.json",
        "devin": f"{'.config' if platform == 'darwin' else apps}/devin/mcp_config.json",
        "windsurf": ".codeium/windsurf/mcp_config.json",
        "freebuff": ".agents/mcp.json",
    }
    assert all(why_protected(client.path, machine.settings()) for client in clients)


@pytest.mark.parametrize("name", ["gemini", "vs-code"])
def test_an_unknown_client_is_refused_with_the_known_names(machine, name):
    report = machine.set_up("--write-client", name, status=2)
    assert (report["code"], "vscode, gemini-cli" in report["fix"]) == ("unknown_client", True)


def test_codex_waits_for_the_server_unless_the_user_says_otherwise(machine):
    path = machine.client("codex").path
    machine.set_up("--write-client", "codex")
    assert tomllib.loads(path.read_text())["mcp_servers"]["gemini"]["required"] is True
    path.write_text(path.read_text().replace("required = true", "required = false"))
    machine.set_up("--write-client", "codex")
    assert tomllib.loads(path.read_text())["mcp_servers"]["gemini"]["required"] is False


def test_a_clients_own_variable_moves_its_file(machine):
    moved = machine.user_home / "moved"
    machine.env |= dict.fromkeys(("CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME"), str(moved))
    written = machine.set_up("--write-client", "codex, claude_code, gemini-cli")["clients_written"]
    assert [Path(one["path"]).relative_to(moved).as_posix() for one in written] == [
        "config.toml",
        ".claude.json",
        ".gemini/settings.json",
    ]


names = st.sampled_from(["gemini", "a", "//", '"', "/*", ",}", "é"])
values = st.recursive(
    names | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(names, inner), max_leaves=4
)


@settings(max_examples=60)
@given(
    st.dictionaries(names, values), values, st.sampled_from([None, 2, "\t"]), st.sampled_from(["", "/* } */", "//,\n"])
)
@pytest.mark.slow
def test_jsonc_edits_change_one_member_only(servers, value, indent, comment):
    text = json.dumps({"a": 1, "s": servers}, indent=indent, separators=(f"{comment},", f":{comment}"))
    edited = jsonc.put(text, ("s", "gemini"), value)
    assert jsonc.loads(edited) == {"a": 1, "s": {**servers, "gemini": value}}
    servers.pop("gemini", None)
    for holding in {edited, *([text] if "gemini" in jsonc.loads(text)["s"] else [])}:
        assert jsonc.loads(jsonc.remove(holding, ("s", "gemini"))) == {"a": 1, "s": servers}
