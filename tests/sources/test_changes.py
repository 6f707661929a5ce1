"""Reviewing a change: what is sent of it, how it is cited, and what git is kept from doing."""

import json
import os
import shutil
import subprocess

import pytest

from gembridge import Bridge
from gembridge.server import elicit
from tests.remote.conftest import server  # noqa: F401
from tests.remote.test_forwarding import use
from tests.sources.asking import claim, places, skips
from tests.support.daemons import sent, serve
from tests.support.people import person
from tests.support.repository import says, write_repository
from tests.support.world import KEY, marks

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("git"), reason="needs git")]
TASK = "List the facts."
TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF3hJ6"


def git(world, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    done = subprocess.run(["git", *identity, *arguments], cwd=world.project, env=world.env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def commit(world, files):
    if not (world.project / ".git").exists():
        git(world, "init", "-q", "-b", "main")
    for name, text in files.items():
        world.write(name, text)
    git(world, "add", "-A")
    git(world, "commit", "-qm", "Work")


def program(middle, above=""):
    steps = "".join(f"    total += step_{n}\n" for n in range(10))
    far = "def far():\n    return 'FACT-far'\n" + "\n" * 20
    return f"{above}{far}def pay(order):\n{steps}{middle}{steps}    return total\n"


def edit_pay(world):
    commit(world, {"src/pay.py": program("    fee = 'FACT-old'\n"), ".gitignore": "*.tmp\n"})
    world.write("src/pay.py", program("    fee = 'FACT-new'\n    tax = 2\n", above="# a\n# b\n"))


def cited(answer):
    return [(one["path"], one["line"], one.get("removed", False)) for one in answer["meta"]["citations"]]


async def test_uncommitted_work_goes_with_its_definitions_and_real_lines(world, server, gemini):  # noqa: F811
    edit_pay(world)
    world.write("src/pay.py", program("    fee = 'FACT-new'\n    tax = 2\n").replace("def pay", "# a\n# b\ndef pay"))
    world.write("staged.txt", "FACT-staged\n")
    git(world, "add", "staged.txt")
    world.write('n\u00e9w "file".txt', "\r\nFACT-untracked\r\n")
    world.write("x.tmp", "FACT-ignored")
    quotes = ["fee = 'FACT-old'", "fee = 'FACT-new'\n    tax = 2", "+    tax = 2"]
    expected = [("src/pay.py", 34, True), ("src/pay.py", 36, False), ("src/pay.py", 37, False)]

    async def check(agent, task):
        gemini.cue(claim(*(("src/pay.py", quote) for quote in quotes)))
        answer = await agent.answer("analyze_files", task=task, diff="HEAD")
        assert cited(answer) == expected and answer["meta"]["citations"][0]["note"] == "removed line"
        assert answer["report"].endswith("clean run")

    async with world.connect() as agent:
        await check(agent, "Review this.")
        found = await agent.call("lookup", kind="grep", query="FACT-untracked", diff="HEAD")
        assert "2: +FACT-untracked" in found["result"]
        narrowed = await agent.answer("analyze_files", task=TASK, diff="HEAD", paths=["*.txt"], exclude=["n*"])
        assert places(narrowed) == {"staged": {"path": "staged.txt", "line": 1}}
    async with serve(server) as served, use(world, served).connect() as agent:
        await check(agent, "Review it.")
    assert marks(sent(gemini)) == {"FACT-old", "FACT-new", "FACT-staged", "FACT-untracked"}
    assert " def pay(order):" in sent(gemini) and "     return total" in sent(gemini)
    assert str(world.project) not in sent(gemini)


async def test_each_form_of_revision(world):
    git(world, "init", "-q", "-b", "main")
    world.write("base.txt", "FACT-base\n")
    async with Bridge(environ=world.env) as bridge:

        async def facts(diff, path=world.project):
            found = await bridge.lookup("grep", [path], "FACT-.", diff=diff)
            return {mark[5:] for mark in marks(found["result"])}

        assert await facts("HEAD") == {"base"}
        commit(world, {})
        git(world, "branch", "topic")
        commit(world, {"main.txt": "FACT-main\n"})
        git(world, "checkout", "-q", "topic")
        commit(world, {"topic.txt": "FACT-topic\n"})
        world.write("work.txt", "FACT-work\n")
        assert await facts("main") == await facts("HEAD~1") == {"topic", "work"}
        assert await facts("main...topic") == await facts("main...") == {"topic"}
        assert await facts("main..topic") == {"main", "topic"}
        assert await facts("main..topic", world.project / "main.txt") == {"main"}


async def test_what_cannot_be_compared_gets_a_clear_error(world, gemini):
    async with world.connect() as agent:

        async def error(diff):
            return (await agent.failure("analyze_files", task=TASK, diff=diff))["error"]

        assert await error("HEAD") == "not_a_repository"
        commit(world, {"a.txt": "FACT-a\n", ".env": "A=1\n"})
        os.utime(world.project / "a.txt", (1, 1))
        assert await error("HEAD") == "empty_diff"
        blob = git(world, "rev-parse", "HEAD:.env").strip()
        for diff in ("nope", "--output=out", "HEAD:.env", f"{blob}..HEAD", "HEAD^{tree}..HEAD", "..", "a\nb", ":/Work"):
            assert await error(diff) == "bad_revision", diff
    world.env["PATH"] = str(world.user_home)
    assert "needs git" in world.run("ask", TASK, "--diff", "HEAD").stderr
    assert gemini.calls == [] and not (world.project / "out").exists()


async def test_what_may_not_leave_as_a_file_does_not_leave_in_a_diff(world, gemini):
    lines = "".join(f"NAME{n}=FACT-secret\n" for n in range(9))
    files = {".env": lines, "old/.netrc": "FACT-netrc\n", "staff/a.txt": "FACT-staff\n", ".geminiignore": "staff/\n"}
    files |= {"gone/.aiexclude": "b.txt\n", "gone/b.txt": "FACT-gone\n", "app.py": f"token = '{TOKEN}'\n"}
    commit(world, files | {"from.txt": "FACT-moved\n" * 5, "logo.bin": b"\0\1\2" * 99, "dos.txt": "FACT-dos\n"})
    for folder in ("old", "staff", "gone"):
        shutil.rmtree(world.project / folder)
    for old, new in ((".env", "notes.txt"), ("from.txt", "to.txt")):
        (world.project / old).rename(world.project / new)
    for name, text in {"notes.txt": f"{lines}MORE=1\n", "app.py": "token = None\n", "dos.txt": "FACT-dos\r\n"}.items():
        world.write(name, text)
    world.write("logo.bin", b"\0\2\1" * 99)
    (outside := world.user_home / "out.txt").write_text("FACT-outside")
    (world.project / "link").symlink_to(outside)
    async with world.connect() as agent:
        answer = await agent.answer("analyze_files", task=TASK, diff="HEAD")
        await agent.answer("investigate", task=TASK, diff="HEAD", exclude=["from.txt", "to.txt", "dos.txt"])
    assert marks(sent(gemini)) == set() and TOKEN not in sent(gemini)
    assert "rename from from.txt\nrename to to.txt" in sent(gemini) and "-token = '[REDACTED]'" in sent(gemini)
    assert (answer["meta"]["withheld"], answer["meta"]["redactions"]) == (2, 1)
    assert {"logo.bin", "link", "dos.txt", "staff/a.txt", "gone/b.txt"} < skips(answer).keys()


async def test_roots_and_consent(world, gemini, monkeypatch):
    monkeypatch.setattr(elicit, "MIN_READING_SECONDS", float("-inf"))
    commit(world, {"in/a.txt": "FACT-a\n", "in/b.txt": "FACT-b\n", "out/c.txt": "FACT-c\n"})
    for name in ("in/a.txt", "in/b.txt", "out/c.txt"):
        world.write(name, "Changed.\n")
    world.configure(roots=[str(world.project / "in")])
    call = {"task": TASK, "diff": "HEAD"}
    async with world.connect() as agent:
        await agent.answer("analyze_files", task=TASK, paths=["."])
        (world.home / "allowed.json").write_text(json.dumps([str(world.project / "in")]))
        asked = await agent.call("investigate", **call)
        assert asked["status"] == "needs_confirmation" and "deleted text" in asked["notice"]
        assert marks((await agent.answer("investigate", **call))["result"]) == {"FACT-a", "FACT-b"}
        (world.home / "allowed.json").unlink()
        world.write("in/list.txt", "a customer\n" * 500)
        assert (await agent.call("analyze_files", **call))["status"] == "needs_confirmation"
        assert (await agent.failure("analyze_files", **call, paths=["../out"]))["error"] == "outside_roots"
    async with world.connect(elicitation_callback=person("decline")) as agent:
        world.write("in/no.txt", "FACT-no " * 900)
        await agent.failure("analyze_files", task=TASK, paths=["no.txt"])
    async with world.connect() as agent:
        assert (await agent.failure("analyze_files", **call))["error"] == "consent_declined"
    assert marks(sent(gemini)) == {"FACT-a", "FACT-b"}


@pytest.mark.skipif(os.name == "nt", reason="needs a shell")
def test_git_runs_nothing_of_the_repositorys_and_writes_nothing(world, gemini):
    commit(
        world, {"a.txt": "FACT-one\n", "b.txt": "same\n", ".gitattributes": "*.txt diff=x filter=x\nb.txt filter=y\n"}
    )
    ran, hook = world.user_home / "ran", world.project / ".git/hooks/post-index-change"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\necho $0 >> {ran}\n")
    hook.chmod(0o755)
    names = "diff.external diff.x.command diff.x.textconv filter.x.clean filter.x.smudge filter.y.process core.pager"
    for name in (*names.split(), "core.fsmonitor"):
        git(world, "config", name, str(hook))
    git(world, "config", "filter.x.required", "true")
    world.write("a.txt", "FACT-two\n")
    # An index that is no newer than its files makes git compare their content.
    os.utime(world.project / ".git/index", (1, 1))
    seen, wrapper = world.user_home / "seen", world.user_home / "git"
    wrapper.write_text(f'#!/bin/sh\nenv >> {seen}\nexec {shutil.which("git")} "$@"\n')
    wrapper.chmod(0o755)
    world.env["PATH"] = f"{world.user_home}:{world.env['PATH']}"

    def state():
        return {path: path.stat().st_mtime_ns for path in world.project.rglob("*")}

    before, done = state(), world.run("ask", TASK, "--diff", "HEAD")
    assert done.returncode == 0 and "a.txt:1  -FACT-one  (removed line)" in done.stdout, done
    assert not ran.exists() and state() == before and KEY not in seen.read_text()


def test_a_piped_diff_or_a_patch_is_understood_alike(world, gemini):
    edit_pay(world)
    commit(
        world, {".env": "A=FACT-env\n", "hr/x.txt": "FACT-hr\n", ".geminiignore": "hr/\n", "\u00e9 b.txt": "FACT-odd\n"}
    )
    world.write("change.patch", git(world, "format-patch", "-1", "--stdout").replace("\n", "\r\n"))
    for number, (path, stdin) in enumerate([("-", git(world, "show", "--color")), ("change.patch", "")]):
        answer = json.loads(world.run("ask", "--json", f"{TASK} {number}", path, stdin=stdin).stdout)
        expected = {("src/pay.py", 34, True), ("src/pay.py", 36, False), ("\u00e9 b.txt", 1, False)}
        assert expected <= set(cited(answer)) and answer["meta"]["withheld"] == 1
    assert marks(sent(gemini)).isdisjoint({"FACT-env", "FACT-hr"})


def test_the_rules_hold_in_a_diff_of_any_form(world, gemini):
    world.limit()
    names = (".env", "hr/\u00e9 x.txt", "de.po", "a.txt")
    commit(world, {".geminiignore": "hr/\n"} | {name: f"one\ntwo\nFACT-{name[-2:]}\n" for name in names})
    commit(world, {name: f"FACT-{name[-2:]}\n" for name in names[1:3]} | {".env": "", "a.txt": "FACT-kept\n"})
    world.write("hr/\u00e9 x.txt", "one\nFACT-hr\n")
    commit(world, {"hr/y.txt": "FACT-hr\n"})
    for form in ("--word-diff", "--color-words", "--graph", "--oneline"):
        before, log = len(gemini.generations), git(world, "log", "-p", form, "--", ".env", "hr", "de.po")
        done = world.run("ask", form[2:], "-", "--exclude", "*.po", stdin=log + git(world, "show", "HEAD~1", "a.txt"))
        assert marks(gemini.generations[before].text) == {"FACT-xt", "FACT-kept"}, form
        assert gemini.generations[before].text.count("FACT-xt") == 1 and "hr/y.txt: listed in" in done.stderr, form
    assert "a.txt:1  +FACT-kept" in done.stdout


async def test_an_investigation_begins_with_the_change_and_can_read_the_rest(world, gemini):
    write_repository(world)
    edit_pay(world)
    gemini.cue(says(("read", "src/pay.py:3-4"), ("read", "misc/zq.py")))
    gemini.cue(says(answer="See [1].", quotes=[("src/pay.py", "tax = 2"), ("src/pay.py", "FACT-old")]))
    async with world.connect() as agent:
        answer = await agent.answer("investigate", task="Is the width of a shape right?", diff="HEAD", max_tokens=5000)
    first, second = (call.text for call in gemini.generations)
    assert "-    fee = 'FACT-old'" in first and "book.wq" in second and 'lines="3-4"' in second
    assert cited(answer) == [("src/pay.py", 37, False), ("src/pay.py", 34, True)]


def test_lookups_see_the_end_of_a_range_whatever_is_checked_out(world, gemini):
    commit(world, {"a.py": "one = 1\n", "b.py": "FACT-same\n", "c.py": "FACT-base\n", ".env": "A=FACT-env\n"})
    git(world, "checkout", "-qb", "topic")
    commit(world, {"a.py": "one = 2\n" + "\n" * 300 + "FACT-topic\n", "new.py": "FACT-new\n"})
    git(world, "checkout", "-q", "main")
    commit(world, {"c.py": "FACT-later\n", "main.py": "FACT-main\n", ".env": "A=2\n"})
    world.write("build.log", "FACT-log\n")
    done = world.run("investigate", TASK, "--diff", "main...topic", ".", "build.log")
    assert marks(sent(gemini)) == {"FACT-same", "FACT-base", "FACT-topic", "FACT-new", "FACT-log"}
    assert '<file path="a.py">\none = 2' in sent(gemini) and done.returncode == 0, done
    for question in ("And then?", "And last?"):
        done = world.run("investigate", question, "--continue")
        assert marks(gemini.generations[-1].text) == marks(gemini.generations[0].text)
        assert '<file path="a.py">\none = 2' in gemini.generations[-1].text and "warning" not in done.stderr


def test_a_follow_ups_exclude_adds_to_the_sessions_and_holds_for_its_diff(world, gemini):
    commit(world, {"a.txt": "", "b.md": "", "de.po": "FACT-po\n"})
    commit(world, {"a.txt": "FACT-a\n", "b.md": "Notes.\n"})
    world.run("investigate", TASK, "--diff", "HEAD~1", "--exclude", "*.po")
    world.run("investigate", "And then?", "--continue", "--exclude", "*.md")
    first, second = (call.text for call in gemini.generations)
    assert "Notes." in first and "Notes." not in second and marks(second) == {"FACT-a"}


def test_a_change_is_the_whole_repositorys_from_any_folder(world, gemini):
    commit(world, {"sub/a.txt": "FACT-a\n", "top.txt": "FACT-top\n"})
    commit(world, {"sub/a.txt": "", "top.txt": ""})
    world.project /= "sub"
    assert marks(world.run("ask", TASK, "--diff", "HEAD~1").stdout) == {"FACT-a", "FACT-top"}
    assert marks(world.run("search", "--grep", "FACT", "--diff", "HEAD~1").stdout) == {"FACT-a", "FACT-top"}
    assert marks(world.run("ask", TASK, "--diff", "HEAD~1", ".").stdout) == {"FACT-a"}
    world.env |= dict.fromkeys(("HOME", "USERPROFILE"), str(world.project.parent))
    assert marks(world.run("ask", TASK, "--diff", "HEAD~1").stdout) == {"FACT-a"}


def test_a_partial_clone_fetches_nothing(world):
    commit(world, {"a.txt": "FACT-one\n"})
    commit(world, {"a.txt": "FACT-two\n"})
    git(world, "config", "uploadpack.allowFilter", "true")
    git(world, "clone", "-q", "--filter=blob:none", world.project.as_uri(), "clone")
    before = sorted(world.project.rglob("*"))
    assert "git_failed" in world.run("digest", "clone", "--diff", "HEAD~1..HEAD").stderr
    assert sorted(world.project.rglob("*")) == before


def test_a_follow_up_has_the_change_though_it_was_committed(world, gemini):
    edit_pay(world)
    world.write("t.csv", "name,amount\na,1\nb,2\n")
    gemini.cue(says(("sql", "SELECT sum(amount) * 111 FROM t")))
    world.run("investigate", "Review this.", "--diff", "HEAD")
    assert "333" in gemini.generations[-1].text
    commit(world, {})
    done = world.run("investigate", "And the rest?", "--continue")
    assert done.returncode == 0, done
    assert "diff --git a/src/pay.py" in gemini.generations[-1].text


async def test_a_change_that_did_not_fit_is_named(world):
    edit_pay(world)
    world.write("long.py", "".join(f"value_{n} = {n}\n" for n in range(3000)))
    async with world.connect() as agent:
        answer = await agent.answer("investigate", task="Review this.", diff="HEAD", max_tokens=5000)
    assert "Not all of the change was read: long.py" in answer["result"]
