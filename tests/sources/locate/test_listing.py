"""What a listing says of ignored and empty files, the order of the rest, and names that were retyped."""

import os
import random

import pytest

from gembridge.errors import UsageError
from gembridge.sources.documents import Skipped
from gembridge.sources.locate.roots import Roots
from tests.sources.samples import read_paths, write


def labels(folder, *names, **options):
    return [item.label for item in read_paths(folder, *names, **options) if not isinstance(item, Skipped)]


def ignored(folder, *names):
    return [(item.count, item.lost) for item in read_paths(folder, *names) if getattr(item, "kind", "") == "ignored"]


@pytest.mark.slow
@pytest.mark.anyio
async def test_the_report_counts_what_is_ignored_or_empty(world):
    world.limit()
    files = {".gitignore": "*.log\nnode_modules", "logs/app.log": "new", "logs/app.log.1": "older", "src/a.py": "a = 1"}
    empty = {f"src/p{number}/__init__.py": "\n" * (number % 2) for number in range(20)}
    write(world.project, files | empty | {"src/node_modules/big.js": "x" * 9000})
    async with world.connect() as agent:
        logs, source = [await agent.answer("analyze_files", task="?", paths=[path]) for path in ("logs", "src")]

    assert "ignored=1 (name by path or glob to include)" in logs["report"]
    assert logs["report"].endswith("ignored files missing from logs")
    assert "logs/app.log" in logs["meta"]["skipped"][0]["reason"]
    assert "empty=20 · ignored=1" in source["report"] and source["report"].endswith("clean run")
    assert len(source["meta"]["skipped"]) == 2


@pytest.mark.parametrize(
    ("kept", "left_out", "size", "is_lost"),
    [
        ("app.log.1", "app.log", 1, True),
        ("app.log", "app.log.2.gz", 1, True),
        ("old/app.log-20260131", "old/app.log", 1, True),
        ("app.2026-01-31.log", "app.log", 1, True),
        ("syslog.1", "syslog", 1, True),
        ("notes.txt", "dump.sql", 101, True),
        ("notes.txt", "dump.sql", 99, False),
        ("notes.txt", "sub/dump.sql", 999, False),
        ("notes.txt", ".env", 999, False),
        ("notes.txt", ".DS_Store", 999, False),
        ("app.log.1", "other.log", 1, False),
        ("app.js", "app.js.gz", 1, False),
        ("tool", "tool.1", 1, False),
    ],
)
def test_an_ignored_file_is_a_loss_if_it_is_a_rotation_or_most_of_the_folder(tmp_path, kept, left_out, size, is_lost):
    write(tmp_path, {".gitignore": f"/d/{left_out}", f"d/{kept}": "x" * 100, f"d/{left_out}": "x" * size})
    assert ignored(tmp_path, "d") == ignored(tmp_path, "d/*") == [(1, is_lost)]


def test_what_another_source_reads_is_not_counted_as_ignored_and_nothing_counts_twice(tmp_path):
    write(tmp_path, {".gitignore": "*.log\nbuild", "d/a.log": "x", "d/a.log.1": "x", "d/build/b": "x", "d/e/f.py": "x"})
    assert ignored(tmp_path, "d", ".") == [(2, True)]
    assert ignored(tmp_path, "d", "d/*.log", "d/build") == []
    assert ignored(tmp_path, "**/a.log*") == [(2, True)]


@pytest.mark.parametrize(
    "names",
    [
        [*(f"app.log.{number}" for number in range(11, 0, -1)), "app.log"],
        ["app.log.10.gz", "app.log.2.xz", "app.log.1", "app.log.0"],
        ["syslog.3.gz", "syslog.1", "syslog", "syslog2"],
        ["app.log-20251231.gz", "app.log-20260101", "app.log"],
        ["app-2026-01-31.2.log.gz", "app-2026-01-31.10.log", "app-2026-02-01.1.log", "app.log"],
        ["app.2.log", "app.1.log", "app.log"],
        ["app.log.old", "app.log"],
        ["worker.1.log", "worker.2.log", "worker.10.log"],
        ["dump.sql.001", "dump.sql.002"],
        ["ch1.md", "ch2.md", "ch10.md", "v2/a.md", "v10/a.md"],
    ],
    ids=lambda names: names[0],
)
def test_numbers_go_by_value_and_a_rotated_log_from_its_oldest_part(tmp_path, names):
    write(tmp_path, dict.fromkeys(random.Random(1).sample(names, len(names)), "x"))
    assert labels(tmp_path, ".") == labels(tmp_path, "**/[a-z]*") == names


def test_rotations_that_count_up_are_told_by_their_times(tmp_path):
    names = ["app.log.1", "app.log.2", "app.log.10", "app.log"]
    for hour, name in enumerate(names):
        os.utime(write(tmp_path, {name: "x"}) / name, (0, 1e9 + hour * 3600))
    assert labels(tmp_path, ".") == names


def test_rotations_that_a_shell_expanded_are_put_in_order_and_those_typed_are_not(tmp_path):
    names = [*(f"app.log.{number}" for number in range(11, 0, -1)), "app.log"]
    write(tmp_path, dict.fromkeys([*names, "z", "a"], "x"))
    assert labels(tmp_path, "z", *sorted(names), "a") == ["z", *names, "a"]
    assert labels(tmp_path, "app.log", "app.log.1", "app.log.2") == names[-3:]
    for typed in (names[::-1], ["app.log", "app.log.1"], ["app.log.1", "app.log.2", "app.log.3"]):
        assert labels(tmp_path, *typed) == typed


@pytest.mark.parametrize(
    ("saved", "typed"),
    [
        ("Q1\u00a0report.txt", "Q1 report.txt"),
        ("Q1 report.txt", "Q1\u00a0report.txt"),
        ("re\u0301sume\u0301/cafe\u0301.txt", "résumé/café.txt"),
        ("Ann\u2019s \u2013 notes\u200b.txt", "Ann's - notes.txt"),
        ("my\u00a0docs/cafe\u0301.txt", "my docs/café*"),
        ("my\u3000docs/a.txt", "my docs"),
    ],
)
def test_a_name_is_found_as_people_retype_it(tmp_path, saved, typed):
    assert labels(write(tmp_path, {saved: "x"}), typed) == [saved]


def test_a_name_that_fits_two_files_is_refused_and_they_are_named_only_inside_the_roots(tmp_path):
    write(tmp_path, {"a\u00a0b": "x", "a\u202fb": "x", "project/c": "x"})
    with pytest.raises(UsageError, match="2 names look like it") as refused:
        labels(tmp_path, "a b")
    assert "a\\xa0b" in refused.value.fix
    with pytest.raises(UsageError, match="is outside"):
        labels(tmp_path, "a b", roots=Roots((tmp_path / "project",), tmp_path))


def test_an_exclusion_holds_however_its_accents_are_composed(tmp_path):
    write(tmp_path, {".aiexclude": "café.{txt,md}\n.aiexclude", "cafe\u0301.txt": "x", "a": "x"})
    assert labels(tmp_path, ".") == ["a"]
