import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from gembridge.errors import UsageError
from gembridge.settings import load_settings
from gembridge.sources.documents import Skipped
from gembridge.sources.locate.resolve import resolve
from gembridge.sources.locate.roots import Roots
from gembridge.sources.read import read
from tests.sources.samples import pdf, picture, policy, read_paths, sound, stream, word, write

NOBODY = 65534
posix = pytest.mark.skipif(os.name == "nt", reason="needs links, pipes and POSIX file names")


def labels(items):
    return [item.label for item in items if not isinstance(item, Skipped)]


def skips(items):
    return {item.path: item.reason for item in items if isinstance(item, Skipped)}


def refusal(base, *names, **options):
    with pytest.raises(UsageError) as refused:
        read_paths(base, *names, **options)
    return refused.value


@pytest.fixture
def project(tmp_path):
    write(tmp_path, {"project/a.txt": "a", "outside/secret.txt": "secret", "outside/shot.png": picture()})
    return tmp_path / "project"


@pytest.fixture
def roots(project):
    return Roots((project,), project)


def test_a_folder_is_walked_as_git_would(tmp_path):
    kept = [".gitignore", "b.py", "z.py", ".github/ci.yml", "src/.gitignore", "src/a.py", "src/keep.log"]
    ignored = [".git/HEAD", "build/x.py", "run.log", "src/made.py", "src/other.log", "mine.txt"]
    rules = {".gitignore": "build/\n*.log\n", "src/.gitignore": "made.py\n!keep.log", ".git/info/exclude": "mine.txt"}
    write(tmp_path, dict.fromkeys(kept + ignored, "x") | rules)
    assert labels(read_paths(tmp_path, ".")) == kept
    assert labels(read_paths(tmp_path, "src")) == kept[4:]
    assert labels(read_paths(tmp_path, "run.log", "build")) == ["run.log", "build/x.py"]


def test_a_gitignore_above_the_project_hides_nothing(tmp_path, monkeypatch):
    write(tmp_path, {".gitignore": "*", "plain/a.py": "x", "repository/.git/HEAD": "x", "repository/a.py": "x"})
    assert labels(read_paths(tmp_path / "plain", ".")) == labels(read_paths(tmp_path / "repository", ".")) == ["a.py"]
    monkeypatch.setenv("HOME", str(tmp_path))
    assert labels(read_paths(tmp_path, "plain", "repository")) == ["plain/a.py", "repository/a.py"]


@pytest.mark.parametrize("name", [".", "src", "**/*.txt"])
def test_a_gitignore_that_cannot_be_applied_lets_nothing_through(tmp_path, name):
    rules = "données/\nprivate.txt\n".encode("cp1252")
    write(tmp_path, {".git/HEAD": "x", ".gitignore": rules, "src/private.txt": "x", "src/a.py": "x"})
    assert ".gitignore is not UTF-8" in refusal(tmp_path, name).message
    assert labels(read_paths(tmp_path, "src/*.py")) == ["src/a.py"]


def test_a_folder_of_only_ignored_files_says_so(tmp_path):
    write(tmp_path, {".git/HEAD": "x", ".gitignore": "*.log", "logs/a.log": "x"})
    assert "git ignores" in skips(read_paths(tmp_path, "logs"))["logs"]


def test_each_skip_in_a_folder_has_its_reason_and_says_whether_content_was_lost(tmp_path):
    files = {"a.py": "x", "paper.pdf": pdf("x"), "big.txt": "x" * 200_000, "uv.lock": "x", "empty.py": ""}
    media = {"shot.png": picture(), "call.wav": sound(0.1), "app": bytes(range(256)), "cut.docx": word("x")[:900]}
    items = read_paths(write(tmp_path, files | media), ".", max_file_mb=0.1)
    assert labels(items) == ["a.py", "paper.pdf"]
    assert {item.path: (item.reason.split(":")[0], item.lost) for item in items if isinstance(item, Skipped)} == {
        "app": ("binary file", False),
        "big.txt": ("larger than the limit of 0.1 MiB", True),
        "call.wav": ("audio in a folder", False),
        "cut.docx": ("damaged document or ZIP file", True),
        "empty.py": ("empty", False),
        "shot.png": ("image in a folder", False),
        "uv.lock": ("lock file", False),
    }
    assert {"uv.lock", "shot.png", "call.wav"} < set(labels(read_paths(tmp_path, ".", "uv.lock", "*.png", "call.wav")))


def test_a_file_that_cannot_be_opened_is_a_loss(tmp_path):
    write(tmp_path, {"a.txt": "x", "b.txt": "x"})
    items = read(resolve(["."], base=tmp_path, roots=None), policy(cwd=tmp_path))
    next(items)
    (tmp_path / "b.txt").unlink()
    [skip] = items
    assert (skip.path, skip.lost) == ("b.txt", True)


