"""A folder gives what real git would list, and git is never run to find that out."""

import os
import random
import shutil
import subprocess

import pytest

from gembridge.sources.locate.listing import list_files
from gembridge.sources.locate.resolve import resolve
from gembridge.sources.locate.walk import is_ignored
from tests.sources.samples import write

pytestmark = pytest.mark.skipif(os.name == "nt" or not shutil.which("git"), reason="needs git and POSIX file names")
NAMES = ["a", "b", "ab", "A1", "a.log", "b.c", ".h", "é", "a b", "a ", "#a", "!a", "[a]", "{a,b}", "a*", "-", "a\\b"]
PIECES = [
    *NAMES,
    *("*", "*", "**", "**", "?", "??", "*.log", "a*", "*b", "*.?", "[ab]", "[!a]", "[^a]*", "[a-c]*", "[]a]", "[b-a]"),
    *("[[:upper:]]*", "*[[:digit:]]", "[[:no:]]", "[a-]", "[", "a[", "\\#a", "\\!a", "a\\ ", "\\[a]", "a\\*", "a\\"),
    *("a\t", "***", "**b", "[\\]a]", "a[!x]b", "[[:alpha:][:punct:]]"),
]


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture
def repo(tmp_path):
    git(tmp_path, "init", "repo")
    return tmp_path / "repo"


def git(folder, *words):
    own = ["-c", "user.name=T", "-c", "user.email=t@t.test", "-c", "protocol.file.allow=always", "--literal-pathspecs"]
    return subprocess.run(["git", *own, *words], cwd=folder, check=True, capture_output=True).stdout.decode()


def by_git(folder):
    return set(git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")) - {""}


def listed(folder, name="."):
    files = list_files(resolve([name], base=folder, roots=None), roots=None, cwd=folder, max_files=10_000)
    return {file.label for file in files if not file.problem}


def rules(chance):
    def line():
        pattern = "/".join(chance.choices(PIECES, k=chance.choice([1, 1, 1, 2, 2, 3])))
        return chance.choice(["", "", "", "!", "!", "/", "!/"]) + pattern + chance.choice(["", "", "", "/", "  "])

    lines = [line() for _ in range(chance.randint(0, 7))]
    return chance.choice(["", "\ufeff", "# a\n\n"]) + chance.choice(["\n", "\r\n"]).join(lines)


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 6))])
def test_generated_ignore_files_agree_with_git(repo, tmp_path, seed):
    chance = random.Random(seed)
    paths = {"/".join(chance.choices(NAMES[: chance.choice([3, 99])], k=chance.randint(1, 4))) for _ in range(150)}
    files = sorted(path for path in paths if not any(other.startswith(f"{path}/") for other in paths))
    write(repo, dict.fromkeys(files, "x"))
    git(repo, "add", "--", *chance.sample(files, 6))
    places = [".", *chance.sample(sorted({os.path.dirname(file) for file in files} - {""}), 4)]
    for _ in range(25 if seed else 5):
        written = {f"{place}/.gitignore": rules(chance) for place in places} | {".git/info/exclude": rules(chance)}
        write(repo, written)
        write(tmp_path, {"home/.config/git/ignore": rules(chance)})
        expected = by_git(repo)
        assert listed(repo) == expected, written
        for file in chance.sample(files, 5):
            assert is_ignored(repo / file, repo) == (file not in expected)


@pytest.mark.parametrize(
    ("init", "then"),
    [
        ([], ["status"]),
        ([], ["update-index", "--skip-worktree", "a.py"]),
        ([], ["update-index", "--index-version", "4"]),
        ([], ["update-index", "--split-index"]),
        (["--object-format=sha256"], ["status"]),
    ],
)
def test_files_added_by_force_are_sent_with_any_index_and_with_no_git(tmp_path, monkeypatch, init, then):
    git(tmp_path, "init", *init)
    forced = ["seed.csv", "build/release.sh", "build/deep/x.sh", "was.csv", *(f"t/{n}.csv" for n in range(70))]
    write(tmp_path, dict.fromkeys([*forced, "a.py", "b.csv", "build/out.o"], "x") | {".gitignore": "*.csv\nbuild/"})
    git(tmp_path, "add", "-f", "a.py", *forced)
    git(tmp_path, *then)
    git(tmp_path, "rm", "--cached", "was.csv")
    expected = by_git(tmp_path)
    monkeypatch.setenv("PATH", "")
    assert listed(tmp_path) == expected == {".gitignore", "a.py", *forced} - {"was.csv"}


