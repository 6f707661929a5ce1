import json
import re
import signal
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest
from sqlalchemy import inspect, text

from gembridge.install.wheel import build_wheel
from gembridge.jobs.health import check_store
from gembridge.store import database, people, schema
from gembridge.store.database import Store
from gembridge.store.migrations import rows, upgrade
from tests.store.released.dump import VERSION_1, reflected
from tests.store.test_schema import CREATE_ON_CUE, history, open_at_once, sql

KILLED_AFTER = """
import os, signal, sys
from sqlalchemy import event
from gembridge.settings import load_settings
from gembridge.store import database
database.NOTICE_SECONDS = 0
store = database.Store.open(load_settings())
@event.listens_for(store.database.engine, "after_cursor_execute")
def kill(connection, cursor, statement, *_):
    if sys.argv[1] in statement:
        os.kill(os.getpid(), signal.SIGKILL)
store.run(lambda tx: None, write=False)
"""
# The tables whose rows a migration from version 1 changes.
REWRITTEN = ("schema_version", "consents", "deleted_conversations", "jobs", "job_specs", "answers", "blob_pieces")


def migrate(store):
    store.run(lambda tx: None, write=False)


def versions(store):
    return [version for (version,) in sql(store, "SELECT version FROM schema_version ORDER BY version")]


def contents(store, but=()):
    with store.database.engine.connect() as connection:
        return {
            name: connection.execute(table.select().order_by(*table.primary_key)).all()
            for name, table in reflected(connection).items()
            if name not in but
        }


def assert_rows_kept(before, after):
    """A row may have gained columns at its end."""
    for name in before.keys() - REWRITTEN:
        assert [new[: len(old)] for old, new in zip(before[name], after[name], strict=True)] == before[name], name


def layout(store):
    """All that the database itself says of its tables."""
    with store.database.engine.connect() as connection:
        asked = inspect(connection)
        parts = ("columns", "pk_constraint", "indexes", "unique_constraints", "foreign_keys", "check_constraints")
        found = {
            (name, part): repr(getattr(asked, f"get_{part}")(name))
            for name in asked.get_table_names()
            for part in parts
        }
        if connection.dialect.name == "sqlite":
            counting = text("SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%' ORDER BY name")
            found["autoincrement"] = connection.execute(counting).all()
        return found


def test_there_is_a_revision_for_every_version():
    assert [int(script.revision) for script in upgrade.revisions()] == list(range(2, schema.VERSION + 1))


def test_a_new_store_equals_a_migrated_one(released, store, request):
    migrate(store)
    if released.settings().database_url:
        released.configure(database_url=request.getfixturevalue("postgres").new_database())
    else:
        released.env["GEMBRIDGE_HOME"] = str(released.home.with_name("new"))
    with closing(Store.open(released.settings())) as new:
        migrate(new)
        assert new.database.name != store.database.name
        assert layout(new) == layout(store)
        assert versions(new) == versions(store) == [schema.VERSION]


def test_no_row_is_lost_or_passed_over(released, store, monkeypatch):
    monkeypatch.setattr(rows, "PAGE_ROWS", 2)
    before = contents(store)
    migrate(store)
    after = contents(store)

    assert_rows_kept(before, after)
    assert {row.person for row in (*after["calls"], *after["uploads"])} == {people.OWNER}
    assert len(after["answers"]) == len(before["answers"])
    for old, new in zip(before["jobs"], after["jobs"], strict=True):
        assert ('"flaws"' in (new.outcome or "")) == ('"report"' in (old.outcome or ""))
        grown = [sum(len(row.spec) for row in rows["job_specs"] if row.id == old.id) for rows in (before, after)]
        assert new.size - old.size == len(new.outcome or "") - len(old.outcome or "") + grown[1] - grown[0]
    assert [(*piece, False) for piece in before["blob_pieces"]] == after["blob_pieces"]