@contextmanager
def bound_by_permissions():
    """Root becomes nobody for the while. `access` goes by the real id, and the saved one is the way back."""
    if os.geteuid():
        yield
        return
    os.setresuid(NOBODY, NOBODY, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


@posix
def test_what_permissions_forbid_is_a_loss_in_a_folder_and_an_error_when_named():
    # Not `tmp_path`, which only its owner may enter.
    with tempfile.TemporaryDirectory() as name:
        folder = write(Path(name).resolve(), {"a.txt": "x", "b.txt": "x", "shut/c.txt": "x"})
        # This also loads the modules, which nobody may be unable to read.
        assert labels(read_paths(folder, ".")) == ["a.txt", "b.txt", "shut/c.txt"]
        for path, mode in {".": 0o755, "a.txt": 0o644, "b.txt": 0, "shut": 0}.items():
            (folder / path).chmod(mode)
        with bound_by_permissions():
            items = read_paths(folder, ".")
            codes = [refusal(folder, path).code for path in ("b.txt", "shut/c.txt")]
    assert skips(items) == dict.fromkeys(("b.txt", "shut"), "permission denied")
    assert [item.lost for item in items[1:]] == [True, True]
    assert codes == ["unreadable_file"] * 2


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", ["a.py"]),
        ("**/*.py", ["a.py", "src/b.py", "src/deep/c.py"]),
        ("src/**", ["src/b.py", "src/b.ts", "src/deep/c.py"]),
        ("src/*", ["src/b.py", "src/b.ts", "src/deep/c.py"]),
        ("*/b.{ts,py}", ["src/b.py", "src/b.ts"]),
        ("*/*.log", ["logs/x.log"]),
        ("**/*.log", ["logs/x.log"]),
        ("app/[id]/*.tsx", ["app/[id]/page.tsx"]),
        ("app/[id].tsx", ["app/[id].tsx"]),
    ],
)
def test_globs(tmp_path, pattern, expected):
    names = ["a.py", "src/b.py", "src/b.ts", "src/deep/c.py", "venv/d.py", "logs/x.log"]
    base = write(
        tmp_path / "odd [name]", dict.fromkeys([*names, "app/[id]/page.tsx", "app/[id].tsx", "app/i.tsx"], "x")
    )
    write(base, {".gitignore": "venv\nlogs\n"})
    assert labels(read_paths(base, pattern)) == expected


def test_paths_are_taken_as_people_paste_them(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project))
    monkeypatch.setenv("USERPROFILE", str(project))
    names = [' "a.txt" ', "~/a.txt", (project / "a.txt").as_uri(), "../project/./a.txt", ".", "*.txt"]
    assert labels(read_paths(project, *names, "@a.txt")) == ["a.txt"]


@posix
def test_a_file_dropped_on_a_terminal_is_found(tmp_path):
    write(tmp_path, {"Shot at 9.41.00\u202fAM (2).txt": "x", "@types/a.ts": "x", "types/a.ts": "x"})
    found = read_paths(tmp_path, "Shot\\ at\\ 9.41.00\\ AM\\ \\(2\\).txt", "@types/a.ts")
    assert labels(found) == ["Shot at 9.41.00\u202fAM (2).txt", "@types/a.ts"]


@pytest.mark.parametrize("content", ["A" * 50_000, "password: hunter2\nuser: me"], ids=["long", "lines"])
def test_content_given_as_a_path_is_not_repeated(project, content):
    error = refusal(project, content)
    assert (error.code, content[:9] in str(error.to_json())) == ("bad_path", False)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("missing.txt", "path_not_found"),
        ("a.txt/b", "path_not_found"),
        ("*.rs", "path_not_found"),
        ("no/such/*.txt", "path_not_found"),
        (" ", "bad_path"),
        ("a\0b*", "bad_path"),
        ("{a,b}" * 9, "bad_path"),
        pytest.param("[" * 4000, "bad_path", id="endless glob"),
        ("ftp://files.test/a", "bad_url"),
        ("data:image/png;base64,AAAA", "bad_url"),
        ("https://[oops/a", "bad_url"),
        ("https://files.test:port/a", "bad_url"),
    ],
)
def test_a_bad_name_among_good_ones_fails_at_once(project, name, code):
    with pytest.raises(UsageError) as refused:
        resolve(["a.txt", name], base=project, roots=None)
    assert refused.value.code == code


def test_a_url_is_shown_without_its_password_or_query(project):
    [source] = resolve(["https://me:hunter2@files.test/a.png?sig=abc#part"], base=project, roots=None)
    assert (source.kind, source.shown) == ("url", "https://files.test/a.png")
    assert "hunter2" not in repr(source)


