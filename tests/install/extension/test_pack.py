import gzip
import lzma
import os
import subprocess
import sys
import tarfile
import zipfile
from email import message_from_bytes

import pytest

from gembridge.errors import GembridgeError
from gembridge.install.extension.check import check
from gembridge.install.extension.pack import pack
from gembridge.install.wheel import WHEEL_NAME, build_wheel
from tests.sources import samples
from tests.support.programs import require
from tests.support.world import KEY

OLD_WHEEL = "gembridge-0.0.1-py3-none-any.whl"


def members(archive):
    with tarfile.open(archive) as opened:
        return {entry.name: (opened.extractfile(entry).read(), entry.mode) for entry in opened}


def test_the_archive_has_the_manifest_at_its_root_and_the_wheel_inside(extension, settings):
    (extension.folder / WHEEL_NAME).unlink()
    packed = pack(extension.folder, settings)
    assert packed.archive == extension.folder / "dist" / "demo.tar.gz"
    assert set(members(packed.archive)) == {
        *("gemini-extension.json", "GEMINI.md", "README.md", "commands/demo/time.toml"),
        *("tools.yaml", "tools.schema.json", WHEEL_NAME),
    }


@pytest.mark.parametrize("output", ["demo.tar.gz", "out/demo.zip"])
@pytest.mark.slow
def test_packing_again_gives_the_same_bytes(extension, settings, output):
    first = pack(extension.folder, settings, extension.folder / output).archive.read_bytes()
    os.utime(extension.folder / "tools.yaml", (1, 1))
    assert pack(extension.folder, settings, extension.folder / output).archive.read_bytes() == first


@pytest.mark.slow
def test_credentials_and_ignored_files_stay_out_but_a_built_program_goes_in(extension, settings):
    for name in (".env", "keys/id_rsa", "dist/junk.txt", ".git/config"):
        extension.write(name, "private")
    extension.write("dist/tool", "#!/bin/sh\n").chmod(0o700)
    extension.write("tools.yaml", "tools: [{name: a, description: d, command: '${toolsDir}/dist/tool'}]")
    packed = pack(extension.folder, settings)
    found = members(packed.archive)
    assert found["dist/tool"] == (b"#!/bin/sh\n", 0o755)
    assert b"private" not in [content for content, _ in found.values()]
    assert packed.withheld == ("keys/id_rsa",)


def test_a_link_out_of_the_folder_stops_the_packing(extension, settings):
    (extension.folder / "notes.txt").symlink_to(extension.write("../private.txt", "private"))
    with pytest.raises(GembridgeError, match=r"notes\.txt"):
        pack(extension.folder, settings)
    assert not (extension.folder / "dist").exists()


@pytest.mark.slow
def test_an_older_wheel_is_replaced_in_the_archive_and_on_request_in_the_folder(extension, settings):
    manifest = extension.folder / "gemini-extension.json"
    manifest.write_text(manifest.read_text().replace(WHEEL_NAME, OLD_WHEEL))
    (extension.folder / WHEEL_NAME).rename(extension.folder / OLD_WHEEL)

    found = members(pack(extension.folder, settings).archive)
    assert OLD_WHEEL not in found
    assert WHEEL_NAME.encode() in found["gemini-extension.json"][0]
    assert OLD_WHEEL in manifest.read_text()

    pack(extension.folder, settings, refresh=True)
    assert [wheel.name for wheel in extension.folder.glob("*.whl")] == [WHEEL_NAME]
    assert check(extension.folder, settings).problems == ()


@pytest.mark.slow
def test_an_installed_copy_with_no_source_tree_builds_the_same_wheel(tmp_path):
    first = build_wheel(tmp_path / "first")
    install = [require("uv"), "pip", "install", "--offline", "--no-deps", "--no-cache", "--python", sys.executable]
    subprocess.run([*install, "--target", tmp_path / "site", first], check=True, capture_output=True)
    script = "import pathlib, gembridge.install.wheel as w; print(w.__file__); w.build_wheel(pathlib.Path('second'))"
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True, capture_output=True)

    assert str(tmp_path / "site") in ran.stdout.decode()
    assert (tmp_path / "second" / WHEEL_NAME).read_bytes() == first.read_bytes()
    with zipfile.ZipFile(first) as wheel:
        assert "gembridge/user_tools/tools.schema.json" in wheel.namelist()
        [metadata] = [wheel.read(name) for name in wheel.namelist() if name.endswith("/METADATA")]
    assert any(line.startswith("mcp") for line in message_from_bytes(metadata).get_all("Requires-Dist"))


TOKEN = "ghp_" + "q7Zk2Xv9Lm4R" * 3


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        (
            "tools.yaml",
            "tools:\n- {name: a, description: d, command: git,\n   env: {DB_PASSWORD: tulips}}",
            "tools.yaml:3",
        ),
        ("scripts/run.sh", f"#!/bin/sh\ncurl -H 'X: {TOKEN}'", "run.sh:2"),
        ("run.ps1", f"# Ünï\r\n\r\n$a = '{TOKEN}'".encode("utf-16"), "run.ps1:3"),
        ("notes.md", f"\nOur key is {KEY}.", "notes.md:2"),
        ("page.html", f"<html><script>\nuse('{TOKEN}')</script></html>", "page.html:2"),
        ("program", b"\x7fELF\0\1\2" + TOKEN.encode() + bytes(99), "program"),
        ("guide.docx", samples.word("password: tulips"), "guide.docx"),
        ("old.zip", samples.zipped({"app/.env": "A=b"}), "old.zip"),
        ("run.log.xz", lzma.compress(b"password=tulips\n" * 9), "run.log.xz"),
        ("old.tgz", gzip.compress(tarfile.TarInfo(".env").tobuf() + bytes(1024)), "old.tgz"),
        ("run.log.gz", gzip.compress(b"password=tulips\n" * 9), "run.log.gz"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_a_secret_in_any_file_stops_the_packing_and_is_named_by_its_place(extension, settings, name, content, place):
    samples.write(extension.folder, {name: content})
    with pytest.raises(GembridgeError) as refused:
        pack(extension.folder, settings)
    assert f"{place}: A secret is written here" in refused.value.message
    assert not any(secret in refused.value.message for secret in (TOKEN, KEY, "tulips"))
    assert not (extension.folder / "dist").exists()


def test_a_line_can_be_marked_as_holding_no_secret(extension, settings):
    extension.write("test.py", "password = 'tulips'  # pragma: allowlist secret\n")
    assert "test.py" in pack(extension.folder, settings).files


@pytest.mark.parametrize("rules", [".git/info/exclude", "../.git/info/exclude", "../.gitignore"])
def test_whatever_git_ignores_stays_out_also_of_a_folder_that_a_tool_names(extension, settings, rules):
    extension.write(".git/HEAD" if rules.startswith(".git") else "../.git/HEAD", "ref: refs/heads/main")
    extension.write(rules, "*.private")
    for name in ("notes.private", "scripts/notes.private", "scripts/run.sh"):
        extension.write(name, "words")
    extension.write("tools.yaml", "tools: [{name: a, description: d, command: git, cwd: '${toolsDir}/scripts'}]")
    assert [name for name in pack(extension.folder, settings).files if name.endswith((".private", ".sh"))] == [
        "scripts/run.sh"
    ]