def test_a_damaged_result_and_a_users_own_json_are_left_as_they_are(released, store):
    theirs = json.dumps({"body": {"report": "theirs", "result": "", "meta": {}}})
    sql(store, "UPDATE jobs SET outcome = '{cut' WHERE id = 'clean'")
    sql(store, f"UPDATE jobs SET kind = 'result', outcome = '{theirs}' WHERE id = 'image'")
    migrate(store)
    assert sql(store, "SELECT outcome FROM jobs WHERE id IN ('clean', 'image') ORDER BY id") == [("{cut",), (theirs,)]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_migration_loses_nothing_and_the_next_start_finishes_it(released, store):
    tables, before = layout(store), contents(store, but=["schema_version"])
    for step in ("INSERT INTO schema_version", "DROP TABLE", "UPDATE jobs", "DELETE FROM schema_version"):
        ended = subprocess.run([sys.executable, "-c", KILLED_AFTER, step], env=released.env)
        assert ended.returncode == -signal.SIGKILL
        assert (layout(store), contents(store, but=["schema_version"])) == (tables, before)

    assert released.run("jobs", "list").returncode == 0
    assert versions(store) == [schema.VERSION]
    assert_rows_kept(before, contents(store))


@pytest.mark.slow
def test_processes_that_start_at_once_migrate_once(released, store):
    names = ["a", "b", "c"]
    assert open_at_once(released.env, names) == [0] * len(names)
    assert versions(store) == [schema.VERSION]
    turns = history(store)
    assert (turns[:2], sorted(turns[2:])) == ([turn["body"] for turn in VERSION_1["rows"]["turns"]], names)


@pytest.mark.slow
def test_older_processes_are_given_time_to_notice_before_a_table_changes(released, store, monkeypatch):
    monkeypatch.undo()
    tables, seen = layout(store), []

    def look(seconds):
        [(newest,)] = sql(store, "SELECT max(version) FROM schema_version")
        seen.append((seconds > database.VERSION_SECONDS, newest, layout(store) == tables))

    monkeypatch.setattr(upgrade, "sleep", look)
    migrate(store)
    assert seen == [(True, schema.VERSION, True)]


@pytest.mark.slow
def test_a_full_disk_leaves_the_old_store_whole_and_says_what_to_do(released, store, monkeypatch):
    if released.settings().database_url:
        sql(store, "CREATE FUNCTION no_room() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql")
        sql(store, "CREATE TRIGGER no_room BEFORE UPDATE ON jobs EXECUTE FUNCTION no_room()")
    before = layout(store), contents(store)

    def connect_with_no_room(*arguments, **options):
        connection = sqlite3.connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count=1")
        return connection

    with monkeypatch.context() as full:
        full.setattr(sqlite3.dbapi2, "connect", connect_with_no_room)
        problem = check_store(released.settings()).problem

    assert (problem.code, "Cannot upgrade" in problem.message) == ("store_full", True)
    assert "Free some space" in problem.fix
    assert (layout(store), contents(store)) == before
    if released.settings().database_url:
        sql(store, "DROP TRIGGER no_room ON jobs")
    assert check_store(released.settings()).problem is None


@pytest.mark.slow
def test_a_store_that_a_newer_release_is_migrating_is_left_to_it(released, store):
    sql(store, "INSERT INTO schema_version VALUES (99)")
    before = contents(store)
    assert check_store(released.settings()).problem.code == "store_too_new"
    assert contents(store) == before


@pytest.mark.slow
def test_alembic_is_loaded_only_to_migrate(released):
    def loads_alembic():
        command = [sys.executable, "-X", "importtime", "-m", "gembridge", "jobs", "list"]
        ended = subprocess.run(command, env=released.env, capture_output=True, text=True, check=True)
        return bool(re.search(r"\| +alembic$", ended.stderr, re.MULTILINE))

    assert [loads_alembic(), loads_alembic()] == [True, False]
    released.configure(database_url=None)
    released.env["GEMBRIDGE_HOME"] = str(released.home.with_name("new"))
    assert not loads_alembic()


@pytest.mark.slow
def test_the_wheel_can_migrate(released, store, tmp_path):
    with zipfile.ZipFile(build_wheel(tmp_path)) as wheel:
        wheel.extractall(tmp_path / "site")
    env = released.env | {"PYTHONPATH": str(tmp_path / "site")}
    script = f"{CREATE_ON_CUE}\nassert conversations.__file__.startswith(sys.argv[2])"
    subprocess.run([sys.executable, "-c", script, "a", env["PYTHONPATH"]], env=env, input=b"", check=True)
    assert versions(store) == [schema.VERSION]
