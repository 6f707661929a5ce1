"""When an index is built, and how long it stays."""

import os
import sys
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from gembridge.corpus.folder import CorpusFolder
from gembridge.corpus.prune import prune_corpus
from gembridge.corpus.search import indexes, indexing
from gembridge.store.database import Store

FILES = {f"src/m{n}.py": f"def step_{n}():\n" + "    walk(far)\n" * (n + 1) for n in range(6)}


@pytest.fixture
def built(monkeypatch):
    """The texts that this process indexes."""
    texts, packed = [], indexes._packed
    monkeypatch.setattr(indexes, "_packed", lambda text, source: texts.append(text) or packed(text, source))
    return texts


def index_files(world):
    return sorted((world.home / "corpus/derived").iterdir())


def prune(world, **retention):
    settings = world.settings()
    with closing(Store.open(settings)) as store:
        prune_corpus(CorpusFolder(settings), store, settings.config.retention.model_copy(update=retention))


def test_only_a_changed_text_is_indexed_again_and_its_old_words_are_not_found(searched, built):
    searched(FILES)
    built.clear()
    found = searched({"src/m1.py": "def leap(): pass\n", "src/copy.py": FILES["src/m2.py"]}, "src")
    assert built == [b"def leap(): pass\n"]
    assert found.search.definitions("step_1") == [] and "src/m1.py" not in found.paths("walk")
    assert len(found.search.definitions("step_2")) == 2


def test_the_same_text_is_outlined_by_each_of_its_names(searched):
    found = searched({"a.py": "# Title\n\ndef go(): pass\n", "a.md": "# Title\n\ndef go(): pass\n"})
    assert [[one.name for one in found.search.outline(number)] for number in (0, 1)] == [["go"], ["Title"]]


def test_another_corpus_in_the_home_changes_nothing(searched):
    files = {"a.txt": "apple\n", "b.txt": "pear\n", "c.txt": "pear\n"}
    alone = searched(files).paths("pear apple")
    searched({f"other/{n}.txt": f"apple {n}\n" for n in range(20)})
    assert searched({}, *files).paths("pear apple") == alone == ["a.txt", "b.txt", "c.txt"]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-3], lambda data: data + b"x", bytes.swapcase])
def test_a_damaged_or_half_written_index_is_built_again(world, searched, damage):
    before = searched(FILES).texts("walk step_3")
    whole = {path: path.read_bytes() for path in index_files(world)}
    for path, data in whole.items():
        path.write_bytes(damage(data))
    assert searched({}, *FILES).texts("walk step_3") == before
    assert {path: path.read_bytes() for path in index_files(world)} == whole


def test_indexes_that_are_not_held_in_memory_give_the_same_even_if_they_go_meanwhile(world, searched, monkeypatch):
    before = searched(FILES).texts("walk step_3")
    monkeypatch.setattr(indexing, "HELD_BYTES", 0)
    found = searched({}, *FILES)
    index_files(world)[0].unlink()
    assert found.texts("walk step_3") == before


def test_a_very_large_text_is_listed_as_not_indexed(searched, monkeypatch):
    monkeypatch.setattr(indexing, "LARGEST_INDEXED_BYTES", 100)
    found = searched({"a.py": "walk\n", "big.log": "walk\n" * 21})
    assert (found.search.unindexed, found.paths("walk big.log"), found.search.outline(1)) == ([1], ["a.py"], [])


@pytest.mark.skipif(sys.platform == "win32", reason="It has no modes.")
def test_only_the_owner_can_read_an_index(world, searched):
    searched(FILES)
    assert {path.stat().st_mode & 0o077 for path in [world.home / "corpus/derived", *index_files(world)]} == {0}


@pytest.mark.slow
def test_workers_give_what_one_thread_does_even_when_two_calls_meet(world, searched, built, monkeypatch):
    found = searched(FILES)
    alone = {path: path.read_bytes() for path in index_files(world)}
    for path in alone:
        path.unlink()
    built.clear()
    monkeypatch.setattr(indexing, "QUICK_BYTES", 0)
    reports = []

    def search(_):
        with CorpusFolder(world.settings()).finding(found.corpus, lambda: None, reports.append) as finder:
            return list(finder.search.ranked("walk"))

    with ThreadPoolExecutor() as threads:
        assert list(threads.map(search, range(2))) == [list(found.search.ranked("walk"))] * 2
    assert {path: path.read_bytes() for path in index_files(world)} == alone and not built
    assert reports[0].message == "Indexing the input: 0%, 6 files to go"


@pytest.mark.slow
def test_cancelling_ends_the_workers(searched, monkeypatch):
    monkeypatch.setattr(indexing, "QUICK_BYTES", 0)

    def workers():
        return [child for child in psutil.Process().children() if "corpus.workers" in " ".join(child.cmdline())]

    def check_cancelled():
        if workers():
            raise CancelledError

    with pytest.raises(CancelledError):
        searched({"a.py": "".join(f"def f{n}(): pass\n" for n in range(50_000))}, check_cancelled=check_cancelled)
    assert workers() == []


@pytest.mark.slow
def test_indexes_count_towards_the_size_limit_and_go_with_their_texts(world, searched):
    searched({"a.txt": "walk far\n" * 100_000, "b.txt": "stay\n"})
    prune(world, blob_mb=0.1)
    assert len(index_files(world)) == 2, "They are in use."
    searched.end()
    texts = sorted((world.home / "corpus/texts").iterdir(), key=lambda path: path.stat().st_size)
    assert texts[1].stat().st_size < 10_000
    os.utime(texts[1], (texts[0].stat().st_mtime - 1,) * 2)
    prune(world, blob_mb=0.1)
    assert [path.name.partition("-")[0] for path in index_files(world)] == [texts[0].name]


@pytest.mark.slow
@pytest.mark.parametrize("command", [("prune", "--all"), ("uninstall", "--yes")])
def test_removing_everything_leaves_no_index(world, searched, command):
    searched(FILES)
    searched.end()
    assert index_files(world)
    assert world.run(*command).returncode == 0
    assert list(world.home.glob("corpus/derived/*")) == []
