"""A credential file is withheld inside a diff as it is on disk."""

import json
import subprocess

import pytest

from gembridge.screening import Screener
from gembridge.sources.documents import Skipped
from gembridge.sources.read import read
from tests.sources.samples import policy, stream, write
from tests.support.programs import require

CREDENTIALS = (".env", "a folder/.netrc", "é/.pgpass", "keys/id_rsa")


@pytest.fixture(scope="module")
def git(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")

    def git(*words):
        command = [require("git"), "-c", "user.name=a", "-c", "user.email=a@a.test", *words]
        return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout

    git("init")
    for version in ("one", "two"):
        lines = "".join(f"unseen {number} {version if number % 12 == 9 else ''}\n" for number in range(30))
        code = f"password: str\npassword = {version}\nkept = '{version}'\n"
        write(folder, {**dict.fromkeys(CREDENTIALS, f"-- unseen\n{lines}"), "app.py": code, "z.py": code})
        git("add", "--force", ".")
        git("commit", "-m", f"Version {version}")
    return git


@pytest.mark.parametrize(
    "command",
    [
        "show",
        "show --color=always",
        "show --no-prefix --unified=0",
        "show --word-diff",
        "show --color-words",
        "show -R",
        "log -p",
        "log -p --graph",
        "format-patch --stdout --root HEAD",
    ],
)
@pytest.mark.parametrize(
    "changed", [bytes, lambda diff: diff.replace(b"\n", b"\r\n> ")], ids=["plain", "quoted in mail"]
)
def test_whatever_git_prints_of_a_credential_file_is_withheld_and_the_rest_is_kept(git, command, changed):
    diff = changed(git(*command.split()))
    result, _ = Screener().mask(diff)
    assert b"unseen" in diff and b"unseen" not in result
    assert result.count(b"\n") == diff.count(b"\n")
    for kept in (b"kept", b"password: str", b"Version"):
        assert result.count(kept) == diff.count(kept)
    assert result.count(b"[REDACTED]") == len(CREDENTIALS) * diff.count(b"Version")
    assert Screener().mask(result) == (result, 0)


@pytest.mark.parametrize(
    "diff",
    [
        "--- old/.env\t2026-01-01\n+++ new/.env\t2026-01-02\n@@ -1 +1 @@\n-unseen\n+unseen\nkept\n",
        "diff -r old/.env new/.env\n1c1\n< unseen\n---\n> unseen\nOnly in new: kept\n",
        "*** old/.env\t1\n--- new/.env\t2\n***************\n*** 1 ****\n! unseen\n--- 1 ----\n! unseen\nkept\n",
        "diff --git a/.env b/b\nrename from .env\nrename to b\n--- a/.env\n+++ b/b\n@@ -1 +1 @@\n+unseen\nkept",
        "diff --cc .env\nindex 1,2..3\n--- a/.env\n+++ b/.env\n@@@ -1,1 -1,1 +1,1 @@@\n++unseen\nkept\n",
        "diff --git a/a.p12 b/a.p12\nindex 1..2\nGIT binary patch\nliteral 9\nQunseen\n\ndiff --git a/b b/b\n+kept\n",
        "--- a/.env\n+++ /dev/null\n@@ -1,3 +0,0 @@\n-unseen\n\n-unseen\nkept\n",
        json.dumps({"diff": "--- a/.env\n+++ b/.env\n@@ -1 +1 @@\n+unseen\n", "title": "kept"}),
    ],
    ids=["unified", "normal", "context", "renamed", "merge", "binary", "trimmed", "in JSON"],
)
def test_other_kinds_of_diff(diff):
    result, _ = Screener().mask_text(diff)
    assert ("unseen" in result, "kept" in result) == (False, True)


def test_the_report_names_each_file_that_was_withheld_from_a_patch(git):
    items = list(read([stream(git("show", "--", ".env", "app.py"), "a.patch")], policy()))
    skipped, texts = [one for one in items if isinstance(one, Skipped)], [getattr(one, "text", b"") for one in items]
    assert [(skip.path, skip.withheld) for skip in skipped] == [("a.patch: .env", True)]
    assert b"kept = 'two'" in b"".join(texts)


def test_a_template_is_kept():
    diff = "--- a/.env.example\n+++ b/.env.example\n@@ -1 +1 @@\n+PORT=80\n"
    assert Screener().mask_text(diff) == (diff, 0)


def test_only_the_hunks_of_a_source_file_are_read_as_code():
    diff = "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n+password = raw\n"
    assert Screener().mask_text(f"{diff}password = tulips\n") == (f"{diff}password = [REDACTED]\n", 1)
