import json
from dataclasses import replace
from types import SimpleNamespace

import pytest
from sqlalchemy import select

from gembridge.errors import GembridgeError, UsageError
from gembridge.settings.config import MIB, Retention
from gembridge.store import blobs, cache, calls, conversations, jobs, schema
from gembridge.store import prune as pruning
from gembridge.store.database import Store
from gembridge.store.engines import Sqlite
from gembridge.store.prune import DAY, prune

KB = 1000


class Past:
    """Puts things in the store as if so many days ago."""

    def __init__(self, store):
        self.store = store

    def at(self, days, query, *arguments, **keywords):
        with self.store.transaction(write=True) as tx:
            query(replace(tx, now=tx.now - days * DAY), *arguments, **keywords)

    def job(self, days, name, state="done", size=0, holding=()):
        def put(tx):
            same = dict.fromkeys(("id", "kind", "title", "source", "fingerprint", "run"), name)
            times = {"created_at": tx.now, "updated_at": tx.now, "lease_until": 0}
            jobs.put(tx, jobs.JobRow(**same, **times, resumable=True, state=state, owner=None, size=size), "spec")
            blobs.hold(tx, name, holding)

        self.at(days, put)

    def answer(self, days, key, job_id="ended"):
        self.at(days, cache.put, key, "x" * KB, tier=0, job_id=job_id)

    def blob(self, days, letter):
        digest = blobs.put(self.store, letter.encode() * KB)
        touch = schema.blobs.update().where(schema.blobs.c.digest == digest)
        self.at(days, lambda tx: tx.execute(touch, used_at=tx.now))
        return digest

    def call(self, days, name):
        purpose = calls.Purpose(request_id=name, source="test", kind="single")
        self.at(days, calls.add, purpose, key_id="k", project="p", model="m", status="ok", tokens_in=1, clears_at=0)

    def left(self, column):
        return self.store.run(lambda tx: set(tx.execute(select(column)).scalars()), write=False)


@pytest.fixture
def past(store):
    return Past(store)


def test_age_caps_spare_what_is_young_or_still_needed(store, past):
    needed, unheld, fresh, of_old_job = past.blob(9, "a"), past.blob(1, "b"), past.blob(0, "c"), past.blob(9, "d")
    past.job(8, "old", holding=[of_old_job])
    past.job(6, "young")
    past.job(8, "paused", "running", holding=[needed])
    past.job(31, "abandoned", "running")
    for days, key, job_id in [(8, "old", "ended"), (6, "young", "ended"), (8, "needed", "paused")]:
        past.answer(days, key, job_id)
    for days, name in [(31, "old"), (29, "young")]:
        past.call(days, name)
    for days, session, run in [(31, "quiet", "1"), (31, "alive", "2"), (1, "alive", "3")]:
        past.at(days, conversations.append, session, run, "words")

    foreseen = prune(store, Retention(), dry=True)
    assert unheld in past.left(schema.blobs.c.digest)
    assert prune(store, Retention()) == foreseen
    assert vars(foreseen) == {"calls": 1, "answers": 1, "jobs": 2, "uploads": 0, "turns": 1, "blobs": 2}
    assert past.left(schema.jobs.c.id) == past.left(schema.job_specs.c.id) == {"young", "paused"}
    assert past.left(schema.answers.c.key) == {"young", "needed"}
    assert past.left(schema.blobs.c.digest) == past.left(schema.blob_pieces.c.digest) == {needed, fresh}
    assert (past.left(schema.calls.c.request_id), past.left(schema.turns.c.run)) == ({"young"}, {"2", "3"})


def test_size_caps_remove_the_oldest_first_and_no_more_than_they_must(store, past):
    needed, older, newer = past.blob(5, "a"), past.blob(4, "b"), past.blob(3, "c")
    past.job(5, "running", "running", size=KB, holding=[needed])
    past.job(4, "older", "failed", size=KB)
    past.job(3, "newer", "failed", size=KB, holding=[older, newer])
    for days, key, job_id in [(5, "needed", "running"), (4, "older", "ended"), (3, "newer", "ended")]:
        past.answer(days, key, job_id)

    prune(store, Retention(**dict.fromkeys(("cache_mb", "job_mb", "blob_mb"), 2.5 * KB / MIB)))
    assert past.left(schema.jobs.c.id) == {"running", "newer"}
    assert past.left(schema.answers.c.key) == {"needed", "newer"}
    assert past.left(schema.blobs.c.digest) == {needed, newer}