@posix
@pytest.mark.parametrize(
    "name", ["../outside/secret.txt", "link.txt", "door", "door/*", "../*/*.txt", "../outside/*.png"]
)
def test_a_way_out_of_the_roots_is_refused(project, roots, name):
    (project / "link.txt").symlink_to("../outside/secret.txt")
    (project / "door").symlink_to("../outside")
    error = refusal(project, name, roots=roots)
    assert (error.code, "roots" in error.fix) == ("outside_roots", True)


def test_a_refusal_does_not_tell_whether_the_path_exists(project, roots):
    there, absent = (refusal(project, f"../outside/{name}.txt", roots=roots) for name in ("secret", "absent"))
    assert str(there).replace("secret", "absent") == str(absent)


def test_only_a_real_image_may_lie_outside_the_roots(project, roots):
    assert labels(read_paths(project, "../outside/shot.png", roots=roots)) == ["shot.png"]
    write(project.parent, {"outside/fake.png": "BM secret"})
    assert refusal(project, "../outside/fake.png", roots=roots).code == "outside_roots"


@posix
def test_a_file_swapped_for_a_link_after_it_was_checked_is_not_read(project, roots):
    sources = resolve(["a.txt"], base=project, roots=roots)
    (project / "a.txt").unlink()
    (project / "a.txt").symlink_to("../outside/secret.txt")
    with pytest.raises(UsageError):
        list(read(sources, policy(roots=roots)))


@posix
@pytest.mark.parametrize("restricted", [True, False])
def test_links_and_pipes_in_a_folder(project, roots, restricted):
    links = {"out.txt": "../outside/secret.txt", "twin.txt": "a.txt", "loop": ".", "gone": "none", "self": "self"}
    for name, target in links.items():
        (project / name).symlink_to(target)
    os.mkfifo(project / "pipe")
    items = read_paths(project, ".", roots=roots if restricted else None)
    assert labels(items) == ["a.txt"]
    assert skips(items) == {
        "gone": "broken link",
        "loop": "link to a folder",
        "out.txt": "link that leads outside the folder",
        "pipe": "pipe, socket or device",
        "self": "broken link",
    }
    assert refusal(project, "pipe").code == "not_a_file"


@pytest.mark.parametrize(
    ("project_dir", "expected"), [("home/code", ["home/code"]), ("home", []), (".", []), ("/", [])]
)
def test_the_default_root_is_the_project_but_never_the_home_or_above(tmp_path, project_dir, expected):
    home = str(tmp_path / "home")
    environ = {"HOME": home, "USERPROFILE": home, "GEMBRIDGE_HOME": str(tmp_path / "ours")}
    roots = Roots.from_settings(load_settings(environ, cwd=tmp_path / project_dir))
    assert roots.folders == tuple(tmp_path / folder for folder in expected)


def test_labels_are_unique_and_never_absolute(tmp_path):
    write(tmp_path, {"one/a.txt": "1", "two/a.txt": "2"})
    roots = Roots((tmp_path / "one", tmp_path / "two"), tmp_path)
    assert roots.base == tmp_path / "one"
    files = resolve([".", "../two"], base=roots.base, roots=roots)
    streams = [stream(b"x", name) for name in ("/home/me/a.txt", "C:\\Users\\me\\a.txt", "../b\n\x1b\udcff", "")]
    items = list(read([*files, *streams], policy(roots=roots)))
    assert labels(items) == ["a.txt", "two/a.txt", "a (2).txt", "a (3).txt", "b\ufffd\ufffd\ufffd", "input"]
    assert labels(read_paths(tmp_path, "one", cwd=Path(tmp_path.anchor))) == ["one/a.txt"]


@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ({"max_file_mb": 0.001}, "file_too_large"),
        ({"max_total_mb": 0.003}, "input_too_large"),
        ({"max_files": 2}, "too_many_files"),
    ],
)
def test_limits_are_refused_before_the_first_file_is_read(tmp_path, limit, code):
    write(tmp_path, {"a.txt": "x", "b.txt": "x" * 2000, "c.txt": "x" * 2000})
    with pytest.raises(UsageError) as refused:
        next(read(resolve([".", "c.txt"], base=tmp_path, roots=None), policy(**limit)))
    assert refused.value.code == code
    assert f"input.{next(iter(limit))}" in refused.value.fix


def test_what_a_folder_skips_does_not_count_against_the_total(tmp_path):
    write(tmp_path, {"a.txt": "x", "call.wav": sound(10)})
    assert labels(read_paths(tmp_path, ".", max_total_mb=0.01)) == ["a.txt"]
