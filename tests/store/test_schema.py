import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import text

from gembridge.errors import GembridgeError, UsageError
from gembridge.jobs.health import check_store
from gembridge.store import blobs, conversations, database, owners
from gembridge.store.database import Store
from tests.support.postgres import PASSWORD, query

CREATE_ON_CUE = """
import sys
from gembridge.settings import load_settings
from gembridge.store import conversations
from gembridge.store.database import Store
store = Store.open(load_settings())
print(flush=True)
sys.stdin.read()
store.run(lambda tx: conversations.append(tx, "talk", sys.argv[1], sys.argv[1]), write=True)
"""


def open_at_once(env, names):
    """The exit codes of processes that first use the store at the same moment, each to add its name."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    starting = [subprocess.Popen([sys.executable, "-c", CREATE_ON_CUE, n], env=env, **pipes) for n in names]
    for process in starting:
        with process.stdout:
            process.stdout.readline()
    for process in starting:
        process.stdin.close()
    return [process.wait() for process in starting]


def history(store):
    return store.run(lambda tx: conversations.history(tx, "talk", ""), write=False)


def say(store, words):
    store.run(lambda tx: conversations.append(tx, "talk", words[:20], words), write=True)


def sql(store, statement):
    with store.database.engine.begin() as connection:
        result = connection.execute(text(statement))
        return result.all() if result.returns_rows else None


@pytest.mark.slow
def test_many_processes_create_the_store_at_once(either, store):
    names = ["a", "b", "c", "d"]
    assert open_at_once(either.env, names) == [0] * len(names)
    assert sorted(history(store)) == names


async def test_a_newer_store_is_refused_and_left_alone(either, store, gemini):
    say(store, "kept")
    sql(store, "UPDATE schema_version SET version = 99")
    async with either.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="hello")
    assert failure["error"] == "store_too_new"
    assert "99" in failure["message"] and "Upgrade" in failure["fix"]
    assert sql(store, "SELECT version, body FROM schema_version, turns") == [(99, "kept")]
    assert gemini.calls == []


def test_a_running_process_stops_writing_once_a_newer_one_has_upgraded_the_store(world, monkeypatch):
    monkeypatch.setattr(database, "VERSION_SECONDS", 0)
    with closing(Store.open(world.settings())) as store:
        say(store, "kept")
        sql(store, "UPDATE schema_version SET version = 99")
        with pytest.raises(GembridgeError, match="schema version 99"):
            say(store, "late")
        assert sql(store, "SELECT body FROM turns") == [("kept",)]


@pytest.mark.skipif(sys.platform != "linux", reason="the boot's id is Linux's")
def test_a_job_on_another_machine_of_the_same_name_is_not_taken_for_dead(tmp_path, monkeypatch):
    with subprocess.Popen(["true"]) as ended, monkeypatch.context() as clone:
        (tmp_path / "boot_id").write_text("another-machine")
        clone.setattr(owners, "BOOT_ID", tmp_path / "boot_id")
        there = owners._process_space.__wrapped__()

    assert owners.has_died(f"{owners._process_space()}|{ended.pid}|0")
    assert not owners.has_died(f"{there}|{ended.pid}|0")


@pytest.mark.parametrize("table", ["jobs", "schema_version"])
def test_another_programs_database_is_left_alone(either, store, table):
    sql(store, f"CREATE TABLE {table} (theirs TEXT)")
    sql(store, f"INSERT INTO {table} VALUES ('kept')")
    assert check_store(either.settings()).problem.code == "store_foreign"
    assert sql(store, f"SELECT * FROM {table}") == [("kept",)]


@pytest.mark.parametrize("versions", [[], [(1,)]])
def test_another_programs_version_table_is_not_taken_for_an_older_store(either, store, versions):
    sql(store, "CREATE TABLE schema_version (version INTEGER)")
    for (version,) in versions:
        sql(store, f"INSERT INTO schema_version VALUES ({version})")
    assert check_store(either.settings()).problem.code == "store_foreign"
    assert sql(store, "SELECT * FROM schema_version") == versions


@pytest.mark.parametrize("intact_bytes", [0, 4096], ids=["not a database", "damaged pages"])
async def test_a_corrupt_file_is_named_and_left_alone(world, gemini, intact_bytes):
    assert check_store(world.settings()).problem is None
    file = world.home / "state.db"
    damaged = file.read_bytes()[:intact_bytes].ljust(file.stat().st_size, b"x")
    file.write_bytes(damaged)
    async with world.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="hello")
    assert (failure["error"], gemini.calls) == ("store_corrupt", [])
    assert str(file) in failure["message"]
    assert file.read_bytes() == damaged


async def test_a_full_disk_sends_nothing_and_destroys_nothing(either, store, gemini, monkeypatch):
    say(store, "kept")
    if either.settings().database_url:
        # The error of a real full disk, which a test cannot make without the right to mount one.
        sql(store, "CREATE FUNCTION no_room() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql")
        sql(store, "CREATE TRIGGER no_room BEFORE INSERT ON job_specs EXECUTE FUNCTION no_room()")
    else:

        def connect_with_no_room(*arguments, **options):
            connection = sqlite3.connect(*arguments, **options)
            connection.execute("PRAGMA max_page_count=1")
            return connection

        monkeypatch.setattr(sqlite3.dbapi2, "connect", connect_with_no_room)
    async with either.connect() as agent:
        failure = await agent.failure("gemini_generate", prompt="a long prompt " * 1000)
    assert (failure["error"], gemini.calls) == ("store_full", [])
    assert "gembridge prune" in failure["fix"]
    assert (history(store), sql(store, "SELECT id FROM jobs")) == (["kept"], [])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_write_that_the_system_cuts_short_leaves_a_sound_store(world):
    with closing(Store.open(world.settings())) as store:
        kept = blobs.put(store, b"kept")
    log = world.write("big.log", "".join(f"line {number}\n" for number in range(150_000)))
    limited = [
        "sh",
        "-c",
        'ulimit -f 512; exec "$@"',
        "sh",
        sys.executable,
        "-Bm",
        "gembridge",
        "ask",
        "Why?",
        str(log),
    ]
    ended = subprocess.run(limited, env=world.env, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert (ended.returncode, "the disk is full" in ended.stderr) == (1, True), ended.stderr
    with closing(Store.open(world.settings())) as store:
        assert (sql(store, "PRAGMA integrity_check"), blobs.get(store, kept)) == ([("ok",)], b"kept")


@pytest.mark.parametrize(
    "url",
    ["nonsense", "mysql://u:hunter22@127.0.0.1/d", "postgres://u:hun@ter22@127.0.0.1/d", "postgres:///d?hunter22=1"],
)
def test_a_bad_url_is_a_usage_error_that_hides_the_password(world, url):
    world.configure(database_url=url)
    with pytest.raises(UsageError, match="postgresql://user") as raised:
        Store.open(world.settings())
    assert "ter22" not in str(raised.value)


@pytest.mark.slow
def test_a_database_that_refuses_us_says_why(world, postgres):
    url = postgres.new_database()
    query(url, "CREATE ROLE guest LOGIN PASSWORD 'guest-password'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    for bad_url, reason in [
        (url.replace(PASSWORD, "wrong-password"), "password authentication failed"),
        (postgres.url("absent"), '"absent" does not exist'),
        (url.replace(f"gembridge:{PASSWORD}", "guest:guest-password"), "permission denied"),
        (postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0"), "LATIN1"),
    ]:
        world.configure(database_url=bad_url)
        problem = check_store(world.settings()).problem
        assert (problem.code, reason in problem.message) == ("store_refused", True), problem
        assert "-password" not in str(problem)


def test_a_missing_extra_is_named(world, monkeypatch):
    world.configure(database_url="postgresql://127.0.0.1:1/none")
    monkeypatch.setitem(sys.modules, "procrastinate", None)
    with pytest.raises(GembridgeError, match=r"gembridge\[fleet\]"):
        Store.open(world.settings())