@pytest.mark.slow
def test_a_submodule_and_a_linked_worktree_have_their_own_rules(repo, tmp_path):
    library = write(tmp_path / "library", {".gitignore": "*.o", "a.csv": "x", "kept.o": "x"})
    for words in (["init"], ["add", "-f", "."], ["commit", "-m", "a"]):
        git(library, *words)
    write(repo, {".gitignore": "*.csv\nvendor/", ".git/info/exclude": "mine"})
    git(repo, "submodule", "add", "-f", str(library), "vendor/library")
    write(repo, {"vendor/library/made.o": "x", "vendor/library/new.c": "x", "vendor/other.c": "x"})
    inside = {f"vendor/library/{name}" for name in (".gitignore", "a.csv", "kept.o", "new.c")}
    assert listed(repo) == {".gitignore", ".gitmodules", *inside}
    assert listed(repo, "vendor/library") == inside

    git(repo, "commit", "-m", "a")
    git(repo, "worktree", "add", "../other")
    assert listed(write(tmp_path / "other", {"mine": "x", "yours": "x"})) == {".gitmodules", "yours"}


@pytest.mark.parametrize(
    "config",
    [
        {"home/.gitconfig": '[Core]\n\texcludesFile = "~/my rules" # mine\n'},
        {"home/.gitconfig": "[include]\npath = more", "home/more": "[core] excludesfile=~/my rules"},
        {"home/.gitconfig": '[includeIf "gitdir:repo/"]\npath = more', "home/more": "[core]\nexcludesfile=~/my rules"},
        {"repo/.git/config": "[core]\r\nexcludesfile = ../home/my rules\r\n"},
        {"repo/.git/config": "[core]\nignorecase", "repo/.git/info/exclude": "*.SQL"},
        {"repo/.git/info/exclude": "# données\n*.sql".encode("cp1252")},
        {"repo/.git/info/exclude": "*.sql", "repo/sub/.git/stray": "x", "repo/sub/b.sql": "x"},
    ],
)
def test_settings_count_as_they_do_for_git(repo, tmp_path, config):
    write(tmp_path, {"home/my rules": "*.sql", "repo/a.sql": "x", "repo/a.py": "x"} | config)
    assert listed(repo) == by_git(repo) == {"a.py"}


def test_none_of_a_repositorys_programs_run(repo, tmp_path):
    write(repo, {".gitignore": "*.csv", "a.csv": "x", ".gitattributes": "* filter=own"})
    git(repo, "add", "-f", "a.csv")
    for setting in ("core.fsmonitor", "filter.own.clean", "core.pager"):
        git(repo, "config", setting, f"touch {tmp_path}/ran #")
    assert "a.csv" in listed(repo) and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "pipe", [".gitignore", "d/.gitignore", "d/.git", ".geminiignore", ".git/info/exclude", ".git/index", ".git/config"]
)
def test_a_pipe_in_place_of_a_file_of_rules_is_passed_over(repo, tmp_path, pipe):
    write(tmp_path, {"repo/d/a.py": "x", "repo/d/a.o": "x", "home/.config/git/ignore": "*.o"})
    (repo / pipe).unlink(missing_ok=True)
    os.mkfifo(repo / pipe)
    assert listed(repo) == listed(repo, "d") == listed(repo, "**/*.py") == {"d/a.py"}


def test_no_damage_to_an_index_breaks_a_listing(repo):
    write(repo, {".gitignore": "*.csv", "a.csv": "x", "b/c.csv": "x", "no.csv": "x"})
    git(repo, "add", "-f", "a.csv", "b")
    chance = random.Random(1)
    for form in ("--index-version=2", "--index-version=4", "--split-index"):
        git(repo, "update-index", form)
        sound = (repo / ".git/index").read_bytes()
        for _ in range(30):
            at = chance.randrange(len(sound))
            write(repo, {".git/index": sound[:at] + chance.randbytes(2) + sound[at + chance.choice([2, 2, 999]) :]})
            assert {".gitignore"} <= listed(repo) <= {".gitignore", "a.csv", "b/c.csv"}
        write(repo, {".git/index": sound})


def test_a_pattern_that_makes_other_matchers_backtrack_is_no_trouble(tmp_path):
    write(tmp_path, {".gitignore": "*a" * 40 + "b\n" + "[" * 4000 + "\n" + "[[:" * 1300, "a" * 200: "x"})
    assert listed(tmp_path) == {".gitignore", "a" * 200}
