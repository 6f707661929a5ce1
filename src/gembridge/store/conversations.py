"""The turns of conversations over the API."""

import hashlib
from collections.abc import Iterable

from sqlalchemy import insert, select, update

from gembridge.errors import UsageError
from gembridge.store.database import Transaction
from gembridge.store.people import own
from gembridge.store.schema import deleted_conversations, turns

# Ends the key of the claim that a turn holds on its conversation.
CLAIM = ":session"


def history(tx: Transaction, session_id: str, before_run: str) -> list[str]:
    """Oldest first. A run that is resumed after it added its turn sees the history that it first saw."""
    deleted, stored = deleted_conversations.c.name_digest, own(session_id)
    if tx.execute(select(deleted).where(deleted == _digest(stored))).first():
        raise UsageError(
            "session_expired",
            f"The conversation {session_id!r} has expired, and its history was deleted. Nothing was sent.",
            "Start again with a new session_id. retention.conversation_days sets how long one is kept.",
        )
    its_turn = tx.execute(select(turns.c.id).where(turns.c.run == before_run)).scalar()
    query = select(turns.c.body).where(turns.c.session_id == stored).order_by(turns.c.id)
    return list(tx.execute(query if its_turn is None else query.where(turns.c.id < its_turn)).scalars())


def append(tx: Transaction, session_id: str, run: str, body: str) -> None:
    """A run that is resumed replaces its turn, since it may have got a better reply."""
    if not tx.execute(update(turns).where(turns.c.run == run).values(body=body)).rowcount:
        tx.execute(insert(turns), session_id=own(session_id), run=run, body=body, created_at=tx.now)


def mark_expired(tx: Transaction, session_ids: Iterable[str]) -> None:
    """Record their deletion. Otherwise a later turn would silently begin a new conversation under the old name."""
    tx.put(deleted_conversations, *({"name_digest": _digest(name), "deleted_at": tx.now} for name in session_ids))


def _digest(session_id: str) -> str:
    return hashlib.sha256(session_id.encode()).hexdigest()