@pytest.mark.slow
def test_the_command_empties_the_store_but_for_running_jobs(either, past):
    past.job(0, "ended", holding=[past.blob(0, "a")])
    past.job(0, "running", "running", holding=[needed := past.blob(0, "b")])
    past.answer(0, "cached")
    past.call(2, "recent")
    assert either.run("prune", "--dry", "--audit-days", 1).stdout.startswith("Would remove 1 call, 0 answers")
    removed = json.loads(either.run("prune", "--all", "--json").stdout)
    assert [removed[name] for name in ("calls", "answers", "jobs", "blobs")] == [0, 1, 1, 1]
    assert (past.left(schema.jobs.c.id), past.left(schema.blobs.c.digest)) == ({"running"}, {needed})


@pytest.mark.slow
async def test_the_caps_apply_by_themselves_and_the_file_shrinks(world):
    past = Past(Store.open(world.settings()))
    past.at(8, cache.put, "old", "x" * 2 * MIB, tier=0, job_id="ended")
    past.store.close()
    assert (world.home / "state.db").stat().st_size > 2 * MIB
    async with world.connect() as agent:
        await agent.answer("gemini_generate", prompt="hello")
    assert "old" not in past.left(schema.answers.c.key)
    past.store.close()
    assert (world.home / "state.db").stat().st_size < MIB


def test_a_deleted_conversation_is_known_as_expired_for_good(store):
    store.run(lambda tx: conversations.append(tx, "one", "run", "{}"), write=True)
    prune(store, Retention().model_copy(update={"conversation_days": 0}))
    store.run(lambda tx: tx.execute(schema.receipts.update().values(created_at=0)), write=True)
    prune(store, Retention())

    with pytest.raises(UsageError, match="expired"):
        store.run(lambda tx: conversations.history(tx, "one", "next"), write=False)
    assert store.run(lambda tx: conversations.history(tx, "two", "next"), write=False) == []


def test_on_a_full_disk_it_gives_up_its_reserve_and_removes_a_little_at_a_time(world, monkeypatch):
    store, removed, remove = Store.open(world.settings()), [], pruning._remove
    for number in range(40):
        Past(store).answer(8, f"old{number}")
    Past(store).answer(0, "new")
    reserve = world.home / "state.db-reserve"

    def with_room_for_as_much_as_was_freed(tx, removal, most):
        count = remove(tx, removal, most)
        if count > (0 if reserve.exists() else 1 + sum(removed)):
            raise GembridgeError("store_full", "The disk is full.", "Free some space.")
        removed.append(count)
        return count

    monkeypatch.setattr(pruning, "_remove", with_room_for_as_much_as_was_freed)
    assert prune(store, Retention()).answers == 40
    assert Past(store).left(schema.answers.c.key) == {"new"} and reserve.exists()


@pytest.mark.parametrize("either", ["sqlite"], indirect=True)
@pytest.mark.slow
def test_a_released_store_on_a_disk_with_no_room_at_all_is_pruned_before_it_is_migrated(released, store, monkeypatch):
    path, begin, modes = released.home / "state.db", Sqlite.begin, []
    with store.database.engine.begin() as connection:
        for number in range(9):
            connection.exec_driver_sql(f"INSERT INTO blobs VALUES ('old{number}', 1, true, 0)")
            connection.exec_driver_sql(f"INSERT INTO blob_pieces VALUES ('old{number}', 0, zeroblob(100000))")
    store.close()
    size = path.stat().st_size

    def only_with_room(database, connection, *, write):
        modes.append(connection.exec_driver_sql("PRAGMA journal_mode").scalar())
        if modes[-1] == "wal" and not database.has_room():
            connection.invalidate()
            raise GembridgeError("store_full", "The disk is full.", "Free some space.")
        return begin(database, connection, write=write)

    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=size - path.stat().st_size))
    monkeypatch.setattr(Sqlite, "begin", only_with_room)
    assert prune(store, Retention(), may_lock=True).blobs == 9
    # Jobs and uploads have nothing due. Two steps free three blobs, which is room enough for the log.
    assert (modes.count("memory"), modes[-1]) == (4, "wal")
    assert "half" in Past(store).left(schema.jobs.c.id)
