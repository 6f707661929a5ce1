"""Age and size caps. What a running job or a live upload needs is never pruned."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from sqlalchemy import ColumnElement, Executable, Table, case, delete, func, select, tuple_

from gembridge.errors import GembridgeError
from gembridge.settings.config import MIB, Retention
from gembridge.store import conversations, people
from gembridge.store import schema as s
from gembridge.store.database import Store, Transaction
from gembridge.store.engines import Sqlite

DAY = 86_400
# How long a blob with no holder is kept. A job's blobs have none once it is done.
UNHELD_BLOB_SECONDS = 3600
NEW_BLOB_SECONDS = 600
# A result stays at least this long, so that its pages can be read.
NEW_JOB_SECONDS = 600
UNFINISHED_JOB_DAYS = 30.0

_RUNNING = select(s.jobs.c.id).where(s.jobs.c.state == "running")
_OF_A_JOB = (s.jobs.c.id, s.job_specs.c.id, s.blob_holders.c.holder, s.claims.c.job_id)
_Before: TypeAlias = Callable[[Transaction, Sequence[Any]], object]


def _nothing(tx: Transaction, keys: Sequence[Any]) -> None:
    pass


@dataclass(frozen=True)
class Pruned:
    calls: int
    answers: int
    jobs: int
    uploads: int
    turns: int
    blobs: int


class _Removal(NamedTuple):
    """`find` gives the keys of what is due, and `columns` are where such a key stands."""

    name: str
    find: Callable[[Transaction], Sequence[Any]]
    columns: Sequence[ColumnElement[Any]]
    before: _Before = _nothing
    needs_migration: bool = False


def prune(
    store: Store, keep: Retention, *, dry: bool = False, spare_recent: bool = True, may_lock: bool = False
) -> Pruned:
    """It blocks. `may_lock` says that nothing else in this process uses the store."""
    removals, counts = _removals(keep, NEW_BLOB_SECONDS if spare_recent else 0), Counter[str]()
    try:
        try:
            counts = _remove_at_once(store, removals, keep, dry=dry)
            if not dry and (counts.total() or not spare_recent):
                store.database.release_space(erase=not spare_recent)
        except GembridgeError as error:
            if error.code != "store_full":
                raise
            store.database.give_up_reserve()
            counts += _on_full_disk(store, removals, keep, dry=dry, may_lock=may_lock)
    finally:
        store.database.make_reserve()
    return Pruned(**{field.name: counts[field.name] for field in fields(Pruned)})


def delete_job(tx: Transaction, job_id: str, digests: Container[str]) -> None:
    """With its cached replies, and the cuts and unheld blobs that `digests` name. The ledger keeps its requests."""
    tx.execute(delete(s.turns).where(s.turns.c.run.in_(select(s.jobs.c.run).where(s.jobs.c.id == job_id))))
    for column in (*_OF_A_JOB, s.answers.c.job_id, s.questions.c.job_id):
        tx.execute(delete(column.table).where(column == job_id))
    unheld = select(s.blobs.c.digest).where(s.blobs.c.digest.not_in(select(s.blob_holders.c.digest)))
    with people.acting_for(people.person_of(job_id)):
        for stored, columns in (
            (unheld, (s.blobs.c.digest, s.blob_pieces.c.digest)),
            (select(s.cuts.c.key), [s.cuts.c.key]),
        ):
            _delete(tx, [key for key in tx.execute(stored).scalars() if people.shown(key) in digests], columns)


def _remove_at_once(store: Store, removals: Sequence[_Removal], keep: Retention, *, dry: bool) -> Counter[str]:
    with store.transaction(write=True) as tx:
        counts = Counter({removal.name: _remove(tx, removal, None) for removal in removals})
        _prune_lapsed(tx, keep)
        if dry:
            tx.connection.rollback()
    return counts


def _on_full_disk(
    store: Store, removals: Sequence[_Removal], keep: Retention, *, dry: bool, may_lock: bool
) -> Counter[str]:
    database, counts = store.database, Counter[str]()
    # A migration needs room too, so what can go without one goes first.
    as_found = Store(database, store.clock, migrates=False)
    first = [removal for removal in removals if not removal.needs_migration]
    try:
        if dry:
            return _remove_at_once(store, removals, keep, dry=True)
        if may_lock and isinstance(database, Sqlite) and not (database.is_open_elsewhere() or database.has_room()):
            # There was no reserve to give up.
            with database.without_log():
                for removal in first:
                    counts[removal.name] += _remove_in_steps(as_found, removal, until=database.has_room)
        for removal in first:
            counts[removal.name] += _remove_in_steps(as_found, removal)
        for removal in removals:
            counts[removal.name] += _remove_in_steps(store, removal) if removal.needs_migration else 0
        store.run(partial(_prune_lapsed, keep=keep), write=True)
        database.release_space(erase=True)
    except GembridgeError as error:
        if error.code != "store_full":
            raise
        fix = "Stop any gembridge server and run `gembridge prune --all`, or free a megabyte on that disk."
        raise GembridgeError(error.code, error.message, fix) from error
    return counts


def _remove_in_steps(store: Store, removal: _Removal, until: Callable[[], bool] = lambda: False) -> int:
    """On a full disk. A deletion is first written to the log, so each step must free the room for the next."""
    removed, most = 0, 1
    while True:
        store.database.release_space(erase=True)
        if until():
            return removed
        try:
            count = store.run(partial(_remove, removal=removal, most=most), write=True)
        except GembridgeError as error:
            if error.code != "store_full" or most == 1:
                raise
            most = max(most // 8, 1)
            continue
        if not count:
            return removed
        removed, most = removed + count, 2 * most


def _remove(tx: Transaction, removal: _Removal, most: int | None) -> int:
    return _delete(tx, removal.find(tx)[:most], removal.columns, removal.before)


def _delete(
    tx: Transaction, keys: Sequence[Any], columns: Sequence[ColumnElement[Any]], before: _Before = _nothing
) -> int:
    removed = 0
    for start in range(0, len(keys), 500):
        batch = keys[start : start + 500]
        before(tx, batch)
        counts = [tx.execute(delete(_table_of(column)).where(column.in_(batch))).rowcount for column in columns]
        removed += counts[0]
    return removed


def _table_of(key: Any) -> Table:
    table: Table = getattr(key, "clauses", [key])[0].table
    return table


def _removals(keep: Retention, spared_seconds: float) -> list[_Removal]:
    """In this order, since a job or an upload that goes lets go of its answers and blobs."""
    held = s.blob_holders.c

    def release_uploads(tx: Transaction, ids: Sequence[str]) -> None:
        tx.execute(delete(s.blob_holders).where(held.holder.in_([f"upload/{upload_id}" for upload_id in ids])))

    return [
        _Removal("jobs", partial(_due_jobs, keep), _OF_A_JOB),
        _Removal("questions", partial(_due_questions, keep), (s.questions.c.job_id,), needs_migration=True),
        _Removal("uploads", _due_uploads, (s.uploads.c.id,), release_uploads),
        _Removal(
            "blobs", partial(_due_blobs, keep, spared_seconds), (s.blobs.c.digest, s.blob_pieces.c.digest, held.digest)
        ),
        _Removal("answers", partial(_due_answers, keep), (tuple_(s.answers.c.key, s.answers.c.tier),)),
        _Removal(
            "turns",
            partial(_due_conversations, keep),
            (s.turns.c.session_id,),
            conversations.mark_expired,
            needs_migration=True,
        ),
        _Removal("calls", partial(_due_calls, keep), (s.calls.c.id,)),
    ]


def _due_calls(keep: Retention, tx: Transaction) -> Sequence[int]:
    c = s.calls.c
    # Today's are kept, since shares and limits in dollars are counted from them. A day can have 25 hours.
    seconds = max(keep.call_days * DAY, DAY + 3600)
    due = select(c.id).where(c.ts < tx.now - seconds, c.clears_at < tx.now)
    return tx.execute(due).scalars().all()


def _due_jobs(keep: Retention, tx: Transaction) -> list[str]:
    c = s.jobs.c
    idle = select(c.id, c.size).where(c.lease_until < tx.now).order_by(c.updated_at)
    # A job that lost its process is kept longer, since it can still be carried on.
    days = case((c.state == "running", max(keep.job_days, UNFINISHED_JOB_DAYS)), else_=keep.job_days)
    old = c.updated_at < tx.now - days * DAY
    ended = idle.where(~old, c.state != "running", c.updated_at < tx.now - NEW_JOB_SECONDS)
    return _due(tx, idle.where(old), ended, _total(tx, c.size) - keep.job_mb * MIB)


def _due_questions(keep: Retention, tx: Transaction) -> Sequence[str]:
    """One whose job is at a gateway has no job here to go with."""
    c = s.questions.c
    is_over = (c.created_at <= tx.now - keep.job_days * DAY) | ~c.is_forwarded
    return tx.execute(select(c.job_id).where(c.job_id.not_in(select(s.jobs.c.id)), is_over)).scalars().all()


def _due_answers(keep: Retention, tx: Transaction) -> list[Any]:
    c = s.answers.c
    spare = select(c.key, c.tier, c.size).where(c.job_id.not_in(_RUNNING)).order_by(c.created_at)
    old = c.created_at < tx.now - keep.cache_days * DAY
    return _due(tx, spare.where(old), spare.where(~old), _total(tx, c.size) - keep.cache_mb * MIB)


def _due_uploads(tx: Transaction) -> Sequence[str]:
    return tx.execute(select(s.uploads.c.id).where(s.uploads.c.expires_at < tx.now)).scalars().all()


def _due_conversations(keep: Retention, tx: Transaction) -> Sequence[str]:
    c = s.turns.c
    since = tx.now - keep.conversation_days * DAY
    quiet = select(c.session_id).group_by(c.session_id).having(func.max(c.created_at) < since)
    in_use = select(s.claims.c.key).where(s.claims.c.job_id.in_(_RUNNING))
    return tx.execute(quiet.where((c.session_id + conversations.CLAIM).not_in(in_use))).scalars().all()


def _due_blobs(keep: Retention, spared_seconds: float, tx: Transaction) -> list[str]:
    c, held = s.blobs.c, s.blob_holders.c
    sized = select(c.digest, c.size).order_by(c.used_at)
    stale = c.digest.not_in(select(held.digest)) & (c.used_at < tx.now - UNHELD_BLOB_SECONDS)
    needed = select(held.digest).where(held.holder.in_(_RUNNING) | held.holder.startswith("upload/"))
    spare = sized.where(~stale, c.digest.not_in(needed), c.used_at < tx.now - spared_seconds)
    return _due(tx, sized.where(stale), spare, _total(tx, c.size) - keep.blob_mb * MIB)


def _prune_lapsed(tx: Transaction, keep: Retention) -> None:
    for column in (s.holds.c.until, s.consents.c.expires_at, s.provider_files.c.expires_at):
        tx.execute(delete(column.table).where(column < tx.now))
    tx.execute(delete(s.agent_sessions).where(s.agent_sessions.c.updated_at < tx.now - keep.conversation_days * DAY))
    tx.execute(delete(s.cuts).where(s.cuts.c.updated_at < tx.now - keep.cache_days * DAY))
    tx.execute(delete(s.receipts).where(s.receipts.c.created_at < tx.now - DAY))
    last_week = datetime.fromtimestamp(tx.now - 7 * DAY, UTC).date().isoformat()
    tx.execute(delete(s.daily_use).where(s.daily_use.c.day < last_week))


def _total(tx: Transaction, size: Any) -> int:
    return int(tx.execute(select(func.sum(size))).scalar() or 0)


def _due(tx: Transaction, too_old: Executable, oldest_first: Executable, excess: float) -> list[Any]:
    """The keys of all that is too old, and of the rest until `excess` bytes are freed. A row is a key and a size."""
    rows = list(tx.execute(too_old))
    if (excess := excess - sum(row.size for row in rows)) > 0:
        for row in tx.execute(oldest_first).all():
            rows.append(row)
            if (excess := excess - row.size) <= 0:
                break
    return [row[0] if len(row) == 2 else row[:-1] for row in rows]
