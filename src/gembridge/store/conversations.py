"""The turns of conversations over the API."""

from sqlalchemy import insert, select

from gembridge.store.database import Transaction
from gembridge.store.schema import turns


def history(tx: Transaction, session_id: str, before_run: str) -> list[str]:
    """Oldest first. A run that is resumed after it added its turn sees the history that it first saw."""
    own = tx.execute(select(turns.c.id).where(turns.c.run == before_run)).scalar()
    query = select(turns.c.body).where(turns.c.session_id == session_id).order_by(turns.c.id)
    return list(tx.execute(query if own is None else query.where(turns.c.id < own)).scalars())


def append(tx: Transaction, session_id: str, run: str, body: str) -> None:
    if tx.execute(select(turns.c.id).where(turns.c.run == run)).first() is None:
        tx.execute(insert(turns), session_id=session_id, run=run, body=body, created_at=tx.now)
